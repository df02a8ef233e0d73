//! A task's pull requests and its issue.

use jiff::Timestamp;

use super::{Lifecycle, Task};
use crate::forge::{IssueUpdate, PullRequest};
use crate::landing::LandMethod;
use crate::time::later;

impl Task {
    pub fn pulls(&self) -> impl Iterator<Item = &PullRequest> {
        self.trees().filter_map(|tree| tree.pull.as_ref())
    }

    pub(crate) fn pulls_mut(&mut self) -> impl Iterator<Item = &mut PullRequest> {
        self.trees_mut().filter_map(|tree| tree.pull.as_mut())
    }

    /// Each comes with the index of its repository.
    pub fn open_pulls(&self) -> impl Iterator<Item = (usize, &PullRequest)> {
        let pulls =
            self.trees().enumerate().filter_map(|(index, tree)| Some((index, tree.pull.as_ref()?)));
        pulls.filter(|(_, pull)| pull.is_open() && !self.is_final())
    }

    pub fn lands_by_pull(&self) -> bool {
        self.settings.land == LandMethod::Pr
    }

    /// The times at which the task stops waiting for something on a forge.
    pub(crate) fn pull_deadlines(&self) -> impl Iterator<Item = Timestamp> {
        self.open_pulls().flat_map(|(_, pull)| {
            let first_check = later(pull.pushed_at, self.settings.pull.ci_wait);
            let next_merge = pull.attempt.as_ref().map(|attempt| attempt.next);
            [first_check, pull.lag_ends()].into_iter().chain(next_merge)
        })
    }

    /// The updates that have not been posted to the task's issue, in order.
    pub fn pending_issue_updates(&self) -> impl Iterator<Item = IssueUpdate> {
        let all = self.spec.issue.iter().flat_map(|_| {
            let has_landed = self.lifecycle == Lifecycle::Done && self.has_landed();
            let opened = self.pulls().map(|pull| IssueUpdate::Opened(pull.url.clone()));
            let started = self.workspace.as_ref().map(|_| IssueUpdate::Started);
            started.into_iter().chain(opened).chain(has_landed.then_some(IssueUpdate::Landed))
        });
        all.filter(|update| !self.forge.posted.contains(update))
    }

    /// Whether the task has anything to read from, or to write to, a forge or a tracker.
    pub fn needs_forge_sync(&self) -> bool {
        self.open_pulls().next().is_some()
            || self.pending_issue_updates().next().is_some()
            || self.lifecycle == Lifecycle::Active && !self.spec.blockers.is_empty()
    }

    /// Whether the task's environment holds tokens that only inspan may use, and its runs may not.
    pub fn has_tokens(&self) -> bool {
        self.spec.issue.is_some() || self.spec.repos.iter().any(|repo| repo.remote.is_some())
    }
}
