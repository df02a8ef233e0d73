//! Starting a host, and proving that it is dead. The daemon and the worker use this.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::time::Duration;

use inspan_core::ProcessId;
use inspan_core::sandbox::SPEC_VARIABLE;
use inspan_protocol::host::{self, LaunchRequest};
use inspan_sys::process::{self, Liveness};
use inspan_sys::run_processes::RunProcesses;
use inspan_sys::{IoContext, IoError, Lock, RunDir, faults};

/// How long a host gets to stop its run before it is killed.
pub const STOP_TIMEOUT: Duration = Duration::from_secs(7);
/// Between TERM and KILL for the processes that a dead host left.
const GRACE: Duration = Duration::from_secs(2);

/// A host that has been started, and has yet to get its permit.
pub struct HostAwaitingPermit {
    pub child: Child,
    /// The host writes its identity here, as one line.
    pub claim: ChildStdout,
    /// The host reads its launch from here, and exits if this is closed first.
    pub permit: ChildStdin,
}

impl HostAwaitingPermit {
    pub fn start(place: &RunDir, socket: &Path) -> Result<Self, IoError> {
        let mut command = process::this_program().at("find", "inspan itself")?;
        command.arg("host").arg(&place.dir).arg(socket).current_dir("/");
        command.env_clear().envs(faults::directory().map(|dir| (faults::VARIABLE, dir)));
        command.env(SPEC_VARIABLE, "");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let pending = child.and_then(|mut child| {
            let pipes = child.stdout.take().zip(child.stdin.take());
            let (claim, permit) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
            Ok(Self { child, claim, permit })
        });
        pending.at("start a host for", &place.dir)
    }
}

/// Sends the launch, and blocks until the host has read it. Errors are ignored, because a dead host
/// is noticed later.
pub fn grant(mut permit: ChildStdin, launch: &LaunchRequest) {
    let _ = permit.write_all(host::line(launch).as_bytes());
}

/// Whether its process is gone, and its lock is free.
pub fn is_dead(place: &RunDir, host: &ProcessId) -> bool {
    process::liveness(host) == Liveness::Dead
        && Lock::is_held(&place.lock()).is_ok_and(|held| !held)
}

/// Kills whatever a dead host left running. Returns whether all of it is now proven dead.
pub fn end_leftovers(
    mark: &str,
    host: &ProcessId,
    process: Option<&ProcessId>,
    workspace: PathBuf,
) -> bool {
    let sweep = RunProcesses::marked(mark).with_session(host, workspace);
    process.into_iter().fold(sweep, RunProcesses::with_process).end(GRACE)
}
