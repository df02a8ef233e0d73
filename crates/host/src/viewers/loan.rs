//! A terminal that a controller has lent to the host, so that keys and their echo need not go
//! through a second process.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use inspan_agents::Decoder;
use tokio::io::AsyncReadExt;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::wire;

/// The side that is written to.
#[derive(Clone)]
pub(crate) struct Display {
    terminal: Arc<OwnedFd>,
    returned: CancellationToken,
}

/// The side that is read. Dropping it ends the loan, even in the middle of a write.
pub(super) struct Keys {
    terminal: wire::Reader,
    decoder: Decoder,
    _loan: DropGuard,
}

/// `None` if it is no terminal. A write to a file could hold up the run.
pub(super) fn borrow(terminal: OwnedFd) -> Option<(Display, Keys)> {
    let terminal = Some(terminal).filter(|it| rustix::termios::isatty(it))?;
    let returned = CancellationToken::new();
    let keys = Keys {
        terminal: terminal.try_clone().and_then(wire::reader).ok()?,
        decoder: Decoder::default(),
        _loan: returned.clone().drop_guard(),
    };
    Some((Display { terminal: Arc::new(terminal), returned }, keys))
}

impl Display {
    /// A terminal that has closed takes nothing. Its keys then end, and so does the loan.
    pub(super) async fn show(&self, text: &str) {
        let written = wire::write(&self.terminal, text.as_bytes());
        let _: Option<io::Result<()>> = self.returned.run_until_cancelled(written).await;
    }
}

impl Keys {
    /// `None` once the terminal has closed.
    pub(super) async fn next(&mut self) -> Option<String> {
        let mut piece = Vec::with_capacity(4096);
        let length = self.terminal.read_buf(&mut piece).await.ok()?;
        (length > 0).then(|| self.decoder.text(&piece))
    }
}
