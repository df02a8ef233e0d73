//! Following one run's host, wherever it is, and reporting to the engine.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inspan_core::planner_input::{ExecutorReport, RunUpdate};
use inspan_core::run::{Run, RunEvent};
use inspan_core::{ProcessId, RunId, Task, UserError};
use inspan_host::client::Connection;
use inspan_host::journal::{self, JournalReplica};
use inspan_protocol::host::{FromHost, JournalEntry, ToHost, ViewerRole};
use inspan_sys::{Home, IoContext, RunDir, faults};
use tokio::sync::watch;

use super::{RunSupervisor, launch_request};
use crate::blocking_calls::blocking;
use crate::engine::EngineHandle;
use crate::log_errors::LogErrorExt;
use crate::state_reader::{StateReader, TaskWatch};

/// Counts the hosts that the daemon is connected to. Each connection holds a receiver.
#[derive(Clone, Default)]
pub(crate) struct HostConnectionCounter(watch::Sender<()>);

impl HostConnectionCounter {
    pub(crate) fn count(&self) -> usize {
        self.0.receiver_count()
    }
}

pub(crate) struct RunMonitor {
    pub(super) home: Arc<Home>,
    engine: EngineHandle,
    state: StateReader,
    connections: HostConnectionCounter,
    pub(super) watch: TaskWatch,
    /// The task as it was at some moment of this run.
    pub(super) task: Arc<Task>,
    pub(super) id: RunId,
    pub(super) place: RunDir,
    /// The last journal entry that the planner has received.
    cursor: u64,
    /// Whether the host has recorded that all its processes are dead.
    pub(super) has_ended: bool,
    /// The process that the host started.
    pub(super) process: Option<ProcessId>,
    /// Whether the planner was last told that the host is unreachable.
    pub(super) is_unreachable: bool,
    /// Whether an earlier daemon may have begun the run.
    pub(super) is_inherited: bool,
}

impl RunMonitor {
    /// `None` if the task has no run.
    pub(super) fn new(
        supervisor: &RunSupervisor,
        watch: TaskWatch,
        id: RunId,
        is_inherited: bool,
    ) -> Option<Self> {
        let RunSupervisor { home, engine, state, connections, .. } = supervisor.clone();
        let task = Arc::clone(&watch.borrow());
        let run = task.run()?;
        Some(Self {
            place: home.run(&task.token, id),
            cursor: run.cursor,
            has_ended: run.exit.is_some(),
            process: run.process.clone(),
            is_unreachable: run.unknown_since.is_some(),
            home,
            engine,
            state,
            connections,
            watch,
            task,
            id,
            is_inherited,
        })
    }

    /// Returns once the update is stored.
    pub(super) async fn report(&self, update: RunUpdate) {
        self.engine.observe(self.task.id, ExecutorReport::Run { run: self.id, update }).await;
    }

    /// The path of the host's socket on this machine.
    pub(super) fn socket(&self) -> Result<PathBuf, UserError> {
        Ok(self.home.host_socket(&self.task.token, self.id)?)
    }

    /// The task as last stored, if this is still its run.
    pub(super) fn current(&self) -> Option<Arc<Task>> {
        let task = self.state.world().tasks.if_loaded(self.task.id).cloned()?;
        task.run().is_some_and(|run| run.id == self.id).then_some(task)
    }

    /// Asks for the permit on a host's behalf. Returns the permit's holder once that is stored.
    pub(super) async fn claim(&self, claimant: &ProcessId) -> Option<ProcessId> {
        faults::point("permit-before-record");
        self.report(RunUpdate::Claimed(claimant.clone())).await;
        faults::point("permit-after-record");
        self.current()?.run()?.host.clone()
    }

    pub(super) async fn set_unreachable(&mut self, is_unreachable: bool) {
        if self.is_unreachable != is_unreachable {
            self.is_unreachable = is_unreachable;
            self.report(RunUpdate::Reachable(!is_unreachable)).await;
        }
    }

    /// Passes the host's entries to the planner, and the planner's messages to the host, until the
    /// connection ends. Every entry is also copied to `replica`. Returns whether it could connect.
    pub(super) async fn follow(
        &mut self,
        socket: &Path,
        mut replica: Option<&mut JournalReplica>,
    ) -> bool {
        let from = replica.as_ref().map_or(self.cursor, |replica| replica.seq().min(self.cursor));
        let lifecycle_only = replica.is_none();
        let hello =
            ToHost::Hello { role: ViewerRole::Controller, from: Some(from), lifecycle_only };
        let Ok((mut connection, ..)) = Connection::open(socket, &hello).await else {
            return false;
        };
        self.set_unreachable(false).await;
        let _counted = self.connections.0.subscribe();
        let mut sent = BTreeSet::new();
        self.watch.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = self.watch.changed() => {
                    let task = Arc::clone(&self.watch.borrow_and_update());
                    let Some(run) = task.run() else { continue };
                    if run.id == self.id {
                        // This frees the older version.
                        self.task = Arc::clone(&task);
                    }
                    for frame in unsent_frames(&task, run, &mut sent) {
                        if connection.send(&frame).await.is_err() {
                            return true;
                        }
                    }
                }
                frame = connection.next() => match frame {
                    Some(FromHost::Entry(entry)) => {
                        // An append is one write with no sync, so it does not need another thread.
                        if let Some(replica) = &mut replica
                            && replica.append(&entry).or_log("copy a run's journal").is_none()
                        {
                            return true;
                        }
                        self.report_entry(entry).await;
                    }
                    Some(_) => {}
                    None => return true,
                },
            }
        }
    }

    async fn report_entry(&mut self, JournalEntry { seq, event, .. }: JournalEntry) {
        if seq <= self.cursor || !event.is_lifecycle() {
            return;
        }
        match &event {
            RunEvent::Started { process } => self.process = Some(process.clone()),
            RunEvent::Ended { .. } => self.has_ended = true,
            _ => {}
        }
        self.cursor = seq;
        self.report(RunUpdate::Journal { seq, event }).await;
    }

    /// Reports the entries that a dead host wrote but did not send.
    pub(super) async fn read_journal(&mut self) -> Result<(), UserError> {
        let path = self.place.journal();
        let cursor = self.cursor;
        let entries = blocking(move || {
            let entries = journal::read(&path, cursor)
                .filter(|entry| entry.as_ref().map_or(true, |entry| entry.event.is_lifecycle()));
            Ok(entries.collect::<Result<Vec<_>, _>>().at("read", &path)?)
        });
        for entry in entries.await? {
            self.report_entry(entry).await;
        }
        Ok(())
    }
}

pub(super) fn is_stopping(task: &Arc<Task>) -> bool {
    task.run().is_some_and(|run| run.stop.is_some())
}

/// The answers and messages for the host that are not in `sent`. Adds them to it.
fn unsent_frames(task: &Task, run: &Run, sent: &mut BTreeSet<String>) -> Vec<ToHost> {
    let (Some(turn), None) = (run.turn(), &run.stop) else { return Vec::new() };
    let mut frames = Vec::new();
    for (request, verdict) in &turn.answers {
        if sent.insert(request.clone()) {
            frames.push(ToHost::Answer { request: request.clone(), verdict: verdict.clone() });
        }
    }
    for message in launch_request::undelivered(task, turn) {
        if sent.insert(message.id.clone()) {
            frames.push(ToHost::Deliver(message));
        }
    }
    frames
}
