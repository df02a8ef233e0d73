//! Requests that bring many tasks in at once.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use inspan_core::{Artifact, BatchItem, Command, Order, Refusal, TaskId, Token, limits};
use inspan_protocol::api::Acted;
use inspan_protocol::import::{BatchEntry, BatchRequest, ImportReport, ImportRequest, UndoRequest};
use inspan_sys::{faults, random_token};

use super::{Answer, Call, Shared, to_its_end};
use crate::state::Daemon;

/// Imports what another tool has stored.
#[utoipa::path(post, path = "/v1/imports", responses((status = OK, body = ImportReport)))]
pub(super) async fn import(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(request): Json<ImportRequest>,
) -> Answer<ImportReport> {
    to_its_end(async move { daemon.import(request, &call).await }).await
}

/// Removes what the newest import added.
#[utoipa::path(post, path = "/v1/imports/undo", responses((status = OK, body = ImportReport)))]
pub(super) async fn undo(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(request): Json<UndoRequest>,
) -> Answer<ImportReport> {
    to_its_end(async move { daemon.undo_import(request, &call).await }).await
}

/// The records that an imported task came with.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/artifacts", responses((status = OK, body = Vec<Artifact>))
)]
pub(super) async fn artifacts(
    State(daemon): Shared,
    Path(id): Path<TaskId>,
) -> Answer<Vec<Artifact>> {
    daemon.task(id)?;
    Ok(Json(daemon.offload(move |daemon| daemon.read(|store| store.artifacts(id))).await?))
}

/// Adds several tasks, or none.
#[utoipa::path(post, path = "/v1/batches", responses((status = OK, body = Acted)))]
pub(super) async fn batch(
    State(daemon): Shared,
    Extension(call): Extension<Call>,
    Json(request): Json<BatchRequest>,
) -> Answer<Acted> {
    if request.tasks.len() > limits::BATCH {
        return Err(limits::oversized_batch().into());
    }
    to_its_end(async move {
        if let Some(reply) = call.earlier_reply(&daemon)? {
            return daemon.acted(reply, Vec::new());
        }
        let tokens: Vec<Token> = request.tasks.iter().map(|_| random_token()).collect();
        let added = daemon.add_batch(request, tokens.clone(), &call).await;
        daemon.forget_each_unless_owned(tokens).await.and(added)
    })
    .await
}

impl Daemon {
    async fn add_batch(
        self: &Arc<Self>,
        request: BatchRequest,
        tokens: Vec<Token>,
        call: &Call,
    ) -> Result<Acted, Refusal> {
        let own = tokens.clone();
        let (items, warnings) = self.offload(move |it| it.new_batch(request, &tokens)).await?;
        faults::point("batch-before-commit");
        self.add_tasks(call, Command::Batch(items), &own, warnings).await
    }

    fn new_batch(
        &self,
        BatchRequest { tasks, environment }: BatchRequest,
        tokens: &[Token],
    ) -> Result<(Vec<BatchItem>, Vec<String>), Refusal> {
        let (mut items, mut warnings) = (Vec::new(), Vec::new());
        for (BatchEntry { mut task, after, place }, token) in tasks.into_iter().zip(tokens) {
            let place = place.unwrap_or_else(|| format!("entry {}", items.len()));
            if after.iter().any(|earlier| *earlier >= items.len()) {
                let message = "it can come only after an earlier entry";
                return Err(Refusal::bad_input(message, "put that one first").at(&place));
            }
            task.environment = task.environment.or_else(|| environment.clone());
            let (task, more) =
                self.new_task(token, Order::default(), task).map_err(|it| it.at(&place))?;
            for warning in more {
                if !warnings.contains(&warning) {
                    warnings.push(warning);
                }
            }
            items.push(BatchItem { task, after, place });
        }
        Ok((items, warnings))
    }
}
