//! Carries connections to another machine's sockets over one pipe: ssh's, or Nomad's `alloc exec`.
//!
//! The far end, [`serve`], writes a greeting and then speaks yamux. Each stream opens with a
//! [`Target`] and the answer to it, a line each. After that the relay reads nothing that it carries.

mod link;
mod mux;
mod serve;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub use self::link::Link;
pub use self::serve::serve;

/// Whatever comes before it, such as what a login script prints, is passed over.
const GREETING: &[u8] = b"inspan-relay 1\n";
const LINE_BYTES: usize = 64 << 10;
/// A network that drops packets ends no connection, so the near end keeps asking.
const PULSE: Duration = Duration::from_secs(3);

/// What a stream leads to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The relay itself, which says back whatever it is told.
    Echo,
    Daemon {
        may_start: bool,
    },
    Host {
        socket: PathBuf,
    },
    Keeper,
}

/// Up to and with a newline. It reads no further, as what follows is another's.
async fn read_line(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    while !line.ends_with(b"\n") && line.len() < LINE_BYTES {
        line.push(from.read_u8().await?);
    }
    Ok(line)
}

async fn receive<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_line(from).await?)?)
}

async fn send(to: &mut (impl AsyncWrite + Unpin), what: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(what)? + "\n").as_bytes()).await
}

/// Copies both ways until both ends are done, or either breaks.
pub async fn splice(
    mut one: impl AsyncRead + AsyncWrite + Unpin,
    mut other: impl AsyncRead + AsyncWrite + Unpin,
) {
    const PIECE_BYTES: usize = 32 << 10;
    let _ =
        tokio::io::copy_bidirectional_with_sizes(&mut one, &mut other, PIECE_BYTES, PIECE_BYTES)
            .await;
}

#[cfg(test)]
mod tests {
    use inspan_core::Refusal;
    use tokio::net::UnixStream;

    use super::*;

    #[tokio::test]
    async fn streams_cross_whole_and_apart_and_end_with_their_link() {
        let (near, mut far) = tokio::io::duplex(4 << 10);
        far.write_all(b"Welcome to this machine\n").await.unwrap();
        let refusal = Refusal::failure("no", "none");
        let relay = tokio::spawn(serve(far, None, move |_| {
            std::future::ready(Err::<UnixStream, _>(refusal.clone()))
        }));
        let link = Link::open(near, drop).await.unwrap();
        assert_eq!(link.dial(&Target::Keeper).await.unwrap().unwrap_err().message, "no");

        // One that nobody reads holds up no other.
        let mut stuck = link.dial(&Target::Echo).await.unwrap().unwrap();
        tokio::spawn(async move { stuck.write_all(&vec![0; 8 << 20]).await });
        let sent: Vec<u8> = (0..3_000_000_u32).map(|n| (n % 251) as u8).collect();
        let mut echo = link.dial(&Target::Echo).await.unwrap().unwrap();
        let ((mut reader, mut writer), mut heard) = (echo.split(), Vec::new());
        let write = async { writer.write_all(&sent).await.and(writer.shutdown().await) };
        tokio::try_join!(write, reader.read_to_end(&mut heard)).unwrap();
        assert!(heard == sent);

        let mut open = link.dial(&Target::Echo).await.unwrap().unwrap();
        relay.abort();
        link.broken().await;
        assert_eq!(open.read(&mut [0]).await.unwrap(), 0);
    }
}
