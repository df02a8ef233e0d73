//! Requests about notifications.

use axum::Json;
use axum::extract::State;
use inspan_protocol::api::{ChannelTest, Pairing};

use super::route_group::{RouteGroup, route_group};
use crate::http_responses::ApiResult;
use crate::notifier::Notifier;

pub(super) fn routes() -> RouteGroup<Notifier> {
    route_group!(test, pair)
}

/// Sends a message through each channel that is on.
#[utoipa::path(post, path = "/v1/notify/test", responses((status = OK, body = Vec<ChannelTest>)))]
async fn test(State(notifier): State<Notifier>) -> ApiResult<Vec<ChannelTest>> {
    Ok(Json(notifier.test().await?))
}

/// Makes the code that pairs a Telegram chat.
#[utoipa::path(post, path = "/v1/notify/pair", responses((status = OK, body = Pairing)))]
async fn pair(State(notifier): State<Notifier>) -> ApiResult<Pairing> {
    Ok(Json(notifier.pair().await?))
}
