//! A terminal that a controller has passed to the host, so that keys and their echo do not go
//! through a second process.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use inspan_agents::Utf8Decoder;
use rustix::termios::{LocalModes, OutputModes, tcgetattr};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::nonblocking_io;

/// How far the terminal may fall behind before it is repainted instead. A repaint is about this
/// long.
const BEHIND_BYTES: usize = 256 << 10;

/// The input side. Dropping it releases the terminal, even in the middle of a write.
pub(super) struct AttachedTerminal {
    display: Arc<TerminalOutput>,
    keys: nonblocking_io::Reader,
    decoder: Utf8Decoder,
}

pub(super) enum TerminalEvent {
    Typed(String),
    WantsPaint(Arc<TerminalOutput>),
    Ended,
}

/// The output side.
pub(crate) struct TerminalOutput {
    terminal: OwnedFd,
    initial_modes: TerminalModes,
    unwritten: Mutex<PendingOutput>,
    wants_paint: Notify,
    ended: CancellationToken,
}

type TerminalModes = (LocalModes, OutputModes);

#[derive(Default)]
struct PendingOutput {
    text: String,
    /// How much more output may be queued. `None` if the terminal needs a repaint first.
    room: Option<usize>,
}

impl AttachedTerminal {
    /// `None` if the descriptor is not a terminal. A write to a file could block the run.
    pub(super) fn new(terminal: OwnedFd) -> Option<Self> {
        let initial_modes = modes(&terminal)?;
        let keys = terminal.try_clone().and_then(nonblocking_io::reader).ok()?;
        let display = Arc::new(TerminalOutput {
            terminal,
            initial_modes,
            unwritten: Mutex::default(),
            wants_paint: Notify::new(),
            ended: CancellationToken::new(),
        });
        display.wants_paint.notify_one();
        Some(Self { display, keys, decoder: Utf8Decoder::default() })
    }

    /// Cancel safe.
    pub(super) async fn next(&mut self) -> TerminalEvent {
        loop {
            tokio::select! {
                () = self.display.wants_paint.notified() => {
                    return TerminalEvent::WantsPaint(Arc::clone(&self.display));
                }
                () = self.display.ended.cancelled() => return TerminalEvent::Ended,
                _ = self.keys.readable() => {}
            }
            if !self.display.is_still_attached() {
                return TerminalEvent::Ended;
            }
            let mut piece = [0; 4096];
            match self.keys.try_read(&mut piece) {
                Ok(length @ 1..) => {
                    return TerminalEvent::Typed(self.decoder.text(&piece[..length]));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => return TerminalEvent::Ended,
            }
        }
    }
}

impl Drop for AttachedTerminal {
    fn drop(&mut self) {
        self.display.ended.cancel();
    }
}

impl TerminalOutput {
    /// Queues output. Returns whether the caller must schedule a [`TerminalOutput::flush`].
    pub(super) fn add(&self, output: &str) -> bool {
        let mut unwritten = self.unwritten();
        let was_empty = unwritten.text.is_empty();
        let Some(room) = unwritten.room else { return false };
        if output.is_empty() {
            return false;
        }
        unwritten.text += output;
        unwritten.room = room.checked_sub(output.len());
        was_empty
    }

    pub(super) fn needs_paint(&self) -> bool {
        self.unwritten().room.is_none()
    }

    /// Replaces the queued output with a repaint. Returns the same as [`TerminalOutput::add`].
    pub(super) fn paint(&self, painting: String) -> bool {
        let new = PendingOutput { text: painting, room: Some(BEHIND_BYTES) };
        std::mem::replace(&mut *self.unwritten(), new).text.is_empty()
    }

    pub(super) async fn flush(&self) {
        let (text, has_skipped) = {
            let mut unwritten = self.unwritten();
            unwritten.room = unwritten.room.and(Some(BEHIND_BYTES));
            (std::mem::take(&mut unwritten.text), unwritten.room.is_none())
        };
        let written = async {
            self.is_still_attached()
                && nonblocking_io::write(&self.terminal, text.as_bytes()).await.is_ok()
        };
        match self.ended.run_until_cancelled(written).await {
            Some(true) if has_skipped => self.wants_paint.notify_one(),
            Some(true) => {}
            Some(false) | None => self.ended.cancel(),
        }
    }

    /// If `attach` is suspended, the shell takes the terminal back, which shows only in the
    /// terminal's modes. Keys typed then are not for the agent.
    fn is_still_attached(&self) -> bool {
        modes(&self.terminal) == Some(self.initial_modes)
    }

    fn unwritten(&self) -> MutexGuard<'_, PendingOutput> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn modes(terminal: &OwnedFd) -> Option<TerminalModes> {
    tcgetattr(terminal).ok().map(|settings| (settings.local_modes, settings.output_modes))
}
