//! Requests about schedules.

use axum::extract::{Path, State};
use axum::{Extension, Json};
use inspan_core::ScheduleId;
use inspan_protocol::api::ScheduleEdit;
use inspan_protocol::api::{ScheduleAction, ScheduleRequest, ScheduleResult};
use inspan_protocol::view::ScheduleView;
use tokio::sync::oneshot;

use super::route_group::{RouteGroup, route_group};
use super::uncancellable;
use crate::blocking_calls::RunBlocking;
use crate::http_responses::ApiResult;
use crate::queries::Queries;
use crate::request_context::RequestContext;
use crate::schedule_runner::ScheduleRunner;

#[derive(Clone)]
pub(super) struct SchedulesApi {
    pub(super) scheduler: ScheduleRunner,
    pub(super) queries: Queries,
}

pub(super) fn routes() -> RouteGroup<SchedulesApi> {
    route_group!(list, add, edit, act)
}

/// Lists the schedules.
#[utoipa::path(
    get, path = "/v1/schedules", operation_id = "list_schedules",
    responses((status = OK, body = Vec<ScheduleView>))
)]
async fn list(
    State(SchedulesApi { queries, .. }): State<SchedulesApi>,
) -> ApiResult<Vec<ScheduleView>> {
    Ok(Json(queries.offload(|queries| Ok(queries.schedules())).await?))
}

/// Adds a schedule.
#[utoipa::path(
    post, path = "/v1/schedules", operation_id = "add_schedule",
    responses((status = OK, body = ScheduleResult))
)]
async fn add(
    State(SchedulesApi { scheduler, queries }): State<SchedulesApi>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<ScheduleRequest>,
) -> ApiResult<ScheduleResult> {
    // The receiver is dropped with this handler, when the client disconnects.
    let (client, _connected) = oneshot::channel::<()>();
    uncancellable(async move {
        let (reply, warnings) = scheduler.add(request, &call, move || client.is_closed()).await?;
        queries.offload(|queries| queries.scheduled(reply, warnings)).await
    })
    .await
}

/// Pauses, resumes, fires or removes a schedule.
#[utoipa::path(
    post, path = "/v1/schedules/{id}/{verb}", operation_id = "act_on_schedule",
    params(("id" = u32, Path), ("verb" = inline(ScheduleAction), Path)),
    responses((status = OK, body = ScheduleResult))
)]
async fn act(
    State(SchedulesApi { scheduler, queries }): State<SchedulesApi>,
    Path((id, verb)): Path<(ScheduleId, ScheduleAction)>,
    Extension(call): Extension<RequestContext>,
) -> ApiResult<ScheduleResult> {
    uncancellable(async move {
        let reply = scheduler.act(id, verb, &call).await?;
        queries.offload(|queries| queries.scheduled(reply, Vec::new())).await
    })
    .await
}

/// Changes a schedule's rule, or the task that it adds.
#[utoipa::path(
    patch, path = "/v1/schedules/{id}", operation_id = "edit_schedule", params(("id" = u32, Path)),
    responses((status = OK, body = ScheduleResult))
)]
async fn edit(
    State(SchedulesApi { scheduler, queries }): State<SchedulesApi>,
    Path(id): Path<ScheduleId>,
    Extension(call): Extension<RequestContext>,
    Json(edit): Json<ScheduleEdit>,
) -> ApiResult<ScheduleResult> {
    uncancellable(async move {
        let (reply, warnings) = scheduler.edit(id, edit, &call).await?;
        queries.offload(|queries| queries.scheduled(reply, warnings)).await
    })
    .await
}
