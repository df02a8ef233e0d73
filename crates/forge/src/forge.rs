//! What inspan needs from a forge.

use inspan_core::{CommitId, MergeMethod, MergeResult, PullObservation, PullRequest};

use crate::error::Result;
use crate::tracker::Tracker;

/// One repository on a forge: its pull requests, and through [`Tracker`] its issues.
pub trait Forge: Tracker {
    /// The number and URL of the pull request that an earlier attempt opened, even if someone has
    /// merged or closed it since.
    fn find_pull(&self, pull: &NewPull) -> Result<Option<(u64, String)>>;

    /// Returns its number and URL.
    fn open_pull(&self, pull: &NewPull) -> Result<(u64, String)>;

    /// True also of one that is merged.
    fn is_pull_closed(&self, number: u64) -> Result<bool>;

    /// Reads its state, checks and new comments, and fails if any part cannot be read. `base` is the
    /// branch that it should target.
    fn read_pull(&self, pull: &PullRequest, base: &str) -> Result<PullObservation>;

    /// Merges exactly the pushed head, if the pull request is still green when it is read again.
    fn merge(&self, pull: &PullRequest, base: &str, method: MergeMethod) -> Result<MergeResult>;

    /// Where a pull request template may be, in order. The case of the file's name is ignored.
    fn template_paths(&self) -> &'static [&'static str];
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
