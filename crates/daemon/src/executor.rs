//! Makes each task's stored activity happen. It chooses nothing.
//!
//! Starting work and recovering from a crash are the same thing here: an activity that has no
//! worker gets one.

use std::collections::BTreeMap;
use std::sync::Arc;

use inspan_core::{Activity, JobId, Remnant, RunId, Task, TaskId};
use tokio::sync::watch;

use crate::state::Daemon;
use crate::{jobs, outside, pools, runs};

/// A worker's view of its task, as last stored.
pub(crate) type Watched = watch::Receiver<Arc<Task>>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Duty {
    Job(JobId),
    Run(RunId),
    Outside,
}

fn duties(task: &Task) -> impl Iterator<Item = Duty> + use<> {
    let activity = match &task.activity {
        Activity::Idle => None,
        Activity::Job { id, .. } => Some(Duty::Job(*id)),
        Activity::Run(run) => Some(Duty::Run(run.id)),
    };
    activity.into_iter().chain(task.has_outside_business().then_some(Duty::Outside))
}

pub(crate) async fn run(daemon: Arc<Daemon>) {
    let mut worlds = daemon.world.clone();
    let mut workers: BTreeMap<(TaskId, Duty), watch::Sender<Arc<Task>>> = BTreeMap::new();
    let (mut inherited, mut remnants) = (true, Vec::<Remnant>::new());
    loop {
        let world = Arc::clone(&worlds.borrow_and_update());
        let mut earlier = std::mem::take(&mut workers);
        for (task, duty) in
            world.tasks.values().flat_map(|task| duties(task).map(move |it| (task, it)))
        {
            let worker = earlier.remove(&(task.id, duty)).unwrap_or_else(|| {
                let (worker, watched) = watch::channel(Arc::clone(task));
                let daemon = Arc::clone(&daemon);
                match duty {
                    Duty::Job(id) => tokio::spawn(jobs::carry_out(daemon, watched, id, inherited)),
                    Duty::Run(id) => tokio::spawn(runs::supervise(daemon, watched, id, inherited)),
                    Duty::Outside => tokio::spawn(outside::tend(daemon, watched)),
                };
                worker
            });
            worker.send_if_modified(|seen| {
                !Arc::ptr_eq(&std::mem::replace(seen, Arc::clone(task)), task)
            });
            workers.insert((task.id, duty), worker);
        }
        if remnants != world.ledger.remnants {
            for new in world.ledger.remnants.iter().filter(|it| !remnants.contains(it)) {
                tokio::spawn(pools::remnants::salvage(Arc::clone(&daemon), new.clone()));
            }
            remnants.clone_from(&world.ledger.remnants);
        }
        inherited = false;
        if worlds.changed().await.is_err() {
            return;
        }
    }
}
