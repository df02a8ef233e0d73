//! The directory that holds the snapshots: finding, adding and removing them.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use inspan_core::UserError;
use inspan_sys::{IoContext, IoError, Lock, faults, files, random_token};

use super::copy::{self, PathRewrite};
use super::{Snapshot, SnapshotRecord, SnapshotWorktree, is_installed};

/// Dependencies that no lock file pins are installed again this often.
const MAX_AGE: Duration = Duration::from_secs(7 * 86_400);
/// A repository's branches may have different setups.
const MAX_PER_REPOSITORY: usize = 2;

pub struct SnapshotStore {
    dir: PathBuf,
    /// Bytes of the disk that must stay free.
    reserve: u64,
}

impl SnapshotStore {
    pub fn new(dir: PathBuf, reserve: u64) -> Self {
        Self { dir, reserve }
    }

    /// Newest first.
    fn records(&self) -> Vec<(PathBuf, SnapshotRecord)> {
        let read = |dir: PathBuf| {
            let record: SnapshotRecord =
                serde_json::from_slice(&fs::read(record_of(&dir)).ok()?).ok()?;
            Some((dir, record))
        };
        let mut records: Vec<_> = files::children(&self.dir).filter_map(read).collect();
        records.retain(|(_, record)| record.taken_at.elapsed().is_ok_and(|age| age < MAX_AGE));
        records.sort_by_key(|(_, record)| Reverse(record.taken_at));
        records
    }

    pub fn find(&self, target: &SnapshotWorktree) -> Option<Snapshot> {
        let key = target.key();
        let matches =
            |record: &SnapshotRecord| record.git_dir == target.repo.git_dir && record.key == key;
        let (dir, record) = self.records().into_iter().find(|(_, record)| matches(record))?;
        let shared_lock = Lock::try_share(&dir.join("lock")).ok()??;
        record_of(&dir).exists().then_some(Snapshot { dir, record, shared_lock })
    }

    /// Whether a new snapshot of the worktree would be no better than the existing one.
    pub fn is_current(&self, target: &SnapshotWorktree) -> bool {
        self.find(target).is_some_and(|snapshot| snapshot.is_current(target))
    }

    /// Snapshots these ignored paths of a worktree in which only the base's own code has run.
    pub fn take(
        &self,
        target: &SnapshotWorktree,
        mut paths: Vec<PathBuf>,
    ) -> Result<(), UserError> {
        let worktree = target.worktree;
        // A setup that a person wrote always runs, and may not expect its other files to be there.
        let is_directory = |path: &Path| {
            worktree.root().join(path).symlink_metadata().is_ok_and(|found| found.is_dir())
        };
        paths.retain(|path| target.script.is_detected || is_installed(path) && is_directory(path));
        paths.retain(|path| path.to_str().is_some() && !copy::is_left_out(path));
        if paths.is_empty() && !target.script.is_detected {
            return Ok(());
        }
        self.prune()?;
        let contents = copy::walk(worktree.root(), &paths)?;
        // There must be room for a workspace's copy too.
        let needed = self.reserve.saturating_add(2 * contents.bytes());
        if files::free_space(&self.dir).is_some_and(|free| free < needed) {
            return Err(UserError::failure(
                "the disk has no room for a snapshot",
                "free some disk space",
            ));
        }
        let (dir, write_lock) = self.begin()?;
        let taken_at = SystemTime::now();
        let rewrite = PathRewrite::identity(target.workspace);
        let listing = copy::save(worktree.root(), &files_of(&dir), &contents, &rewrite, taken_at)?;
        faults::point("snapshot-before-record");
        let record = SnapshotRecord {
            git_dir: target.repo.git_dir.clone(),
            key: target.key(),
            commit: worktree.head().clone(),
            workspace: target.workspace.to_owned(),
            is_complete: worktree.is_clean()?,
            taken_at,
            paths,
            listing,
        };
        files::replace(&record_of(&dir), &serde_json::to_vec(&record).at("write in", &dir)?)?;
        drop(write_lock);
        Ok(self.prune()?)
    }

    fn begin(&self) -> Result<(PathBuf, Lock), IoError> {
        let dir = self.dir.join(random_token().0);
        files::private_dir(&self.dir)?;
        let _directory_lock = Lock::take(&self.dir.join("lock"))?;
        files::private_dir(&files_of(&dir))?;
        Lock::take(&dir.join("lock")).map(|lock| (dir, lock))
    }

    /// Removes the snapshots that are unfinished, replaced or too old, unless they are in use.
    pub fn prune(&self) -> Result<(), IoError> {
        if !self.dir.exists() {
            return Ok(());
        }
        let _directory_lock = Lock::take(&self.dir.join("lock"))?;
        let wanted = self.wanted();
        for dir in files::children(&self.dir).filter(|dir| dir.is_dir() && !wanted.contains(dir)) {
            let Some(_exclusive_lock) = Lock::try_take(&dir.join("lock"))? else { continue };
            // Its writer may have finished meanwhile.
            if !self.wanted().contains(&dir) {
                invalidate(&dir);
                files::remove(&dir)?;
            }
        }
        Ok(())
    }

    fn wanted(&self) -> Vec<PathBuf> {
        let mut wanted: Vec<(PathBuf, SnapshotRecord)> = Vec::new();
        for (dir, record) in self.records() {
            let newer = || wanted.iter().filter(|(_, other)| other.git_dir == record.git_dir);
            if newer().count() < MAX_PER_REPOSITORY
                && newer().all(|(_, other)| other.key != record.key)
            {
                wanted.push((dir, record));
            }
        }
        wanted.into_iter().map(|(dir, _)| dir).collect()
    }
}

/// Removes the record, so that the snapshot is no longer found and the next pruning deletes it.
pub(super) fn invalidate(dir: &Path) {
    let _ = fs::remove_file(record_of(dir));
}

pub(super) fn files_of(dir: &Path) -> PathBuf {
    dir.join("files")
}

pub(super) fn record_of(dir: &Path) -> PathBuf {
    dir.join("snapshot.json")
}
