//! The jobs that commit, compare, inspect and reset a task's worktrees.

use std::path::PathBuf;

use inspan_core::job::{
    CommitProblem, CommitResult, Conflicts, JobResult, MergeWithBase, ReadOnlyViolations,
    WorktreeJobs,
};
use inspan_core::landing::LandMethod;
use inspan_core::{RunId, TaskId, text};
use inspan_git::Worktree;
use inspan_sys::{faults, files};

use super::job_context::JobContext;
use crate::pools::ignored_on_worker;

impl WorktreeJobs for JobContext<'_> {
    fn commit(&mut self) -> JobResult<Result<Vec<CommitResult>, CommitProblem>> {
        let subject = text::subject(&self.task.spec.title);
        let mut commits = self.each(|_, tree| tree.commit(&subject))?;
        for (index, commit) in commits.iter_mut().flatten().enumerate() {
            commit.left_out.extend(ignored_on_worker(self.runner.files.home(), self.task, index));
            commit.left_out.retain(|path| !inspan_setup::is_installed(path.as_ref()));
            commit.left_out = self.prefixed(index, std::mem::take(&mut commit.left_out)).collect();
        }
        let is_beside =
            |path: &PathBuf| self.worktrees.iter().all(|tree| !path.starts_with(tree.root()));
        let beside = files::children(&self.workspace()?.dir).filter(is_beside);
        if let Some(Ok(first)) = commits.first_mut() {
            first.left_out.extend(beside.map(|path| path.display().to_string()));
        }
        Ok(commits.into_iter().collect())
    }

    fn verify(&mut self) -> JobResult<()> {
        self.must_be_unedited()
    }

    fn compare(&mut self) -> JobResult<Vec<Option<MergeWithBase>>> {
        self.must_be_unedited()?;
        let lands = self.task.settings.land != LandMethod::None || self.task.is_lead();
        let compare = |(index, tree): (usize, &Worktree)| match &self.task.stack_base {
            Some(stack_base) => Ok(tree.compare(stack_base.get(index))?),
            None if !lands => Ok(None),
            None if self.task.spec.repos[index].fetched_from().is_some() => {
                self.compare_with_remote(index)
            }
            None => Ok(tree.compare(None)?),
        };
        self.worktrees.iter().enumerate().map(compare).collect()
    }

    fn catch_up(&mut self, plans: Vec<Option<MergeWithBase>>) -> JobResult<Conflicts> {
        let mut conflicts = Conflicts::default();
        for (index, plan) in plans.iter().enumerate() {
            let Some(plan) = plan else { continue };
            let (files, unmarked) = self.worktrees[index].catch_up(plan)?;
            conflicts.files.extend(self.prefixed(index, files));
            conflicts.unmarked.extend(self.prefixed(index, unmarked));
        }
        Ok(conflicts)
    }

    fn adopt_attempt(&mut self, _: TaskId, plans: Vec<Option<MergeWithBase>>) -> JobResult<()> {
        self.catch_up(plans)?;
        Ok(())
    }

    fn inspect(&mut self, run: RunId) -> JobResult<ReadOnlyViolations> {
        self.inspect_after(run, &self.worktrees)
    }

    fn reset(&mut self) -> JobResult<Vec<String>> {
        let saved = self.each(|_, tree| tree.reset_to_recorded_head())?;
        Ok(saved.into_iter().flatten().collect())
    }
}

impl JobContext<'_> {
    /// Lists what a run changed in `worktrees`, and moves the files that it left beside its log.
    pub(super) fn inspect_after(
        &self,
        run: RunId,
        worktrees: &[Worktree],
    ) -> JobResult<ReadOnlyViolations> {
        let aside = self.runner.files.home().run(&self.task.token, run).leftovers();
        let mut changed = Vec::new();
        let mut untracked = Vec::new();
        for (index, tree) in worktrees.iter().enumerate() {
            let changes = tree.inspect(&aside.join(self.prefix(index)))?;
            changed.extend(self.prefixed(index, changes.changed));
            untracked.extend(self.prefixed(index, changes.moved));
        }
        faults::point("inspect-after-move");
        // If this job is repeated after a kill, the files have already been moved.
        if untracked.is_empty() {
            let names = files::children(&aside)
                .filter_map(|path| Some(path.file_name()?.display().to_string()));
            untracked.extend(names);
        }
        Ok(ReadOnlyViolations { changed, untracked, aside })
    }
}
