//! Detecting a project's setup, and keeping what it made for the next workspace and for checks.
//!
//! It runs no command: a detected setup is a shell script, which runs as any other does.

mod check_dir;
mod detect;
mod snapshot;

pub use self::check_dir::{CheckDir, ExtraFiles, describe_changes, written_since};
pub use self::detect::{
    Directory, LockFilePolicy, MANIFEST_BYTES, ProjectFileSource, detect, propose_check,
};
pub use self::snapshot::{FilesFromSetup, Snapshot, SnapshotStore, SnapshotWorktree, is_installed};
