//! The host's socket. No viewer, however slow or broken, holds up the run.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use inspan_core::text;
use inspan_protocol::host::{
    self, ErrorCode, FRAME_BYTES, FromHost, LAG_BYTES, Role, Snapshot, ToHost,
};
use inspan_sys::process;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};

use crate::journal::{Backlog, Journal, Line};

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
}

/// What waits to be written to one connection.
#[derive(Clone)]
struct Outbox {
    queue: mpsc::UnboundedSender<Outgoing>,
    bytes: Arc<AtomicUsize>,
}

enum Outgoing {
    Line(Arc<str>),
    Backlog { backlog: Backlog, lifecycle_only: bool },
    Close,
}

pub(crate) struct Viewers {
    listener: UnixListener,
    last_id: u64,
    calls: (mpsc::Sender<Call>, mpsc::Receiver<Call>),
    joined: BTreeMap<ViewerId, Viewer>,
    writers: JoinSet<io::Result<()>>,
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
                Ok((stream, _)) = self.listener.accept() => self.accept(stream),
                Some(_) = self.writers.join_next() => {
                    self.joined.retain(|_, viewer| !viewer.outbox.queue.is_closed());
                }
            }
        }
    }

    fn accept(&mut self, stream: UnixStream) {
        self.last_id += 1;
        // The run's own processes may watch, but not answer their own asks.
        let peer = stream.peer_cred().ok().and_then(|peer| peer.pid()).unwrap_or(0).unsigned_abs();
        let is_inside = process::lineage(peer).any(|it| it.pid == std::process::id());
        let (reader, writer) = stream.into_split();
        let (queue, queued) = mpsc::unbounded_channel();
        let outbox = Outbox { queue, bytes: Arc::default() };
        self.writers.spawn(write(writer, queued, Arc::clone(&outbox.bytes)));

        let (id, calls) = (ViewerId(self.last_id), self.calls.0.clone());
        tokio::spawn(async move {
            let mut lines = FramedRead::new(reader, LinesCodec::new_with_max_length(FRAME_BYTES));
            let mut joined_as = None;
            while let Some(line) = lines.next().await {
                let line = match line {
                    Ok(line) => line,
                    Err(LinesCodecError::MaxLineLengthExceeded) => {
                        outbox.refuse(ErrorCode::FrameOverflow, "a frame is over 24 MiB");
                        break;
                    }
                    Err(LinesCodecError::Io(error))
                        if error.kind() != io::ErrorKind::InvalidData =>
                    {
                        break;
                    }
                    Err(error) => {
                        outbox.refuse(ErrorCode::Malformed, &error.to_string());
                        break;
                    }
                };
                let call = match (serde_json::from_str(&line), joined_as) {
                    (Ok(ToHost::Bye), _) => break,
                    (Ok(ToHost::Hello { role, from, lifecycle_only }), None) => {
                        let role = *joined_as.insert(if is_inside { Role::Observer } else { role });
                        let viewer = Viewer { outbox: outbox.clone(), lifecycle_only };
                        Ok(Call::Join(Joiner { id, role, from, viewer }))
                    }
                    (Ok(hook @ ToHost::Hook { .. }), None) if is_inside => {
                        let viewer = Viewer { outbox: outbox.clone(), lifecycle_only: true };
                        let role = *joined_as.insert(Role::Observer);
                        drop(calls.send(Call::Join(Joiner { id, role, from: None, viewer })).await);
                        Ok(Call::Frame(id, hook))
                    }
                    (Ok(frame @ (ToHost::Repaint | ToHost::Look)), Some(_)) => {
                        Ok(Call::Frame(id, frame))
                    }
                    (Ok(ToHost::Hello { .. } | ToHost::Hook { .. }), _) | (Ok(_), None) => {
                        Err((ErrorCode::Malformed, "hello comes first, and once".to_owned()))
                    }
                    (Ok(frame), Some(Role::Controller)) => Ok(Call::Frame(id, frame)),
                    (Ok(_), _) => Err((ErrorCode::ReadOnly, "an observer cannot drive".to_owned())),
                    (Err(error), _) => {
                        Err((ErrorCode::Malformed, text::head(&error.to_string(), 200)))
                    }
                };
                match call {
                    Ok(call) => drop(calls.send(call).await),
                    Err((code, message)) => outbox.refuse(code, &message),
                }
            }
            let _ = outbox.queue.send(Outgoing::Close);
            let _ = calls.send(Call::Frame(id, ToHost::Bye)).await;
        });
    }

    pub(crate) fn welcome(&mut self, joiner: Joiner, journal: &Journal, snapshot: Snapshot) {
        let Joiner { id, role, from, viewer } = joiner;
        let snapshot = Snapshot { partial: self.partial.clone(), ..snapshot };
        viewer
            .outbox
            .push(host::line(&FromHost::Welcome { role, seq: journal.seq(), snapshot }).into());
        let (backlog, unwritten) = journal.since(from.unwrap_or(journal.seq()));
        let _ = viewer
            .outbox
            .queue
            .send(Outgoing::Backlog { backlog, lifecycle_only: viewer.lifecycle_only });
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
            viewer.outbox.push(host::line(frame).into());
        }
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
        self.broadcast(&FromHost::Delta { text });
    }

    /// For what is in no journal.
    pub(crate) fn broadcast(&mut self, frame: &FromHost) {
        let line = host::line(frame).into();
        self.joined.retain(|_, viewer| viewer.offer(&line, false));
    }

    pub(crate) async fn close(mut self) {
        for viewer in self.joined.values() {
            let _ = viewer.outbox.queue.send(Outgoing::Close);
        }
        let written = async {
            while self.joined.values().any(|viewer| !viewer.outbox.queue.is_closed()) {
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

impl Outbox {
    /// Whether the viewer is keeping up. One that is not is told so, and gets nothing more.
    fn push(&self, line: Arc<str>) -> bool {
        let behind = self.bytes.fetch_add(line.len(), Ordering::Relaxed);
        if behind <= LAG_BYTES {
            return self.queue.send(Outgoing::Line(line)).is_ok();
        }
        if self.bytes.swap(usize::MAX / 2, Ordering::Relaxed) < usize::MAX / 4 {
            let error = refusal(ErrorCode::Lagged, "32 MiB behind; connect again with `from`");
            let _ = self
                .queue
                .send(Outgoing::Line(error))
                .and_then(|()| self.queue.send(Outgoing::Close));
        }
        false
    }

    fn refuse(&self, code: ErrorCode, message: &str) {
        self.push(refusal(code, message));
    }
}

fn refusal(code: ErrorCode, message: &str) -> Arc<str> {
    eprintln!("host {}: refused a viewer: {}", std::process::id(), text::one_line(message));
    host::line(&FromHost::Error { code, message: message.to_owned() }).into()
}

async fn write(
    mut socket: OwnedWriteHalf,
    mut queued: mpsc::UnboundedReceiver<Outgoing>,
    bytes: Arc<AtomicUsize>,
) -> io::Result<()> {
    while let Some(outgoing) = queued.recv().await {
        match outgoing {
            Outgoing::Line(line) => {
                socket.write_all(line.as_bytes()).await?;
                bytes.fetch_sub(line.len(), Ordering::Relaxed);
            }
            Outgoing::Backlog { backlog, lifecycle_only } => {
                for entry in backlog.entries() {
                    let entry = entry?;
                    if !lifecycle_only || entry.event.is_lifecycle() {
                        socket.write_all(host::line(&entry).as_bytes()).await?;
                    }
                }
            }
            Outgoing::Close => break,
        }
    }
    Ok(())
}
