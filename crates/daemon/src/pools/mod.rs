//! Reaching the workers of a pool.

mod posting;
mod probe;
pub(crate) mod remnants;
mod station;

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use inspan_core::{CommitId, Refusal, RunId, Task, TaskId, Token};
use inspan_git::{Git, GitError};
use inspan_nomad::{Nomad, NomadError};
use inspan_sys::IoError;
use inspan_worker::{Pair, Twin, WireError};

pub(crate) use self::posting::Posting;
pub use self::probe::{Probed, probe};
pub(crate) use self::station::Station;
use crate::jobs;
use crate::state::{Daemon, lock};

/// Between tries at something that is out of reach, at first and at most.
pub(crate) const PAUSES: (Duration, Duration) =
    (Duration::from_millis(100), Duration::from_secs(5));

#[derive(Debug)]
pub(crate) enum Setback {
    /// It may well work later. This completes "it is unreachable: …".
    Away(String),
    Refused(Refusal),
}

/// The keepers of the runs that are being followed.
#[derive(Default)]
pub(crate) struct Stations(Mutex<HashMap<TaskId, (RunId, Station)>>);

impl Stations {
    pub(crate) fn all(&self) -> MutexGuard<'_, HashMap<TaskId, (RunId, Station)>> {
        lock(&self.0)
    }
}

impl Daemon {
    /// With the token of the shell that added or last retried the task, and the pool as it now is.
    pub(crate) fn nomad(&self, task: &Task, pool: &str) -> Result<Nomad, Refusal> {
        let own = self.environment_of(task)?;
        let variables = self.environment.iter().chain(own.iter());
        let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
        Nomad::new(self.config.in_force().pool(pool)?, &variables)
    }

    /// Checkpoints of what a task's run has done so far, if that is on a worker that answers. It
    /// waits for the network, so it is for work that has been offloaded.
    pub(crate) fn peek(&self, task: &Task) -> Option<Vec<CommitId>> {
        let (run, station) = self.stations.all().get(&task.id).cloned()?;
        let scratch = self.home.run(&task.token, run).dir;
        let fetch = |pair: &Pair| {
            let mut wire = tokio::runtime::Handle::current().block_on(station.wire()).ok()?;
            pair.fetch(&mut wire, false, &scratch).ok().map(|cargo| cargo.checkpoint)
        };
        pairs(&self.git_of(task).ok()?, task).iter().map(fetch).collect()
    }
}

/// The id of the job that keeps a run.
pub(crate) fn job_id(task: &Token, run: RunId) -> String {
    format!("inspan-{task}-run-{run}")
}

/// Each of a task's worktrees, with its copy.
pub(crate) fn pairs(git: &Git, task: &Task) -> Vec<Pair> {
    let Some(workspace) = &task.workspace else { return Vec::new() };
    let parts = task.order.repos.iter().zip(&workspace.trees).zip(jobs::worktrees(git, task));
    parts
        .map(|((source, tree), worktree)| Pair {
            repo: git.repo(source),
            worktree,
            copy: Twin {
                name: tree.worktree.file_name().unwrap_or_default().display().to_string(),
                branch: workspace.branch.clone(),
                head: tree.head.clone(),
            },
            base: source.base.clone(),
            base_commit: tree.base_commit.clone(),
        })
        .collect()
}

impl From<NomadError> for Setback {
    fn from(error: NomadError) -> Self {
        match error {
            NomadError::Outage(why) => Self::Away(why),
            NomadError::Refused(refusal) => Self::Refused(refusal),
        }
    }
}

impl From<WireError> for Setback {
    fn from(error: WireError) -> Self {
        match error {
            WireError::Broken(_) => Self::broken(),
            WireError::Refused(refusal) => Self::Refused(refusal),
        }
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<IoError> for Setback {
    fn from(error: IoError) -> Self {
        Self::Refused(error.into())
    }
}

impl From<GitError> for Setback {
    fn from(error: GitError) -> Self {
        Self::Refused(error.into())
    }
}

impl Setback {
    pub(crate) fn broken() -> Self {
        Self::Away("the connection to it broke".to_owned())
    }

    pub(crate) fn into_refusal(self) -> Refusal {
        match self {
            Self::Away(why) => NomadError::Outage(why).into(),
            Self::Refused(refusal) => refusal,
        }
    }
}
