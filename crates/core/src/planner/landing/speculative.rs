//! Running a check on a base or a batch, in the worktrees of a task.

use crate::job::Job;
use crate::landing::CheckStage;
use crate::planner::activity;
use crate::planner::log::Log;
use crate::run::Work;
use crate::task::{Course, Task};
use crate::world::World;

/// From here on, the worktrees must be reset before anything else happens in them.
pub(crate) fn start(task: &mut Task, log: &mut Log) {
    let Some(trial) = &mut task.trial else { return };
    trial.stage = CheckStage::CheckedOut;
    task.unfinished = Some(Job::PutBack);
    activity::start_job(task, log, Job::Visit);
}

pub(crate) fn checked_out(task: &mut Task, world: &World, log: &mut Log) {
    match &task.trial {
        Some(trial) if task.course == Course::Active && !world.draining => {
            let check = Work::Check(trial.script.clone());
            activity::start_run(task, log, check);
        }
        _ => activity::reset_worktrees(task, log),
    }
}
