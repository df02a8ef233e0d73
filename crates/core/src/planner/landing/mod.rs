//! Landing: moving the bases to a task's work, alone or in a batch.

pub(crate) mod broken_base;
pub(crate) mod queue;
pub(crate) mod stacked_tasks;

use std::sync::Arc;
use std::time::Duration;

use crate::ask::AskCause;
use crate::event::EventKind;
use crate::job::{Job, LandingResult};
use crate::landing::{
    BaseBranchUpdate, BaseCheck, BaseHealth, BatchEligibility, LandingBatch, LandingObstacle,
};
use crate::planner::decision_types::{TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{
    asks, checks, finish_and_cancel, forge, mutate_task, retries, start_and_stop_work,
    step_transitions,
};
use crate::task::{Delay, DelayCause, Lifecycle, Task};
use crate::time::later;
use crate::world::World;

/// What an approved task does at its `land` step.
pub(crate) fn decide(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, .. } = context;
    if task.stack_base.is_some()
        && let Some(check) = checks::decide(context)
    {
        return check;
    }
    if let Some(below) = stacked_tasks::unfinished_base(task, world) {
        return TaskDecision::Wait(WaitReason::StackUnlanded(below));
    }
    if task.lands_by_pull() {
        return forge::decide(context);
    }
    queue::take_lock(context)
        .or_else(|| queue::decide_batch(context))
        .or_else(|| checks::decide(context))
        .unwrap_or(TaskDecision::job(Job::Stage))
}

/// The last gate before a task lands alone. It may have been paused, edited or sent a message
/// while its commits were built.
pub(crate) fn staged(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    moves: Vec<Option<BaseBranchUpdate>>,
) {
    task.delay = None;
    if !world.is_cleared_to_land(task) || task.next_check().is_some() {
        if task.lifecycle == Lifecycle::Active {
            step_transitions::go_back_to_work(task);
        }
    } else if moves.iter().any(Option::is_some) || task.has_landed() {
        start_and_stop_work::start_job(task, log, Job::Land { moves });
    } else {
        retries::already_on_base(task, log);
    }
}

/// What has landed is the tree that was checked, so its test counts are now those of the base.
pub(crate) fn landed_alone(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    moves: Vec<Option<BaseBranchUpdate>>,
    LandingResult { moved, obstacle }: LandingResult,
) {
    let tips = moves.iter().zip(task.base_commits());
    let commits: Vec<_> =
        tips.map(|(landing, base)| landing.clone().map_or(base, |landing| landing.to)).collect();
    let passes = task.settings.checks.iter().filter_map(|check| task.pass_of(check));
    for pass in passes.filter(|pass| pass.counts.is_some() && obstacle.is_none()) {
        Arc::make_mut(&mut world.shared).record_base_check(BaseCheck {
            commits: commits.clone(),
            script: pass.script.clone(),
            health: BaseHealth::PassedToLand,
            counts: pass.counts,
        });
    }
    landed(task, world, log, moves, &moved, obstacle);
}

/// `moved` says which bases now hold the work, and `obstacle` what stopped the others.
fn landed(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    moves: Vec<Option<BaseBranchUpdate>>,
    moved: &[bool],
    obstacle: Option<LandingObstacle>,
) {
    let spec = Arc::clone(&task.spec);
    for (index, (repo, landing)) in spec.repos.iter().zip(moves).enumerate() {
        let (Some(landing), Some(true)) = (landing, moved.get(index)) else { continue };
        let event = EventKind::Landed {
            repo: repo.path.clone(),
            base: repo.base.clone(),
            commit: landing.to.clone(),
        };
        log.emit(task.id, event);
        if let Some(tree) = task.trees_mut().nth(index) {
            tree.landed = Some(landing);
        }
    }
    if task.lands_on_parent()
        && let Some(parent) = world.parent(task).map(|parent| parent.id)
    {
        // The parent's worktrees now hold this work, and its recorded heads do not.
        mutate_task::task(world, log, parent, |parent, _, _| parent.evidence.mark_uncommitted());
    }
    match obstacle {
        Some(obstacle) => obstructed(task, log, obstacle),
        None => {
            broken_base::base_moved(task, world, log);
            step_transitions::go_to(task, task.flow.steps.len());
        }
    }
}

