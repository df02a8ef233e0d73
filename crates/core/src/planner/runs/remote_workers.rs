//! A task's worker in a pool: waiting for one, losing it and leaving it.

use std::sync::Arc;

use jiff::Timestamp;

use super::end;
use crate::ask::AskCause;
use crate::error::UserError;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{asks, mutate_task, start_and_stop_work};
use crate::run::{
    Interruption, OpeningMessageState, PendingWorkerCleanup, PoolRunUpdate, Worker,
    WorkerCleanupResult, WorkerPlacement,
};
use crate::task::{Activity, Lifecycle, Task};
use crate::text;
use crate::workspace::WorkspacePhase;
use crate::world::World;

const REMARK_BYTES: usize = 1 << 10;

/// `None` unless the task's run has a problem in its pool. The agent's own asks cannot be answered
/// until that is over.
pub(crate) fn decide(context: TaskContext) -> Option<TaskDecision> {
    let task = context.task;
    let is_overdue =
        context.world.unreachable_deadline(task).is_some_and(|time| time <= context.now);
    // A finished task cannot ask, and whoever cancelled it has decided already.
    if is_overdue && task.is_final() && !task.runs_locally() {
        return Some(TaskDecision::Act(PlannerAction::LeaveWorker));
    }
    let problem = task.run()?.pool_problem.clone()?;
    let has_asked = task.asks_about(&AskCause::WorkerUnknown);
    if is_overdue && !has_asked {
        Some(TaskDecision::ask(AskCause::WorkerUnknown))
    } else if task.lifecycle == Lifecycle::Active {
        (!has_asked).then_some(TaskDecision::Wait(WaitReason::Pool(problem)))
    } else {
        let wait = Box::new(WaitReason::for_person(task)?);
        Some(TaskDecision::Wait(WaitReason::RunNotStopped { wait, problem }))
    }
}

pub(crate) fn apply(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    update: PoolRunUpdate,
) {
    let pool = task.pool().unwrap_or_default().to_owned();
    let place = match &task.placement.worker {
        Some(worker) => format!("Its worker, {},", worker.name),
        None => format!("The pool {pool}"),
    };
    match update {
        PoolRunUpdate::Unplaced(why) => {
            record_pool_problem(task, log, format!("{place} has no place for it: {why}."), false)
        }
        PoolRunUpdate::Unreachable(why) => {
            let problem = format!("{place} is unreachable: {}.", why.trim_end_matches('.'));
            // With no worker there is nothing to decide, and the run starts when the pool is back.
            record_pool_problem(task, log, problem, task.placement.worker.is_some());
        }
        PoolRunUpdate::Obstructed(why) => record_pool_problem(
            task,
            log,
            format!("Its run is held up: {}.", text::one_line(&why)),
            true,
        ),
        PoolRunUpdate::Placed(worker, sandbox) => {
            if task.placement.worker.is_none() {
                log.note(task.id, format!("It works on {}, in the pool {pool}.", worker.name));
            }
            start_and_stop_work::update_record(task, |record| {
                record.worker = Some(worker.name.clone())
            });
            task.placement.worker = Some(worker);
            task.placement.sandbox = Some(sandbox);
            reached(task, log);
        }
        PoolRunUpdate::Wiped => {
            log.note(task.id, "Its workspace is gone from its worker.");
            leave(task, world, log);
        }
        PoolRunUpdate::Returned { displaced, remarks } => {
            if !displaced.is_empty() {
                let refs = text::listing(&displaced);
                log.note(
                    task.id,
                    format!("Its worktree here changed during the run; that is saved in {refs}."),
                );
                task.progress.set_aside.extend(displaced);
            }
            for remark in remarks {
                log.note(task.id, text::head(&remark, REMARK_BYTES));
            }
        }
        PoolRunUpdate::JobLeft => {
            add_leftover(task, world, log.now, WorkerPlacement { worker: None, ..*task.placement })
        }
    }
}

/// If the run `may_be_lost`, a person is asked about it once the problem has lasted long enough.
fn record_pool_problem(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    problem: String,
    may_be_lost: bool,
) {
    let Some(run) = task.run_mut() else { return };
    run.pool_problem = Some(problem);
    if may_be_lost {
        run.unknown_since.get_or_insert(log.now);
    } else {
        run.unknown_since = None;
        asks::withdraw(task, log, |cause| *cause == AskCause::WorkerUnknown);
    }
}

/// The run's host answers again, on this machine or on a worker.
pub(crate) fn reached(task: &mut Task, log: &mut PlanEventRecorder) {
    if let Some(run) = task.run_mut() {
        run.unknown_since = None;
        run.pool_problem = None;
    }
    asks::withdraw(task, log, |cause| {
        matches!(cause, AskCause::HostUnknown | AskCause::WorkerUnknown)
    });
}

