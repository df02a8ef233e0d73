//! Requests that add or change tasks. Each becomes one command to the planner.

use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use inspan_core::planner_input::CommandReply;
use inspan_core::trace::Actor;
use inspan_core::{RandomId, TaskId, UserError, input_limits};
use inspan_protocol::api::{
    Action, ActionResult, AdoptOrphanRequest, LeadRequest, Orphan, RepoQuery, TaskRequest,
};
use inspan_protocol::board::{Upload, UploadQuery};
use inspan_protocol::import::BatchRequest;
use inspan_sys::{faults, random_token};

use super::route_group::{RouteGroup, route_group};
use super::uncancellable;
use crate::blocking_calls::RunBlocking;
use crate::cleanup::Cleaner;
use crate::engine::EngineHandle;
use crate::http_responses::ApiResult;
use crate::intake::{Intake, PreparedCommand};
use crate::notifier::ChannelErrors;
use crate::orphaned_worktrees::OrphanFinder;
use crate::queries::Queries;
use crate::request_context::RequestContext;
use crate::state_reader::StateReader;

#[derive(Clone)]
pub(crate) struct TaskCommandsApi {
    pub(crate) intake: Intake,
    pub(crate) engine: EngineHandle,
    pub(crate) state: StateReader,
    pub(crate) queries: Queries,
    pub(crate) cleaner: Cleaner,
    pub(crate) orphans: OrphanFinder,
    pub(crate) notify_problems: ChannelErrors,
}

pub(super) fn routes() -> RouteGroup<TaskCommandsApi> {
    route_group!(add, lead, chat, revert, strays, adopt, batch, edit, act, upload)
}

/// Adds a task; from inside a run, a child.
#[utoipa::path(post, path = "/v1/tasks", responses((status = OK, body = ActionResult)))]
async fn add(
    State(changes): State<TaskCommandsApi>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<TaskRequest>,
) -> ApiResult<ActionResult> {
    let who = call.who();
    changes.add_one(call, move |intake, token| intake.add(who, token, request)).await
}

/// Adds a lead.
#[utoipa::path(post, path = "/v1/leads", responses((status = OK, body = ActionResult)))]
async fn lead(
    State(changes): State<TaskCommandsApi>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<LeadRequest>,
) -> ApiResult<ActionResult> {
    changes.add_one(call, |intake, token| intake.add_lead(token, request)).await
}

/// Adds a task that begins in the agent's own interface.
#[utoipa::path(post, path = "/v1/chats", responses((status = OK, body = ActionResult)))]
async fn chat(
    State(changes): State<TaskCommandsApi>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<TaskRequest>,
) -> ApiResult<ActionResult> {
    changes.add_one(call, |intake, token| intake.add_chat(token, request)).await
}

/// Adds a task that undoes a landing.
#[utoipa::path(post, path = "/v1/tasks/{id}/revert", responses((status = OK, body = ActionResult)))]
async fn revert(
    State(changes): State<TaskCommandsApi>,
    Path(id): Path<TaskId>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<TaskRequest>,
) -> ApiResult<ActionResult> {
    changes.add_one(call, move |intake, token| intake.add_revert(token, id, request)).await
}

/// The branches and worktrees of inspan's that no task owns.
#[utoipa::path(
    get, path = "/v1/strays", params(RepoQuery),
    responses((status = OK, body = Vec<Orphan>))
)]
async fn strays(
    State(changes): State<TaskCommandsApi>,
    Query(query): Query<RepoQuery>,
) -> ApiResult<Vec<Orphan>> {
    Ok(Json(changes.orphans.offload(|orphans| orphans.find(query.repo)).await?))
}

/// Adds a paused task for an orphaned branch or worktree.
#[utoipa::path(post, path = "/v1/strays", responses((status = OK, body = ActionResult)))]
async fn adopt(
    State(changes): State<TaskCommandsApi>,
    Extension(call): Extension<RequestContext>,
    Json(AdoptOrphanRequest { stray: orphan, environment }): Json<AdoptOrphanRequest>,
) -> ApiResult<ActionResult> {
    let orphans = changes.orphans.clone();
    let prepare = move |intake: &Intake, token: &RandomId| {
        let (spec, request) = orphans.adoption(orphan)?;
        intake.add_from(token, spec, TaskRequest { environment, ..request })
    };
    changes.add_one(call, prepare).await
}

/// Adds several tasks, or none.
#[utoipa::path(post, path = "/v1/batches", responses((status = OK, body = ActionResult)))]
async fn batch(
    State(changes): State<TaskCommandsApi>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<BatchRequest>,
) -> ApiResult<ActionResult> {
    let count = request.tasks.len();
    if count > input_limits::BATCH {
        return Err(input_limits::oversized_batch().into());
    }
    let prepare = |intake: &Intake, tokens: &[RandomId]| {
        let prepared = intake.add_batch(tokens, request)?;
        faults::point("batch-before-commit");
        Ok(prepared)
    };
    uncancellable(changes.add_many(call, count, prepare)).await
}

