//! Keeping a bug in the planning of one task from stopping all the others.

use std::sync::Arc;

use super::mutate_task::DraftPlan;
use super::start_and_stop_work;
use super::wait_reasons::WaitReason;
use crate::error::UserError;
use crate::id::TaskId;
use crate::run::Interruption;
use crate::task::{Lifecycle, PauseReason, Task};

/// A task that takes more actions than this in one plan is in an endless loop.
pub(crate) const MOST_ACTIONS: usize = 1_000;

/// Turns a panic into its message.
pub(crate) fn catch<T>(plan: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(plan)).map_err(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
    })
}

pub(crate) fn user_error(bug: &str) -> UserError {
    UserError::failure(format!("inspan has a bug: {bug}"), "see `inspan daemon log`")
}

/// Changes the task directly, because `edit` may be what fails. The rest of this plan leaves the
/// task alone.
pub(crate) fn pause(draft: &mut DraftPlan, id: TaskId, bug: String) {
    draft.log.bugs.push((id, bug.clone()));
    let Some(task) = draft.world.tasks.if_loaded(id) else { return };
    let reason = PauseReason::Bug(bug);
    let status = WaitReason::Paused(reason.clone()).status(task, &draft.world.policy);
    if task.is_final() || task.status == status {
        return;
    }
    let mut task = Task::clone(task);
    if let Some(run) = task.run_mut() {
        run.stop = Some(Interruption::Paused);
    }
    start_and_stop_work::drop_job(&mut task);
    task.lifecycle = Lifecycle::Paused { reason };
    task.status = status;
    task.status_since = draft.log.now;
    draft.world.tasks.insert(Arc::new(task));
}
