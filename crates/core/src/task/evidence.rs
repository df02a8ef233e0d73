//! What is known about a task's work: whether it is committed, checked, reviewed and approved.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Task;
use crate::check::{CheckResult, TestCounts};
use crate::evidence::{ChangeAndTestFindings, Flake, Verification};
use crate::flow::{Step, StepKind};
use crate::id::CommitId;
use crate::landing::LandMethod;
use crate::sandbox::Tier;
use crate::workspace_script::Script;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub worktrees: WorktreeCommitState,
    /// The task was restored from a backup, and may have landed since that was made.
    pub may_have_landed: bool,
    /// A person had the work checked again as it is, leaving whatever is in its stash there.
    pub ignores_stash: bool,
    /// A failed check whose cause (the task or its base) is not known yet.
    pub failure: Option<FailedCheck>,
    pub passes: Option<PassedChecks>,
    pub flakes: Vec<Flake>,
    pub assessment: Option<ChangeAndTestFindings>,
    /// The agent's own words, if it has reported the work as incomplete since a person last wrote.
    pub incomplete: Option<String>,
    /// The tool uses and hosts that a person denied.
    pub denied: Vec<String>,
    /// The last pass of each review step.
    pub reviews: BTreeMap<usize, PassedReview>,
    pub approval: Option<Approval>,
}

/// A person's approval of the work at these heads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub heads: Vec<CommitId>,
    /// The answer to each `--verify`.
    pub verified: Vec<Verification>,
}

/// How the worktrees relate to the recorded heads and to the bases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorktreeCommitState {
    /// They may hold work that the recorded heads do not.
    Uncommitted,
    /// They matched the recorded heads, but anybody may have edited them or moved a base since.
    #[default]
    Committed,
    /// They were compared with the heads and bases since the task last waited or changed step.
    Compared,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedCheck {
    pub result: CheckResult,
    /// The ignored files that the check did not get from the task's own worktrees.
    pub ignored_changes: Vec<String>,
}

/// The checks that one piece of work has passed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedChecks {
    /// The task's heads. A clean merge of the base updates these, and not the commits of each pass.
    pub heads: Vec<CommitId>,
    pub checks: Vec<PassedCheck>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedCheck {
    pub script: Script,
    pub commits: Vec<CommitId>,
    /// `None` if the check did not run in a clean directory.
    pub sandbox: Option<Tier>,
    pub counts: Option<TestCounts>,
    /// The end of its output.
    pub output: String,
}

