//! Cleaning up what a task left on a worker: ending an abandoned run, saving its work, and removing
//! its files and its job.

use std::sync::Arc;
use std::time::Duration;

use inspan_core::planner_input::Command;
use inspan_core::run::{PendingWorkerCleanup, WorkerCleanupResult};
use inspan_core::{Task, UserError};
use inspan_host::journal::JournalReplica;
use inspan_remote::worker::WorkerRequest;
use inspan_sys::{Home, files};
use jiff::Timestamp;
use tokio::time::sleep;

use super::{
    FIRST_RETRY, LONGEST_RETRY, PoolError, Pools, WorkerConnection, WorkerJob, worktree_pairs,
};
use crate::blocking_calls::RunBlocking;
use crate::cleanup::Cleaner;
use crate::engine::EngineHandle;
use crate::log_errors::LogErrorExt;
use crate::process_env_markers;
use crate::sandbox::TaskSandboxFactory;
use crate::state_reader::StateReader;

/// How long a worker gets to come back.
const GIVE_UP_AFTER: Duration = Duration::from_secs(7 * 86_400);
/// Nobody waits for a leftover, so an old one is retried only this often.
const SLOWEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub(crate) struct WorkerCleaner {
    home: Arc<Home>,
    engine: EngineHandle,
    state: StateReader,
    pools: Pools,
    sandboxes: TaskSandboxFactory,
    cleaner: Cleaner,
}

impl WorkerCleaner {
    pub(crate) fn new(
        home: Arc<Home>,
        engine: EngineHandle,
        state: StateReader,
        pools: Pools,
        sandboxes: TaskSandboxFactory,
        cleaner: Cleaner,
    ) -> Self {
        Self { home, engine, state, pools, sandboxes, cleaner }
    }

    pub(crate) async fn run(self, leftover: PendingWorkerCleanup) {
        let id = leftover.task;
        let mut job = None;
        let mut pause = FIRST_RETRY;
        let mut last_error = None;
        let result = loop {
            let why = match self.attempt(&leftover, &mut job).await {
                Ok(refs) => break WorkerCleanupResult::Saved(refs),
                Err(error) => UserError::from(error).message,
            };
            if last_error.replace(why.clone()).as_ref() != Some(&why) {
                tracing::warn!(task = %id, "cannot clean up on a worker yet: {why}");
            }
            let age = Timestamp::now().duration_since(leftover.since).unsigned_abs();
            if age > GIVE_UP_AFTER {
                if let (Ok(task), Some(job)) = (self.state.task_async(id).await, &job) {
                    self.pools.purge(task, &leftover.pool, job).await.or_log("remove a run's job");
                }
                break WorkerCleanupResult::GivenUp(why);
            }
            sleep(pause).await;
            pause = (pause * 2).min((age / 20).clamp(LONGEST_RETRY, SLOWEST_RETRY));
        };
        let command = Command::LeftoverCleared { leftover, result };
        // The engine logs a failed write.
        while self.engine.command(command.clone(), None).await.is_err() {
            sleep(LONGEST_RETRY).await;
        }
        self.cleaner.clean_task(id).await;
    }

    /// Returns the refs under which work was saved.
    async fn attempt(
        &self,
        leftover: &PendingWorkerCleanup,
        job: &mut Option<WorkerJob>,
    ) -> Result<Vec<String>, PoolError> {
        let task = self.state.task_async(leftover.task).await?;
        let job = job.get_or_insert_with(|| WorkerJob::for_leftover(&task, leftover));
        if job.worker.is_some() {
            let nomad = || self.pools.nomad(Arc::clone(&task), &leftover.pool);
            let (nomad, allocation) = job.place(nomad, |_| async {}).await?;
            let worker = job.connect(&nomad, &allocation, drop).await?;
            self.save_work(&worker, &task, leftover).await?;
            worker.request::<()>(WorkerRequest::RemoveTask).await?;
        }
        self.pools.purge(Arc::clone(&task), &leftover.pool, job).await?;
        if leftover.host.is_none() {
            return Ok(Vec::new());
        }
        // The refs are looked up, because an earlier daemon may have saved them.
        let generation = leftover.placement.generation;
        let refs = self.sandboxes.offload(move |sandboxes| {
            let pairs = worktree_pairs(&sandboxes.git(&task)?, &task);
            Ok(pairs.iter().filter_map(|pair| pair.worktree.late(generation)).take(1).collect())
        });
        Ok(refs.await?)
    }

    async fn save_work(
        &self,
        worker: &WorkerConnection,
        task: &Arc<Task>,
        leftover: &PendingWorkerCleanup,
    ) -> Result<(), PoolError> {
        let Some((run, host)) = leftover.run.zip(leftover.host.clone()) else { return Ok(()) };
        worker.request::<()>(WorkerRequest::Stop(host.clone())).await?;
        let settle = WorkerRequest::ConfirmDead {
            host,
            process: None,
            mark: process_env_markers::of_run(task, run),
        };
        if worker.request::<Option<bool>>(settle).await?.is_none() {
            return Err(PoolError::Unreachable("its run did not stop".to_owned()));
        }
        if !worker.worker_info.has_workspace {
            return Ok(());
        }
        let place = self.home.run(&task.token, run);
        let replica = place.offload(|place| {
            files::private_dir(&place.dir)?;
            Ok(JournalReplica::open(&place.journal())?)
        });
        worker.copy_journal(replica.await?).await?;
        let task = Arc::clone(task);
        let pairs = self
            .sandboxes
            .offload(move |sandboxes| Ok(worktree_pairs(&sandboxes.git(&task)?, &task)));
        let generation = leftover.placement.generation;
        for pair in pairs.await? {
            let scratch = place.dir.clone();
            let save = move |wire: &mut _| {
                let result = pair.fetch(wire, true, &scratch)?;
                Ok(pair.worktree.keep_late(generation, &result.checkpoint)?)
            };
            worker.exchange(save).await?;
        }
        Ok(())
    }
}
