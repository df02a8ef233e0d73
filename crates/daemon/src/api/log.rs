//! A task's log: its events and its runs' journals, as one stream in order of time.

use std::io;
use std::iter::Peekable;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use inspan_core::{Event, Happening, Refusal, RunEvent, RunId, Task, TaskId};
use inspan_host::client::Connection;
use inspan_host::journal;
use inspan_protocol::api::{LogItem, LogQuery};
use inspan_protocol::host::{Entry, FromHost, Role, ToHost};
use inspan_sys::At;
use jiff::Timestamp;
use serde::Serialize;

use super::streams::{Outlet, stream};
use super::{Refused, Shared};
use crate::state::Daemon;

type Entries = Peekable<Box<dyn Iterator<Item = io::Result<Entry>> + Send + Sync>>;

struct Presenter<T> {
    outlet: Outlet,
    present: fn(LogItem) -> Option<T>,
}

struct Log<T> {
    daemon: Arc<Daemon>,
    outlet: Presenter<T>,
    task: Arc<Task>,
    query: LogQuery,
    /// Until it is reached, nothing is sent.
    start: Option<(RunId, u64)>,
    /// The run that has started and not ended, as far as the events have been read.
    run: Option<Tail>,
}

struct Tail {
    id: RunId,
    /// The last entry sent.
    seq: u64,
    source: Source,
}

enum Source {
    Unopened,
    Journal(Entries),
    Host(Connection),
}

/// A stream of a task's events and output.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/log", params(LogQuery),
    responses((status = OK, body = LogItem, content_type = "text/event-stream"))
)]
pub(super) async fn log(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Refused> {
    stream_log(daemon, id, query, Some)
}

/// Sends what `present` makes of each item.
pub(crate) fn stream_log<T: Serialize + Send + 'static>(
    daemon: Arc<Daemon>,
    id: TaskId,
    query: LogQuery,
    present: fn(LogItem) -> Option<T>,
) -> Result<Response, Refused> {
    let task = daemon.task(id)?;
    Ok(stream(daemon, move |daemon, outlet| {
        let start = daemon.start_of_log(&task, &query);
        Log { daemon, outlet: Presenter { outlet, present }, task, query, start, run: None }.fill()
    }))
}

impl Daemon {
    /// The run, and the entry of it, that `tail` and `run` say a log should begin after.
    fn start_of_log(&self, task: &Task, query: &LogQuery) -> Option<(RunId, u64)> {
        let mut room = query.tail.unwrap_or(u64::MAX);
        let runs = task.runs.iter().rev().filter(|run| query.run.is_none_or(|it| it == run.id));
        let mut cuts = runs.filter_map(|run| {
            let (seq, length) =
                journal::before_last(&self.home.run(&task.token, run.id).journal(), room);
            let is_full = length >= room;
            room = room.saturating_sub(length);
            is_full.then_some((run.id, seq))
        });
        cuts.next().or(query.run.map(|run| (run, 0))).filter(|_| query.event == 0)
    }
}

impl<T: Serialize> Presenter<T> {
    async fn send(&self, item: LogItem) {
        if let Some(item) = (self.present)(item) {
            self.outlet.send(item).await;
        }
    }
}

impl<T: Serialize> Log<T> {
    async fn fill(mut self) -> Result<(), Refusal> {
        if self.start.is_some_and(|(_, seq)| seq > 0 || self.query.run.is_none()) {
            self.outlet.send(LogItem::Skipped).await;
        }
        let (mut worlds, mut seq) = (self.daemon.world.clone(), 0);
        loop {
            worlds.mark_unchanged();
            let is_settled = self.daemon.task(self.task.id)?.is_settled();
            let events = self.daemon.read(|store| store.events(seq, Some(self.task.id)))?;
            if let Some(last) = events.last() {
                seq = last.seq;
                for event in events {
                    let is_last = match event.what {
                        Happening::RunEnded { run, .. } => self.query.run == Some(run),
                        _ => false,
                    };
                    self.event(event).await?;
                    if is_last {
                        return Ok(());
                    }
                }
                continue;
            }
            self.read_journal(Timestamp::MAX).await?;
            if !self.query.follow || is_settled {
                return Ok(());
            }
            self.connect().await;
            // What the host says comes first, as the task's events follow from it.
            loop {
                tokio::select! {
                    biased;
                    frame = next_frame(&mut self.run) => self.frame(frame).await,
                    changed = worlds.changed() => if changed.is_ok() { break } else { return Ok(()) },
                }
            }
        }
    }

