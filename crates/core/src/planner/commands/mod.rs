//! Commands from people, and calls from agents. These are the only inputs that can be refused.

mod add;
mod agent_calls;
mod answer_ask;
mod edit_task;
mod import;
mod pause_cancel_retry;
mod schedule;

use std::sync::Arc;

use crate::ask::Choice;
use crate::error::UserError;
use crate::id::TaskId;
use crate::input_limits;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::{queue_messages, runs, start_and_stop_work, workspace};
use crate::planner::{review, rewind_and_follow_up};
use crate::planner_input::Command;
use crate::run::{Interruption, MessagePurpose, Sender};
use crate::task::{Lifecycle, Task};
use crate::trace::{Span, SpanOutcome};

pub(crate) fn apply(draft: &mut DraftPlan, command: Command) -> Result<(), UserError> {
    match command {
        Command::Add(new) => add::task(draft, *new)?,
        Command::Batch(items) => add::batch(draft, items)?,
        Command::Import(batch) => import::apply(draft, &batch)?,
        Command::UndoImport { import, .. } => import::undo(draft, import)?,
        Command::Schedule(command) => schedule::apply(draft, command)?,
        Command::Edit { task, was, spec, settings, flow } => {
            draft.command(task, |task, world, log| {
                edit_task::task(task, world, log, &was, spec, settings, flow)
            })?;
        }
        Command::Move { task, before } => edit_task::move_before(draft, task, before)?,

        Command::Answer { ask, choice, note } => {
            answer_ask::ask(draft, ask, &choice, note, Vec::new())?
        }
        Command::Approve { task, commit, verify, message } => {
            answer_ask::approve(draft, task, commit.as_deref(), &verify)?;
            if let Some(message) = message {
                draft.command(task, |task, _, _| review::approval::set_message(task, &message))?;
            }
        }
        Command::Resolve { task, finding, reason } => {
            draft.command(task, |task, _, _| review::findings::resolve(task, finding, &reason))?
        }
        Command::Rewind { task, turn, note } => draft.command(task, |task, world, log| {
            rewind_and_follow_up::rewind(task, &world.policy, log, turn, note.as_deref())
        })?,
        Command::Reject { task, note, comments, commit } => {
            let ask = answer_ask::find_approval(&draft.world, task, commit.as_deref())?;
            answer_ask::ask(draft, ask, Choice::Reject.as_str(), note, comments)?;
        }
        Command::Send { task, text } => {
            let message = draft.command(task, |task, world, log| {
                input_limits::check_text("message", &text)?;
                queue_messages::must_have_room(task, MessagePurpose::Person)?;
                Ok(queue_messages::post_from_person(task, &world.policy, log, &text))
            })?;
            draft.reply.message = Some(message);
        }
        Command::Relay { task, text, is_urgent } => {
            agent_calls::relay(draft, Sender::Assistant, task, &text, is_urgent)?
        }
        Command::Call { task, run, verb } => agent_calls::apply(draft, task, run, verb)?,
        Command::Write(edit) => agent_calls::write_notes(draft, &edit, false)?,

        Command::Pause(task) => {
            draft.command(task, |task, _, log| pause_cancel_retry::pause(task, log))?
        }
        Command::Resume(task) => {
            draft.command(task, |task, _, log| pause_cancel_retry::resume(task, log))?
        }
        Command::PauseAll => {
            for id in
                select(draft, |task| task.lifecycle == Lifecycle::Active && !task.is_landing())
            {
                draft.edit(id, |task, _, log| pause_cancel_retry::pause(task, log)).transpose()?;
            }
        }
        Command::ResumeAll => {
            for id in select(draft, |task| matches!(task.lifecycle, Lifecycle::Paused { .. })) {
                draft.edit(id, |task, _, log| pause_cancel_retry::resume(task, log)).transpose()?;
            }
        }
        Command::Cancel(task) => draft.command(task, pause_cancel_retry::cancel)?,
        Command::Retry { task, fresh, environment } => {
            let retry = |task: &mut _, world: &mut _, log: &mut _| {
                pause_cancel_retry::retry(task, world, log, fresh, environment)
            };
            if let Some(ask) = draft.command(task, retry)? {
                answer_ask::ask(draft, ask, Choice::Retry.as_str(), None, Vec::new())?;
            }
        }
        Command::PullsReopened(task) => {
            draft.edit(task, pause_cancel_retry::reopen_with_pulls);
        }
        Command::Recheck(task) => {
            draft.command(task, |task, _, log| pause_cancel_retry::recheck(task, log))?
        }
        Command::Takeover(task) => draft.command(task, |task, world, log| {
            pause_cancel_retry::take_over(task, &world.policy, log)
        })?,
        Command::Clean(task) => draft.command(task, |task, _, log| workspace::clean(task, log))?,
        Command::Restore { task, environment } => {
            draft.command(task, |task, _, _| workspace::restore(task, environment))?
        }

        Command::LeftoverCleared { leftover, result } => runs::remote_workers::leftover_cleared(
            &mut draft.world,
            &mut draft.log,
            leftover,
            result,
        ),
        Command::Grant(grants) => Arc::make_mut(&mut draft.world.grants).extend(grants),
        Command::Revoke(grants) => {
            Arc::make_mut(&mut draft.world.grants).retain(|grant| !grants.contains(grant))
        }
        Command::Drain => {
            draft.world.draining = true;
            for id in select(draft, |task| task.run().is_some()) {
                draft.edit(id, |task, _, log| {
                    start_and_stop_work::stop_run(task, log, Interruption::Stopped)
                });
            }
        }
        Command::Restored => {
            schedule::pause_all(&mut draft.world);
            for id in select(draft, |task| !task.is_settled()) {
                draft.edit(id, pause_cancel_retry::pause_after_restore);
            }
        }
        Command::All(commands) => {
            commands.into_iter().try_for_each(|command| apply(draft, command))?
        }
        Command::Traced { span, may_join, command } => traced(draft, *span, may_join, *command)?,
        Command::Record(spans) => draft.log.spans.extend(spans),
    }
    Ok(())
}

/// The tasks that a command for all tasks applies to. They are named in the reply.
fn select(draft: &mut DraftPlan, applies: impl Fn(&Task) -> bool) -> Vec<TaskId> {
    let tasks = draft.world.tasks.loaded().filter(|task| applies(task));
    let ids: Vec<TaskId> = tasks.map(|task| task.id).collect();
    draft.reply.tasks.extend(&ids);
    ids
}

/// Stores a command's span with its change. If the span `may_join` their traces, it goes under the
/// tasks that the command acted on.
fn traced(
    draft: &mut DraftPlan,
    span: Span,
    may_join: bool,
    command: Command,
) -> Result<(), UserError> {
    let newest = draft.log.counters.task;
    draft.log.cause = Some((span.as_parent(), span.who));
    apply(draft, command)?;
    let span = span.ended(SpanOutcome::Succeeded, draft.log.now);
    let mut copies: Vec<Span> = Vec::new();
    for task in draft.reply.tasks.iter().filter_map(|id| draft.world.tasks.if_loaded(*id)) {
        let mut copy = Span { task: span.task.or(Some(task.id)), ..span.clone() };
        if may_join && task.id.0 <= newest && task.spans.flows > 0 {
            copy = copy.under(task.flow_span());
        }
        if copies.iter().all(|other| other.trace != copy.trace) {
            copies.push(copy);
        }
    }
    draft.log.spans.extend(if copies.is_empty() { vec![span] } else { copies });
    Ok(())
}
