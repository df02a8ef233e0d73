//! One process started for one step, and what its host says of it.

use std::ops::AddAssign;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::allow::ToolUse;
use crate::sandbox::Block;
use crate::{Delivery, MessageId, Mode, ProcessId, RunId, Script, to_dollars, words};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub work: Work,
    pub started_at: Timestamp,
    /// The only holder of the run's permit, once one has claimed it.
    pub host: Option<ProcessId>,
    pub process: Option<ProcessId>,
    /// The last journal entry that has been acted on.
    pub cursor: u64,
    /// Set before any signal is sent.
    pub stop: Option<Cut>,
    /// Since when nobody can tell whether the host lives.
    pub unknown_since: Option<Timestamp>,
    /// What it waits for in its pool, as a sentence.
    pub hitch: Option<String>,
    /// How the agent's turn ended, unless a message has begun another since.
    #[serde(rename = "turn")]
    pub turn_end: Option<TurnEnd>,
    pub exit: Option<Exit>,
    /// The end of its output.
    pub tail: String,
    /// What the sandbox refused a script that failed.
    #[serde(default)]
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Turn(Turn),
    Check(Script),
    Setup(Script),
    Teardown(Script),
}

/// An agent's run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub agent: String,
    /// After the ceiling.
    pub mode: Mode,
    /// In the agent's own interface, for a person.
    pub by_person: bool,
    #[serde(default)]
    pub duty: Duty,
    pub resumes: Option<String>,
    /// Why the turn before this one did not finish.
    pub after: Option<Cut>,
    /// Whether the agent has named its conversation, which shows that it could resume it.
    pub conversing: bool,
    /// The messages that this run is to deliver, in order.
    pub offered: Vec<MessageId>,
    /// Answers that the host has yet to confirm.
    pub answers: Vec<(String, Verdict)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    #[default]
    Write,
    /// In the task's own conversation, at a step that must leave the worktrees alone.
    Read,
    /// The same, in a conversation of its own.
    Consult,
}

words! {
    /// Why a turn ended before the agent had finished.
    Cut {
        Paused = "paused",
        Cancelled = "cancelled",
        Stopped = "stopped",
        Reboot = "reboot",
        Crash = "crash",
        Stall = "stall",
        Provider = "provider",
        Budget = "budget",
        Takeover = "takeover",
        /// It waited for a person while too many others did.
        Asking = "asking",
    }
}

/// A finished run, or the start of a live one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: RunId,
    pub step: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// The machine that these pids are of, if not the daemon's.
    pub worker: Option<String>,
    pub host_pid: Option<u32>,
    pub pid: Option<u32>,
    pub conversation: Option<String>,
    pub outcome: Option<String>,
    /// `None` for a script.
    pub agent: Option<String>,
    pub model: Option<String>,
    pub in_terminal: bool,
    pub usage: Usage,
    /// If it was an attempt in another tool.
    pub imported: Option<Allowance>,
}

/// What another tool let one attempt spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allowance {
    pub micro_usd: Option<u64>,
    pub turns: Option<u64>,
}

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
        about: Request,
    },
    /// The request was answered, or the agent no longer waits for it.
    Settled {
        request: String,
    },
    /// Spending since the last such entry.
    Usage(Usage),
    /// The conversation has filled most of the model's context.
    Crowded {
        tokens: u64,
    },
    TurnEnded {
        end: TurnEnd,
    },
    /// A script has failed, after the sandbox refused these.
    Blocked {
        blocks: Vec<Block>,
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
    },
    ToolResult {
        ok: bool,
        text: String,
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
    /// Whether the planner needs it. The others are for people to read.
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
pub enum Request {
    Permission {
        wish: ToolUse,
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

/// The answer to a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Verdict {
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
    /// It has no way to go back to its conversation.
    CannotResume,
    /// The provider's limit, never the model's prose about one.
    Limited {
        resets_at: Option<Timestamp>,
    },
    /// Not logged in, or out of credit.
    Unavailable {
        message: String,
        remedy: String,
    },
    Failed {
        message: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", content = "with", rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The host was told to stop it.
    Stopped,
    TimedOut,
    Stalled,
    OverBudget,
    /// It could not be spawned.
    Unstartable(String),
    /// The directory that it should start in is gone.
    NoDirectory,
}

impl Exit {
    /// How a shell ends when it cannot find a program.
    pub const NOT_FOUND: Self = Self::Code(127);

    /// Completes "it …".
    pub fn describe(&self) -> String {
        match self {
            Self::Code(code) => format!("exited with status {code}"),
            Self::Signal(signal) => format!("was killed by signal {signal}"),
            Self::Stopped => "was stopped".to_owned(),
            Self::TimedOut => "ran out of time".to_owned(),
            Self::Stalled => "was silent for too long".to_owned(),
            Self::OverBudget => "was stopped at its budget".to_owned(),
            Self::Unstartable(why) => format!("could not start: {why}"),
            Self::NoDirectory => "could not start, as its worktree is gone".to_owned(),
        }
    }
}

/// Each part is `None` until an agent has reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_micro_usd: Option<u64>,
}

impl Usage {
    pub fn tokens(&self) -> Option<u64> {
        self.input_tokens.into_iter().chain(self.output_tokens).reduce(u64::saturating_add)
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_micro_usd.map(to_dollars)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let sum =
            |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.input_tokens = sum(self.input_tokens, more.input_tokens);
        self.output_tokens = sum(self.output_tokens, more.output_tokens);
        self.cost_micro_usd = sum(self.cost_micro_usd, more.cost_micro_usd);
    }
}

impl Run {
    pub fn turn(&self) -> Option<&Turn> {
        match &self.work {
            Work::Turn(turn) => Some(turn),
            _ => None,
        }
    }

    pub(crate) fn turn_mut(&mut self) -> Option<&mut Turn> {
        match &mut self.work {
            Work::Turn(turn) => Some(turn),
            _ => None,
        }
    }
}

impl MessageId {
    /// Its id in host frames, where it shares a namespace with other controllers' ids.
    pub fn on_wire(self) -> String {
        format!("inspan-{self}")
    }
}
