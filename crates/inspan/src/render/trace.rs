//! Formats traces.

use anstyle::Style;
use inspan_core::text;
use inspan_core::trace::{Actor, Span, SpanKind, SpanOutcome};
use inspan_protocol::trace::{Liveness, SpanView, TraceView};
use itertools::Itertools;
use jiff::Timestamp;

use super::age;
use super::table::{cell, with_heading};
use crate::printer::{ACTIVE, ATTENTION, BAD, BOLD, DIM, GOOD, PLAIN, paint};

pub(crate) fn tree(trace: &TraceView) -> String {
    let mut rows = Vec::new();
    for (view, branch) in trace.spans.iter().zip(branches(&trace.spans)) {
        let span = &view.span;
        let (style, outcome) = outcome(view);
        let took = span.ended_at.unwrap_or_else(Timestamp::now).duration_since(span.started_at);
        let took = took.unsigned_abs();
        let took = if took.as_millis() == 0 { "0ms".to_owned() } else { text::duration(took) };
        let about = span.error.iter().map(|error| text::one_line(error)).chain([about(span)]);
        rows.push(vec![
            cell(if span.kind == SpanKind::Flow { BOLD } else { PLAIN }, label(span)).after(branch),
            cell(PLAIN, took),
            cell(PLAIN, view.cost_usd.map(text::dollars).unwrap_or_default()),
            cell(style, outcome),
            cell(DIM, about.filter(|part| !part.is_empty()).join("; ")),
        ]);
    }
    let table = with_heading(&["SPAN", "TOOK", "COST", "OUTCOME", "ABOUT"], rows);
    format!("{}\n{table}", paint(BOLD, format!("Trace {}", trace.trace.0)))
}

pub(crate) fn roots(spans: &[Span]) -> String {
    let rows = spans.iter().map(|span| {
        let task = span.task.map(|id| format!("task {id}: ")).unwrap_or_default();
        vec![
            cell(BOLD, &span.trace.0),
            cell(PLAIN, age(span.started_at)),
            cell(if span.error.is_some() { BAD } else { PLAIN }, label(span)),
            cell(DIM, task + &span.error.as_deref().map_or_else(|| about(span), text::one_line)),
        ]
    });
    with_heading(&["TRACE", "AGO", "SPAN", "ABOUT"], rows)
}

/// The tree lines before each span. They are built backwards, to know whether a sibling follows.
fn branches(spans: &[SpanView]) -> Vec<String> {
    let mut has_later: Vec<bool> = Vec::new();
    let branch = |view: &SpanView| {
        has_later.resize(view.depth + 1, false);
        let piece = |(level, has_later): (usize, &bool)| match (level == view.depth, has_later) {
            (true, true) => "├ ",
            (true, false) => "└ ",
            (false, true) => "│ ",
            (false, false) => "  ",
        };
        let branch = has_later.iter().enumerate().skip(1).map(piece).collect();
        has_later[view.depth] = true;
        branch
    };
    let mut branches: Vec<String> = spans.iter().rev().map(branch).collect();
    branches.reverse();
    branches
}

fn label(span: &Span) -> String {
    let name = &span.name;
    match (span.kind, span.task, span.run, span.who) {
        (SpanKind::Flow, Some(task), ..) => format!("task {task}, flow {name}"),
        (SpanKind::Run, _, Some(run), _) => format!("run {run}: {name}"),
        (SpanKind::Step, ..) => format!("step {name}"),
        (SpanKind::Call, .., Actor::Run { .. }) if span.parent.is_some() => format!("call {name}"),
        _ => format!("{name}, by {}", span.who),
    }
}

fn outcome(view: &SpanView) -> (Style, &'static str) {
    match (view.span.outcome, view.liveness) {
        (Some(outcome @ SpanOutcome::Succeeded), _) => (GOOD, outcome.as_str()),
        (Some(outcome @ SpanOutcome::Failed), _) => (BAD, outcome.as_str()),
        (Some(outcome @ SpanOutcome::Interrupted), _) => (ATTENTION, outcome.as_str()),
        (None, Some(Liveness::Live)) => (ACTIVE, "live"),
        (None, Some(Liveness::Dead)) => (BAD, "dead"),
        (None, _) => (ATTENTION, "unknown"),
    }
}

/// The most informative of a span's arguments.
fn about(span: &Span) -> String {
    let preferred =
        ["title", "prompt", "command", "text", "question", "summary", "choice", "issue"];
    let places = [&span.arguments, &span.arguments["task"]];
    let found = preferred
        .iter()
        .find_map(|name| places.iter().find_map(|arguments| arguments[name].as_str()));
    let skill = span.skill.as_ref().map(|skill| format!("skill {skill}"));
    skill.unwrap_or_else(|| text::subject(found.unwrap_or_default()))
}
