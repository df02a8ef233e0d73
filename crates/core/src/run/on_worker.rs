//! Runs on other machines.
//!
//! A task in a pool has its worktrees on the daemon's machine, like any other. A worker gets a copy
//! of them before each run, and the run is over only once its checkpoint is back in them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::{ProcessId, RandomId, RunId, TaskId};
use crate::sandbox::Tier;

/// The name of the daemon's own machine, where a pool's name is expected.
pub const LOCAL: &str = "local";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    /// Nomad's id of the node.
    pub id: String,
    pub name: String,
}

/// Where a task's runs are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkerPlacement {
    /// Stored before anything is sent there. Every later run goes to the same one.
    pub worker: Option<Worker>,
    /// How many workers the task has given up. Each generation has a directory of its own.
    pub generation: u32,
    /// The best sandbox that the worker has.
    pub sandbox: Option<Tier>,
}

impl WorkerPlacement {
    /// The name of the task's directory on its worker.
    pub fn name(&self, task: &RandomId) -> String {
        format!("{task}-{}", self.generation)
    }
}

/// What a task has left in a pool, until that has been saved and removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingWorkerCleanup {
    pub task: TaskId,
    pub pool: String,
    pub placement: WorkerPlacement,
    /// The run that was given up, if one was.
    pub run: Option<RunId>,
    pub host: Option<ProcessId>,
    pub since: Timestamp,
}

/// What the executor reports only about runs in a pool.
#[derive(Clone, Debug)]
pub enum PoolRunUpdate {
    /// The pool has no room for the run, for this reason.
    Unplaced(String),
    Placed(Worker, Tier),
    /// The worker cannot be reached, for this reason.
    Unreachable(String),
    /// The worker no longer has the workspace, and none of the run's processes is alive there.
    Wiped,
    /// The worker answers, but the run cannot be followed or collected, for this reason.
    Obstructed(String),
    /// The run's checkpoint is in the worktrees. The refs hold edits that had been made there
    /// meanwhile.
    Returned {
        displaced: Vec<String>,
        remarks: Vec<String>,
    },
    /// The run is about to end, and its Nomad job could not be removed.
    JobLeft,
}

/// The result of clearing what a task left on a worker.
#[derive(Clone, Debug)]
pub enum WorkerCleanupResult {
    /// The refs that hold what the run did after it was given up.
    Saved(Vec<String>),
    GivenUp(String),
}
