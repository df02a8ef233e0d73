//! A worktree that is made before any task needs it.

use std::path::PathBuf;
use std::time::Duration;

use inspan_core::CommitId;
use inspan_sys::faults;

use crate::worktree::Worktree;
use crate::{GitError, Result};

impl Worktree {
    /// Checks it out with a detached HEAD, and runs no hook.
    pub fn make_spare(&self) -> Result<()> {
        self.link(Some(&self.tree.head))?;
        self.git("read-tree --reset -u HEAD").run()?;
        self.mark_complete()
    }

    /// Marks the spare as incomplete, so that its task creates it again unless
    /// [`Worktree::take_over`] finishes. Returns whether it was complete.
    pub fn claim(&self) -> Result<bool> {
        let is_complete = self.is_complete();
        if is_complete {
            self.mark_incomplete()?;
        }
        Ok(is_complete)
    }

    /// Puts a spare that is at `from` on the task's branch, and returns the files that changed.
    pub fn take_over(&self, from: &CommitId) -> Result<Vec<PathBuf>> {
        self.must_be_untouched(from)?;
        if !self.repo.matches_checkout(&self.entry) {
            return Err(GitError::Unusable(
                "the checkout's sparse patterns or config differ".to_owned(),
            ));
        }
        let head = &self.tree.head;
        let mut changed = Vec::new();
        self.make_branch(head)?;
        faults::point("spare-after-branch");
        self.attach()?;
        if from != head {
            changed.extend(self.repo.changes(from, head)?.into_iter().map(|change| change.path));
            self.git("read-tree -m -u").args([from, head]).run()?;
        }
        self.finish()?;
        self.mark_complete().map(|()| changed)
    }

    /// Call this after setup. Until the index is a second newer than the files, git reads them all
    /// to tell whether they have changed.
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
        Err(GitError::Unusable(
            "it has a commit, or changes to files that are not ignored".to_owned(),
        ))
    }

    pub fn remove_spare(&self) -> Result<()> {
        self.remove_files_and_entry()
    }
}
