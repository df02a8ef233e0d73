//! The jobs around `setup`: copying and taking snapshots, and seeing whether it must run again.

use inspan_core::{Obstacle, Outcome, Script, Setup, Warmth};
use inspan_git::Worktree;
use inspan_setup::{LockFiles, Snapshots, Target};

use super::site::{Done, Site};
use crate::base::Committed;
use crate::state::Daemon;

impl Daemon {
    pub(crate) fn snapshots(&self) -> Snapshots {
        Snapshots::new(self.home.snapshots(), self.config.in_force().min_free_disk)
    }
}

impl Site<'_> {
    /// One for each repository that has a setup.
    fn targets(&self) -> impl Iterator<Item = Target<'_>> {
        self.task.settings.setup.iter().filter_map(|script| {
            let index = script.repo?;
            Some(Target {
                repo: self.git.repo(self.task.order.repos.get(index)?),
                workspace: &self.workspace.dir,
                worktree: self.worktrees.get(index)?,
                script,
                environment: self.environment,
                sandbox: self.task.settings.sandbox,
            })
        })
    }

    pub(super) fn copy_snapshots(&self) -> Done {
        self.each(|_, tree| tree.remove_snapshot_copy())?;
        let snapshots = self.daemon.snapshots();
        let found: Vec<_> =
            self.targets().map(|target| (snapshots.find(&target), target)).collect();
        let bytes =
            found.iter().flat_map(|(snapshot, _)| snapshot).map(|found| found.bytes()).sum();
        if let Some(reason) = self.daemon.lack_of_room(bytes) {
            return Ok(Outcome::Obstructed(Obstacle::Busy(reason)));
        }
        let mut each = Vec::new();
        for (snapshot, target) in found {
            each.push(snapshot.map_or(Ok(Warmth::Nothing), |snapshot| snapshot.copy_to(&target))?);
        }
        let mut uniform = [Warmth::Nothing, Warmth::Complete].into_iter();
        let warmth = uniform.find(|warmth| each.iter().all(|other| other == warmth));
        Ok(Outcome::Warmed(warmth.unwrap_or(Warmth::Partial)))
    }

    pub(super) fn remove_copies(&self) -> Done {
        self.each(|_, tree| tree.remove_snapshot_copy())?;
        Ok(Outcome::Warmed(Warmth::Nothing))
    }

    pub(super) fn record_setup(&self) -> Done {
        self.each(|_, tree| tree.record_setup_files())?;
        Ok(Outcome::SetUp)
    }

    pub(super) fn inspect_setup(&self) -> Done {
        self.each(|_, tree| tree.record_new_setup_files())?;
        Ok(if self.is_edited()? { Outcome::Edited } else { Outcome::SetUp })
    }

    /// The task does not need them, and so goes on if that fails.
    pub(super) fn take_snapshots(&self) -> Outcome {
        let (snapshots, is_cold) =
            (self.daemon.snapshots(), self.task.setup() == Some(&Setup::Cold));
        for target in self.targets().filter(|target| is_cold || !snapshots.is_current(target)) {
            let installed = target.worktree.installed().map_err(Into::into);
            if let Err(error) = installed.and_then(|paths| snapshots.take(&target, paths)) {
                tracing::warn!(task = %self.task.id, "cannot keep what setup made: {error}");
            }
        }
        Outcome::SetUp
    }

    pub(super) fn compare_manifests(&self) -> Done {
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
            self.task.settings.setup.iter().filter_map(|script| self.as_it_is_now(script));
        Ok(Outcome::SetupOutdated(scripts.collect()))
    }

    /// Only work that changes a manifest itself may have its lock files updated.
    fn as_it_is_now(&self, script: &Script) -> Option<Script> {
        let Some(index) = script.repo.filter(|_| script.is_detected) else {
            return Some(script.clone());
        };
        let tree = self.workspace.trees.get(index)?;
        let locks = if tree.changes_manifest() { LockFiles::Update } else { LockFiles::Keep };
        let repo = self.git.repo(self.task.order.repos.get(index)?);
        Committed { repo, commit: tree.head.clone() }.detect_setup(index, script.timeout, locks)
    }
}