/// Handles the one move of the base that lands a whole batch.
pub(crate) fn batch_landed(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    batch: Box<LandingBatch>,
    obstacle: Option<LandingObstacle>,
) {
    queue::set_batching(task, world, log, batch.tasks(), BatchEligibility::Any);
    match obstacle {
        None => {
            Arc::make_mut(&mut world.shared).record_base_check(BaseCheck {
                commits: batch.commits(),
                script: batch.script.clone(),
                health: BaseHealth::Passes,
                counts: batch.counts(),
            });
            for entry in &batch.members {
                mutate_task::each(task, world, log, [entry.task], |task, world, log| {
                    landed(task, world, log, vec![Some(entry.landing.clone())], &[true], None);
                });
            }
        }
        Some(LandingObstacle::MaybeLanded) => {
            mutate_task::each(task, world, log, batch.tasks(), |task, _, log| {
                obstructed(task, log, LandingObstacle::MaybeLanded);
            });
        }
        Some(obstacle) => {
            // The batch's check still counts once the base is free.
            if matches!(obstacle, LandingObstacle::Busy(_)) {
                task.batch = Some(batch);
            }
            obstructed(task, log, obstacle);
        }
    }
}

/// `landings` are what the bases hold of a task that was restored from a backup.
pub(crate) fn found_after_restore(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    landings: Vec<Option<BaseBranchUpdate>>,
) {
    if landings.iter().all(Option::is_some) {
        log.note(task.id, "It had landed since the backup was made.");
        task.unfinished = None;
        let moved = vec![true; landings.len()];
        landed(task, world, log, landings, &moved, None);
        finish_and_cancel::finish(task, &world.policy, log);
    } else if landings.iter().any(Option::is_some) {
        obstructed(task, log, LandingObstacle::MaybeLanded);
    }
}

pub(crate) fn obstructed(task: &mut Task, log: &mut PlanEventRecorder, obstacle: LandingObstacle) {
    task.evidence.expire_comparison();
    task.delay = None;
    match obstacle {
        LandingObstacle::BaseMoved => {}
        LandingObstacle::Busy(reason) => try_later(task, log, reason),
        LandingObstacle::Outage(why) => {
            if !forge::deadlines::ask_about_long_outage(task, log, &why) {
                try_later(task, log, format!("It will try again: {why}."));
            }
        }
        LandingObstacle::IssueNotOpen(question) => {
            let detail = "`start` does the work anyway, and `retry` reads the issue again.";
            asks::open(task, log, AskCause::IssueNotOpen, question, detail);
        }
        LandingObstacle::Blocked(why) => {
            let why = asks::with_task_id(&why, task.id);
            let (question, detail) = why.split_once('\n').unwrap_or((&why, ""));
            asks::open(task, log, AskCause::Obstacle, question, detail);
        }
        LandingObstacle::MaybeLanded => {
            let bases = task.bases();
            let question =
                format!("It may have landed on {bases}, in a way that inspan cannot confirm.");
            let detail = "Look at the branch: `done` if the work is there, `retry` to land it.";
            asks::open(task, log, AskCause::MaybeLanded, question, detail);
        }
    }
}

/// The longer the task has waited, the less often it looks again.
fn try_later(task: &mut Task, log: &PlanEventRecorder, reason: String) {
    let waited = log.now.duration_since(task.status_since).unsigned_abs();
    let wait = (waited / 8).clamp(Duration::from_millis(500), Duration::from_secs(30));
    start_and_stop_work::delay(
        task,
        Delay { until: later(log.now, wait), cause: DelayCause::BaseBusy, reason },
    );
}
