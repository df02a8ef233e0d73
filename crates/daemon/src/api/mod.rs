//! The HTTP API. Each handler also describes its route, for the OpenAPI document.
//!
//! Each module is a group of routes with a state of its own, which holds only what that group uses.

mod agent_terminal;
mod authorize_and_trace;
mod caller_middleware;
mod event_streams;
mod listener;
mod notifications;
mod previews;
mod reads;
mod route_group;
mod schedules;
mod status_and_stop;
mod task_commands;
mod task_imports;
mod task_log;
mod traces;

use axum::extract::DefaultBodyLimit;
use axum::{Json, Router, middleware};
use inspan_core::UserError;
use inspan_protocol::api::ErrorBody;
use utoipa::OpenApi;
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};

pub(crate) use self::authorize_and_trace::AuthorizeAndTrace;
pub(crate) use self::caller_middleware::CallerMiddleware;
pub(crate) use self::event_streams::StreamsApi;
pub(crate) use self::listener::ApiListener;
pub(crate) use self::previews::PreviewApi;
use self::route_group::{RouteGroup, route_group};
use self::schedules::SchedulesApi;
pub(crate) use self::status_and_stop::{StatusApi, StopApi};
pub(crate) use self::task_commands::TaskCommandsApi;
use self::traces::TracesApi;
use crate::blocking_calls::{blocking, panicked};
use crate::http_responses::ApiResult;
use crate::import::Importer;
use crate::log_errors::LogErrorExt;
use crate::notifier::Notifier;
use crate::queries::Queries;
use crate::schedule_runner::ScheduleRunner;
use crate::shutdown::ShutdownSignal;
use crate::trace::OfflineSpanImporter;
use crate::web::WebServer;

/// Room for a prompt at its limit with every byte escaped, and an environment.
const BODY_BYTES: usize = 16 << 20;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "inspan",
        version = "1",
        description = "Served on the daemon's Unix socket. While the web page is on, all but \
            /v1/daemon/stop, /v1/notify and /v1/web is served there too, to whoever has its token.",
    ),
    components(schemas(ErrorBody))
)]
struct ApiDescription;

/// The routes that are served both on the socket and on the web.
pub(crate) fn common_routes(
    queries: Queries,
    streams: StreamsApi,
    changes: TaskCommandsApi,
    status: StatusApi,
    scheduler: ScheduleRunner,
    importer: Importer,
    spans: OfflineSpanImporter,
) -> Router {
    description_routes()
        .with_state(())
        .merge(status_and_stop::status_routes().with_state(status))
        .merge(task_commands::routes().with_state(changes))
        .merge(task_imports::routes().with_state(importer))
        .merge(task_log::routes().with_state(streams.clone()))
        .merge(agent_terminal::routes().with_state(streams.clone()))
        .merge(event_streams::routes().with_state(streams))
        .merge(schedules::routes().with_state(SchedulesApi { scheduler, queries: queries.clone() }))
        .merge(traces::routes().with_state(TracesApi { spans, queries: queries.clone() }))
        .merge(reads::routes().with_state(queries))
}

/// These are served in both places too.
pub(crate) fn preview_routes(previews: PreviewApi) -> Router {
    previews::routes().with_state(previews)
}

pub(crate) fn web_router(common: Router, recorder: AuthorizeAndTrace) -> Router {
    common
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(recorder, caller_middleware::web_guard))
}

pub(crate) fn socket_router(
    common: Router,
    stopper: StopApi,
    web: WebServer,
    notifier: Notifier,
    guard: CallerMiddleware,
) -> Router {
    common
        .merge(status_and_stop::stop_routes().with_state(stopper))
        .merge(status_and_stop::web_routes().with_state(web))
        .merge(notifications::routes().with_state(notifier))
        .layer(DefaultBodyLimit::max(BODY_BYTES))
        .layer(middleware::from_fn_with_state(guard, caller_middleware::guard))
}

pub(crate) async fn serve(listener: ApiListener, router: Router, shutdown: ShutdownSignal) {
    axum::serve(listener, router.into_make_service_with_connect_info::<listener::Peer>())
        .with_graceful_shutdown(async move { _ = shutdown.requested().await })
        .await
        .or_log("serve the API");
}

fn description_routes() -> RouteGroup<()> {
    route_group!(description)
}

/// This description.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, body = Object)))]
async fn description() -> ApiResult<openapi::OpenApi> {
    Ok(Json(blocking(|| Ok(document())).await?))
}

fn document() -> openapi::OpenApi {
    let mut document = ApiDescription::openapi()
        .merge_from(description_routes().description())
        .merge_from(task_log::routes().description())
        .merge_from(agent_terminal::routes().description())
        .merge_from(status_and_stop::status_routes().description())
        .merge_from(status_and_stop::stop_routes().description())
        .merge_from(status_and_stop::web_routes().description())
        .merge_from(notifications::routes().description())
        .merge_from(task_commands::routes().description())
        .merge_from(task_imports::routes().description())
        .merge_from(event_streams::routes().description())
        .merge_from(schedules::routes().description())
        .merge_from(traces::routes().description())
        .merge_from(previews::routes().description())
        .merge_from(reads::routes().description());
    let body = Content::new(Some(Ref::from_schema_name("ErrorBody")));
    let error =
        ResponseBuilder::new().description("An error.").content("application/json", body).build();
    for item in document.paths.paths.values_mut() {
        let openapi::PathItem { get, post, put, patch, delete, .. } = item;
        for operation in [get, post, put, patch, delete].into_iter().flatten() {
            operation.tags.take_if(|tags| tags.is_empty());
            operation.responses.responses.insert("default".to_owned(), error.clone().into());
        }
    }
    document
}

/// A handler is dropped when its client disconnects. This runs `work` to its end all the same, so
/// that nothing is left half done.
async fn uncancellable<T: Send + 'static>(
    work: impl Future<Output = Result<T, UserError>> + Send + 'static,
) -> ApiResult<T> {
    Ok(Json(tokio::spawn(work).await.map_err(panicked)??))
}
