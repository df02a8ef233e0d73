//! The HTTP API, on the home's socket.

mod changes;
mod guard;
mod log;
mod reads;
mod schedules;
mod streams;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use inspan_core::{Refusal, RefusalKind};
use inspan_protocol::api::ErrorBody;
use tokio::net::UnixListener;

use crate::state::Daemon;

/// Room for a prompt at its limit with every byte escaped, and an environment.
const BODY_BYTES: usize = 16 << 20;

type Shared = State<Arc<Daemon>>;
type Answer<T> = Result<Json<T>, Refused>;

struct Refused(Refusal);

pub(crate) async fn serve(daemon: Arc<Daemon>, listener: UnixListener) {
    let router = Router::new()
        .route("/v1/daemon", get(reads::status))
        .route("/v1/daemon/stop", post(changes::stop))
        .route("/v1/tasks", get(reads::list).post(changes::add))
        .route("/v1/tasks/{id}", get(reads::show).patch(changes::edit))
        .route("/v1/tasks/{id}/diff", get(reads::diff))
        .route("/v1/tasks/{id}/log", get(log::log))
        .route("/v1/tasks/{id}/revert", post(changes::revert))
        .route("/v1/tasks/{id}/prompt", get(reads::prompt))
        .route("/v1/schedules", get(schedules::list).post(schedules::add))
        .route("/v1/schedules/{id}/{verb}", post(schedules::act))
        .route("/v1/chats", post(changes::chat))
        .route("/v1/report", get(reads::report))
        .route("/v1/actions", post(changes::act))
        .route("/v1/inbox", get(reads::inbox))
        .route("/v1/grants", get(reads::grants))
        .route("/v1/cleanable", get(reads::cleanable))
        .route("/v1/strays", get(reads::strays).post(changes::adopt))
        .route("/v1/events", get(streams::events))
        .route("/v1/watch", get(streams::watch))
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::clone(&daemon), guard::guard))
        .with_state(Arc::clone(&daemon));
    let server = axum::serve(listener, router.into_make_service_with_connect_info::<guard::Peer>());
    if let Err(error) =
        server.with_graceful_shutdown(async move { _ = daemon.stopping().await }).await
    {
        tracing::error!("the API has stopped: {error}");
    }
}

impl<E: Into<Refusal>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = match self.0.kind {
            RefusalKind::Failure => StatusCode::INTERNAL_SERVER_ERROR,
            RefusalKind::BadInput => StatusCode::BAD_REQUEST,
            RefusalKind::NotFound => StatusCode::NOT_FOUND,
            RefusalKind::Conflict => StatusCode::CONFLICT,
            RefusalKind::Forbidden => StatusCode::FORBIDDEN,
        };
        (status, Json(ErrorBody { error: self.0 })).into_response()
    }
}
