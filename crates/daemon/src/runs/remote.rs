//! A run on a worker.
//!
//! While it is followed, its host's socket is relayed to where a local one's would be, and its
//! journal is copied there. So nothing else in the daemon need know where it is.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use inspan_core::{Actor, Observation, PoolNews, ProcessId, RefusalKind, RunNews, Task};
use inspan_host::journal::Replica;
use inspan_relay::{Target, splice};
use inspan_sys::{At, faults, files};
use inspan_worker::Errand;
use tokio::net::UnixListener;
use tokio::time::{Instant, sleep, timeout};

use super::cargo::Receipt;
use super::ground::Ground;
use super::launch;
use super::{Supervisor, is_stopping, mark};
use crate::executor::Watched;
use crate::pools::{PAUSES, Posting, Setback, Station, job_id};

/// A Nomad server that has just started knows no token until it has read its log.
const DENIAL_PATIENCE: Duration = Duration::from_secs(10);

impl Supervisor {
    /// `None` once the planner has given the run up: it is then a remnant.
    pub(super) async fn see_through_in(&mut self, pool: &str) -> Option<RunNews> {
        let (task, mut pause, mut denied_since) = (Arc::clone(&self.task), PAUSES.0, None);
        let berth = [task.placement.name(&task.token), format!("run-{}", self.id)];
        let mut posting =
            Posting::new(job_id(&task.token, self.id), berth, task.placement.worker.clone(), true);
        let news = loop {
            let attempt = self.attempt(pool, &mut posting).await;
            self.daemon.stations.all().retain(|_, (run, _)| *run != self.id);
            let run = self.current()?.run()?.clone();
            let is_denied =
                matches!(&attempt, Err(Setback::Refused(it)) if it.kind == RefusalKind::Forbidden);
            denied_since = is_denied.then(|| denied_since.unwrap_or_else(Instant::now));
            let may_pass = denied_since.is_some_and(|since| since.elapsed() < DENIAL_PATIENCE);
            let news = match attempt {
                Ok(rebooted) => break RunNews::Over { rebooted },
                Err(_) if run.host.is_none() && run.stop.is_some() => {
                    break RunNews::Over { rebooted: false };
                }
                Err(_)
                    if run.host.is_none()
                        && let Some(news) = self.objection_of_worker() =>
                {
                    break news;
                }
                Err(Setback::Refused(refusal)) if run.host.is_none() && !may_pass => {
                    break super::unhosted(&refusal);
                }
                Err(Setback::Refused(it)) => PoolNews::Obstructed(format!("{it}; {}", it.remedy)),
                Err(Setback::Away(why)) => PoolNews::Unreachable(why),
            };
            pause = if self.doubted { (pause * 2).min(PAUSES.1) } else { PAUSES.0 };
            self.doubted = true;
            self.tell(RunNews::Pool(news)).await;
            self.watched.mark_unchanged();
            let _ = timeout(pause, self.watched.changed()).await;
        };
        faults::point("job-before-purge");
        let nomad = self.daemon.nomad(&*self.current()?, pool);
        if async { Ok::<_, Setback>(nomad?.purge(&posting.job).await?) }.await.is_err() {
            self.tell(RunNews::Pool(PoolNews::JobLeft)).await;
        }
        Some(news)
    }

    /// Takes the run as far as one connection lasts. Returns whether a reboot ended it.
    async fn attempt(&mut self, pool: &str, posting: &mut Posting) -> Result<bool, Setback> {
        files::private_dir(&self.place.dir)?;
        let receipt = match Receipt::read(&self.place)? {
            Some(receipt) => receipt,
            None => {
                let unwanted = unwanted(self.watched.clone());
                let station = tokio::select! {
                    biased;
                    () = unwanted => return Err(Setback::broken()),
                    station = self.reach(pool, posting) => station?,
                };
                // Git may be at work for it, and so it is ended by its link, and never dropped.
                let (link, watched) = (station.link.clone(), self.watched.clone());
                let breaker = tokio::spawn(self::unwanted(watched).map(move |()| link.close()));
                let receipt = self.attend(&station).await;
                breaker.abort();
                station.link.close();
                receipt?
            }
        };
        self.take_on(receipt).await
    }

    async fn reach(&self, pool: &str, posting: &mut Posting) -> Result<Station, Setback> {
        let (task, run) = (self.current().ok_or_else(Setback::broken)?, self.id);
        let (nomad, id) = (|| self.daemon.nomad(&self.watched.borrow(), pool), task.id);
        let unplaced = |why| {
            let (daemon, news) = (Arc::clone(&self.daemon), RunNews::Pool(PoolNews::Unplaced(why)));
            async move { daemon.engine.observe(id, Observation::Run { run, news }).await }.boxed()
        };
        let (nomad, allocation) = posting.place(nomad, unplaced).await?;
        faults::point("job-after-placing");
        let (callers, who) = (self.daemon.callers.clone(), Actor::Run { task: id, run: Some(run) });
        let station =
            posting.open(&nomad, &allocation, move |it| drop(callers.send((it, who)))).await?;
        if task.run().is_some_and(|run| run.host.is_none())
            && let Err(unfit) = station.must_be_fit()
        {
            // The task may never come back to this worker.
            if !station.greeting.is_furnished {
                let _ = station.ask::<()>(Errand::Clear).await;
            }
            return Err(unfit.into());
        }
        posting.worker = Some(station.worker.clone());
        Ok(station)
    }

