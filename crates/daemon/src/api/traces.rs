//! Requests for traces. Each first stores the spans that were recorded while no daemon ran.

use axum::Json;
use axum::extract::{Path, State};
use inspan_core::trace::Span;
use inspan_protocol::trace::TraceView;

use super::route_group::{RouteGroup, route_group};
use crate::blocking_calls::RunBlocking;
use crate::http_responses::ApiResult;
use crate::queries::Queries;
use crate::trace::OfflineSpanImporter;

#[derive(Clone)]
pub(super) struct TracesApi {
    pub(super) spans: OfflineSpanImporter,
    pub(super) queries: Queries,
}

pub(super) fn routes() -> RouteGroup<TracesApi> {
    route_group!(traces, trace)
}

/// The spans that begin the newest traces.
#[utoipa::path(get, path = "/v1/traces", responses((status = OK, body = Vec<Span>)))]
async fn traces(State(TracesApi { spans, queries }): State<TracesApi>) -> ApiResult<Vec<Span>> {
    spans.collect().await;
    Ok(Json(queries.offload(Queries::newest_traces).await?))
}

/// A trace, by the start of its id or by a task that is in it.
#[utoipa::path(get, path = "/v1/traces/{id}", responses((status = OK, body = TraceView)))]
async fn trace(
    State(TracesApi { spans, queries }): State<TracesApi>,
    Path(id): Path<String>,
) -> ApiResult<TraceView> {
    spans.collect().await;
    Ok(Json(queries.offload(move |queries| queries.trace(&id)).await?))
}
