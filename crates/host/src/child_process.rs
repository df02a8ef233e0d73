//! The run's process: its pipes, its exit, and killing its descendants.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use inspan_core::workspace_script::Exit;
use inspan_core::{MARK_VARIABLE, ProcessId};
use inspan_protocol::host::LaunchRequest;
use inspan_sandbox::GuardedAgentSpawner;
use inspan_sys::process;
use inspan_sys::run_processes::RunProcesses;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{WaitOptions, wait};
use tokio::sync::mpsc;

use crate::nonblocking_io;
use crate::run_pty::RunTerminal;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Child {
    pid: u32,
    /// `None` if it exited before it could be identified.
    pub(crate) id: Option<ProcessId>,
    input: Option<mpsc::UnboundedSender<String>>,
    pub(crate) output: OutputPipe,
    /// Standard error, if it is not part of `output`.
    pub(crate) errors: OutputPipe,
    process_tree: RunProcesses,
}

/// A pipe from the process; `None` once it has ended.
pub(crate) struct OutputPipe(Option<nonblocking_io::Reader>);

/// This end of a process's standard streams.
struct ChildStdioFds {
    input: Option<OwnedFd>,
    output: OwnedFd,
    errors: Option<OwnedFd>,
}

impl Child {
    /// `Err` is the exit to record if the process cannot start.
    pub(crate) fn spawn(
        launch: &LaunchRequest,
        scratch: &Path,
        guard: Option<GuardedAgentSpawner>,
    ) -> Result<(Self, Option<RunTerminal>), Exit> {
        Self::try_spawn(launch, scratch, guard).map_err(|error| {
            let program = launch.argv.first().map_or("", String::as_str);
            match error.kind() {
                _ if !launch.cwd.is_dir() => Exit::NoDirectory,
                io::ErrorKind::NotFound => Exit::Unstartable(format!("`{program}` was not found")),
                io::ErrorKind::Other => Exit::Unstartable(error.to_string()),
                _ => Exit::Unstartable(format!("`{program}`: {error}")),
            }
        })
    }

    fn try_spawn(
        launch: &LaunchRequest,
        scratch: &Path,
        guard: Option<GuardedAgentSpawner>,
    ) -> io::Result<(Self, Option<RunTerminal>)> {
        let me = process::identify(std::process::id())?.ok_or(io::ErrorKind::InvalidData)?;
        let mark = launch.environment.get(MARK_VARIABLE).unwrap_or_default().to_string_lossy();
        let process_tree =
            RunProcesses::marked(&mark).with_process(&me).with_session(&me, launch.cwd.clone());
        let (pid, stdio, terminal) = if launch.driver.in_terminal() {
            let (pid, stdio, terminal) = on_terminal(launch, guard)?;
            (pid, stdio, Some(terminal))
        } else {
            let (pid, stdio) = on_pipes(launch, scratch, guard)?;
            (pid, stdio, None)
        };
        let id = process::identify(pid).ok().flatten();
        let input = stdio.input.map(spawn_writer).transpose()?;
        let output = OutputPipe::new(Some(stdio.output))?;
        let errors = OutputPipe::new(stdio.errors)?;
        Ok((Self { pid, id, input, output, errors, process_tree }, terminal))
    }

