//! The files of a worktree that git ignores, as setup makes them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inspan_core::CommitId;
use inspan_core::workspace::{WorktreeRecord, is_manifest};
use inspan_sys::{IoContext, files};

use crate::Result;
use crate::command::{records, shown};
use crate::worktree::Worktree;

/// In a worktree's entry: the paths that were copied in from a snapshot.
const FROM_SNAPSHOT: &str = "inspan-from-snapshot";

impl Worktree {
    pub fn root(&self) -> &Path {
        self.path()
    }

    pub fn record(&self) -> &WorktreeRecord {
        &self.tree
    }

    pub fn head(&self) -> &CommitId {
        &self.tree.head
    }

    /// The topmost ignored files and directories, but for those copied from the user's checkout.
    pub fn installed(&self) -> Result<Vec<PathBuf>> {
        // Unlike `matching`, this lists a directory that ignores itself as one entry.
        let ignored = self.repo.git.status(self.path(), "-unormal --ignored=traditional")?.ignored;
        let is_users = |path: &PathBuf| {
            let mut copied = self.tree.copied.iter().map(Path::new);
            copied.any(|copy| path.starts_with(copy) || copy.starts_with(path))
        };
        let paths = ignored.into_iter().map(|path| path.components().collect());
        Ok(paths.filter(|path| !is_users(path)).collect())
    }

    /// The tracked files that differ from its head; and with `untracked`, the new ones too.
    pub fn changed_files(&self, untracked: bool) -> Result<Vec<String>> {
        let status = self.status()?;
        Ok(shown(status.changed.iter().chain(status.untracked.iter().filter(|_| untracked))))
    }

    /// Whether a manifest or lock file differs between a commit and its head.
    pub fn has_other_manifests_than(&self, commit: &CommitId) -> Result<bool> {
        Ok(*commit != self.tree.head && {
            let changes = self.repo.changes(commit, &self.tree.head)?;
            changes.iter().any(|change| is_manifest(&change.path))
        })
    }

    /// Whether git would commit something under one of these paths.
    pub fn fails_to_ignore(&self, paths: &[PathBuf]) -> Result<bool> {
        let words = "ls-files -z --others --exclude-standard --directory --no-empty-directory";
        let untracked = self.git(words).records()?;
        let overlaps = |found: &PathBuf| {
            paths.iter().any(|path| found.starts_with(path) || path.starts_with(found))
        };
        Ok(untracked.iter().any(overlaps))
    }

    /// Makes the tracked files newer than `time`, so that no build tool takes older output for fresh.
    pub fn make_newer_than(&self, time: SystemTime) -> Result<()> {
        // The entry is written before any file is checked out.
        let linked = self.entry.join("commondir").metadata().and_then(|found| found.modified());
        if linked.is_ok_and(|linked| linked > time) {
            return Ok(());
        }
        let now = SystemTime::now().max(time);
        for path in self.git("ls-files -z --recurse-submodules").records()? {
            let path = self.path().join(path);
            if path.symlink_metadata().is_ok_and(|found| found.is_file()) {
                File::open(&path).and_then(|file| file.set_modified(now)).at("touch", &path)?;
            }
        }
        self.git("update-index -q --refresh").maybe().map(drop)
    }

    /// Call this before copying, so that a repeat after a kill knows what to remove.
    pub fn expect_from_snapshot(&self, paths: &[PathBuf]) -> Result<()> {
        let names: Vec<&[u8]> =
            paths.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
        Ok(files::replace(&self.entry.join(FROM_SNAPSHOT), &names.join(&0))?)
    }

    pub fn remove_snapshot_copy(&self) -> Result<()> {
        let list = self.entry.join(FROM_SNAPSHOT);
        for name in records(&fs::read(&list).unwrap_or_default()) {
            let path = self.path().join(String::from_utf8_lossy(name).as_ref());
            // Setup may have put a symlink on the way there.
            if path.parent().is_some_and(|parent| files::resolve(parent) == parent) {
                files::remove(&path)?;
            }
        }
        Ok(files::remove(&list)?)
    }
}
