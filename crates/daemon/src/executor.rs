//! Starts a worker for each stored activity that has none. It makes no decisions.
//!
//! Starting new work and recovering from a crash are therefore the same code.

use std::collections::BTreeMap;
use std::sync::Arc;

use inspan_core::run::PendingWorkerCleanup;
use inspan_core::task::Activity;
use inspan_core::{JobId, RunId, Task, TaskId};
use tokio::sync::watch;

use crate::forge_sync::ForgeSync;
use crate::jobs::JobRunner;
use crate::pools::WorkerCleaner;
use crate::runs::RunSupervisor;
use crate::state_reader::StateReader;

pub(crate) struct Executor {
    pub(crate) state: StateReader,
    pub(crate) jobs: JobRunner,
    pub(crate) supervisor: RunSupervisor,
    pub(crate) forge_sync: ForgeSync,
    pub(crate) leftovers: WorkerCleaner,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RunningWorkId {
    Job(JobId),
    Run(RunId),
    ForgeSync,
}

/// Sends a worker each new version of its task. Dropping it tells the worker that it is not needed.
type TaskUpdateSender = watch::Sender<Arc<Task>>;

fn work_of(task: &Task) -> impl Iterator<Item = RunningWorkId> + use<> {
    let activity = match &task.activity {
        Activity::Idle => None,
        Activity::Job { id, .. } => Some(RunningWorkId::Job(*id)),
        Activity::Run(run) => Some(RunningWorkId::Run(run.id)),
    };
    activity.into_iter().chain(task.needs_forge_sync().then_some(RunningWorkId::ForgeSync))
}

impl Executor {
    pub(crate) async fn run(self) {
        let mut worlds = self.state.subscribe();
        let mut workers: BTreeMap<(TaskId, RunningWorkId), TaskUpdateSender> = BTreeMap::new();
        let mut known_leftovers: Vec<PendingWorkerCleanup> = Vec::new();
        // An earlier daemon may have begun whatever the first world holds.
        let mut is_inherited = true;
        loop {
            let world = Arc::clone(&worlds.borrow_and_update());
            let mut previous = std::mem::take(&mut workers);
            for task in world.tasks.outside_backlog() {
                for work in work_of(task) {
                    let worker = previous.remove(&(task.id, work));
                    let worker = worker.unwrap_or_else(|| self.start(task, work, is_inherited));
                    if !Arc::ptr_eq(&worker.borrow(), task) {
                        worker.send_replace(Arc::clone(task));
                    }
                    workers.insert((task.id, work), worker);
                }
            }
            // These workers have no activity any more.
            drop(previous);
            if known_leftovers != world.shared.leftovers {
                for leftover in &world.shared.leftovers {
                    if !known_leftovers.contains(leftover) {
                        tokio::spawn(self.leftovers.clone().run(leftover.clone()));
                    }
                }
                known_leftovers.clone_from(&world.shared.leftovers);
            }
            is_inherited = false;
            if worlds.changed().await.is_err() {
                return;
            }
        }
    }

    fn start(&self, task: &Arc<Task>, work: RunningWorkId, is_inherited: bool) -> TaskUpdateSender {
        let (worker, watch) = watch::channel(Arc::clone(task));
        match work {
            RunningWorkId::Job(id) => tokio::spawn(self.jobs.clone().run(watch, id, is_inherited)),
            RunningWorkId::Run(id) => {
                tokio::spawn(self.supervisor.clone().run(watch, id, is_inherited))
            }
            RunningWorkId::ForgeSync => tokio::spawn(self.forge_sync.clone().run(watch)),
        };
        worker
    }
}
