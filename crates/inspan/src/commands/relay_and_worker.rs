//! What runs on another machine: `relay`, and a worker's `keep`.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inspan_core::{Environment, UserError};
use inspan_remote::relay::StreamTarget;
use inspan_remote::worker::WorkerPaths;
use inspan_sys::{Home, IoContext, files};
use serde::de::IgnoredAny;
use tokio::io::{join, stdin, stdout};
use tokio::net::{UnixListener, UnixStream};

use crate::client::Client;
use crate::{Exit, ExitResult};

/// How long a worker service may take to listen, once Nomad has started its job.
const AGENT_START_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the worker service of a probe lives, in case `doctor` leaves it behind.
const PROBE_LIFETIME: Duration = Duration::from_secs(120);

pub(crate) async fn run_worker_agent(
    task: &str,
    run: &str,
    briefly: bool,
    environment: Environment,
) -> ExitResult {
    let paths = WorkerPaths::new(&Home::find(&environment)?, task, run)?;
    inspan_remote::worker::run_agent(
        paths,
        environment,
        if briefly { PROBE_LIFETIME } else { Duration::MAX },
    )
    .await?;
    Ok(Exit::Success)
}

/// With the names of a task and a run it serves their worker service, and otherwise the daemon.
pub(crate) async fn relay(names: Option<(String, String)>, client: Client) -> ExitResult {
    let paths = names.map(|(task, run)| WorkerPaths::new(&client.home, &task, &run)).transpose()?;
    let listener = paths.as_ref().map(stand_in_for_daemon).transpose()?;
    let shared = Arc::new((client, paths));
    let connect = move |target| {
        let shared = Arc::clone(&shared);
        async move { connect(target, &shared.0, shared.1.as_ref()).await }
    };
    inspan_remote::relay::serve(join(stdin(), stdout()), listener, connect)
        .await
        .at("relay", "standard output")?;
    Ok(Exit::Success)
}

fn stand_in_for_daemon(paths: &WorkerPaths) -> Result<UnixListener, UserError> {
    let home = paths.run_home();
    home.create()?;
    let socket = home.daemon_socket()?;
    files::remove(&socket)?;
    Ok(UnixListener::bind(&socket).at("listen on", &socket)?)
}

async fn connect(
    target: StreamTarget,
    client: &Client,
    paths: Option<&WorkerPaths>,
) -> Result<UnixStream, UserError> {
    let open =
        async |socket: &Path| Ok(UnixStream::connect(socket).await.at("connect to", socket)?);
    match (target, paths) {
        (StreamTarget::Host { socket }, _) => open(&socket).await,
        (StreamTarget::Daemon { may_start }, None) => {
            if may_start {
                // Like any command here, this also replaces a daemon that is older.
                client.get::<IgnoredAny>("/v1/grants").await?;
            }
            open(&client.home.daemon_socket()?).await
        }
        (StreamTarget::WorkerAgent, Some(paths)) => {
            let socket = paths.agent_socket()?;
            let deadline = Instant::now() + AGENT_START_TIMEOUT;
            loop {
                match open(&socket).await {
                    Err(_) if Instant::now() < deadline => {
                        tokio::time::sleep(Duration::from_millis(10)).await
                    }
                    opened => return opened,
                }
            }
        }
        (target, _) => Err(UserError::bad_input(
            format!("this relay does not lead to {target:?}"),
            "upgrade inspan",
        )),
    }
}
