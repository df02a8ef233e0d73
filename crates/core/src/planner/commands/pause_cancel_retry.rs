//! Pausing, resuming, cancelling, retrying and taking over a task.

use std::sync::Arc;

use crate::agent::Agent;
use crate::ask::{AskCause, AskKind, Choice};
use crate::error::UserError;
use crate::id::{AskId, RandomId};
use crate::landing::MergeQueueStatus;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::RESTORED;
use crate::planner::{
    asks, delegation, finish_and_cancel, forge, landing, mutate_task, slots_and_limits,
    start_and_stop_work, step_transitions,
};
use crate::run::{Interruption, MessagePurpose, OpeningMessageState};
use crate::task::{
    Activity, ConversationOwner, ImportedTaskPauseState, Lifecycle, PauseReason, Task,
};
use crate::workspace::{Workspace, WorkspacePhase};
use crate::world::{Policy, World};

pub(crate) fn pause(task: &mut Task, log: &mut PlanEventRecorder) -> Result<(), UserError> {
    task.must_be_changeable()?;
    if task.lifecycle == Lifecycle::Active {
        task.lifecycle = Lifecycle::Paused { reason: PauseReason::Requested };
        start_and_stop_work::stop_run(task, log, Interruption::Paused);
    }
    Ok(())
}

pub(crate) fn pause_after_restore(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    start_and_stop_work::stop_run(task, log, Interruption::Paused);
    start_and_stop_work::drop_job(task);
    landing::queue::abandon_batch(task, world, log);
    if task.is_final() {
        asks::stuck(task, log, RESTORED, "");
    } else {
        task.lifecycle = Lifecycle::Paused { reason: PauseReason::RestoredFromBackup };
        task.evidence.may_have_landed = true;
    }
}

pub(crate) fn resume(task: &mut Task, log: &mut PlanEventRecorder) -> Result<(), UserError> {
    task.must_be_open()?;
    if task.is_taken_over() {
        task.control = ConversationOwner::Agent;
        start_and_stop_work::stop_run(task, log, Interruption::Stopped);
    }
    task.lifecycle = Lifecycle::Active;
    task.dormancy = ImportedTaskPauseState::Awake;
    task.evidence.expire_comparison();
    Ok(())
}

pub(crate) fn cancel(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
) -> Result<(), UserError> {
    if task.lifecycle == Lifecycle::Cancelled {
        // From now on, only `retry` reopens it.
        task.forge.closed.clear();
        return Ok(());
    }
    task.must_be_open()?;
    // A landing that is stuck can be given up. One that is going well cannot.
    if task.asks.is_empty()
        && let Some(queued) = task.pulls().find(|pull| pull.is_queued())
    {
        let message = format!("it is too late: {} is in the forge's merge queue", queued.url);
        return Err(UserError::conflict(message, "take it out there, or close it"));
    }
    let is_going_well = task.lifecycle == Lifecycle::Active && task.asks.is_empty();
    let has_begun = task.is_landing() || task.has_landed();
    if matches!(task.queue, MergeQueueStatus::CarriedBy(_)) || has_begun && is_going_well {
        return Err(UserError::already_landing(task.id));
    }
    force_cancel(task, world, log);
    Ok(())
}

pub(crate) fn force_cancel(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    finish_and_cancel::cancel(task, log);
    landing::queue::abandon_batch(task, world, log);
}

/// Makes a cancelled task active again, with its children and attempts.
pub(crate) fn reopen_if_cancelled(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    if task.lifecycle == Lifecycle::Cancelled {
        task.forge.closed_pull = None;
        task.forge.closed.clear();
        task.forge.extended_at = Some(log.now);
        reopen_dependants(task, world, log);
        delegation::rejoin_parent(task, world, log);
        activate(task);
    }
}

pub(crate) fn reopen_with_pulls(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    if !task.forge.closed.is_empty() {
        forge::apply_updates::follow_reopened(task, log);
        reopen_if_cancelled(task, world, log);
    }
}

pub(crate) fn reopen_dependants(parent: &Task, world: &mut World, log: &mut PlanEventRecorder) {
    for id in parent.dependants() {
        mutate_task::task(world, log, id, reopen_if_cancelled);
    }
}

/// Lets a task continue at once, with all its retries.
fn activate(task: &mut Task) {
    task.lifecycle = Lifecycle::Active;
    task.dormancy = ImportedTaskPauseState::Awake;
    task.delay = None;
    task.evidence.expire_comparison();
    task.reset_retries();
    match task.phase() {
        Some(WorkspacePhase::TearingDown(_) | WorkspacePhase::Saving) => {
            task.set_phase(WorkspacePhase::SettingUp(0))
        }
        Some(phase) => task.set_phase(phase),
        None => {}
    }
}

