//! Requests that change nothing.

use axum::Json;
use axum::extract::{Path, Query, State};
use inspan_core::TaskId;
use inspan_core::event::Event;
use inspan_core::import::Artifact;
use inspan_core::permission_grant::Grant;
use inspan_protocol::api::{Brief, BriefQuery, DiffQuery};
use inspan_protocol::api::{
    CleanupPlan, Diff, ListQuery, Notes, PromptQuery, RepoQuery, Report, ReportQuery, StepPrompt,
    TaskIdsQuery,
};
use inspan_protocol::board::{AgentsAndLimits, Board, BoardQuery, NewTaskChoices};
use inspan_protocol::view::{AskView, TaskRow, TaskView};

use super::route_group::{RouteGroup, route_group};
use crate::blocking_calls::RunBlocking;
use crate::http_responses::ApiResult;
use crate::queries::Queries;

pub(super) fn routes() -> RouteGroup<Queries> {
    route_group!(
        list, show, diff, brief, prompt, timeline, artifacts, inbox, grants, notes, cleanable,
        report, board, catalog, agents
    )
}

/// Lists tasks.
#[utoipa::path(
    get, path = "/v1/tasks", params(ListQuery),
    responses((status = OK, body = Vec<TaskRow>))
)]
async fn list(
    State(queries): State<Queries>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Vec<TaskRow>> {
    Ok(Json(queries.offload(move |queries| queries.list(&query)).await?))
}

/// One task.
#[utoipa::path(get, path = "/v1/tasks/{id}", responses((status = OK, body = TaskView)))]
async fn show(State(queries): State<Queries>, Path(id): Path<TaskId>) -> ApiResult<TaskView> {
    Ok(Json(queries.offload(move |queries| queries.show(id)).await?))
}

/// A task's changes.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/diff", params(DiffQuery), responses((status = OK, body = Diff))
)]
async fn diff(
    State(queries): State<Queries>,
    Path(id): Path<TaskId>,
    Query(part): Query<DiffQuery>,
) -> ApiResult<Diff> {
    Ok(Json(queries.offload(move |queries| queries.diff(&*queries.task(id)?, part)).await?))
}

/// What has happened since a time, and what waits.
#[utoipa::path(get, path = "/v1/brief", params(BriefQuery), responses((status = OK, body = Brief)))]
async fn brief(
    State(queries): State<Queries>,
    Query(query): Query<BriefQuery>,
) -> ApiResult<Brief> {
    Ok(Json(queries.offload(move |queries| queries.brief(query)).await?))
}

/// What a step would be told.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/prompt", params(PromptQuery),
    responses((status = OK, body = StepPrompt))
)]
async fn prompt(
    State(queries): State<Queries>,
    Path(id): Path<TaskId>,
    Query(PromptQuery { step }): Query<PromptQuery>,
) -> ApiResult<StepPrompt> {
    Ok(Json(queries.offload(move |queries| queries.step_prompt(id, step)).await?))
}

/// A task's last 500 events.
#[utoipa::path(get, path = "/v1/tasks/{id}/timeline", responses((status = OK, body = Vec<Event>)))]
async fn timeline(State(queries): State<Queries>, Path(id): Path<TaskId>) -> ApiResult<Vec<Event>> {
    Ok(Json(queries.offload(move |queries| queries.timeline(id)).await?))
}

/// The records that an imported task came with.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/artifacts", responses((status = OK, body = Vec<Artifact>))
)]
async fn artifacts(
    State(queries): State<Queries>,
    Path(id): Path<TaskId>,
) -> ApiResult<Vec<Artifact>> {
    Ok(Json(queries.offload(move |queries| queries.artifacts(id)).await?))
}

/// The open asks.
#[utoipa::path(get, path = "/v1/inbox", responses((status = OK, body = Vec<AskView>)))]
async fn inbox(State(queries): State<Queries>) -> Json<Vec<AskView>> {
    Json(crate::queries::inbox(&queries.world()).collect())
}

/// What is trusted, or always allowed.
#[utoipa::path(get, path = "/v1/grants", responses((status = OK, body = Vec<Grant>)))]
async fn grants(State(queries): State<Queries>) -> Json<Vec<Grant>> {
    Json(queries.world().grants.iter().cloned().collect())
}

/// The notes on a repository.
#[utoipa::path(get, path = "/v1/notes", params(RepoQuery), responses((status = OK, body = Notes)))]
async fn notes(State(queries): State<Queries>, Query(query): Query<RepoQuery>) -> Json<Notes> {
    let text = query.repo.and_then(|repo| queries.world().notes.get(&repo).cloned());
    Json(Notes { text: text.unwrap_or_default().to_string() })
}

/// What cleaning would remove: of the named tasks, or else of every finished one.
#[utoipa::path(
    get, path = "/v1/cleanable", params(TaskIdsQuery),
    responses((status = OK, body = Vec<CleanupPlan>))
)]
async fn cleanable(
    State(queries): State<Queries>,
    Query(query): Query<TaskIdsQuery>,
) -> ApiResult<Vec<CleanupPlan>> {
    let ids = query.ids()?;
    Ok(Json(queries.offload(move |queries| queries.cleanable(&ids)).await?))
}

/// Cost, time and outcomes.
#[utoipa::path(
    get, path = "/v1/report", params(ReportQuery),
    responses((status = OK, body = Report))
)]
async fn report(
    State(queries): State<Queries>,
    Query(query): Query<ReportQuery>,
) -> ApiResult<Report> {
    Ok(Json(queries.offload(move |queries| queries.report(query.since)).await?))
}

/// The inbox, and tasks by state.
#[utoipa::path(get, path = "/v1/board", params(BoardQuery), responses((status = OK, body = Board)))]
async fn board(
    State(queries): State<Queries>,
    Query(query): Query<BoardQuery>,
) -> ApiResult<Board> {
    Ok(Json(queries.offload(move |queries| queries.board(&query)).await?))
}

/// The repositories, agents and flows that a new task can have.
#[utoipa::path(get, path = "/v1/catalog", params(RepoQuery), responses((status = OK, body = NewTaskChoices)))]
async fn catalog(
    State(queries): State<Queries>,
    Query(query): Query<RepoQuery>,
) -> ApiResult<NewTaskChoices> {
    Ok(Json(queries.offload(|queries| queries.catalog(query.repo)).await?))
}

/// Each agent's limits, and the day's budget.
#[utoipa::path(get, path = "/v1/agents", responses((status = OK, body = AgentsAndLimits)))]
async fn agents(State(queries): State<Queries>) -> ApiResult<AgentsAndLimits> {
    Ok(Json(queries.offload(|queries| Ok(queries.capacity())).await?))
}
