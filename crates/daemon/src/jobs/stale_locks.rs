//! Clearing the one lock that a killed git leaves in the user's way: `packed-refs.lock`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use inspan_core::job::{JobError, JobResult};
use inspan_core::{Task, UserError};
use inspan_git::{Git, KILLED};
use inspan_sys::Home;

/// A file's time comes from a coarser clock than a run's.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// Runs a job, and clears what its own git, an interrupted job's or a killed run's has left.
pub(super) fn guarded<T>(
    home: &Home,
    task: &Task,
    job: impl FnOnce() -> JobResult<T>,
) -> JobResult<T> {
    let marker = home.task(&task.token).join("job-started");
    let started = || marker.metadata().and_then(|found| found.modified()).ok();
    clear(task, started())?;
    // Without the marker, a lock is only left for a person to remove.
    let _ = File::create(&marker);
    let result = job();
    if matches!(&result, Err(JobError::Failed(why)) if why.contains(KILLED)) {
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
                let at = |time| SystemTime::try_from(time).ok();
                at(run.started_at) <= Some(taken + CLOCK_SLACK)
                    && Some(taken) <= run.ended_at.and_then(at)
            })
    };
    let git = Git::new(Default::default());
    for source in &task.spec.repos {
        git.repo(source).clear_packed_refs_lock(is_own)?;
    }
    Ok(())
}