/// Returns the ask, if any, that must now be answered with `retry`.
pub(crate) fn retry(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    fresh: bool,
    environment: RandomId,
) -> Result<Option<AskId>, UserError> {
    let id = task.id;
    if task.lifecycle != Lifecycle::Cancelled {
        task.must_be_open()?;
    }
    delegation::must_have_parent(task, world)?;
    let ask =
        task.asks.iter().find(|ask| ask.cause.choices().contains(&Choice::Retry)).map(|ask| ask.id);
    let is_limited = world.limit_of(task.agent(), log.now).is_some();
    let is_blocked = !task.spec.blockers.is_empty() && task.lifecycle == Lifecycle::Active;
    // A retry that is meant for something else must not spend the reserve too.
    let waits_for_quota = task.lifecycle == Lifecycle::Active
        && ask.is_none()
        && !is_blocked
        && slots_and_limits::held_by_reserve(task, world, log.now).is_some();
    let is_held = task.lifecycle != Lifecycle::Active
        || task.delay.is_some()
        || task.run().is_some_and(|run| run.pool_problem.is_some())
        || is_limited
        || is_blocked
        || waits_for_quota;
    if ask.is_none() && !is_held && !fresh {
        return Err(UserError::conflict(
            format!("task {id} has nothing to retry: its state is {}", task.status.state),
            format!("`inspan show {id}` says what it waits for"),
        ));
    }
    if is_limited {
        Arc::make_mut(&mut world.shared).limits.remove(task.agent());
    }
    if is_blocked && ask.is_none() {
        Arc::make_mut(&mut task.spec).blockers.clear();
    }
    task.spending.may_use_reserve |= waits_for_quota;
    task.environment = environment;
    reopen_if_cancelled(task, world, log);
    activate(task);
    let has_begun_step = !matches!(
        task.conversation.opening,
        OpeningMessageState::Prompt | OpeningMessageState::Assignment
    );
    if fresh && has_begun_step && !task.is_forking() {
        task.must_be_changeable()?;
        task.conversation.opening = OpeningMessageState::Brief;
        asks::withdraw(task, log, |cause| cause.kind() == AskKind::Approval);
        start_and_stop_work::stop_run(task, log, Interruption::Stopped);
    }
    Ok(ask)
}

pub(crate) fn recheck(task: &mut Task, log: &mut PlanEventRecorder) -> Result<(), UserError> {
    task.must_be_changeable()?;
    let id = task.id;
    if !task.workspace.as_deref().is_some_and(Workspace::exists) {
        return Err(UserError::conflict(
            format!("task {id} has no workspace to check yet"),
            format!("`inspan show {id}` says what it waits for"),
        ));
    }
    if task.activity != Activity::Idle || task.is_forking() {
        return Err(UserError::conflict(
            format!("task {id} is at work"),
            format!("`inspan wait {id}` or `inspan pause {id}` first"),
        ));
    }
    // inspan's own pending messages are out of date. Those from people and other agents are not.
    let is_unopened = task.conversation.opening != OpeningMessageState::Given
        || task.has_message(MessagePurpose::Opening);
    if is_unopened && task.author().is_some() {
        task.conversation.opening = OpeningMessageState::BriefIfNeeded;
    }
    task.inbox.messages.retain(|message| {
        matches!(message.purpose, MessagePurpose::Person | MessagePurpose::Relayed)
    });
    task.conversation.interruption = None;
    task.evidence.passes = None;
    task.evidence.assessment = None;
    task.evidence.failure = None;
    task.evidence.mark_uncommitted();
    task.evidence.ignores_stash = true;
    asks::withdraw(task, log, AskCause::is_about_the_work);
    activate(task);
    step_transitions::go_back_to_work(task);
    Ok(())
}

pub(crate) fn take_over(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
) -> Result<(), UserError> {
    task.must_be_changeable()?;
    let id = task.id;
    let agent = task.conversation.agent.as_ref().unwrap_or(&task.settings.agent);
    if !policy.agents.get(agent).is_some_and(Agent::has_interface) {
        return Err(UserError::bad_input(
            format!("inspan cannot hand over a conversation of the agent {agent}"),
            format!("that works with Claude Code and Codex; `inspan attach {id}` works with any"),
        ));
    }
    if task.is_taken_over() {
        return Ok(());
    }
    if task.conversation.id.is_none() || task.is_forking() {
        return Err(UserError::conflict(
            format!("task {id} has no conversation yet"),
            "wait until its agent has started, or begin one with `inspan chat`",
        ));
    }
    task.control = ConversationOwner::Person;
    start_and_stop_work::stop_run(task, log, Interruption::Takeover);
    asks::withdraw(task, log, AskCause::is_about_the_work);
    activate(task);
    Ok(())
}
