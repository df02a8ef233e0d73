//! What every job is given: its task, its environment and its worktrees.
//!
//! The files beside this one each implement one group of the jobs that `core` declares.

use inspan_core::job::{Job, JobError, JobOutcome, JobResult};
use inspan_core::workspace::{Workspace, WorktreeRecord};
use inspan_core::{Environment, Task, UserError};
use inspan_git::{Git, GitError, Worktree};

use super::{JobRunner, stale_locks};
use crate::forge_clients::remove_tokens;
use crate::workspace_paths::{check_disk_not_full, path_prefix, workspace_of, worktrees};

/// One job of one task.
pub(super) struct JobContext<'a> {
    pub(super) runner: &'a JobRunner,
    pub(super) task: &'a Task,
    /// With the forge's tokens, which `git` does not get.
    pub(super) environment: Environment,
    /// The mark of the job's processes.
    pub(super) mark: &'a str,
    pub(super) git: Git,
    /// Empty until the task has a workspace.
    pub(super) worktrees: Vec<Worktree>,
}

impl JobRunner {
    /// A failure is reported as a block if the sandbox blocked something that a hook tried.
    pub(super) fn perform(&self, task: &Task, mark: &str, job: &Job) -> JobResult<JobOutcome> {
        let home = self.files.home();
        let sandbox_state = home.sandbox_state(&task.token);
        // Discards the blocks of earlier jobs.
        inspan_sandbox::take_blocks(&sandbox_state);
        let result =
            stale_locks::guarded(home, task, || job.clone().run(&mut self.open(task, mark, job)?));
        let Err(JobError::Failed(mut output)) = result else { return result };
        // git often says only that it could not write.
        let mut dirs = task.spec.repos.iter().map(|source| &*source.git_dir).chain([home.dir()]);
        if let Some(error) = dirs.find_map(|dir| check_disk_not_full(dir).err()) {
            output += &format!("\n{error}: {}", error.remedy);
        }
        tracing::warn!(task = %task.id, "{output}");
        match inspan_sandbox::take_blocks(&sandbox_state) {
            blocks if blocks.is_empty() => Err(JobError::Failed(output)),
            blocks => Err(JobError::Blocked { blocks, output }),
        }
    }

    fn open<'a>(&'a self, task: &'a Task, mark: &'a str, job: &Job) -> JobResult<JobContext<'a>> {
        let environment = self.files.marked_environment(task, mark)?;
        // The repository's hooks may run what the agent wrote, so git gets no tokens.
        let mut for_git = environment.clone();
        remove_tokens(&self.config.in_force(), task, &mut for_git);
        if task.workspace.is_some() {
            let git = Git::new(for_git.clone());
            task.spec.repos.iter().try_for_each(|source| git.repo(source).must_exist())?;
        }
        self.sandboxes.take_commits(task, &for_git)?;
        let git = if *job == Job::Make && task.is_on_untouched_base() {
            Git::new(for_git)
        } else {
            self.sandboxes.git_with(task, for_git)
        };
        let worktrees = worktrees(&git, task);
        Ok(JobContext { runner: self, task, environment, mark, git, worktrees })
    }
}

impl<'a> JobContext<'a> {
    pub(super) fn workspace(&self) -> Result<&'a Workspace, UserError> {
        workspace_of(self.task)
    }

    /// The record of `worktrees[index]`.
    pub(super) fn tree(&self, index: usize) -> &WorktreeRecord {
        self.worktrees[index].record()
    }

    pub(super) fn each<T>(
        &self,
        mut step: impl FnMut(usize, &Worktree) -> Result<T, GitError>,
    ) -> Result<Vec<T>, GitError> {
        self.worktrees.iter().enumerate().map(|(index, tree)| step(index, tree)).collect()
    }

    pub(super) fn prefix(&self, index: usize) -> String {
        let workspace = self.task.workspace.as_ref();
        workspace.map(|workspace| path_prefix(workspace, index)).unwrap_or_default()
    }

    pub(super) fn prefixed(
        &self,
        index: usize,
        paths: Vec<String>,
    ) -> impl Iterator<Item = String> + use<> {
        let prefix = self.prefix(index);
        paths.into_iter().map(move |path| format!("{prefix}{path}"))
    }

    pub(super) fn must_be_unedited(&self) -> JobResult<()> {
        if self.each(|_, tree| tree.is_at_recorded_head())?.contains(&false) {
            return Err(JobError::Edited);
        }
        Ok(())
    }
}
