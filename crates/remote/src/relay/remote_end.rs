//! The remote end of the relay.

use std::io;
use std::sync::Arc;

use inspan_core::UserError;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;
use yamux::Mode;

use crate::relay::mux::{Mux, Stream};
use crate::relay::protocol::{GREETING, HEARTBEAT_INTERVAL, StreamTarget, receive, send, splice};

/// After this many, the local end is assumed to be gone.
const MAX_MISSED_HEARTBEATS: u32 = 10;

/// Joins each stream to the socket that `connect` returns for its target, and forwards connections
/// to `listener` to the local end. Returns once the pipe has closed or the heartbeats have stopped.
pub async fn serve<F>(
    mut pipe: impl AsyncRead + AsyncWrite + Unpin,
    listener: Option<UnixListener>,
    connect: impl Fn(StreamTarget) -> F + Send + Sync + 'static,
) -> io::Result<()>
where
    F: Future<Output = Result<UnixStream, UserError>> + Send,
{
    pipe.write_all(GREETING).await?;
    pipe.flush().await?;
    let (mut mux, opener) = Mux::new(pipe, Mode::Server);
    let connect = Arc::new(connect);
    let heartbeats = Arc::new(Notify::new());
    let mut silence = std::pin::pin!(async {
        while timeout(HEARTBEAT_INTERVAL * MAX_MISSED_HEARTBEATS, heartbeats.notified())
            .await
            .is_ok()
        {}
    });
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            stream = mux.next() => {
                let Some(stream) = stream else { return Ok(()) };
                let connect = Arc::clone(&connect);
                let heartbeats = Arc::clone(&heartbeats);
                streams.spawn(async move { handle_stream(stream, &*connect, &heartbeats).await });
            }
            Some(Ok((caller, _))) = async { Some(listener.as_ref()?.accept().await) } => {
                let opener = opener.clone();
                streams.spawn(async move {
                    splice(opener.open().await?, caller).await;
                    Ok(())
                });
            }
            Some(_) = streams.join_next() => {}
            () = &mut silence => return Ok(()),
        }
    }
}

async fn handle_stream<F>(
    mut stream: Stream,
    connect: &impl Fn(StreamTarget) -> F,
    heartbeats: &Notify,
) -> io::Result<()>
where
    F: Future<Output = Result<UnixStream, UserError>>,
{
    let socket = match receive(&mut stream).await? {
        StreamTarget::Echo => return echo(stream, heartbeats).await,
        target => connect(target).await,
    };
    send(&mut stream, &socket.as_ref().map(|_| ())).await?;
    match socket {
        Ok(socket) => splice(stream, socket).await,
        Err(_) => stream.shutdown().await?,
    }
    Ok(())
}

async fn echo(mut stream: Stream, heartbeats: &Notify) -> io::Result<()> {
    send(&mut stream, &Ok::<(), UserError>(())).await?;
    let mut buffer = [0; 4 << 10];
    while let length @ 1.. = stream.read(&mut buffer).await? {
        heartbeats.notify_one();
        stream.write_all(&buffer[..length]).await?;
    }
    stream.shutdown().await
}
