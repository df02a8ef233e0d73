//! Carrying out a job, and reporting its outcome.

pub(crate) mod ignored;
mod landing;
mod locks;
mod place;
mod prompts;
mod pulls;
mod setup;
mod site;
mod workspace;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join;
use inspan_core::{Activity, Job, JobId, Observation, Outcome, Task};
use inspan_sys::faults;
use inspan_sys::sweep::Sweep;
use tokio::sync::Semaphore;

pub(crate) use self::place::worktree_name;
pub(crate) use self::site::{prefix, workspace_of, worktrees};
use crate::executor::Watched;
use crate::state::Daemon;

/// For the git processes of a killed daemon to finish by themselves.
const ORPHAN_PATIENCE: Duration = Duration::from_secs(10);
/// For a job, with whatever hooks it runs.
const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);
const GRACE: Duration = Duration::from_secs(2);

/// Hundreds of jobs at once would be no faster, and could use up the daemon's files. One that is
/// slow, as for a hook or the network, gives its turn up and goes on.
static TURNS: Semaphore = Semaphore::const_new(16);
const TURN: Duration = Duration::from_secs(1);

/// `inherited` says that an earlier daemon may have begun it.
pub(crate) async fn carry_out(
    daemon: Arc<Daemon>,
    mut watched: Watched,
    id: JobId,
    inherited: bool,
) {
    let task = Arc::clone(&watched.borrow());
    let Some(job) = task.job().cloned() else { return };
    let mark = format!("{}-job-{id}", task.token);
    let is_aborted = |task: &Task| matches!(task.activity, Activity::Job { abort: true, .. });
    if inherited {
        outlive_orphans(Sweep::marked(&mark), !is_aborted(&task)).await;
    }

    let turn = TURNS.acquire().await;
    let landing = match job {
        Job::Land(_) => Some(daemon.landings.read().await),
        _ => None,
    };
    let mut work = std::pin::pin!(daemon.offload({
        let (task, mark) = (Arc::clone(&task), mark.clone());
        move |daemon| site::perform(daemon, &task, &mark, &job)
    }));
    let given_up = async {
        let aborted = async {
            // The daemon is stopping. git finishes by itself, as it does when the daemon is killed.
            if watched.wait_for(|task| is_aborted(task)).await.is_err() {
                std::future::pending().await
            }
        };
        let _ = tokio::time::timeout(TIME_LIMIT, aborted).await;
        // The job fails as its processes die, and may start more until it notices.
        loop {
            let mut processes = Sweep::marked(&mark);
            let _ = tokio::task::spawn_blocking(move || processes.end(GRACE)).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    let overstayed = tokio::time::sleep(TURN).map(|()| drop(turn));
    let result = tokio::select! {
        result = &mut work => result,
        (never, ()) = join(given_up, overstayed) => never,
    };
    let outcome = result.unwrap_or_else(|refusal| {
        tracing::warn!(task = %task.id, "{refusal}");
        Outcome::Failed(refusal.message)
    });
    drop(landing);
    faults::point("job-before-outcome");
    daemon.engine.observe(task.id, Observation::Job { job: id, outcome }).await;
}

/// Returns once the processes that a killed daemon left are gone.
pub(crate) async fn outlive_orphans(mut orphans: Sweep, may_finish: bool) {
    let patience = if may_finish { ORPHAN_PATIENCE } else { Duration::ZERO };
    let outlive = move || while !orphans.outwait(patience) && !orphans.end(GRACE) {};
    let _ = tokio::task::spawn_blocking(outlive).await;
}
