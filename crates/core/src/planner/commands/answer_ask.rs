//! Answers to asks.

use std::sync::Arc;

use super::{import, pause_cancel_retry};
use crate::ask::{Ask, AskCause, AskKind, Choice};
use crate::error::{UserError, UserErrorKind};
use crate::event::EventKind;
use crate::evidence::Verification;
use crate::id::{AskId, TaskId};
use crate::permission_grant::{Grant, GrantKind};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::queue_messages::FixRequest;
use crate::planner::{
    delegation, finish_and_cancel, forge, goal, landing, permissions, queue_messages, review, runs,
    start_and_stop_work,
};
use crate::planner_input::VerifyItemAnswers;
use crate::review::ReviewComment;
use crate::run::{Interruption, MessagePurpose, RequestAnswer};
use crate::sandbox::UNCONFINED_CHECKS;
use crate::task::Task;
use crate::world::{Policy, World};
use crate::{input_limits, text};

/// Fewer digits than this could name another commit by chance.
const SHORTEST_COMMIT: usize = 7;

const NOTHING_CHANGED: &str =
    "Your turn ended with no change to any file, so there is nothing to land. Do the task now.";

const TRY_AGAIN: &str = "The person has read your reason for stopping, and asks you to try again.";

pub(crate) fn ask(
    draft: &mut DraftPlan,
    id: AskId,
    choice: &str,
    note: Option<String>,
    comments: Vec<ReviewComment>,
) -> Result<(), UserError> {
    let Some((task, ask)) = draft.world.find_ask(id).map(|(task, ask)| (task.id, ask.clone()))
    else {
        let remedy =
            "`inspan inbox` lists the open ones, and `inspan events` how the others closed";
        return Err(if (1..=draft.log.counters.ask).contains(&id.0) {
            UserError::conflict(
                format!("ask {id} is already answered, or no longer needs an answer"),
                remedy,
            )
        } else {
            UserError::new(UserErrorKind::NotFound, format!("there is no ask {id}"), remedy)
        });
    };
    if let Some(note) = &note {
        input_limits::check_text("note", note)?;
    }
    draft
        .command(task, |task, world, log| apply(task, world, log, &ask, choice, note, comments))?;
    if let AskCause::DependencyCancelled(other) = ask.cause
        && choice.trim().eq_ignore_ascii_case(Choice::Retry.as_str())
    {
        draft.edit(other, pause_cancel_retry::reopen_if_cancelled);
    }
    Ok(())
}

pub(crate) fn approve(
    draft: &mut DraftPlan,
    id: TaskId,
    commits: Option<&str>,
    answers: &VerifyItemAnswers,
) -> Result<(), UserError> {
    let approval = find_approval(&draft.world, id, commits)?;
    let task = draft.world.tasks.related(id);
    let offers_confirm = task.asks.iter().any(|ask| ask.offers(Choice::Confirm));
    if !offers_confirm && (answers.waive.is_empty() || !task.spec.verify.is_empty()) {
        return ask(draft, approval, Choice::Approve.as_str(), None, Vec::new());
    }

    let verified = review::approval::verifications(task, answers)?;
    let is_any_confirmed = verified.contains(&Verification::Confirmed);
    let choice = if is_any_confirmed { Choice::Confirm } else { Choice::Waive };
    ask(draft, approval, choice.as_str(), None, Vec::new())?;
    draft.edit(id, |task, _, _| {
        if let Some(approval) = &mut task.evidence.approval {
            approval.verified = verified;
        }
    });
    Ok(())
}

