//! A host as its starter sees it: starting it, and proving it dead.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::Duration;

use inspan_core::ProcessId;
use inspan_core::sandbox::SPEC_VARIABLE;
use inspan_protocol::host::{self, Launch};
use inspan_sys::process::{self, Liveness};
use inspan_sys::sweep::Sweep;
use inspan_sys::{At, IoError, Lock, RunPlace, faults};

/// For a host to stop its run before it is killed itself.
pub const STOP_PATIENCE: Duration = Duration::from_secs(7);
/// Between TERM and KILL for what a killed host left.
const GRACE: Duration = Duration::from_secs(2);

/// A host that has been started, and has yet to get its permit.
pub struct Claimant {
    pub child: Child,
    /// It says who it is here, in a line.
    pub claim: ChildStdout,
    /// It waits here for its launch, and exits if this is closed first.
    pub permit: ChildStdin,
}

impl Claimant {
    pub fn start(place: &RunPlace, socket: &Path) -> Result<Self, IoError> {
        let mut command = process::this_program().at("find", "inspan itself")?;
        command.arg("host").arg(&place.dir).arg(socket).current_dir("/");
        command.env_clear().envs(faults::directory().map(|dir| (faults::VARIABLE, dir)));
        command.env(SPEC_VARIABLE, "");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let claimant = child.and_then(|mut child| {
            let pipes = child.stdout.take().zip(child.stdin.take());
            let (claim, permit) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            Ok(Self { child, claim, permit })
        });
        claimant.at("start a host for", &place.dir)
    }
}

/// Blocks until the host has taken it. One that has died since is found out like any other.
pub fn grant(mut permit: ChildStdin, launch: &Launch) {
    let _ = permit.write_all(host::line(launch).as_bytes());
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
