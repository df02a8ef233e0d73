//! Trying a task's work.

use std::path::PathBuf;

use inspan_core::CommitId;
use inspan_core::sandbox::SandboxSpec;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A `dev` command that the daemon runs on a copy of a task's work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// The address of each port that it has opened.
    pub urls: Vec<String>,
    pub heads: Vec<CommitId>,
}

/// A copy of a task's work, and how to run it. The caller removes the copy.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PreviewLaunch {
    #[schema(value_type = Object)]
    pub sandbox: SandboxSpec,
    pub heads: Vec<CommitId>,
    /// The setup scripts that must run first, each with its directory.
    #[schema(value_type = Vec<Vec<String>>)]
    pub setup: Vec<(String, PathBuf)>,
    pub dev: Option<String>,
    #[schema(value_type = String)]
    pub cwd: PathBuf,
}
