//! A parent and its children: waiting for them, reporting how they ended, and letting them land.
//!
//! A child lands on its parent's branch by fast-forwarding the parent's worktree. It takes the merge
//! lock only while the parent is idle with all its work committed, and the parent then does nothing
//! until the lock is free again.

pub(crate) mod prompts;

use crate::allow_rules::ToolUse;
use crate::ask::AskCause;
use crate::budget::Usage;
use crate::delegation::DelegationState;
use crate::error::UserError;
use crate::id::{AskId, TaskId};
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::{ChildState, WaitReason};
use crate::planner::{asks, goal, mutate_task, queue_messages};
use crate::run::{MessagePurpose, OpeningMessageState, Sender};
use crate::spec::TaskOrigin;
use crate::task::{Activity, Lifecycle, Task};
use crate::world::{Policy, World};
use crate::{input_limits, text};

const FORMER_KEPT: usize = 100;

/// A child that has ended, and can spend no more.
pub(crate) fn ended_child(task: &Task, world: &World) -> Option<TaskId> {
    if task.is_final() {
        return None;
    }
    let has_ended =
        |child: &&Task| child.is_final() && child.run().is_none() && !child.queue.has_lock();
    world.children(task).find(has_ended).map(|child| child.id)
}

/// The child that is landing in the task's worktrees right now.
pub(crate) fn landing_child(task: &Task, world: &World) -> Option<TaskId> {
    let is_landing = |child: &&Task| child.queue.has_lock() && child.lands_on_parent();
    world.children(task).find(is_landing).map(|child| child.id)
}

/// The paused ancestor that keeps a task from working.
pub(crate) fn paused_by(task: &Task, world: &World) -> Option<TaskId> {
    if task.is_landing() { None } else { world.paused_ancestor(task).map(|ancestor| ancestor.id) }
}

/// The parent that a task lands on, while that parent's worktrees are in use.
pub(crate) fn busy_parent(task: &Task, world: &World) -> Option<TaskId> {
    let parent = world.tasks.if_loaded(task.spec.parent?)?;
    let is_between_turns = parent.unfinished.is_none()
        && parent.is_working()
        && !parent.is_taken_over()
        && !parent.evidence.is_uncommitted();
    // A parent that no longer waits for this child may still have an agent that is shutting down.
    let is_free =
        parent.activity == Activity::Idle && (is_between_turns || world.parent(task).is_none());
    (task.lands_on_parent() && !is_free).then_some(parent.id)
}

/// What follows at a work step once the agent has no pending input and its work is committed.
pub(crate) fn after_turn(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, now, .. } = context;
    let DelegationState { intent, children, was_reminded, .. } = &*task.delegation;
    if intent.wake_at.is_some_and(|time| time <= now) {
        TaskDecision::Act(PlannerAction::WakeAgent)
    } else if intent.finishes && task.asks_about(&AskCause::OpenQuestion) {
        TaskDecision::Act(PlannerAction::WithdrawAsk(AskCause::OpenQuestion))
    } else if !children.is_empty() && task.is_over_budget(now) {
        TaskDecision::ask(AskCause::OverBudget)
    } else if task.is_expecting() {
        let children = world.children(task).map(|child| (child.id, child_state(child, world)));
        let need_you = world.children(task).any(|child| needs_you(child, world));
        TaskDecision::Wait(WaitReason::Children {
            children: children.collect(),
            need_you,
            until: intent.wake_at,
        })
    } else if !task.is_lead() || intent.finishes || world.goal_of(task).is_some() {
        // A goal's round ends with its last task, because another round follows.
        TaskDecision::Act(PlannerAction::NextStep)
    } else if *was_reminded {
        TaskDecision::ask(AskCause::LeadIdle)
    } else {
        TaskDecision::Act(PlannerAction::RemindLead)
    }
}

fn child_state(child: &Task, world: &World) -> ChildState {
    match child.lifecycle {
        Lifecycle::Paused { .. } => ChildState::Paused,
        _ if needs_you(child, world) => ChildState::NeedsYou,
        _ => ChildState::Working,
    }
}

fn needs_you(child: &Task, world: &World) -> bool {
    !child.asks.is_empty() || !world.asks_below(child).is_empty()
}

pub(crate) fn report_child_ended(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    id: TaskId,
) {
    task.delegation.children.retain(|child| *child != id);
    let Some(child) = &world.tasks.if_loaded(id).cloned() else { return };
    if child.has_landed() {
        goal::record_landing(task, world);
    }
    let ending = prompts::ending(child);
    let former = &mut task.delegation.former;
    former.push((id, format!("{} ({ending})", text::subject(&child.spec.title))));
    former.drain(..former.len().saturating_sub(FORMER_KEPT));
    // A lead's next turn must see what has landed.
    task.evidence.expire_comparison();
    let prompt = prompts::child_ended(child);
    queue_messages::post_relayed(
        task,
        log,
        Sender::Task(id),
        &prompt,
        &format!("Task {id} {ending}."),
    );
}

