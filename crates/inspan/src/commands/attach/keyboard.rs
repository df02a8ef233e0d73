//! Reads the keyboard without a reader thread, which would add latency.

use std::cell::OnceCell;
use std::io::{self, ErrorKind, stdin};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, retry_on_intr};
use tokio::net::unix::pipe::Receiver;

/// If keys stay unread for this long, whoever should read them has hung.
const UNREAD_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Keyboard {
    /// Registered on first use. Holds `None` if the input is a file, which cannot be polled and is
    /// always ready.
    watch: OnceCell<Option<Receiver>>,
    buffer: Vec<u8>,
    pub(super) is_ignored: bool,
}

impl Keyboard {
    pub(super) fn new() -> Self {
        Self { watch: OnceCell::new(), buffer: vec![0; 64 << 10], is_ignored: false }
    }

    /// Stops key presses from waking this process, until the next read.
    pub(super) fn stop_watching(&mut self) {
        self.watch.take();
    }

    /// `None` at the end of the input.
    pub(super) async fn next(&mut self) -> Option<Vec<u8>> {
        if self.is_ignored {
            return std::future::pending().await;
        }
        let watch = || {
            stdin().as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked).ok()
        };
        while let Some(input) = self.watch.get_or_init(watch) {
            input.readable().await.ok()?;
            if input.try_io(|| poll_input(input)).is_ok() {
                break;
            }
        }
        let length = retry_on_intr(|| read(stdin(), &mut self.buffer[..])).ok()?;
        (length > 0).then(|| self.buffer[..length].to_vec())
    }
}

/// Returns once the host has stopped reading the keys. It polls instead of waiting for input,
/// because waking on each key would slow its echo.
pub(super) async fn input_stalled() {
    let mut times_pending = 0;
    while times_pending < 2 {
        tokio::time::sleep(UNREAD_TIMEOUT).await;
        times_pending = if poll_input(&stdin()).is_ok() { times_pending + 1 } else { 0 };
    }
}

/// Fails with `WouldBlock` if there is no input. The descriptor is shared with the shell, so it
/// must stay blocking, and is polled before each read.
fn poll_input(input: &impl AsFd) -> io::Result<()> {
    match poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&Timespec::default()))? {
        0 => Err(ErrorKind::WouldBlock.into()),
        _ => Ok(()),
    }
}
