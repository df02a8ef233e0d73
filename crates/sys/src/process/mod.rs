//! Processes, known by boot, pid and start time.

mod current;
#[cfg(target_os = "macos")]
mod darwin;
#[cfg(any(target_os = "macos", test))]
mod darwin_parsing;
mod ignored_signals;
#[cfg(not(target_os = "macos"))]
mod procfs;

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::OnceLock;

use inspan_core::ProcessId;
use rustix::process::Pid;
pub use rustix::process::Signal;

pub use self::current::{
    adopt_orphans, allow_many_files, installed_program, leave_session, this_program,
    this_program_for_others, user,
};
pub use self::ignored_signals::with_default_signals;
#[cfg(target_os = "linux")]
pub use self::procfs::group_of;
use crate::faults;

#[cfg(target_os = "macos")]
const SOURCE: &dyn ProcessTable = &darwin::Darwin;
#[cfg(not(target_os = "macos"))]
const SOURCE: &dyn ProcessTable = &procfs::Procfs;

/// A live process. A zombie is dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub session: u32,
    pub started: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Live,
    Dead,
    Unknown,
}

trait ProcessTable: Sync {
    fn boot(&self) -> io::Result<String>;
    fn one(&self, pid: u32) -> io::Result<Option<Process>>;
    fn all(&self) -> io::Result<Vec<Process>>;
    fn variable(&self, pid: u32, name: &str) -> Option<String>;
    fn directory(&self, pid: u32) -> Option<PathBuf>;
}

/// The boot id, or empty on a system that hides it. Any other failure may be transient, and so is
/// not cached.
fn boot() -> io::Result<String> {
    static BOOT: OnceLock<String> = OnceLock::new();
    if let Some(boot) = faults::setting("boot").or_else(|| BOOT.get().cloned()) {
        return Ok(boot);
    }
    let boot = SOURCE.boot().or_else(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied => Ok(String::new()),
        _ => Err(error),
    })?;
    Ok(BOOT.get_or_init(|| boot).clone())
}

/// Whether the process is known to have started since the last boot.
pub(crate) fn is_of_this_boot(id: &ProcessId) -> bool {
    boot().is_ok_and(|boot| boot == id.boot)
}

/// Whether the machine is known to have rebooted since the process started.
pub fn is_of_earlier_boot(id: &ProcessId) -> bool {
    boot().is_ok_and(|boot| boot != id.boot)
}

pub fn find(pid: u32) -> io::Result<Option<Process>> {
    SOURCE.one(pid)
}

pub fn all() -> io::Result<Vec<Process>> {
    SOURCE.all()
}

pub fn identify(pid: u32) -> io::Result<Option<ProcessId>> {
    let boot = boot()?;
    Ok(find(pid)?.map(|process| ProcessId { boot, pid, started: process.started }))
}

pub fn liveness(id: &ProcessId) -> Liveness {
    match (boot(), find(id.pid)) {
        (Ok(boot), _) if boot != id.boot => Liveness::Dead,
        (Ok(_), Ok(Some(process))) if process.is(id) => Liveness::Live,
        (Ok(_), Ok(_)) => Liveness::Dead,
        (Err(_), _) | (_, Err(_)) => Liveness::Unknown,
    }
}

/// Signals a process, unless its pid has been reused.
pub fn signal(id: &ProcessId, signal: Signal) {
    if let Ok(Some(process)) = find(id.pid)
        && process.is(id)
        && is_of_this_boot(id)
    {
        process.signal(signal);
    }
}

/// A descriptor that becomes readable when the process that now has this pid exits.
#[cfg(target_os = "linux")]
pub fn pidfd(pid: u32) -> Option<OwnedFd> {
    let pid = Pid::from_raw(pid.try_into().ok()?)?;
    rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn pidfd(_pid: u32) -> Option<OwnedFd> {
    None
}

/// A process, its parent, and so on up.
pub fn lineage(pid: u32) -> impl Iterator<Item = Process> {
    let find = |pid| find(pid).ok().flatten();
    std::iter::successors(find(pid), move |process| find(process.parent)).take(1_000)
}

impl Process {
    /// The caller must compare the boot id.
    pub fn is(&self, id: &ProcessId) -> bool {
        (self.pid, self.started) == (id.pid, id.started)
    }

    /// A variable of the environment that it started with, if that can be read.
    pub fn variable(&self, name: &str) -> Option<String> {
        SOURCE.variable(self.pid, name)
    }

    pub fn directory(&self) -> Option<PathBuf> {
        SOURCE.directory(self.pid)
    }

    /// A process that cannot be signalled stays alive, which the caller sees, so no error is returned.
    pub fn signal(&self, signal: Signal) {
        let Some(pid) = i32::try_from(self.pid).ok().and_then(Pid::from_raw) else { return };
        let unchanged = || matches!(find(self.pid), Ok(Some(now)) if now.started == self.started);
        #[cfg(target_os = "linux")]
        if let Some(handle) = pidfd(self.pid) {
            // The handle pins one process, so the pid cannot be reused between the check and the signal.
            if unchanged() {
                let _ = rustix::process::pidfd_send_signal(handle, signal);
            }
            return;
        }
        if unchanged() {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pid_alone_is_not_a_process() {
        let me = identify(std::process::id()).unwrap().unwrap();
        assert_eq!(liveness(&me), Liveness::Live);
        assert_eq!(liveness(&ProcessId { started: me.started + 1, ..me.clone() }), Liveness::Dead);
        assert_eq!(liveness(&ProcessId { boot: "earlier".into(), ..me }), Liveness::Dead);
    }
}