/// Lets the children start that were waiting for the parent's commit.
pub(crate) fn release_children(parent: &Task, world: &mut World, log: &mut PlanEventRecorder) {
    for id in &parent.delegation.children {
        mutate_task::task(world, log, *id, |child, _, _| child.delegation.awaits_commit = false);
    }
}

/// A child's work has nowhere to go once the task whose branch it lands on has ended.
pub(crate) fn must_have_parent(task: &Task, world: &World) -> Result<(), UserError> {
    let parent = task.spec.parent.and_then(|id| world.tasks.if_loaded(id));
    let Some(parent) = parent.filter(|parent| parent.is_final() && task.lands_on_parent()) else {
        return Ok(());
    };
    Err(UserError::conflict(
        format!(
            "task {} lands on the branch of task {}, which is {}",
            task.id, parent.id, parent.status.state
        ),
        match parent.lifecycle {
            Lifecycle::Cancelled => format!("`inspan retry {}` reopens both", parent.id),
            _ => "add its work as a task of its own".to_owned(),
        },
    ))
}

/// Makes the parent of a reopened child wait for it again, unless the parent is past that.
pub(crate) fn rejoin_parent(child: &Task, world: &mut World, log: &mut PlanEventRecorder) {
    let (TaskOrigin::Child, Some(parent)) = (&child.spec.origin, child.spec.parent) else { return };
    let id = child.id;
    mutate_task::task(world, log, parent, |parent, _, log| {
        if !parent.is_final() && !parent.is_landing() && !parent.delegation.children.contains(&id) {
            parent.delegation.children.push(id);
            parent.delegation.former.retain(|(former, _)| *former != id);
            let text = format!("A person has reopened your child, task {id}.");
            queue_messages::post_relayed(parent, log, Sender::Task(id), &text, &text);
        }
    });
}

/// Lets a lead answer a permission ask. The ask stays in the inbox, and the first answer decides.
pub(crate) fn offer_to_lead(
    task: &Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    ask: AskId,
    tool_use: &ToolUse,
) {
    let Some(lead) = world.ancestors(task).find(|lead| lead.answers_permissions()) else { return };
    if !world.may_allow(lead, tool_use)
        || lead.inbox.messages.len() >= input_limits::PENDING_MESSAGES
    {
        return;
    }
    let id = task.id;
    mutate_task::task(world, log, lead.id, |lead, world, log| {
        let prompt = prompts::child_asks(id, ask, tool_use);
        queue_messages::post_relayed(
            lead,
            log,
            Sender::Task(id),
            &prompt,
            &format!("Task {id} asks {ask}."),
        );
        queue_messages::steer_relayed(lead, &world.policy);
    });
}

/// What a task spends counts against all its ancestors too.
pub(crate) fn add_usage(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    usage: Usage,
) {
    task.spending.usage += usage;
    goal::record_usage(task, world, log.now, usage);
    if let Some(parent) = task.spec.parent {
        mutate_task::task(world, log, parent, |parent, world, log| {
            add_usage(parent, world, log, usage)
        });
    }
}

pub(crate) fn wake(task: &mut Task) {
    task.delegation.intent.wake_at = None;
    queue_messages::post(task, MessagePurpose::Reminder, prompts::TIME_IS_UP);
}

pub(crate) fn remind_lead(task: &mut Task, log: &mut PlanEventRecorder) {
    task.delegation.was_reminded = true;
    log.note(task.id, "It stopped without finishing, waiting or asking, and is reminded.");
    queue_messages::post(task, MessagePurpose::Reminder, prompts::LEAD_IDLE);
}

pub(crate) fn ask_about_idle_lead(task: &mut Task, log: &mut PlanEventRecorder) {
    let question = "The lead stopped without finishing, waiting or asking, though it was reminded.";
    let summary = task.summary.clone().unwrap_or_default();
    asks::open(task, log, AskCause::LeadIdle, question, &summary);
}

/// A run that cannot be steered is warned in the next one, whose context will be just as full.
pub(crate) fn warn_of_full_context(task: &mut Task, policy: &Policy, log: &mut PlanEventRecorder) {
    if queue_messages::can_steer(task, policy) && !task.delegation.intent.is_context_full {
        task.delegation.intent.is_context_full = true;
        log.note(task.id, "Its context is nearly full, so it is told to update its notes.");
        let id = queue_messages::post(task, MessagePurpose::Warning, prompts::CONTEXT_FULL);
        queue_messages::steer(task, id);
    }
}

/// Carries out the `finish` and `refresh` calls of a turn that has finished.
pub(crate) fn apply_intent(task: &mut Task) {
    let only_awaits_input = task.is_expecting() && task.delegation.children.is_empty();
    let intent = &mut task.delegation.intent;
    task.summary = intent.summary.take().or(task.summary.take());
    let refreshes = std::mem::take(&mut intent.refreshes);
    if refreshes && !only_awaits_input && !intent.finishes && intent.wake_at.is_none() {
        task.conversation.opening = OpeningMessageState::Brief;
    } else if (refreshes || intent.is_context_full)
        && task.conversation.opening == OpeningMessageState::Given
    {
        task.conversation.opening = OpeningMessageState::BriefIfNeeded;
    }
}
