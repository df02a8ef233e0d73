//! Running one command in a sandbox that is already there, as if it were this process.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};

use inspan_core::Environment;
use inspan_core::sandbox::{NetworkHost, SandboxBlock};
use inspan_sys::long_socket_paths;
use rustix::fs::{Access, access};
use rustix::process::{Signal, getpid, kill_process};

use crate::ipc_protocol::{self, CommandResult, ExecRequest};
use crate::{SandboxDir, os_backends};

/// The signals that say a command was ended from outside. For any other it exits as a shell does.
const PASSED_ON: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::KILL, Signal::TERM];

/// `inspan confined`. If the sandbox is gone, the command counts as killed.
pub fn run_inside(dir: &SandboxDir, argv: Vec<OsString>, environment: Environment) -> ExitCode {
    exit_as(run(dir, argv, environment).map(|(status, _)| status))
}

pub(crate) fn exit_as(status: io::Result<ExitStatus>) -> ExitCode {
    let status = status.unwrap_or_else(|error| {
        eprintln!("inspan: the sandbox has ended: {error}");
        ExitStatus::from_raw(Signal::KILL.as_raw())
    });
    if let Some(signal) =
        PASSED_ON.into_iter().find(|signal| status.signal() == Some(signal.as_raw()))
    {
        let _ = kill_process(getpid(), signal);
    }
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))
}

/// If it fails, says on standard error what it was refused, and returns that.
pub(crate) fn run(
    dir: &SandboxDir,
    argv: Vec<OsString>,
    environment: Environment,
) -> io::Result<(ExitStatus, Vec<SandboxBlock>)> {
    let mut refused = dir.refused();
    let sandbox = long_socket_paths::connect(&dir.socket())?;
    let request = ExecRequest { argv, cwd: std::env::current_dir()?.into(), environment };
    ipc_protocol::send(
        &sandbox,
        &request,
        &[io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()],
    )?;
    let (CommandResult { status, suspects }, _) = ipc_protocol::receive(&sandbox)?;
    let mut blocks = refused.take_new();
    blocks.extend(confirmed(suspects));
    blocks.iter().for_each(|block| eprint!("{}", note(block)));
    let status = ExitStatus::from_raw(status);
    if status.success() {
        blocks.clear();
    } else {
        dir.failures().append(&blocks);
    }
    Ok((status, blocks))
}

/// A line for a command's output.
pub(crate) fn note(block: &SandboxBlock) -> String {
    format!("inspan: {block} A failure that comes from this is no fault in the code.\n")
}

/// Those that would have worked out here.
pub(crate) fn confirmed(mut suspects: Vec<SandboxBlock>) -> Vec<SandboxBlock> {
    suspects.retain(|suspect| match suspect {
        SandboxBlock::Host(host) => {
            let port = NetworkHost::parse(host).and_then(|host| host.port);
            port.is_some_and(|port| os_backends::listening_ports().contains(&port))
        }
        SandboxBlock::Read(path) => {
            let is_socket =
                Path::new(path).metadata().is_ok_and(|found| found.file_type().is_socket());
            is_socket || access(path, Access::READ_OK).is_ok()
        }
        SandboxBlock::Write(path) => {
            let nearest = Path::new(path).ancestors().find(|above| above.exists());
            nearest.is_none_or(|path| access(path, Access::WRITE_OK).is_ok())
        }
        SandboxBlock::Variable(_) | SandboxBlock::Network => true,
    });
    // A denial does not say which of the two was tried, and reading is the smaller thing to open.
    let unreadable = suspects.clone();
    suspects.retain(|block| !matches!(block, SandboxBlock::Write(path) if unreadable.contains(&SandboxBlock::Read(path.clone()))));
    suspects
}
