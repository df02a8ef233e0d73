//! The jobs that make a workspace, remove it, and bring it back.

use std::fs;
use std::path::PathBuf;

use inspan_core::UserError;
use inspan_core::job::{CreatedWorkspace, JobError, JobResult, WorkspaceJobs, WorkspacePlan};
use inspan_core::landing::LandingObstacle;
use inspan_core::spec::TaskOrigin;
use inspan_git::{GitError, Worktree};
use inspan_sys::{IoContext, faults, files};

use super::job_context::JobContext;
use crate::save_ignored_files;
use crate::workspace_paths::{disk_shortage, setup_files_dir, worktrees};

impl WorkspaceJobs for JobContext<'_> {
    fn resolve(&mut self, taken_ports: Vec<u16>) -> JobResult<Box<WorkspacePlan>> {
        let runner = self.runner;
        if let Some(reason) = disk_shortage(runner.files.home(), &runner.config.in_force(), 0) {
            return Err(LandingObstacle::Busy(reason).into());
        }
        runner.must_have_open_issue(self.task, &self.environment)?;
        let branches = runner.fetch_bases(self.task, &self.environment)?;
        Ok(Box::new(runner.resolve(self.task, &self.environment, &taken_ports, &branches)?))
    }

    fn make(&mut self) -> JobResult<CreatedWorkspace> {
        faults::point("worktree-before");
        let made = match self.take_spare()? {
            Some(copied) => Ok(CreatedWorkspace { copied: vec![copied], is_set_up: true }),
            None => self.make_worktrees(),
        };
        let environment = self.runner.files.environment_of(self.task)?;
        self.runner.spares.refill_after(
            &self.runner.config.in_force(),
            self.task,
            &self.worktrees,
            environment,
        );
        made
    }

    fn restore(&mut self) -> JobResult<CreatedWorkspace> {
        let restore = |index: usize, tree: &Worktree| {
            // A repair, unlike a restore, leaves alone whatever another tool has put there.
            if self.task.spec.origin.has_found_work() && tree.record().saved.is_none() {
                tree.repair()?;
            } else {
                tree.restore(self.task.keeps_branch())?;
            }
            let copied = self.copy_in(index)?;
            save_ignored_files::restore(&self.ignored_store(index), tree)?;
            Ok(copied)
        };
        let copied = self.each(restore)?;
        let (private_repos, kept) = self.private_repos();
        if kept.exists() {
            files::private_dir(&private_repos)?;
            files::remove(&private_repos)?;
            fs::rename(&kept, &private_repos).at("move", &kept)?;
        }
        Ok(CreatedWorkspace { copied, is_set_up: false })
    }

    fn save(&mut self) -> JobResult<Vec<String>> {
        let refs = self.each(|_, tree| tree.save())?;
        for (index, tree) in self.worktrees.iter().enumerate() {
            save_ignored_files::keep(
                tree,
                &self.task.spec.repos[index].path,
                &self.ignored_store(index),
            )?;
        }
        Ok(refs)
    }

    fn remove(&mut self) -> JobResult<()> {
        self.runner.spares.claim(self.task, &self.worktrees)?;
        // Work that inspan found, and has never saved, is left as it was.
        if self.task.spec.origin.has_found_work()
            && self.task.trees().any(|tree| tree.saved.is_none())
        {
            return Ok(());
        }
        if !matches!(self.task.spec.origin, TaskOrigin::Revert { .. })
            && self.each(|_, tree| tree.holds_unsaved_work())?.contains(&true)
        {
            return Err(JobError::Failed(
                "the workspace has work that was never saved; `retry` the task to recover it"
                    .to_owned(),
            ));
        }
        faults::point("cleanup-after-save");
        self.each(|_, tree| tree.remove(self.task.keeps_branch()))?;
        let home = self.runner.files.home();
        // The sandbox's own repositories have a rebase that the agent left half done.
        let (private_repos, kept) = self.private_repos();
        if self.worktrees.iter().any(|tree| tree.operation_in_sandbox().is_some()) {
            files::private_dir(&home.ignored_files())?;
            files::remove(&kept)?;
            fs::rename(&private_repos, &kept).at("move", &private_repos)?;
        }
        files::remove(&home.sandbox_state(&self.task.token))?;
        for tree in &self.worktrees {
            files::remove(&setup_files_dir(home, tree.root()))?;
        }
        faults::point("cleanup-after-remove");
        // Files beside the worktrees are in no repository and so were not saved. They stay.
        let _ = fs::remove_dir(&self.workspace()?.dir);
        Ok(())
    }
}

impl JobContext<'_> {
    /// If the workspace is a spare that needs no setup, returns the files that were copied into it.
    fn take_spare(&self) -> Result<Option<Vec<String>>, UserError> {
        let Some(spare) = self.runner.spares.claim(self.task, &self.worktrees)? else {
            return Ok(None);
        };
        let Some(changed) = spare.hand_over(&self.worktrees[0]) else { return Ok(None) };
        Ok(spare.is_set_up_for(self.task, &changed).then_some(spare.copied))
    }

    /// A worktree that is already complete, such as a spare that was handed over, is kept.
    fn make_worktrees(&self) -> JobResult<CreatedWorkspace> {
        let undo = |index: usize| match &self.task.spec.origin {
            TaskOrigin::Revert { landings, .. } => landings.get(index)?.as_ref(),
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
            let _ = fs::remove_dir(&self.workspace()?.dir);
        }
        Ok(CreatedWorkspace { copied: made?, is_set_up: false })
    }

    /// Where they are while the task has a workspace, and where they are kept after cleaning.
    fn private_repos(&self) -> (PathBuf, PathBuf) {
        let home = self.runner.files.home();
        let token = &self.task.token;
        (home.sandbox_state(token).join("git"), home.ignored_files().join(format!("{token}-git")))
    }

    fn ignored_store(&self, index: usize) -> PathBuf {
        self.runner.files.home().ignored_files().join(format!("{}-{index}", self.task.token))
    }

    fn copy_in(&self, index: usize) -> Result<Vec<String>, GitError> {
        self.worktrees[index].copy_in(self.task.settings.copy.get(index).map_or(&[], Vec::as_slice))
    }
}
