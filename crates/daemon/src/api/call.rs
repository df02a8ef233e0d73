//! Who made a request, and its span.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use inspan_core::{
    Actor, Command, Environment, Refusal, Reply, Span, SpanKind, SpanOutcome, TraceParent,
};
use inspan_protocol::api::REQUEST_ID;
use inspan_protocol::trace::TRACE_PARENT;
use inspan_sys::random_token;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{BODY_BYTES, Refused, explained, guard};
use crate::state::Daemon;

/// A store that is slow to take a span holds up no answer for longer.
const RECORD_PATIENCE: Duration = Duration::from_millis(500);

/// A request that is being answered.
#[derive(Clone)]
pub(crate) struct Call {
    /// The client's id for it.
    id: Option<String>,
    span: Span,
    /// Whether its span may go into the trace of the task that it acts on.
    may_join: bool,
    is_recorded: Arc<AtomicBool>,
}

impl Call {
    /// What the daemon does by itself.
    pub(crate) fn unasked(name: &str, who: Actor) -> Self {
        let span = Span::new(&random_token().0, SpanKind::Command, name, who, Timestamp::now());
        Self { id: None, span, may_join: true, is_recorded: Arc::default() }
    }

    pub(crate) fn who(&self) -> Actor {
        self.span.who
    }

    /// Its span is stored in the same transaction as its change.
    pub(crate) async fn make(&self, daemon: &Daemon, command: Command) -> Result<Reply, Refusal> {
        let (span, command) = (Box::new(self.span.clone()), Box::new(command));
        let traced = Command::Traced { span, may_join: self.may_join, command };
        let reply = daemon.engine.command(traced, self.id.clone()).await?;
        self.is_recorded.store(true, Ordering::Relaxed);
        Ok(reply)
    }

    /// The answer that it has had already, if it is a repeat.
    pub(crate) fn earlier_reply(&self, daemon: &Daemon) -> Result<Option<Reply>, Refusal> {
        let Some(id) = &self.id else { return Ok(None) };
        let reply = daemon.read(|store| store.reply(id))?;
        self.is_recorded.fetch_or(reply.is_some(), Ordering::Relaxed);
        Ok(reply)
    }
}

/// Answers a request. It is a span if it would change something, or comes from inside a run.
pub(super) async fn answer(
    daemon: &Daemon,
    who: Actor,
    directory: Option<PathBuf>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let permission = guard::permits(who, &head);
    // Each keystroke is a request, and they may spell a password.
    let is_slight = head.method == Method::GET || head.uri.path().ends_with("/terminal");
    if is_slight && permission.is_ok() && !matches!(who, Actor::Run { .. }) {
        return explained(next.run(Request::from_parts(head, body)).await).await;
    }
    let Ok(body) = to_bytes(body, BODY_BYTES).await else {
        return explained(StatusCode::PAYLOAD_TOO_LARGE.into_response()).await;
    };
    let is_json = !is_slight && !head.uri.path().ends_with("/uploads");
    let fields = is_json.then(|| serde_json::from_slice(&body).ok()).flatten();
    let mut call = daemon.open_call(who, &head, fields.unwrap_or_default());
    call.span.directory = directory;
    head.extensions.insert(call.clone());
    let response = match permission {
        Ok(()) => explained(next.run(Request::from_parts(head, Body::from(body))).await).await,
        Err(refusal) => Refused(refusal).into_response(),
    };
    if !call.is_recorded.load(Ordering::Relaxed) {
        let span = match response.extensions().get::<Refusal>() {
            Some(refusal) => call.span.failed(refusal, Timestamp::now()),
            None => call.span.ended(SpanOutcome::Succeeded, Timestamp::now()),
        };
        let recording = daemon.engine.command(Command::Record(vec![span]), None);
        let _ = tokio::time::timeout(RECORD_PATIENCE, recording).await;
    }
    response
}

impl Daemon {
    fn open_call(&self, who: Actor, head: &Parts, mut fields: Value) -> Call {
        let header = |name| head.headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let id = header(REQUEST_ID).filter(|id| !id.is_empty()).map(str::to_owned);
        let (kind, own_run) = match who {
            Actor::Run { task, run } => (SpanKind::Call, self.task(task).ok().map(|it| (it, run))),
            _ => (SpanKind::Command, None),
        };
        let name = name(head, &mut fields);
        let mut span = Span::new(&random_token().0, kind, &name, who, Timestamp::now());
        if let Some((task, run)) = &own_run {
            (span.flow, span.step) =
                (Some(task.flow.name.clone()), task.step_name().map(Into::into));
            (span.task, span.run) = (Some(task.id), *run);
        }

        let enclosing =
            own_run.map(|(it, run)| run.map_or_else(|| it.step_span(), |run| it.run_span(run)));
        let is_recorded = |it: &TraceParent| {
            self.read(|store| store.has_span(&it.trace, &it.span)).unwrap_or(false)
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
        // Any other route says no more than the span's name.
        if head.uri.query().is_some() || head.uri.path().matches('/').count() > 2 {
            span.arguments["route"] = head.uri.to_string().into();
        }
        span.hide_secrets(&environment.unwrap_or_else(|| self.environment.clone()));
        let may_join = given.is_none() && kind == SpanKind::Command;
        Call { id, span, may_join, is_recorded: Arc::default() }
    }
}

/// The command that a request stands for.
fn name(head: &Parts, fields: &mut Value) -> String {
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
        ("POST", ["schedules", _, verb]) => &format!("schedule {verb}"),
        ("POST", ["daemon", verb]) => &format!("daemon {verb}"),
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
    fields.remove("environment").and_then(|it| serde_json::from_value(it).ok()).or(inner)
}

/// Without what was not given, and with only the start of each long list.
fn pruned(value: Value) -> Option<Value> {
    const KEPT: usize = 32;
    let value = match value {
        Value::Array(items) => items.into_iter().take(KEPT).filter_map(pruned).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|(name, _)| name.len() <= KEPT).take(KEPT);
            Value::Object(fields.filter_map(|(name, it)| Some((name, pruned(it)?))).collect())
        }
        other => other,
    };
    (![Value::Null, json!(false), json!([]), json!({})].contains(&value)).then_some(value)
}
