//! Snapshots of what setup made on an untouched base, which new workspaces get copies of.
//!
//! Each is a directory with a lock, the files, and a record that is written last. The writer holds the
//! lock exclusively and readers share it, so an unlocked snapshot with no record was left by a killed
//! writer. A snapshot never changes: a newer one replaces it.

pub(crate) mod copy;
mod files_from_setup;
mod storage;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use inspan_core::sandbox::SandboxSetting;
use inspan_core::workspace::SnapshotCopyOutcome;
use inspan_core::workspace_script::Script;
use inspan_core::{CommitId, Environment, UserError};
use inspan_git::{Repo, Worktree};
use inspan_sys::{Lock, digest, faults, files};
use serde::{Deserialize, Serialize};

use self::copy::{CopyOptions, PathRewrite, SnapshotFileSummary};
pub use self::files_from_setup::FilesFromSetup;
pub use self::storage::SnapshotStore;

/// What package managers install into. It depends on the manifests, and on no other file.
const INSTALLED: &str = ".bundle .husky .pnp.cjs .pnp.loader.mjs .venv .yarn Cargo.lock Gemfile.lock \
    node_modules package-lock.json poetry.lock target uv.lock venv";
/// What is installed may be tied to the version of one of these.
const INTERPRETERS: [&str; 3] = ["node", "python3", "ruby"];

/// A worktree that a snapshot is taken of, or copied to.
pub struct SnapshotWorktree<'a> {
    pub repo: Repo,
    /// The directory that holds the worktree.
    pub workspace: &'a Path,
    pub worktree: &'a Worktree,
    pub script: &'a Script,
    pub environment: &'a Environment,
    /// What is installed may point into package caches, and a sandbox has its own caches.
    pub sandbox: SandboxSetting,
}

/// The snapshot is not pruned while this value lives.
pub struct Snapshot {
    dir: PathBuf,
    record: SnapshotRecord,
    shared_lock: Lock,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct SnapshotRecord {
    git_dir: PathBuf,
    /// See [`SnapshotWorktree::key`].
    key: String,
    pub(crate) commit: CommitId,
    /// Where it was taken from.
    workspace: PathBuf,
    /// No file in the snapshot is newer than this.
    taken_at: SystemTime,
    /// The topmost files and directories.
    paths: Vec<PathBuf>,
    /// Whether setup left the tracked files alone, so that `paths` are all that it made.
    is_complete: bool,
    listing: SnapshotFileSummary,
}

impl SnapshotRecord {
    /// How its files are copied into the workspace `to`.
    pub(crate) fn options(&self, to: &Path) -> CopyOptions {
        let rewrite = PathRewrite::new(&self.workspace, to);
        CopyOptions { rewrite, to_rewrite: self.listing.to_rewrite.clone(), newest: None }
    }
}

/// Whether an ignored path is, or lies in, one that a package manager fills.
pub fn is_installed(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.any(|name| name.ends_with(".egg-info") || INSTALLED.split(' ').any(|known| name == known))
}

impl SnapshotWorktree<'_> {
    /// A snapshot can be copied to any worktree with the same key.
    fn key(&self) -> String {
        let interpreters = INTERPRETERS.map(|name| {
            let program = files::find_program(name, self.environment.get("PATH"))?;
            let program = program.canonicalize().ok()?;
            Some((program.metadata().ok()?.modified().ok()?, program))
        });
        let place = (self.workspace.parent(), self.worktree.root().file_name());
        let parts =
            (&self.script.command, self.repo.checkout_digest(), place, interpreters, self.sandbox);
        digest(format!("{parts:?}").as_bytes())
    }

    /// Whether a path can be made, with nothing there and no symlink on the way.
    fn has_room_for(&self, path: &Path) -> bool {
        let root = self.worktree.root();
        let is_plain_dir =
            |dir: &Path| root.join(dir).symlink_metadata().is_ok_and(|found| found.is_dir());
        root.join(path).symlink_metadata().is_err() && path.ancestors().skip(1).all(is_plain_dir)
    }
}

impl Snapshot {
    pub fn bytes(&self) -> u64 {
        self.record.listing.bytes
    }

    /// Whether it has all that setup would make for the worktree's head.
    fn is_current(&self, target: &SnapshotWorktree) -> bool {
        let SnapshotRecord { commit, paths, is_complete, .. } = &self.record;
        // Anything else, such as the output of an install script, may be built from any file.
        let depends_on_manifests = paths.iter().all(|path| is_installed(path));
        let has_same_manifests =
            || target.worktree.has_other_manifests_than(commit).is_ok_and(|differ| !differ);
        *is_complete
            && (commit == target.worktree.head() || depends_on_manifests && has_same_manifests())
    }

    /// A snapshot that cannot be copied is discarded, and setup then starts from scratch.
    pub fn copy_to(self, target: &SnapshotWorktree) -> Result<SnapshotCopyOutcome, UserError> {
        self.try_copy_to(target).or_else(|error| {
            tracing::warn!("cannot use the snapshot {}: {error}", self.dir.display());
            storage::invalidate(&self.dir);
            target.worktree.remove_snapshot_copy()?;
            Ok(SnapshotCopyOutcome::Nothing)
        })
    }

    fn try_copy_to(&self, target: &SnapshotWorktree) -> Result<SnapshotCopyOutcome, UserError> {
        let record = &self.record;
        let worktree = target.worktree;
        let paths: Vec<PathBuf> =
            record.paths.iter().filter(|path| target.has_room_for(path)).cloned().collect();
        worktree.expect_from_snapshot(&paths)?;
        let files = storage::files_of(&self.dir);
        let contents = copy::check(&files, &paths, &record.listing)?;
        copy::place(&files, worktree.root(), &contents, &record.options(target.workspace))?;
        faults::point("snapshot-after-copy");
        if worktree.fails_to_ignore(&paths)? {
            return Err(UserError::failure("git no longer ignores its files", "take another"));
        }
        worktree.make_newer_than(record.taken_at)?;
        // A setup that a person wrote may do more than make files.
        if target.script.is_detected && paths == record.paths && self.is_current(target) {
            return Ok(SnapshotCopyOutcome::Complete);
        }
        Ok(if paths.is_empty() && !target.script.is_detected {
            SnapshotCopyOutcome::Nothing
        } else {
            SnapshotCopyOutcome::Partial
        })
    }
}
