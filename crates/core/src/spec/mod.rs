//! What a person asked for when they added a task.

mod settings;

pub use self::settings::*;

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::flow::Flow;
use crate::forge::Issue;
use crate::id::{CommitId, RandomId, ScheduleId, TaskId};
use crate::landing::BaseBranchUpdate;
use crate::string_enum::word_enum;
use crate::text;

#[derive(Clone, Debug)]
pub struct NewTask {
    pub spec: TaskSpec,
    pub settings: TaskSettings,
    pub flow: Arc<Flow>,
    pub token: RandomId,
    pub environment: RandomId,
    pub paused: bool,
}

/// A task as it was added or last edited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSpec {
    pub prompt: String,
    pub title: String,
    pub repos: Vec<TaskRepo>,
    /// The directory that the task was added in, from the top of its one repository.
    pub subdirectory: Option<PathBuf>,
    pub branch: Option<String>,
    pub flags: Flags,
    pub after: Vec<TaskId>,
    pub labels: Vec<String>,
    pub priority: i32,
    pub key: Option<String>,
    /// The paths of inspan's own copies of the attached files.
    pub attachments: Vec<PathBuf>,
    pub origin: TaskOrigin,
    /// What must hold of the finished work.
    pub criteria: Vec<String>,
    /// What only a person can confirm about the work.
    pub verify: Vec<String>,
    pub stack_on: Option<TaskId>,
    pub not_before: Option<Timestamp>,
    pub parent: Option<TaskId>,
    pub schedule: Option<ScheduleId>,
    pub issue: Option<Issue>,
    /// The open issues that block the task's issue, and have no task to come after.
    pub blockers: Vec<Issue>,
    pub imported: Option<Box<ImportSource>>,
    pub follows: Option<FollowUp>,
}

/// The finished task that a task follows up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FollowUp {
    pub task: TaskId,
    /// What the agent is told about that task.
    pub context: String,
}

impl TaskSpec {
    /// A conversation's first message. A `command` agent gets the prompt exactly, and finds the
    /// attachments through its environment.
    pub fn opening(&self, prompt: &str, lists_files: bool) -> String {
        let mut message = prompt.to_owned();
        if !lists_files {
            return message;
        }
        if let Some(earlier) = &self.follows {
            message += &format!("\n\n{}", earlier.context);
        }
        if let Some(dir) = &self.subdirectory {
            message += &format!(
                "\n\nThe task was added in the directory {}, so paths in it may start there. You \
                 start at the top of the repository.",
                dir.display()
            );
        }
        if !self.attachments.is_empty() {
            let files = self.attachments.iter().map(|path| path.display().to_string());
            message += &format!("\n\nAttached files:\n{}", text::bullets(files));
        }
        message
    }

    /// Whether two tasks work on the same branches of the same repositories.
    pub fn has_same_bases(&self, other: &Self) -> bool {
        let base = |source: &TaskRepo| TaskRepo { added_from: None, ..source.clone() };
        self.repos.iter().map(base).eq(other.repos.iter().map(base))
    }

    pub fn shares_a_repo_with(&self, other: &Self) -> bool {
        self.repos.iter().any(|own| other.repos.iter().any(|source| own.git_dir == source.git_dir))
    }

    /// The tasks that this one comes after or is stacked on.
    pub fn awaited(&self) -> impl Iterator<Item = TaskId> {
        self.after.iter().copied().chain(self.stack_on)
    }
}

/// A repository that a task works on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskRepo {
    /// The user's main checkout. It names the repository in config and grants.
    pub path: PathBuf,
    /// The git directory that all its worktrees share.
    pub git_dir: PathBuf,
    pub base: String,
    /// If `base` is an agent's branch: the branch that the config and the flows are read from.
    pub trunk: Option<String>,
    /// Set if the trunk is a branch of this remote, and not a local one.
    pub remote: Option<String>,
    /// The remote of the fork that the task's branch is pushed to, in place of `remote`.
    pub push_remote: Option<String>,
    /// The git directory of the linked worktree that the task was added from.
    pub added_from: Option<PathBuf>,
}

impl TaskRepo {
    /// The remote that the base is fetched from.
    pub fn fetched_from(&self) -> Option<&str> {
        if self.trunk.is_none() { self.remote.as_deref() } else { None }
    }

    pub fn trunk(&self) -> &str {
        self.trunk.as_deref().unwrap_or(&self.base)
    }
}

/// Where a task's first changes come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskOrigin {
    #[default]
    Prompt,
    /// A person's own conversation with the agent, which the prompt opens if there is one.
    Chat { has_prompt: bool },
    /// One try at its parent's fork.
    Attempt,
    /// A manager, which gives its work to children. They inherit its flags.
    Lead { answers_permissions: bool },
    /// Added by its parent's agent.
    Child,
    /// Undoing these landings, one entry for each repository.
    Revert { task: TaskId, landings: Vec<Option<BaseBranchUpdate>> },
    /// A branch that no task owned, inspan's or another tool's, and its worktree if it still had one.
    #[serde(rename = "adopted")]
    FoundBranch { head: CommitId, worktree: Option<PathBuf> },
    /// Another tool's branch and worktree, which the task has had since its import.
    #[serde(rename = "inherited")]
    ImportedWorkspace,
}

impl TaskOrigin {
    /// Whether an agent makes the first changes, from a prompt.
    pub fn is_by_agent(&self) -> bool {
        matches!(self, Self::Prompt | Self::Attempt | Self::Lead { .. } | Self::Child)
    }

    /// Whether the task's branch existed before the task.
    pub fn has_found_work(&self) -> bool {
        matches!(self, Self::FoundBranch { .. } | Self::ImportedWorkspace)
    }
}

word_enum! {
    ImportTool {
        Dealer = "dealer",
        Agent007 = "007",
        Marver = "marver",
    }
}

impl ImportTool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dealer => "agent-dealer",
            Self::Agent007 => "Agent 007",
            Self::Marver => "marver",
        }
    }
}

/// What a task was in the tool that it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImportSource {
    pub tool: ImportTool,
    /// The task's id in that tool.
    pub id: String,
    /// What that tool called its agent.
    pub agent_name: Option<String>,
    pub issue_url: Option<String>,
    /// Its pull requests, as that tool knew them.
    pub pr_urls: Vec<String>,
    /// How many artifacts the task has.
    pub artifacts: usize,
}
