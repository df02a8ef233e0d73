//! The Nomad job that runs inspan's worker service for one run.

use inspan_core::run::{PendingWorkerCleanup, Worker};
use inspan_core::{RunId, Task, UserError};
use inspan_remote::nomad::{Allocation, AllocationState, Job, JobPlacement, NomadClient};
use tokio::net::UnixStream;

use super::{PoolError, WorkerConnection};

pub(crate) struct WorkerJob {
    /// It is derived from the task and the run. So the job is found again after a restart, and is
    /// never submitted twice.
    pub(super) id: String,
    /// The names of the task's directory on the worker, and of the run's.
    dirs: [String; 2],
    /// `None` while any worker will do.
    pub(crate) worker: Option<Worker>,
    /// Whether it asks for the pool's resources. A job that only cleans up does not.
    needs_pool_resources: bool,
    /// Whether it was just submitted, and has not answered yet.
    is_untried: bool,
    /// Whether this daemon submitted it, and so knows what resources it asks for.
    is_own: bool,
}

impl WorkerJob {
    pub(crate) fn for_run(task: &Task, run: RunId) -> Self {
        Self {
            id: format!("inspan-{}-run-{run}", task.token),
            dirs: [task.placement.name(&task.token), format!("run-{run}")],
            worker: task.placement.worker.clone(),
            needs_pool_resources: true,
            is_untried: false,
            is_own: false,
        }
    }

    /// An abandoned run's own job, or else one that only removes the task's files.
    pub(super) fn for_leftover(task: &Task, leftover: &PendingWorkerCleanup) -> Self {
        let name = leftover.placement.name(&task.token);
        let (id, run_dir) = match leftover.run {
            Some(run) => (Self::for_run(task, run).id, format!("run-{run}")),
            None => (format!("inspan-{name}-clear"), "clear".to_owned()),
        };
        Self {
            id,
            dirs: [name, run_dir],
            worker: leftover.placement.worker.clone(),
            needs_pool_resources: false,
            is_untried: false,
            is_own: false,
        }
    }

    /// Waits until the job runs. `client` makes a client from the pool's current config, and
    /// `on_wait` receives Nomad's reason whenever the job cannot be placed.
    pub(crate) async fn place<
        C: Future<Output = Result<NomadClient, UserError>>,
        W: Future<Output = ()>,
    >(
        &mut self,
        client: impl Fn() -> C,
        on_wait: impl Fn(String) -> W,
    ) -> Result<(NomadClient, Allocation), PoolError> {
        let mut nomad = client().await?;
        let mut index = 0;
        loop {
            let (mut all, newest) = nomad.allocations(&self.id, index).await?;
            index = newest;
            if all.is_empty() {
                self.submit(&nomad).await?;
                let fresh = client().await?;
                match nomad.placement_failure(&self.id).await? {
                    // The job may be waiting for resources that the config no longer asks for.
                    Some(_) if !self.is_own || fresh.pool() != nomad.pool() => {
                        nomad.purge(&self.id).await?;
                        nomad = fresh;
                        index = 0;
                    }
                    Some(failure) if self.worker.is_some() && !failure.is_out_of_capacity => {
                        return Err(PoolError::Unreachable(failure.reason));
                    }
                    Some(failure) => on_wait(failure.reason).await,
                    None => {}
                }
                continue;
            }
            if let Some(worker) = &self.worker {
                all.retain(|allocation| allocation.worker.id == worker.id);
            }
            let Some(found) = all.into_iter().min_by_key(|allocation| allocation.state.clone())
            else {
                nomad.purge(&self.id).await?;
                continue;
            };
            match &found.state {
                AllocationState::Running => return Ok((nomad, found)),
                AllocationState::Starting => {}
                AllocationState::Unknown if self.worker.is_some() => {
                    return Err(PoolError::Unreachable(
                        "Nomad has lost contact with it".to_owned(),
                    ));
                }
                AllocationState::Failed(why) if std::mem::take(&mut self.is_untried) => {
                    return Err(does_not_start(&found.worker, why).into());
                }
                // The run may have outlived its worker service. A new one will find out.
                AllocationState::Unknown | AllocationState::Ended | AllocationState::Failed(_) => {
                    nomad.purge(&self.id).await?
                }
            }
        }
    }

    /// `on_call` receives each connection that the run makes to its daemon.
    pub(crate) async fn connect(
        &mut self,
        nomad: &NomadClient,
        allocation: &Allocation,
        on_call: impl Fn(UnixStream) + Send + 'static,
    ) -> Result<WorkerConnection, PoolError> {
        let worker =
            WorkerConnection::open(nomad, allocation, &self.dirs, Vec::new(), on_call).await?;
        self.is_untried = false;
        Ok(worker)
    }

    async fn submit(&mut self, nomad: &NomadClient) -> Result<(), PoolError> {
        let [task, run] = &self.dirs;
        let run_on = self
            .worker
            .as_ref()
            .map_or(JobPlacement::AnyWorker, |worker| JobPlacement::Worker(&worker.id));
        let job = Job {
            id: &self.id,
            args: &["keep", task, run],
            run_on,
            needs_pool_resources: self.needs_pool_resources,
        };
        self.is_untried = true;
        self.is_own |= nomad.create(&job).await?;
        Ok(())
    }
}

pub(super) fn does_not_start(worker: &Worker, why: &str) -> UserError {
    UserError::failure(
        format!("inspan does not start on {}: {}", worker.name, why.trim_end_matches('.')),
        format!(
            "check the pool's `user` and `memory`, or install inspan {} there, on the PATH that \
            Nomad has or at the pool's `command`",
            inspan_sys::version()
        ),
    )
}
