//! The spans of flows, steps and runs, which are derived from each change to a task.

use jiff::Timestamp;
use serde_json::json;

use super::event_recorder::PlanEventRecorder;
use crate::flow::StepKind;
use crate::run::{Run, RunKind, TurnEnd};
use crate::task::{Lifecycle, Task};
use crate::text;
use crate::trace::{Span, SpanKind, SpanOutcome, TraceParent};
use crate::workspace_script::Exit;

/// Closes the spans that a change has ended, and opens those that it has begun.
pub(crate) fn update(before: &Task, task: &mut Task, log: &mut PlanEventRecorder) {
    let PlanEventRecorder { now, ref mut spans, .. } = *log;
    let run_id = |task: &Task| task.run().map(|run| run.id);
    let has_other_run = run_id(before) != run_id(task);
    if has_other_run && let Some(run) = before.run() {
        spans.push(ended_run(before, task, run, now));
    }
    let is_at_step = task.step_name().is_some() && !task.is_final();
    if let Some((index, since)) = task.spans.step_since
        && (!is_at_step || index != task.step)
    {
        spans.push(ended_step(task, step_span(before, index, since), index, now));
        task.spans.step_since = None;
    }
    match task.spans.flow_since {
        Some(since) if task.is_final() => {
            spans.push(ended_flow(task, since, now));
            task.spans.flow_since = None;
        }
        None if !task.is_final() => {
            task.spans.flows += 1;
            task.spans.flow_since = Some(now);
            spans.push(flow_span(task, now));
        }
        _ => {}
    }
    if is_at_step && task.spans.step_since.is_none() {
        task.spans.steps += 1;
        task.spans.step_since = Some((task.step, now));
        spans.push(step_span(task, task.step, now));
    }
    if has_other_run {
        task.spans.run_parent = Some(task.step_span().span);
        spans.extend(task.run().map(|run| run_span(task, run)));
    }
}

fn span(task: &Task, own: TraceParent, kind: SpanKind, name: &str, since: Timestamp) -> Span {
    let directory = task.workspace.as_ref().map(|workspace| workspace.cwd());
    let directory = directory.or(task.spec.repos.first().map(|repo| repo.path.as_path()));
    Span {
        trace: own.trace,
        id: own.span,
        task: Some(task.id),
        directory: directory.map(Into::into),
        flow: Some(task.flow.name.clone()),
        ..Span::new("", kind, name, task.spans.who, since)
    }
}

fn flow_span(task: &Task, since: Timestamp) -> Span {
    Span {
        parent: task.spans.cause.as_ref().map(|cause| cause.span.clone()),
        arguments: json!({"title": task.spec.title}),
        ..span(task, task.flow_span(), SpanKind::Flow, &task.flow.name, since)
    }
}

fn ended_flow(task: &Task, since: Timestamp, now: Timestamp) -> Span {
    let span = flow_span(task, since);
    if task.lifecycle == Lifecycle::Done {
        span.ended(SpanOutcome::Succeeded, now)
    } else {
        Span {
            error: Some("it was cancelled".to_owned()),
            ..span.ended(SpanOutcome::Interrupted, now)
        }
    }
}

fn step_span(task: &Task, index: usize, since: Timestamp) -> Span {
    let step = task.flow.steps.get(index);
    let name = step.map_or("", |step| &step.name);
    Span {
        parent: Some(task.flow_span().span),
        step: Some(name.to_owned()),
        skill: step.and_then(|step| step.assignment()?.skill.clone()),
        ..span(task, task.step_span(), SpanKind::Step, name, since)
    }
}

fn ended_step(task: &Task, span: Span, index: usize, now: Timestamp) -> Span {
    if task.lifecycle == Lifecycle::Cancelled {
        return span.ended(SpanOutcome::Interrupted, now);
    }
    if task.step >= index || !task.is_sent_back() {
        return span.ended(SpanOutcome::Succeeded, now);
    }
    let is_approval = task.flow.steps.get(index).is_some_and(|step| step.kind == StepKind::Approve);
    match task.problem_to_fix() {
        Some(problem) => span.failed(problem, now),
        None if is_approval => span.failed("it was sent back", now),
        None => span.ended(SpanOutcome::Interrupted, now),
    }
}

fn run_span(task: &Task, run: &Run) -> Span {
    let record = task.runs.iter().rfind(|record| record.id == run.id);
    let step = record.map_or("", |record| &record.step);
    let (name, arguments) = match &run.work {
        RunKind::Turn(turn) => {
            let model = record.and_then(|record| record.model.as_ref());
            (turn.agent.as_str(), json!({"agent": turn.agent, "mode": turn.mode, "model": model}))
        }
        RunKind::Check(script) | RunKind::Setup(script) | RunKind::Teardown(script) => {
            (step, json!({"command": script.command}))
        }
    };
    Span {
        parent: task.spans.run_parent.clone().or(Some(task.flow_span().span)),
        run: Some(run.id),
        arguments,
        step: Some(step.to_owned()),
        skill: run
            .turn()
            .and(task.current_step())
            .and_then(|step| step.assignment()?.skill.clone()),
        usage: record.map(|record| record.usage).unwrap_or_default(),
        ..span(task, task.run_span(run.id), SpanKind::Run, name, run.started_at)
    }
}

fn ended_run(before: &Task, task: &Task, run: &Run, now: Timestamp) -> Span {
    // An agent's exit status does not say whether its turn succeeded.
    let goes_by_exit = run.turn().is_none_or(|turn| turn.by_person);
    let outcome = match (&run.turn_end, &run.exit) {
        (Some(TurnEnd::Finished { .. }), _) => SpanOutcome::Succeeded,
        (_, Some(Exit::Code(0))) if goes_by_exit => SpanOutcome::Succeeded,
        _ if run.stop.is_some() => SpanOutcome::Interrupted,
        (Some(TurnEnd::Interrupted), _) | (_, None | Some(Exit::Stopped | Exit::OverBudget)) => {
            SpanOutcome::Interrupted
        }
        _ => SpanOutcome::Failed,
    };
    let mut span = run_span(before, run).ended(outcome, now);
    span.error = match &run.turn_end {
        _ if outcome == SpanOutcome::Succeeded => None,
        Some(
            TurnEnd::Failed { message }
            | TurnEnd::OutOfCredit { message }
            | TurnEnd::Unavailable { message, .. },
        ) => Some(text::one_line(message)),
        _ => task
            .runs
            .iter()
            .rfind(|record| record.id == run.id)
            .and_then(|record| record.outcome.clone()),
    };
    match run.exit {
        Some(Exit::Code(code)) => span.exit_code = Some(code),
        Some(Exit::Signal(signal)) => span.signal = Some(signal),
        _ => {}
    }
    span
}
