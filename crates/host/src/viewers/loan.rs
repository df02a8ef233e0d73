//! A terminal that a controller has lent to the host, so that keys and their echo need not go
//! through a second process.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use inspan_agents::Decoder;
use rustix::termios::{LocalModes, OutputModes, tcgetattr};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::wire;

/// How far behind it may fall before it skips to the present. A painting is about as long.
const BEHIND_BYTES: usize = 256 << 10;

/// The side that is read. Dropping it ends the loan, even in the middle of a write.
pub(super) struct Loan {
    display: Arc<Display>,
    keys: wire::Reader,
    decoder: Decoder,
}

pub(super) enum News {
    Typed(String),
    WantsPaint(Arc<Display>),
    Ended,
}

/// The side that is written to.
pub(crate) struct Display {
    terminal: OwnedFd,
    lent_with: Modes,
    unwritten: Mutex<Unwritten>,
    wants_paint: Notify,
    ended: CancellationToken,
}

type Modes = (LocalModes, OutputModes);

#[derive(Default)]
struct Unwritten {
    text: String,
    /// How much more output it takes. `None` if it takes none until it has been painted.
    room: Option<usize>,
}

impl Loan {
    /// `None` if it is no terminal. A write to a file could hold up the run.
    pub(super) fn of(terminal: OwnedFd) -> Option<Self> {
        let lent_with = modes(&terminal)?;
        let keys = terminal.try_clone().and_then(wire::reader).ok()?;
        let display = Arc::new(Display {
            terminal,
            lent_with,
            unwritten: Mutex::default(),
            wants_paint: Notify::new(),
            ended: CancellationToken::new(),
        });
        display.wants_paint.notify_one();
        Some(Self { display, keys, decoder: Decoder::default() })
    }

    /// It loses nothing if it is cancelled.
    pub(super) async fn next(&mut self) -> News {
        loop {
            tokio::select! {
                () = self.display.wants_paint.notified() => {
                    return News::WantsPaint(Arc::clone(&self.display));
                }
                () = self.display.ended.cancelled() => return News::Ended,
                _ = self.keys.readable() => {}
            }
            if !self.display.is_still_lent() {
                return News::Ended;
            }
            let mut piece = [0; 4096];
            match self.keys.try_read(&mut piece) {
                Ok(length @ 1..) => return News::Typed(self.decoder.text(&piece[..length])),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return News::Ended,
            }
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.display.ended.cancel();
    }
}

impl Display {
    /// Whether a [`Display::flush`] is now due that was not before.
    pub(super) fn add(&self, output: &str) -> bool {
        let mut unwritten = self.unwritten();
        let was_empty = unwritten.text.is_empty();
        let Some(room) = unwritten.room.filter(|_| !output.is_empty()) else { return false };
        unwritten.text += output;
        unwritten.room = room.checked_sub(output.len());
        was_empty
    }

    pub(super) fn needs_paint(&self) -> bool {
        self.unwritten().room.is_none()
    }

    /// It takes the place of what is yet to be written. Returns as [`Display::add`] does.
    pub(super) fn paint(&self, painting: String) -> bool {
        let new = Unwritten { text: painting, room: Some(BEHIND_BYTES) };
        std::mem::replace(&mut *self.unwritten(), new).text.is_empty()
    }

    pub(super) async fn flush(&self) {
        let (text, has_skipped) = {
            let mut unwritten = self.unwritten();
            unwritten.room = unwritten.room.and(Some(BEHIND_BYTES));
            (std::mem::take(&mut unwritten.text), unwritten.room.is_none())
        };
        let written = async {
            self.is_still_lent() && wire::write(&self.terminal, text.as_bytes()).await.is_ok()
        };
        match self.ended.run_until_cancelled(written).await {
            Some(true) if has_skipped => self.wants_paint.notify_one(),
            Some(true) => {}
            Some(false) | None => self.ended.cancel(),
        }
    }

    /// If the lender is stopped, its shell takes the terminal back, which shows only in its modes.
    /// What is typed then is not for the agent.
    fn is_still_lent(&self) -> bool {
        modes(&self.terminal) == Some(self.lent_with)
    }

    fn unwritten(&self) -> MutexGuard<'_, Unwritten> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn modes(terminal: &OwnedFd) -> Option<Modes> {
    tcgetattr(terminal).ok().map(|it| (it.local_modes, it.output_modes))
}
