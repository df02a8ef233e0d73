//! Workspaces to clean, and orphaned branches and worktrees to adopt.

use std::path::PathBuf;

use inspan_core::{CommitId, Environment, TaskId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What cleaning one task removes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Cleaning)]
pub struct CleanupPlan {
    pub id: TaskId,
    /// `None` if the task never had one. Only its saved environment is then removed.
    #[schema(value_type = Option<String>)]
    pub workspace: Option<PathBuf>,
    /// `None` if the branch is kept.
    pub branch: Option<String>,
    /// The ignored files and directories. No ref holds them, and they are kept for 30 days.
    pub ignored: Vec<String>,
    /// The files among those that are over the limit of 256 MiB, and are kept for 3 days only.
    pub large: Vec<String>,
    /// What is not kept of those, as it can be made again.
    pub dropped: Vec<String>,
    /// The refs that hold the rest, once it is saved.
    pub saved: Vec<String>,
    /// Why nothing is removed.
    pub stopped: Option<String>,
}

/// A branch or worktree of inspan's that no task owns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Stray)]
pub struct Orphan {
    #[schema(value_type = String)]
    pub repo: PathBuf,
    pub branch: Option<String>,
    pub head: CommitId,
    #[schema(value_type = Option<String>)]
    pub worktree: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Adoption)]
pub struct AdoptOrphanRequest {
    pub stray: Orphan,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub environment: Option<Environment>,
}
