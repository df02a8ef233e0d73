//! Requests to try a task's work.

use axum::Json;
use axum::extract::{Path, State};
use inspan_core::TaskId;
use inspan_protocol::preview::{Preview, PreviewLaunch};

use super::route_group::{RouteGroup, route_group};
use super::uncancellable;
use crate::blocking_calls::RunBlocking;
use crate::http_responses::ApiResult;
use crate::jobs::JobRunner;
use crate::preview_processes::Previews;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::TaskEnvAndAttachments;

#[derive(Clone)]
pub(crate) struct PreviewApi {
    pub(crate) previews: Previews,
    pub(crate) jobs: JobRunner,
    pub(crate) state: StateReader,
    pub(crate) files: TaskEnvAndAttachments,
}

pub(super) fn routes() -> RouteGroup<PreviewApi> {
    route_group!(copy, start, stop)
}

/// Makes a copy of a task's work, for `inspan try` to run.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/try", operation_id = "copy_for_preview",
    responses((status = OK, body = PreviewLaunch))
)]
async fn copy(State(api): State<PreviewApi>, Path(id): Path<TaskId>) -> ApiResult<PreviewLaunch> {
    Ok(Json(api.offload(move |api| api.jobs.prepare_preview(&*api.state.task(id)?)).await?))
}

/// Starts the `dev` command on a copy of a task's work, and waits until it has opened a port.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/preview", operation_id = "start_preview",
    responses((status = OK, body = Preview))
)]
async fn start(State(api): State<PreviewApi>, Path(id): Path<TaskId>) -> ApiResult<Preview> {
    uncancellable(async move {
        let environment = api.offload(move |api| {
            let task = api.state.task(id)?;
            let environment = api.files.environment_of(&task);
            let environment =
                environment.unwrap_or_else(|_| api.files.daemon_environment().clone());
            Ok(api.files.home().child_environment(environment))
        });
        api.previews.start(api.state.clone(), id, environment.await?).await
    })
    .await
}

/// Stops it.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/preview/stop", operation_id = "stop_preview",
    responses((status = OK))
)]
async fn stop(State(api): State<PreviewApi>, Path(id): Path<TaskId>) -> Json<()> {
    api.previews.stop(id);
    Json(())
}
