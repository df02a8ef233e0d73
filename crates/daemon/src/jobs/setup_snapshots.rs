//! The jobs around `setup`: copying and taking snapshots, and seeing whether it must run again.

use inspan_core::CommitId;
use inspan_core::job::{JobResult, SetupJobs};
use inspan_core::landing::LandingObstacle;
use inspan_core::workspace::{SetupState, SnapshotCopyOutcome};
use inspan_core::workspace_script::Script;
use inspan_git::Worktree;
use inspan_setup::{LockFilePolicy, SnapshotStore, SnapshotWorktree};

use super::job_context::JobContext;
use crate::base_branch_config::CommittedFiles;
use crate::workspace_paths::{disk_shortage, keep_setup_output};

impl SetupJobs for JobContext<'_> {
    fn copy_snapshot(&mut self) -> JobResult<SnapshotCopyOutcome> {
        self.remove_copy()?;
        let snapshots = self.snapshots();
        let found: Vec<_> =
            self.targets().map(|target| (snapshots.find(&target), target)).collect();
        let bytes =
            found.iter().flat_map(|(snapshot, _)| snapshot).map(|found| found.bytes()).sum();
        if let Some(reason) =
            disk_shortage(self.runner.files.home(), &self.runner.config.in_force(), bytes)
        {
            return Err(LandingObstacle::Busy(reason).into());
        }
        let mut each = Vec::new();
        for (snapshot, target) in found {
            each.push(
                snapshot.map_or(Ok(SnapshotCopyOutcome::Nothing), |snapshot| {
                    snapshot.copy_to(&target)
                })?,
            );
        }
        let mut uniform = [SnapshotCopyOutcome::Nothing, SnapshotCopyOutcome::Complete].into_iter();
        let copied = uniform.find(|copied| each.iter().all(|other| other == copied));
        Ok(copied.unwrap_or(SnapshotCopyOutcome::Partial))
    }

    fn remove_copy(&mut self) -> JobResult<()> {
        Ok(self.worktrees.iter().try_for_each(Worktree::remove_snapshot_copy)?)
    }

    fn record_setup(&mut self) -> JobResult<()> {
        self.keep_output(|_| false)
    }

    fn take_snapshot(&mut self) -> JobResult<()> {
        let is_cold = self.task.setup() == Some(&SetupState::Cold);
        self.keep_output(|target| is_cold || !self.snapshots().is_current(target))
    }

    fn compare_manifests(&mut self) -> JobResult<Option<Vec<Script>>> {
        if let Some(SetupState::Done { heads }) = self.task.setup() {
            let differs = |index: usize, tree: &Worktree| {
                let then = heads.get(index).unwrap_or(&tree.record().base_commit);
                // That commit may have been rewritten and pruned since.
                Ok(tree.has_other_manifests_than(then).unwrap_or(true))
            };
            if !self.each(differs)?.contains(&true) {
                return Ok(None);
            }
        }
        let detect = |script: &Script| {
            // Lock files may be updated only if the task itself changes a manifest.
            let may_update = script.repo.is_some_and(|index| self.tree(index).changes_manifest());
            let locks = if may_update { LockFilePolicy::Update } else { LockFilePolicy::Keep };
            self.detect_again(script, &self.task.heads(), locks)
        };
        Ok(Some(self.task.settings.setup.iter().filter_map(detect).collect()))
    }

    fn inspect_setup(&mut self) -> JobResult<bool> {
        self.each(|_, tree| tree.record_new_setup_files())?;
        Ok(self.each(|_, tree| tree.is_at_recorded_head())?.contains(&false))
    }
}

impl JobContext<'_> {
    pub(super) fn snapshots(&self) -> SnapshotStore {
        let reserve = self.runner.config.in_force().min_free_disk;
        SnapshotStore::new(self.runner.files.home().snapshots(), reserve)
    }

    pub(super) fn target<'a>(&'a self, script: &'a Script) -> Option<SnapshotWorktree<'a>> {
        let index = script.repo?;
        Some(SnapshotWorktree {
            repo: self.git.repo(self.task.spec.repos.get(index)?),
            workspace: &self.task.workspace.as_ref()?.dir,
            worktree: self.worktrees.get(index)?,
            script,
            environment: &self.environment,
            sandbox: self.task.settings.sandbox,
        })
    }

    /// One for each repository that has a setup.
    fn targets(&self) -> impl Iterator<Item = SnapshotWorktree<'_>> {
        self.task.settings.setup.iter().filter_map(|script| self.target(script))
    }

    fn keep_output(&self, takes_snapshot: impl Fn(&SnapshotWorktree) -> bool) -> JobResult<()> {
        self.each(|_, tree| tree.record_setup_files())?;
        // In a pool, what setup made is on the worker.
        for target in self.targets().filter(|_| self.task.runs_locally()) {
            let home = self.runner.files.home();
            keep_setup_output(home, &self.snapshots(), &target, takes_snapshot(&target));
        }
        Ok(())
    }

    /// A detected setup as it is for `commits`, or else the script itself.
    pub(super) fn detect_again(
        &self,
        script: &Script,
        commits: &[CommitId],
        locks: LockFilePolicy,
    ) -> Option<Script> {
        let (Some(index), true) = (script.repo, script.is_detected) else {
            return Some(script.clone());
        };
        let repo = self.git.repo(self.task.spec.repos.get(index)?);
        let commit = commits.get(index)?.clone();
        CommittedFiles { repo, commit }.detect_setup(index, script.timeout, locks)
    }
}
