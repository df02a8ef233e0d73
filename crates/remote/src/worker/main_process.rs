//! The worker service's process.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use inspan_core::{Environment, UserError};
use inspan_git::Git;
use inspan_sys::{IoContext, files};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::worker::{WorkerPaths, WorkerRequestError, WorkerSocket};

pub(crate) struct WorkerService {
    pub(crate) paths: WorkerPaths,
    /// The worker's own, with its toolchains and logins.
    pub(crate) environment: Environment,
    pub(crate) git: Git,
    /// The host that this worker service has started.
    pub(crate) host: Mutex<Option<inspan_core::ProcessId>>,
    worktrees: Mutex<()>,
}

/// Serves until its job is stopped, or for no longer than `lifetime`.
pub async fn run_agent(
    paths: WorkerPaths,
    mut environment: Environment,
    lifetime: Duration,
) -> Result<(), UserError> {
    // Nomad's variables describe this job, and may hold its secrets.
    let names = environment.iter().map(|(name, _)| name.to_owned());
    let names: Vec<String> = names.filter(|name| name.starts_with("NOMAD_")).collect();
    names.iter().for_each(|name| environment.remove(name));
    let environment = environment.inheritable();

    paths.run_home().create()?;
    let socket = paths.agent_socket()?;
    let listen = |kind| signal(kind).at("handle signals for", &socket);
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    files::remove(&socket)?;
    let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
    let git = Git::new(environment.clone());
    let worker_agent = Arc::new(WorkerService {
        paths,
        environment,
        git,
        host: Mutex::default(),
        worktrees: Mutex::default(),
    });
    let serve = async {
        loop {
            let socket = listener.accept().await?.0.into_std()?;
            let worker_agent = Arc::clone(&worker_agent);
            std::thread::spawn(move || {
                let mut worker_socket = WorkerSocket::new(socket)?;
                match worker_agent.serve(&mut worker_socket) {
                    Err(WorkerRequestError::Refused(error)) => {
                        worker_socket.write(&Err::<(), _>(error))
                    }
                    other => other,
                }
            });
        }
    };
    let served: std::io::Result<()> = tokio::select! {
        failed = serve => failed,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        () = tokio::time::sleep(lifetime) => Ok(()),
    };
    let host = worker_agent.host.lock().unwrap_or_else(PoisonError::into_inner).clone();
    host.iter().for_each(WorkerService::stop);
    worker_agent.paths.run_home().forget_alias();
    // A task that has been cleared has nothing else here.
    if files::children(&worker_agent.paths.task).all(|path| path == worker_agent.paths.run) {
        files::remove(&worker_agent.paths.task)?;
    }
    Ok(served.at("listen on", &socket)?)
}

impl WorkerService {
    /// Held by whoever reads or changes the worktrees: a connection that the daemon has given up
    /// may still be served.
    pub(crate) fn alone(&self) -> MutexGuard<'_, ()> {
        self.worktrees.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
