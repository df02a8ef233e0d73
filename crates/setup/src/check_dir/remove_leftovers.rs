//! Removing what the last check wrote in a worktree, and what only the last task needed there.

use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inspan_git::TrackedPaths;
use inspan_sys::{IoContext, IoError, files};
use walkdir::WalkDir;

use super::copied_files::CopiedFiles;

struct StaleFileRemover<'a> {
    root: &'a Path,
    prepared_at: SystemTime,
    tracked: &'a TrackedPaths,
    wanted: HashMap<&'a Path, (&'a CopiedFiles, &'a Metadata)>,
    kept: HashSet<PathBuf>,
}

/// Keeps only the tracked files and the copies from `layers` that have not changed since
/// `prepared_at`. Returns those copies.
pub(super) fn remove<'a>(
    root: &'a Path,
    prepared_at: SystemTime,
    tracked: &'a TrackedPaths,
    layers: impl Iterator<Item = &'a CopiedFiles>,
) -> Result<HashSet<PathBuf>, IoError> {
    let mut wanted = HashMap::new();
    for layer in layers {
        for (path, original) in &layer.contents.entries {
            wanted.entry(path.as_path()).or_insert((layer, original));
        }
    }
    let mut sweep = StaleFileRemover { root, prepared_at, tracked, wanted, kept: HashSet::new() };
    sweep.directory(Path::new(""))?;
    Ok(sweep.kept)
}

impl StaleFileRemover<'_> {
    fn has_changed(&self, found: &Metadata) -> bool {
        files::changed_at(found) >= self.prepared_at
    }

    /// Returns whether anything is left in it.
    fn directory(&mut self, dir: &Path) -> Result<bool, IoError> {
        let absolute = self.root.join(dir);
        let mut has_files = false;
        for entry in fs::read_dir(&absolute).at("read", &absolute)? {
            let entry = entry.at("read", &absolute)?;
            let path = dir.join(entry.file_name());
            let found = entry.metadata().at("read", &absolute)?;
            if path == Path::new(".git") || self.keeps(path, &found)? {
                has_files = true;
            } else {
                files::remove(&entry.path())?;
            }
        }
        Ok(has_files)
    }

    fn keeps(&mut self, path: PathBuf, found: &Metadata) -> Result<bool, IoError> {
        let wanted = self.wanted.get(path.as_path()).copied();
        if found.is_dir() {
            let absolute = self.root.join(&path);
            if self.tracked.submodules.contains(&path) {
                let mut inside = WalkDir::new(absolute).into_iter().map(|entry| entry?.metadata());
                return Ok(inside.all(|found| found.is_ok_and(|found| !self.has_changed(&found))));
            }
            if found.permissions().mode() & 0o700 != 0o700 {
                fs::set_permissions(&absolute, Permissions::from_mode(0o755))
                    .at("open", &absolute)?;
            }
            let is_wanted = wanted.is_some_and(|(_, original)| original.is_dir());
            return Ok(self.directory(&path)? || is_wanted);
        }
        if self.has_changed(found) {
            return Ok(false);
        }
        if self.tracked.files.contains(&path) {
            return Ok(true);
        }
        let is_current = wanted.is_some_and(|(layer, original)| {
            !self.has_changed(original) && layer.is_copy(&path, original, found)
        });
        Ok(is_current && self.kept.insert(path))
    }
}
