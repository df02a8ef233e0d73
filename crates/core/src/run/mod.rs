//! A run: one process, started for one step, and the conversation that an agent's run is part of.

mod agent_message;
mod conversation;
mod journal;
mod on_worker;

pub use self::agent_message::*;
pub use self::conversation::*;
pub use self::journal::*;
pub use self::on_worker::*;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::agent::Mode;
use crate::budget::Usage;
use crate::id::{MessageId, ProcessId, RunId};
use crate::sandbox::SandboxBlock;
use crate::workspace_script::{Exit, Script};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub work: RunKind,
    pub started_at: Timestamp,
    /// The only holder of the run's permit, once one has claimed it.
    pub host: Option<ProcessId>,
    pub process: Option<ProcessId>,
    /// The last journal entry that has been acted on.
    pub cursor: u64,
    /// Why the run is being stopped. This is stored before any signal is sent.
    pub stop: Option<Interruption>,
    /// Since when the host has been neither reachable nor known to be dead.
    pub unknown_since: Option<Timestamp>,
    /// What the run waits for in its pool, as a sentence.
    pub pool_problem: Option<String>,
    /// How the agent's turn ended, unless a message has begun another since.
    pub turn_end: Option<TurnEnd>,
    pub exit: Option<Exit>,
    /// The end of the run's output.
    pub tail: String,
    /// What the sandbox blocked, if a script failed.
    pub blocks: Vec<SandboxBlock>,
}

impl Run {
    pub fn turn(&self) -> Option<&Turn> {
        match &self.work {
            RunKind::Turn(turn) => Some(turn),
            _ => None,
        }
    }

    pub(crate) fn turn_mut(&mut self) -> Option<&mut Turn> {
        match &mut self.work {
            RunKind::Turn(turn) => Some(turn),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunKind {
    Turn(Turn),
    Check(Script),
    Setup(Script),
    Teardown(Script),
}

/// An agent's run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn {
    pub agent: String,
    /// After `max_mode` is applied.
    pub mode: Mode,
    /// Whether a person takes this turn, in the agent's own interface.
    pub by_person: bool,
    pub access: TurnAccess,
    /// The conversation that the turn continues.
    pub resumes: Option<String>,
    /// Why the turn before this one did not finish.
    pub after: Option<Interruption>,
    /// Whether the agent has named its conversation, which shows that it could resume it.
    pub has_conversation: bool,
    /// The messages that this run is to deliver, in order.
    pub offered: Vec<MessageId>,
    /// Answers that the host has yet to confirm.
    pub answers: Vec<(String, RequestAnswer)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnAccess {
    #[default]
    Write,
    /// In the task's own conversation, at a step that must leave the worktrees alone.
    Read,
    /// A review turn: read-only, in a conversation of its own.
    Review,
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
    /// Set if the run was an attempt in another tool.
    pub imported: Option<ImportedAttemptBudget>,
    /// A script's command, and the index of its repository if it is for only one.
    pub command: Option<String>,
    pub repo: Option<usize>,
    pub exit_code: Option<i32>,
    /// How much of its time it waited for a person.
    pub waited: Option<Duration>,
}

/// What another tool let one attempt spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImportedAttemptBudget {
    pub micro_usd: Option<u64>,
    pub turns: Option<u64>,
}