    async fn event(&mut self, event: Event) -> Result<(), Refusal> {
        let is_start = |(start, _): &mut (RunId, u64)| match event.what {
            Happening::RunStarted { run, .. } => run == *start,
            _ => false,
        };
        let skipped = self.start.take_if(is_start).map_or(0, |(_, seq)| seq);
        if self.start.is_some() {
            return Ok(());
        }
        let is_new = event.seq > self.query.event;
        match (&event.what, &mut self.run) {
            (Happening::RunEnded { .. }, Some(tail)) if is_new => {
                tail.source = Source::Unopened;
                self.read_journal(Timestamp::MAX).await?;
            }
            _ if is_new => self.read_journal(event.at).await?,
            _ => {}
        }
        match event.what {
            Happening::RunStarted { run, .. } => {
                let seq = if is_new { skipped } else { self.query.entry };
                self.run = Some(Tail { id: run, seq, source: Source::Unopened });
            }
            Happening::RunEnded { run, .. } => {
                let has_expired = !self.daemon.home.run(&self.task.token, run).dir.exists();
                let had_process = self.task.runs.iter().any(|it| it.id == run && it.pid.is_some());
                if is_new && has_expired && had_process {
                    let notice = RunEvent::Notice {
                        text: "Its output is older than `log_retention`.".into(),
                    };
                    self.outlet
                        .send(LogItem::Run {
                            run,
                            entry: Entry { seq: 0, at: event.at, event: notice },
                        })
                        .await;
                }
                self.run = None;
            }
            _ => {}
        }
        if is_new {
            self.outlet.send(LogItem::Task(event)).await;
        }
        Ok(())
    }

    /// Sends the run's entries up to a time, unless they are coming from its host.
    async fn read_journal(&mut self, until: Timestamp) -> Result<(), Refusal> {
        let Some(tail) = &mut self.run else { return Ok(()) };
        let path = self.daemon.home.run(&self.task.token, tail.id).journal();
        if let Source::Unopened = tail.source {
            let entries: Box<dyn Iterator<Item = _> + Send + Sync> =
                Box::new(journal::read(&path, tail.seq));
            tail.source = Source::Journal(entries.peekable());
        }
        let Source::Journal(entries) = &mut tail.source else { return Ok(()) };
        while let Some(entry) =
            entries.next_if(|entry| !entry.as_ref().is_ok_and(|it| it.at > until))
        {
            let entry = entry.at("read", &path)?;
            tail.seq = entry.seq;
            self.outlet.send(LogItem::Run { run: tail.id, entry }).await;
        }
        // It may have grown by the next time.
        if entries.peek().is_none() {
            tail.source = Source::Unopened;
        }
        Ok(())
    }

    /// A host that is not there yet changes its task when it is, and so is tried again.
    async fn connect(&mut self) {
        let Some(tail) = self.run.as_mut().filter(|it| !matches!(it.source, Source::Host(_)))
        else {
            return;
        };
        let Ok(socket) = self.daemon.home.host_socket(&self.task.token, tail.id) else { return };
        let hello =
            ToHost::Hello { role: Role::Observer, from: Some(tail.seq), lifecycle_only: false };
        if let Ok((connection, seq, snapshot)) = Connection::open(&socket, &hello).await {
            tail.source = Source::Host(connection);
            if seq == tail.seq && !snapshot.partial.is_empty() {
                self.outlet.send(LogItem::Delta { run: tail.id, text: snapshot.partial }).await;
            }
        }
    }

    async fn frame(&mut self, frame: Option<FromHost>) {
        let Some(tail) = &mut self.run else { return };
        match frame {
            Some(FromHost::Entry(entry)) => {
                tail.seq = entry.seq;
                self.outlet.send(LogItem::Run { run: tail.id, entry }).await;
            }
            Some(FromHost::Delta { text }) => {
                self.outlet.send(LogItem::Delta { run: tail.id, text }).await
            }
            Some(_) => {}
            None => {
                tail.source = Source::Unopened;
                self.connect().await;
            }
        }
    }
}

async fn next_frame(run: &mut Option<Tail>) -> Option<FromHost> {
    match run {
        Some(Tail { source: Source::Host(connection), .. }) => connection.next().await,
        _ => std::future::pending().await,
    }
}
