//! Seeing a run through: giving a host its permit, following it, and proving it dead.

mod launch;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::{Observation, ProcessId, Run, RunEvent, RunId, RunNews, Task};
use inspan_host::client::Connection;
use inspan_host::journal;
use inspan_protocol::host::{Entry, FromHost, Role, ToHost};
use inspan_sys::process::{self, Liveness, Signal};
use inspan_sys::sweep::Sweep;
use inspan_sys::{Lock, RunPlace, files};
use tokio::time::{Instant, sleep, timeout};

use crate::executor::Watched;
use crate::state::Daemon;

/// For a host to stop its run before it is killed itself.
const STOP_PATIENCE: Duration = Duration::from_secs(7);
/// Between TERM and KILL for what a killed host left.
const GRACE: Duration = Duration::from_secs(2);
/// Before a host that cannot be reached is reported.
const DOUBT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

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
}

pub(crate) async fn supervise(daemon: Arc<Daemon>, watched: Watched, id: RunId) {
    let task = Arc::clone(&watched.borrow());
    let Some(run) = task.run() else { return };
    let mut supervisor = Supervisor {
        place: daemon.home.run(&task.token, id),
        cursor: run.cursor,
        ended: run.exit.is_some(),
        process: run.process.clone(),
        doubted: run.unknown_since.is_some(),
        task: Arc::clone(&task),
        daemon,
        watched,
        id,
    };
    let host = match &run.host {
        Some(host) => Some(host.clone()),
        None if run.stop.is_some() => None,
        None => match launch::start_host(&supervisor.daemon, &task, run).await {
            Ok(host) => host,
            Err(refusal) => {
                return supervisor
                    .tell(RunNews::Unhosted(format!("{refusal}: {}", refusal.remedy)))
                    .await;
            }
        },
    };
    if let Some(host) = &host {
        let stopper = stopper(supervisor.watched.clone(), host);
        tokio::select! {
            () = supervisor.outlive(host) => {}
            () = stopper => {}
        }
        supervisor.account_for(host).await;
    }
    let _ = supervisor.socket().map(|socket| files::remove(&socket));
    let rebooted = host.is_some_and(|host| host.boot != process::boot());
    supervisor.tell(RunNews::Over { rebooted }).await;
}

/// Stops the run when the planner says so. A signal reaches even a host whose socket is gone, and
/// one that does not obey is killed. Never returns.
async fn stopper(mut watched: Watched, host: &ProcessId) {
    let is_stopping = |task: &Arc<Task>| task.run().is_some_and(|run| run.stop.is_some());
    if watched.wait_for(is_stopping).await.is_ok() {
        process::signal(host, Signal::TERM);
        sleep(STOP_PATIENCE).await;
        process::signal(host, Signal::KILL);
    }
    std::future::pending().await
}

impl Supervisor {
    async fn tell(&self, news: RunNews) {
        self.daemon.engine.observe(self.task.id, Observation::Run { run: self.id, news }).await;
    }

    fn socket(&self) -> Option<PathBuf> {
        self.daemon.home.host_socket(&self.task.token, self.id).ok()
    }

    async fn set_doubted(&mut self, doubted: bool) {
        if std::mem::replace(&mut self.doubted, doubted) != doubted {
            self.tell(RunNews::Reachable(!doubted)).await;
        }
    }

    /// Returns once the host is proven dead: its process is gone, and its lock is free.
    async fn outlive(&mut self, host: &ProcessId) {
        let mut last_contact = Instant::now();
        loop {
            let hello = ToHost::Hello {
                role: Role::Controller,
                from: Some(self.cursor),
                lifecycle_only: true,
            };
            let socket = self.socket().unwrap_or_default();
            if let Ok((connection, ..)) = Connection::open(&socket, &hello).await {
                self.set_doubted(false).await;
                self.follow(connection).await;
                last_contact = Instant::now();
            }
            let is_unlocked = || Lock::is_held(&self.place.lock()).is_ok_and(|held| !held);
            if process::liveness(host) == Liveness::Dead && is_unlocked() {
                return;
            }
            let silence = last_contact.elapsed();
            if silence > DOUBT {
                self.set_doubted(true).await;
            }
            let is_stopping =
                self.watched.borrow_and_update().run().is_some_and(|it| it.stop.is_some());
            let longest = if is_stopping { DOUBT / 10 } else { LONGEST_PAUSE };
            let pause = (silence / 2).clamp(Duration::from_millis(2), longest);
            let _ = timeout(pause, self.watched.changed()).await;
        }
    }

    /// Passes the host's entries to the planner, and the planner's wishes to the host.
    async fn follow(&mut self, mut connection: Connection) {
        let mut sent = BTreeSet::new();
        self.watched.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = self.watched.changed() => {
                    let task = Arc::clone(&self.watched.borrow_and_update());
                    for frame in task.run().map(|run| wishes(&task, run, &mut sent)).unwrap_or_default() {
                        if connection.send(&frame).await.is_err() {
                            return;
                        }
                    }
                }
                frame = connection.next() => match frame {
                    Some(FromHost::Entry(entry)) => self.pass_on(entry).await,
                    Some(_) => {}
                    None => return,
                },
            }
        }
    }

    async fn pass_on(&mut self, Entry { seq, event, .. }: Entry) {
        match &event {
            RunEvent::Started { process } => self.process = Some(process.clone()),
            RunEvent::Ended { .. } => self.ended = true,
            _ => {}
        }
        self.cursor = seq;
        self.tell(RunNews::Journal { seq, event }).await;
    }

    /// Reads what a dead host had yet to tell, and ends whatever it left running.
    async fn account_for(&mut self, host: &ProcessId) {
        while !self.ended {
            let (path, cursor) = (self.place.journal(), self.cursor);
            let matters = |entry: &std::io::Result<Entry>| {
                entry.as_ref().map_or(true, |it| it.event.is_lifecycle())
            };
            let read =
                move || journal::read(&path, cursor).filter(matters).collect::<Result<Vec<_>, _>>();
            match tokio::task::spawn_blocking(read).await.unwrap_or_else(|error| Err(error.into()))
            {
                Ok(entries) => {
                    for entry in entries {
                        self.pass_on(entry).await;
                    }
                    if self.ended || self.end_leftovers(host).await {
                        return;
                    }
                }
                Err(error) => tracing::error!(run = %self.id, "cannot read its journal: {error}"),
            }
            self.set_doubted(true).await;
            let _ = timeout(LONGEST_PAUSE, self.watched.changed()).await;
        }
    }

    async fn end_leftovers(&self, host: &ProcessId) -> bool {
        let workspace = self.task.workspace.as_ref().map_or(&self.place.dir, |it| &it.dir).clone();
        let sweep = Sweep::marked(&launch::mark(&self.task, self.id)).with_session(host, workspace);
        let mut sweep = self.process.iter().fold(sweep, Sweep::with_process);
        tokio::task::spawn_blocking(move || sweep.end(GRACE)).await.unwrap_or(false)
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
