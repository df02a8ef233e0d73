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

use super::streams::{Outlet, stream};
use super::{Refused, Shared};
use crate::state::Daemon;

type Entries = Peekable<Box<dyn Iterator<Item = io::Result<Entry>> + Send + Sync>>;

struct Log {
    daemon: Arc<Daemon>,
    outlet: Outlet,
    task: Arc<Task>,
    query: LogQuery,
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

pub(super) async fn log(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Refused> {
    let task = daemon.task(id)?;
    Ok(stream(daemon, move |daemon, outlet| Log { daemon, outlet, task, query, run: None }.fill()))
}

impl Log {
    async fn fill(mut self) -> Result<(), Refusal> {
        let (mut worlds, mut seq) = (self.daemon.world.clone(), 0);
        loop {
            worlds.mark_unchanged();
            let is_settled = self.daemon.task(self.task.id)?.is_settled();
            let events = self.daemon.read(|store| store.events(seq, Some(self.task.id)))?;
            if let Some(last) = events.last() {
                seq = last.seq;
                for event in events {
                    self.event(event).await?;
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
                let seq = if is_new { 0 } else { self.query.entry };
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
