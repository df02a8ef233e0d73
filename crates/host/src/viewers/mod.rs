//! The host's socket. No viewer, however slow or broken, holds up the run.

mod gate;
mod loan;
mod outbox;

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use inspan_protocol::host::{self, FromHost, Role, Snapshot, ToHost};
use inspan_sys::process;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use self::gate::Gate;
use self::loan::Display;
use self::outbox::Outbox;
use crate::journal::{Journal, Line};
use crate::wire::Inlet;

const DELTA_WINDOW: Duration = Duration::from_millis(50);
const PARTIAL_BYTES: usize = 256 << 10;
/// For viewers to take the last frames.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ViewerId(pub(crate) u64);

/// What a connection asks of the host.
pub(crate) enum Call {
    Join(Joiner),
    /// One that its sender may send. `Bye` also stands for a dropped connection.
    Frame(ViewerId, ToHost),
    /// A terminal has been lent, or has caught up after it skipped some output.
    Paint(ViewerId, Arc<Display>),
}

pub(crate) struct Joiner {
    id: ViewerId,
    role: Role,
    from: Option<u64>,
    viewer: Viewer,
}

struct Viewer {
    outbox: Outbox,
    lifecycle_only: bool,
    /// Where the run's terminal is shown, in place of `screen` frames.
    display: Option<Arc<Display>>,
}

pub(crate) struct Viewers {
    listener: UnixListener,
    last_id: u64,
    calls: (mpsc::Sender<Call>, mpsc::Receiver<Call>),
    joined: BTreeMap<ViewerId, Viewer>,
    writers: JoinSet<()>,
    /// The text that is being written, as far as it has been sent.
    partial: String,
    unsent: Option<(Instant, String)>,
}

impl Viewers {
    pub(crate) fn listen(listener: std::os::unix::net::UnixListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener: UnixListener::from_std(listener)?,
            last_id: 0,
            calls: mpsc::channel(4),
            joined: BTreeMap::new(),
            writers: JoinSet::new(),
            partial: String::new(),
            unsent: None,
        })
    }

    pub(crate) async fn next_call(&mut self) -> Call {
        loop {
            tokio::select! {
                Some(call) = self.calls.1.recv() => return call,
                // One that cannot be served finds its connection closed.
                Ok((stream, _)) = self.listener.accept() => drop(self.accept(stream)),
                Some(_) = self.writers.join_next() => {
                    self.joined.retain(|_, viewer| !viewer.outbox.is_done());
                }
            }
        }
    }

    fn accept(&mut self, stream: UnixStream) -> io::Result<()> {
        self.last_id += 1;
        let peer = stream.peer_cred().ok().and_then(|peer| peer.pid()).unwrap_or(0).unsigned_abs();
        let is_inside = process::lineage(peer).any(|it| it.pid == std::process::id());
        let stream = stream.into_std()?;
        let reader = Inlet::new(stream.try_clone()?)?;
        let (outbox, writer) = Outbox::new(stream);
        self.writers.spawn(writer);
        let (id, calls) = (ViewerId(self.last_id), self.calls.0.clone());
        tokio::spawn(Gate::new(id, is_inside, outbox, calls).serve(reader));
        Ok(())
    }

    pub(crate) fn welcome(&mut self, joiner: Joiner, journal: &Journal, snapshot: Snapshot) {
        let Joiner { id, role, from, viewer } = joiner;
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

    pub(crate) fn show_on(&mut self, id: ViewerId, display: Arc<Display>) {
        if let Some(viewer) = self.joined.get_mut(&id) {
            viewer.display = Some(display);
        }
    }

    /// Paints each lent terminal that needs it.
    pub(crate) fn paint(&self, painting: impl Fn() -> String) {
        for Viewer { outbox, display, .. } in self.joined.values() {
            if let Some(display) = display.as_ref().filter(|it| it.needs_paint())
                && display.paint(painting())
            {
                outbox.flush(display);
            }
        }
    }

    /// A terminal's output.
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
        self.joined.values().for_each(|viewer| viewer.outbox.close());
        let written = async {
            while self.joined.values().any(|viewer| !viewer.outbox.is_done()) {
                self.writers.join_next().await;
            }
        };
        let _ = timeout(FAREWELL, written).await;
    }
}

impl Joiner {
    pub(crate) fn wants_all(&self) -> bool {
        !self.viewer.lifecycle_only
    }
}

impl Viewer {
    /// Whether it is still to be served.
    fn offer(&self, line: &Arc<str>, is_lifecycle: bool) -> bool {
        self.lifecycle_only && !is_lifecycle || self.outbox.push(Arc::clone(line))
    }
}
