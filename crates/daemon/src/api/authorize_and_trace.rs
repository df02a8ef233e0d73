//! Checking that the caller may make a request, and recording the request as a span.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use inspan_core::planner_input::Command;
use inspan_core::trace::{Actor, Span, SpanKind, SpanOutcome, TraceParent};
use inspan_core::{Environment, UserError};
use inspan_protocol::api::REQUEST_ID;
use inspan_protocol::trace::TRACE_PARENT;
use inspan_sys::random_token;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::BODY_BYTES;
use crate::blocking_calls::RunBlocking;
use crate::engine::EngineHandle;
use crate::http_responses::{ApiError, with_json_error};
use crate::request_context::{RequestContext, not_permitted};
use crate::state_reader::StateReader;

/// A slow store delays a response by at most this long to record its span.
const RECORD_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(crate) struct AuthorizeAndTrace {
    pub(crate) engine: EngineHandle,
    pub(crate) state: StateReader,
    /// The daemon's. Its secrets are hidden from the spans of requests that bring no environment.
    pub(crate) environment: Arc<Environment>,
}

impl AuthorizeAndTrace {
    /// Answers a request. It gets a span if it would change something, or comes from inside a run.
    pub(super) async fn handle(
        &self,
        who: Actor,
        directory: Option<PathBuf>,
        request: Request,
        next: Next,
    ) -> Response {
        let (head, body) = request.into_parts();
        let is_permitted = is_permitted(who, &head);
        // Each keystroke is a request, and together they may spell a password.
        let is_minor = head.method == Method::GET || head.uri.path().ends_with("/terminal");
        if is_minor && is_permitted && !matches!(who, Actor::Run { .. }) {
            return with_json_error(next.run(Request::from_parts(head, body)).await).await;
        }
        let Ok(body) = to_bytes(body, BODY_BYTES).await else {
            return with_json_error(StatusCode::PAYLOAD_TOO_LARGE.into_response()).await;
        };
        let is_json = !is_minor && !head.uri.path().ends_with("/uploads");
        let json = if is_json { body.clone() } else { Default::default() };
        let opened = self.offload(move |recorder| {
            let fields = serde_json::from_slice(&json).unwrap_or_default();
            Ok((recorder.open_call(who, directory, &head, fields), head))
        });
        let (call, mut head) = match opened.await {
            Ok(opened) => opened,
            Err(error) => return ApiError(error).into_response(),
        };
        head.extensions.insert(call.clone());
        let response = if is_permitted {
            with_json_error(next.run(Request::from_parts(head, Body::from(body))).await).await
        } else {
            ApiError(not_permitted(who)).into_response()
        };
        if let Some(span) = call.into_unrecorded_span() {
            let span = match response.extensions().get::<UserError>() {
                Some(error) => span.failed(error, Timestamp::now()),
                None => span.ended(SpanOutcome::Succeeded, Timestamp::now()),
            };
            // The engine logs a failed write.
            let recording = self.engine.command(Command::Record(vec![span]), None);
            let _ = tokio::time::timeout(RECORD_TIMEOUT, recording).await;
        }
        response
    }

