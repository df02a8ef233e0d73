//! What inspan needs from a forge.

use inspan_core::forge::{
    MergeMethod, MergeResult, Mergeability, PullRequest, PullRequestSnapshot, PullState,
};
use inspan_core::{CommitId, text};

use crate::error::Result;
use crate::tracker::Tracker;

/// One repository on a forge: its pull requests, and through [`Tracker`] its issues.
pub trait Forge: Tracker {
    /// The number and URL of the pull request that an earlier attempt opened, even if someone has
    /// merged or closed it since.
    fn find_pull(&self, pull: &NewPull) -> Result<Option<(u64, String)>>;

    /// Returns its number and URL.
    fn open_pull(&self, pull: &NewPull) -> Result<(u64, String)>;

    fn pull_state(&self, number: u64) -> Result<PullState>;

    /// Reads its state, checks and new comments, and fails if any part cannot be read.
    fn read_pull(&self, known: TrackedPull) -> Result<PullRequestSnapshot>;

    /// Puts the pushed head in its base's merge queue. `None` if that has no queue.
    fn enqueue(&self, pull: &PullRequest, method: MergeMethod) -> Result<Option<MergeResult>>;

    /// Asks the forge to merge the pushed head, and no other. Returns its refusal, if any.
    fn request_merge(&self, pull: &PullRequest, method: MergeMethod)
    -> Result<Option<MergeResult>>;

    /// Where a pull request template may be, in order. The case of the file's name is ignored.
    fn template_paths(&self) -> &'static [&'static str];

    /// The pipeline that the project's settings name, if that is not in the usual file.
    fn custom_pipeline(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether a workflow that the forge cannot read leaves no trace on a pull request. The checks
    /// of one that does start are then named `WORKFLOW / JOB`.
    fn hides_broken_workflows(&self) -> Result<bool> {
        Ok(false)
    }

    /// Merges exactly the pushed head, if the pull request is still green when it is read again.
    fn merge(&self, known: TrackedPull, method: MergeMethod) -> Result<MergeResult> {
        // The decision to merge may rest on an old reading.
        let observed = self.read_pull(known)?;
        let settled = known.pull.observed.as_ref();
        let has_same_checks = settled.is_some_and(|settled| settled.passed == observed.passed);
        if !observed.is_green(&known.pull.pushed) || !has_same_checks {
            return Ok(MergeResult::Seen(Box::new(observed)));
        }
        if let Some(queued) = self.enqueue(known.pull, method)? {
            return Ok(queued);
        }
        Ok(match observed.mergeability {
            Mergeability::Behind => MergeResult::Behind,
            // Not even tried, because an administrator's token would bypass the protection.
            Mergeability::Blocked => {
                MergeResult::Refused("the base's protection is not met".to_owned())
            }
            _ => match self.request_merge(known.pull, method)? {
                Some(refusal) => refusal,
                None => MergeResult::Seen(Box::new(self.read_pull(known)?)),
            },
        })
    }
}

/// A pull request that a task follows.
#[derive(Clone, Copy)]
pub struct TrackedPull<'a> {
    pub pull: &'a PullRequest,
    /// The branch that it should target.
    pub base: &'a str,
    /// The accounts that count as writers.
    pub review_bots: &'a [String],
}

impl TrackedPull<'_> {
    pub(crate) fn is_review_bot(&self, login: &str) -> bool {
        self.review_bots.iter().any(|bot| bot.eq_ignore_ascii_case(login))
    }

    /// Holds a pull request that is a draft, or that someone has pointed at another branch.
    pub(crate) fn check_target(
        &self,
        target: &str,
        is_draft: bool,
        observed: &mut PullRequestSnapshot,
    ) {
        observed.moved_to = (target != self.base).then(|| text::subject(target));
        observed.hold = match &observed.moved_to {
            Some(branch) => Some(format!("now goes to {branch}")),
            None => is_draft.then(|| "is a draft".to_owned()),
        };
    }
}

/// A pull request to find or open.
pub struct NewPull<'a> {
    pub branch: &'a str,
    pub head: &'a CommitId,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
    /// The URLs of the task's abandoned pull requests, which must not be mistaken for this one.
    pub abandoned: &'a [String],
}

impl NewPull<'_> {
    /// Whether a pull request from the same repository to the same base is this one. One that has
    /// merged the very same head is, even if the task had given it up.
    pub(crate) fn is(&self, state: &PullState, branch: &str, head: &CommitId, url: &str) -> bool {
        match state {
            PullState::Open => branch == self.branch,
            PullState::Merged(_) => head == self.head,
            PullState::Closed => head == self.head && self.abandoned.iter().all(|old| old != url),
        }
    }
}
