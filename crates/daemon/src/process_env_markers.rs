//! Marks: environment variables by which the processes of a job or a run are found again.

use std::path::Path;
use std::time::Duration;

use inspan_core::trace::TRACE_VARIABLE;
use inspan_core::{Environment, MARK_VARIABLE, RUN_HOME_VARIABLE, RunId, Task};
use inspan_sys::run_processes::RunProcesses;

use crate::log_errors::LogErrorExt;

/// The time between SIGTERM and SIGKILL.
pub(crate) const KILL_GRACE: Duration = Duration::from_secs(2);
/// How long the git processes of a killed daemon get to finish by themselves.
pub(crate) const ORPHAN_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn of_run(task: &Task, run: RunId) -> String {
    format!("{}-run-{run}", task.token)
}

pub(crate) fn set(environment: &mut Environment, task: &Task, mark: &str, home: &Path) {
    environment.set(MARK_VARIABLE, mark);
    environment.set(RUN_HOME_VARIABLE, home);
    environment.set(TRACE_VARIABLE, task.step_span().to_string());
    environment.set("INSPAN_TASK", task.id.to_string());
}

/// Returns once the processes that a killed daemon left are gone. Ends them after `timeout`.
pub(crate) async fn wait_for_orphans(mark: &str, timeout: Duration) {
    let mut orphans = RunProcesses::marked(mark);
    let wait = move || while !orphans.wait_for_exit(timeout) && !orphans.end(KILL_GRACE) {};
    tokio::task::spawn_blocking(wait).await.or_log("wait for an earlier daemon's processes");
}
