//! Tasks whose runs are on other machines.
//!
//! Such a task has its worktrees here, as any other has. A worker gets a copy of them before each
//! run, and the run is over only once its checkpoint is back in them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::sandbox::Tier;
use crate::{ProcessId, RunId, Task, TaskId, Token};

/// In place of a pool's name: the daemon's own machine.
pub const LOCAL: &str = "local";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worker {
    /// Nomad's, for the node.
    pub id: String,
    pub name: String,
}

/// Where a task's runs are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Stored before anything is sent there. Every later run goes to the same one.
    pub worker: Option<Worker>,
    /// How many workers it has left. Each generation has a directory of its own.
    pub generation: u32,
    /// The best that its worker has.
    pub sandbox: Option<Tier>,
}

/// What a task has left in a pool, until that has been saved and removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remnant {
    pub task: TaskId,
    pub pool: String,
    pub placement: Placement,
    /// The run that was given up, if one was.
    pub run: Option<RunId>,
    pub host: Option<ProcessId>,
    pub since: Timestamp,
}

/// What the executor tells of a run in a pool, besides what it tells of any run.
#[derive(Clone, Debug)]
pub enum PoolNews {
    /// There is no room for it, for this reason.
    Unplaced(String),
    Placed(Worker, Tier),
    /// Its worker cannot be reached, for this reason.
    Unreachable(String),
    /// Its worker no longer has its workspace, and nothing of it lives there.
    Wiped,
    /// Its worker answers, and yet the run cannot be followed or collected, for this reason.
    Obstructed(String),
    /// Its checkpoint is in the worktrees. The refs hold edits that had been made there meanwhile.
    Returned {
        displaced: Vec<String>,
        remarks: Vec<String>,
    },
    /// It is about to end, and its job could not be removed.
    JobLeft,
}

/// What came of a remnant.
#[derive(Clone, Debug)]
pub enum Salvage {
    /// The refs that hold what its run went on to do.
    Saved(Vec<String>),
    GivenUp(String),
}

impl Placement {
    /// Of the task's directory on its worker.
    pub fn name(&self, task: &Token) -> String {
        format!("{task}-{}", self.generation)
    }
}

impl Task {
    pub fn pool(&self) -> Option<&str> {
        self.settings.pool.as_deref()
    }
}