impl PassedChecks {
    pub(crate) fn of(&self, script: &Script) -> Option<&PassedCheck> {
        self.checks.iter().find(|pass| pass.script == *script)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedReview {
    pub heads: Vec<CommitId>,
    /// Whether a person passed the work against the reviewer's verdict.
    pub is_overruled: bool,
}

impl Evidence {
    pub fn is_uncommitted(&self) -> bool {
        self.worktrees == WorktreeCommitState::Uncommitted
    }

    pub(crate) fn is_compared(&self) -> bool {
        self.worktrees == WorktreeCommitState::Compared
    }

    pub(crate) fn mark_uncommitted(&mut self) {
        self.worktrees = WorktreeCommitState::Uncommitted;
    }

    pub(crate) fn mark_compared(&mut self) {
        if !self.is_uncommitted() {
            self.worktrees = WorktreeCommitState::Compared;
        }
    }

    /// The worktrees must be compared again before anything relies on them.
    pub(crate) fn expire_comparison(&mut self) {
        if self.is_compared() {
            self.worktrees = WorktreeCommitState::Committed;
        }
    }

    pub(crate) fn failure(&self) -> Option<&CheckResult> {
        self.failure.as_ref().map(|failure| &failure.result)
    }

    /// A clean merge of the base keeps the approval, the reviews and a complete assessment.
    pub(crate) fn follow_merge(&mut self, before: &[CommitId], after: &[CommitId]) {
        let reviewed = self.reviews.values_mut().map(|review| &mut review.heads);
        let assessed = self.assessment.iter_mut().filter(|found| found.holds.is_some());
        let all = reviewed
            .chain(assessed.map(|found| &mut found.heads))
            .chain(self.passes.iter_mut().map(|passes| &mut passes.heads))
            .chain(self.approval.iter_mut().map(|approval| &mut approval.heads));
        for heads in all.filter(|heads| **heads == before) {
            *heads = after.to_vec();
        }
    }
}

impl Task {
    /// The checks that this step runs.
    pub fn checks(&self) -> Vec<Script> {
        match self.current_step().and_then(|step| self.own_check(step)) {
            Some(check) => vec![check],
            None => self.settings.checks.clone(),
        }
    }

    /// The task's checks, and those that the steps of its flow name.
    pub fn all_checks(&self) -> Vec<Script> {
        let named = self.flow.steps.iter().filter_map(|step| self.own_check(step));
        self.settings.checks.iter().cloned().chain(named).collect()
    }

    fn own_check(&self, step: &Step) -> Option<Script> {
        let StepKind::Check { command: Some(command) } = &step.kind else { return None };
        let timeout = self.settings.check_timeout;
        Some(Script { command: command.clone(), repo: None, timeout, is_detected: false })
    }

    /// The pass of a check on the heads as they are.
    pub(crate) fn pass_of(&self, check: &Script) -> Option<&PassedCheck> {
        self.evidence.passes.as_ref()?.of(check).filter(|pass| pass.commits == self.heads())
    }

    /// Whether this work has passed a check, perhaps before its base was merged in.
    pub(crate) fn has_ever_passed(&self, check: &Script) -> bool {
        let passes = self.evidence.passes.as_ref();
        passes.is_some_and(|passes| passes.heads == self.heads() && passes.of(check).is_some())
    }

    /// The first of this step's checks that has not passed on the heads as they are.
    pub(crate) fn next_check(&self) -> Option<Script> {
        self.checks().into_iter().find(|check| self.pass_of(check).is_none())
    }

    /// The task's heads, if they hold work that has passed its checks.
    pub(crate) fn checked_heads(&self) -> Option<Vec<CommitId>> {
        let is_sound = !self.current_step().is_some_and(Step::is_work)
            && !self.evidence.is_uncommitted()
            && self.settings.checks.iter().all(|check| self.pass_of(check).is_some());
        (self.has_changes() && is_sound).then(|| self.heads())
    }

    /// The assessment of the heads as they are.
    pub fn assessment(&self) -> Option<&ChangeAndTestFindings> {
        self.evidence.assessment.as_ref().filter(|found| found.heads == self.heads())
    }

    /// Whether a person or a base gets this work. What a child lands on its parent's branch is
    /// assessed as part of the parent's work.
    pub(crate) fn needs_assessment(&self) -> bool {
        let asks = !self.settings.auto_land
            && self.flow.steps.iter().any(|step| step.kind == StepKind::Approve);
        let lands = self.settings.land != LandMethod::None && !self.lands_on_parent();
        self.has_changes() && (asks || lands)
    }

    pub(crate) fn is_fully_assessed(&self) -> bool {
        !self.needs_assessment() || self.assessment().is_some_and(|found| found.holds.is_some())
    }

    pub(crate) fn is_reviewed(&self) -> bool {
        self.evidence.reviews.get(&self.step).is_some_and(|review| review.heads == self.heads())
    }

    /// The last review step that passed earlier work, if no review has seen the work as it is now.
    pub(crate) fn outdated_review(&self) -> Option<usize> {
        let reviews = &self.evidence.reviews;
        let follows_work = |step: &usize| self.flow.steps[..*step].iter().any(Step::writes);
        let last = reviews.keys().copied().rfind(follows_work)?;
        reviews.values().all(|review| review.heads != self.heads()).then_some(last)
    }

    /// A person's approval of the heads as they are.
    pub(crate) fn approval(&self) -> Option<&Approval> {
        self.evidence.approval.as_ref().filter(|approval| {
            approval.heads == self.heads() && approval.verified.len() == self.spec.verify.len()
        })
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.approval().is_some()
            || self.settings.auto_land && self.is_fully_assessed() && self.holds().is_empty()
    }
}
