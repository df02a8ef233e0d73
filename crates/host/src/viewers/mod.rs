//! The host's socket. No viewer, however slow or broken, holds up the run.

mod attached_terminal;
mod connection;
mod output_queue;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use inspan_protocol::host::{self, FromHost, HostSnapshot, ToHost, ViewerRole};
use inspan_sys::process;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use self::attached_terminal::TerminalOutput;
use self::connection::Connection;
use self::output_queue::OutputQueue;
use crate::journal::{Journal, Line};
use crate::nonblocking_io::SocketReader;

const DELTA_WINDOW: Duration = Duration::from_millis(50);
const PARTIAL_BYTES: usize = 256 << 10;
/// How long viewers get to read the last frames.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ViewerId(pub(crate) u64);

/// What a connection asks of the host.
pub(crate) enum ViewerRequest {
    Join(NewViewer),
    /// A frame that the viewer's role allows. A dropped connection is also reported as `Bye`.
    Frame(ViewerId, ToHost),
    /// A terminal was attached, or has caught up after skipping output.
    Paint(ViewerId, Arc<TerminalOutput>),
}

pub(crate) struct NewViewer {
    id: ViewerId,
    role: ViewerRole,
    from: Option<u64>,
    viewer: Viewer,
}

struct Viewer {
    outbox: OutputQueue,
    lifecycle_only: bool,
    /// Where the run's terminal is shown, in place of `screen` frames.
    display: Option<Arc<TerminalOutput>>,
}

pub(crate) struct Viewers {
    listener: UnixListener,
    last_id: u64,
    sender: mpsc::Sender<ViewerRequest>,
    requests: mpsc::Receiver<ViewerRequest>,
    joined: BTreeMap<ViewerId, Viewer>,
    writers: JoinSet<()>,
    /// The part of the streaming reply that has been sent so far.
    partial: String,
    unsent: Option<(Instant, String)>,
}

impl Viewers {
    pub(crate) fn listen(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (sender, requests) = mpsc::channel(4);
        Ok(Self {
            listener: UnixListener::from_std(listener)?,
            last_id: 0,
            sender,
            requests,
            joined: BTreeMap::new(),
            writers: JoinSet::new(),
            partial: String::new(),
            unsent: None,
        })
    }

    pub(crate) async fn next_request(&mut self) -> ViewerRequest {
        loop {
            tokio::select! {
                Some(request) = self.requests.recv() => return request,
                Ok((stream, _)) = self.listener.accept() => {
                    // On failure the viewer just sees its connection close.
                    let _ = self.accept(stream);
                }
                Some(_) = self.writers.join_next() => {
                    self.joined.retain(|_, viewer| !viewer.outbox.is_done());
                }
            }
        }
    }

    fn accept(&mut self, stream: UnixStream) -> io::Result<()> {
        self.last_id += 1;
        let peer = stream.peer_cred().ok().and_then(|peer| peer.pid()).unwrap_or(0).unsigned_abs();
        let is_inside = process::lineage(peer).any(|ancestor| ancestor.pid == std::process::id());
        let stream = stream.into_std()?;
        let reader = SocketReader::new(stream.try_clone()?)?;
        let (outbox, writer) = OutputQueue::new(stream);
        self.writers.spawn(writer);
        let connection =
            Connection::new(ViewerId(self.last_id), is_inside, outbox, self.sender.clone());
        tokio::spawn(connection.serve(reader));
        Ok(())
    }

    pub(crate) fn welcome(
        &mut self,
        new_viewer: NewViewer,
        journal: &Journal,
        snapshot: HostSnapshot,
    ) {
        let NewViewer { id, role, from, viewer } = new_viewer;
        viewer.outbox.send(&FromHost::Welcome { role, seq: journal.seq(), snapshot });
        let (backlog, unwritten) = journal.since(from.unwrap_or(journal.seq()));
        viewer.outbox.replay(backlog, viewer.lifecycle_only);
        for line in unwritten {
            viewer.offer(&line.text, line.is_lifecycle);
        }
        self.joined.insert(id, viewer);
    }

    pub(crate) fn publish(&mut self, line: &Line) {
        self.flush_deltas();
        self.partial.clear();
        self.joined.retain(|_, viewer| viewer.offer(&line.text, line.is_lifecycle));
    }

    pub(crate) fn send(&self, to: &[ViewerId], frame: &FromHost) {
        for viewer in to.iter().filter_map(|id| self.joined.get(id)) {
            viewer.outbox.send(frame);
        }
    }

    pub(crate) fn partial(&self) -> &str {
        &self.partial
    }

    pub(crate) fn delta(&mut self, text: &str) {
        self.unsent.get_or_insert_with(|| (Instant::now() + DELTA_WINDOW, String::new())).1 += text;
    }

    pub(crate) fn deltas_due(&self) -> Option<Instant> {
        self.unsent.as_ref().map(|(due, _)| *due)
    }

    pub(crate) fn flush_deltas(&mut self) {
        let Some((_, text)) = self.unsent.take() else { return };
        if self.partial.len() < PARTIAL_BYTES {
            self.partial += &text;
        }
        let line = host::line(&FromHost::Delta { text }).into();
        self.joined.retain(|_, viewer| viewer.offer(&line, false));
    }

    pub(crate) fn show_on(&mut self, id: ViewerId, display: Arc<TerminalOutput>) {
        if let Some(viewer) = self.joined.get_mut(&id) {
            viewer.display = Some(display);
        }
    }

    /// Repaints each attached terminal that needs it.
    pub(crate) fn paint(&self, painting: impl Fn() -> String) {
        for Viewer { outbox, display, .. } in self.joined.values() {
            if let Some(display) = display
                && display.needs_paint()
                && display.paint(painting())
            {
                outbox.flush(display);
            }
        }
    }

    /// Sends the run's terminal output to the viewers.
    pub(crate) fn show(&mut self, data: &str) {
        let line = LazyCell::new(|| host::line(&FromHost::Screen { data: data.into() }).into());
        self.joined.retain(|_, viewer| {
            let Some(display) = &viewer.display else {
                return viewer.lifecycle_only || viewer.outbox.push(Arc::clone(&line));
            };
            if display.add(data) {
                viewer.outbox.flush(display);
            }
            true
        });
    }

    pub(crate) async fn close(mut self) {
        for viewer in self.joined.values() {
            viewer.outbox.close();
        }
        let written = async {
            while self.joined.values().any(|viewer| !viewer.outbox.is_done()) {
                self.writers.join_next().await;
            }
        };
        let _ = timeout(CLOSE_TIMEOUT, written).await;
    }
}

impl NewViewer {
    pub(crate) fn wants_all(&self) -> bool {
        !self.viewer.lifecycle_only
    }
}

impl Viewer {
    /// Returns false if the viewer is gone or too far behind.
    fn offer(&self, line: &Arc<str>, is_lifecycle: bool) -> bool {
        self.lifecycle_only && !is_lifecycle || self.outbox.push(Arc::clone(line))
    }
}
