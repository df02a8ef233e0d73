//! Keeping a bug in the planning of one task from stopping all the others.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Draft;
use crate::{Activity, Course, Cut, Refusal, State, Status, TaskId};

/// In one plan. A task that takes more is going round in circles.
pub(super) const MOST_ACTIONS: usize = 1_000;

/// Turns a panic into its message.
pub(super) fn catch<T>(plan: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(plan)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
    })
}

pub(super) fn refusal(bug: &str) -> Refusal {
    Refusal::failure(format!("inspan has a bug: {bug}"), "see `inspan daemon log`")
}

impl Draft {
    /// Changes the task directly, as the usual code may be what fails. The rest of this plan leaves
    /// it alone.
    pub(super) fn pause_for_bug(&mut self, id: TaskId, bug: String) {
        let reason = format!("inspan has a bug, and cannot go on with this task: {bug}.");
        self.bugs.push((id, bug));
        let Some(task) = self.world.tasks.get_mut(&id) else { return };
        if task.is_final() || task.status.reason.as_ref() == Some(&reason) {
            return;
        }
        let task = Arc::make_mut(task);
        match &mut task.activity {
            Activity::Run(run) => run.stop = Some(Cut::Paused),
            Activity::Job { job, .. } => {
                task.unfinished = task.unfinished.take().or(job.must_finish().then(|| job.clone()));
                task.activity = Activity::Idle;
            }
            Activity::Idle => {}
        }
        task.course = Course::Paused { reason: reason.clone() };
        let remedy = Some(format!("inspan resume {id}"));
        task.status = Status { state: State::Paused, reason: Some(reason), remedy };
        task.status_since = self.now;
    }
}
