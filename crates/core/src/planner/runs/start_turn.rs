//! The start of an agent's turn: whether one is due, and what the agent is told first.

use std::sync::Arc;

use crate::delegation::AfterTurnRequests;
use crate::job::Job;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::rewind_and_follow_up;
use crate::planner::{
    delegation, goal, queue_messages, slots_and_limits, start_and_stop_work, step_transitions,
};
use crate::run::{Interruption, Message, MessagePurpose, OpeningMessageState, Turn, TurnAccess};
use crate::task::{Task, WorktreeCommitState};
use crate::text;
use crate::world::World;

/// What a task does at a work step.
pub(crate) fn decide(context: TaskContext) -> TaskDecision {
    let task = context.task;
    if task.is_taken_over() {
        return TaskDecision::Act(PlannerAction::StartTurn);
    }
    if let Some(job) = job_before_turn(task) {
        return TaskDecision::job(job);
    }
    if !task.wants_turn() {
        return delegation::after_turn(context);
    }
    if let Some(decision) = goal::before_first_turn(context) {
        return decision;
    }
    let is_own_conversation =
        task.conversation.agent.as_deref().is_none_or(|agent| agent == task.agent());
    match task.conversation.opening {
        OpeningMessageState::Prompt if task.has_plain_prompt() => {
            slots_and_limits::with_agent_slot(context, PlannerAction::StartTurn)
        }
        OpeningMessageState::Prompt | OpeningMessageState::Assignment => {
            slots_and_limits::with_agent_slot(
                context,
                PlannerAction::StartJob(Job::Compose { step: task.step }),
            )
        }
        OpeningMessageState::Given if is_own_conversation => {
            slots_and_limits::with_agent_slot(context, PlannerAction::StartTurn)
        }
        OpeningMessageState::Given
        | OpeningMessageState::Brief
        | OpeningMessageState::BriefIfNeeded => TaskDecision::job(Job::Summarise),
    }
}

/// What must be done to the worktrees before the agent has another turn, or the step ends.
fn job_before_turn(task: &Task) -> Option<Job> {
    let will_write = task.wants_turn() && task.may_write();
    // Anything that is uncommitted after a read-only turn counts as that agent's doing.
    let will_read = task.wants_turn() && !task.may_write();
    // Children start from their parent's commits, and land on them.
    let children_need_commit =
        !task.delegation.children.is_empty() && task.conversation.interruption.is_none();
    match task.evidence.worktrees {
        WorktreeCommitState::Uncommitted if task.has_message(MessagePurpose::Repair) => None,
        WorktreeCommitState::Uncommitted if !will_write || children_need_commit => {
            Some(Job::Commit)
        }
        WorktreeCommitState::Committed if will_read && task.is_lead() => Some(Job::Compare),
        WorktreeCommitState::Committed if will_read => Some(Job::Verify),
        _ => None,
    }
}

/// The prompt of the current work step is ready.
pub(crate) fn composed(task: &mut Task, world: &World, prompt: &str) {
    if matches!(
        task.conversation.opening,
        OpeningMessageState::Prompt | OpeningMessageState::Assignment
    ) {
        post_prompt(task, world, prompt);
    }
}

fn post_prompt(task: &mut Task, world: &World, prompt: &str) {
    let opens_conversation =
        task.conversation.opening == OpeningMessageState::Prompt && world.can_resume(task.agent());
    task.conversation.opening = OpeningMessageState::Given;
    step_transitions::record_author(task);
    let mut message = task.spec.opening(prompt, opens_conversation);
    if opens_conversation {
        message += &world.standing_notes(task);
    }
    queue_messages::post(task, MessagePurpose::Opening, &message);
}

/// Gives up the current conversation, and queues the brief that opens a new one.
pub(crate) fn start_from_brief(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    prompt: &str,
    changes: &str,
) {
    let conversation = &mut task.conversation;
    conversation.opening = OpeningMessageState::Given;
    conversation.interruption = None;
    conversation.agent = None;
    if let Some(old) = conversation.id.take() {
        log.note(
            task.id,
            format!("A new conversation starts from a brief; the old one was {old}."),
        );
        conversation.earlier.push(old);
    }
    task.failures.failed_resumes = 0;
    task.inbox.messages.retain(|message| {
        matches!(
            message.purpose,
            MessagePurpose::Person
                | MessagePurpose::Repair
                | MessagePurpose::Relayed
                | MessagePurpose::Reminder
        )
    });
    let unread = queue_messages::unread(task);
    let brief = brief(task, world, prompt, changes, &unread);
    queue_messages::post_wrapper(task, MessagePurpose::Opening, &brief, &unread);
}

