//! Having a keeper run on a worker.

use inspan_core::{Refusal, Worker};
use inspan_nomad::{Allocation, Job, Nomad, Reach, Stage};
use tokio::net::UnixStream;

use super::{Setback, Station};

/// A keeper that is wanted. Its job's id follows from what it keeps, so it is found again after
/// any restart, and never submitted twice.
pub(crate) struct Posting {
    pub(crate) job: String,
    /// The names of the task's directory on the worker, and of the run's.
    berth: [String; 2],
    /// Any will do, until there is one.
    pub(crate) worker: Option<Worker>,
    /// Whether it is for a run, and so asks for the pool's resources.
    is_heavy: bool,
    /// Whether its job was made anew, and has yet to answer.
    is_untried: bool,
    /// Whether this daemon submitted its job, and so knows what that asks for.
    is_own: bool,
}

impl Posting {
    pub(crate) fn new(
        job: String,
        berth: [String; 2],
        worker: Option<Worker>,
        is_heavy: bool,
    ) -> Self {
        Self { job, berth, worker, is_heavy, is_untried: false, is_own: false }
    }

    /// Waits until its job runs. `unplaced` is told why it does not, if there is a reason.
    pub(crate) async fn place(
        &mut self,
        as_configured: impl Fn() -> Result<Nomad, Refusal>,
        unplaced: impl Fn(String) -> Telling,
    ) -> Result<(Nomad, Allocation), Setback> {
        let (mut nomad, mut index) = (as_configured()?, 0);
        loop {
            let (mut all, newest) = nomad.allocations(&self.job, index).await?;
            index = newest;
            if all.is_empty() {
                self.create(&nomad).await?;
                let fresh = as_configured()?;
                match nomad.shortage(&self.job).await? {
                    // It may wait for what the pool no longer asks.
                    Some(_) if !self.is_own || fresh.pool() != nomad.pool() => {
                        nomad.purge(&self.job).await?;
                        (nomad, index) = (fresh, 0);
                    }
                    Some(it) if self.worker.is_some() && !it.is_of_room => {
                        return Err(Setback::Away(it.reason));
                    }
                    Some(it) => unplaced(it.reason).await,
                    None => {}
                }
                continue;
            }
            all.retain(|it| self.worker.as_ref().is_none_or(|worker| worker.id == it.worker.id));
            let Some(found) = all.into_iter().min_by_key(|it| it.stage.clone()) else {
                nomad.purge(&self.job).await?;
                continue;
            };
            match &found.stage {
                Stage::Running => return Ok((nomad, found)),
                Stage::Starting => {}
                Stage::Unknown if self.worker.is_some() => {
                    return Err(Setback::Away("Nomad has lost contact with it".to_owned()));
                }
                Stage::Failed(why) if std::mem::take(&mut self.is_untried) => {
                    return Err(does_not_start(&found.worker, why).into());
                }
                // That proves nothing about the run. Another keeper will look.
                Stage::Unknown | Stage::Ended | Stage::Failed(_) => nomad.purge(&self.job).await?,
            }
        }
    }

    /// `called` is given each connection that the run makes to its daemon.
    pub(crate) async fn open(
        &mut self,
        nomad: &Nomad,
        allocation: &Allocation,
        called: impl Fn(UnixStream) + Send + 'static,
    ) -> Result<Station, Setback> {
        let station = Station::open(nomad, allocation, &self.berth, Vec::new(), called).await?;
        self.is_untried = false;
        Ok(station)
    }

    async fn create(&mut self, nomad: &Nomad) -> Result<(), Setback> {
        let [task, run] = &self.berth;
        let reach = self.worker.as_ref().map_or(Reach::AnyWorker, |it| Reach::Worker(&it.id));
        let job = Job { id: &self.job, args: &["keep", task, run], reach, is_heavy: self.is_heavy };
        self.is_untried = true;
        self.is_own |= nomad.create(&job).await?;
        Ok(())
    }
}

pub(crate) type Telling = futures_util::future::BoxFuture<'static, ()>;

pub(super) fn does_not_start(worker: &Worker, why: &str) -> Refusal {
    Refusal::failure(
        format!("inspan does not start on {}: {}", worker.name, why.trim_end_matches('.')),
        format!(
            "check the pool's `user` and `memory`, or install inspan {} there, on the PATH that \
            Nomad has or at the pool's `command`",
            inspan_sys::version()
        ),
    )
}
