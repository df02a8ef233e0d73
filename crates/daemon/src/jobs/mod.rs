//! Running a job, which is mostly git work on a task's worktrees, and reporting its outcome.

mod commit_and_reset;
mod inspect_ci_workflows;
mod job_context;
mod landing;
mod plan_workspace;
mod prepare_and_inspect_checks;
mod preview;
mod prompts;
mod pull_requests;
mod setup_snapshots;
mod stale_locks;
mod workspace_lifecycle;

use std::sync::Arc;
use std::time::Duration;

use inspan_core::job::Job;
use inspan_core::planner_input::ExecutorReport;
use inspan_core::task::Activity;
use inspan_core::{JobId, Task};
use inspan_sys::faults;
use inspan_sys::run_processes::RunProcesses;
use tokio::sync::{RwLock, RwLockWriteGuard, Semaphore};
use tokio::time::{sleep, timeout};

use crate::blocking_calls::RunBlocking;
use crate::engine::EngineHandle;
use crate::forge_clients::ForgeClients;
use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::process_env_markers::{KILL_GRACE, ORPHAN_TIMEOUT, wait_for_orphans};
use crate::sandbox::TaskSandboxFactory;
use crate::spares::Spares;
use crate::state_reader::{StateReader, TaskWatch};
use crate::task_env_and_attachments::TaskEnvAndAttachments;

/// The limit for one job, including the hooks that it runs.
const JOB_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// Hundreds of jobs at once would be no faster, and could use up the daemon's file descriptors.
const CONCURRENT_JOBS: usize = 16;
/// A job that takes longer, as for a hook or the network, gives up its slot and goes on without one.
const SLOT_TIME: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct JobRunner {
    engine: EngineHandle,
    state: StateReader,
    config: LiveConfig,
    files: TaskEnvAndAttachments,
    sandboxes: TaskSandboxFactory,
    forges: ForgeClients,
    spares: Spares,
    slots: Arc<Semaphore>,
    /// Held for reading by each landing.
    landings: Arc<RwLock<()>>,
}

impl JobRunner {
    pub(crate) fn new(
        engine: EngineHandle,
        state: StateReader,
        config: LiveConfig,
        files: TaskEnvAndAttachments,
        sandboxes: TaskSandboxFactory,
        forges: ForgeClients,
        spares: Spares,
    ) -> Self {
        let slots = Arc::new(Semaphore::new(CONCURRENT_JOBS));
        Self {
            engine,
            state,
            config,
            files,
            sandboxes,
            forges,
            spares,
            slots,
            landings: Arc::default(),
        }
    }

    /// Waits for the landings under way, and starts no more while the guard is held. A landing holds
    /// locks in the user's checkout, so the daemon must not exit during one.
    pub(crate) async fn stop_landings(&self) -> RwLockWriteGuard<'_, ()> {
        self.landings.write().await
    }

    /// `is_inherited` says that an earlier daemon may have begun the job.
    pub(crate) async fn run(self, watch: TaskWatch, id: JobId, is_inherited: bool) {
        let task = Arc::clone(&watch.borrow());
        let Some(job) = task.job().cloned() else { return };
        let mark = format!("{}-job-{id}", task.token);
        if is_inherited {
            let wait = if is_aborted(&task) { Duration::ZERO } else { ORPHAN_TIMEOUT };
            wait_for_orphans(&mark, wait).await;
        }

        let slot = self.slots.acquire().await;
        let landing = match job {
            Job::Land { .. } => Some(self.landings.read().await),
            _ => None,
        };
        let work = self.offload({
            let task = Arc::clone(&task);
            let mark = mark.clone();
            move |runner| Ok(runner.perform(&task, &mark, &job))
        });
        let release_slot = async {
            sleep(SLOT_TIME).await;
            drop(slot);
            std::future::pending().await
        };
        let result = tokio::select! {
            result = work => result,
            never = kill_when_aborted(watch, &mark) => never,
            never = release_slot => never,
        };
        let result = result.unwrap_or_else(|error| Err(error.into()));
        drop(landing);
        faults::point("job-before-outcome");
        self.engine.observe(task.id, ExecutorReport::Job { job: id, result }).await;
    }
}

fn is_aborted(task: &Task) -> bool {
    matches!(task.activity, Activity::Job { abort: true, .. })
}

/// Kills a job's processes once it is aborted or has timed out. Never returns.
async fn kill_when_aborted<T>(mut watch: TaskWatch, mark: &str) -> T {
    let aborted = async {
        // If the daemon is stopping, git finishes by itself, as it does when the daemon is killed.
        if watch.wait_for(|task| is_aborted(task)).await.is_err() {
            std::future::pending().await
        }
    };
    let _ = timeout(JOB_TIMEOUT, aborted).await;
    // The job fails as its processes die, but may start more before it notices.
    loop {
        let mut processes = RunProcesses::marked(mark);
        let ended = tokio::task::spawn_blocking(move || processes.end(KILL_GRACE)).await;
        ended.or_log("end a job's processes");
        sleep(Duration::from_millis(50)).await;
    }
}
