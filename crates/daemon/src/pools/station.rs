//! A connection to one keeper.

use std::sync::Arc;

use inspan_core::{Refusal, Worker};
use inspan_host::journal::Replica;
use inspan_nomad::{Allocation, Exec, Nomad};
use inspan_relay::{Link, Target};
use inspan_worker::{Errand, Greeting, Wire, WireError};
use semver::Version;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio::time::{Duration, timeout};

use super::Setback;

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Station {
    pub(crate) link: Link,
    pub(crate) worker: Worker,
    pub(crate) greeting: Arc<Greeting>,
}

impl Station {
    pub(super) async fn open(
        nomad: &Nomad,
        allocation: &Allocation,
        [task, run]: &[String; 2],
        programs: Vec<String>,
        called: impl Fn(UnixStream) + Send + 'static,
    ) -> Result<Self, Setback> {
        let Exec { pipe, ending } = nomad.exec(&allocation.id, &["relay", task, run]).await?;
        let link = match timeout(PATIENCE, Link::open(pipe, called)).await {
            Ok(Ok(link)) => link,
            Ok(Err(_)) => {
                return Err(ending.await.map_or_else(|_| Setback::broken(), Setback::from));
            }
            Err(_) => return Err(Setback::Away("it does not answer".to_owned())),
        };
        let greeting = errand(&link, |wire| wire.ask(&Errand::Greet { programs })).await?;
        Ok(Self { link, worker: allocation.worker.clone(), greeting: Arc::new(greeting) })
    }

    /// An older host would pass over parts of its launch that it does not know.
    pub(crate) fn must_be_fit(&self) -> Result<(), Refusal> {
        let (theirs, ours, name) =
            (&self.greeting.version, inspan_sys::version(), &self.worker.name);
        if Version::parse(theirs).ok() < Version::parse(&ours).ok() {
            let message =
                format!("{name} has inspan {theirs}, which is older than this one, {ours}");
            return Err(Refusal::failure(message, format!("install inspan {ours} there")));
        }
        self.greeting.git.clone().map(drop).map_err(|refusal| refusal.at(name))
    }

    pub(crate) async fn wire(&self) -> Result<Wire, Setback> {
        wire(&self.link).await
    }

    /// Talks to the keeper off the thread that answers requests. If the link breaks, so does that.
    pub(crate) async fn errand<T: Send + 'static>(
        &self,
        talk: impl FnOnce(&mut Wire) -> Result<T, WireError> + Send + 'static,
    ) -> Result<T, Setback> {
        errand(&self.link, talk).await
    }

    /// Brings the copy of the run's journal up to date, and onto the disk.
    pub(crate) async fn copy_journal(&self, mut replica: Replica) -> Result<(), Setback> {
        self.errand(move |wire| {
            wire.send(&Errand::Journal(replica.seq()))?;
            while let Some(entry) = wire.receive()? {
                replica.append(&entry)?;
            }
            Ok(replica.sync()?)
        })
        .await
    }

    pub(crate) async fn ask<T: DeserializeOwned + Send + 'static>(
        &self,
        errand: Errand,
    ) -> Result<T, Setback> {
        self.errand(move |wire| wire.ask(&errand)).await
    }
}

async fn wire(link: &Link) -> Result<Wire, Setback> {
    let socket = link.dial(&Target::Keeper).await.map_err(|_| Setback::broken())?;
    let socket = socket.map_err(|refusal| Setback::Away(refusal.message))?;
    socket.into_std().and_then(Wire::new).map_err(|_| Setback::broken())
}

async fn errand<T: Send + 'static>(
    link: &Link,
    talk: impl FnOnce(&mut Wire) -> Result<T, WireError> + Send + 'static,
) -> Result<T, Setback> {
    let mut wire = wire(link).await?;
    Ok(tokio::task::spawn_blocking(move || talk(&mut wire))
        .await
        .map_err(|_| Setback::broken())??)
}
