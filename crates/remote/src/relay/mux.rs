//! Many streams over one pipe.

use std::future::poll_fn;
use std::io;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use yamux::{Config, Connection, Mode};

pub(crate) type Stream = Compat<yamux::Stream>;

/// For all streams together. It limits each to its initial 256 KiB, so that a heartbeat never waits
/// long behind a large transfer.
const WINDOW_BYTES: usize = 32 << 20;
const MAX_STREAMS: usize = 128;

pub(crate) struct Mux<T> {
    connection: Connection<Compat<T>>,
    /// Requests for a new stream, each with where to send it.
    requests: mpsc::UnboundedReceiver<oneshot::Sender<Stream>>,
    /// The request that is waiting for the connection to have room.
    pending: Option<oneshot::Sender<Stream>>,
}

#[derive(Clone)]
pub(crate) struct StreamOpener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl<T: AsyncRead + AsyncWrite + Unpin> Mux<T> {
    pub(crate) fn new(pipe: T, mode: Mode) -> (Self, StreamOpener) {
        let mut config = Config::default();
        config
            .set_max_num_streams(MAX_STREAMS)
            .set_max_connection_receive_window(Some(WINDOW_BYTES));
        let connection = Connection::new(pipe.compat(), config, mode);
        let (opener, requests) = mpsc::unbounded_channel();
        (Self { connection, requests, pending: None }, StreamOpener(opener))
    }

    /// The next stream that the other end opens, or `None` once the pipe has closed. All streams
    /// make progress only while this is awaited. Cancelling it loses nothing.
    pub(crate) async fn next(&mut self) -> Option<Stream> {
        poll_fn(|cx| {
            loop {
                if self.pending.is_none()
                    && let Poll::Ready(request) = self.requests.poll_recv(cx)
                {
                    self.pending = request;
                }
                if self.pending.is_none() {
                    break;
                }
                let Poll::Ready(opened) = self.connection.poll_new_outbound(cx) else { break };
                // Dropping a request reports the failure to its sender.
                if let (Some(request), Ok(stream)) = (self.pending.take(), opened) {
                    let _ = request.send(stream.compat());
                }
            }
            self.connection.poll_next_inbound(cx).map(|stream| Some(stream?.ok()?.compat()))
        })
        .await
    }
}

impl StreamOpener {
    /// The other end sees the stream once something is written to it.
    pub(crate) async fn open(&self) -> io::Result<Stream> {
        let (request, stream) = oneshot::channel();
        let _ = self.0.send(request);
        stream.await.map_err(|_| io::ErrorKind::ConnectionAborted.into())
    }
}
