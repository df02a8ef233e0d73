//! A task's log: its events and its runs' journals, merged into one stream in order of time.

use std::io;
use std::iter::Peekable;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::response::Response;
use inspan_core::event::{Event, EventKind};
use inspan_core::run::RunEvent;
use inspan_core::{RunId, Task, TaskId, UserError};
use inspan_host::client::Connection;
use inspan_host::journal;
use inspan_protocol::api::{LogItem, LogQuery};
use inspan_protocol::host::{FromHost, JournalEntry, ToHost, ViewerRole};
use inspan_sys::{Home, IoContext};
use jiff::Timestamp;
use serde::Serialize;

use super::StreamsApi;
use super::route_group::{RouteGroup, route_group};
use crate::blocking_calls::{RunBlocking, blocking};
use crate::http_responses::{ApiError, EventSender, event_stream};
use crate::state_reader::StateReader;

/// How many journal entries are read, and held in memory, at a time.
const CHUNK_ENTRIES: usize = 128;

type JournalEntries = Peekable<Box<dyn Iterator<Item = io::Result<JournalEntry>> + Send + Sync>>;

struct LogItemSender<T> {
    sender: EventSender,
    convert: fn(LogItem) -> Option<T>,
}

struct LogStream<T> {
    home: Arc<Home>,
    state: StateReader,
    client: LogItemSender<T>,
    task: Arc<Task>,
    query: LogQuery,
    /// Nothing is sent until this run and entry are reached.
    start: Option<(RunId, u64)>,
    /// The run that has started and not ended, as far as the events have been read.
    run: Option<RunLogCursor>,
}

struct RunLogCursor {
    id: RunId,
    /// The last entry sent.
    seq: u64,
    source: LogSource,
}

#[derive(Default)]
enum LogSource {
    #[default]
    Unopened,
    Journal(JournalEntries),
    Host(Connection),
}

pub(super) fn routes() -> RouteGroup<StreamsApi> {
    route_group!(log)
}

/// A stream of a task's events and output.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/log", params(LogQuery),
    responses((status = OK, body = LogItem, content_type = "text/event-stream"))
)]
async fn log(
    State(streams): State<StreamsApi>,
    Path(id): Path<TaskId>,
    Query(query): Query<LogQuery>,
) -> Result<Response, ApiError> {
    streams.log(id, query, Some).await
}

impl StreamsApi {
    /// Streams a task's log, with each item passed through `convert`.
    pub(crate) async fn log<T: Serialize + Send + 'static>(
        self,
        id: TaskId,
        query: LogQuery,
        convert: fn(LogItem) -> Option<T>,
    ) -> Result<Response, ApiError> {
        let opened = self.offload(move |streams| {
            let task = streams.state.task(id)?;
            Ok((start_of_log(&streams.home, &task, &query), task, query))
        });
        let (start, task, query) = opened.await?;
        let Self { home, state, shutdown, .. } = self;
        Ok(event_stream(shutdown, move |sender| {
            let client = LogItemSender { sender, convert };
            LogStream { home, state, client, task, query, start, run: None }.run()
        }))
    }
}

/// The run and the entry after which the log begins, according to the query's `tail` and `run`.
fn start_of_log(home: &Home, task: &Task, query: &LogQuery) -> Option<(RunId, u64)> {
    // A client that resumes gives its own position.
    if query.event != 0 {
        return None;
    }
    let mut room = query.tail.unwrap_or(u64::MAX);
    for run in task.runs.iter().rev().filter(|run| query.run.is_none_or(|id| id == run.id)) {
        let (seq, length) = journal::before_last(&home.run(&task.token, run.id).journal(), room);
        if length >= room {
            return Some((run.id, seq));
        }
        room -= length;
    }
    query.run.map(|run| (run, 0))
}

impl<T: Serialize> LogItemSender<T> {
    async fn send(&self, item: LogItem) {
        if let Some(item) = (self.convert)(item) {
            self.sender.send(item).await;
        }
    }
}

impl<T: Serialize> LogStream<T> {
    async fn run(mut self) -> Result<(), UserError> {
        if self.start.is_some_and(|(_, seq)| seq > 0 || self.query.run.is_none()) {
            self.client.send(LogItem::Skipped).await;
        }
        let id = self.task.id;
        let mut worlds = self.state.subscribe();
        let mut seq = 0;
        loop {
            worlds.mark_unchanged();
            let is_settled = self.state.task_async(id).await?.is_settled();
            let events = self.state.read_async(move |store| store.events(seq, Some(id))).await?;
            if let Some(last) = events.last() {
                seq = last.seq;
                for event in events {
                    let is_last = match event.kind {
                        EventKind::RunEnded { run, .. } => self.query.run == Some(run),
                        _ => false,
                    };
                    self.on_event(event).await?;
                    if is_last {
                        return Ok(());
                    }
                }
                continue;
            }
            self.send_journal(Timestamp::MAX).await?;
            if !self.query.follow || is_settled {
                return Ok(());
            }
            self.connect().await;
            // The host's frames come first, because the task's events follow from them.
            loop {
                tokio::select! {
                    biased;
                    frame = next_frame(&mut self.run) => self.on_frame(frame).await,
                    changed = worlds.changed() => if changed.is_ok() { break } else { return Ok(()) },
                }
            }
        }
    }

