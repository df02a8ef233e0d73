//! Requests about the daemon itself.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use inspan_core::planner_input::Command;
use inspan_core::task::Activity;
use inspan_core::{UserError, World};
use inspan_protocol::api::{DaemonStatus, Shutdown};
use inspan_protocol::board::{WebLinks, WebRequest};
use inspan_sys::Home;
use inspan_sys::process::{self, Signal};
use jiff::Timestamp;

use super::route_group::{RouteGroup, route_group};
use super::uncancellable;
use crate::blocking_calls::RunBlocking;
use crate::engine::EngineHandle;
use crate::http_responses::ApiResult;
use crate::live_config::LiveConfig;
use crate::notifier::ChannelErrors;
use crate::runs::HostConnectionCounter;
use crate::shutdown::{ShutdownSignal, StopScope};
use crate::spares::Spares;
use crate::state_reader::StateReader;
use crate::web::WebServer;

/// How long runs get to stop, and jobs to finish.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(crate) struct StatusApi {
    pub(crate) home: Arc<Home>,
    pub(crate) version: Arc<str>,
    pub(crate) started_at: Timestamp,
    pub(crate) config: LiveConfig,
    pub(crate) state: StateReader,
    pub(crate) spares: Spares,
    pub(crate) connections: HostConnectionCounter,
    pub(crate) notify_problems: ChannelErrors,
}

#[derive(Clone)]
pub(crate) struct StopApi {
    pub(crate) engine: EngineHandle,
    pub(crate) state: StateReader,
    pub(crate) shutdown: ShutdownSignal,
}

pub(super) fn status_routes() -> RouteGroup<StatusApi> {
    route_group!(status)
}

pub(super) fn stop_routes() -> RouteGroup<StopApi> {
    route_group!(stop)
}

pub(super) fn web_routes() -> RouteGroup<WebServer> {
    route_group!(web)
}

/// The daemon's state.
#[utoipa::path(get, path = "/v1/daemon", responses((status = OK, body = DaemonStatus)))]
async fn status(State(status): State<StatusApi>) -> ApiResult<DaemonStatus> {
    Ok(Json(status.offload(StatusApi::read).await?))
}

impl StatusApi {
    fn read(&self) -> Result<DaemonStatus, UserError> {
        let world = self.state.world();
        Ok(DaemonStatus {
            pid: std::process::id(),
            version: self.version.to_string(),
            started_at: self.started_at,
            home: self.home.dir().to_owned(),
            socket: self.home.daemon_socket()?,
            log: self.home.daemon_log(),
            open_tasks: world.tasks.count_unfinished(),
            live_runs: world.tasks.outside_backlog().filter_map(|task| task.run()).count(),
            followed_runs: self.connections.count(),
            spare_workspaces: self.spares.list().filter(|spare| spare.is_ready).count(),
            spare_errors: self.spares.errors(),
            notify_errors: self.notify_problems.all(),
            config_error: self.config.reload().error.map(UserError::from),
            store_error: self.state.store_error(),
        })
    }
}

/// Stops the daemon.
#[utoipa::path(post, path = "/v1/daemon/stop", responses((status = OK)))]
async fn stop(State(stopper): State<StopApi>, Json(request): Json<Shutdown>) -> ApiResult<()> {
    if !request.all {
        stopper.shutdown.request(StopScope::Daemon);
        return Ok(Json(()));
    }
    uncancellable(async move {
        let stopped = stopper.stop_all_work().await;
        stopper.shutdown.request(StopScope::Everything);
        stopped
    })
    .await
}

impl StopApi {
    async fn stop_all_work(&self) -> Result<(), UserError> {
        if self.engine.command(Command::Drain, None).await.is_err() {
            // The disk may be full, perhaps because of an agent. A host records its own stop.
            return self.state.world().offload(|world| signal_local_hosts(world)).await;
        }
        let is_idle = |world: &Arc<World>| {
            world.tasks.outside_backlog().all(|task| task.activity == Activity::Idle)
        };
        let mut worlds = self.state.subscribe();
        if tokio::time::timeout(DRAIN_TIMEOUT, worlds.wait_for(is_idle)).await.is_err() {
            return Err(UserError::failure(
                "the daemon has stopped, but some work did not stop in time",
                "`inspan list` starts it again and shows which; a run on a lost worker cannot stop",
            ));
        }
        Ok(())
    }
}

fn signal_local_hosts(world: &World) -> Result<(), UserError> {
    let local = world.tasks.loaded().filter(|task| task.runs_locally());
    for host in local.filter_map(|task| task.run()?.host.as_ref()) {
        process::signal(host, Signal::TERM);
    }
    Ok(())
}

/// Turns the web page on or off.
#[utoipa::path(post, path = "/v1/web", responses((status = OK, body = WebLinks)))]
async fn web(State(web): State<WebServer>, Json(request): Json<WebRequest>) -> ApiResult<WebLinks> {
    uncancellable(async move { web.configure(request).await }).await
}