/// The ask that `approve` and `reject` answer. With `commits`, the task must be at those.
pub(crate) fn find_approval(
    world: &World,
    id: TaskId,
    commits: Option<&str>,
) -> Result<AskId, UserError> {
    let task = world.tasks.if_loaded(id).ok_or_else(|| UserError::no_task(id))?;
    let Some(ask) = task.asks.iter().find(|ask| ask.cause.kind() == AskKind::Approval) else {
        let message = match task.asks.first() {
            Some(ask) => format!(
                "task {id} is not waiting for approval: it needs an answer to the {} ask {}",
                ask.cause.kind(),
                ask.id
            ),
            None => {
                format!("task {id} does not wait for approval: its state is {}", task.status.state)
            }
        };
        return Err(UserError::conflict(
            message,
            format!("`inspan show {id}` says where it stands"),
        ));
    };
    let heads = task.heads();
    for commit in commits.iter().flat_map(|commits| commits.split(',')) {
        let commit = commit.to_ascii_lowercase();
        if commit.len() < SHORTEST_COMMIT || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(UserError::bad_input(
                format!("`{commit}` is not a commit id"),
                "give --commit at least 7 hexadecimal digits",
            ));
        }
        if !heads.iter().any(|head| head.as_str().starts_with(&commit)) {
            let seen = commit.get(..8).unwrap_or(&commit);
            return Err(UserError::conflict(
                format!("task {id} is at {}, not at {seen}", text::commits(&heads)),
                format!("read its changes again, on the board or with `inspan diff {id}`"),
            ));
        }
    }
    Ok(ask.id)
}

fn apply(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    ask: &Ask,
    given: &str,
    note: Option<String>,
    comments: Vec<ReviewComment>,
) -> Result<(), UserError> {
    let offered = ask.choices.iter().find(|choice| choice.eq_ignore_ascii_case(given.trim()));
    let answer = offered.map_or(given, String::as_str);
    task.asks.retain(|open| open.id != ask.id);
    let shorten = |text: &str| text::head(text, input_limits::TITLE_CHARS);
    let event = EventKind::AskClosed {
        ask: ask.id,
        choice: Some(shorten(answer)),
        note: note.as_deref().map(shorten),
    };
    log.emit(task.id, event);
    if ask.cause.takes_text() {
        return answer_question(task, &world.policy, log, ask, answer, note);
    }
    if ask.cause == AskCause::Pick && offered.is_some() && answer != Choice::Cancel.as_str() {
        review::parallel_attempts::pick(task, world, answer);
        forward_note(task, &world.policy, log, note);
        return Ok(());
    }
    let choice = offered.and_then(|word| word.parse().ok()).ok_or_else(|| {
        UserError::bad_input(
            format!("`{}` is not a choice of ask {}", text::subject(given), ask.id),
            format!("choose one of: {}", ask.choices.join(", ")),
        )
    })?;
    match choice {
        Choice::Reject => {
            review::approval::reject(task, &world.policy, log, note.as_deref(), comments)
        }
        choice => choose(task, world, log, &ask.cause, choice, note),
    }
    Ok(())
}

fn answer_question(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    ask: &Ask,
    answer: &str,
    note: Option<String>,
) -> Result<(), UserError> {
    input_limits::check_text("answer", answer)?;
    let text = note.map_or_else(|| answer.to_owned(), |note| format!("{answer} ({note})"));
    match ask.cause.request() {
        Some(request) => {
            start_and_stop_work::answer_request(task, request, RequestAnswer::Reply { text })
        }
        None => {
            queue_messages::must_have_room(task, MessagePurpose::Person)?;
            let prompt = format!("The person answers: {text}\n\nYou had asked: {}", ask.question);
            queue_messages::post_from_person(task, policy, log, &prompt);
        }
    }
    Ok(())
}

