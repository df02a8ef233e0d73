//! A run's terminal: its size, typing into it, and detecting when its screen is idle.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use inspan_agents::Utf8Decoder;
use inspan_core::text;
use pty_process::Size;
use pty_process::blocking::Pty;
use rustix::termios::{LocalModes, tcgetattr};
use tokio::time::Instant;

use crate::terminal_emulator::{OutputAndQueryReplies, Screen};
use crate::viewers::ViewerId;

/// The size while no viewer has asked for one.
const DEFAULT_SIZE: (u16, u16) = (120, 36);
/// At a smaller size, reflowing would push the screen's contents out of the scrollback.
const MIN_SIZE: (u16, u16) = (20, 5);
const MAX_SIZE: (u16, u16) = (1_000, 500);
/// How long the screen must stay the same before it is typed to.
const IDLE_DELAY: Duration = Duration::from_millis(400);
/// The same, for a program that has shown nothing yet and may still be starting.
pub(crate) const STARTUP_DELAY: Duration = Duration::from_secs(2);

/// A terminal buffers 1,024 bytes of a line on macOS, and 4,096 on Linux.
const LINE_BYTES: usize = 1_000;

pub(crate) struct RunTerminal {
    pty: Pty,
    pub(crate) screen: Screen,
    decoder: Utf8Decoder,
    sizes: BTreeMap<ViewerId, (u16, u16)>,
    last_seen: String,
    /// When to see whether the screen has changed. `None` while there has been no output since.
    pub(crate) next_check: Option<Instant>,
}

impl RunTerminal {
    pub(crate) fn new(pty: Pty) -> io::Result<Self> {
        let screen = Screen::new(DEFAULT_SIZE).ok_or(io::ErrorKind::InvalidInput)?;
        let next_check = Some(Instant::now() + STARTUP_DELAY);
        let mut terminal = Self {
            pty,
            screen,
            decoder: Utf8Decoder::default(),
            sizes: BTreeMap::new(),
            last_seen: String::new(),
            next_check,
        };
        terminal.fit();
        Ok(terminal)
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> OutputAndQueryReplies {
        self.next_check.take_if(|at| *at > Instant::now() + IDLE_DELAY);
        self.schedule_check();
        self.screen.feed(&self.decoder.text(bytes))
    }

    pub(crate) fn schedule_check(&mut self) {
        self.next_check.get_or_insert(Instant::now() + IDLE_DELAY);
    }

    /// Whether the screen's text has changed since the last check. A blinking cursor does not
    /// count.
    pub(crate) fn has_changed(&mut self) -> bool {
        let text = self.screen.text();
        let has_changed = std::mem::replace(&mut self.last_seen, text) != self.last_seen;
        self.next_check = has_changed.then(|| Instant::now() + IDLE_DELAY);
        has_changed
    }

    /// `None` when the viewer has left.
    pub(crate) fn set_size(&mut self, viewer: ViewerId, size: Option<(u16, u16)>) {
        self.sizes.remove(&viewer);
        self.sizes.extend(size.map(|size| (viewer, size)));
        self.fit();
    }

    fn fit(&mut self) {
        let cols = self.sizes.values().map(|(cols, _)| *cols).min().unwrap_or(DEFAULT_SIZE.0);
        let rows = self.sizes.values().map(|(_, rows)| *rows).min().unwrap_or(DEFAULT_SIZE.1);
        let cols = cols.clamp(MIN_SIZE.0, MAX_SIZE.0);
        let rows = rows.clamp(MIN_SIZE.1, MAX_SIZE.1);
        self.screen.resize((cols, rows));
        // It fails only once the process has gone.
        let _ = self.pty.resize(Size::new(rows, cols));
    }

    /// The keys that type `message`. Control characters are removed, so it cannot end its own
    /// paste.
    pub(crate) fn keys_for(&self, message: &str) -> String {
        let message = text::printable(message.trim_end());
        let is_line_buffered = tcgetattr(&self.pty)
            .is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON));
        let message = if is_line_buffered { split_long_lines(&message) } else { message };
        if self.screen.takes_pastes() {
            format!("\x1b[200~{message}\x1b[201~\r")
        } else {
            format!("{message}\r")
        }
    }
}

/// A line-buffered terminal drops the end of a long line. Ctrl-D flushes what it has so far.
fn split_long_lines(message: &str) -> String {
    let mut keys = String::new();
    let mut column = 0;
    for c in message.chars() {
        if column >= LINE_BYTES && c != '\n' {
            keys.push('\x04');
            column = 0;
        }
        keys.push(c);
        column = if c == '\n' { 0 } else { column + c.len_utf8() };
    }
    keys
}
