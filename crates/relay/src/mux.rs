//! Many streams over one pipe.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, Mode};

pub(crate) type Stream = Compat<yamux::Stream>;

/// For all streams together, which leaves each its first 256 KiB and no more: a pulse must not wait
/// long behind a transfer.
const WINDOW_BYTES: usize = 32 << 20;
const STREAMS: usize = 128;

pub(crate) struct Mux<T> {
    connection: Connection<Compat<T>>,
    /// Each is for a new stream, and says where to send it.
    wishes: mpsc::UnboundedReceiver<oneshot::Sender<Stream>>,
    /// One that waits for the connection to have room.
    wish: Option<oneshot::Sender<Stream>>,
}

#[derive(Clone)]
pub(crate) struct Opener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl<T: AsyncRead + AsyncWrite + Unpin> Mux<T> {
    pub(crate) fn new(pipe: T, mode: Mode) -> (Self, Opener) {
        let mut config = Config::default();
        config.set_max_num_streams(STREAMS).set_max_connection_receive_window(Some(WINDOW_BYTES));
        let connection = Connection::new(pipe.compat(), config, mode);
        let (opener, wishes) = mpsc::unbounded_channel();
        (Self { connection, wishes, wish: None }, Opener(opener))
    }

    /// The next stream that the other end opens; `None` once the pipe has ended. No stream moves
    /// unless this is being awaited. It loses nothing if it is cancelled.
    pub(crate) async fn next(&mut self) -> Option<Stream> {
        poll_fn(|cx| {
            loop {
                if self.wish.is_none()
                    && let Poll::Ready(wish) = self.wishes.poll_recv(cx)
                {
                    self.wish = wish;
                }
                if self.wish.is_none() {
                    break;
                }
                let Poll::Ready(opened) = self.connection.poll_new_outbound(cx) else { break };
                // A wish that is dropped tells its maker of the failure.
                if let (Some(wish), Ok(stream)) = (self.wish.take(), opened) {
                    let _ = wish.send(stream.compat());
                }
            }
            self.connection.poll_next_inbound(cx).map(|stream| Some(stream?.ok()?.compat()))
        })
        .await
    }
}

impl Opener {
    /// The other end hears of it once something is written to it.
    pub(crate) async fn open(&self) -> io::Result<Stream> {
        let (wish, stream) = oneshot::channel();
        let _ = self.0.send(wish);
        stream.await.map_err(|_| io::ErrorKind::ConnectionAborted.into())
    }
}
