//! Trying each of a pool's workers in the way that a run would.

use std::time::Duration;

use futures_util::StreamExt;
use inspan_config::Pool;
use inspan_core::{Environment, Refusal};
use inspan_nomad::{Allocation, Job, Nomad, Reach, Stage};
use inspan_sys::random_token;
use inspan_worker::Errand;
use tokio::time::Instant;

use super::posting::does_not_start;
use super::{Setback, Station};

/// For the workers to start their keepers.
const PATIENCE: Duration = Duration::from_secs(20);
const AT_ONCE: usize = 16;

pub struct Probed {
    pub worker: String,
    /// Its versions, and which of the programs it has.
    pub found: Result<String, Refusal>,
}

/// One for each worker that is up and meets the pool's constraints.
pub async fn probe(
    pool: &Pool,
    environment: &Environment,
    programs: &[String],
) -> Result<Vec<Probed>, Refusal> {
    let nomad = Nomad::new(pool, environment)?;
    let berth = [format!("doctor-{}", random_token()), "probe".to_owned()];
    let id = format!("inspan-{}", berth[0]);
    let args = ["keep", &berth[0], &berth[1], "--briefly"];
    nomad.create(&Job { id: &id, args: &args, reach: Reach::EveryWorker, is_heavy: false }).await?;
    let probed = async {
        let each = |allocation: Allocation| {
            let (nomad, berth, id) = (&nomad, &berth, &id);
            async move {
                let mut found = try_worker(nomad, &allocation, berth, programs).await;
                // One that exits at once is seen to run for a moment.
                if found.is_err()
                    && let Ok((all, _)) = nomad.allocations(id, 0).await
                {
                    let now = all.into_iter().find(|it| it.id == allocation.id);
                    if let Some(Stage::Failed(why)) = now.map(|it| it.stage) {
                        found = Err(does_not_start(&allocation.worker, &why).into());
                    }
                }
                Probed {
                    worker: allocation.worker.name,
                    found: found.map_err(Setback::into_refusal),
                }
            }
        };
        let all = futures_util::stream::iter(started(&nomad, &id).await?);
        Ok(all.map(each).buffered(AT_ONCE).collect().await)
    };
    let probed = probed.await;
    nomad.purge(&id).await?;
    probed
}

async fn started(nomad: &Nomad, job: &str) -> Result<Vec<Allocation>, Refusal> {
    let (shortage, deadline) = (nomad.shortage(job).await?, Instant::now() + PATIENCE);
    let (mut all, mut index) = nomad.allocations(job, 0).await?;
    while all.iter().any(|it| it.stage == Stage::Starting) && Instant::now() < deadline {
        (all, index) = nomad.allocations(job, index).await?;
    }
    if all.is_empty() {
        let why =
            shortage.map_or("none that is up meets its constraints".to_owned(), |it| it.reason);
        let remedy = "see `nomad node status`; each worker needs the raw_exec driver enabled";
        return Err(Refusal::failure(format!("it has no worker: {why}"), remedy));
    }
    all.sort_by(|a, b| a.worker.name.cmp(&b.worker.name));
    Ok(all)
}

async fn try_worker(
    nomad: &Nomad,
    allocation: &Allocation,
    berth: &[String; 2],
    programs: &[String],
) -> Result<String, Setback> {
    if allocation.stage != Stage::Running {
        return Err(Setback::Away("it does not answer".to_owned()));
    }
    let station = Station::open(nomad, allocation, berth, programs.to_vec(), drop).await?;
    station.ask::<()>(Errand::Clear).await?;
    station.must_be_fit()?;
    let greeting = &station.greeting;
    let agents = match greeting.programs.join(", ") {
        none if none.is_empty() => "no agent on its PATH".to_owned(),
        some => format!("has {some}"),
    };
    Ok(format!("inspan {}, git {}; {agents}", greeting.version, greeting.git.clone()?))
}
