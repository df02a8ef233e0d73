//! What is known about a task's work: whether it is committed, checked, reviewed and approved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Task;
use crate::flow::{Step, StepKind};
use crate::id::CommitId;
use crate::script::{CheckResult, Script};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub worktrees: WorktreeState,
    /// The task was restored from a backup, and may have landed since that was made.
    pub may_have_landed: bool,
    /// A person had the work checked again as it is, leaving whatever is in its stash there.
    pub ignores_stash: bool,
    pub check: CheckState,
    pub checked: Option<Checked>,
    /// The last pass of each review step.
    pub reviews: BTreeMap<usize, PassedReview>,
    /// The heads that a person approved.
    pub approved: Option<Vec<CommitId>>,
}

/// How the worktrees relate to the recorded heads and to the bases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeState {
    /// They may hold work that the recorded heads do not.
    Uncommitted,
    /// They matched the recorded heads, but anybody may have edited them or moved a base since.
    #[default]
    Committed,
    /// They were compared with the heads and bases since the task last waited or changed step.
    Compared,
}

/// A result of the task's own check that has not been acted on yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckState {
    #[default]
    NoResult,
    /// The result counts only once the worktrees prove unchanged.
    Unverified(CheckResult),
    /// A failed check whose cause (the task or its base) is not known yet.
    Failed(CheckResult),
}

/// The checks that have passed on some heads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub heads: Vec<CommitId>,
    pub passed: Vec<Script>,
    /// The end of the last check's output.
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedReview {
    pub heads: Vec<CommitId>,
    /// Whether a person passed the work against the reviewer's verdict.
    pub is_overruled: bool,
}

impl Evidence {
    pub fn is_uncommitted(&self) -> bool {
        self.worktrees == WorktreeState::Uncommitted
    }

    pub(crate) fn is_compared(&self) -> bool {
        self.worktrees == WorktreeState::Compared
    }

    pub(crate) fn mark_uncommitted(&mut self) {
        self.worktrees = WorktreeState::Uncommitted;
    }

    pub(crate) fn mark_compared(&mut self) {
        if !self.is_uncommitted() {
            self.worktrees = WorktreeState::Compared;
        }
    }

    /// The worktrees must be compared again before anything relies on them.
    pub(crate) fn expire_comparison(&mut self) {
        if self.is_compared() {
            self.worktrees = WorktreeState::Committed;
        }
    }

    pub(crate) fn failure(&self) -> Option<&CheckResult> {
        match &self.check {
            CheckState::Failed(failure) => Some(failure),
            CheckState::NoResult | CheckState::Unverified(_) => None,
        }
    }

    pub(crate) fn take_failure(&mut self) -> Option<CheckResult> {
        let failure = self.failure().cloned()?;
        self.check = CheckState::NoResult;
        Some(failure)
    }
}

impl Task {
    /// The checks that this step runs.
    pub fn checks(&self) -> Vec<Script> {
        match self.current_step().map(|step| &step.kind) {
            Some(StepKind::Check { command: Some(command) }) => {
                let timeout = self.settings.check_timeout;
                vec![Script { command: command.clone(), repo: None, timeout, is_detected: false }]
            }
            _ => self.settings.checks.clone(),
        }
    }

    fn has_passed(&self, check: &Script) -> bool {
        let checked = self.evidence.checked.as_ref();
        checked
            .is_some_and(|checked| checked.heads == self.heads() && checked.passed.contains(check))
    }

    /// The first of this step's checks that has not passed on the heads as they are.
    pub(crate) fn next_check(&self) -> Option<Script> {
        self.checks().into_iter().find(|check| !self.has_passed(check))
    }

    /// The task's heads, if they hold work that has passed its checks.
    pub(crate) fn checked_heads(&self) -> Option<Vec<CommitId>> {
        let is_sound = !self.current_step().is_some_and(Step::is_work)
            && !self.evidence.is_uncommitted()
            && self.settings.checks.iter().all(|check| self.has_passed(check));
        (self.has_changes() && is_sound).then(|| self.heads())
    }

    pub(crate) fn is_reviewed(&self) -> bool {
        self.evidence.reviews.get(&self.step).is_some_and(|review| review.heads == self.heads())
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.settings.auto_land || self.evidence.approved == Some(self.heads())
    }
}
