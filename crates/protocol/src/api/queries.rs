//! Finding tasks, and reading their notes, prompts and diffs.

use std::path::PathBuf;

use inspan_core::review::Finding;
use inspan_core::task::State;
use inspan_core::{CommitId, TaskId, UserError};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    pub all: bool,
    /// The path of a main checkout.
    #[param(value_type = Option<String>)]
    pub repo: Option<PathBuf>,
    pub state: Option<State>,
    pub label: Option<String>,
}

/// Tasks in a query, as `tasks=1,2,3`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct TaskIdsQuery {
    tasks: String,
}

impl TaskIdsQuery {
    pub fn new(ids: &[TaskId]) -> Self {
        Self { tasks: ids.iter().map(TaskId::to_string).collect::<Vec<_>>().join(",") }
    }

    pub fn ids(&self) -> Result<Vec<TaskId>, UserError> {
        let words = self.tasks.split(',').filter(|word| !word.is_empty());
        let ids = words.map(str::parse).collect::<Result<_, _>>();
        ids.map_err(|why: &str| UserError::bad_input(why, "give tasks=1,2,3"))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct RepoQuery {
    #[param(value_type = Option<String>)]
    pub repo: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Notes {
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PromptQuery {
    pub step: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StepPrompt {
    pub step: String,
    pub prompt: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub id: TaskId,
    /// The commits that are shown; none while work that is not committed is shown as well.
    pub heads: Vec<CommitId>,
    pub files: Vec<FileChange>,
    pub diff: String,
    pub truncated: bool,
    /// Whether changes on a worker are missing because they could not be read.
    #[serde(default)]
    pub behind: bool,
    /// Which part of the work it shows.
    #[serde(default)]
    pub part: DiffQuery,
    /// The findings that name a file, with their lines as they are in this diff.
    #[serde(default)]
    pub findings: Vec<Finding>,
}

/// A part of a task's work. Neither includes what came in from the base.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    IntoParams,
    ToSchema,
)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct DiffQuery {
    /// Only what has changed since the work was last sent back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub since_review: bool,
    /// Only what this turn changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u32>,
}

impl DiffQuery {
    pub const SINCE_REVIEW: Self = Self { since_review: true, turn: None };

    pub fn is_whole(self) -> bool {
        self == Self::default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: String,
    /// `None` for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}
