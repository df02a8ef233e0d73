//! A connection to the worker service of one run.

use std::sync::Arc;

use inspan_core::UserError;
use inspan_core::run::Worker;
use inspan_host::journal::JournalReplica;
use inspan_remote::nomad::{Allocation, ExecSession, NomadClient};
use inspan_remote::relay::{RelayConnection, StreamTarget};
use inspan_remote::worker::{WorkerInfo, WorkerRequest, WorkerRequestError, WorkerSocket};
use semver::Version;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;
use tokio::time::{Duration, timeout};

use super::PoolError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct WorkerConnection {
    pub(crate) relay: RelayConnection,
    pub(crate) worker: Worker,
    pub(crate) worker_info: Arc<WorkerInfo>,
}

impl WorkerConnection {
    pub(super) async fn open(
        nomad: &NomadClient,
        allocation: &Allocation,
        [task, run]: &[String; 2],
        programs: Vec<String>,
        on_call: impl Fn(UnixStream) + Send + 'static,
    ) -> Result<Self, PoolError> {
        let ExecSession { pipe, exit } = nomad.exec(&allocation.id, &["relay", task, run]).await?;
        let relay = match timeout(CONNECT_TIMEOUT, RelayConnection::open(pipe, on_call)).await {
            Ok(Ok(relay)) => relay,
            Ok(Err(_)) => {
                return Err(exit.await.map_or_else(|_| PoolError::disconnected(), PoolError::from));
            }
            Err(_) => return Err(PoolError::Unreachable("it does not answer".to_owned())),
        };
        let worker_info = exchange(&relay, |worker_socket| {
            worker_socket.ask(&WorkerRequest::Describe { programs })
        })
        .await?;
        Ok(Self { relay, worker: allocation.worker.clone(), worker_info: Arc::new(worker_info) })
    }

    /// Refuses an older inspan, whose host would ignore the parts of a launch that it does not know.
    pub(crate) fn check_versions(&self) -> Result<(), UserError> {
        let theirs = &self.worker_info.version;
        let ours = inspan_sys::version();
        let name = &self.worker.name;
        if Version::parse(theirs).ok() < Version::parse(&ours).ok() {
            let message =
                format!("{name} has inspan {theirs}, which is older than this one, {ours}");
            return Err(UserError::failure(message, format!("install inspan {ours} there")));
        }
        self.worker_info.git.clone().map_err(|error| error.at(name))?;
        Ok(())
    }

    pub(crate) async fn worker_socket(&self) -> Result<WorkerSocket, PoolError> {
        worker_socket(&self.relay).await
    }

    /// Runs a blocking exchange with the worker service on another thread. Closing the relay ends it.
    pub(crate) async fn exchange<T: Send + 'static>(
        &self,
        talk: impl FnOnce(&mut WorkerSocket) -> Result<T, WorkerRequestError> + Send + 'static,
    ) -> Result<T, PoolError> {
        exchange(&self.relay, talk).await
    }

    /// Brings the copy of the run's journal up to date, and syncs it to disk.
    pub(crate) async fn copy_journal(&self, mut replica: JournalReplica) -> Result<(), PoolError> {
        self.exchange(move |worker_socket| {
            worker_socket.send(&WorkerRequest::Journal(replica.seq()))?;
            while let Some(entry) = worker_socket.receive()? {
                replica.append(&entry)?;
            }
            Ok(replica.sync()?)
        })
        .await
    }

    pub(crate) async fn request<T: DeserializeOwned + Send + 'static>(
        &self,
        request: WorkerRequest,
    ) -> Result<T, PoolError> {
        self.exchange(move |worker_socket| worker_socket.ask(&request)).await
    }
}

async fn worker_socket(relay: &RelayConnection) -> Result<WorkerSocket, PoolError> {
    let socket =
        relay.dial(&StreamTarget::WorkerAgent).await.map_err(|_| PoolError::disconnected())?;
    let socket = socket.map_err(|error| PoolError::Unreachable(error.message))?;
    socket.into_std().and_then(WorkerSocket::new).map_err(|_| PoolError::disconnected())
}

async fn exchange<T: Send + 'static>(
    relay: &RelayConnection,
    talk: impl FnOnce(&mut WorkerSocket) -> Result<T, WorkerRequestError> + Send + 'static,
) -> Result<T, PoolError> {
    let mut worker_socket = worker_socket(relay).await?;
    Ok(tokio::task::spawn_blocking(move || talk(&mut worker_socket))
        .await
        .map_err(|_| PoolError::disconnected())??)
}
