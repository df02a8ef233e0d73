//! The jobs that make a workspace, remove it, and bring it back.

use std::fs;
use std::path::PathBuf;

use inspan_core::{Origin, Outcome, UserError};
use inspan_git::{GitError, Worktree};
use inspan_sys::{faults, files};

use super::dispatch::{JobResult, WorkspaceJob};
use crate::ignored_files;
use crate::workspace::worktrees;

impl WorkspaceJob<'_> {
    pub(super) fn make(&self) -> JobResult {
        faults::point("worktree-before");
        let made = match self.take_spare()? {
            Some(copied) => Ok(Outcome::MadeAndSetUp(vec![copied])),
            None => self.make_worktrees(),
        };
        let environment = self.runner.files.environment_of(self.task)?;
        self.runner.spares.restock_after(&self.runner.config.in_force(), self.task, environment);
        made
    }

    /// If the workspace is a spare that needs no setup, returns the files that were copied into it.
    fn take_spare(&self) -> Result<Option<Vec<String>>, UserError> {
        let Some(spare) = self.runner.spares.claim(self.task, &self.worktrees)? else {
            return Ok(None);
        };
        let Some(changed) = spare.hand_over(&self.worktrees[0]) else { return Ok(None) };
        Ok(spare.is_set_up_for(self.task, &changed).then_some(spare.copied))
    }

    /// A worktree that is already complete, such as a spare that was handed over, is kept.
    fn make_worktrees(&self) -> JobResult {
        let undo = |index: usize| match &self.task.spec.origin {
            Origin::Revert { landings, .. } => landings.get(index)?.as_ref(),
            _ => None,
        };
        let made = self.each(|index, tree| {
            if self.task.has_imported_work() {
                tree.repair()?;
            } else {
                tree.make(undo(index))?;
            }
            self.copy_in(index)
        });
        faults::point("worktree-after");
        if made.is_err() && !self.task.spec.origin.has_found_work() {
            // This git is unmarked, because an aborted job's marked processes are being killed.
            let git = self.runner.sandboxes.git(self.task)?;
            for error in
                worktrees(&git, self.task).iter().filter_map(|tree| tree.remove(false).err())
            {
                tracing::warn!(task = %self.task.id, "cannot undo a half-made workspace: {error}");
            }
            let _ = fs::remove_dir(&self.workspace.dir);
        }
        Ok(Outcome::Made(made?))
    }

    pub(super) fn restore(&self) -> JobResult {
        let restore = |index: usize, tree: &Worktree| {
            // A repair, unlike a restore, leaves alone whatever another tool has put there.
            if self.task.spec.origin.has_found_work() && self.workspace.trees[index].saved.is_none()
            {
                tree.repair()?;
            } else {
                tree.restore(self.task.keeps_branch())?;
            }
            let copied = self.copy_in(index)?;
            ignored_files::restore(&self.ignored_store(index), tree)?;
            Ok(copied)
        };
        Ok(Outcome::Made(self.each(restore)?))
    }

    pub(super) fn save(&self) -> JobResult {
        let refs = self.each(|_, tree| tree.save().map(Some))?;
        for (index, tree) in self.worktrees.iter().enumerate() {
            ignored_files::keep(
                tree,
                &self.task.spec.repos[index].path,
                &self.ignored_store(index),
            )?;
        }
        Ok(Outcome::Saved(refs))
    }

    fn ignored_store(&self, index: usize) -> PathBuf {
        self.runner.files.home().ignored_files().join(format!("{}-{index}", self.task.token))
    }

    pub(super) fn remove(&self) -> JobResult {
        self.runner.spares.claim(self.task, &self.worktrees)?;
        // Work that inspan found, and has never saved, is left as it was.
        if self.task.spec.origin.has_found_work()
            && self.workspace.trees.iter().any(|tree| tree.saved.is_none())
        {
            return Ok(Outcome::Removed);
        }
        if !matches!(self.task.spec.origin, Origin::Revert { .. })
            && self.each(|_, tree| tree.holds_unsaved_work())?.contains(&true)
        {
            return Err(UserError::failure(
                "the workspace has work that was never saved; `retry` the task to recover it",
                "retry it",
            ));
        }
        faults::point("cleanup-after-save");
        self.each(|_, tree| tree.remove(self.task.keeps_branch()))?;
        files::remove(&self.runner.files.home().sandbox_state(&self.task.token))?;
        faults::point("cleanup-after-remove");
        // Files beside the worktrees are in no repository and so were not saved. They stay.
        let _ = fs::remove_dir(&self.workspace.dir);
        Ok(Outcome::Removed)
    }

    fn copy_in(&self, index: usize) -> Result<Vec<String>, GitError> {
        self.worktrees[index].copy_in(self.task.settings.copy.get(index).map_or(&[], Vec::as_slice))
    }
}
