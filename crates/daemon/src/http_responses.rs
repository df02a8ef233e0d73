//! What the API and the web pages share: error responses and event streams.

use std::convert::Infallible;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use inspan_core::{UserError, UserErrorKind};
use inspan_protocol::api::ErrorBody;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::shutdown::{ShutdownSignal, StopScope};

pub(crate) struct ApiError(pub(crate) UserError);

pub(crate) type ApiResult<T> = Result<Json<T>, ApiError>;

impl<E: Into<UserError>> From<E> for ApiError {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (status_of(self.0.kind), Extension(self.0.clone()), Json(ErrorBody { error: self.0 }))
            .into_response()
    }
}

pub(crate) fn status_of(kind: UserErrorKind) -> StatusCode {
    match kind {
        UserErrorKind::Failure => StatusCode::INTERNAL_SERVER_ERROR,
        UserErrorKind::BadInput => StatusCode::BAD_REQUEST,
        UserErrorKind::NotFound => StatusCode::NOT_FOUND,
        UserErrorKind::Conflict => StatusCode::CONFLICT,
        UserErrorKind::Forbidden => StatusCode::FORBIDDEN,
    }
}

/// Gives axum's own plain-text errors the JSON shape of all others.
pub(crate) async fn with_json_error(response: Response) -> Response {
    let status = response.status();
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if !status.is_client_error() || is_json {
        return response;
    }
    let body = axum::body::to_bytes(response.into_body(), 4 << 10).await.unwrap_or_default();
    let message = format!("{status} {}", String::from_utf8_lossy(&body)).trim_end().to_owned();
    (status, ApiError(UserError::bad_input(message, "/v1/openapi.json has the routes")))
        .into_response()
}

/// Sends the items of an event stream. It waits for a slow client, so little is buffered.
pub(crate) struct EventSender(mpsc::Sender<Event>);

impl EventSender {
    pub(crate) async fn send(&self, item: impl Serialize) {
        // This fails only if the client has gone, and then the producer is dropped too.
        let _ = self.0.send(Event::default().json_data(item).unwrap_or_default()).await;
    }
}

/// A server-sent event stream of what `produce` sends.
///
/// The last event is named `end`, `error`, `stopped` (only the daemon) or `halted` (its runs too).
/// A stream that breaks off without one has lost its daemon, and the client may resume it.
pub(crate) fn event_stream<F>(
    shutdown: ShutdownSignal,
    produce: impl FnOnce(EventSender) -> F,
) -> Response
where
    F: Future<Output = Result<(), UserError>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(8);
    let producer = produce(EventSender(sender.clone()));
    tokio::spawn(async move {
        let named = |name| Event::default().event(name);
        let last = tokio::select! {
            result = producer => match result {
                Ok(()) => named("end").data("{}"),
                Err(error) => named("error").json_data(ErrorBody { error }).unwrap_or_default(),
            },
            stop = shutdown.requested() => match stop {
                StopScope::Everything => named("halted").data("{}"),
                StopScope::Daemon => named("stopped").data("{}"),
            },
            () = sender.closed() => return,
        };
        let _ = sender.send(last).await;
    });
    let events = futures_util::stream::poll_fn(move |cx| {
        receiver.poll_recv(cx).map(|event| event.map(Ok::<_, Infallible>))
    });
    Sse::new(events).into_response()
}
