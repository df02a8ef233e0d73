//! The other end of a host's socket.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use inspan_protocol::host::{self, FRAME_BYTES, FromHost, Snapshot, ToHost};
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::wire;

/// A host that takes longer than this to answer or to read counts as out of reach.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Connection {
    lines: FramedRead<wire::Reader, LinesCodec>,
}

impl Connection {
    /// Returns it with the number of the host's last entry, and its snapshot.
    pub async fn open(socket: &Path, hello: &ToHost) -> io::Result<(Self, u64, Snapshot)> {
        Self::over(UnixStream::connect(socket).await?, hello).await
    }

    pub async fn over(stream: UnixStream, hello: &ToHost) -> io::Result<(Self, u64, Snapshot)> {
        let stream = wire::reader(stream.into_std()?)?;
        let lines = FramedRead::new(stream, LinesCodec::new_with_max_length(2 * FRAME_BYTES));
        let mut connection = Self { lines };
        connection.send(hello).await?;
        match timeout(PATIENCE, connection.next()).await? {
            Some(FromHost::Welcome { seq, snapshot, .. }) => Ok((connection, seq, snapshot)),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    pub async fn send(&mut self, frame: &ToHost) -> io::Result<()> {
        timeout(PATIENCE, wire::write(self.lines.get_ref(), host::line(frame).as_bytes())).await?
    }

    /// Asks for a paint on `terminal`, which the host then reads and writes until the connection
    /// ends. A host that does not get it answers with a `paint` frame.
    pub fn lend(&mut self, terminal: OwnedFd) -> io::Result<()> {
        wire::write_with(self.lines.get_ref(), host::line(&ToHost::Repaint).as_bytes(), terminal)
    }

    /// Waits for the host to end the connection, by when it has let go of a lent terminal.
    pub async fn leave(mut self) {
        if self.send(&ToHost::Bye).await.is_ok() {
            let _ = timeout(PATIENCE, async { while self.next().await.is_some() {} }).await;
        }
    }

    /// `None` once the connection is over. It loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Option<FromHost> {
        loop {
            // A later version's frame may not parse.
            if let Ok(frame) = serde_json::from_str(&self.lines.next().await?.ok()?) {
                return Some(frame);
            }
        }
    }
}
