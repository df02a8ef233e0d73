//! The client side of a host's socket.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use inspan_protocol::host::{self, FRAME_BYTES, FromHost, HostSnapshot, ToHost};
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

use crate::nonblocking_io;

/// A host that takes longer than this to answer or to read counts as unreachable.
const TIMEOUT: Duration = Duration::from_secs(3);

pub struct Connection {
    lines: FramedRead<nonblocking_io::Reader, LinesCodec>,
}

impl Connection {
    /// Returns the connection, the number of the host's last entry, and its snapshot.
    pub async fn open(socket: &Path, hello: &ToHost) -> io::Result<(Self, u64, HostSnapshot)> {
        Self::over(UnixStream::connect(socket).await?, hello).await
    }

    pub async fn over(stream: UnixStream, hello: &ToHost) -> io::Result<(Self, u64, HostSnapshot)> {
        let stream = nonblocking_io::reader(stream.into_std()?)?;
        let codec = LinesCodec::new_with_max_length(2 * FRAME_BYTES);
        let lines = match hello {
            // The daemon has one of these for every run, and they carry little.
            ToHost::Hello { lifecycle_only: true, .. } => {
                FramedRead::with_capacity(stream, codec, 512)
            }
            _ => FramedRead::new(stream, codec),
        };
        let mut connection = Self { lines };
        connection.send(hello).await?;
        match timeout(TIMEOUT, connection.next()).await? {
            Some(FromHost::Welcome { seq, snapshot, .. }) => Ok((connection, seq, snapshot)),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    pub async fn send(&mut self, frame: &ToHost) -> io::Result<()> {
        timeout(TIMEOUT, nonblocking_io::write(self.lines.get_ref(), host::line(frame).as_bytes()))
            .await?
    }

    /// Passes `terminal` to the host, which paints it and then reads and writes it until the
    /// connection ends. A host that does not receive the descriptor answers with a `paint` frame.
    pub fn share_terminal(&mut self, terminal: OwnedFd) -> io::Result<()> {
        nonblocking_io::write_with_descriptor(
            self.lines.get_ref(),
            host::line(&ToHost::Repaint).as_bytes(),
            terminal,
        )
    }

    /// Says goodbye and waits for the host to close the connection. By then it has released a
    /// shared terminal.
    pub async fn leave(mut self) {
        if self.send(&ToHost::Bye).await.is_ok() {
            let _ = timeout(TIMEOUT, async { while self.next().await.is_some() {} }).await;
        }
    }

    /// `None` once the connection has closed. Cancel safe.
    pub async fn next(&mut self) -> Option<FromHost> {
        loop {
            // A later version's frame may not parse.
            if let Ok(frame) = serde_json::from_str(&self.lines.next().await?.ok()?) {
                return Some(frame);
            }
        }
    }
}
