//! The bounded queue of output for one viewer.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use inspan_core::text;
use inspan_protocol::host::{self, ErrorCode, FromHost, LAG_BYTES};
use tokio::sync::mpsc;

use super::attached_terminal::TerminalOutput;
use crate::journal::JournalRange;
use crate::nonblocking_io;

#[derive(Clone)]
pub(super) struct OutputQueue {
    queue: mpsc::UnboundedSender<OutgoingItem>,
    unsent: Arc<UnsentByteCount>,
}

#[derive(Default)]
struct UnsentByteCount {
    bytes: AtomicUsize,
    has_overflowed: AtomicBool,
}

enum OutgoingItem {
    Line(Arc<str>),
    Flush(Arc<TerminalOutput>),
    Backlog { backlog: JournalRange, lifecycle_only: bool },
    Close,
}

impl OutputQueue {
    /// The future does the writing, until the outbox is closed or the viewer has gone.
    pub(super) fn new(socket: UnixStream) -> (Self, impl Future<Output = ()>) {
        let (queue, queued) = mpsc::unbounded_channel();
        let unsent = Arc::default();
        let outbox = Self { queue, unsent: Arc::clone(&unsent) };
        let writer = async move {
            let _ = write(&socket, queued, &unsent).await;
            let _ = socket.shutdown(Shutdown::Write);
        };
        (outbox, writer)
    }

    /// Returns whether the viewer is keeping up. One that is not gets an error and nothing more.
    pub(super) fn push(&self, line: Arc<str>) -> bool {
        if self.unsent.has_overflowed.load(Relaxed) {
            return false;
        }
        if self.unsent.bytes.fetch_add(line.len(), Relaxed) <= LAG_BYTES {
            return self.enqueue(OutgoingItem::Line(line));
        }
        self.unsent.has_overflowed.store(true, Relaxed);
        let error = user_error(ErrorCode::Lagged, "32 MiB behind; connect again with `from`");
        self.enqueue(OutgoingItem::Line(error));
        self.close();
        false
    }

    pub(super) fn send(&self, frame: &FromHost) {
        self.push(host::line(frame).into());
    }

    pub(super) fn refuse(&self, code: ErrorCode, message: &str) {
        self.push(user_error(code, message));
    }

    /// The backlog is read from the journal as the viewer consumes it, so it does not count as lag.
    pub(super) fn replay(&self, backlog: JournalRange, lifecycle_only: bool) {
        self.enqueue(OutgoingItem::Backlog { backlog, lifecycle_only });
    }

    /// An attached terminal is written in order with the frames, so it has all output before the
    /// connection ends.
    pub(super) fn flush(&self, display: &Arc<TerminalOutput>) {
        self.enqueue(OutgoingItem::Flush(Arc::clone(display)));
    }

    /// Closes the connection after what is already queued.
    pub(super) fn close(&self) {
        self.enqueue(OutgoingItem::Close);
    }

    pub(super) fn is_done(&self) -> bool {
        self.queue.is_closed()
    }

    fn enqueue(&self, outgoing: OutgoingItem) -> bool {
        self.queue.send(outgoing).is_ok()
    }
}

fn user_error(code: ErrorCode, message: &str) -> Arc<str> {
    eprintln!("host {}: refused a viewer: {}", std::process::id(), text::one_line(message));
    host::line(&FromHost::Error { code, message: message.to_owned() }).into()
}

async fn write(
    socket: &UnixStream,
    mut queued: mpsc::UnboundedReceiver<OutgoingItem>,
    unsent: &UnsentByteCount,
) -> io::Result<()> {
    while let Some(outgoing) = queued.recv().await {
        match outgoing {
            OutgoingItem::Line(line) => {
                nonblocking_io::write(socket, line.as_bytes()).await?;
                unsent.bytes.fetch_sub(line.len(), Relaxed);
            }
            OutgoingItem::Flush(display) => display.flush().await,
            OutgoingItem::Backlog { backlog, lifecycle_only } => {
                for entry in backlog.entries() {
                    let entry = entry?;
                    if !lifecycle_only || entry.event.is_lifecycle() {
                        nonblocking_io::write(socket, host::line(&entry).as_bytes()).await?;
                    }
                }
            }
            OutgoingItem::Close => break,
        }
    }
    Ok(())
}
