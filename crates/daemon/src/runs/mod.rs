//! Seeing a run through: giving a host its permit, following it, and proving it dead.
//!
//! What is the same wherever the host is stands here. The rest is in `local` and `remote`.

mod cargo;
mod confine;
mod ground;
mod launch;
mod local;
mod remote;
mod secret_paths;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::sandbox::Tier;
use inspan_core::{Observation, ProcessId, Refusal, Run, RunEvent, RunId, RunNews, Task};
use inspan_host::client::Connection;
use inspan_host::journal::{self, Replica};
use inspan_protocol::host::{Entry, FromHost, Role, ToHost};
use inspan_sys::{At, IoError, RunPlace, faults};

use crate::executor::Watched;
use crate::state::Daemon;

struct Supervisor {
    daemon: Arc<Daemon>,
    watched: Watched,
    /// As it was when the run was first seen. For what does not change.
    task: Arc<Task>,
    id: RunId,
    place: RunPlace,
    /// The last entry that the planner has had.
    cursor: u64,
    /// Whether the host has recorded that all its processes are dead.
    ended: bool,
    process: Option<ProcessId>,
    doubted: bool,
    /// Whether an earlier daemon may have begun it.
    is_inherited: bool,
    /// Of the journal, if that is on a worker.
    replica: Option<Replica>,
}

pub(crate) async fn supervise(
    daemon: Arc<Daemon>,
    watched: Watched,
    id: RunId,
    is_inherited: bool,
) {
    let task = Arc::clone(&watched.borrow());
    let Some(run) = task.run() else { return };
    let mut supervisor = Supervisor {
        place: daemon.home.run(&task.token, id),
        cursor: run.cursor,
        ended: run.exit.is_some(),
        process: run.process.clone(),
        doubted: run.unknown_since.is_some(),
        task: Arc::clone(&task),
        replica: None,
        daemon,
        watched,
        id,
        is_inherited,
    };
    let news = match task.pool() {
        // Boxed, so that a local run does not pay for its size.
        Some(pool) => Box::pin(supervisor.see_through_in(pool)).await,
        None => Some(supervisor.see_through_here(&task, run).await),
    };
    if let Some(news) = news {
        supervisor.tell(news).await;
    }
}

/// Of a run's processes.
pub(crate) fn mark(task: &Task, run: RunId) -> String {
    format!("{}-run-{run}", task.token)
}

fn is_stopping(task: &Arc<Task>) -> bool {
    task.run().is_some_and(|run| run.stop.is_some())
}

fn unhosted(refusal: &Refusal) -> RunNews {
    RunNews::Unhosted(format!("{refusal}: {}", refusal.remedy))
}

impl Supervisor {
    async fn tell(&self, news: RunNews) {
        self.daemon.engine.observe(self.task.id, Observation::Run { run: self.id, news }).await;
    }

    fn objection(&self, task: &Task, run: &Run, tier: Tier) -> Option<RunNews> {
        confine::objection(&self.daemon.world(), task, run, tier)
    }

    fn socket(&self) -> Result<PathBuf, IoError> {
        self.daemon.home.host_socket(&self.task.token, self.id)
    }

    /// The task, if this is still its run.
    fn current(&self) -> Option<Arc<Task>> {
        let task = self.daemon.world().tasks.get(&self.task.id).cloned()?;
        task.run().is_some_and(|run| run.id == self.id).then_some(task)
    }

    /// Asks for the permit on a host's behalf, and returns its holder once that is stored.
    async fn claim(&self, claimant: &ProcessId) -> Option<ProcessId> {
        faults::point("permit-before-record");
        self.tell(RunNews::Claimed(claimant.clone())).await;
        faults::point("permit-after-record");
        self.current()?.run()?.host.clone()
    }

    async fn set_doubted(&mut self, doubted: bool) {
        if std::mem::replace(&mut self.doubted, doubted) != doubted {
            self.tell(RunNews::Reachable(!doubted)).await;
        }
    }

    /// Passes the host's entries to the planner, and the planner's wishes to the host, for as long
    /// as one connection lasts. Whether there was one.
    async fn follow(&mut self) -> bool {
        let copied = self.replica.as_ref().map(Replica::seq);
        let from = Some(copied.unwrap_or(self.cursor).min(self.cursor));
        let hello =
            ToHost::Hello { role: Role::Controller, from, lifecycle_only: copied.is_none() };
        let socket = self.socket().unwrap_or_default();
        let Ok((mut connection, ..)) = Connection::open(&socket, &hello).await else {
            return false;
        };
        self.set_doubted(false).await;
        let (_following, mut sent) = (Arc::clone(&self.daemon.following), BTreeSet::new());
        self.watched.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = self.watched.changed() => {
                    let task = Arc::clone(&self.watched.borrow_and_update());
                    for frame in task.run().map(|run| wishes(&task, run, &mut sent)).unwrap_or_default() {
                        if connection.send(&frame).await.is_err() {
                            return true;
                        }
                    }
                }
                frame = connection.next() => match frame {
                    Some(FromHost::Entry(entry)) => {
                        if self.replica.as_mut().is_some_and(|it| it.append(&entry).is_err()) {
                            return true;
                        }
                        self.pass_on(entry).await;
                    }
                    Some(_) => {}
                    None => return true,
                },
            }
        }
    }

    async fn pass_on(&mut self, Entry { seq, event, .. }: Entry) {
        match &event {
            _ if seq <= self.cursor || !event.is_lifecycle() => return,
            RunEvent::Started { process } => self.process = Some(process.clone()),
            RunEvent::Ended { .. } => self.ended = true,
            _ => {}
        }
        self.cursor = seq;
        self.tell(RunNews::Journal { seq, event }).await;
    }

    /// Passes on what a dead host had yet to tell.
    async fn read_journal(&mut self) -> Result<(), IoError> {
        let (path, cursor) = (self.place.journal(), self.cursor);
        let matters = |entry: &std::io::Result<Entry>| {
            entry.as_ref().map_or(true, |it| it.event.is_lifecycle())
        };
        let read =
            move || journal::read(&path, cursor).filter(matters).collect::<Result<Vec<_>, _>>();
        let entries =
            tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into()));
        for entry in entries.at("read", self.place.journal())? {
            self.pass_on(entry).await;
        }
        Ok(())
    }
}

/// The messages and answers for the host that are not among `sent`.
fn wishes(task: &Task, run: &Run, sent: &mut BTreeSet<String>) -> Vec<ToHost> {
    let Some(turn) = run.turn().filter(|_| run.stop.is_none()) else { return Vec::new() };
    let mut frames = Vec::new();
    for (request, verdict) in
        turn.answers.iter().filter(|(request, _)| sent.insert(request.clone()))
    {
        frames.push(ToHost::Answer { request: request.clone(), verdict: verdict.clone() });
    }
    let unsent = launch::offered(task, turn).filter(|message| sent.insert(message.id.on_wire()));
    frames.extend(unsent.map(|it| ToHost::Deliver(launch::letter(it))));
    frames
}
