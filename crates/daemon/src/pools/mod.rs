//! Reaching the workers of a pool.
//!
//! A Nomad job runs inspan's worker service on a worker (`job`), and the daemon talks to that service
//! through `alloc exec` (`connection`).

mod connection;
mod error;
mod nomad_job;
mod probe;
mod results_marker;
mod worker_cleanup;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use inspan_core::{CommitId, RunId, Task, TaskId, UserError};
use inspan_git::Git;
use inspan_remote::nomad::NomadClient;
use inspan_remote::worker::{MirroredWorktree, WorktreeCopy};

pub(crate) use self::connection::WorkerConnection;
pub(crate) use self::error::PoolError;
pub(crate) use self::nomad_job::WorkerJob;
pub use self::probe::{WorkerProbeResult, probe};
pub(crate) use self::results_marker::{
    ResultsReceivedMarker, changed_on_worker, ignored_on_worker,
};
pub(crate) use self::worker_cleanup::WorkerCleaner;
use crate::blocking_calls::{RunBlocking, lock};
use crate::live_config::LiveConfig;
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::workspace_paths::worktrees;

/// The bounds of the backoff for a worker that is unreachable.
pub(crate) const FIRST_RETRY: Duration = Duration::from_millis(100);
pub(crate) const LONGEST_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Pools {
    files: TaskEnvAndAttachments,
    config: LiveConfig,
    /// The connections of the runs that are being followed.
    connections: Arc<Mutex<HashMap<TaskId, (RunId, WorkerConnection)>>>,
}

impl Pools {
    pub(crate) fn new(files: TaskEnvAndAttachments, config: LiveConfig) -> Self {
        Self { files, config, connections: Arc::default() }
    }

    /// A client for the pool as it is now configured. It uses the token of the shell that added or
    /// last retried the task.
    pub(crate) async fn nomad(
        &self,
        task: Arc<Task>,
        pool: &str,
    ) -> Result<NomadClient, UserError> {
        let pool = pool.to_owned();
        self.offload(move |pools| {
            let own = pools.files.environment_of(&task)?;
            let variables = pools.files.daemon_environment().iter().chain(own.iter());
            let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
            NomadClient::new(pools.config.in_force().pool(&pool)?, &variables)
        })
        .await
    }

    pub(crate) async fn purge(
        &self,
        task: Arc<Task>,
        pool: &str,
        job: &WorkerJob,
    ) -> Result<(), PoolError> {
        Ok(self.nomad(task, pool).await?.purge(&job.id).await?)
    }

    pub(crate) fn register(&self, task: TaskId, run: RunId, worker: WorkerConnection) {
        lock(&self.connections).insert(task, (run, worker));
    }

    pub(crate) fn unregister(&self, run: RunId) {
        lock(&self.connections).retain(|_, (registered, _)| *registered != run);
    }

    /// The name of a repository's mirror on a worker. No two homes share one.
    pub(crate) fn mirror_name(&self, pair: &MirroredWorktree) -> String {
        let home = self.files.home().dir();
        let names = format!("{home:?} {:?} {}", pair.repo.git_dir, pair.repo.shallow());
        inspan_sys::digest(names.as_bytes())
    }

    /// Checkpoints of what a task's run has done so far, if it is on a worker that answers.
    pub(crate) fn live_checkpoints(&self, git: &Git, task: &Task) -> Option<Vec<CommitId>> {
        let (run, worker) = lock(&self.connections).get(&task.id).cloned()?;
        let scratch = self.files.home().run(&task.token, run).dir;
        let fetch = |pair: &MirroredWorktree| {
            let mut worker_socket =
                tokio::runtime::Handle::current().block_on(worker.worker_socket()).ok()?;
            Some(pair.fetch(&mut worker_socket, false, &scratch).ok()?.checkpoint)
        };
        worktree_pairs(git, task).iter().map(fetch).collect()
    }
}

/// Each of a task's worktrees, with its copy on the worker.
pub(crate) fn worktree_pairs(git: &Git, task: &Task) -> Vec<MirroredWorktree> {
    let Some(workspace) = &task.workspace else { return Vec::new() };
    let parts = task.spec.repos.iter().zip(&workspace.trees).zip(worktrees(git, task));
    parts
        .map(|((source, tree), worktree)| MirroredWorktree {
            repo: git.repo(source),
            worktree,
            copy: WorktreeCopy {
                name: tree.worktree.file_name().unwrap_or_default().display().to_string(),
                branch: workspace.branch.clone(),
                head: tree.head.clone(),
            },
            base: source.base.clone(),
            base_commit: tree.base_commit.clone(),
        })
        .collect()
}
