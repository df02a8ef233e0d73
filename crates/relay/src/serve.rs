//! The far end.

use std::io;
use std::sync::Arc;

use inspan_core::Refusal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;
use yamux::Mode;

use crate::mux::{Mux, Stream};
use crate::{GREETING, PULSE, Target, receive, send, splice};

/// So many missed, and the near end is taken to have gone.
const MISSED_PULSES: u32 = 10;

/// Joins each stream to what `connect` gives for its target, and carries each connection to
/// `listener` back. Returns once the pipe has ended or gone silent.
pub async fn serve<F>(
    mut pipe: impl AsyncRead + AsyncWrite + Unpin,
    listener: Option<UnixListener>,
    connect: impl Fn(Target) -> F + Send + Sync + 'static,
) -> io::Result<()>
where
    F: Future<Output = Result<UnixStream, Refusal>> + Send,
{
    pipe.write_all(GREETING).await?;
    pipe.flush().await?;
    let (mut mux, opener) = Mux::new(pipe, Mode::Server);
    let (connect, heard) = (Arc::new(connect), Arc::new(Notify::new()));
    let mut silence = std::pin::pin!(async {
        while timeout(PULSE * MISSED_PULSES, heard.notified()).await.is_ok() {}
    });
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            stream = mux.next() => {
                let Some(stream) = stream else { return Ok(()) };
                let (connect, heard) = (Arc::clone(&connect), Arc::clone(&heard));
                streams.spawn(async move { answer(stream, &*connect, &heard).await });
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

async fn answer<F>(
    mut stream: Stream,
    connect: &impl Fn(Target) -> F,
    heard: &Notify,
) -> io::Result<()>
where
    F: Future<Output = Result<UnixStream, Refusal>>,
{
    let socket = match receive(&mut stream).await? {
        Target::Echo => return echo(stream, heard).await,
        target => connect(target).await,
    };
    send(&mut stream, &socket.as_ref().map(drop)).await?;
    match socket {
        Ok(socket) => splice(stream, socket).await,
        Err(_) => stream.shutdown().await?,
    }
    Ok(())
}

async fn echo(mut stream: Stream, heard: &Notify) -> io::Result<()> {
    send(&mut stream, &Ok::<(), Refusal>(())).await?;
    let mut piece = [0; 4 << 10];
    while let length @ 1.. = stream.read(&mut piece).await? {
        heard.notify_one();
        stream.write_all(&piece[..length]).await?;
    }
    stream.shutdown().await
}
