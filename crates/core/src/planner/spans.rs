//! The spans of flows, steps and runs, which follow from each change to a task.

use jiff::Timestamp;
use serde_json::json;

use super::Draft;
use crate::{
    Command, Course, Exit, Purpose, Refusal, Run, Span, SpanKind, SpanOutcome, StepKind, Task,
    TraceParent, TurnEnd, Work, text,
};

impl Draft {
    /// Stores a command's span with its change. If it `may_join` their traces, it goes under the
    /// tasks that it acted on.
    pub(super) fn traced(
        &mut self,
        span: Span,
        may_join: bool,
        command: Command,
    ) -> Result<(), Refusal> {
        let newest = self.world.counters.task;
        self.record.cause = Some((span.as_parent(), span.who));
        self.command(command)?;
        let span = span.ended(SpanOutcome::Succeeded, self.now);
        let tasks = self.reply.tasks.iter().filter_map(|id| self.world.tasks.get(id));
        let mut copies: Vec<Span> = Vec::new();
        for task in tasks {
            let copy = Span { task: span.task.or(Some(task.id)), ..span.clone() };
            let joins = may_join && task.id.0 <= newest && task.trail.flows > 0;
            let copy = if joins { copy.under(task.flow_span()) } else { copy };
            if copies.iter().all(|other| other.trace != copy.trace) {
                copies.push(copy);
            }
        }
        self.record.spans.extend(if copies.is_empty() { vec![span] } else { copies });
        Ok(())
    }
}

/// Closes the spans that a change has ended, and opens those that it has begun.
pub(super) fn follow(before: &Task, task: &mut Task, now: Timestamp, spans: &mut Vec<Span>) {
    let run_of = |task: &Task| task.run().map(|run| run.id);
    let has_other_run = run_of(before) != run_of(task);
    if let Some(run) = before.run().filter(|_| has_other_run) {
        spans.push(ended_run(before, task, run, now));
    }
    let step = task.step_name().filter(|_| !task.is_final()).map(|_| task.step);
    if let Some((index, since)) = task.trail.step_since.filter(|(open, _)| Some(*open) != step) {
        spans.push(ended_step(task, step_span(before, index, since), index, now));
        task.trail.step_since = None;
    }
    match task.trail.flow_since {
        Some(since) if task.is_final() => {
            let is_done = task.course == Course::Done;
            let outcome = if is_done { SpanOutcome::Succeeded } else { SpanOutcome::Interrupted };
            let error = (!is_done).then(|| "it was cancelled".to_owned());
            spans.push(Span { error, ..flow_span(task, since).ended(outcome, now) });
            task.trail.flow_since = None;
        }
        None if !task.is_final() => {
            (task.trail.flows, task.trail.flow_since) = (task.trail.flows + 1, Some(now));
            spans.push(flow_span(task, now));
        }
        _ => {}
    }
    if let Some(index) = step.filter(|_| task.trail.step_since.is_none()) {
        (task.trail.steps, task.trail.step_since) = (task.trail.steps + 1, Some((index, now)));
        spans.push(step_span(task, index, now));
    }
    if has_other_run {
        task.trail.run_under = Some(task.step_span().span);
        spans.extend(task.run().map(|run| run_span(task, run)));
    }
}

fn span(task: &Task, own: TraceParent, kind: SpanKind, name: &str, since: Timestamp) -> Span {
    let directory = task.workspace.as_ref().map(|workspace| workspace.cwd());
    let directory = directory.or(task.order.repos.first().map(|repo| repo.path.as_path()));
    Span {
        trace: own.trace,
        id: own.span,
        task: Some(task.id),
        directory: directory.map(Into::into),
        flow: Some(task.flow.name.clone()),
        ..Span::new("", kind, name, task.trail.who, since)
    }
}

fn flow_span(task: &Task, since: Timestamp) -> Span {
    Span {
        parent: task.trail.cause.as_ref().map(|cause| cause.span.clone()),
        arguments: json!({"title": task.order.title}),
        ..span(task, task.flow_span(), SpanKind::Flow, &task.flow.name, since)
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
    let repair = task.mail.iter().rfind(|message| message.purpose == Purpose::Repair);
    let is_approval = task.flow.steps.get(index).is_some_and(|it| it.kind == StepKind::Approve);
    match repair {
        _ if task.course == Course::Cancelled => span.ended(SpanOutcome::Interrupted, now),
        _ if task.step >= index || !task.is_sent_back() => span.ended(SpanOutcome::Succeeded, now),
        Some(letter) => span.failed(letter.text.split(". ").next().unwrap_or_default(), now),
        None if is_approval => span.failed("it was sent back", now),
        None => span.ended(SpanOutcome::Interrupted, now),
    }
}

fn run_span(task: &Task, run: &Run) -> Span {
    let record = task.runs.iter().rfind(|record| record.id == run.id);
    let step = record.map_or("", |record| &record.step);
    let (name, arguments) = match &run.work {
        Work::Turn(turn) => {
            let model = record.and_then(|record| record.model.as_ref());
            (turn.agent.as_str(), json!({"agent": turn.agent, "mode": turn.mode, "model": model}))
        }
        Work::Check(script) | Work::Setup(script) | Work::Teardown(script) => {
            (step, json!({"command": script.command}))
        }
    };
    Span {
        parent: task.trail.run_under.clone().or(Some(task.flow_span().span)),
        run: Some(run.id),
        arguments,
        step: Some(step.to_owned()),
        skill: run.turn().and(task.current_step()).and_then(|it| it.assignment()?.skill.clone()),
        usage: record.map(|record| record.usage).unwrap_or_default(),
        ..span(task, task.run_span(run.id), SpanKind::Run, name, run.started_at)
    }
}

fn ended_run(before: &Task, task: &Task, run: &Run, now: Timestamp) -> Span {
    let is_own_judge = run.turn().is_none_or(|turn| turn.by_person);
    let outcome = match (&run.turn_end, &run.exit) {
        (Some(TurnEnd::Finished { .. }), _) => SpanOutcome::Succeeded,
        (_, Some(Exit::Code(0))) if is_own_judge => SpanOutcome::Succeeded,
        _ if run.stop.is_some() => SpanOutcome::Interrupted,
        (Some(TurnEnd::Interrupted), _) | (_, None | Some(Exit::Stopped | Exit::OverBudget)) => {
            SpanOutcome::Interrupted
        }
        _ => SpanOutcome::Failed,
    };
    let error = match &run.turn_end {
        Some(TurnEnd::Failed { message } | TurnEnd::Unavailable { message, .. }) => {
            Some(text::one_line(message))
        }
        _ => task.runs.iter().rfind(|it| it.id == run.id).and_then(|it| it.outcome.clone()),
    };
    let mut span = run_span(before, run).ended(outcome, now);
    span.error = error.filter(|_| outcome != SpanOutcome::Succeeded);
    match run.exit {
        Some(Exit::Code(code)) => span.exit_code = Some(code),
        Some(Exit::Signal(signal)) => span.signal = Some(signal),
        _ => {}
    }
    span
}
