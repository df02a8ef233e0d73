//! What a run's host reports about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Delivery;
use crate::allow_rules::ToolUse;
use crate::budget::Usage;
use crate::id::ProcessId;
use crate::quota::QuotaWindow;
use crate::sandbox::SandboxBlock;
use crate::workspace_script::Exit;

/// An entry of a run's journal. Hosts outlive upgrades, so variants are only ever added.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum RunEvent {
    /// On disk before the process is spawned: a journal without it proves that nothing started.
    Starting {
        version: u32,
    },
    Started {
        process: ProcessId,
    },
    Conversation {
        id: String,
    },
    Model {
        name: String,
    },
    /// The agent has taken a message.
    Message {
        id: String,
        text: String,
        delivery: Delivery,
    },
    Asked {
        request: String,
        about: AgentRequest,
    },
    /// The request was answered, or the agent no longer waits for it.
    Settled {
        request: String,
    },
    /// Spending since the last such entry.
    Usage(Usage),
    /// The latest readings of the subscription's windows. Those that are left out have not changed.
    Quota {
        windows: Vec<QuotaWindow>,
    },
    /// The conversation has filled most of the model's context.
    #[serde(rename = "crowded")]
    ContextFull {
        tokens: u64,
    },
    TurnEnded {
        end: TurnEnd,
    },
    /// A script has failed, after the sandbox refused these.
    Blocked {
        blocks: Vec<SandboxBlock>,
    },
    /// The process and all its descendants are gone.
    Ended {
        exit: Exit,
        tail: String,
    },
    /// The log reached its cap, and leaves out output from here on.
    Truncated,
    Text {
        text: String,
    },
    ToolCall {
        tool: String,
        subject: String,
        /// The agent's own id for the call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<String>,
        /// The lines that an edit removes and adds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        diff: Option<String>,
    },
    ToolResult {
        ok: bool,
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        call: Option<String>,
    },
    Output {
        text: String,
    },
    Notice {
        text: String,
    },
    #[serde(other)]
    Unknown,
}

impl RunEvent {
    /// Whether the planner needs this entry. The others are for people to read.
    pub fn is_lifecycle(&self) -> bool {
        !matches!(
            self,
            Self::Text { .. }
                | Self::ToolCall { .. }
                | Self::ToolResult { .. }
                | Self::Output { .. }
                | Self::Notice { .. }
                | Self::Unknown
        )
    }
}

/// What an agent waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = Request)]
pub enum AgentRequest {
    Permission {
        #[serde(rename = "wish")]
        tool_use: ToolUse,
        detail: Option<String>,
    },
    /// A terminal shows nothing new, and may be at a dialog.
    Screen {
        screen: String,
    },
    Question {
        question: String,
        options: Vec<String>,
        detail: Option<String>,
    },
}

/// The answer to a [`AgentRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum RequestAnswer {
    Allow,
    Deny { note: Option<String> },
    Reply { text: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum TurnEnd {
    Finished {
        summary: Option<String>,
    },
    Interrupted,
    /// The agent could not resume its conversation.
    CannotResume,
    /// A usage limit that the provider reported. The model's own words about one do not count.
    Limited {
        resets_at: Option<Timestamp>,
    },
    /// The account must pay for more. Unlike a usage limit, this does not pass by itself.
    OutOfCredit {
        message: String,
    },
    /// Not logged in, or refused for another reason that a person must deal with.
    Unavailable {
        message: String,
        remedy: String,
    },
    Failed {
        message: String,
    },
}