    pub(crate) fn write(&self, text: String) {
        if let Some(input) = &self.input
            && !text.is_empty()
        {
            // This fails only if the process has closed its input.
            let _ = input.send(text);
        }
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    /// Reaps every child that has exited, including orphans. Returns the exit of the run's own
    /// process.
    pub(crate) fn reap(&self) -> Option<Exit> {
        let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
        let (_, status) =
            ended.filter(|(pid, _)| pid.as_raw_pid().unsigned_abs() == self.pid).last()?;
        status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
    }

    /// Whether the process was reaped and no descendant is left. Only a subreaper can know that
    /// without scanning all processes, so this is always false outside Linux.
    pub(crate) fn has_no_descendants(&self) -> bool {
        cfg!(target_os = "linux")
            && wait(WaitOptions::NOHANG).is_err_and(|error| error == Errno::CHILD)
    }

    /// Kills the process and all its descendants. It keeps waiting for one that cannot be killed,
    /// because nothing else may use the workspace until that is dead.
    pub(crate) fn kill_tree(&self) -> tokio::task::JoinHandle<()> {
        let mut process_tree = self.process_tree.clone();
        tokio::task::spawn_blocking(move || while !process_tree.end(GRACE) {})
    }
}

fn on_pipes(
    launch: &LaunchRequest,
    scratch: &Path,
    guard: Option<GuardedAgentSpawner>,
) -> io::Result<(u32, ChildStdioFds)> {
    let (program, args) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(args).current_dir(&launch.cwd).env_clear().envs(launch.environment.iter());
    let (output, output_writer) = io::pipe()?;
    let mut stdio = ChildStdioFds { input: None, output: output.into(), errors: None };
    if launch.driver.is_command() {
        // A file and not a pipe: if the host were killed in mid-write, the agent would act on half
        // a message.
        let message = tempfile::tempfile_in(scratch)?;
        message
            .write_all_at(launch.messages.first().map_or("", |first| &first.text).as_bytes(), 0)?;
        command.stdin(message).stderr(output_writer.try_clone()?);
    } else {
        let (input_reader, input) = io::pipe()?;
        let (errors, errors_writer) = io::pipe()?;
        command.stdin(input_reader).stderr(errors_writer);
        stdio.input = Some(input.into());
        stdio.errors = Some(errors.into());
    }
    // With its own process group, a script's `kill 0` does not kill the host.
    command.stdout(output_writer).process_group(0);
    Ok((spawn_under(guard, move || command.spawn())?, stdio))
}

fn on_terminal(
    launch: &LaunchRequest,
    guard: Option<GuardedAgentSpawner>,
) -> io::Result<(u32, ChildStdioFds, RunTerminal)> {
    let to_io_error = |error| match error {
        pty_process::Error::Io(error) => error,
        other => io::Error::other(other),
    };
    let (program, args) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (pty, device) = pty_process::blocking::open().map_err(to_io_error)?;
    let end = || pty.as_fd().try_clone_to_owned();
    let stdio = ChildStdioFds { input: Some(end()?), output: end()?, errors: None };
    let terminal = RunTerminal::new(pty)?;
    let command = pty_process::blocking::Command::new(program).args(args).current_dir(&launch.cwd);
    // The program draws on the host's terminal emulator, whatever terminal a viewer has.
    let command = command.env_clear().envs(launch.environment.iter()).env("TERM", "xterm-256color");
    let command = ["TMUX", "TERM_PROGRAM", "COLUMNS", "LINES"]
        .into_iter()
        .fold(command, |command, name| command.env_remove(name));
    let pid = spawn_under(guard, move || command.spawn(device).map_err(to_io_error))?;
    Ok((pid, stdio, terminal))
}

/// Returns the id of the process.
fn spawn_under(
    guard: Option<GuardedAgentSpawner>,
    start: impl FnOnce() -> io::Result<std::process::Child> + Send + 'static,
) -> io::Result<u32> {
    let child = match guard {
        Some(guard) => guard.spawn(start),
        None => start(),
    };
    Ok(child?.id())
}

/// Writes in the background, so that a process that does not read holds nothing up.
fn spawn_writer(pipe: OwnedFd) -> io::Result<mpsc::UnboundedSender<String>> {
    ioctl_fionbio(&pipe, true)?;
    let (sender, mut texts) = mpsc::unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(text) = texts.recv().await
            && nonblocking_io::write(&pipe, text.as_bytes()).await.is_ok()
        {}
    });
    Ok(sender)
}

impl OutputPipe {
    const PIECE_BYTES: usize = 64 << 10;

    fn new(reader: Option<OwnedFd>) -> io::Result<Self> {
        reader.map(nonblocking_io::reader).transpose().map(Self)
    }

    /// Never returns once the pipe has ended.
    pub(crate) async fn next(&mut self) -> Vec<u8> {
        while let Some(pipe) = &self.0 {
            let mut piece = Vec::new();
            let read = pipe.readable().await.and_then(|()| {
                piece.reserve_exact(Self::PIECE_BYTES);
                pipe.try_read_buf(&mut piece)
            });
            match read {
                Ok(1..) => return piece,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                _ => self.0 = None,
            }
        }
        std::future::pending().await
    }

    /// What is in the pipe now. Descendants may go on writing, so it takes no more than a pipe holds.
    pub(crate) fn rest(&self) -> Vec<Vec<u8>> {
        let piece = || {
            let mut piece = vec![0; Self::PIECE_BYTES];
            let length =
                rustix::io::read(self.0.as_ref()?, &mut piece[..]).ok().filter(|n| *n > 0)?;
            piece.truncate(length);
            Some(piece)
        };
        std::iter::from_fn(piece).take(64).collect()
    }
}