fn choose(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    cause: &AskCause,
    choice: Choice,
    note: Option<String>,
) {
    task.evidence.expire_comparison();
    match (cause, choice) {
        (_, Choice::Cancel) => pause_cancel_retry::force_cancel(task, world, log),
        (AskCause::Screen { request }, Choice::Done) => {
            start_and_stop_work::answer_request(task, request, RequestAnswer::Allow)
        }
        (AskCause::Screen { request }, _) => {
            start_and_stop_work::answer_request(task, request, RequestAnswer::Deny { note: None })
        }
        (_, Choice::Stop) => goal::answer(task, world, log, cause, choice),
        (_, Choice::Continue) => {
            goal::answer(task, world, log, cause, choice);
            forward_note(task, &world.policy, log, note);
        }
        (AskCause::MergedEarly, Choice::Done) => {
            forge::apply_updates::finish_merged(task, &world.policy, log)
        }
        (_, Choice::Done) => finish_and_cancel::finish(task, &world.policy, log),
        (AskCause::Permission { request, tool_use }, _) => {
            if choice == Choice::Always {
                permissions::allow_always(task, world, tool_use);
            }
            permissions::answer(task, world, log, request.as_deref(), tool_use, choice, note);
        }
        (AskCause::Blocked(blocks), _) => {
            permissions::answer_blocked(task, blocks, choice);
            forward_note(task, &world.policy, log, note);
        }
        (AskCause::NoSandbox, _) => {
            permissions::grant(task, world, GrantKind::Unconfined, UNCONFINED_CHECKS)
        }
        (AskCause::Trust, _) => {
            let needs: Vec<Grant> = world.untrusted(task).cloned().collect();
            Arc::make_mut(&mut world.grants).extend(needs);
        }
        (AskCause::MayDeploy(grants), _) => forge::deploy_risk::answer(task, world, grants, choice),
        (AskCause::StillBlocked, Choice::Start) => Arc::make_mut(&mut task.spec).blockers.clear(),
        (AskCause::IssueNotOpen, Choice::Start) => task.forge.starts_anyway = true,
        (AskCause::Approval { heads }, _) => {
            let answer = match choice {
                Choice::Confirm => Verification::Confirmed,
                _ => Verification::Waived,
            };
            review::approval::approve(task, heads.clone(), vec![answer; task.spec.verify.len()]);
            import::approved(task, &world.policy, log);
        }
        (AskCause::Proceed, _) => review::approval::proceed(task, note),
        (AskCause::Escalated, _) => review::approval::approve_escalated(task),
        (_, Choice::Overrule) => review::findings::overrule(task),
        (AskCause::BaseFails, _) => {
            landing::broken_base::answer(task, world, log, choice);
            forward_note(task, &world.policy, log, note);
        }
        (AskCause::DependencyCancelled(other), Choice::Start) => {
            landing::stacked_tasks::drop_dependency(task, log, *other)
        }
        (_, Choice::Replace) => {
            runs::remote_workers::leave(task, world, log);
            forward_note(task, &world.policy, log, note);
        }
        (AskCause::HostUnknown | AskCause::WorkerUnknown, _) => {
            if *cause == AskCause::HostUnknown {
                start_and_stop_work::stop_run(task, log, Interruption::Stopped);
            }
            if let Some(run) = task.run_mut() {
                run.unknown_since = Some(log.now);
            }
        }
        _ => retry(task, world, log, cause, note),
    }
}

fn retry(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    cause: &AskCause,
    note: Option<String>,
) {
    match cause {
        AskCause::OverBudget => task.spending.at_renewal = task.spent(log.now),
        AskCause::OverDailyBudget => Arc::make_mut(&mut world.shared).day = None,
        AskCause::OutOfLoops => {
            task.progress.loops.remove(&task.step);
        }
        AskCause::NoAttemptPassed => pause_cancel_retry::reopen_dependants(task, world, log),
        AskCause::PullStillFails => forge::apply_updates::forget_failures(task),
        AskCause::MergedEarly => {
            forge::apply_updates::drop_pulls(task, |_| true);
        }
        AskCause::Unreachable => forge::apply_updates::set_problem(task, log, None),
        AskCause::Overdue | AskCause::StillBlocked => task.forge.extended_at = Some(log.now),
        _ => task.reset_retries(),
    }
    if note.is_some() && !task.is_landing() {
        forward_note(task, &world.policy, log, note);
    } else if *cause == AskCause::NothingChanged {
        let problem = "The work changed nothing".to_owned();
        queue_messages::post_fix(task, &FixRequest { problem, prompt: NOTHING_CHANGED.to_owned() });
    } else if *cause == AskCause::AgentStopped {
        queue_messages::post_from_person(task, &world.policy, log, TRY_AGAIN);
    } else if *cause == AskCause::LeadIdle {
        delegation::remind_lead(task, log);
    }
}

/// Gives the agent the note that came with an answer.
fn forward_note(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    note: Option<String>,
) {
    if let Some(note) = note {
        queue_messages::post_from_person(task, policy, log, &note);
    }
}
