//! Clearing the one lock that a killed git leaves in the user's way: `packed-refs.lock`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use inspan_core::{Task, UserError};
use inspan_git::{Git, KILLED};
use inspan_sys::Home;
use jiff::Timestamp;

use super::dispatch::JobResult;

/// A file's time comes from a coarser clock than a run's.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// Runs a job, and clears what its own git, an interrupted job's or a killed run's has left.
pub(super) fn guarded(home: &Home, task: &Task, job: impl FnOnce() -> JobResult) -> JobResult {
    let marker = home.task(&task.token).join("job-started");
    let started = || marker.metadata().and_then(|found| found.modified()).ok();
    clear(task, started())?;
    // Without the marker, a lock is only left for a person to remove.
    let _ = File::create(&marker);
    let result = job();
    if result.as_ref().is_err_and(|error| error.message.contains(KILLED)) {
        clear(task, started())?;
    }
    let _ = fs::remove_file(&marker);
    result
}

/// `interrupted` is when a job began that did not end well.
fn clear(task: &Task, interrupted: Option<SystemTime>) -> Result<(), UserError> {
    let is_own = |taken: SystemTime| {
        let mut killed = task
            .runs
            .iter()
            .filter(|run| !matches!(run.outcome.as_deref(), Some("finished" | "passed")));
        interrupted.is_some_and(|start| start <= taken)
            || killed.any(|run| {
                system_time(run.started_at) <= taken + CLOCK_SLACK
                    && run.ended_at.is_some_and(|end| taken <= system_time(end))
            })
    };
    let git = Git::new(Default::default());
    for source in &task.spec.repos {
        git.repo(source).clear_packed_refs_lock(is_own)?;
    }
    Ok(())
}

fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs()
}
