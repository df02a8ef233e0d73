//! The near end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::Refusal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use yamux::Mode;

use crate::mux::{Mux, Opener, Stream};
use crate::{GREETING, PULSE, Target, read_line, receive, send, splice};

/// For a pulse to come back.
const PATIENCE: Duration = Duration::from_secs(10);

/// It ends, with all its streams, when the last copy of it is dropped.
#[derive(Clone)]
pub struct Link {
    opener: Opener,
    end: CancellationToken,
    _holder: Arc<DropGuard>,
}

impl Link {
    /// `called` is given each connection that is made at the far end's own socket.
    pub async fn open(
        mut pipe: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        mut called: impl FnMut(UnixStream) + Send + 'static,
    ) -> io::Result<Self> {
        while !read_line(&mut pipe).await?.ends_with(GREETING) {}
        let (mut mux, opener) = Mux::new(pipe, Mode::Client);
        let end = CancellationToken::new();
        let ending = end.clone();
        let pulse = pulse(opener.clone());
        tokio::spawn(async move {
            let drive = async {
                while let Some(stream) = mux.next().await {
                    local_end(stream, &ending).into_iter().for_each(&mut called);
                }
            };
            tokio::select! { () = drive => {}, _ = pulse => {}, () = ending.cancelled() => {} }
            ending.cancel();
        });
        Ok(Self { opener, _holder: Arc::new(end.clone().drop_guard()), end })
    }

    /// The outer error is the link's, and the inner one the far end's.
    pub async fn dial(&self, target: &Target) -> io::Result<Result<UnixStream, Refusal>> {
        let dialled = self.end.run_until_cancelled(dial(self.opener.clone(), target)).await;
        match dialled.ok_or(io::ErrorKind::ConnectionAborted)?? {
            Ok(stream) => local_end(stream, &self.end).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    pub async fn broken(&self) {
        self.end.cancelled().await;
    }

    pub fn close(&self) {
        self.end.cancel();
    }

    pub fn is_broken(&self) -> bool {
        self.end.is_cancelled()
    }
}

async fn dial(opener: Opener, target: &Target) -> io::Result<Result<Stream, Refusal>> {
    let mut stream = opener.open().await?;
    send(&mut stream, target).await?;
    Ok(receive::<Result<(), Refusal>>(&mut stream).await?.map(|()| stream))
}

/// A socket that stands for a stream, so that its user need not know how far away its peer is.
fn local_end(stream: Stream, end: &CancellationToken) -> io::Result<UnixStream> {
    let (theirs, ours) = UnixStream::pair()?;
    tokio::spawn(end.clone().run_until_cancelled_owned(splice(stream, ours)));
    Ok(theirs)
}

/// Returns once the far end has stopped answering.
async fn pulse(opener: Opener) -> io::Result<()> {
    let mut echo =
        timeout(PATIENCE, dial(opener, &Target::Echo)).await??.map_err(io::Error::other)?;
    loop {
        sleep(PULSE).await;
        timeout(PATIENCE, async { echo.write_u8(0).await.and(echo.read_u8().await) }).await??;
    }
}
