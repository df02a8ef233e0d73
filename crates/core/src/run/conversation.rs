//! An agent's conversation, which lasts for many runs.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::string_enum::word_enum;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: Option<String>,
    /// The agent that the conversation belongs to, once it has begun.
    pub agent: Option<String>,
    /// The steps that have worked in it.
    pub steps: BTreeSet<usize>,
    pub opening: OpeningMessageState,
    /// Why the last turn did not finish, until the agent has been told.
    pub interruption: Option<Interruption>,
    /// Conversations that were given up.
    pub earlier: Vec<String>,
}

/// What the agent must be told before anything else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpeningMessageState {
    #[default]
    Prompt,
    /// The conversation continues at another step, and needs that step's prompt.
    Assignment,
    /// A summary of the work so far, which opens a new conversation.
    Brief,
    /// The work began without an agent, so it gets a brief only if it is needed.
    BriefIfNeeded,
    /// Nothing: the opening has been queued or delivered.
    Given,
}

word_enum! {
    /// Why a turn ended before the agent had finished.
    Interruption {
        Paused = "paused",
        Cancelled = "cancelled",
        Stopped = "stopped",
        Reboot = "reboot",
        Crash = "crash",
        Stall = "stall",
        Provider = "provider",
        Budget = "budget",
        Takeover = "takeover",
        /// The agent waited for a person while too many others did.
        Asking = "asking",
    }
}
