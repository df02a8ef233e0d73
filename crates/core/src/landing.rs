//! The state of landing: a task's place in the merge queue, batches, and check results of bases.

use serde::{Deserialize, Serialize};

use crate::id::{CommitId, TaskId};
use crate::script::{CheckResult, Script};
use crate::words::words;

words! {
    /// How checked work joins its base.
    LandMethod {
        Squash = "squash",
        Merge = "merge",
        Rebase = "rebase",
        Pr = "pr",
        None = "none",
    }
}

/// A base branch's move from one commit to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseMove {
    pub from: CommitId,
    pub to: CommitId,
}

/// What prevents a landing right now. The base is unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    BaseMoved,
    /// Somebody is in the middle of something that will pass, such as a rebase.
    Busy(String),
    /// Only a person can clear it.
    Blocked(String),
    /// The base's reflog has the commit, but the base no longer does.
    MaybeLanded,
}

/// A task's place in the merge queue of its bases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueStatus {
    Unlocked(Batching),
    /// The task holds the merge lock, so no other task lands on its bases.
    Locked(Batching),
    /// The task's commit is part of the recorded landing of this other task.
    CarriedBy(TaskId),
}

/// Which other tasks may be checked in one batch with a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Batching {
    Any,
    /// The task was in a batch that failed, and is batched only with the other suspects.
    Suspect,
    /// The task did not fit a batch. Landing alone shows why.
    Alone,
}

impl QueueStatus {
    pub fn has_lock(self) -> bool {
        matches!(self, Self::Locked(_))
    }

    /// `None` if the task is already landing in another task's batch.
    pub(crate) fn batching(self) -> Option<Batching> {
        match self {
            Self::Unlocked(batching) | Self::Locked(batching) => Some(batching),
            Self::CarriedBy(_) => None,
        }
    }

    pub(crate) fn is_suspect(self) -> bool {
        self.batching() == Some(Batching::Suspect)
    }

    /// Keeps the merge lock, if the task has it.
    pub(crate) fn set_batching(&mut self, batching: Batching) {
        *self = if self.has_lock() { Self::Locked(batching) } else { Self::Unlocked(batching) };
    }
}

/// A speculative check: a check of commits that are not the task's own. It runs in the task's
/// worktrees, because those are already set up, and they are reset afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpeculativeCheck {
    /// One for each repository.
    pub commits: Vec<CommitId>,
    pub script: Script,
    pub target: CheckTarget,
    pub stage: CheckStage,
}

/// What a speculative check tests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckTarget {
    /// The base without the task's work, to see which of the two is at fault.
    Base,
    /// The landings of these tasks, each on top of the one before.
    Batch(Vec<BatchMember>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckStage {
    Due,
    CheckedOut,
    /// The result counts only once the worktrees prove unchanged.
    Unverified(CheckResult),
    Passed,
}

impl SpeculativeCheck {
    /// Empty for a check of the base.
    pub fn batch(&self) -> &[BatchMember] {
        match &self.target {
            CheckTarget::Base => &[],
            CheckTarget::Batch(batch) => batch,
        }
    }

    /// Whether the worktrees are at `commits`, or are being moved there.
    pub(crate) fn is_under_way(&self) -> bool {
        matches!(self.stage, CheckStage::CheckedOut | CheckStage::Unverified(_))
    }

    /// The one move of the base that lands the whole batch.
    pub fn landing(&self) -> Option<BaseMove> {
        let (first, last) = self.batch().first().zip(self.batch().last())?;
        Some(BaseMove { from: first.landing.from.clone(), to: last.landing.to.clone() })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchMember {
    pub task: TaskId,
    /// What the task's landing was built from. If any of it changes, the batch is dropped.
    pub inputs: LandingInputs,
    pub landing: BaseMove,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LandingInputs {
    pub heads: Vec<CommitId>,
    pub title: String,
    pub land: LandMethod,
}

/// The result of a check on the base alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseCheck {
    pub commits: Vec<CommitId>,
    pub script: Script,
    pub health: BaseHealth,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BaseHealth {
    Passes,
    Fails {
        output: String,
    },
    /// The check fails, and a person has said that the agents should fix it.
    Tolerated,
}
