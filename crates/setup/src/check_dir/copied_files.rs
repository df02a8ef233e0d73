//! The files that a check's worktree gets from one place: a snapshot, the rest of what the task's
//! setup made, or the user's checkout.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use inspan_core::UserError;
use inspan_git::Worktree;
use inspan_sys::{IoError, files};

use super::ExtraFiles;
use crate::snapshot::copy::{self, CopyOptions, DirectoryContents, PathRewrite};

pub(super) struct CopiedFiles {
    pub(super) source: PathBuf,
    pub(super) contents: DirectoryContents,
    options: CopyOptions,
    /// The tracked files that setup edited, and that it replaces.
    replaces: Vec<PathBuf>,
}

impl CopiedFiles {
    /// An earlier layer wins. `created_at` is when the worktree's oldest file was written.
    pub(super) fn all(
        dir: &Path,
        worktree: &Worktree,
        additions: &ExtraFiles,
        created_at: SystemTime,
    ) -> Result<Vec<Self>, UserError> {
        // Build output must be older than the tracked files, or it would be taken for fresh.
        let newest = Some(created_at - Duration::from_secs(1));
        let mut layers = Vec::new();
        let copies = additions.copy.map(|patterns| additions.task.files_to_copy(patterns));
        for (checkout, paths) in copies.transpose()?.unwrap_or_default() {
            layers.push(Self {
                contents: copy::walk(&checkout, &paths)?,
                options: CopyOptions {
                    rewrite: PathRewrite::identity(dir),
                    to_rewrite: BTreeSet::new(),
                    newest,
                },
                source: checkout,
                replaces: Vec::new(),
            });
        }
        if let Some(own) = &additions.setup.own {
            let mut replaces = own.edited.clone();
            if !replaces.is_empty() {
                let changed = worktree.changed_since(&own.stored.record.commit)?;
                replaces.retain(|path| !changed.contains(path));
            }
            layers.push(Self {
                source: own.stored.files(),
                contents: own.stored.contents.clone(),
                options: CopyOptions { newest, ..own.stored.record.options(dir) },
                replaces,
            });
        }
        if let Some((shared, _)) = &additions.setup.shared {
            layers.push(Self {
                source: shared.files(),
                contents: shared.contents.clone(),
                options: shared.record.options(dir),
                replaces: Vec::new(),
            });
        }
        Ok(layers)
    }

    /// Whether `found` looks like a copy of `original`, which is this layer's file at `path`.
    pub(super) fn is_copy(&self, path: &Path, original: &Metadata, found: &Metadata) -> bool {
        if original.is_symlink() || found.is_symlink() {
            return original.is_symlink() && found.is_symlink();
        }
        self.options.modified(original).ok() == found.modified().ok()
            && (original.len() == found.len() || self.options.to_rewrite.contains(path))
    }

    /// `kept` are files that are known to be there. Nothing is written through a symlink, which the
    /// commit may have where the layer has a directory.
    pub(super) fn copy_missing(
        mut self,
        root: &Path,
        kept: &HashSet<PathBuf>,
    ) -> Result<(), IoError> {
        let kind_of = |path: &Path| fs::symlink_metadata(root.join(path)).ok();
        let can_hold_files = |dir: &Path| kind_of(dir).is_none_or(|found| found.is_dir());
        let has_room = |top: &PathBuf| top.ancestors().skip(1).all(can_hold_files);
        let (tops, blocked): (Vec<_>, Vec<_>) = self.contents.tops.drain(..).partition(has_room);
        self.contents.tops = tops;
        let mut blocked: Vec<PathBuf> = blocked;
        for path in self.replaces.iter().filter(|path| self.contents.tops.contains(path)) {
            files::remove(&root.join(path))?;
        }
        self.contents.entries.retain(|(path, original)| {
            if !original.is_dir() && kept.contains(path)
                || blocked.iter().any(|dir| path.starts_with(dir))
            {
                return false;
            }
            let Some(found) = kind_of(path) else { return true };
            if original.is_dir() && !found.is_dir() {
                blocked.push(path.clone());
            }
            false
        });
        copy::place(&self.source, root, &self.contents, &self.options)
    }
}
