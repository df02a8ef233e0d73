//! Checking system calls: those of commands that Landlock leaves open in the partial tier, and those
//! of an agent's file tools (`symlinks`).
//!
//! seccomp stops the calls, and a thread of the sandbox's first process, or of the agent's host,
//! answers them. A command can change its memory and its descriptors while it waits. So wherever a
//! decision rests on those, the call is made here, from copies.
//!
//! A signal can interrupt a stopped call, and many programs do not expect that of a call such as `open`:
//! a shell would take it for an empty directory. So no call with which a confined shell reads is
//! stopped. The agents' own runtimes make an interrupted call again.

mod bun_parent_dir_workaround;
mod caller;
mod connections;
mod dot_git;
mod file_metadata;
mod file_syscall;
mod signals;
mod sockets;
mod symlinks;

use std::ffi::c_long;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::{fs, thread};

use inspan_sys::seccomp::{Condition, Listener, Rule, SyscallReply};

pub(crate) use self::bun_parent_dir_workaround::BunParentDirWorkaround;
use self::caller::SyscallCaller;
pub(crate) use self::connections::NetworkGuard;
pub(crate) use self::dot_git::DotGitGuard;
pub(crate) use self::file_metadata::MetadataGuard;
pub(crate) use self::signals::SignalGuard;
pub(crate) use self::symlinks::{PathResolver, SymlinkGuard};
use crate::Error;

pub(crate) trait SyscallGuard: Send + Sync {
    /// The calls that it answers, and those that it forbids.
    fn rules(&self) -> Vec<Rule>;

    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply>;
}

/// Guards this thread and all that it starts.
pub(crate) fn apply(guards: Vec<Box<dyn SyscallGuard>>) -> Result<(), Error> {
    let forbidden = |why: &dyn std::fmt::Display| {
        Error::Unsupported(format!("this system does not let inspan check system calls: {why}"))
    };
    let ptrace_scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    if ptrace_scope.is_ok_and(|scope| !matches!(scope.trim(), "0" | "1")) {
        return Err(forbidden(&"kernel.yama.ptrace_scope is above 1"));
    }
    let mut rules = vec![stay_readable()];
    let mut routes = Vec::new();
    for (index, guard) in guards.iter().enumerate() {
        for rule in guard.rules() {
            routes.push((rule.number, index));
            rules.push(rule);
        }
    }
    // The thread that answers starts first, so that its own calls are not stopped.
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let Ok(listener) = receiver.recv() else { return };
        Arc::new(SyscallSupervisor { listener, guards, routes, idle: AtomicUsize::new(1) }).serve();
    });
    let listener = Listener::install(&rules).map_err(|error| forbidden(&error))?;
    sender.send(listener).map_err(|_| Error::Killed)
}

/// The guards could not read the memory of a process that had hidden it, as `ssh-agent` does.
fn stay_readable() -> Rule {
    Rule::skip(libc::SYS_prctl).when(Condition::Equals(0, libc::PR_SET_DUMPABLE))
}

struct SyscallSupervisor {
    listener: Listener,
    guards: Vec<Box<dyn SyscallGuard>>,
    /// The number of each call, and the index of its guard.
    routes: Vec<(c_long, usize)>,
    /// How many threads wait for a call.
    idle: AtomicUsize,
}

impl SyscallSupervisor {
    fn serve(self: Arc<Self>) {
        loop {
            let call = match self.listener.receive() {
                Ok(call) => call,
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Interrupted)
                        && self.listener.has_callers() =>
                {
                    continue;
                }
                Err(_) => return,
            };
            // One thread is always free: a connection may wait for a server that needs a socket.
            if self.idle.fetch_sub(1, Ordering::SeqCst) == 1 {
                self.idle.fetch_add(1, Ordering::SeqCst);
                let supervisor = Arc::clone(&self);
                thread::spawn(move || supervisor.serve());
            }
            let route = self.routes.iter().find(|(number, _)| *number == call.number);
            let reply = match route {
                Some((_, guard)) => {
                    self.guards[*guard].answer(&SyscallCaller::new(&self.listener, &call))
                }
                None => Err(ErrorKind::Unsupported.into()),
            };
            self.idle.fetch_add(1, Ordering::SeqCst);
            self.listener.answer(&call, reply);
        }
    }
}
