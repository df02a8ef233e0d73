//! Requests that change nothing.

use axum::Json;
use axum::extract::{Path, Query, State};
use inspan_core::{Grant, Refusal, Span, Task, TaskId};
use inspan_protocol::api::{
    Cleaning, DaemonStatus, Diff, ListQuery, Notes, PromptQuery, RepoQuery, Report, ReportQuery,
    StepPrompt, Stray, TasksQuery,
};
use inspan_protocol::trace::TraceView;
use inspan_protocol::view::{AskView, TaskRow, TaskView};

use super::{Answer, Shared};
use crate::overlaps::Overlaps;
use crate::state::Daemon;
use crate::views;

/// The daemon's state.
#[utoipa::path(get, path = "/v1/daemon", responses((status = OK, body = DaemonStatus)))]
pub(super) async fn status(State(daemon): Shared) -> Answer<DaemonStatus> {
    let world = daemon.world();
    Ok(Json(DaemonStatus {
        pid: std::process::id(),
        version: daemon.version.clone(),
        started_at: daemon.started_at,
        home: daemon.home.dir().to_owned(),
        socket: daemon.home.daemon_socket()?,
        log: daemon.home.daemon_log(),
        open_tasks: world.tasks.values().filter(|task| !task.is_final()).count(),
        live_runs: world.tasks.values().filter_map(|task| task.run()).count(),
        followed_runs: std::sync::Arc::strong_count(&daemon.following) - 1,
        spare_workspaces: daemon.ready_spares().count(),
        spare_errors: daemon.spares.errors(),
        config_error: daemon.config.read().1.map(Refusal::from),
        store_error: daemon.store_error(),
    }))
}

/// Lists tasks.
#[utoipa::path(
    get, path = "/v1/tasks", params(ListQuery),
    responses((status = OK, body = Vec<TaskRow>))
)]
pub(super) async fn list(
    State(daemon): Shared,
    Query(query): Query<ListQuery>,
) -> Answer<Vec<TaskRow>> {
    let with_finished = query.all || query.state.is_some_and(|state| state.is_final());
    let store_error = daemon.store_error();
    let row = move |task: &Task, overlaps: &Overlaps| {
        let is_wanted = (with_finished || !task.is_final())
            && query.state.is_none_or(|state| state == task.status.state)
            && query.repo.as_ref().is_none_or(|repo| task.works_on(repo))
            && query.label.as_ref().is_none_or(|label| task.order.labels.contains(label));
        is_wanted.then(|| views::held_by(views::row(task, overlaps), store_error.as_ref()))
    };
    let rows = move |daemon: &Daemon| {
        let world = daemon.world();
        let overlaps = Overlaps::of(&world);
        match with_finished {
            true => daemon.scan(|task| row(&task, &overlaps)),
            false => Ok(world.tasks.values().filter_map(|task| row(task, &overlaps)).collect()),
        }
    };
    Ok(Json(if with_finished { daemon.offload(rows).await? } else { rows(&daemon)? }))
}

/// What a step would be told.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/prompt", params(PromptQuery),
    responses((status = OK, body = StepPrompt))
)]
pub(super) async fn prompt(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Query(PromptQuery { step }): Query<PromptQuery>,
) -> Answer<StepPrompt> {
    let preview = move |daemon: &Daemon| {
        Ok(StepPrompt { prompt: daemon.preview(&*daemon.task(id)?, &step)?, step })
    };
    Ok(Json(daemon.offload(preview).await?))
}

/// One task.
#[utoipa::path(get, path = "/v1/tasks/{id}", responses((status = OK, body = TaskView)))]
pub(super) async fn show(State(daemon): Shared, Path(id): Path<TaskId>) -> Answer<TaskView> {
    Ok(Json(daemon.view(&*daemon.task(id)?)))
}

