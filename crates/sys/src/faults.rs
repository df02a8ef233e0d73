//! Faults that tests inject from outside the process. Release builds have none.
//!
//! `INSPAN_FAULTS` names a directory. A file there that is named after a fail point kills the
//! first process to reach that point.

use std::fs;
use std::path::PathBuf;

use rustix::process::{Signal, getpid, kill_process};

pub const VARIABLE: &str = "INSPAN_FAULTS";

pub fn directory() -> Option<PathBuf> {
    if cfg!(debug_assertions) { std::env::var_os(VARIABLE).map(PathBuf::from) } else { None }
}

/// Dies here, as if killed, if a test has asked for that.
pub fn point(name: &str) {
    if directory().is_some_and(|directory| fs::remove_file(directory.join(name)).is_ok()) {
        let _ = kill_process(getpid(), Signal::KILL);
        std::process::abort();
    }
}

/// A value that a test has overridden, such as the boot id.
pub fn setting(name: &str) -> Option<String> {
    fs::read_to_string(directory()?.join(name)).ok()
}
