//! Records trace spans for commands that change something without going through the daemon.

use inspan_core::UserError;
use inspan_core::trace::{Actor, Span, SpanKind, SpanOutcome, TRACE_VARIABLE, TraceParent};
use inspan_sys::{IoContext, files, random_token};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

use crate::{Context, ExitResult};

/// Runs a command and, if it succeeds, writes its span to a file for the daemon to pick up. A
/// failure to write the span is ignored. The command is refused inside a run.
pub(super) fn record(name: &str, command: impl FnOnce() -> ExitResult, cx: &Context) -> ExitResult {
    if cx.client.own_task().is_some() {
        return Err(UserError::forbidden(
            format!("a caller inside a task's run may not use `inspan {name}`"),
            "a person can do it, from a shell of their own",
        ));
    }
    let started_at = Timestamp::now();
    let exit = command()?;
    let environment = &cx.client.environment;
    let token = random_token();
    let variable = |name| environment.get(name)?.to_str();
    let mut span = Span::new(&token.0, SpanKind::Command, name, Actor::Person, started_at);
    if let Some(parent) =
        variable(TRACE_VARIABLE).and_then(|value| value.parse::<TraceParent>().ok())
    {
        span = span.under(parent);
    }
    let mut args = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    span.arguments = json!({"command": args.join(" ")});
    span.directory = std::env::current_dir().ok();
    span.hide_secrets(environment);
    let span = span.ended(SpanOutcome::Succeeded, Timestamp::now());
    let dir = cx.client.home.loose_spans();
    let _ = files::private_dir(&dir).and_then(|()| {
        files::replace(&dir.join(token.0), &serde_json::to_vec(&span).at("write", &dir)?)
    });
    Ok(exit)
}
