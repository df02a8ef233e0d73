//! A worktree that is made before any task needs it.

use std::path::PathBuf;
use std::time::Duration;

use inspan_core::CommitId;
use inspan_sys::faults;

use crate::{GitError, Result, Worktree};

impl Worktree {
    /// On no branch, at its head.
    pub fn make_spare(&self) -> Result<()> {
        self.link(Some(&self.tree.head))?;
        self.git("read-tree --reset -u HEAD").run()?;
        self.finish()?;
        self.mark_whole()
    }

    /// From here on it is a task's, which would make it anew unless [`Worktree::take_over`] ends.
    /// Whether it was whole.
    pub fn claim(&self) -> Result<bool> {
        let is_whole = self.is_whole();
        if is_whole {
            self.mark_unfinished()?;
        }
        Ok(is_whole)
    }

    /// Puts a spare that is at `from` on the task's branch, and returns the files that changed.
    pub fn take_over(&self, from: &CommitId) -> Result<Vec<PathBuf>> {
        self.must_be_untouched(from)?;
        if !self.takes_after_checkout() {
            return Err(GitError::Unfit(
                "the checkout's sparse patterns or config differ".to_owned(),
            ));
        }
        let (head, mut changed) = (&self.tree.head, Vec::new());
        self.make_branch(head)?;
        faults::point("spare-after-branch");
        self.attach()?;
        if from != head {
            changed.extend(self.repo.changes(from, head)?.into_iter().map(|change| change.path));
            self.git("read-tree -m -u").args([from, head]).run()?;
        }
        self.finish()?;
        self.mark_whole().map(|()| changed)
    }

    /// Once it is set up. Until its index is a second newer than its files, git reads them all to
    /// tell whether they have changed.
    pub fn seal_spare(&self) -> Result<()> {
        std::thread::sleep(Duration::from_secs(1));
        self.git("update-index -q --refresh --force-write-index").run()?;
        self.must_be_untouched(&self.tree.head)
    }

    /// Whatever is changed in a spare would become a task's work.
    fn must_be_untouched(&self, commit: &CommitId) -> Result<()> {
        let status = self.status()?;
        if status.is_clean() && status.head.as_ref() == Some(commit) {
            return Ok(());
        }
        Err(GitError::Unfit("it has a commit, or changes to files that are not ignored".to_owned()))
    }

    pub fn remove_spare(&self) -> Result<()> {
        self.clear_away()
    }
}
