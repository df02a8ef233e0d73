//! The requests that only the boards need.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use inspan_core::{Event, Refusal, Task, TaskId, World};
use inspan_host::client::Connection;
use inspan_protocol::api::RepoQuery;
use inspan_protocol::board::{
    Board, BoardQuery, Capacity, Catalog, Change, Keys, Upload, UploadQuery,
};
use inspan_protocol::host::{Cells, FromHost, Role, ToHost};

use super::streams::{Outlet, stream};
use super::{Answer, Refused, Shared};
use crate::board::open_asks;
use crate::state::Daemon;

/// However fast things change, a board hears of it no more often than this.
const PACE: Duration = Duration::from_millis(80);

/// The inbox, and tasks by state.
#[utoipa::path(get, path = "/v1/board", params(BoardQuery), responses((status = OK, body = Board)))]
pub(super) async fn board(State(daemon): Shared, Query(query): Query<BoardQuery>) -> Answer<Board> {
    Ok(Json(daemon.offload(move |daemon| daemon.board(&query)).await?))
}

/// The repositories, agents and flows that a new task can have.
#[utoipa::path(get, path = "/v1/catalog", params(RepoQuery), responses((status = OK, body = Catalog)))]
pub(super) async fn catalog(
    State(daemon): Shared,
    Query(query): Query<RepoQuery>,
) -> Answer<Catalog> {
    Ok(Json(daemon.offload(move |daemon| daemon.catalog(query.repo)).await?))
}

/// Each agent's limits, and the day's budget.
#[utoipa::path(get, path = "/v1/agents", responses((status = OK, body = Capacity)))]
pub(super) async fn agents(State(daemon): Shared) -> Json<Capacity> {
    Json(daemon.capacity())
}

/// A task's last 500 events.
#[utoipa::path(get, path = "/v1/tasks/{id}/timeline", responses((status = OK, body = Vec<Event>)))]
pub(super) async fn timeline(State(daemon): Shared, Path(id): Path<TaskId>) -> Answer<Vec<Event>> {
    daemon.task(id)?;
    Ok(Json(daemon.read(|store| store.last_events(id))?))
}

/// Keeps a file for a task that has yet to be added.
#[utoipa::path(
    post, path = "/v1/uploads", params(UploadQuery),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = OK, body = Upload))
)]
pub(super) async fn upload(
    State(daemon): Shared,
    Query(query): Query<UploadQuery>,
    body: Bytes,
) -> Answer<Upload> {
    Ok(Json(Upload {
        path: daemon.offload(move |daemon| daemon.upload(&query.name, &body)).await?,
    }))
}

/// A stream that says when there is something new to read.
#[utoipa::path(get, path = "/v1/changes", responses((status = OK, body = Change, content_type = "text/event-stream")))]
pub(super) async fn changes(State(daemon): Shared) -> Response {
    stream(daemon, async move |daemon, outlet| {
        let (mut worlds, mut scans) = (daemon.world.clone(), daemon.scanner.changed.subscribe());
        let mut before: Option<Arc<World>> = None;
        loop {
            let world = Arc::clone(&worlds.borrow_and_update());
            let tasks = before.map(|before| changed_tasks(&before, &world));
            outlet.send(Change { open_asks: open_asks(&world), tasks }).await;
            before = Some(world);
            tokio::time::sleep(PACE).await;
            tokio::select! {
                changed = worlds.changed() => if changed.is_err() { return Ok(()) },
                _ = scans.changed() => {}
            }
        }
    })
}

/// With those that are gone.
fn changed_tasks(before: &World, after: &World) -> Vec<TaskId> {
    let is_same = |it: &Arc<Task>| before.tasks.get(&it.id).is_some_and(|was| Arc::ptr_eq(was, it));
    let changed = after.tasks.values().filter(|it| !is_same(it)).map(|it| it.id);
    let gone = before.tasks.keys().filter(|id| !after.tasks.contains_key(id));
    changed.chain(gone.copied()).collect()
}

/// A stream of what the terminal of a task's agent shows, from one run to the next.
#[utoipa::path(get, path = "/v1/tasks/{id}/terminal", responses((status = OK, body = Cells, content_type = "text/event-stream")))]
pub(super) async fn terminal(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
) -> Result<Response, Refused> {
    daemon.task(id)?;
    Ok(stream(daemon, async move |daemon, outlet| {
        let mut worlds = daemon.world.clone();
        loop {
            worlds.mark_unchanged();
            match daemon.open_terminal(id, Role::Observer).await {
                Ok(host) => mirror(host, &outlet).await,
                Err(_) if worlds.changed().await.is_err() => return Ok(()),
                Err(_) => {}
            }
            tokio::time::sleep(PACE).await;
        }
    }))
}

/// Asks the host what its screen shows, whenever that has had output.
async fn mirror(mut host: Connection, outlet: &Outlet) {
    let mut pace = tokio::time::interval(PACE / 2);
    pace.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (mut is_stale, mut is_asked) = (true, false);
    loop {
        tokio::select! {
            _ = pace.tick(), if is_stale && !is_asked => {
                (is_stale, is_asked) = (false, host.send(&ToHost::Look).await.is_ok());
            }
            frame = host.next() => match frame {
                Some(FromHost::Cells(cells)) => {
                    outlet.send(cells).await;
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
pub(super) async fn keys(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Json(Keys { data }): Json<Keys>,
) -> Answer<()> {
    let mut host = daemon.open_terminal(id, Role::Controller).await?;
    // Its answer to the second frame shows that it has had the first.
    for frame in [ToHost::Input { data }, ToHost::Look] {
        host.send(&frame).await.map_err(|_| no_terminal(id))?;
    }
    while !matches!(host.next().await, Some(FromHost::Cells(_) | FromHost::Error { .. }) | None) {}
    Ok(Json(()))
}

impl Daemon {
    async fn open_terminal(&self, id: TaskId, role: Role) -> Result<Connection, Refusal> {
        let task = self.task(id)?;
        let run = task
            .runs
            .last()
            .filter(|run| run.in_terminal && run.pid.is_some() && run.ended_at.is_none());
        let socket = self.home.host_socket(&task.token, run.ok_or_else(|| no_terminal(id))?.id)?;
        let hello = ToHost::Hello { role, from: None, lifecycle_only: false };
        Ok(Connection::open(&socket, &hello).await.map_err(|_| no_terminal(id))?.0)
    }
}

fn no_terminal(id: TaskId) -> Refusal {
    Refusal::conflict(
        format!("task {id} has no terminal just now"),
        format!("`inspan send {id} TEXT` needs none"),
    )
}
