//! The other end of a host's socket.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use inspan_protocol::host::{self, FRAME_BYTES, FromHost, Snapshot, ToHost};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec};

/// A host that takes longer than this to answer or to read counts as out of reach.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Connection {
    lines: FramedRead<UnixStream, LinesCodec>,
}

impl Connection {
    /// Returns it with the number of the host's last entry, and its snapshot.
    pub async fn open(socket: &Path, hello: &ToHost) -> io::Result<(Self, u64, Snapshot)> {
        Self::over(UnixStream::connect(socket).await?, hello).await
    }

    pub async fn over(stream: UnixStream, hello: &ToHost) -> io::Result<(Self, u64, Snapshot)> {
        let lines = FramedRead::new(stream, LinesCodec::new_with_max_length(2 * FRAME_BYTES));
        let mut connection = Self { lines };
        connection.send(hello).await?;
        match timeout(PATIENCE, connection.next()).await? {
            Some(FromHost::Welcome { seq, snapshot, .. }) => Ok((connection, seq, snapshot)),
            _ => Err(io::ErrorKind::ConnectionAborted.into()),
        }
    }

    pub async fn send(&mut self, frame: &ToHost) -> io::Result<()> {
        timeout(PATIENCE, self.lines.get_mut().write_all(host::line(frame).as_bytes())).await?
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
