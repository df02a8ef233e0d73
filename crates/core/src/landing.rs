//! The state of landing: a task's place in the merge queue, batches, and check results of bases.

use serde::{Deserialize, Serialize};

use crate::check::TestCounts;
use crate::id::{CommitId, TaskId};
use crate::string_enum::word_enum;
use crate::workspace_script::Script;

word_enum! {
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
pub struct BaseBranchUpdate {
    pub from: CommitId,
    pub to: CommitId,
}

/// What prevents a landing right now. The base is unchanged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LandingObstacle {
    BaseMoved,
    /// Somebody is in the middle of something that will pass, such as a rebase.
    Busy(String),
    /// A remote, a forge or a tracker is down. It says which.
    Outage(String),
    /// The task's issue is closed, or cannot be read. This is the question to ask.
    IssueNotOpen(String),
    /// Only a person can clear it.
    Blocked(String),
    /// The base's reflog has the commit, but the base no longer does.
    MaybeLanded,
}

/// A task's place in the merge queue of its bases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeQueueStatus {
    Unlocked(BatchEligibility),
    /// The task holds the merge lock, so no other task lands on its bases.
    Locked(BatchEligibility),
    /// The task's commit is part of the recorded landing of this other task.
    CarriedBy(TaskId),
}

/// Which other tasks may be checked in one batch with a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchEligibility {
    Any,
    /// The task was in a batch that failed, and is batched only with the other suspects.
    Suspect,
    /// The task did not fit a batch. Landing alone shows why.
    Alone,
}

impl MergeQueueStatus {
    pub fn has_lock(self) -> bool {
        matches!(self, Self::Locked(_))
    }

    /// `None` if the task is already landing in another task's batch.
    pub(crate) fn batching(self) -> Option<BatchEligibility> {
        match self {
            Self::Unlocked(batching) | Self::Locked(batching) => Some(batching),
            Self::CarriedBy(_) => None,
        }
    }

    pub(crate) fn is_suspect(self) -> bool {
        self.batching() == Some(BatchEligibility::Suspect)
    }

    /// Keeps the merge lock, if the task has it.
    pub(crate) fn set_batching(&mut self, batching: BatchEligibility) {
        *self = if self.has_lock() { Self::Locked(batching) } else { Self::Unlocked(batching) };
    }
}

/// The landings of several tasks, each built on top of the one before, which are checked together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LandingBatch {
    pub members: Vec<BatchMember>,
    pub script: Script,
    pub check: BatchCheckState,
}

/// A batch whose check fails is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BatchCheckState {
    Pending,
    Passed { counts: Option<TestCounts> },
}

impl LandingBatch {
    pub(crate) fn counts(&self) -> Option<TestCounts> {
        match self.check {
            BatchCheckState::Pending => None,
            BatchCheckState::Passed { counts } => counts,
        }
    }

    pub fn tasks(&self) -> impl Iterator<Item = TaskId> {
        self.members.iter().map(|member| member.task)
    }

    /// The one move of the base that lands the whole batch.
    pub fn landing(&self) -> Option<BaseBranchUpdate> {
        let (first, last) = self.members.first().zip(self.members.last())?;
        Some(BaseBranchUpdate { from: first.landing.from.clone(), to: last.landing.to.clone() })
    }

    /// What is checked. A batch has one repository.
    pub fn commits(&self) -> Vec<CommitId> {
        Vec::from_iter(self.landing().map(|landing| landing.to))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchMember {
    pub task: TaskId,
    /// What the task's landing was built from. If any of it changes, the batch is dropped.
    pub inputs: LandingInputs,
    pub landing: BaseBranchUpdate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LandingInputs {
    pub heads: Vec<CommitId>,
    /// The whole message of its commit.
    pub title: String,
    pub land: LandMethod,
}

/// The result of a check on the base alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BaseCheck {
    pub commits: Vec<CommitId>,
    pub script: Script,
    pub health: BaseHealth,
    pub counts: Option<TestCounts>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BaseHealth {
    Passes,
    /// The work that landed here passed. If tasks fail now, the base is checked all the same.
    PassedToLand,
    Fails {
        output: String,
    },
    /// The check fails, and a person has said that the agents should fix it.
    Tolerated,
}
