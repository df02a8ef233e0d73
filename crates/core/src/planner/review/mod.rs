//! Review turns: an agent answers a question in a read-only conversation of its own. The question is
//! a review, the choice of a path, or the pick among a fork's attempts.

pub(crate) mod approval;
pub(crate) mod findings;
pub(crate) mod parallel_attempts;

use crate::ask::AskCause;
use crate::flow::StepKind;
use crate::job::{Job, ReadOnlyViolations};
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::{
    asks, queue_messages, retries, slots_and_limits, start_and_stop_work, step_transitions,
};
use crate::prompt::{VERDICT_FORMAT, choice_format};
use crate::review::{ChosenOption, ParsedReview};
use crate::run::{MessagePurpose, Turn, TurnAccess, TurnEnd};
use crate::task::Task;
use crate::text;
use crate::world::World;

/// How often an invalid answer is asked for again, before it counts as a crash.
const SECOND_CHANCES: usize = 2;

pub(crate) fn decide(context: TaskContext) -> TaskDecision {
    let task = context.task;
    if !task.evidence.is_compared() {
        TaskDecision::job(Job::Verify)
    } else if task.progress.review_turn.is_none() {
        TaskDecision::job(Job::Compose { step: task.step })
    } else {
        slots_and_limits::with_agent_slot(context, PlannerAction::StartReviewTurn)
    }
}

pub(crate) fn start_turn(task: &mut Task, world: &World, log: &mut PlanEventRecorder) {
    let Some(review) = task.progress.review_turn.clone() else { return };
    let agent = world.policy.step_agent(task);
    let resumes = review.conversation.filter(|(owner, _)| *owner == agent.name).map(|(_, id)| id);
    let format =
        options(task, world).map_or(VERDICT_FORMAT.to_owned(), |options| choice_format(&options));
    let reminder = match review.complaints.last() {
        Some(complaint) => format!("Your last answer was not valid: {complaint}. {format}"),
        None => format!("You were cut off. Go on, and still change nothing. {format}"),
    };
    let prompt = if resumes.is_some() {
        reminder
    } else if review.complaints.is_empty() {
        review.question.to_string()
    } else {
        format!("{}\n\n{reminder}", review.question)
    };
    let offered = vec![queue_messages::post(task, MessagePurpose::ReviewTurn, &prompt)];
    let turn = Turn {
        resumes,
        offered,
        ..start_and_stop_work::new_turn(task, world, &agent, TurnAccess::Review)
    };
    start_and_stop_work::start_agent(task, &world.policy, log, turn, agent.model);
}

/// Keeps the conversation and the answer, which is read once the worktrees have been inspected.
pub(crate) fn turn_ended(task: &mut Task, turn: &Turn, end: Option<&TurnEnd>) {
    let Some(review) = &mut task.progress.review_turn else { return };
    let was_delivered = task
        .inbox
        .messages
        .iter()
        .any(|message| message.purpose == MessagePurpose::ReviewTurn && message.delivered);
    let knows_question = turn.has_conversation && (was_delivered || turn.resumes.is_some());
    review.conversation = match task.runs.last().and_then(|record| record.conversation.clone()) {
        Some(id) if knows_question => Some((turn.agent.clone(), id)),
        _ => None,
    };
    if let Some(TurnEnd::Finished { summary }) = end {
        review.unverified = Some(summary.clone().unwrap_or_default());
    }
}

/// Has the work reviewed that was done after the review at `step`.
pub(crate) fn start_again(task: &mut Task, log: &mut PlanEventRecorder, step: usize) {
    let here = task.step;
    log.note(task.id, "The work has changed since its review, so it is reviewed again.");
    step_transitions::go_to(task, step);
    task.progress.after_review = Some(here);
}

/// The worktrees were inspected after a read-only turn, whose answer can now be read or thrown away.
pub(crate) fn inspected(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    inspection: ReadOnlyViolations,
) {
    let ReadOnlyViolations { changed, untracked, aside } = inspection;
    if !untracked.is_empty() {
        let files = text::head(&text::listing(&untracked), 200);
        let aside = aside.display().to_string();
        let note = format!(
            "The agent, which may only read, left untracked files ({files}); they are now in {aside}."
        );
        log.note(task.id, note);
        task.progress.set_aside.insert(aside);
    }
    read_answer(task, world, log, &[&changed[..], &untracked].concat());
    if !changed.is_empty() {
        start_and_stop_work::start_job(task, log, Job::Reset);
    }
}

/// `changed` are the files that the agent changed, although it may only read.
fn read_answer(task: &mut Task, world: &World, log: &mut PlanEventRecorder, changed: &[String]) {
    let Some(mut review) = task.progress.review_turn.take() else { return };
    let answer = review.unverified.take();
    let step = task.flow.steps[task.step].name.clone();
    if !changed.is_empty() {
        if let Some(answer) = answer {
            let files = text::head(&text::listing(changed), 200);
            let what = format!("The answer at `{step}` is void, as {files} changed under it");
            retries::crashed(task, &world.policy, log, &what, &answer);
        }
        return;
    }
    let Some(answer) = answer else {
        task.progress.review_turn = Some(review);
        return;
    };
    let result = match options(task, world) {
        None => ParsedReview::read(&answer).map(|review| findings::reviewed(task, log, review)),
        Some(options) => ChosenOption::read(&answer, &options).map(|selection| {
            selected(task, world, log, &options[selection.index], &selection);
        }),
    };
    match result {
        Ok(()) => task.failures.crashes = 0,
        Err(complaint) if review.complaints.len() < SECOND_CHANCES => {
            log.note(
                task.id,
                format!("The answer at `{step}` is not valid ({complaint}); asked again."),
            );
            review.complaints.push(complaint);
            task.progress.review_turn = Some(review);
        }
        Err(complaint) => {
            let what = format!("No valid answer came at `{step}` ({complaint})");
            retries::crashed(task, &world.policy, log, &what, &answer);
        }
    }
}

/// The names to choose from. `None` if the question is a review.
fn options(task: &Task, world: &World) -> Option<Vec<String>> {
    match &task.current_step()?.kind {
        StepKind::Choose { paths, .. } => {
            Some(paths.iter().map(|path| path.name.clone()).collect())
        }
        StepKind::Fork { .. } => {
            Some(world.passed_attempts(task).map(|attempt| attempt.id.as_attempt()).collect())
        }
        _ => None,
    }
}

fn selected(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    name: &str,
    selection: &ChosenOption,
) {
    let summary = format!("Chose `{name}`. {}", text::head(&selection.reason, 4 << 10));
    let summary = summary.trim_end();
    log.note(task.id, text::head(&text::one_line(summary), 500));
    match &task.flow.steps[task.step].kind {
        StepKind::Choose { paths, .. } => take_path(task, log, paths[selection.index].to, summary),
        _ => parallel_attempts::pick(task, world, name),
    }
}

fn take_path(task: &mut Task, log: &mut PlanEventRecorder, to: usize, summary: &str) {
    // A message that a person sent meanwhile comes first, and the choice is made again after it.
    if task.is_sent_back() {
        return;
    }
    step_transitions::record_summary(task, Some(summary.to_owned()));
    if to > task.step || step_transitions::count_loop(task) {
        return step_transitions::enter(task, to);
    }
    let step = &task.flow.steps[task.step];
    let rounds = text::count(step.rounds.unwrap_or(0) as usize, "round");
    let question = format!("The step `{}` would go back again, after {rounds}.", step.name);
    asks::open(task, log, AskCause::OutOfLoops, question, summary);
}
