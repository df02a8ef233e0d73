//! Putting a task's worktree back at its recorded head, without losing what was changed there.

use inspan_sys::{faults, files};

use crate::Result;
use crate::worktree::Worktree;

impl Worktree {
    /// Goes back to the task's branch and recorded head. Returns the ref that saves any changes
    /// which that would lose.
    pub fn reset_to_recorded_head(&self) -> Result<Option<String>> {
        self.repair()?;
        self.must_not_share_branch()?;
        let has_moved = self.repo.tip(&self.branch)?.as_ref() != Some(&self.tree.head);
        let saved = if has_moved { Some(self.snapshot_to_ref()?) } else { None };
        let saved = self.save_changes()?.or(saved);
        self.attach()?;
        faults::point("put-back-before-reset");
        self.keeping_setup_edits(|| self.hard_reset(&self.tree.head))?;
        self.update_submodules().map(|()| saved)
    }

    /// Saves what is not committed, and removes the untracked part of it: a killed checkout leaves
    /// its new files untracked, and in the way of the next.
    pub(crate) fn save_changes(&self) -> Result<Option<String>> {
        let status = self.status()?;
        // A person may have edited a file while setup ran, or between its tries.
        let is_edited = !status.is_clean() || self.has_tracked_setup_files(&status);
        let saved = is_edited.then(|| self.snapshot_to_ref()).transpose()?;
        let untracked = status.untracked.iter().map(|path| self.path().join(path));
        // A directory is a repository of its own, which was not saved.
        untracked.filter(|path| !path.is_dir()).try_for_each(|path| files::remove(&path))?;
        Ok(saved)
    }
}
