//! What both ends of the relay write and read.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Anything before it, such as the output of a login script, is skipped.
pub(crate) const GREETING: &[u8] = b"inspan-relay 1\n";
const MAX_LINE_BYTES: usize = 64 << 10;
/// A network that drops packets closes no connection, so the local end sends heartbeats.
pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(3);

/// What a stream connects to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamTarget {
    /// The relay itself, which echoes what it receives.
    Echo,
    Daemon {
        may_start: bool,
    },
    Host {
        socket: PathBuf,
    },
    WorkerAgent,
}

/// Includes the newline. It reads byte by byte, so that what follows stays in the stream.
pub(crate) async fn read_line(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") && line.len() < MAX_LINE_BYTES {
        line.push(from.read_u8().await?);
    }
    Ok(line)
}

pub(crate) async fn receive<T: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_line(from).await?)?)
}

pub(crate) async fn send(
    to: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

/// Copies both ways until both ends are done, or either breaks.
pub async fn splice(
    mut one: impl AsyncRead + AsyncWrite + Unpin,
    mut other: impl AsyncRead + AsyncWrite + Unpin,
) {
    const BUFFER_BYTES: usize = 32 << 10;
    let _ =
        tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER_BYTES, BUFFER_BYTES)
            .await;
}
