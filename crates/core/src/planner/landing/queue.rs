//! The merge queue. One task at a time holds a base's merge lock. If others are ready behind it, it
//! builds their landings on top of its own, checks the last, and moves the base once for all of them.
//!
//! The tasks of a batch that fails twice are suspects, and go next, half of them at a time. The last
//! suspect is checked like any lone task, so only its own failure sends it back.

use std::cmp::Reverse;

use crate::check::{CheckTarget, TestCounts};
use crate::id::TaskId;
use crate::job::{BuiltBatch, Job};
use crate::landing::{
    BatchCheckState, BatchEligibility, BatchMember, LandingBatch, MergeQueueStatus,
};
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{checks, delegation, mutate_task, start_and_stop_work};
use crate::task::{Activity, Lifecycle, Task};
use crate::text;
use crate::world::World;

const LARGEST_BATCH: usize = 64;

/// `None` if the task holds the merge lock.
pub(crate) fn take_lock(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, claims, .. } = context;
    if task.queue.has_lock() {
        return None;
    }
    if let Some(parent) = delegation::busy_parent(task, world) {
        return Some(TaskDecision::Wait(WaitReason::ParentTurn(parent)));
    }
    let Some(holder) = claims.merge_lock_holder(task) else {
        return Some(TaskDecision::Act(PlannerAction::TakeMergeLock));
    };
    let batch = world.tasks.if_loaded(holder).and_then(|holder| holder.batch.as_ref());
    let is_in_batch = batch.is_some_and(|batch| batch.tasks().any(|id| id == task.id));
    Some(TaskDecision::Wait(if is_in_batch {
        WaitReason::BatchCheck(holder)
    } else {
        WaitReason::MergeLock
    }))
}

pub(crate) fn set_lock(task: &mut Task, status: fn(BatchEligibility) -> MergeQueueStatus) {
    task.queue = task.queue.batching().map_or(task.queue, status);
    task.evidence.expire_comparison();
}

/// What the holder of the merge lock does about a batch. `None` if it lands alone.
pub(crate) fn decide_batch(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, .. } = context;
    if let Some(batch) = &task.batch {
        return Some(if !is_intact(batch, task, world) {
            TaskDecision::Act(PlannerAction::DropBatch)
        } else if batch.check != BatchCheckState::Pending {
            TaskDecision::job(Job::Confirm)
        } else {
            checks::run_one_check::start(
                context,
                CheckTarget::Batch,
                batch.script.clone(),
                batch.commits(),
            )
        });
    }
    if !task.evidence.is_compared() || task.next_check().is_none() {
        return None;
    }
    let tasks = choose_batch(task, world);
    (tasks.len() > 1).then(|| TaskDecision::job(Job::Assemble { tasks }))
}

/// The holder of the lock, and the tasks that should be checked together with it.
fn choose_batch(holder: &Task, world: &World) -> Vec<TaskId> {
    let batching = holder.queue.batching();
    if holder.spec.repos.len() > 1 || batching == Some(BatchEligibility::Alone) {
        return Vec::new();
    }
    let others = world.tasks.outside_backlog().filter(|other| {
        other.id != holder.id
            && other.queue.batching() == batching
            && can_join(other, holder, world)
    });
    let mut others: Vec<_> = others.map(|other| (Reverse(other.spec.priority), other.id)).collect();
    others.sort_unstable();
    let mut batch: Vec<_> =
        [holder.id].into_iter().chain(others.into_iter().map(|(_, id)| id)).collect();
    batch.truncate(if holder.queue.is_suspect() { batch.len() / 2 } else { LARGEST_BATCH });
    batch
}

fn can_join(task: &Task, holder: &Task, world: &World) -> bool {
    let mut below = task.spec.stack_on.iter().filter_map(|id| world.tasks.if_loaded(*id));
    let is_free = task.activity == Activity::Idle
        && !task.queue.has_lock()
        && task.asks.is_empty()
        && task.unfinished.is_none()
        && task.check.is_none()
        && task.evidence.failure().is_none()
        && !task.evidence.may_have_landed
        && task
            .workspace
            .as_ref()
            .is_some_and(|workspace| workspace.exists() && !workspace.is_changing());
    (task.id == holder.id || is_free)
        && world.is_cleared_to_land(task)
        && below.all(|below| below.has_landed() && below.lifecycle == Lifecycle::Done)
        && world.untrusted(task).next().is_none()
        && task.shares_queue_with(holder)
        && task.settings.checks == holder.settings.checks
        && task.settings.sandbox == holder.settings.sandbox
        && task.pool() == holder.pool()
}

