//! What is typed, as it comes, with no thread in between to delay it.

use std::io::{self, ErrorKind, stdin};
use std::os::fd::AsFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, retry_on_intr};
use tokio::net::unix::pipe::Receiver;

pub(super) struct Keyboard {
    /// `None` for a file, which cannot be waited for and need not be.
    input: Option<Receiver>,
    buffer: Vec<u8>,
    pub(super) is_ignored: bool,
}

impl Keyboard {
    pub(super) fn new() -> Self {
        let input =
            stdin().as_fd().try_clone_to_owned().and_then(Receiver::from_owned_fd_unchecked).ok();
        Self { input, buffer: vec![0; 64 << 10], is_ignored: false }
    }

    /// `None` at the end of the input.
    pub(super) async fn next(&mut self) -> Option<Vec<u8>> {
        if self.is_ignored {
            return std::future::pending().await;
        }
        while let Some(input) = &self.input {
            input.readable().await.ok()?;
            if input.try_io(|| must_have_input(input)).is_ok() {
                break;
            }
        }
        let length = retry_on_intr(|| read(stdin(), &mut self.buffer[..])).ok()?;
        (length > 0).then(|| self.buffer[..length].to_vec())
    }
}

/// It is shared with the shell, so it is left blocking, and asked before it is read.
fn must_have_input(input: &Receiver) -> io::Result<()> {
    match poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&Timespec::default()))? {
        0 => Err(ErrorKind::WouldBlock.into()),
        _ => Ok(()),
    }
}
