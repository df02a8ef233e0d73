//! Requests to import another tool's tasks.

use axum::extract::State;
use axum::{Extension, Json};
use inspan_protocol::import::{ImportReport, ImportRequest, UndoRequest};

use super::route_group::{RouteGroup, route_group};
use super::uncancellable;
use crate::http_responses::ApiResult;
use crate::import::Importer;
use crate::request_context::RequestContext;

pub(super) fn routes() -> RouteGroup<Importer> {
    route_group!(import, undo)
}

/// Imports what another tool has stored.
#[utoipa::path(post, path = "/v1/imports", responses((status = OK, body = ImportReport)))]
async fn import(
    State(importer): State<Importer>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<ImportRequest>,
) -> ApiResult<ImportReport> {
    uncancellable(async move { importer.import(request, &call).await }).await
}

/// Removes what the newest import added.
#[utoipa::path(post, path = "/v1/imports/undo", responses((status = OK, body = ImportReport)))]
async fn undo(
    State(importer): State<Importer>,
    Extension(call): Extension<RequestContext>,
    Json(request): Json<UndoRequest>,
) -> ApiResult<ImportReport> {
    uncancellable(async move { importer.undo(request, &call).await }).await
}