pub(crate) fn start(task: &mut Task, world: &World, log: &mut PlanEventRecorder) {
    let agent = world.policy.step_agent(task);
    let by_person = task.is_taken_over();
    let can_resume = world.can_resume(&agent.name);
    if task.conversation.opening == OpeningMessageState::Prompt {
        post_prompt(task, world, &Arc::clone(&task.spec).prompt);
    }
    step_transitions::record_author(task);
    task.conversation.agent = Some(agent.name.clone());
    let resumes = if can_resume { task.conversation.id.clone() } else { None };
    let after = if by_person { None } else { task.conversation.interruption.take() };
    if let Some(why) = after
        && (resumes.is_some() || task.inbox.messages.is_empty())
    {
        // This needs a new id, because an agent ignores a message that it has seen.
        task.inbox.messages.retain(|message| message.purpose != MessagePurpose::Resumption);
        queue_messages::post(task, MessagePurpose::Resumption, resumption(why));
    }
    if !by_person {
        rewind_and_follow_up::announce_rewind(task, resumes.is_some());
    }
    if resumes.is_none() || by_person {
        task.inbox.messages.retain(|message| message.purpose != MessagePurpose::Warning);
    }
    task.delegation.intent = AfterTurnRequests {
        is_context_full: task.has_message(MessagePurpose::Warning),
        ..AfterTurnRequests::default()
    };
    if task.is_lead() {
        task.evidence.expire_comparison();
    }
    if !by_person {
        queue_messages::post_digest(task);
    }
    let most_messages = if by_person {
        usize::from(resumes.is_none())
    } else if can_resume || world.policy.can_steer(&agent.name) {
        usize::MAX
    } else {
        1
    };
    let deliverable =
        task.inbox.messages.iter().filter(|message| message.purpose != MessagePurpose::Relayed);
    let offered = deliverable.take(most_messages).map(|message| message.id).collect();
    let writes = by_person || task.may_write() || task.evidence.is_uncommitted();
    if writes {
        task.evidence.mark_uncommitted();
        task.evidence.ignores_stash = false;
    }
    let access = if writes { TurnAccess::Write } else { TurnAccess::Read };
    let turn = Turn {
        by_person,
        resumes,
        after,
        offered,
        ..start_and_stop_work::new_turn(task, world, &agent, access)
    };
    start_and_stop_work::start_agent(task, &world.policy, log, turn, agent.model);
}

/// What a new conversation is told about the ones before it.
fn brief(task: &Task, world: &World, prompt: &str, changes: &str, unread: &[Message]) -> String {
    let mut parts = vec![
        "You are taking over a task that is already under way in this directory. The task:"
            .to_owned(),
        task.spec.opening(prompt, true) + &world.standing_notes(task),
    ];
    let is_pending = |id| task.inbox.messages.iter().any(|message| message.id == id);
    for receipt in task
        .inbox
        .receipts
        .iter()
        .filter(|receipt| receipt.from.is_none() && !is_pending(receipt.id))
    {
        parts.push(format!("The person later added:\n\n{}", receipt.excerpt));
    }
    let former = task.delegation.former.iter().map(|(id, ending)| format!("Task {id}: {ending}"));
    let live = world.children(task).map(|child| {
        format!("Task {}: {} ({})", child.id, text::subject(&child.spec.title), child.status.state)
    });
    let questions = task.asks.iter().filter(|ask| !ask.cause.holds_task()).map(|ask| &ask.question);
    let records = [
        ("The notes on it", task.delegation.notes.to_string()),
        ("Its children", text::bullets(former.chain(live))),
        ("The questions that a person has yet to answer", text::bullets(questions)),
    ];
    for (heading, record) in records.iter().filter(|(_, record)| !record.is_empty()) {
        parts.push(format!("{heading}:\n\n{}", text::fenced(record)));
    }
    if let Some(summary) = &task.summary {
        parts.push(format!("The last report on it:\n\n{}", text::fenced_tail(summary)));
    }
    if !changes.trim().is_empty() {
        parts.push(format!("The changes so far:\n\n{}", text::fenced_tail(changes)));
    } else if !task.is_lead() {
        parts.push("Nothing has been changed yet.".to_owned());
    }
    parts.extend(queue_messages::digest(unread));
    parts.push("Look at the work as it stands, and finish the task.".to_owned());
    parts.join("\n\n")
}

/// Tells an agent why its last turn was interrupted.
fn resumption(cut: Interruption) -> &'static str {
    match cut {
        Interruption::Paused => {
            "You were paused in mid-turn. Go on with the task from where you were."
        }
        Interruption::Cancelled => "The task was cancelled and has been reopened. Go on with it.",
        Interruption::Stopped => {
            "You were stopped in mid-turn, through no fault of yours. Go on with the task."
        }
        Interruption::Reboot => {
            "The machine restarted during your turn. Check whether your last command took effect, \
             then go on with the task."
        }
        Interruption::Crash => {
            "Your process ended unexpectedly in mid-turn, so the outcome of your last command is \
             unknown. Check it, then go on with the task."
        }
        Interruption::Stall => {
            "You were interrupted after a long silence, so the outcome of your last command is \
             unknown. Avoid commands that wait for ever, and go on with the task."
        }
        Interruption::Budget => {
            "You were stopped at the task's budget, and more has been granted. Go on with it."
        }
        Interruption::Takeover => {
            "A person took this conversation over, and has handed it back. Finish whatever is left."
        }
        Interruption::Asking => {
            "You were stopped while you waited for a person, so your last call did not run. Go on with the task."
        }
        Interruption::Provider => {
            "The model's provider was unavailable for a while. Go on with the task."
        }
    }
}
