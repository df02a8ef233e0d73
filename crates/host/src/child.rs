//! The run's process: its pipes, its exit, and the end of all that it started.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use inspan_core::{Exit, MARK_VARIABLE, ProcessId};
use inspan_protocol::host::{Driver, Launch};
use inspan_sys::process;
use inspan_sys::sweep::Sweep;
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{WaitOptions, wait};
use tokio::sync::mpsc;

use crate::terminal::Terminal;
use crate::wire;

/// Between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);

pub(crate) struct Child {
    pid: u32,
    /// `None` if it had ended before it could be looked at.
    pub(crate) id: Option<ProcessId>,
    input: Option<mpsc::UnboundedSender<String>>,
    pub(crate) output: Stream,
    /// Standard error, if it is not part of `output`.
    pub(crate) errors: Stream,
    family: Sweep,
}

/// A pipe from the process; `None` once it has ended.
pub(crate) struct Stream(Option<wire::Reader>);

/// This end of a process's standard streams.
struct Ends {
    input: Option<OwnedFd>,
    output: OwnedFd,
    errors: Option<OwnedFd>,
}

impl Child {
    /// `Err` says how the run ends instead.
    pub(crate) fn spawn(launch: &Launch, scratch: &Path) -> Result<(Self, Option<Terminal>), Exit> {
        Self::try_spawn(launch, scratch).map_err(|error| {
            let program = launch.argv.first().map_or("", String::as_str);
            match error.kind() {
                _ if !launch.cwd.is_dir() => Exit::NoDirectory,
                io::ErrorKind::NotFound => Exit::Unstartable(format!("`{program}` was not found")),
                io::ErrorKind::Other => Exit::Unstartable(error.to_string()),
                _ => Exit::Unstartable(format!("`{program}`: {error}")),
            }
        })
    }

    fn try_spawn(launch: &Launch, scratch: &Path) -> io::Result<(Self, Option<Terminal>)> {
        let me = process::identify(std::process::id())?.ok_or(io::ErrorKind::InvalidData)?;
        let mark = launch.environment.get(MARK_VARIABLE).unwrap_or_default().to_string_lossy();
        let family = Sweep::marked(&mark).with_process(&me).with_session(&me, launch.cwd.clone());
        let (pid, ends, terminal) = match launch.driver.in_terminal() {
            true => on_terminal(launch).map(|(pid, ends, terminal)| (pid, ends, Some(terminal)))?,
            false => on_pipes(launch, scratch).map(|(pid, ends)| (pid, ends, None))?,
        };
        let id = process::identify(pid).ok().flatten();
        let input = ends.input.map(feed).transpose()?;
        let (output, errors) = (Stream::new(Some(ends.output))?, Stream::new(ends.errors)?);
        Ok((Self { pid, id, input, output, errors, family }, terminal))
    }

    pub(crate) fn write(&self, text: String) {
        // A process that has closed its input has no use for more.
        let _ = self.input.as_ref().filter(|_| !text.is_empty()).map(|input| input.send(text));
    }

    pub(crate) fn close_input(&mut self) {
        self.input = None;
    }

    /// Collects every child that has ended, orphans too. Returns the exit of the process itself.
    pub(crate) fn reap(&self) -> Option<Exit> {
        let ended = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
        let (_, status) =
            ended.filter(|(pid, _)| pid.as_raw_pid().unsigned_abs() == self.pid).last()?;
        status.exit_status().map(Exit::Code).or(status.terminating_signal().map(Exit::Signal))
    }

    /// Whether the process has been collected, and no descendant is left. Only a reaper of orphans
    /// can know that without looking at every process.
    pub(crate) fn is_alone(&self) -> bool {
        cfg!(target_os = "linux") && wait(WaitOptions::NOHANG).is_err_and(|it| it == Errno::CHILD)
    }

    /// Ends the process and every descendant. One that cannot be killed is waited for: until it is
    /// dead, nothing else may have the workspace.
    pub(crate) fn end_family(&self) -> tokio::task::JoinHandle<()> {
        let mut family = self.family.clone();
        tokio::task::spawn_blocking(move || while !family.end(GRACE) {})
    }
}

fn on_pipes(launch: &Launch, scratch: &Path) -> io::Result<(u32, Ends)> {
    let (program, args) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(program);
    command.args(args).current_dir(&launch.cwd).env_clear().envs(launch.environment.iter());
    let (output, output_writer) = io::pipe()?;
    let mut ends = Ends { input: None, output: output.into(), errors: None };
    if matches!(launch.driver, Driver::Script | Driver::Command) {
        // Through a pipe, a host that was killed would leave it to act on half a message.
        let message = tempfile::tempfile_in(scratch)?;
        message.write_all_at(launch.messages.first().map_or("", |it| &it.text).as_bytes(), 0)?;
        command.stdin(message).stderr(output_writer.try_clone()?);
    } else {
        let ((input_reader, input), (errors, errors_writer)) = (io::pipe()?, io::pipe()?);
        command.stdin(input_reader).stderr(errors_writer);
        (ends.input, ends.errors) = (Some(input.into()), Some(errors.into()));
    }
    // In a group of its own, a script's `kill 0` spares the host.
    command.stdout(output_writer).process_group(0);
    Ok((command.spawn()?.id(), ends))
}

fn on_terminal(launch: &Launch) -> io::Result<(u32, Ends, Terminal)> {
    let plain = |error| match error {
        pty_process::Error::Io(error) => error,
        other => io::Error::other(other),
    };
    let (program, args) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (pty, device) = pty_process::blocking::open().map_err(plain)?;
    let end = || pty.as_fd().try_clone_to_owned();
    let ends = Ends { input: Some(end()?), output: end()?, errors: None };
    let terminal = Terminal::new(pty)?;
    let command = pty_process::blocking::Command::new(program).args(args).current_dir(&launch.cwd);
    // It is the host's terminal that the program draws on, whichever a viewer has.
    let command = command.env_clear().envs(launch.environment.iter()).env("TERM", "xterm-256color");
    let command = ["TMUX", "TERM_PROGRAM", "COLUMNS", "LINES"]
        .into_iter()
        .fold(command, |it, name| it.env_remove(name));
    Ok((command.spawn(device).map_err(plain)?.id(), ends, terminal))
}

/// Writes in the background, so that a process that does not read holds nothing up.
fn feed(pipe: OwnedFd) -> io::Result<mpsc::UnboundedSender<String>> {
    ioctl_fionbio(&pipe, true)?;
    let (sender, mut texts) = mpsc::unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(text) = texts.recv().await
            && wire::write(&pipe, text.as_bytes()).await.is_ok()
        {}
    });
    Ok(sender)
}

impl Stream {
    const PIECE_BYTES: usize = 64 << 10;

    fn new(reader: Option<OwnedFd>) -> io::Result<Self> {
        reader.map(wire::reader).transpose().map(Self)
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
