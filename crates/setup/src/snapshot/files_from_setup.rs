//! All that setup made in one task's worktree, kept so that the task's checks get it too.
//!
//! Most of that is in a snapshot, which tasks share. The rest, such as a generated settings file, is
//! stored for each workspace before its agent starts.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inspan_core::UserError;
use inspan_git::Worktree;
use inspan_sys::{IoContext, Lock, files};
use serde::{Deserialize, Serialize};

use super::copy::{self, DirectoryContents, PathRewrite};
use super::{SnapshotRecord, SnapshotStore, SnapshotWorktree, is_installed, storage};

#[derive(Default)]
pub struct FilesFromSetup {
    pub(crate) shared: Option<(VerifiedSnapshot, Lock)>,
    pub(crate) own: Option<TaskSpecificSetupFiles>,
}

/// Files that were found to be whole.
pub(crate) struct VerifiedSnapshot {
    dir: PathBuf,
    pub(crate) record: SnapshotRecord,
    pub(crate) contents: DirectoryContents,
}

pub(crate) struct TaskSpecificSetupFiles {
    pub(crate) stored: VerifiedSnapshot,
    /// The paths that were left to the snapshot.
    shared: Vec<PathBuf>,
    /// Those of its files that are tracked.
    pub(crate) edited: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct TaskSetupFilesRecord {
    record: SnapshotRecord,
    shared: Vec<PathBuf>,
    edited: Vec<PathBuf>,
}

impl VerifiedSnapshot {
    fn open(dir: PathBuf, record: SnapshotRecord) -> Option<Self> {
        let contents =
            copy::check(&storage::files_of(&dir), &record.paths, &record.listing).ok()?;
        Some(Self { dir, record, contents })
    }

    pub(crate) fn files(&self) -> PathBuf {
        storage::files_of(&self.dir)
    }
}

impl SnapshotStore {
    /// Stores in `dir` what setup has made in a worktree and no snapshot has. No agent may have run
    /// there.
    pub fn keep_rest(&self, target: &SnapshotWorktree, dir: &Path) -> Result<(), UserError> {
        let worktree = target.worktree;
        let snapshot = self.find(target).filter(|snapshot| {
            worktree.has_other_manifests_than(&snapshot.record.commit).is_ok_and(|differ| !differ)
        });
        let in_snapshot = |path: &PathBuf| {
            snapshot.as_ref().is_some_and(|snapshot| snapshot.record.paths.contains(path))
        };
        let (shared, mut paths): (Vec<_>, _) =
            worktree.installed()?.into_iter().partition(in_snapshot);
        let (edited, untracked) = worktree.unignored_setup_files()?;
        paths.extend(edited.iter().cloned().chain(untracked));
        paths.retain(|path| path.to_str().is_some() && !copy::is_left_out(path));

        files::remove(dir)?;
        files::private_dir(&storage::files_of(dir))?;
        let taken_at = SystemTime::now();
        let contents = copy::walk(worktree.root(), &paths)?;
        let rewrite = PathRewrite::identity(target.workspace);
        let listing =
            copy::save(worktree.root(), &storage::files_of(dir), &contents, &rewrite, taken_at)?;
        let record = SnapshotRecord {
            git_dir: target.repo.git_dir.clone(),
            key: String::new(),
            commit: worktree.head().clone(),
            workspace: target.workspace.to_owned(),
            is_complete: true,
            taken_at,
            paths,
            listing,
        };
        let text = serde_json::to_vec(&TaskSetupFilesRecord { record, shared, edited })
            .at("write in", dir)?;
        Ok(fs::write(storage::record_of(dir), text).at("write in", dir)?)
    }

    /// What is stored for a task's worktree. `dir` is where [`SnapshotStore::keep_rest`] wrote.
    pub fn output_of(&self, target: &SnapshotWorktree, dir: &Path) -> FilesFromSetup {
        let read_own = || {
            let text = fs::read(storage::record_of(dir)).ok()?;
            let TaskSetupFilesRecord { record, shared, edited } =
                serde_json::from_slice(&text).ok()?;
            Some(TaskSpecificSetupFiles {
                stored: VerifiedSnapshot::open(dir.to_owned(), record)?,
                shared,
                edited,
            })
        };
        let own = read_own();
        let needs_snapshot = own.as_ref().is_none_or(|own| !own.shared.is_empty());
        let shared = needs_snapshot.then(|| self.find(target)).flatten().and_then(|snapshot| {
            Some((VerifiedSnapshot::open(snapshot.dir, snapshot.record)?, snapshot.shared_lock))
        });
        FilesFromSetup { shared, own }
    }
}

impl FilesFromSetup {
    fn records(&self) -> impl Iterator<Item = &SnapshotRecord> {
        let own = self.own.iter().map(|own| &own.stored.record);
        own.chain(self.shared.iter().map(|(shared, _)| &shared.record))
    }

    pub fn has_snapshot(&self) -> bool {
        self.shared.is_some()
    }

    pub(crate) fn has_own_files(&self) -> bool {
        self.own.as_ref().is_some_and(|own| !own.stored.record.paths.is_empty())
    }

    /// When the snapshot was taken, if there is one.
    pub(crate) fn taken_at(&self) -> Option<SystemTime> {
        self.shared.as_ref().map(|(shared, _)| shared.record.taken_at)
    }

    /// The topmost files and directories.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.records().flat_map(|record| &record.paths)
    }

    /// Whether setup need not run for a worktree's head. A detected setup that makes more than
    /// dependencies may build from any file. One that a person wrote is taken to have done its work,
    /// because it may need more than the sandbox allows.
    pub fn is_enough_for(&self, worktree: &Worktree, is_detected: bool) -> bool {
        let snapshot = self.shared.as_ref().map(|(shared, _)| &shared.record);
        let has_all = match &self.own {
            Some(own) => own
                .shared
                .iter()
                .all(|path| snapshot.is_some_and(|snapshot| snapshot.paths.contains(path))),
            None => is_detected && snapshot.is_some_and(|snapshot| snapshot.is_complete),
        };
        let is_current = |record: &SnapshotRecord| {
            let adds_nothing =
                record.paths.is_empty() && snapshot.is_some() && record.key.is_empty();
            let builds = is_detected && !record.paths.iter().all(|path| is_installed(path));
            adds_nothing
                || record.commit == *worktree.head()
                || !builds
                    && worktree.has_other_manifests_than(&record.commit).is_ok_and(|differ| !differ)
        };
        has_all && self.records().all(is_current)
    }
}
