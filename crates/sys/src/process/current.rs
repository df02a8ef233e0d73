//! The current process: its user, its limits, its session and its program.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Lets this process have a socket open to each of many hosts, as far as the system allows.
pub fn allow_many_files() {
    const WANTED: u64 = if cfg!(target_os = "linux") { 65_536 } else { 10_240 };
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.map(|now| now.max(limit.maximum.unwrap_or(WANTED).min(WANTED)));
    // With a lower limit the daemon still works, for fewer runs.
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

/// Makes this process lead a session of its own, out of reach of any terminal, and stops ignoring
/// a terminal's signals. Call it before any handler is set.
pub fn leave_session() {
    // It fails only for a process that already leads a group, as under a service manager.
    if rustix::process::setsid().is_ok() {
        super::ignored_signals::restore_defaults();
    }
}

/// Makes orphaned descendants children of this process, where the system can.
pub fn adopt_orphans() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    Ok(())
}

/// Runs this same build again, even if an upgrade has replaced its file.
pub fn this_program() -> io::Result<Command> {
    let path = std::env::current_exe()?;
    let running = Path::new("/proc/self/exe");
    let mut command =
        Command::new(if !path.exists() && running.exists() { running } else { &path });
    command.arg0(&path);
    Ok(command)
}

/// A path by which another process can run this same build, for as long as this one lives.
pub fn this_program_for_others() -> io::Result<PathBuf> {
    let running = PathBuf::from(format!("/proc/{}/exe", std::process::id()));
    if running.exists() { Ok(running) } else { std::env::current_exe() }
}

/// Where this program is installed, even if an upgrade has replaced its file.
pub fn installed_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let replaced = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(replaced.map_or_else(|| path.clone(), PathBuf::from))
}