/// Whether every task of a batch is still as it was when the batch was built.
fn is_intact(batch: &LandingBatch, holder: &Task, world: &World) -> bool {
    let is_unchanged = |entry: &BatchMember| {
        let task = if entry.task == holder.id {
            Some(holder)
        } else {
            world.tasks.if_loaded(entry.task).map(AsRef::as_ref)
        };
        task.is_some_and(|task| {
            can_join(task, holder, world) && task.landing_inputs() == entry.inputs
        })
    };
    holder.settings.checks == [batch.script.clone()] && batch.members.iter().all(is_unchanged)
}

/// A task that has left the queue meanwhile starts afresh when it comes back.
pub(crate) fn set_batching(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    ids: impl IntoIterator<Item = TaskId>,
    batching: BatchEligibility,
) {
    mutate_task::each(task, world, log, ids, |task, _, _| {
        task.queue.set_batching(if task.is_at_land_step() {
            batching
        } else {
            BatchEligibility::Any
        });
    });
}

pub(crate) fn assembled(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    assembly: BuiltBatch,
) {
    let BuiltBatch { members, left_out } = assembly;
    set_batching(task, world, log, left_out, BatchEligibility::Alone);
    if let ([first, _, ..], [script]) = (&members[..], &task.settings.checks[..])
        && first.task == task.id
    {
        let batch =
            LandingBatch { members, script: script.clone(), check: BatchCheckState::Pending };
        log.note(task.id, format!("Tasks {} are checked as a batch.", describe(&batch)));
        task.batch = Some(Box::new(batch));
    } else {
        set_batching(task, world, log, [task.id], BatchEligibility::Alone);
    }
}

pub(crate) fn batch_passed(task: &mut Task, counts: Option<TestCounts>) {
    if let Some(batch) = &mut task.batch {
        batch.check = BatchCheckState::Passed { counts };
    }
}

pub(crate) fn batch_failed(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    let Some(batch) = task.batch.take() else { return };
    log.note(task.id, format!("The batch of tasks {} failed, and is split.", describe(&batch)));
    clear_suspects(task, world, log);
    set_batching(task, world, log, batch.tasks(), BatchEligibility::Suspect);
}

/// Clears the suspects in the task's queue, once the fault has been found elsewhere.
pub(crate) fn clear_suspects(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    let suspects = world
        .tasks
        .outside_backlog()
        .filter(|other| other.queue.is_suspect() && other.shares_queue_with(task));
    let suspects: Vec<TaskId> = suspects.map(|suspect| suspect.id).collect();
    set_batching(task, world, log, suspects, BatchEligibility::Any);
}

/// The last gate before a batch lands. Any of its tasks may have been paused, edited or sent a
/// message while the batch was checked.
pub(crate) fn confirmed(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    left_out: Vec<TaskId>,
) {
    let batch = task.batch.take();
    if !left_out.is_empty() {
        return set_batching(task, world, log, left_out, BatchEligibility::Alone);
    }
    let Some(batch) = batch.filter(|batch| is_intact(batch, task, world)) else { return };
    for id in batch.tasks().filter(|id| *id != task.id) {
        mutate_task::task(world, log, id, |other, _, _| {
            other.queue = MergeQueueStatus::CarriedBy(task.id)
        });
    }
    start_and_stop_work::start_job(task, log, Job::Land { moves: vec![batch.landing()] });
    task.batch = Some(batch);
}

/// Gives up a batch's landing that is stuck. Each of its tasks then compares itself with the base.
pub(crate) fn abandon_batch(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    if matches!(task.unfinished, Some(Job::Land { .. }))
        && let Some(batch) = task.batch.take()
    {
        task.unfinished = None;
        set_batching(task, world, log, batch.tasks(), BatchEligibility::Any);
    }
}

fn describe(batch: &LandingBatch) -> String {
    text::listing(&batch.tasks().map(|id| id.to_string()).collect::<Vec<_>>())
}
