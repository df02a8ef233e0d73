//! Detecting a project's setup, and keeping what it made for the next workspace.
//!
//! It runs no command: a detected setup is a shell script, which runs as any other does.

mod detect;
mod snapshot;

pub use self::detect::{Directory, LockFiles, MANIFEST_BYTES, Project, detect, propose_check};
pub use self::snapshot::{Snapshot, Snapshots, Target, is_installed};
