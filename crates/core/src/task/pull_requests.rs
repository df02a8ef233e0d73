//! A task's pull requests and its issue.

use std::time::Duration;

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

    /// When a wait on a forge or a tracker that began at `since` ends in an ask.
    pub(crate) fn forge_deadline(&self, since: Timestamp, timeout: Duration) -> Timestamp {
        later(self.forge.extended_at.map_or(since, |extended| extended.max(since)), timeout)
    }

    /// When the pull requests whose closing cancelled the task are no longer polled.
    pub(crate) fn closed_pulls_deadline(&self) -> Option<Timestamp> {
        let closed_at = self.forge.closed.iter().map(|closed| closed.pull.observed_at).max()?;
        Some(later(closed_at, self.settings.pull.team_timeout))
    }

    /// Every time at which the task may stop waiting for something on a forge or a tracker.
    pub(crate) fn forge_deadlines(&self) -> Vec<Timestamp> {
        let terms = &self.settings.pull;
        let forge = |since| self.forge_deadline(since, terms.forge_timeout);
        let team = |since| self.forge_deadline(since, terms.team_timeout);
        let mut times = Vec::from_iter(self.closed_pulls_deadline());
        if !self.is_final() {
            times.extend(self.forge.problem_since.map(forge));
            times.extend(self.spec.blockers.first().map(|_| team(self.created_at)));
        }
        for (_, pull) in self.open_pulls() {
            times.extend([
                later(pull.pushed_at, terms.ci_wait),
                pull.lag_ends(),
                later(pull.progress_at, terms.ci_settle),
                forge(pull.progress_at),
                forge(pull.observed_at),
                team(pull.progress_at),
            ]);
            times.extend(pull.attempt.iter().flat_map(|tried| [tried.next, forge(tried.since)]));
        }
        times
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
            || !self.forge.closed.is_empty()
            || self.pending_issue_updates().next().is_some()
            || self.lifecycle == Lifecycle::Active && !self.spec.blockers.is_empty()
    }

    /// Whether the task's environment holds tokens that only inspan may use, and its runs may not.
    pub fn has_tokens(&self) -> bool {
        self.spec.issue.is_some() || self.spec.repos.iter().any(|repo| repo.remote.is_some())
    }
}
