//! Guarding Unix sockets on a kernel whose Landlock does not. Through the session bus, Docker's socket
//! or an SSH agent, a command could otherwise leave the sandbox.
//!
//! A command could change its address after it was checked. So each of its connections is made here,
//! from a copy of the address, with a copy of its socket.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use inspan_sys::files;
use inspan_sys::seccomp::{self, Listener, PendingSyscall, SyscallReply};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};

/// How the address of a Unix socket starts.
const UNIX_FAMILY: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

pub(crate) struct UnixSocketRules {
    /// Commands may connect to the sockets at or below these.
    allowed: Vec<PathBuf>,
    /// The abstract names that were in use before the sandbox started, with `@` for each zero byte.
    foreign_names: BTreeSet<String>,
}

impl UnixSocketRules {
    /// `None` if this process may not take its children's descriptors, as in a default Docker container.
    pub(crate) fn new(allowed: impl Iterator<Item = PathBuf>) -> Option<Self> {
        let ptrace_scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        let is_forbidden = ptrace_scope.is_ok_and(|scope| !matches!(scope.trim(), "0" | "1"));
        if is_forbidden || descriptor_of(getpid(), 0).is_err() {
            return None;
        }
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        let table = String::from_utf8_lossy(&table);
        let names = table.lines().filter_map(|line| Some(line[line.find('@')?..].to_owned()));
        let allowed = allowed.map(|path| files::resolve(&path)).collect();
        Some(Self { allowed, foreign_names: names.collect() })
    }

    pub(super) fn answer(&self, listener: &Listener, call: &PendingSyscall) {
        let connected = self.connect(listener, call);
        listener
            .answer(call, connected.map_or_else(SyscallReply::Fail, |()| SyscallReply::Succeed));
    }

    fn connect(&self, listener: &Listener, call: &PendingSyscall) -> io::Result<()> {
        let [descriptor, pointer, length, ..] = call.arguments;
        let caller = PathBuf::from(format!("/proc/{}", call.thread));
        let socket = descriptor_of(process_of(&caller)?, descriptor as RawFd)?;
        let mut buffer = [0; size_of::<libc::sockaddr_storage>()];
        let address = buffer.get_mut(..length as u32 as usize).ok_or(Errno::INVAL)?;
        File::open(caller.join("mem"))?.read_exact_at(address, pointer)?;
        if !listener.is_waiting(call) {
            return Err(Errno::SRCH.into());
        }
        match address.strip_prefix(&UNIX_FAMILY) {
            Some(name @ [0, ..]) if self.is_foreign(name) => Err(Errno::ACCESS.into()),
            Some(path @ [1..=255, ..]) => {
                let file = open(&caller, path)?;
                let pinned = format!("/proc/self/fd/{}", file.as_raw_fd());
                let target = fs::read_link(&pinned)?;
                if !self.allowed.iter().any(|allowed| target.starts_with(allowed)) {
                    return Err(Errno::ACCESS.into());
                }
                seccomp::connect(socket.as_fd(), &[&UNIX_FAMILY, pinned.as_bytes()].concat())
            }
            _ => seccomp::connect(socket.as_fd(), address),
        }
    }

    fn is_foreign(&self, name: &[u8]) -> bool {
        self.foreign_names.contains(&String::from_utf8_lossy(name).replace('\0', "@"))
    }
}

/// Opens what a path, which ends at its first zero byte, means to the thread at `caller` in `/proc`.
fn open(caller: &Path, path: &[u8]) -> io::Result<OwnedFd> {
    let path = Path::new(OsStr::from_bytes(path.split(|byte| *byte == 0).next().unwrap_or(path)));
    let path = match path.strip_prefix("/proc/self") {
        Ok(rest) => caller.join(rest),
        Err(_) => caller.join("cwd").join(path),
    };
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn process_of(thread: &Path) -> io::Result<Pid> {
    let status = fs::read(thread.join("status"))?;
    let status = String::from_utf8_lossy(&status);
    let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
    Ok(id.and_then(Pid::from_raw).ok_or(Errno::SRCH)?)
}

fn descriptor_of(process: Pid, number: RawFd) -> io::Result<OwnedFd> {
    Ok(pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?)
}
