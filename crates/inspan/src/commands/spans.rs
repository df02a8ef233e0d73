//! The spans of the commands that change something with no daemon.

use inspan_core::{Actor, Refusal, Span, SpanKind, SpanOutcome, TRACE_VARIABLE, TraceParent};
use inspan_sys::{At, files, random_token};
use jiff::Timestamp;
use serde_json::json;

use crate::{Context, Outcome};

/// Runs one of a person's commands and, if it succeeds, leaves its span for the daemon to
/// store. It does not fail for want of that. Inside a run the command is refused.
pub(super) fn record(name: &str, command: impl FnOnce() -> Outcome, cx: &Context) -> Outcome {
    if cx.client.own_task().is_some() {
        return Err(Refusal::forbidden(
            format!("a caller inside a task's run may not use `inspan {name}`"),
            "a person can do it, from a shell of their own",
        ));
    }
    let (started_at, exit) = (Timestamp::now(), command()?);
    let (environment, now, token) = (&cx.client.environment, Timestamp::now(), random_token());
    let variable = |name| environment.get(name)?.to_str();
    let mut span = Span::new(&token.0, SpanKind::Command, name, Actor::Person, started_at);
    if let Some(parent) = variable(TRACE_VARIABLE).and_then(|it| it.parse::<TraceParent>().ok()) {
        span = span.under(parent);
    }
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    span.arguments = json!({"command": words.collect::<Vec<_>>().join(" ")});
    span.directory = std::env::current_dir().ok();
    span.hide_secrets(environment);
    let (span, dir) = (span.ended(SpanOutcome::Succeeded, now), cx.client.home.loose_spans());
    let _ = files::private_dir(&dir).and_then(|()| {
        files::replace(&dir.join(token.0), &serde_json::to_vec(&span).at("write", &dir)?)
    });
    Ok(exit)
}
