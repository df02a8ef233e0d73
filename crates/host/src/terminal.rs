//! A run's terminal: its size, and telling when it has gone still.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use inspan_agents::Decoder;
use inspan_core::text;
use pty_process::Size;
use pty_process::blocking::Pty;
use rustix::termios::{LocalModes, tcgetattr};
use tokio::time::Instant;

use crate::screen::{Fed, Screen};
use crate::viewers::ViewerId;

/// While nobody has asked for another.
const USUAL_SIZE: (u16, u16) = (120, 36);
/// Smaller, and what is on the screen would be reflowed out of the scrollback.
const SMALLEST: (u16, u16) = (20, 5);
const LARGEST: (u16, u16) = (1_000, 500);
/// How long the screen must stay the same before it is typed to.
const LULL: Duration = Duration::from_millis(400);
/// The same, for a program that has shown nothing yet and may still be starting.
pub(crate) const BLANK_LULL: Duration = Duration::from_secs(2);

/// macOS holds 1,024 of a line, and Linux 4,096.
const LINE_BYTES: usize = 1_000;

pub(crate) struct Terminal {
    pty: Pty,
    pub(crate) screen: Screen,
    decoder: Decoder,
    sizes: BTreeMap<ViewerId, (u16, u16)>,
    last_seen: String,
    /// When to see whether the screen has changed. `None` while there has been no output since.
    pub(crate) next_look: Option<Instant>,
}

impl Terminal {
    pub(crate) fn new(pty: Pty) -> io::Result<Self> {
        let screen = Screen::new(USUAL_SIZE).ok_or(io::ErrorKind::InvalidInput)?;
        let next_look = Some(Instant::now() + BLANK_LULL);
        let mut terminal = Self {
            pty,
            screen,
            decoder: Decoder::default(),
            sizes: BTreeMap::new(),
            last_seen: String::new(),
            next_look,
        };
        terminal.fit();
        Ok(terminal)
    }

    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Fed {
        self.next_look.take_if(|at| *at > Instant::now() + LULL);
        self.look_soon();
        self.screen.feed(&self.decoder.text(bytes))
    }

    pub(crate) fn look_soon(&mut self) {
        self.next_look.get_or_insert(Instant::now() + LULL);
    }

    /// Whether the screen is other than it was at the last look. A blinking cursor is no change.
    pub(crate) fn look(&mut self) -> bool {
        let text = self.screen.text();
        let has_changed = std::mem::replace(&mut self.last_seen, text) != self.last_seen;
        self.next_look = has_changed.then(|| Instant::now() + LULL);
        has_changed
    }

    /// `None` when the viewer has left.
    pub(crate) fn set_size(&mut self, viewer: ViewerId, size: Option<(u16, u16)>) {
        self.sizes.remove(&viewer);
        self.sizes.extend(size.map(|size| (viewer, size)));
        self.fit();
    }

    fn fit(&mut self) {
        let (cols, rows) = self
            .sizes
            .values()
            .copied()
            .reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)))
            .unwrap_or(USUAL_SIZE);
        let (cols, rows) = (cols.clamp(SMALLEST.0, LARGEST.0), rows.clamp(SMALLEST.1, LARGEST.1));
        self.screen.resize((cols, rows));
        // It fails only once the process has gone.
        let _ = self.pty.resize(Size::new(rows, cols));
    }

    /// The keys that enter `message`. With no control characters, it cannot end its own paste.
    pub(crate) fn keys_for(&self, message: &str) -> String {
        let message = text::printable(message.trim_end());
        let is_by_line =
            tcgetattr(&self.pty).is_ok_and(|it| it.local_modes.contains(LocalModes::ICANON));
        let message = if is_by_line { in_pieces(&message) } else { message };
        if self.screen.takes_pastes() {
            format!("\x1b[200~{message}\x1b[201~\r")
        } else {
            format!("{message}\r")
        }
    }
}

/// A terminal that collects lines drops the end of a long one. Ctrl-D hands over what it has so far.
fn in_pieces(message: &str) -> String {
    let (mut keys, mut column) = (String::new(), 0);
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