    fn open_call(
        &self,
        who: Actor,
        directory: Option<PathBuf>,
        head: &Parts,
        mut fields: Value,
    ) -> RequestContext {
        let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let id = header(REQUEST_ID).filter(|id| !id.is_empty()).map(str::to_owned);
        let (kind, own_run) = match who {
            Actor::Run { task, run } => {
                (SpanKind::Call, self.state.task(task).ok().map(|task| (task, run)))
            }
            _ => (SpanKind::Command, None),
        };
        let name = command_name(head, &mut fields);
        let mut span = Span::new(&random_token().0, kind, &name, who, Timestamp::now());
        span.directory = directory;
        if let Some((task, run)) = &own_run {
            span.flow = Some(task.flow.name.clone());
            span.step = task.step_name().map(Into::into);
            span.task = Some(task.id);
            span.run = *run;
        }

        let enclosing = own_run
            .map(|(task, run)| run.map_or_else(|| task.step_span(), |run| task.run_span(run)));
        let is_recorded = |parent: &TraceParent| {
            self.state.read(|store| store.has_span(&parent.trace, &parent.span)).unwrap_or(false)
        };
        let given = header(TRACE_PARENT).map(str::parse::<TraceParent>);
        span = match (given.clone(), enclosing) {
            (Some(Ok(given)), _) if is_recorded(&given) => span.under(given),
            // A tool between the run and this call may have spans of its own.
            (Some(Ok(given)), Some(run)) if given.trace == run.trace => span.under(run),
            (Some(Ok(given)), _) => Span { trace: given.trace, ..span },
            (None, Some(run)) => span.under(run),
            (Some(Err(())), _) | (None, None) => span,
        };

        let environment = take_environment(&mut fields);
        span.arguments = pruned(fields).filter(Value::is_object).unwrap_or_else(|| json!({}));
        // A route with no parameters adds nothing to the span's name.
        if head.uri.query().is_some() || head.uri.path().matches('/').count() > 2 {
            span.arguments["route"] = head.uri.to_string().into();
        }
        span.hide_secrets(environment.as_ref().unwrap_or(&self.environment));
        let may_join = given.is_none() && kind == SpanKind::Command;
        RequestContext::new(id, span, may_join)
    }
}

/// The handlers of the two routes that agents may use make further checks of their own.
fn is_permitted(who: Actor, head: &Parts) -> bool {
    let is_for_agents = ["/v1/tasks", "/v1/actions"].contains(&head.uri.path());
    let is_agent = matches!(who, Actor::Assistant | Actor::Run { run: Some(_), .. });
    head.method == Method::GET || who == Actor::Person || is_agent && is_for_agents
}

/// The CLI command that a request stands for.
fn command_name(head: &Parts, fields: &mut Value) -> String {
    let route: Vec<&str> = head.uri.path().split('/').skip(2).collect();
    let action = fields.as_object_mut().and_then(|fields| fields.remove("action"));
    let name = match (head.method.as_str(), &route[..]) {
        ("POST", ["actions"]) => action.as_ref().and_then(Value::as_str).unwrap_or("act"),
        ("POST", ["tasks" | "batches"]) => "add",
        ("POST", ["imports"]) => "import",
        ("POST", ["imports", "undo"]) => "import undo",
        ("POST", ["leads"]) => "lead",
        ("POST", ["chats"]) => "chat",
        ("POST", ["strays"]) => "adopt",
        ("POST", ["schedules"]) => "schedule add",
        ("PATCH", ["schedules", _]) => "schedule edit",
        ("POST", ["schedules", _, verb]) => &format!("schedule {verb}"),
        ("POST", [group @ ("daemon" | "notify"), verb]) => &format!("{group} {verb}"),
        ("PATCH", _) => "edit",
        ("GET", ["tasks"]) => "list",
        ("GET", ["tasks", _]) => "show",
        ("GET", ["traces", ..]) => "trace",
        _ => route.last().unwrap_or(&""),
    };
    inspan_core::text::subject(name)
}

fn take_environment(fields: &mut Value) -> Option<Environment> {
    let fields = fields.as_object_mut()?;
    let inner = fields.get_mut("task").and_then(take_environment);
    fields.remove("environment").and_then(|value| serde_json::from_value(value).ok()).or(inner)
}

/// Drops empty values, and keeps only the start of each long list.
fn pruned(value: Value) -> Option<Value> {
    const KEPT: usize = 32;
    let value = match value {
        Value::Array(items) => items.into_iter().take(KEPT).filter_map(pruned).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(name, _)| name.len() <= KEPT).take(KEPT);
            Value::Object(fields.filter_map(|(name, value)| Some((name, pruned(value)?))).collect())
        }
        other => other,
    };
    (![Value::Null, json!(false), json!([]), json!({})].contains(&value)).then_some(value)
}