/// A task's changes.
#[utoipa::path(get, path = "/v1/tasks/{id}/diff", responses((status = OK, body = Diff)))]
pub(super) async fn diff(State(daemon): Shared, Path(id): Path<TaskId>) -> Answer<Diff> {
    Ok(Json(daemon.offload(move |daemon| daemon.diff(&*daemon.task(id)?)).await?))
}

/// The open asks.
#[utoipa::path(get, path = "/v1/inbox", responses((status = OK, body = Vec<AskView>)))]
pub(super) async fn inbox(State(daemon): Shared) -> Json<Vec<AskView>> {
    Json(views::inbox(&daemon.world()).collect())
}

/// What is trusted, or always allowed.
#[utoipa::path(get, path = "/v1/grants", responses((status = OK, body = Vec<Grant>)))]
pub(super) async fn grants(State(daemon): Shared) -> Json<Vec<Grant>> {
    Json(daemon.world().grants.iter().cloned().collect())
}

/// What cleaning would remove: of the named tasks, or else of every finished one.
#[utoipa::path(
    get, path = "/v1/cleanable", params(TasksQuery),
    responses((status = OK, body = Vec<Cleaning>))
)]
pub(super) async fn cleanable(
    State(daemon): Shared,
    Query(query): Query<TasksQuery>,
) -> Answer<Vec<Cleaning>> {
    let ids = query.ids()?;
    let cleanings = daemon.offload(move |daemon| {
        let cleaning = |task: &Task| daemon.can_clean(task).then(|| daemon.cleaning(task));
        if ids.is_empty() {
            // Another tool's worktree goes only if its task is named.
            let is_due = |task: &Task| task.is_final() && !task.has_imported_work();
            return daemon.scan(|task| is_due(&task).then(|| cleaning(&task)).flatten());
        }
        let mut cleanings = Vec::new();
        for id in ids {
            let task = daemon.task(id)?;
            task.must_be_final()?;
            cleanings.extend(cleaning(&task));
        }
        Ok(cleanings)
    });
    Ok(Json(cleanings.await?))
}

/// The branches and worktrees of inspan's that no task owns.
#[utoipa::path(
    get, path = "/v1/strays", params(RepoQuery),
    responses((status = OK, body = Vec<Stray>))
)]
pub(super) async fn strays(
    State(daemon): Shared,
    Query(query): Query<RepoQuery>,
) -> Answer<Vec<Stray>> {
    Ok(Json(daemon.offload(move |daemon| daemon.strays(query.repo)).await?))
}

/// Cost, time and outcomes.
#[utoipa::path(
    get, path = "/v1/report", params(ReportQuery),
    responses((status = OK, body = Report))
)]
pub(super) async fn report(
    State(daemon): Shared,
    Query(query): Query<ReportQuery>,
) -> Answer<Report> {
    Ok(Json(daemon.offload(move |daemon| daemon.report(query.since)).await?))
}

/// The notes on a repository.
#[utoipa::path(get, path = "/v1/notes", params(RepoQuery), responses((status = OK, body = Notes)))]
pub(super) async fn notes(State(daemon): Shared, Query(query): Query<RepoQuery>) -> Json<Notes> {
    let text = query.repo.and_then(|repo| daemon.world().notes.get(&repo).cloned());
    Json(Notes { text: text.unwrap_or_default().to_string() })
}

/// The spans that begin the newest traces.
#[utoipa::path(get, path = "/v1/traces", responses((status = OK, body = Vec<Span>)))]
pub(super) async fn traces(State(daemon): Shared) -> Answer<Vec<Span>> {
    daemon.collect_spans().await;
    Ok(Json(daemon.offload(|daemon| daemon.read(|store| store.newest_roots())).await?))
}

/// A trace, by the start of its id or by a task that is in it.
#[utoipa::path(get, path = "/v1/traces/{id}", responses((status = OK, body = TraceView)))]
pub(super) async fn trace(State(daemon): Shared, Path(id): Path<String>) -> Answer<TraceView> {
    daemon.collect_spans().await;
    Ok(Json(daemon.offload(move |daemon| daemon.trace(&id)).await?))
}