pub(crate) fn ask(task: &mut Task, log: &mut PlanEventRecorder) {
    let question = task.run().and_then(|run| run.pool_problem.clone()).unwrap_or_default();
    let detail = "It goes on by itself if the worker comes back, and `retry` waits for that. \
        `replace` starts again on any worker, from the end of its last run; whatever the old \
        one returns later is saved under a ref, and never landed.";
    asks::open(task, log, AskCause::WorkerUnknown, question, detail);
}

/// A run that has started is not given up for a change of pool.
pub(crate) fn before_pool_change(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
) -> Result<(), UserError> {
    if task.run().is_some_and(|run| run.host.is_some() || task.runs_locally()) {
        let id = task.id;
        return Err(UserError::conflict(
            format!("task {id} has a run under way, so it cannot move"),
            format!("`inspan pause {id}` first, or answer `replace` if its worker is lost"),
        ));
    }
    leave(task, world, log);
    Ok(())
}

/// Gives up the worker. The next run starts from the local worktrees, wherever it is placed.
pub(crate) fn leave(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    end_placement(task, world, log);
    if let Some(run) = task.run_mut() {
        // Whatever the run has reported is about files that never came back.
        run.turn_end = None;
        run.exit = None;
        run.stop.get_or_insert(Interruption::Stopped);
        task.inbox.messages.iter_mut().for_each(|message| message.delivered = false);
        end::ended(task, world, log, false);
    }
    forget_conversations(task);
    if task.activity == Activity::Idle {
        task.check = None;
    }
    match task.phase() {
        Some(WorkspacePhase::TearingDown(_)) => task.set_phase(WorkspacePhase::Saving),
        Some(WorkspacePhase::SettingUp(_) | WorkspacePhase::Ready)
            if !task.settings.setup.is_empty() =>
        {
            task.set_phase(WorkspacePhase::SettingUp(0));
            if task.is_final() {
                asks::stuck(
                    task,
                    log,
                    "The task no longer has a worker. `retry` sets up its workspace again.",
                    "",
                );
            }
        }
        _ => {}
    }
}

/// Has the worker's copy of a workspace removed, once the local one is gone.
pub(crate) fn release(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    if task.placement.worker.is_some() {
        end_placement(task, world, log);
        forget_conversations(task);
    }
}

fn end_placement(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder) {
    let placement = WorkerPlacement::clone(&task.placement);
    let has_run = task.run().is_some();
    if let Some(worker) = &placement.worker
        && (has_run || task.lifecycle == Lifecycle::Active)
    {
        log.note(task.id, format!("It has left the worker {}.", worker.name));
    }
    if has_run || placement.worker.is_some() {
        *task.placement =
            WorkerPlacement { worker: None, generation: placement.generation + 1, sandbox: None };
        add_leftover(task, world, log.now, placement);
    }
}

fn add_leftover(task: &Task, world: &mut World, since: Timestamp, placement: WorkerPlacement) {
    let Some(pool) = task.settings.pool.clone() else { return };
    let run = task.run().map(|run| run.id);
    let host = placement.worker.as_ref().and(task.run()).and_then(|run| run.host.clone());
    let leftover = PendingWorkerCleanup { task: task.id, pool, placement, run, host, since };
    Arc::make_mut(&mut world.shared).leftovers.push(leftover);
}

/// An agent keeps its conversations on the machine that it ran on.
fn forget_conversations(task: &mut Task) {
    if let Some(review) = &mut task.progress.review_turn {
        review.conversation = None;
    }
    for conversation in
        task.progress.saved_conversations.iter_mut().chain([&mut *task.conversation])
    {
        let Some(id) = conversation.id.take() else { continue };
        conversation.earlier.push(id);
        conversation.opening = match conversation.opening {
            OpeningMessageState::Given => OpeningMessageState::BriefIfNeeded,
            OpeningMessageState::Assignment => OpeningMessageState::Brief,
            other => other,
        };
    }
}

/// What a task left on a worker has been saved and removed, or given up.
pub(crate) fn leftover_cleared(
    world: &mut World,
    log: &mut PlanEventRecorder,
    leftover: PendingWorkerCleanup,
    result: WorkerCleanupResult,
) {
    Arc::make_mut(&mut world.shared).leftovers.retain(|other| *other != leftover);
    let Some(Worker { name, .. }) = leftover.placement.worker else { return };
    mutate_task::task(world, log, leftover.task, |task, _, log| match result {
        WorkerCleanupResult::Saved(refs) if refs.is_empty() => {}
        WorkerCleanupResult::Saved(refs) => {
            let listed = text::listing(&refs);
            log.note(
                task.id,
                format!("The worker {name} is back. Its work is in {listed}, and will not land."),
            );
            task.progress.set_aside.extend(refs);
        }
        WorkerCleanupResult::GivenUp(why) => {
            log.note(task.id, format!("Its files on the worker {name} are left there: {why}."))
        }
    });
}
