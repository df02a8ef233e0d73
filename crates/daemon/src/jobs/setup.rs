//! The jobs around `setup`: copying and taking snapshots, and seeing whether it must run again.

use inspan_core::{Obstacle, Outcome, Script, Setup, SnapshotCopy};
use inspan_git::Worktree;
use inspan_setup::{LockFiles, Snapshots, Target};

use super::dispatch::{JobResult, WorkspaceJob};
use crate::base::Committed;
use crate::workspace::disk_shortage;

impl WorkspaceJob<'_> {
    fn snapshots(&self) -> Snapshots {
        let reserve = self.runner.config.in_force().min_free_disk;
        Snapshots::new(self.runner.files.home().snapshots(), reserve)
    }

    /// One for each repository that has a setup.
    fn targets(&self) -> impl Iterator<Item = Target<'_>> {
        self.task.settings.setup.iter().filter_map(|script| {
            let index = script.repo?;
            Some(Target {
                repo: self.git.repo(self.task.spec.repos.get(index)?),
                workspace: &self.workspace.dir,
                worktree: self.worktrees.get(index)?,
                script,
                environment: self.environment,
                sandbox: self.task.settings.sandbox,
            })
        })
    }

    pub(super) fn copy_snapshots(&self) -> JobResult {
        self.each(|_, tree| tree.remove_snapshot_copy())?;
        let snapshots = self.snapshots();
        let found: Vec<_> =
            self.targets().map(|target| (snapshots.find(&target), target)).collect();
        let bytes =
            found.iter().flat_map(|(snapshot, _)| snapshot).map(|found| found.bytes()).sum();
        if let Some(reason) =
            disk_shortage(self.runner.files.home(), &self.runner.config.in_force(), bytes)
        {
            return Ok(Outcome::Obstructed(Obstacle::Busy(reason)));
        }
        let mut each = Vec::new();
        for (snapshot, target) in found {
            each.push(
                snapshot.map_or(Ok(SnapshotCopy::Nothing), |snapshot| snapshot.copy_to(&target))?,
            );
        }
        let mut uniform = [SnapshotCopy::Nothing, SnapshotCopy::Complete].into_iter();
        let copied = uniform.find(|copied| each.iter().all(|other| other == copied));
        Ok(Outcome::SnapshotCopied(copied.unwrap_or(SnapshotCopy::Partial)))
    }

    pub(super) fn remove_copies(&self) -> JobResult {
        self.each(|_, tree| tree.remove_snapshot_copy())?;
        Ok(Outcome::SnapshotCopied(SnapshotCopy::Nothing))
    }

    pub(super) fn record_setup(&self) -> JobResult {
        self.each(|_, tree| tree.record_setup_files())?;
        Ok(Outcome::SetUp)
    }

    pub(super) fn inspect_setup(&self) -> JobResult {
        self.each(|_, tree| tree.record_new_setup_files())?;
        Ok(if self.is_edited()? { Outcome::Edited } else { Outcome::SetUp })
    }

    /// The task itself does not need the snapshots, so a failure is only logged.
    pub(super) fn take_snapshots(&self) -> Outcome {
        let snapshots = self.snapshots();
        let is_cold = self.task.setup() == Some(&Setup::Cold);
        for target in self.targets().filter(|target| is_cold || !snapshots.is_current(target)) {
            let installed = target.worktree.installed().map_err(Into::into);
            if let Err(error) = installed.and_then(|paths| snapshots.take(&target, paths)) {
                tracing::warn!(task = %self.task.id, "cannot keep what setup made: {error}");
            }
        }
        Outcome::SetUp
    }

    pub(super) fn compare_manifests(&self) -> JobResult {
        if let Setup::Done { heads } = &self.workspace.setup {
            let differs = |index: usize, tree: &Worktree| {
                let then = heads.get(index).unwrap_or(&self.workspace.trees[index].base_commit);
                // That commit may have been rewritten and pruned since.
                Ok(tree.has_other_manifests_than(then).unwrap_or(true))
            };
            if !self.each(differs)?.contains(&true) {
                return Ok(Outcome::SetUp);
            }
        }
        let scripts =
            self.task.settings.setup.iter().filter_map(|script| self.detect_again(script));
        Ok(Outcome::SetupOutdated(scripts.collect()))
    }

    /// Detects a detected setup again, at the task's head. Its lock files may be updated only if the
    /// task itself changes a manifest.
    fn detect_again(&self, script: &Script) -> Option<Script> {
        let (Some(index), true) = (script.repo, script.is_detected) else {
            return Some(script.clone());
        };
        let tree = self.workspace.trees.get(index)?;
        let locks = if tree.changes_manifest() { LockFiles::Update } else { LockFiles::Keep };
        let repo = self.git.repo(self.task.spec.repos.get(index)?);
        Committed { repo, commit: tree.head.clone() }.detect_setup(index, script.timeout, locks)
    }
}
