//! A task's lifecycle, and the status that people see.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Activity, Task};
use crate::error::UserError;
use crate::spec::ImportTool;
use crate::string_enum::word_enum;
use crate::workspace::Workspace;

word_enum! {
    State {
        Queued = "queued",
        Running = "running",
        Waiting = "waiting",
        NeedsYou = "needs_you",
        Paused = "paused",
        Done = "done",
        Cancelled = "cancelled",
    }
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

/// What people see of a task. The planner derives it from everything else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    /// Names the kind of reason. Unlike the sentence, it stays the same between versions.
    pub code: Option<String>,
    pub reason: Option<String>,
    /// A command that helps, if there is one.
    pub remedy: Option<String>,
}

impl Status {
    pub(crate) fn without_reason(state: State) -> Self {
        Self { state, code: None, reason: None, remedy: None }
    }
}

/// Whether a task is meant to continue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lifecycle {
    Active,
    Paused { reason: PauseReason },
    Cancelled,
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    Requested,
    AddedPaused,
    RestoredFromBackup,
    /// A person's own session ended without their leaving it. `outcome` completes "it …".
    TakeoverEnded {
        outcome: String,
    },
    Imported(ImportTool),
    /// The branch of an imported task was found in the repository that it was given later.
    BranchFound,
    /// An imported task needs its agent, perhaps to fix this problem.
    NeedsAgent {
        problem: Option<String>,
    },
    /// The planner failed on this task, with this message.
    Bug(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delay {
    pub until: Timestamp,
    pub cause: DelayCause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayCause {
    Backoff,
    /// The base is being rebased, the disk is nearly full, or the like.
    BaseBusy,
}

impl Task {
    pub(crate) fn has_started(&self) -> bool {
        self.workspace.is_some() || self.activity != Activity::Idle
    }

    /// Whether the task only waits to start: for a person to resume it, for the tasks that it comes
    /// after, or for what `planner::affected_backlog` watches. Nothing else can change its next
    /// step.
    pub(crate) fn is_in_backlog(&self) -> bool {
        let spec = &self.spec;
        !self.has_started()
            && !self.is_final()
            && !self.needs_forge_sync()
            && self.asks.is_empty()
            && self.delay.is_none()
            && self.forge.problem.is_none()
            && self.dependants().next().is_none()
            && spec.blockers.is_empty()
            && spec.not_before.is_none()
            && spec.parent.is_none()
            && spec.schedule.is_none()
            && spec.stack_on.is_none()
    }

    pub fn is_final(&self) -> bool {
        matches!(self.lifecycle, Lifecycle::Cancelled | Lifecycle::Done)
    }

    pub fn must_be_final(&self) -> Result<(), UserError> {
        if self.is_final() {
            return Ok(());
        }
        Err(UserError::conflict(
            format!("task {} is not finished: its state is {}", self.id, self.status.state),
            format!("`inspan cancel {}` first", self.id),
        ))
    }

    pub(crate) fn must_be_open(&self) -> Result<(), UserError> {
        let id = self.id;
        match self.lifecycle {
            Lifecycle::Done => Err(UserError::conflict(
                format!("task {id} is done"),
                format!("add a follow-up with `inspan add --follow-up {id} PROMPT`"),
            )),
            Lifecycle::Cancelled => Err(UserError::conflict(
                format!("task {id} is cancelled"),
                format!("reopen it with `inspan retry {id}`, or `inspan add` a follow-up"),
            )),
            Lifecycle::Active | Lifecycle::Paused { .. } => Ok(()),
        }
    }

    /// Refuses to change a task that has finished or has begun to land.
    pub(crate) fn must_be_changeable(&self) -> Result<(), UserError> {
        self.must_be_open()?;
        if self.is_landing() { Err(UserError::already_landing(self.id)) } else { Ok(()) }
    }

    /// Whether the planner has nothing more to do for the task unless a person asks.
    pub fn is_settled(&self) -> bool {
        self.is_settled_locally() && self.pending_issue_updates().next().is_none()
    }

    /// Whether the daemon keeps the task in memory for its own sake.
    pub fn must_stay_loaded(&self) -> bool {
        !self.is_settled() || !self.forge.closed.is_empty()
    }

    /// Like `is_settled`, but ignores updates that have not been posted to the task's issue.
    pub fn is_settled_locally(&self) -> bool {
        self.is_final()
            && self.activity == Activity::Idle
            && !self.workspace.as_deref().is_some_and(Workspace::is_changing)
    }
}
