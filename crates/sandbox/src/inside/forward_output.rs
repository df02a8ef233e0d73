//! Passing a command's output on to its client's, and keeping the end of it to explain a failure.

use std::io::{self, IsTerminal, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionread, retry_on_intr};

const TAIL_BYTES: usize = 32 << 10;
const PIECE_BYTES: usize = 64 << 10;

pub(super) struct OutputForwarder {
    streams: Vec<ForwardedPipe>,
    tail: Vec<u8>,
}

struct ForwardedPipe {
    from: PipeReader,
    to: OwnedFd,
}

pub(super) enum CommandEnd {
    /// With this status, and all that it had written has been passed on.
    Exited(i32),
    /// Its client has gone, or the time is up.
    Abandoned,
}

impl OutputForwarder {
    /// Gives `command` its output. A terminal is handed over as it is.
    pub(super) fn new(command: &mut Command, output: OwnedFd, errors: OwnedFd) -> io::Result<Self> {
        let mut streams = Vec::new();
        let mut through_pipe = |to: OwnedFd| -> io::Result<OwnedFd> {
            if to.is_terminal() {
                return Ok(to);
            }
            let (from, writer) = io::pipe()?;
            streams.push(ForwardedPipe { from, to });
            Ok(writer.into())
        };
        let identity =
            |file: &OwnedFd| rustix::fs::fstat(file).map(|found| (found.st_dev, found.st_ino));
        // Two pipes to one place would mix up the order of the lines.
        let is_shared = identity(&output)? == identity(&errors)?;
        let output = through_pipe(output)?;
        command
            .stderr(if is_shared { output.try_clone()? } else { through_pipe(errors)? })
            .stdout(output);
        Ok(Self { streams, tail: Vec::new() })
    }

    pub(super) fn tail(&self) -> String {
        String::from_utf8_lossy(&self.tail).into_owned()
    }

    pub(super) fn until_end(
        &mut self,
        mut exit: &PipeReader,
        client: Option<&UnixStream>,
        limit: Option<Duration>,
    ) -> io::Result<CommandEnd> {
        let deadline = limit.map(|limit| Instant::now() + limit);
        let watched: Vec<BorrowedFd> =
            [exit.as_fd()].into_iter().chain(client.map(AsFd::as_fd)).collect();
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.step(&watched, left)? {
                Some(0) => break,
                Some(_) => return Ok(CommandEnd::Abandoned),
                None if left == Some(Duration::ZERO) => return Ok(CommandEnd::Abandoned),
                None => {}
            }
        }
        // Only what is there now: a process that it left behind may go on writing.
        for index in (0..self.streams.len()).rev() {
            let waiting = ioctl_fionread(&self.streams[index].from)?;
            if waiting > 0 {
                self.pass_on(index, usize::try_from(waiting).unwrap_or(PIECE_BYTES));
            }
        }
        let mut status = [0; 4];
        exit.read_exact(&mut status)?;
        Ok(CommandEnd::Exited(i32::from_ne_bytes(status)))
    }

    /// For the processes that a command left behind.
    pub(super) fn until_closed(mut self) -> io::Result<()> {
        while !self.streams.is_empty() {
            self.step(&[], None)?;
        }
        Ok(())
    }

    /// Passes on what is ready. Returns the first of `watched` that is.
    fn step(
        &mut self,
        watched: &[BorrowedFd],
        limit: Option<Duration>,
    ) -> io::Result<Option<usize>> {
        let sources =
            watched.iter().copied().chain(self.streams.iter().map(|stream| stream.from.as_fd()));
        let mut polled: Vec<PollFd> =
            sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        retry_on_intr(|| poll(&mut polled, limit.as_ref()))?;
        let ready: Vec<bool> = polled.iter().map(|source| !source.revents().is_empty()).collect();
        let (watched, streams) = ready.split_at(watched.len());
        for index in (0..streams.len()).rev().filter(|index| streams[*index]) {
            self.pass_on(index, PIECE_BYTES);
        }
        Ok(watched.iter().position(|is_ready| *is_ready))
    }

    /// If nobody reads any more, the pipe is closed, and the command finds that out as it would have.
    fn pass_on(&mut self, index: usize, most: usize) {
        let ForwardedPipe { from, to } = &mut self.streams[index];
        let mut piece = vec![0; most];
        let length = from.read(&mut piece).unwrap_or(0);
        if length == 0 || write_all(to, &piece[..length]).is_err() {
            self.streams.remove(index);
        }
        self.tail.extend_from_slice(&piece[..length]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }
}

/// The client's own caller may have put `to` in non-blocking mode.
fn write_all(to: &OwnedFd, mut bytes: &[u8]) -> rustix::io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(length) => bytes = &bytes[length..],
            Err(Errno::AGAIN | Errno::INTR) => {
                _ = poll(&mut [PollFd::new(to, PollFlags::OUT)], None)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
