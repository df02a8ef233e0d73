//! A host as its starter sees it: starting it, and proving it dead.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use inspan_core::ProcessId;
use inspan_sys::process::{self, Liveness};
use inspan_sys::sweep::Sweep;
use inspan_sys::{At, IoError, Lock, RunPlace, faults};

/// For a host to stop its run before it is killed itself.
pub const STOP_PATIENCE: Duration = Duration::from_secs(7);
/// Between TERM and KILL for what a killed host left.
const GRACE: Duration = Duration::from_secs(2);

pub fn command(place: &RunPlace, socket: &Path) -> Result<Command, IoError> {
    let mut command = process::this_program().at("find", "inspan itself")?;
    command.arg("host").arg(&place.dir).arg(socket).current_dir("/");
    command.env_clear().envs(faults::directory().map(|dir| (faults::VARIABLE, dir)));
    Ok(command)
}

/// Whether its process is gone, and its lock is free.
pub fn is_dead(place: &RunPlace, host: &ProcessId) -> bool {
    process::liveness(host) == Liveness::Dead
        && Lock::is_held(&place.lock()).is_ok_and(|held| !held)
}

/// Ends whatever a dead host left running. Whether all of that is then proven dead.
pub fn end_leftovers(
    mark: &str,
    host: &ProcessId,
    process: Option<&ProcessId>,
    workspace: PathBuf,
) -> bool {
    let sweep = Sweep::marked(mark).with_session(host, workspace);
    process.into_iter().fold(sweep, Sweep::with_process).end(GRACE)
}
