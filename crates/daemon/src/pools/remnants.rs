//! Dealing with what tasks have left in pools: ending a run that was given up, saving its work,
//! and removing its files and its job.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use inspan_core::{Command, Remnant, Salvage, Task};
use inspan_host::journal::Replica;
use inspan_sys::files;
use inspan_worker::Errand;
use jiff::Timestamp;
use tokio::time::sleep;

use super::{PAUSES, Posting, Setback, Station, job_id, pairs};
use crate::runs;
use crate::state::Daemon;

/// For a worker to come back.
const PATIENCE: Duration = Duration::from_secs(7 * 86_400);
/// Nobody waits for a remnant, so in time it is tried seldom.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub(crate) async fn salvage(daemon: Arc<Daemon>, remnant: Remnant) {
    let (mut posting, mut pause) = (None, PAUSES.0);
    let salvage = loop {
        let why = match visit(&daemon, &remnant, &mut posting).await {
            Ok(refs) => break Salvage::Saved(refs),
            Err(setback) => setback.into_refusal().message,
        };
        let age = Timestamp::now().duration_since(remnant.since).unsigned_abs();
        if age > PATIENCE {
            // Its job is left too, if Nomad is what cannot be reached.
            let nomad =
                daemon.task(remnant.task).and_then(|task| daemon.nomad(&task, &remnant.pool));
            if let (Ok(nomad), Some(posting)) = (nomad, posting) {
                let _ = nomad.purge(&posting.job).await;
            }
            break Salvage::GivenUp(why);
        }
        sleep(pause).await;
        pause = (pause * 2).min((age / 20).clamp(PAUSES.1, LONGEST_PAUSE));
    };
    let (task, command) = (remnant.task, Command::Salvaged { remnant, salvage });
    while daemon.engine.command(command.clone(), None).await.is_err() {
        sleep(PAUSES.1).await;
    }
    let _ = daemon.offload(move |daemon| daemon.tidy(&*daemon.task(task)?)).await;
}

async fn visit(
    daemon: &Arc<Daemon>,
    remnant: &Remnant,
    posting: &mut Option<Posting>,
) -> Result<Vec<String>, Setback> {
    let task = daemon.task(remnant.task)?;
    let (nomad, name) = (daemon.nomad(&task, &remnant.pool)?, remnant.placement.name(&task.token));
    let (job, run) = match remnant.run {
        Some(run) => (job_id(&task.token, run), format!("run-{run}")),
        None => (format!("inspan-{name}-clear"), "clear".to_owned()),
    };
    let worker = remnant.placement.worker.clone();
    let posting = posting.get_or_insert(Posting::new(job, [name, run], worker, false));
    if posting.worker.is_some() {
        let nomad = || daemon.nomad(&task, &remnant.pool);
        let (nomad, allocation) = posting.place(nomad, |_| async {}.boxed()).await?;
        let station = posting.open(&nomad, &allocation, drop).await?;
        save(daemon, &station, &task, remnant).await?;
        station.ask::<()>(Errand::Clear).await?;
    }
    nomad.purge(&posting.job).await?;
    // These are looked for, and not remembered, as an earlier daemon may have saved them.
    let generation = remnant.placement.generation;
    let late = move |daemon: &Daemon| {
        let pairs = pairs(&daemon.git_of(&task)?, &task);
        Ok(pairs.iter().filter_map(|pair| pair.worktree.late(generation)).take(1).collect())
    };
    match remnant.host {
        Some(_) => Ok(daemon.offload(late).await?),
        None => Ok(Vec::new()),
    }
}

async fn save(
    daemon: &Daemon,
    station: &Station,
    task: &Task,
    remnant: &Remnant,
) -> Result<(), Setback> {
    let Some((run, host)) = remnant.run.zip(remnant.host.clone()) else { return Ok(()) };
    station.ask::<()>(Errand::Stop(host.clone())).await?;
    let settle = Errand::Settle { host, process: None, mark: runs::mark(task, run) };
    if station.ask::<Option<bool>>(settle).await?.is_none() {
        return Err(Setback::Away("its run would not end".to_owned()));
    }
    if !station.greeting.is_furnished {
        return Ok(());
    }
    let place = daemon.home.run(&task.token, run);
    files::private_dir(&place.dir)?;
    station.copy_journal(Replica::open(&place.journal())?).await?;
    for pair in pairs(&daemon.git_of(task)?, task) {
        let (scratch, generation) = (place.dir.clone(), remnant.placement.generation);
        let keep = move |wire: &mut _| {
            let cargo = pair.fetch(wire, true, &scratch)?;
            Ok(pair.worktree.keep_late(generation, &cargo.checkpoint)?)
        };
        station.errand(keep).await?;
    }
    Ok(())
}
