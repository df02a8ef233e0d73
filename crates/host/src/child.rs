//! The run's process: its pipes, its exit, and the end of all that it started.

use std::io::{self, PipeReader};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use inspan_core::{Exit, MARK_VARIABLE, ProcessId};
use inspan_protocol::host::Launch;
use inspan_sys::process;
use inspan_sys::sweep::Sweep;
use rustix::process::{WaitOptions, wait};
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;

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
pub(crate) struct Stream(Option<pipe::Receiver>);

impl Child {
    /// `Err` says how the run ends instead.
    pub(crate) fn spawn(launch: &Launch, has_protocol: bool, scratch: &Path) -> Result<Self, Exit> {
        Self::try_spawn(launch, has_protocol, scratch).map_err(|error| {
            let program = launch.argv.first().map_or("", String::as_str);
            match error.kind() {
                _ if !launch.cwd.is_dir() => Exit::NoDirectory,
                io::ErrorKind::NotFound => Exit::Unstartable(format!("`{program}` was not found")),
                _ => Exit::Unstartable(format!("`{program}`: {error}")),
            }
        })
    }

    fn try_spawn(launch: &Launch, has_protocol: bool, scratch: &Path) -> io::Result<Self> {
        let (program, args) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (stdin, input) = if has_protocol {
            let (reader, writer) = io::pipe()?;
            (Stdio::from(reader), Some(feed(pipe::Sender::from_owned_fd(writer.into())?)))
        } else {
            // Through a pipe, a host that was killed would leave it to act on half a message.
            let file = tempfile::tempfile_in(scratch)?;
            file.write_all_at(launch.messages.first().map_or("", |it| &it.text).as_bytes(), 0)?;
            (Stdio::from(file), None)
        };
        let (output, output_writer) = io::pipe()?;
        let (errors, errors_writer) = match has_protocol {
            true => io::pipe().map(|(reader, writer)| (Some(reader), writer))?,
            false => (None, output_writer.try_clone()?),
        };
        let (output, errors) = (Stream::new(Some(output))?, Stream::new(errors)?);

        let me = process::identify(std::process::id())?.ok_or(io::ErrorKind::NotFound)?;
        let mark = launch.environment.get(MARK_VARIABLE).unwrap_or_default().to_string_lossy();
        let family = Sweep::marked(&mark).with_process(&me).with_session(&me, launch.cwd.clone());

        let mut command = Command::new(program);
        command.args(args).current_dir(&launch.cwd).env_clear().envs(launch.environment.iter());
        command.stdin(stdin).stdout(output_writer).stderr(errors_writer);
        // In a group of its own, a script's `kill 0` spares the host.
        let pid = command.process_group(0).spawn()?.id();
        let id = process::identify(pid).ok().flatten();
        Ok(Self { pid, id, input, output, errors, family })
    }

    pub(crate) fn write(&self, text: String) {
        // A process that has closed its input has no use for more.
        let _ = self.input.as_ref().map(|input| input.send(text));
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

    /// Ends the process and every descendant. One that cannot be killed is waited for: until it is
    /// dead, nothing else may have the workspace.
    pub(crate) fn end_family(&self) -> tokio::task::JoinHandle<()> {
        let mut family = self.family.clone();
        tokio::task::spawn_blocking(move || while !family.end(GRACE) {})
    }
}

/// Writes in the background, so that a process that does not read holds nothing up.
fn feed(mut pipe: pipe::Sender) -> mpsc::UnboundedSender<String> {
    let (sender, mut texts) = mpsc::unbounded_channel::<String>();
    tokio::spawn(async move {
        while let Some(text) = texts.recv().await
            && pipe.write_all(text.as_bytes()).await.is_ok()
        {}
    });
    sender
}

impl Stream {
    const PIECE_BYTES: usize = 64 << 10;

    fn new(reader: Option<PipeReader>) -> io::Result<Self> {
        reader.map(|reader| pipe::Receiver::from_owned_fd(reader.into())).transpose().map(Self)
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
        std::iter::from_fn(piece).take(16).collect()
    }
}
