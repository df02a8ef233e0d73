//! Tasks that are stacked on the unlanded work of another.

use std::sync::Arc;

use crate::ask::AskCause;
use crate::id::{CommitId, TaskId};
use crate::landing::LandMethod;
use crate::planner::asks;
use crate::planner::decision_types::PlannerAction;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::spec::TaskSpec;
use crate::task::{Lifecycle, Task};
use crate::world::World;

fn below<'a>(task: &Task, world: &'a World) -> Option<&'a Task> {
    Some(world.tasks.related(task.spec.stack_on?))
}

/// Follows the task below, when that has new checked work or has landed.
pub(crate) fn restack(task: &Task, world: &World) -> Option<PlannerAction> {
    if task.is_final() || task.is_landing() {
        return None;
    }
    let below = below(task, world)?;
    let wanted = match below.lifecycle {
        Lifecycle::Done if below.settings.land == LandMethod::None => Some(below.heads()),
        Lifecycle::Done => None,
        _ => Some(below.checked_heads()?),
    };
    (wanted != task.stack_base).then_some(PlannerAction::SetStackBase(wanted))
}

/// The next check merges the new commits in, as it would a base that has moved.
pub(crate) fn set_base(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    commits: Option<Vec<CommitId>>,
) {
    if commits.is_some() {
        asks::withdraw(task, log, |cause| matches!(cause, AskCause::Approval { .. }));
    }
    task.stack_base = commits;
    task.evidence.expire_comparison();
}

/// The task below, until it is done.
pub(crate) fn unfinished_base(task: &Task, world: &World) -> Option<TaskId> {
    below(task, world).filter(|below| below.lifecycle != Lifecycle::Done).map(|below| below.id)
}

/// The task below, if its work will never reach the base.
pub(crate) fn lost_base(task: &Task, world: &World) -> Option<TaskId> {
    below(task, world).filter(|below| is_lost(task, below)).map(|below| below.id)
}

/// Whether `other`, which `task` waits for, will never give it what it needs.
pub(crate) fn is_lost(task: &Task, other: &Task) -> bool {
    let stays_off_the_base = Some(other.id) == task.spec.stack_on
        && other.lifecycle == Lifecycle::Done
        && other.settings.land == LandMethod::None
        && task.settings.land != LandMethod::None;
    let withholds_work = other.lifecycle == Lifecycle::Done
        && !task.has_started()
        && withholds_work(other, &task.spec);
    other.lifecycle == Lifecycle::Cancelled || stays_off_the_base || withholds_work
}

/// Whether a task's work stays on its branch, where one that only comes after it would not see it.
pub(crate) fn withholds_work(task: &Task, later: &TaskSpec) -> bool {
    let has_work = match task.lifecycle {
        Lifecycle::Done => task.has_changes(),
        _ => task.flow.writes(),
    };
    let branch = task.workspace.as_ref().map(|workspace| &workspace.branch);
    let is_built_on = later.stack_on == Some(task.id)
        || later.repos.iter().any(|source| Some(&source.base) == branch);
    task.settings.land == LandMethod::None
        && has_work
        && !is_built_on
        && task.spec.shares_a_repo_with(later)
}

pub(crate) fn ask_about_dependency(
    task: &mut Task,
    world: &World,
    log: &mut PlanEventRecorder,
    other: TaskId,
) {
    let cause = AskCause::DependencyCancelled(other);
    if task.spec.stack_on == Some(other) {
        let question = format!("Task {other}, which this one is stacked on, will not land.");
        let detail = format!(
            "`retry` reopens task {other} if it was cancelled; `start` goes on without its changes."
        );
        asks::open(task, log, cause, question, &detail);
    } else if world.tasks.related(other).lifecycle == Lifecycle::Done {
        let question = format!("Task {other}, which this one comes after, did not land.");
        let detail = format!(
            "`start` goes on without its work; `inspan edit {} --stack-on {other} --land none` builds on it.",
            task.id
        );
        asks::open(task, log, cause, question, &detail);
    } else {
        let question = format!("Task {other}, which this one comes after, was cancelled.");
        let detail = format!("`retry` reopens task {other}; `start` goes on without it.");
        asks::open(task, log, cause, question, &detail);
    }
}

pub(crate) fn drop_dependency(task: &mut Task, log: &mut PlanEventRecorder, other: TaskId) {
    let spec = Arc::make_mut(&mut task.spec);
    spec.after.retain(|id| *id != other);
    if spec.stack_on == Some(other) {
        spec.stack_on = None;
        set_base(task, log, None);
    }
}
