//! A worktree that is made before any task needs it.

use std::fs;

use inspan_core::CommitId;
use inspan_sys::{At, faults};

use crate::worktree::UNFINISHED;
use crate::{Result, Worktree};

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
        is_whole
            .then(|| fs::write(self.admin.join(UNFINISHED), ""))
            .transpose()
            .at("write in", &self.admin)?;
        Ok(is_whole)
    }

    /// Puts a spare that is at `from` on the task's branch, and returns the files that changed.
    pub fn take_over(&self, from: &CommitId) -> Result<Vec<std::path::PathBuf>> {
        let (head, mut changed) = (&self.tree.head, Vec::new());
        self.make_branch(head)?;
        faults::point("spare-after-branch");
        self.git("symbolic-ref HEAD").arg(self.branch_ref()).run()?;
        if from != head {
            changed.extend(self.repo.changes(from, head)?.into_iter().map(|change| change.path));
            self.git("read-tree -m -u").args([from, head]).run()?;
            self.finish()?;
        }
        self.mark_whole().map(|()| changed)
    }

    pub fn remove_spare(&self) -> Result<()> {
        self.clear_away()
    }
}
