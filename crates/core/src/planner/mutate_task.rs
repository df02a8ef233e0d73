//! Changing a task of the world. Every change goes through [`task`], which keeps the task's spans
//! and `updated_at` in step, and passes a cancellation on to its children and attempts.

use std::sync::Arc;

use jiff::Timestamp;

use super::event_recorder::PlanEventRecorder;
use super::{finish_and_cancel, trace_spans};
use crate::error::UserError;
use crate::event::EventKind;
use crate::id::TaskId;
use crate::planner_input::CommandReply;
use crate::spec::NewTask;
use crate::task::{ImportedTaskPauseState, Lifecycle, Task};
use crate::trace::{Actor, TraceParent};
use crate::world::World;

/// A plan that is being made.
pub(crate) struct DraftPlan {
    pub(crate) world: World,
    pub(crate) log: PlanEventRecorder,
    pub(crate) reply: CommandReply,
}

impl DraftPlan {
    pub(crate) fn new(world: &World, now: Timestamp) -> Self {
        Self {
            world: world.clone(),
            log: PlanEventRecorder::new(world.counters, now),
            reply: CommandReply::default(),
        }
    }

    pub(crate) fn edit<T>(
        &mut self,
        id: TaskId,
        change: impl FnOnce(&mut Task, &mut World, &mut PlanEventRecorder) -> T,
    ) -> Option<T> {
        task(&mut self.world, &mut self.log, id, change)
    }

    /// Applies a command to one task, and names the task in the reply.
    pub(crate) fn command<T>(
        &mut self,
        id: TaskId,
        change: impl FnOnce(&mut Task, &mut World, &mut PlanEventRecorder) -> Result<T, UserError>,
    ) -> Result<T, UserError> {
        if !self.reply.tasks.contains(&id) {
            self.reply.tasks.push(id);
        }
        self.edit(id, change).unwrap_or_else(|| Err(UserError::no_task(id)))
    }
}

/// Changes one task, or returns `None` if it is not loaded. Until `change` returns, the world holds
/// the task as it was, so a change to another task must not lead back to this one.
pub(crate) fn task<T>(
    world: &mut World,
    log: &mut PlanEventRecorder,
    id: TaskId,
    change: impl FnOnce(&mut Task, &mut World, &mut PlanEventRecorder) -> T,
) -> Option<T> {
    let before = Arc::clone(world.tasks.if_loaded(id)?);
    let mut task = Task::clone(&before);
    let result = change(&mut task, world, log);
    if task.lifecycle == Lifecycle::Cancelled && before.lifecycle != Lifecycle::Cancelled {
        cancel_dependants(&task, world, log);
    }
    // A new task gets its first spans even with no change. An import gets none until it is touched.
    if task != *before || task.dormancy != ImportedTaskPauseState::Untouched {
        trace_spans::update(&before, &mut task, log);
    }
    if task != *before {
        task.updated_at = log.now;
        if task.dormancy == ImportedTaskPauseState::Untouched {
            task.dormancy = ImportedTaskPauseState::Dormant;
        }
        world.tasks.insert(Arc::new(task));
    }
    Some(result)
}

/// Changes each of `ids`, which may include the task that is being changed already.
pub(crate) fn each(
    current: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    ids: impl IntoIterator<Item = TaskId>,
    mut change: impl FnMut(&mut Task, &mut World, &mut PlanEventRecorder),
) {
    for id in ids {
        if id == current.id {
            change(current, world, log);
        } else {
            task(world, log, id, &mut change);
        }
    }
}

/// Adds a task to the world. `cause` is the span that its trace goes under.
pub(crate) fn create(
    world: &mut World,
    log: &mut PlanEventRecorder,
    new: NewTask,
    cause: Option<(TraceParent, Actor)>,
) -> TaskId {
    let id = log.next_task_id();
    let mut new = Task::new(id, new, log.now);
    if let Some((span, who)) = cause {
        new.spans.cause = Some(span);
        new.spans.who = who;
    }
    let title = new.spec.title.clone();
    world.tasks.add(new);
    task(world, log, id, |_, _, log| log.emit(id, EventKind::Added { title }));
    id
}

/// Cancels a task's children and attempts, except those that are already landing.
pub(crate) fn cancel_dependants(parent: &Task, world: &mut World, log: &mut PlanEventRecorder) {
    for id in parent.dependants() {
        task(world, log, id, |dependant, _, log| {
            if !dependant.is_final() && !dependant.is_landing() {
                finish_and_cancel::cancel(dependant, log);
            }
        });
    }
}
