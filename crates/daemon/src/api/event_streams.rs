//! Requests that are answered with a stream of events.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::Response;
use inspan_core::event::Event;
use inspan_core::{AskId, Task, TaskId, UserError, World};
use inspan_protocol::api::{EventsQuery, TaskIdsQuery};
use inspan_protocol::board::ChangeNotice;
use inspan_protocol::view::TaskView;
use inspan_sys::Home;

use super::route_group::{RouteGroup, route_group};
use crate::blocking_calls::RunBlocking;
use crate::http_responses::{ApiError, event_stream};
use crate::queries::{Queries, open_asks};
use crate::shutdown::ShutdownSignal;
use crate::state_reader::StateReader;

/// However fast things change, a board is updated no more often than this.
pub(super) const UPDATE_INTERVAL: Duration = Duration::from_millis(80);
/// A failing store does not change the world, so it has to be polled for.
const STORE_POLL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct StreamsApi {
    pub(crate) home: Arc<Home>,
    pub(crate) state: StateReader,
    pub(crate) queries: Queries,
    pub(crate) shutdown: ShutdownSignal,
}

pub(super) fn routes() -> RouteGroup<StreamsApi> {
    route_group!(events, watch, changes)
}

/// A stream of events.
#[utoipa::path(
    get, path = "/v1/events", params(EventsQuery),
    responses((status = OK, body = Event, content_type = "text/event-stream"))
)]
async fn events(
    State(StreamsApi { state, shutdown, .. }): State<StreamsApi>,
    Query(EventsQuery { after, task, follow }): Query<EventsQuery>,
) -> Result<Response, ApiError> {
    if let Some(id) = task {
        state.task_async(id).await?;
    }
    Ok(event_stream(shutdown, async move |client| {
        let mut worlds = state.subscribe();
        let mut seq = after;
        loop {
            worlds.mark_unchanged();
            let events = state.read_async(move |store| store.events(seq, task)).await?;
            if events.is_empty() && (!follow || worlds.changed().await.is_err()) {
                return Ok(());
            }
            for event in events {
                seq = event.seq;
                client.send(event).await;
            }
        }
    }))
}

/// What a task's view depends on. The view is sent again when this changes.
#[derive(PartialEq)]
struct TaskViewInputs {
    task: Arc<Task>,
    asks_below: Vec<AskId>,
    is_store_failing: bool,
}

/// A stream of the named tasks: each as it is now, and again whenever it has changed.
#[utoipa::path(
    get, path = "/v1/watch", params(TaskIdsQuery),
    responses((status = OK, body = TaskView, content_type = "text/event-stream"))
)]
async fn watch(
    State(streams): State<StreamsApi>,
    Query(query): Query<TaskIdsQuery>,
) -> Result<Response, ApiError> {
    let ids = query.ids()?;
    for id in &ids {
        streams.state.task_async(*id).await?;
    }
    Ok(event_stream(streams.shutdown.clone(), async move |client| {
        let mut worlds = streams.state.subscribe();
        let mut sent = BTreeMap::new();
        loop {
            worlds.mark_unchanged();
            let ids = ids.clone();
            let read =
                move |streams: &StreamsApi| Ok((streams.changed_views(&ids, &mut sent)?, sent));
            let views;
            (views, sent) = streams.offload(read).await?;
            for view in views {
                client.send(view).await;
            }
            if let Ok(Err(_)) = tokio::time::timeout(STORE_POLL, worlds.changed()).await {
                return Ok(());
            }
        }
    }))
}

impl StreamsApi {
    fn changed_views(
        &self,
        ids: &[TaskId],
        sent: &mut BTreeMap<TaskId, TaskViewInputs>,
    ) -> Result<Vec<TaskView>, UserError> {
        let is_store_failing = self.state.store_error().is_some();
        let mut views = Vec::new();
        for id in ids {
            let task = self.state.task(*id)?;
            let asks_below =
                self.state.world().asks_below(&task).iter().map(|(_, ask)| ask.id).collect();
            let inputs = TaskViewInputs { task, asks_below, is_store_failing };
            if sent.get(id) != Some(&inputs) {
                views.push(self.queries.view(&inputs.task));
                sent.insert(*id, inputs);
            }
        }
        Ok(views)
    }
}

/// A stream that says when there is something new to read.
#[utoipa::path(get, path = "/v1/changes", responses((status = OK, body = ChangeNotice, content_type = "text/event-stream")))]
async fn changes(
    State(StreamsApi { state, queries, shutdown, .. }): State<StreamsApi>,
) -> Response {
    event_stream(shutdown, async move |client| {
        let mut worlds = state.subscribe();
        let mut catalog = queries.catalog_changes();
        let mut before: Option<Arc<World>> = None;
        loop {
            let world = Arc::clone(&worlds.borrow_and_update());
            let tasks = before.map(|before| world.tasks.changed_since(&before.tasks));
            client.send(ChangeNotice { open_asks: open_asks(&world), tasks }).await;
            before = Some(world);
            tokio::time::sleep(UPDATE_INTERVAL).await;
            tokio::select! {
                changed = worlds.changed() => if changed.is_err() { return Ok(()) },
                _ = catalog.changed() => {}
            }
        }
    })
}
