//! Keeping a worktree and its copy on another machine in sync.
//!
//! A checkpoint is a worktree as `save` records it. Each has the one before it as an ancestor, so a
//! bundle of it holds only what is new.

use std::path::PathBuf;

use inspan_core::CommitId;
use inspan_sys::{faults, files};

use crate::worktree::Worktree;
use crate::worktree::commit::OPERATIONS;
use crate::{GitError, Result};

impl Worktree {
    /// The last checkpoint that was sent or applied.
    pub(crate) fn checkpoint_ref(&self) -> String {
        format!("refs/inspan/checkpoint/{}", self.token)
    }

    pub fn last_checkpoint(&self) -> Result<Option<CommitId>> {
        self.repo.resolve(&self.checkpoint_ref())
    }

    /// No process may be writing to the worktree.
    pub fn checkpoint(&self) -> Result<CommitId> {
        self.repair()?;
        let checkpoint = self.snapshot()?;
        self.repo.set_own_ref(&self.checkpoint_ref(), &checkpoint).map(|()| checkpoint)
    }

    /// Applies a checkpoint. Ignored files stay, and unchanged files keep their times. Returns the
    /// ref that saves any changes made here since the last checkpoint.
    pub fn apply_checkpoint(&self, checkpoint: &CommitId) -> Result<Option<String>> {
        self.repair()?;
        let own = self.snapshot()?;
        let now = self.fingerprint(&own)?;
        let mut saved = None;
        if now != self.fingerprint(checkpoint)? {
            let last = self.last_checkpoint()?.map(|last| self.fingerprint(&last)).transpose()?;
            if last.is_some_and(|last| last != now) {
                let name = format!("refs/inspan/displaced/{}-{}", self.token, own.short());
                self.repo.set_own_ref(saved.insert(name), &own)?;
            }
            self.overwrite_with(checkpoint)?;
        }
        self.repo.set_own_ref(&self.checkpoint_ref(), checkpoint).map(|()| saved)
    }

    /// Equal for two checkpoints of the same state, whatever their history.
    fn fingerprint(&self, checkpoint: &CommitId) -> Result<Vec<CommitId>> {
        let parts = ["^{tree}", "^1", "^2^{tree}", "^3^{tree}"];
        self.git("rev-parse").args(parts.map(|part| format!("{checkpoint}{part}"))).ids()
    }

    fn overwrite_with(&self, checkpoint: &CommitId) -> Result<()> {
        let unfit = || GitError::Unusable(format!("{checkpoint} is no checkpoint"));
        let tip = self.tip_in(checkpoint.as_str())?.ok_or_else(unfit)?;
        let tip = self.repo.resolve(&format!("{tip}^{{commit}}"))?.ok_or_else(unfit)?;
        // Once they are in the index, the files that the checkpoint lacks are removed.
        self.add_all(&self.index())?;
        self.unstage_copies(&self.index(), &self.tree.base_commit)?;
        faults::point("checkpoint-before-files");
        OPERATIONS.iter().try_for_each(|(name, _)| files::remove(&self.entry.join(name)))?;
        self.unpack(checkpoint)?;
        faults::point("checkpoint-after-files");
        self.move_branch(&tip)?;
        match self.note_in(checkpoint.as_str(), "on-branch")? {
            Some(_) => self.attach(),
            None => self
                .git("update-ref --no-deref -m inspan HEAD")
                .arg(format!("{checkpoint}^1"))
                .run(),
        }
    }

    /// The repositories that have been made inside it, which no checkpoint can hold.
    pub fn nested_repos(&self) -> Result<Vec<PathBuf>> {
        Ok(self.status()?.nested_repos().cloned().collect())
    }

    /// Keeps a checkpoint from a worker that has since been replaced.
    pub fn keep_late(&self, generation: u32, checkpoint: &CommitId) -> Result<()> {
        self.repo.set_own_ref(&self.late_ref(generation), checkpoint)
    }

    /// The ref that holds such a checkpoint, if there is one.
    pub fn late(&self, generation: u32) -> Option<String> {
        Some(self.late_ref(generation))
            .filter(|name| matches!(self.repo.resolve(name), Ok(Some(_))))
    }

    fn late_ref(&self, generation: u32) -> String {
        format!("refs/inspan/late/{}-{generation}", self.token)
    }
}
