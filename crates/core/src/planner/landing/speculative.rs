//! Running a check on a base or a batch, in the worktrees of a task.

use crate::job::Job;
use crate::landing::CheckStage;
use crate::planner::activity;
use crate::planner::log::Log;
use crate::run::RunKind;
use crate::task::{Lifecycle, Task};
use crate::world::World;

/// From here on, the worktrees must be reset before anything else happens in them.
pub(crate) fn start(task: &mut Task, log: &mut Log) {
    let Some(trial) = &mut task.speculative_check else { return };
    trial.stage = CheckStage::CheckedOut;
    task.unfinished = Some(Job::Reset);
    activity::start_job(task, log, Job::CheckOutSpeculative);
}

pub(crate) fn checked_out(task: &mut Task, world: &World, log: &mut Log) {
    match &task.speculative_check {
        Some(trial) if task.lifecycle == Lifecycle::Active && !world.draining => {
            let check = RunKind::Check(trial.script.clone());
            activity::start_run(task, log, check);
        }
        _ => activity::reset_worktrees(task, log),
    }
}
