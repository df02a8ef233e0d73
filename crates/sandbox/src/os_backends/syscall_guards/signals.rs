//! Keeping a command from signalling the user's processes, before Linux 6.12. From there on, Landlock
//! does it.

use std::ffi::c_int;
use std::io;

use inspan_sys::process;
use inspan_sys::seccomp::{Condition, Rule, SyscallReply};
use rustix::io::Errno;

use super::{SyscallCaller, SyscallGuard};

/// With these, as with `F_SETOWN`, a file signals a process when it is ready.
const F_SETOWN_EX: c_int = 15;
const FIOSETOWN: c_int = 0x8901;
const SIOCSPGRP: c_int = 0x8902;

pub(crate) struct SignalGuard;

impl SyscallGuard for SignalGuard {
    fn rules(&self) -> Vec<Rule> {
        let forbid =
            |number, request| Rule::fail(number, Errno::PERM).when(Condition::Equals(1, request));
        vec![
            Rule::stop(libc::SYS_kill),
            Rule::stop(libc::SYS_tkill),
            Rule::stop(libc::SYS_tgkill),
            Rule::stop(libc::SYS_rt_sigqueueinfo),
            Rule::stop(libc::SYS_rt_tgsigqueueinfo),
            Rule::stop(libc::SYS_fcntl).when(Condition::Equals(1, libc::F_SETOWN)),
            // Programs then use `kill`.
            Rule::fail(libc::SYS_pidfd_send_signal, Errno::NOSYS),
            forbid(libc::SYS_fcntl, F_SETOWN_EX),
            forbid(libc::SYS_ioctl, FIOSETOWN),
            forbid(libc::SYS_ioctl, SIOCSPGRP),
        ]
    }

    /// The target is a number in a register, which the caller cannot change.
    fn answer(&self, caller: &SyscallCaller) -> io::Result<SyscallReply> {
        let ((libc::SYS_fcntl, [_, _, target, ..]) | (_, [target, ..])) = caller.call();
        let is_allowed = match target as c_int {
            // The caller's own group, which is in a session of the sandbox's.
            0 => true,
            -1 => false,
            group @ ..-1 => members(group.saturating_neg())?.all(is_inside),
            pid => is_inside(pid.unsigned_abs()),
        };
        if is_allowed { Ok(SyscallReply::Continue) } else { Err(Errno::PERM.into()) }
    }
}

fn members(group: c_int) -> io::Result<impl Iterator<Item = u32>> {
    let pids = process::all()?.into_iter().map(|process| process.pid);
    Ok(pids.filter(move |pid| process::group_of(*pid) == Some(group)))
}

/// This process adopts orphans, so it is above all the commands. A dead process cannot be harmed.
fn is_inside(pid: u32) -> bool {
    let descends = || process::lineage(pid).any(|above| above.parent == std::process::id());
    // A parent that ends during the first search cuts that short.
    descends() || descends() || process::find(pid).is_ok_and(|found| found.is_none())
}
