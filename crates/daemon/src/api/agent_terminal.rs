//! Showing an agent's terminal on a board, and typing into it.

use axum::Json;
use axum::extract::{Path, State};
use axum::response::Response;
use inspan_core::{TaskId, UserError};
use inspan_host::client::Connection;
use inspan_protocol::board::TerminalKeys;
use inspan_protocol::host::{Cells, FromHost, ToHost, ViewerRole};

use super::event_streams::{StreamsApi, UPDATE_INTERVAL};
use super::route_group::{RouteGroup, route_group};
use crate::blocking_calls::RunBlocking;
use crate::http_responses::{ApiError, ApiResult, EventSender, event_stream};

pub(super) fn routes() -> RouteGroup<StreamsApi> {
    route_group!(terminal, keys)
}

/// A stream of what the terminal of a task's agent shows, from one run to the next.
#[utoipa::path(get, path = "/v1/tasks/{id}/terminal", responses((status = OK, body = Cells, content_type = "text/event-stream")))]
async fn terminal(
    State(streams): State<StreamsApi>,
    Path(id): Path<TaskId>,
) -> Result<Response, ApiError> {
    streams.state.task_async(id).await?;
    Ok(event_stream(streams.shutdown.clone(), async move |client| {
        let mut worlds = streams.state.subscribe();
        loop {
            worlds.mark_unchanged();
            match connect(&streams, id, ViewerRole::Observer).await {
                Ok(host) => mirror(host, &client).await,
                Err(_) if worlds.changed().await.is_err() => return Ok(()),
                Err(_) => {}
            }
            tokio::time::sleep(UPDATE_INTERVAL).await;
        }
    }))
}

/// Asks the host for its screen whenever there has been output, and sends that on.
async fn mirror(mut host: Connection, client: &EventSender) {
    let mut interval = tokio::time::interval(UPDATE_INTERVAL / 2);
    interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut is_stale = true;
    let mut is_asked = false;
    loop {
        tokio::select! {
            _ = interval.tick(), if is_stale && !is_asked => {
                is_stale = false;
                is_asked = host.send(&ToHost::Look).await.is_ok();
            }
            frame = host.next() => match frame {
                Some(FromHost::Cells(cells)) => {
                    client.send(cells).await;
                    is_asked = false;
                }
                Some(FromHost::Screen { .. }) => is_stale = true,
                Some(_) => {}
                None => return,
            },
        }
    }
}

/// Types into that terminal.
#[utoipa::path(post, path = "/v1/tasks/{id}/terminal", responses((status = OK)))]
async fn keys(
    State(streams): State<StreamsApi>,
    Path(id): Path<TaskId>,
    Json(TerminalKeys { data }): Json<TerminalKeys>,
) -> ApiResult<()> {
    let mut host = connect(&streams, id, ViewerRole::Controller).await?;
    // The host's answer to the second frame shows that it has handled the first.
    for frame in [ToHost::Input { data }, ToHost::Look] {
        host.send(&frame).await.map_err(|_| no_terminal(id))?;
    }
    while !matches!(host.next().await, Some(FromHost::Cells(_) | FromHost::Error { .. }) | None) {}
    Ok(Json(()))
}

async fn connect(
    streams: &StreamsApi,
    id: TaskId,
    role: ViewerRole,
) -> Result<Connection, UserError> {
    let socket = streams.offload(move |streams| {
        let task = streams.state.task(id)?;
        match task.runs.last() {
            Some(run) if run.in_terminal && run.pid.is_some() && run.ended_at.is_none() => {
                Ok(streams.home.host_socket(&task.token, run.id)?)
            }
            _ => Err(no_terminal(id)),
        }
    });
    let hello = ToHost::Hello { role, from: None, lifecycle_only: false };
    let (host, ..) = Connection::open(&socket.await?, &hello).await.map_err(|_| no_terminal(id))?;
    Ok(host)
}

fn no_terminal(id: TaskId) -> UserError {
    UserError::conflict(
        format!("task {id} has no terminal just now"),
        format!("`inspan send {id} TEXT` works without one"),
    )
}