    async fn on_event(&mut self, event: Event) -> Result<(), UserError> {
        let is_start = |(start, _): &mut (RunId, u64)| match event.kind {
            EventKind::RunStarted { run, .. } => run == *start,
            _ => false,
        };
        let skipped = self.start.take_if(is_start).map_or(0, |(_, seq)| seq);
        if self.start.is_some() {
            return Ok(());
        }
        let is_new = event.seq > self.query.event;
        match (&event.kind, &mut self.run) {
            (EventKind::RunEnded { .. }, Some(run)) if is_new => {
                run.source = LogSource::Unopened;
                self.send_journal(Timestamp::MAX).await?;
            }
            _ if is_new => self.send_journal(event.at).await?,
            _ => {}
        }
        match event.kind {
            EventKind::RunStarted { run, .. } => {
                let seq = if is_new { skipped } else { self.query.entry };
                self.run = Some(RunLogCursor { id: run, seq, source: LogSource::Unopened });
            }
            EventKind::RunEnded { run, .. } => {
                if is_new && self.has_expired(run) {
                    let text = "Its output is older than `log_retention`.".into();
                    let entry =
                        JournalEntry { seq: 0, at: event.at, event: RunEvent::Notice { text } };
                    self.client.send(LogItem::Run { run, entry }).await;
                }
                self.run = None;
            }
            _ => {}
        }
        if is_new {
            self.client.send(LogItem::Task(event)).await;
        }
        Ok(())
    }

    /// Whether the run had output that has since been removed.
    fn has_expired(&self, run: RunId) -> bool {
        self.task.runs.iter().any(|record| record.id == run && record.pid.is_some())
            && !self.home.run(&self.task.token, run).dir.exists()
    }

    /// Sends the run's journal up to a time, unless its entries are coming from its host.
    async fn send_journal(&mut self, until: Timestamp) -> Result<(), UserError> {
        let Some(run) = &mut self.run else { return Ok(()) };
        if let LogSource::Host(_) = run.source {
            return Ok(());
        }
        loop {
            let path = self.home.run(&self.task.token, run.id).journal();
            let source = std::mem::take(&mut run.source);
            let after = run.seq;
            let chunk;
            (chunk, run.source) = blocking(move || read_chunk(&path, source, after, until)).await?;
            let is_last = chunk.len() < CHUNK_ENTRIES;
            for entry in chunk {
                run.seq = entry.seq;
                self.client.send(LogItem::Run { run: run.id, entry }).await;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    /// A host that is not listening yet changes its task once it is, and this is then called again.
    async fn connect(&mut self) {
        let Some(run) = &mut self.run else { return };
        if let LogSource::Host(_) = run.source {
            return;
        }
        let Ok(socket) = self.home.host_socket(&self.task.token, run.id) else { return };
        let hello = ToHost::Hello {
            role: ViewerRole::Observer,
            from: Some(run.seq),
            lifecycle_only: false,
        };
        if let Ok((connection, seq, snapshot)) = Connection::open(&socket, &hello).await {
            run.source = LogSource::Host(connection);
            if seq == run.seq && !snapshot.partial.is_empty() {
                self.client.send(LogItem::Delta { run: run.id, text: snapshot.partial }).await;
            }
        }
    }

    async fn on_frame(&mut self, frame: Option<FromHost>) {
        let Some(run) = &mut self.run else { return };
        match frame {
            Some(FromHost::Entry(entry)) => {
                run.seq = entry.seq;
                self.client.send(LogItem::Run { run: run.id, entry }).await;
            }
            Some(FromHost::Delta { text }) => {
                self.client.send(LogItem::Delta { run: run.id, text }).await
            }
            Some(_) => {}
            None => {
                run.source = LogSource::Unopened;
                self.connect().await;
            }
        }
    }
}

/// Reads the next entries up to a time. Also returns the source to go on from.
fn read_chunk(
    path: &std::path::Path,
    source: LogSource,
    after: u64,
    until: Timestamp,
) -> Result<(Vec<JournalEntry>, LogSource), UserError> {
    let mut entries = match source {
        LogSource::Journal(entries) => entries,
        _ => {
            let entries: Box<dyn Iterator<Item = _> + Send + Sync> =
                Box::new(journal::read(path, after));
            entries.peekable()
        }
    };
    let mut chunk = Vec::new();
    while chunk.len() < CHUNK_ENTRIES
        && let Some(entry) =
            entries.next_if(|entry| !entry.as_ref().is_ok_and(|entry| entry.at > until))
    {
        chunk.push(entry.at("read", path)?);
    }
    // At its end the journal is closed and later opened again, because it may grow.
    let source =
        if entries.peek().is_some() { LogSource::Journal(entries) } else { LogSource::Unopened };
    Ok((chunk, source))
}

async fn next_frame(run: &mut Option<RunLogCursor>) -> Option<FromHost> {
    match run {
        Some(RunLogCursor { source: LogSource::Host(connection), .. }) => connection.next().await,
        _ => std::future::pending().await,
    }
}
