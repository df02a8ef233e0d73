//! Server-sent event streams.
//!
//! A stream's last event is named: `end`, `error`, `stopped` (the daemon alone) or `halted` (its runs
//! too). One that breaks off without it lost its daemon, and the client may go on from where it was.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use inspan_core::{AskId, Refusal, Task, TaskId};
use inspan_protocol::api::{ErrorBody, EventsQuery, TasksQuery};
use inspan_protocol::view::TaskView;
use serde::Serialize;
use tokio::sync::mpsc;

use super::{Refused, Shared};
use crate::state::{Daemon, Stop};

/// A store that fails changes nothing, and so gives no notice.
const STORE_POLL: Duration = Duration::from_secs(2);

/// Where a stream's items go. It waits for a slow client, and so holds little.
pub(super) struct Outlet(mpsc::Sender<Event>);

impl Outlet {
    pub(super) async fn send(&self, item: impl Serialize) {
        // The stream is dropped as soon as its client is seen to have gone.
        let _ = self.0.send(Event::default().json_data(item).unwrap_or_default()).await;
    }
}

pub(super) fn stream<F>(
    daemon: Arc<Daemon>,
    fill: impl FnOnce(Arc<Daemon>, Outlet) -> F,
) -> Response
where
    F: Future<Output = Result<(), Refusal>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(8);
    let filling = fill(Arc::clone(&daemon), Outlet(sender.clone()));
    tokio::spawn(async move {
        let named = |name| Event::default().event(name);
        let last = tokio::select! {
            filled = filling => match filled {
                Ok(()) => named("end").data("{}"),
                Err(error) => named("error").json_data(ErrorBody { error }).unwrap_or_default(),
            },
            stop = daemon.stopping() => match stop {
                Stop::Everything => named("halted").data("{}"),
                Stop::Daemon => named("stopped").data("{}"),
            },
            () = sender.closed() => return,
        };
        let _ = sender.send(last).await;
    });
    let events = futures_util::stream::poll_fn(move |cx| {
        receiver.poll_recv(cx).map(|it| it.map(Ok::<_, Infallible>))
    });
    Sse::new(events).into_response()
}

/// A stream of events.
#[utoipa::path(
    get, path = "/v1/events", params(EventsQuery),
    responses((status = OK, body = inspan_core::Event, content_type = "text/event-stream"))
)]
pub(super) async fn events(
    State(daemon): Shared,
    Query(query): Query<EventsQuery>,
) -> Result<Response, Refused> {
    query.task.map(|id| daemon.task(id)).transpose()?;
    Ok(stream(daemon, async move |daemon, outlet| {
        let (mut worlds, mut seq) = (daemon.world.clone(), query.after);
        loop {
            worlds.mark_unchanged();
            let events = daemon.read(|store| store.events(seq, query.task))?;
            if events.is_empty() && (!query.follow || worlds.changed().await.is_err()) {
                return Ok(());
            }
            for event in events {
                seq = event.seq;
                outlet.send(event).await;
            }
        }
    }))
}

/// A stream of the named tasks: each as it is now, and again whenever it has changed.
#[utoipa::path(
    get, path = "/v1/watch", params(TasksQuery),
    responses((status = OK, body = TaskView, content_type = "text/event-stream"))
)]
pub(super) async fn watch(
    State(daemon): Shared,
    Query(query): Query<TasksQuery>,
) -> Result<Response, Refused> {
    let ids = query.ids()?;
    ids.iter().try_for_each(|id| daemon.task(*id).map(drop))?;
    Ok(stream(daemon, async move |daemon, outlet| {
        let mut worlds = daemon.world.clone();
        let mut sent: BTreeMap<TaskId, (Arc<Task>, Vec<AskId>, bool)> = BTreeMap::new();
        loop {
            worlds.mark_unchanged();
            let is_store_failing = daemon.store_error().is_some();
            for id in &ids {
                let task = daemon.task(*id)?;
                let below = daemon.world().asks_below(&task).iter().map(|(_, it)| it.id).collect();
                let seen = (Arc::clone(&task), below, is_store_failing);
                if sent.insert(*id, seen.clone()).is_none_or(|before| before != seen) {
                    outlet.send(daemon.view(&task)).await;
                }
            }
            if let Ok(Err(_)) = tokio::time::timeout(STORE_POLL, worlds.changed()).await {
                return Ok(());
            }
        }
    }))
}
