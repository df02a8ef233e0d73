//! What is typed, as it comes, with no thread in between to delay it.

use std::cell::OnceCell;
use std::io::{self, ErrorKind, stdin};
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{read, retry_on_intr};
use tokio::net::unix::pipe::Receiver;

/// Keys that lie unread for so long have no reader.
const NEGLECT: Duration = Duration::from_secs(1);

pub(super) struct Keyboard {
    /// Made when it is first needed. It holds `None` for a file, which cannot be waited for and
    /// need not be.
    watch: OnceCell<Option<Receiver>>,
    buffer: Vec<u8>,
    pub(super) is_ignored: bool,
}

impl Keyboard {
    pub(super) fn new() -> Self {
        Self { watch: OnceCell::new(), buffer: vec![0; 64 << 10], is_ignored: false }
    }

    /// Until it is next read, a key no longer wakes this process.
    pub(super) fn look_away(&mut self) {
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
            if input.try_io(|| must_have_input(input)).is_ok() {
                break;
            }
        }
        let length = retry_on_intr(|| read(stdin(), &mut self.buffer[..])).ok()?;
        (length > 0).then(|| self.buffer[..length].to_vec())
    }
}

/// Returns once whoever was to read the keys has stopped. It looks only now and then, since to be
/// woken by each key would slow its echo.
pub(super) async fn neglected() {
    let mut sightings = 0;
    while sightings < 2 {
        tokio::time::sleep(NEGLECT).await;
        sightings = if must_have_input(&stdin()).is_ok() { sightings + 1 } else { 0 };
    }
}

/// It is shared with the shell, so it is left blocking, and asked before it is read.
fn must_have_input(input: &impl AsFd) -> io::Result<()> {
    match poll(&mut [PollFd::new(input, PollFlags::IN)], Some(&Timespec::default()))? {
        0 => Err(ErrorKind::WouldBlock.into()),
        _ => Ok(()),
    }
}
