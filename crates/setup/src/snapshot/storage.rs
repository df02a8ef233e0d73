//! The directory that holds the snapshots: finding, adding and removing them.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use inspan_core::Refusal;
use inspan_sys::{At, IoError, Lock, faults, files, random_token};

use super::copy::{self, Relocation};
use super::{Record, Snapshot, Target, is_installed};

/// Dependencies that no lock file pins are installed anew this often.
const OLDEST: Duration = Duration::from_secs(7 * 86_400);
/// Its branches may have different setups.
const MOST_PER_REPOSITORY: usize = 2;

pub struct Snapshots {
    dir: PathBuf,
    /// Bytes of the disk that must stay free.
    reserve: u64,
}

impl Snapshots {
    pub fn new(dir: PathBuf, reserve: u64) -> Self {
        Self { dir, reserve }
    }

    /// Newest first.
    fn records(&self) -> Vec<(PathBuf, Record)> {
        let read = |dir: PathBuf| {
            let record: Record = serde_json::from_slice(&fs::read(record_of(&dir)).ok()?).ok()?;
            Some((dir, record))
        };
        let mut records: Vec<_> = files::children(&self.dir).filter_map(read).collect();
        records.retain(|(_, record)| record.taken_at.elapsed().is_ok_and(|age| age < OLDEST));
        records.sort_by_key(|(_, record)| Reverse(record.taken_at));
        records
    }

    pub fn find(&self, target: &Target) -> Option<Snapshot> {
        let key = target.key();
        let suits = |record: &Record| record.git_dir == target.repo.git_dir && record.key == key;
        let (dir, record) = self.records().into_iter().find(|(_, record)| suits(record))?;
        let reading = Lock::try_share(&dir.join("lock")).ok()??;
        record_of(&dir).exists().then_some(Snapshot { dir, record, _reading: reading })
    }

    /// Whether a new snapshot of the worktree would be no better than the one that there is.
    pub fn is_current(&self, target: &Target) -> bool {
        self.find(target).is_some_and(|snapshot| snapshot.is_current(target))
    }

    /// Keeps these ignored paths of a worktree in which only the base's own code has run.
    pub fn take(&self, target: &Target, mut paths: Vec<PathBuf>) -> Result<(), Refusal> {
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
            return Err(Refusal::failure("the disk has no room for it", "free some disk space"));
        }
        let (dir, making) = self.begin()?;
        let (taken_at, relocation) = (SystemTime::now(), Relocation::from(target.workspace));
        let listing =
            copy::keep(worktree.root(), &files_of(&dir), &contents, &relocation, taken_at)?;
        faults::point("snapshot-before-record");
        let record = Record {
            git_dir: target.repo.git_dir.clone(),
            key: target.key(),
            commit: worktree.head().clone(),
            workspace: target.workspace.to_owned(),
            is_whole: worktree.is_clean()?,
            taken_at,
            paths,
            listing,
        };
        files::replace(&record_of(&dir), &serde_json::to_vec(&record).at("write in", &dir)?)?;
        drop(making);
        Ok(self.prune()?)
    }

    fn begin(&self) -> Result<(PathBuf, Lock), IoError> {
        let dir = self.dir.join(random_token().0);
        files::private_dir(&self.dir)?;
        let _no_pruning = Lock::take(&self.dir.join("lock"))?;
        files::private_dir(&files_of(&dir))?;
        Lock::take(&dir.join("lock")).map(|lock| (dir, lock))
    }

    /// Removes those that are unfinished, replaced or too old, unless they are in use.
    pub fn prune(&self) -> Result<(), IoError> {
        if !self.dir.exists() {
            return Ok(());
        }
        let _no_beginning = Lock::take(&self.dir.join("lock"))?;
        let wanted = self.wanted();
        for dir in files::children(&self.dir).filter(|dir| dir.is_dir() && !wanted.contains(dir)) {
            let Some(_alone) = Lock::try_take(&dir.join("lock"))? else { continue };
            // Its maker may have finished meanwhile.
            if !self.wanted().contains(&dir) {
                give_up(&dir);
                files::remove(&dir)?;
            }
        }
        Ok(())
    }

    fn wanted(&self) -> Vec<PathBuf> {
        let mut wanted: Vec<(PathBuf, Record)> = Vec::new();
        for (dir, record) in self.records() {
            let newer = || wanted.iter().filter(|(_, other)| other.git_dir == record.git_dir);
            if newer().count() < MOST_PER_REPOSITORY
                && newer().all(|(_, other)| other.key != record.key)
            {
                wanted.push((dir, record));
            }
        }
        wanted.into_iter().map(|(dir, _)| dir).collect()
    }
}

/// Nobody finds it from here on, and the next pruning removes it.
pub(super) fn give_up(dir: &Path) {
    let _ = fs::remove_file(record_of(dir));
}

pub(super) fn files_of(dir: &Path) -> PathBuf {
    dir.join("files")
}

fn record_of(dir: &Path) -> PathBuf {
    dir.join("snapshot.json")
}
