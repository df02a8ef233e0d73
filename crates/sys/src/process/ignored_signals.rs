//! Signals that a process inherits as ignored, from `nohup` or a shell's `&`.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

pub(super) fn restore_defaults() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
        // SAFETY: the default action runs no code of this program.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// The program starts as it would from an interactive shell, whatever this process ignores.
pub fn with_default_signals(command: &mut Command) -> &mut Command {
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            restore_defaults();
            Ok(())
        })
    }
}
