//! The HTTP API. Each route's handler also describes it, for the OpenAPI document.

mod actions;
mod board;
mod call;
mod callers;
mod changes;
mod comments;
mod control;
mod guard;
mod imports;
pub(crate) mod log;
mod reads;
mod schedules;
mod streams;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json, Router, middleware};
use inspan_core::{Refusal, RefusalKind};
use inspan_protocol::api::ErrorBody;
use utoipa::OpenApi;
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::call::Call;
pub(crate) use self::callers::{Callers, Relayed};
pub(crate) use self::guard::explained;
use crate::state::{Daemon, panicked};

/// Room for a prompt at its limit with every byte escaped, and an environment.
const BODY_BYTES: usize = 16 << 20;

pub(crate) type Shared = State<Arc<Daemon>>;
type Answer<T> = Result<Json<T>, Refused>;
type Routes = OpenApiRouter<Arc<Daemon>>;

pub(crate) struct Refused(pub(crate) Refusal);

#[derive(OpenApi)]
#[openapi(
    info(
        title = "inspan",
        version = "1",
        description = "Served on the daemon's Unix socket. While the web page is on, all but \
            /v1/daemon/stop and /v1/web is served there too, to whoever has its token.",
    ),
    components(schemas(ErrorBody))
)]
struct Description;

/// What is served on the socket and on the web alike.
fn common() -> Routes {
    Routes::with_openapi(Description::openapi())
        .routes(routes!(reads::status))
        .routes(routes!(description))
        .routes(routes!(reads::list, changes::add))
        .routes(routes!(reads::show, changes::edit))
        .routes(routes!(reads::diff))
        .routes(routes!(reads::prompt))
        .routes(routes!(log::log))
        .routes(routes!(board::timeline))
        .routes(routes!(board::terminal, board::keys))
        .routes(routes!(changes::revert))
        .routes(routes!(changes::chat))
        .routes(routes!(changes::lead))
        .routes(routes!(changes::act))
        .routes(routes!(imports::batch))
        .routes(routes!(imports::import))
        .routes(routes!(imports::undo))
        .routes(routes!(imports::artifacts))
        .routes(routes!(reads::notes))
        .routes(routes!(reads::traces))
        .routes(routes!(reads::trace))
        .routes(routes!(schedules::list, schedules::add))
        .routes(routes!(schedules::act))
        .routes(routes!(reads::report))
        .routes(routes!(reads::inbox))
        .routes(routes!(reads::grants))
        .routes(routes!(reads::cleanable))
        .routes(routes!(reads::strays, changes::adopt))
        .routes(routes!(board::board))
        .routes(routes!(board::catalog))
        .routes(routes!(board::agents))
        .routes(routes!(board::upload))
        .routes(routes!(board::changes))
        .routes(routes!(streams::events))
        .routes(routes!(streams::watch))
}

fn all() -> Routes {
    common().routes(routes!(control::stop)).routes(routes!(control::web))
}

pub(crate) fn for_the_web(daemon: Arc<Daemon>) -> Router<Arc<Daemon>> {
    Router::from(common())
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(daemon, guard::web_guard))
}

pub(crate) async fn serve(daemon: Arc<Daemon>, listener: Callers) {
    let router = Router::from(all())
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(Arc::clone(&daemon), guard::guard))
        .with_state(Arc::clone(&daemon));
    let server =
        axum::serve(listener, router.into_make_service_with_connect_info::<callers::Peer>());
    if let Err(error) =
        server.with_graceful_shutdown(async move { _ = daemon.stopping().await }).await
    {
        tracing::error!("the API has stopped: {error}");
    }
}

/// This description.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
async fn description() -> Json<openapi::OpenApi> {
    let mut document = all().into_openapi();
    let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
    let refusal =
        ResponseBuilder::new().description("A refusal.").content("application/json", body).build();
    for item in document.paths.paths.values_mut() {
        for operation in [&mut item.get, &mut item.post, &mut item.patch].into_iter().flatten() {
            operation.responses.responses.insert("default".to_owned(), refusal.clone().into());
        }
    }
    Json(document)
}

/// A handler is dropped when its client goes away. This goes on, and so leaves nothing half made.
async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T, Refusal>> + Send + 'static,
) -> Answer<T> {
    Ok(Json(tokio::spawn(work).await.map_err(panicked)??))
}

pub(crate) fn status_of(kind: RefusalKind) -> StatusCode {
    match kind {
        RefusalKind::Failure => StatusCode::INTERNAL_SERVER_ERROR,
        RefusalKind::BadInput => StatusCode::BAD_REQUEST,
        RefusalKind::NotFound => StatusCode::NOT_FOUND,
        RefusalKind::Conflict => StatusCode::CONFLICT,
        RefusalKind::Forbidden => StatusCode::FORBIDDEN,
    }
}

impl<E: Into<Refusal>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (status_of(self.0.kind), Extension(self.0.clone()), Json(ErrorBody { error: self.0 }))
            .into_response()
    }
}
