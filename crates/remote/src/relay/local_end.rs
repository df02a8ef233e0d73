//! The local end of the relay.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::UserError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use yamux::Mode;

use crate::relay::mux::{Mux, Stream, StreamOpener};
use crate::relay::protocol::{
    GREETING, HEARTBEAT_INTERVAL, StreamTarget, read_line, receive, send, splice,
};

const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);

/// Closes, with all its streams, when its last clone is dropped.
#[derive(Clone)]
pub struct RelayConnection {
    opener: StreamOpener,
    closed: CancellationToken,
    _close_on_drop: Arc<DropGuard>,
}

impl RelayConnection {
    /// `on_incoming` gets each connection that is made to the remote end's listener.
    pub async fn open(
        mut pipe: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        mut on_incoming: impl FnMut(UnixStream) + Send + 'static,
    ) -> io::Result<Self> {
        while !read_line(&mut pipe).await?.ends_with(GREETING) {}
        let (mut mux, opener) = Mux::new(pipe, Mode::Client);
        let closed = CancellationToken::new();
        let closing = closed.clone();
        let heartbeat = heartbeat(opener.clone());
        tokio::spawn(async move {
            let drive = async {
                while let Some(stream) = mux.next().await {
                    if let Ok(socket) = local_socket(stream, &closing) {
                        on_incoming(socket);
                    }
                }
            };
            tokio::select! { () = drive => {}, _ = heartbeat => {}, () = closing.cancelled() => {} }
            closing.cancel();
        });
        Ok(Self { opener, _close_on_drop: Arc::new(closed.clone().drop_guard()), closed })
    }

    /// The outer error is the link's, and the inner one is the remote end's.
    pub async fn dial(&self, target: &StreamTarget) -> io::Result<Result<UnixStream, UserError>> {
        let dialled = self.closed.run_until_cancelled(dial(self.opener.clone(), target)).await;
        match dialled.ok_or(io::ErrorKind::ConnectionAborted)?? {
            Ok(stream) => local_socket(stream, &self.closed).map(Ok),
            Err(error) => Ok(Err(error)),
        }
    }

    pub async fn broken(&self) {
        self.closed.cancelled().await;
    }

    pub fn close(&self) {
        self.closed.cancel();
    }

    pub fn is_broken(&self) -> bool {
        self.closed.is_cancelled()
    }
}

async fn dial(
    opener: StreamOpener,
    target: &StreamTarget,
) -> io::Result<Result<Stream, UserError>> {
    let mut stream = opener.open().await?;
    send(&mut stream, target).await?;
    Ok(receive::<Result<(), UserError>>(&mut stream).await?.map(|()| stream))
}

/// Wraps a stream in a Unix socket, so that callers treat local and remote peers alike.
fn local_socket(stream: Stream, closed: &CancellationToken) -> io::Result<UnixStream> {
    let (theirs, ours) = UnixStream::pair()?;
    tokio::spawn(closed.clone().run_until_cancelled_owned(splice(stream, ours)));
    Ok(theirs)
}

/// Returns once the remote end has stopped answering.
async fn heartbeat(opener: StreamOpener) -> io::Result<()> {
    let mut echo = timeout(HEARTBEAT_TIMEOUT, dial(opener, &StreamTarget::Echo))
        .await??
        .map_err(io::Error::other)?;
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        timeout(HEARTBEAT_TIMEOUT, async { echo.write_u8(0).await.and(echo.read_u8().await) })
            .await??;
    }
}
