//! The worker service: what a run's job runs on a worker, and how the daemon talks to it.
//!
//! It does for the daemon what that would do itself for a local run: it starts the host, signals
//! it, and proves it dead. It also takes in the workspace, and gives it back. It holds nothing that
//! is not on the worker's disk, so another can take its place at any time; and it stays until its
//! job is stopped, as `alloc exec` reaches only a job that runs.

mod connection;
mod main_process;
mod paths;
mod request_handlers;
mod run_checks;
mod worktree_transfer;

use std::path::PathBuf;

use inspan_core::sandbox::Tier;
use inspan_core::{CommitId, ProcessId};
use inspan_git::RepoCopySettings;
use serde::{Deserialize, Serialize};

pub use self::connection::{WorkerRequestError, WorkerSocket};
pub use self::main_process::run_agent;
pub use self::paths::WorkerPaths;
pub use self::worktree_transfer::{MirroredWorktree, ReturnedCheckpoint};

/// The first line of a connection. Worker agents outlive upgrades, so these are only ever added to,
/// and they and their answers keep the names that 0.1.0 used on the wire.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerRequest {
    /// Answered with a [`WorkerInfo`], which says which of these programs are on its `PATH`.
    #[serde(rename = "greet")]
    Describe {
        programs: Vec<String>,
    },
    /// Applies this checkpoint to the worker's copy of a worktree.
    #[serde(rename = "furnish")]
    ApplyCheckpoint {
        copy: WorktreeCopy,
        origin: WorktreeCopySource,
    },
    /// Answered with whether an attachment of this name is wanted, which then follows.
    #[serde(rename = "attach")]
    SendAttachment(String),
    /// Starts a host. It is answered with the host's identity, and a `Launch` may follow.
    #[serde(rename = "claim")]
    StartHost,
    Stop(ProcessId),
    /// Answered with `None` while the host or anything that it started may live, and then with
    /// whether a reboot ended it.
    #[serde(rename = "settle")]
    ConfirmDead {
        host: ProcessId,
        process: Option<ProcessId>,
        mark: String,
    },
    /// Answered with each of the journal's entries after this one, and then with `None`.
    Journal(u64),
    /// `is_last` says that nothing is at work in the worktree any more.
    Checkpoint {
        copy: WorktreeCopy,
        known: Vec<CommitId>,
        is_last: bool,
    },
    /// Makes the clean directory of a check ready for its next run. A bundle of the commit follows.
    PrepareCheck {
        copy: WorktreeCopy,
        check: CheckWorktree,
    },
    /// Answered with the tracked files that have changed in that directory.
    InspectCheck {
        copy: WorktreeCopy,
        commit: CommitId,
    },
    /// Removes what the task has on the worker, but for work that no checkpoint held.
    #[serde(rename = "clear")]
    RemoveTask,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerInfo {
    pub version: String,
    pub git: Result<String, inspan_core::UserError>,
    pub program: PathBuf,
    #[serde(rename = "berth")]
    pub paths: WorkerPaths,
    pub host_socket: PathBuf,
    /// Whether the task has a workspace there.
    #[serde(rename = "is_furnished")]
    pub has_workspace: bool,
    pub programs: Vec<String>,
    /// The best that the worker has. An older inspan, which is refused, does not say.
    #[serde(default = "no_sandbox")]
    pub sandbox: Tier,
    /// The machine-wide agent settings there that would keep commands out of the sandbox.
    #[serde(default)]
    pub sandbox_overrides: Vec<String>,
}

fn no_sandbox() -> Tier {
    Tier::Off
}

/// A worktree's copy on the worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeCopy {
    /// The name of its directory.
    pub name: String,
    pub branch: String,
    pub head: CommitId,
}

/// A worktree for a check, beside the task's copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckWorktree {
    pub commit: CommitId,
    /// Otherwise setup has run there, and what it made must stay.
    pub is_first_run: bool,
}

/// What a copy is made from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreeCopySource {
    /// Identifies the repository across machines.
    pub key: String,
    pub shallow: String,
    #[serde(rename = "customs")]
    pub portable_settings: RepoCopySettings,
    pub base: String,
    pub base_commit: CommitId,
    pub checkpoint: CommitId,
}