    async fn attend(&mut self, station: &Station) -> Result<Receipt, Setback> {
        self.tell(RunNews::Pool(PoolNews::Placed(
            station.worker.clone(),
            station.greeting.sandbox,
        )))
        .await;
        self.doubted = false;
        let task = self.current().ok_or_else(Setback::broken)?;
        let host = task.run().and_then(|run| run.host.clone());
        if !station.greeting.is_furnished
            && (host.is_some() || self.task.placement.worker.is_some())
        {
            self.tell(RunNews::Pool(PoolNews::Wiped)).await;
            return Err(Setback::broken());
        }
        if host.is_none() && self.objection_of_worker().is_some() {
            return Err(Setback::broken());
        }
        let socket = self.socket()?;
        files::remove(&socket)?;
        let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
        let relay = tokio::spawn(relay(listener, station.clone()));
        let rebooted = async {
            let host = match host {
                Some(host) => host,
                None => self.start_host_at(station, &task).await?,
            };
            self.daemon.stations.all().insert(task.id, (self.id, station.clone()));
            let stopper = stopper(self.watched.clone(), station, host.clone());
            tokio::select! {
                rebooted = self.outlive_at(station, &host) => rebooted,
                never = stopper => never,
            }
        };
        let rebooted = rebooted.await;
        relay.abort();
        files::remove(&socket)?;
        self.collect(station, rebooted?).await
    }

    fn objection_of_worker(&self) -> Option<RunNews> {
        let task = self.current()?;
        self.objection(&task, task.run()?, task.placement.sandbox?)
    }

    async fn start_host_at(
        &mut self,
        station: &Station,
        task: &Arc<Task>,
    ) -> Result<ProcessId, Setback> {
        self.furnish(station).await?;
        // Messages may have come meanwhile.
        let task = self.current().unwrap_or_else(|| Arc::clone(task));
        let run = task.run().ok_or_else(Setback::broken)?;
        let ground = Ground::there(&self.daemon, &task, run.id, &station.greeting)?;
        let launch = launch::launch(&self.daemon, &task, run, ground).await?;
        let mut wire = station.wire().await?;
        let claim = move || wire.ask(&Errand::Claim).map(|claimant: ProcessId| (claimant, wire));
        let (claimant, mut wire) =
            tokio::task::spawn_blocking(claim).await.map_err(|_| Setback::broken())??;
        if self.claim(&claimant).await.as_ref() != Some(&claimant) {
            return Err(Setback::broken());
        }
        // If it does not arrive, the host exits, and is found out like any other.
        let _ = tokio::task::spawn_blocking(move || wire.ask::<()>(&launch)).await;
        faults::point("permit-after-answer");
        Ok(claimant)
    }

    /// Returns once the keeper has proven the host, and all that it started, dead.
    async fn outlive_at(&mut self, station: &Station, host: &ProcessId) -> Result<bool, Setback> {
        self.replica = Some(Replica::open(&self.place.journal())?);
        let mut pause = Duration::from_millis(5);
        loop {
            self.follow().await;
            let (host, process, mark) =
                (host.clone(), self.process.clone(), mark(&self.task, self.id));
            match station.ask(Errand::Settle { host, process, mark }).await? {
                Some(rebooted) => return Ok(rebooted),
                None if pause < PAUSES.1 => sleep(pause).await,
                None => {
                    return Err(Setback::Away("the run's host there does not answer".to_owned()));
                }
            }
            pause *= 2;
        }
    }
}

/// Returns if the run is given up, or is stopped before it has a host.
async fn unwanted(mut watched: Watched) {
    let _ = watched
        .wait_for(|it| it.run().is_some_and(|run| run.stop.is_some() && run.host.is_none()))
        .await;
}

/// Never returns.
async fn stopper<T>(mut watched: Watched, station: &Station, host: ProcessId) -> T {
    if watched.wait_for(is_stopping).await.is_ok() {
        let _ = station.ask::<()>(Errand::Stop(host)).await;
    }
    std::future::pending().await
}

/// Joins each connection to the host's socket on the worker.
async fn relay(listener: UnixListener, station: Station) {
    let target = Target::Host { socket: station.greeting.host_socket.clone() };
    loop {
        let (viewer, link, target) = match listener.accept().await {
            Ok((viewer, _)) => (viewer, station.link.clone(), target.clone()),
            Err(error) => return tracing::warn!("cannot relay a host's socket: {error}"),
        };
        tokio::spawn(async move {
            if let Ok(Ok(host)) = link.dial(&target).await {
                splice(viewer, host).await;
            }
        });
    }
}