/// Changes a task.
#[utoipa::path(patch, path = "/v1/tasks/{id}", responses((status = OK, body = ActionResult)))]
async fn edit(
    State(changes): State<TaskCommandsApi>,
    Path(id): Path<TaskId>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<TaskRequest>,
) -> ApiResult<ActionResult> {
    let task = changes.state.task_async(id).await?;
    let PreparedCommand { command, warnings } =
        changes.intake.offload(move |intake| intake.edit(&task, request)).await?;
    let reply = call.submit(&changes.engine, command).await?;
    Ok(Json(changes.queries.offload(|queries| queries.acted(reply, warnings)).await?))
}

/// Answers, approves, steers, holds or cleans.
#[utoipa::path(post, path = "/v1/actions", responses((status = OK, body = ActionResult)))]
async fn act(
    State(changes): State<TaskCommandsApi>,
    Extension(call): Extension<RequestContext>,
    Json(action): Json<Action>,
) -> ApiResult<ActionResult> {
    uncancellable(async move {
        let who = call.who();
        let is_clean = matches!(action, Action::Clean { .. });
        let (command, pending) =
            changes.intake.offload(move |intake| intake.command_for(who, action)).await?;
        let reply = call.submit(&changes.engine, command).await;
        let respond = move |changes: &TaskCommandsApi| {
            changes.intake.remove_unused_environments(pending)?;
            let reply = reply?;
            if is_clean {
                changes.cleaner.remove_environments_without_workspace(&reply.tasks)?;
                changes.cleaner.remove_check_dirs(Duration::ZERO)?;
            }
            changes.queries.acted(reply, Vec::new())
        };
        changes.offload(respond).await
    })
    .await
}

/// Keeps a file for a task that has yet to be added.
#[utoipa::path(
    post, path = "/v1/uploads", params(UploadQuery),
    request_body(content = Vec<u8>, content_type = "application/octet-stream"),
    responses((status = OK, body = Upload))
)]
async fn upload(
    State(changes): State<TaskCommandsApi>,
    Query(query): Query<UploadQuery>,
    body: Bytes,
) -> ApiResult<Upload> {
    let path = changes.intake.offload(move |intake| intake.upload(&query.name, &body)).await?;
    Ok(Json(Upload { path }))
}

impl TaskCommandsApi {
    async fn add_one(
        self,
        call: RequestContext,
        prepare: impl FnOnce(&Intake, &RandomId) -> Result<PreparedCommand, UserError> + Send + 'static,
    ) -> ApiResult<ActionResult> {
        uncancellable(self.add_many(call, 1, |intake, tokens| prepare(intake, &tokens[0]))).await
    }

    /// `prepare` gets a token for each of `count` new tasks. The files that it writes under a token
    /// are removed again if no task comes to own it.
    async fn add_many(
        self,
        call: RequestContext,
        count: usize,
        prepare: impl FnOnce(&Intake, &[RandomId]) -> Result<PreparedCommand, UserError>
        + Send
        + 'static,
    ) -> Result<ActionResult, UserError> {
        // Preparing a retry could fail on the very branch that the first attempt created.
        if let Some(reply) = call.earlier_reply(&self.state).await? {
            return self.queries.offload(|queries| queries.acted(reply, Vec::new())).await;
        }
        let who = call.who();
        let tokens: Vec<RandomId> = (0..count).map(|_| random_token()).collect();
        let added = async {
            let own = tokens.clone();
            let PreparedCommand { command, mut warnings } = self
                .intake
                .offload(move |intake| {
                    intake.record_presence(who);
                    prepare(intake, &own)
                })
                .await?;
            let reply = call.submit(&self.engine, command).await?;
            faults::point("add-before-reply");
            let own = tokens.clone();
            self.offload(move |changes| {
                warnings.extend(changes.duplicate_warnings(&reply, &own));
                if who == Actor::Person {
                    let problems = changes.notify_problems.all().into_iter();
                    warnings.extend(problems.map(|error| format!("{error}; {}", error.remedy)));
                }
                changes.queries.acted(reply, warnings)
            })
            .await
        };
        let added = added.await;
        self.cleaner.remove_unowned(tokens).await.and(added)
    }

    /// A warning for each task that was not added because an earlier one has its key.
    fn duplicate_warnings(&self, reply: &CommandReply, tokens: &[RandomId]) -> Vec<String> {
        let mut warnings = Vec::new();
        for (id, token) in reply.tasks.iter().zip(tokens) {
            if let Ok(task) = self.state.task(*id)
                && task.token != *token
            {
                let state = task.status.state;
                warnings.push(format!(
                    "task {id} already has this key, and is left unchanged: {state}"
                ));
            }
        }
        warnings
    }
}
