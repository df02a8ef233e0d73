//! A task's own branch.

use inspan_core::CommitId;

use crate::worktree::Worktree;
use crate::{GitError, Result};

impl Worktree {
    pub(crate) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    /// The tip of the task's branch, or the recorded head if the branch was deleted.
    pub(crate) fn tip_or_recorded(&self) -> Result<CommitId> {
        Ok(self.repo.tip(&self.branch)?.unwrap_or_else(|| self.tree.head.clone()))
    }

    /// Fails if it exists.
    pub(crate) fn make_branch(&self, at: &CommitId) -> Result<()> {
        self.clear_locks()?;
        self.repo.git("update-ref -m inspan").arg(self.branch_ref()).arg(at).arg("").run()
    }

    pub(crate) fn move_branch(&self, to: &CommitId) -> Result<()> {
        self.git("update-ref -m inspan").arg(self.branch_ref()).arg(to).run()
    }

    /// Points HEAD at the branch, and changes no file.
    pub(crate) fn attach(&self) -> Result<()> {
        self.git("symbolic-ref HEAD").arg(self.branch_ref()).run()
    }

    /// Whether the task's branch is checked out in another worktree.
    pub fn is_branch_in_use(&self) -> Result<bool> {
        let mut others =
            self.repo.checkouts()?.into_iter().filter(|checkout| checkout.path != self.path());
        Ok(others.any(|other| other.branch.as_ref() == Some(&self.branch)))
    }

    pub(crate) fn must_not_share_branch(&self) -> Result<()> {
        if !self.is_branch_in_use()? {
            return Ok(());
        }
        Err(GitError::Unusable(format!(
            "its branch, {}, is checked out elsewhere\n`git worktree list` shows where. Switch away from it there, or `git worktree prune` if that is gone; then retry.",
            self.branch
        )))
    }
}
