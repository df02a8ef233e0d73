//! Trying each of a pool's workers in the way that a run would.

use std::time::Duration;

use futures_util::StreamExt;
use inspan_config::Pool;
use inspan_core::{Environment, UserError};
use inspan_remote::nomad::{Allocation, AllocationState, Job, JobPlacement, NomadClient};
use inspan_remote::worker::WorkerRequest;
use inspan_sys::random_token;
use tokio::time::Instant;

use super::nomad_job::does_not_start;
use super::{PoolError, WorkerConnection};

/// How long the workers get to start their agents.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const CONCURRENT_PROBES: usize = 16;

pub struct WorkerProbeResult {
    pub worker: String,
    /// The worker's versions, and which of the programs it has.
    pub found: Result<String, UserError>,
}

/// One for each worker that is up and meets the pool's constraints.
pub async fn probe(
    pool: &Pool,
    environment: &Environment,
    programs: &[String],
) -> Result<Vec<WorkerProbeResult>, UserError> {
    let nomad = NomadClient::new(pool, environment)?;
    let dirs = [format!("doctor-{}", random_token()), "probe".to_owned()];
    let id = format!("inspan-{}", dirs[0]);
    let args = ["keep", &dirs[0], &dirs[1], "--briefly"];
    let job = Job {
        id: &id,
        args: &args,
        run_on: JobPlacement::EveryWorker,
        needs_pool_resources: false,
    };
    nomad.create(&job).await?;
    let probed = async {
        let allocations = futures_util::stream::iter(started(&nomad, &id).await?);
        let probes =
            allocations.map(|allocation| probe_one(&nomad, &id, allocation, &dirs, programs));
        Ok(probes.buffered(CONCURRENT_PROBES).collect().await)
    };
    let probed = probed.await;
    nomad.purge(&id).await?;
    probed
}

async fn probe_one(
    nomad: &NomadClient,
    job: &str,
    allocation: Allocation,
    dirs: &[String; 2],
    programs: &[String],
) -> WorkerProbeResult {
    let mut found = try_worker(nomad, &allocation, dirs, programs).await.map_err(UserError::from);
    // Nomad briefly reports a job that exits at once as running, so ask it again.
    if found.is_err()
        && let Ok((all, _)) = nomad.allocations(job, 0).await
        && let Some(now) = all.into_iter().find(|other| other.id == allocation.id)
        && let AllocationState::Failed(why) = now.state
    {
        found = Err(does_not_start(&allocation.worker, &why));
    }
    WorkerProbeResult { worker: allocation.worker.name, found }
}

async fn started(nomad: &NomadClient, job: &str) -> Result<Vec<Allocation>, UserError> {
    let failure = nomad.placement_failure(job).await?;
    let deadline = Instant::now() + START_TIMEOUT;
    let (mut all, mut index) = nomad.allocations(job, 0).await?;
    while all.iter().any(|allocation| allocation.state == AllocationState::Starting)
        && Instant::now() < deadline
    {
        (all, index) = nomad.allocations(job, index).await?;
    }
    if all.is_empty() {
        let why = failure
            .map_or("none that is up meets its constraints".to_owned(), |failure| failure.reason);
        let remedy = "see `nomad node status`; each worker needs the raw_exec driver enabled";
        return Err(UserError::failure(format!("it has no worker: {why}"), remedy));
    }
    all.sort_by(|a, b| a.worker.name.cmp(&b.worker.name));
    Ok(all)
}

async fn try_worker(
    nomad: &NomadClient,
    allocation: &Allocation,
    dirs: &[String; 2],
    programs: &[String],
) -> Result<String, PoolError> {
    if allocation.state != AllocationState::Running {
        return Err(PoolError::Unreachable("it does not answer".to_owned()));
    }
    let worker = WorkerConnection::open(nomad, allocation, dirs, programs.to_vec(), drop).await?;
    worker.request::<()>(WorkerRequest::RemoveTask).await?;
    worker.check_versions()?;
    let worker_info = &worker.worker_info;
    let agents = if worker_info.programs.is_empty() {
        "no agent on its PATH".to_owned()
    } else {
        format!("has {}", worker_info.programs.join(", "))
    };
    Ok(format!("inspan {}, git {}; {agents}", worker_info.version, worker_info.git.clone()?))
}
