//! The routes of the pages. Each reads what the API would answer, and hands it to `inspan_board::web`.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use inspan_board::LogEntry;
use inspan_board::web::{FormKind, PageContext, Tab};
use inspan_core::{Refusal, RefusalKind, RunId, TaskId};
use inspan_protocol::api::{LogQuery, RepoQuery};
use inspan_protocol::board::BoardQuery;
use jiff::Timestamp;
use serde::Deserialize;

use super::gate::Access;
use crate::api::{self, Refused, Shared};
use crate::board::open_asks;
use crate::schedules;
use crate::state::Daemon;

pub(super) fn routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/", get(board))
        .route("/new", get(new_task))
        .route("/schedules", get(schedules))
        .route("/schedules/new", get(new_schedule))
        .route("/usage", get(usage))
        .route("/tasks/{id}", get(task))
        .route("/tasks/{id}/{tab}", get(task))
        .route("/parts/{id}/log", get(log))
        .route("/parts/{id}/diff", get(rows))
        .route("/assets/{name}", get(asset))
        .fallback(async |visit: Visit| visit.page(|_, _| Err(no_page())).await)
}

struct Visit {
    daemon: Arc<Daemon>,
    frame: PageContext,
}

impl FromRequestParts<Arc<Daemon>> for Visit {
    type Rejection = StatusCode;

    async fn from_request_parts(
        parts: &mut Parts,
        daemon: &Arc<Daemon>,
    ) -> Result<Self, StatusCode> {
        let (access, world) =
            (parts.extensions.get::<Access>().ok_or(StatusCode::FORBIDDEN)?, daemon.world());
        let frame = PageContext {
            open_asks: open_asks(&world),
            may_act: *access == Access::Full,
            now: Timestamp::now(),
            zone: world.policy.time_zone.clone(),
            is_refresh: parts.headers.contains_key("inspan-refresh"),
        };
        Ok(Self { daemon: Arc::clone(daemon), frame })
    }
}

impl Visit {
    async fn page(
        self,
        draw: impl FnOnce(&Daemon, &PageContext) -> Result<String, Refusal> + Send + 'static,
    ) -> Response {
        let frame = self.frame.clone();
        match self.daemon.offload(move |daemon| draw(daemon, &frame)).await {
            Ok(page) => Html(page).into_response(),
            Err(refusal) => (
                api::status_of(refusal.kind),
                Html(inspan_board::web::error_page(&self.frame, &refusal)),
            )
                .into_response(),
        }
    }
}

fn no_page() -> Refusal {
    Refusal::new(RefusalKind::NotFound, "there is no such page", "the board has every task")
}

async fn board(visit: Visit, Query(query): Query<BoardQuery>) -> Response {
    visit
        .page(move |daemon, frame| {
            Ok(inspan_board::web::board(frame, &query, &daemon.board(&query)?))
        })
        .await
}

async fn new_task(visit: Visit, Query(query): Query<RepoQuery>) -> Response {
    empty_form(visit, query, FormKind::Task).await
}

async fn new_schedule(visit: Visit, Query(query): Query<RepoQuery>) -> Response {
    empty_form(visit, query, FormKind::Schedule).await
}

async fn empty_form(visit: Visit, query: RepoQuery, kind: FormKind<'static>) -> Response {
    let draw = move |daemon: &Daemon, frame: &PageContext| {
        Ok(inspan_board::web::form(frame, &daemon.catalog(query.repo)?, kind))
    };
    visit.page(draw).await
}

async fn schedules(visit: Visit) -> Response {
    let all: Vec<_> =
        visit.daemon.world().schedules.values().map(|it| schedules::view(it)).collect();
    visit.page(move |_, frame| Ok(inspan_board::web::schedules(frame, &all))).await
}

async fn usage(visit: Visit) -> Response {
    let draw = |daemon: &Daemon, frame: &PageContext| {
        let since = inspan_board::report_start(frame.now);
        Ok(inspan_board::web::usage(frame, &daemon.capacity(), &daemon.report(since)?))
    };
    visit.page(draw).await
}

#[derive(Deserialize)]
struct TaskPath {
    id: String,
    tab: Option<String>,
}

#[derive(Deserialize)]
struct TaskQuery {
    run: Option<RunId>,
    repo: Option<std::path::PathBuf>,
}

async fn task(
    visit: Visit,
    Path(path): Path<TaskPath>,
    Query(query): Query<TaskQuery>,
) -> Response {
    let draw = move |daemon: &Daemon, frame: &PageContext| {
        let task = daemon.task(path.id.parse().map_err(|_| no_page())?)?;
        let view = daemon.view(&task);
        let tab = match path.tab.as_deref() {
            None => Tab::Conversation,
            // What is being read stays as it is, so a refresh has no use for the diff.
            Some("review") => {
                Tab::Review((!frame.is_refresh).then(|| daemon.diff(&task)).transpose()?)
            }
            Some("checks") => Tab::Checks(query.run),
            Some("findings") => Tab::Findings,
            Some("timeline") => Tab::Timeline(daemon.read(|store| store.last_events(task.id))?),
            Some("terminal") => Tab::Terminal,
            Some("edit") => {
                let repo = query.repo.or(task.order.repos.first().map(|repo| repo.path.clone()));
                return Ok(inspan_board::web::form(
                    frame,
                    &daemon.catalog(repo)?,
                    FormKind::Edit(&view),
                ));
            }
            Some(_) => return Err(no_page()),
        };
        Ok(inspan_board::web::task(frame, &view, &tab))
    };
    visit.page(draw).await
}

#[derive(Deserialize)]
struct RowsQuery {
    from: usize,
    /// Of the diff that the page has, which these rows must be part of.
    digest: u64,
}

async fn rows(
    visit: Visit,
    Path(id): Path<TaskId>,
    Query(query): Query<RowsQuery>,
) -> Result<Json<String>, Refused> {
    let Visit { daemon, frame } = visit;
    let draw = move |daemon: &Daemon| {
        let task = daemon.task(id)?;
        let rows = inspan_board::web::diff_chunk(
            &frame,
            &daemon.view(&task),
            &daemon.diff(&task)?,
            query.from,
            query.digest,
        );
        rows.ok_or_else(|| {
            Refusal::conflict("the work has moved since this page was loaded", "load it again")
        })
    };
    Ok(Json(daemon.offload(draw).await?))
}

async fn log(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Refused> {
    api::log::stream_log(daemon, id, query, |item| LogEntry::of(&item))
}

async fn asset(Path(name): Path<String>) -> Response {
    match inspan_board::web::asset(&name) {
        Some((kind, text)) => ([(header::CONTENT_TYPE, kind)], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
