//! The routes of the web pages. Each runs a query, and hands the result to `inspan_board::html`.

use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};

use inspan_board::html::{self as html, FormKind, PageContext, Tab};
use inspan_core::{RunId, ScheduleId, TaskId, UserError, UserErrorKind};
use inspan_protocol::api::{BriefQuery, DiffQuery};
use inspan_protocol::api::{LogQuery, RepoQuery};
use inspan_protocol::board::BoardQuery;
use jiff::Timestamp;
use serde::Deserialize;

use crate::api::StreamsApi;
use crate::blocking_calls::RunBlocking;
use crate::http_responses::{ApiError, ApiResult, status_of};
use crate::queries::{Queries, open_asks};
use crate::web::AccessLevel;

pub(crate) fn routes(queries: Queries, streams: StreamsApi) -> Router {
    Router::new()
        .route("/", get(board))
        .route("/brief", get(brief))
        .route("/new", get(new_task))
        .route("/schedules", get(schedules))
        .route("/schedules/new", get(new_schedule))
        .route("/schedules/{id}/edit", get(edit_schedule))
        .route("/usage", get(usage))
        .route("/tasks/{id}", get(task))
        .route("/tasks/{id}/{tab}", get(task))
        .route("/parts/{id}/log", get(log).with_state(streams))
        .route("/parts/{id}/diff", get(diff_chunk))
        .route("/assets/{name}", get(asset))
        .fallback(async |page: PageRequest| page.render(|_, _| Err(no_page())).await)
        .with_state(queries)
}

/// A request for a page.
struct PageRequest {
    queries: Queries,
    context: PageContext,
}

impl FromRequestParts<Queries> for PageRequest {
    type Rejection = StatusCode;

    async fn from_request_parts(parts: &mut Parts, queries: &Queries) -> Result<Self, StatusCode> {
        let access = parts.extensions.get::<AccessLevel>().ok_or(StatusCode::FORBIDDEN)?;
        let world = queries.world();
        let context = PageContext {
            open_asks: open_asks(&world),
            may_act: *access == AccessLevel::Full,
            now: Timestamp::now(),
            zone: world.policy.time_zone.clone(),
            is_refresh: parts.headers.contains_key("inspan-refresh"),
        };
        Ok(Self { queries: queries.clone(), context })
    }
}

impl PageRequest {
    async fn render(
        self,
        render: impl FnOnce(&Queries, &PageContext) -> Result<String, UserError> + Send + 'static,
    ) -> Response {
        let context = self.context.clone();
        match self.queries.offload(move |queries| render(queries, &context)).await {
            Ok(page) => Html(page).into_response(),
            Err(error) => (status_of(error.kind), Html(html::error_page(&self.context, &error)))
                .into_response(),
        }
    }
}

fn no_page() -> UserError {
    UserError::new(UserErrorKind::NotFound, "there is no such page", "the board has every task")
}

async fn board(page: PageRequest, Query(query): Query<BoardQuery>) -> Response {
    page.render(move |queries, context| Ok(html::board(context, &query, &queries.board(&query)?)))
        .await
}

async fn brief(page: PageRequest, Query(query): Query<BriefQuery>) -> Response {
    page.render(move |queries, context| Ok(html::brief(context, &queries.brief(query)?))).await
}

async fn edit_schedule(page: PageRequest, Path(id): Path<ScheduleId>) -> Response {
    page.render(move |queries, context| {
        let schedule = queries
            .schedules()
            .into_iter()
            .find(|schedule| schedule.id == id)
            .ok_or_else(no_page)?;
        let catalog = queries.catalog(schedule.repos.first().cloned())?;
        Ok(html::form(context, &catalog, FormKind::EditSchedule(&schedule)))
    })
    .await
}

async fn new_task(page: PageRequest, Query(query): Query<RepoQuery>) -> Response {
    empty_form(page, query, FormKind::Task).await
}

async fn new_schedule(page: PageRequest, Query(query): Query<RepoQuery>) -> Response {
    empty_form(page, query, FormKind::Schedule).await
}

async fn empty_form(page: PageRequest, query: RepoQuery, kind: FormKind<'static>) -> Response {
    page.render(move |queries, context| {
        Ok(html::form(context, &queries.catalog(query.repo)?, kind))
    })
    .await
}

async fn schedules(page: PageRequest) -> Response {
    page.render(|queries, context| Ok(html::schedules(context, &queries.schedules()))).await
}

async fn usage(page: PageRequest) -> Response {
    page.render(|queries, context| {
        let report = queries.report(inspan_board::report_start(context.now, &context.zone))?;
        Ok(html::usage(context, &queries.capacity(), &report))
    })
    .await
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
    page: PageRequest,
    Path(path): Path<TaskPath>,
    Query(query): Query<TaskQuery>,
    Query(part): Query<DiffQuery>,
) -> Response {
    page.render(move |queries, context| {
        let task = queries.task(path.id.parse().map_err(|_| no_page())?)?;
        let view = queries.view(&task);
        let tab = match path.tab.as_deref() {
            None => Tab::Conversation,
            // A refresh leaves the diff that the person is reading as it is.
            Some("review") if context.is_refresh => Tab::Review(None),
            Some("review") => Tab::Review(Some(queries.diff(&task, part)?)),
            Some("checks") => Tab::Checks(query.run),
            Some("turns") => Tab::Turns,
            Some("findings") => Tab::Findings,
            Some("timeline") => Tab::Timeline(queries.timeline(task.id)?),
            Some("terminal") => Tab::Terminal,
            Some("edit") => {
                let repo = query.repo.or(task.spec.repos.first().map(|repo| repo.path.clone()));
                return Ok(html::form(context, &queries.catalog(repo)?, FormKind::Edit(&view)));
            }
            Some(_) => return Err(no_page()),
        };
        Ok(html::task(context, &view, &tab))
    })
    .await
}

#[derive(Deserialize)]
struct DiffChunkQuery {
    from: usize,
    /// The digest of the diff on the page. The chunk must come from the same diff.
    digest: u64,
}

async fn diff_chunk(
    PageRequest { queries, context }: PageRequest,
    Path(id): Path<TaskId>,
    Query(DiffChunkQuery { from, digest }): Query<DiffChunkQuery>,
    Query(part): Query<DiffQuery>,
) -> ApiResult<String> {
    let chunk = queries.offload(move |queries| {
        let task = queries.task(id)?;
        let chunk = html::diff_chunk(
            &context,
            &queries.view(&task),
            &queries.diff(&task, part)?,
            from,
            digest,
        );
        chunk.ok_or_else(|| {
            UserError::conflict("the work has moved since this page was loaded", "load it again")
        })
    });
    Ok(Json(chunk.await?))
}

async fn log(
    State(streams): State<StreamsApi>,
    Path(id): Path<TaskId>,
    Query(query): Query<LogQuery>,
) -> Result<Response, ApiError> {
    streams.log(id, query, |item| html::RenderedLogEntry::of(&item)).await
}

async fn asset(Path(name): Path<String>) -> Response {
    match html::asset(&name) {
        Some((kind, text)) => ([(header::CONTENT_TYPE, kind)], text).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
