//! Requests about the daemon itself, which are served on its socket alone.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use inspan_core::{Activity, Command, Refusal, World};
use inspan_protocol::api::Shutdown;
use inspan_protocol::board::{WebLinks, WebRequest};
use inspan_sys::process::{self, Signal};

use super::{Answer, Shared, to_its_end};
use crate::state::Stop;

/// For runs to stop, and jobs to finish.
const DRAIN_PATIENCE: Duration = Duration::from_secs(20);

/// Stops the daemon.
#[utoipa::path(post, path = "/v1/daemon/stop", responses((status = OK)))]
pub(super) async fn stop(State(daemon): Shared, Json(shutdown): Json<Shutdown>) -> Answer<()> {
    if !shutdown.all {
        daemon.stop(Stop::Daemon);
        return Ok(Json(()));
    }
    to_its_end(async move {
        if daemon.engine.command(Command::Drain, None).await.is_err() {
            // The disk may be full, perhaps of an agent's doing. A host records its own stop.
            let world = daemon.world();
            let hosts = world
                .tasks
                .values()
                .filter(|task| task.pool().is_none())
                .filter_map(|task| task.run()?.host.as_ref());
            hosts.for_each(|host| process::signal(host, Signal::TERM));
            daemon.stop(Stop::Everything);
            return Ok(());
        }
        let is_still =
            |world: &Arc<World>| world.tasks.values().all(|task| task.activity == Activity::Idle);
        let mut world = daemon.world.clone();
        let drained = tokio::time::timeout(DRAIN_PATIENCE, world.wait_for(is_still)).await.is_ok();
        daemon.stop(Stop::Everything);
        drained.then_some(()).ok_or_else(|| {
            Refusal::failure(
                "the daemon has stopped, but some work would not",
                "`inspan list` starts it again and shows which; a run on a lost worker cannot stop",
            )
        })
    })
    .await
}

/// Turns the web page on or off.
#[utoipa::path(post, path = "/v1/web", responses((status = OK, body = WebLinks)))]
pub(super) async fn web(
    State(daemon): Shared,
    Json(request): Json<WebRequest>,
) -> Answer<WebLinks> {
    to_its_end(async move { daemon.set_web(request).await }).await
}
