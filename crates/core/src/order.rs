//! What a person asked for, and the settings that follow from it.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::sandbox::Switch;
use crate::{
    Budget, CommitId, Grant, Issue, MergeMethod, Move, Provenance, PullTerms, ScheduleId, TaskId,
    words,
};

words! {
    /// What an agent may do unasked, from least to most.
    Mode {
        ReadOnly = "read-only",
        Ask = "ask",
        Edit = "edit",
        Auto = "auto",
        Bypass = "bypass",
    }
}

words! {
    /// How checked work joins its base.
    Landing {
        Squash = "squash",
        Merge = "merge",
        Rebase = "rebase",
        Pr = "pr",
        None = "none",
    }
}

/// A task as it was added or last edited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Order {
    pub prompt: String,
    pub title: String,
    pub repos: Vec<Source>,
    /// The directory that it was added in, from the top of its one repository.
    pub subdirectory: Option<PathBuf>,
    pub branch: Option<String>,
    pub flags: Flags,
    pub after: Vec<TaskId>,
    pub labels: Vec<String>,
    pub priority: i32,
    pub key: Option<String>,
    /// inspan's own copies.
    pub attachments: Vec<PathBuf>,
    pub origin: Origin,
    /// What must hold of the finished work.
    #[serde(default)]
    pub criteria: Vec<String>,
    pub stack_on: Option<TaskId>,
    pub not_before: Option<Timestamp>,
    pub parent: Option<TaskId>,
    pub schedule: Option<ScheduleId>,
    pub issue: Option<Issue>,
    /// The open issues that block its own, and have no task to come after.
    #[serde(default)]
    pub blockers: Vec<Issue>,
    pub imported: Option<Provenance>,
}

/// A repository that a task works on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The user's main checkout. It names the repository in config and grants.
    pub path: PathBuf,
    /// The git directory that all its worktrees share.
    pub git_dir: PathBuf,
    pub base: String,
    /// If `base` is an agent's branch: the branch that says what the config and the flows are.
    pub trunk: Option<String>,
    /// If that branch, or else `base`, is a remote's and not the user's own.
    pub remote: Option<String>,
    /// The git directory of the linked worktree that the task was added from.
    #[serde(default)]
    pub added_from: Option<PathBuf>,
}

/// Where a task's first changes come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    Prompt,
    /// A person's own conversation with the agent, which the prompt opens if there is one.
    Chat { has_prompt: bool },
    /// One try at its parent's fork.
    Attempt,
    /// A manager, which gives its work to children. The order's flags are theirs to inherit.
    Lead { answers_permissions: bool },
    /// Added by its parent's agent.
    Child,
    /// Undoing these landings, one entry for each repository.
    Revert { task: TaskId, landings: Vec<Option<Move>> },
    /// A branch that no task owned, inspan's or another tool's, and its worktree if it still had one.
    #[serde(rename = "adopted")]
    FoundBranch { head: CommitId, worktree: Option<PathBuf> },
    /// Another tool's branch, of a task that has had its workspace since its import.
    #[serde(rename = "inherited")]
    ImportedWorkspace,
}

impl Origin {
    /// Whether its branch was there before the task.
    pub fn has_found_work(&self) -> bool {
        matches!(self, Self::FoundBranch { .. } | Self::ImportedWorkspace)
    }
}

/// The settings given on the command line, which beat every config file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Flags {
    pub agent: Option<String>,
    pub reviewer: Option<String>,
    pub flow: Option<String>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
    pub check: Option<CheckFlag>,
    pub auto_land: Option<bool>,
    pub land: Option<Landing>,
    pub draft: Option<bool>,
    pub merge: Option<MergeMethod>,
    /// A pool's name, or `local`.
    pub on: Option<String>,
    pub sandbox: Option<bool>,
    pub budget: Budget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckFlag {
    Command(String),
    NoCheck,
    /// Takes back an earlier flag, so that the config decides. It is never stored.
    Usual,
}

/// Flags and config files, resolved for one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub agent: String,
    /// Reviews and judges where the flow names nobody. Without one, `agent` does.
    pub reviewer: Option<String>,
    pub model: Option<String>,
    /// Before the ceiling, which applies afresh at each start.
    pub mode: Mode,
    pub allow: Vec<String>,
    pub checks: Vec<Script>,
    pub setup: Vec<Script>,
    pub teardown: Vec<Script>,
    /// Patterns of ignored files to copy, for each repository.
    pub copy: Vec<Vec<String>>,
    pub auto_land: bool,
    pub land: Landing,
    #[serde(default)]
    pub pull: PullTerms,
    pub branch_template: Option<String>,
    pub check_rounds: u32,
    #[serde(default = "Settings::usual_rounds")]
    pub review_rounds: u32,
    /// For the commands of a flow's own check steps.
    #[serde(default = "Settings::usual_check_timeout")]
    pub check_timeout: Duration,
    pub crash_retries: u32,
    pub budget: Budget,
    pub sandbox: Switch,
    /// Where its runs are, if not on this machine.
    pub pool: Option<String>,
    /// The commands above that came from a repository, and so run only once trusted.
    pub needs: Vec<Grant>,
}

/// A shell command that inspan runs in a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Script {
    pub command: String,
    /// The repository in whose worktree it runs; otherwise it runs where the agent does.
    pub repo: Option<usize>,
    pub timeout: Duration,
    /// Whether inspan wrote it, from the repository's manifests.
    #[serde(default)]
    pub is_detected: bool,
}

impl Source {
    /// The remote whose branch its base is.
    pub fn fetched_from(&self) -> Option<&str> {
        self.remote.as_deref().filter(|_| self.trunk.is_none())
    }

    pub fn trunk(&self) -> &str {
        self.trunk.as_deref().unwrap_or(&self.base)
    }
}

impl Origin {
    /// Whether an agent makes the first changes, from a prompt.
    pub fn is_by_agent(&self) -> bool {
        matches!(self, Self::Prompt | Self::Attempt | Self::Lead { .. } | Self::Child)
    }
}

impl Order {
    /// A conversation's first message. A `command` agent gets the prompt exactly, and finds the
    /// attachments through its environment.
    pub fn opening(&self, prompt: &str, lists_files: bool) -> String {
        let mut message = prompt.to_owned();
        if !lists_files {
            return message;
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
            message += &format!("\n\nAttached files:\n{}", crate::text::bullets(files));
        }
        message
    }

    /// Whether they work on the same branches of the same repositories.
    pub fn has_same_bases(&self, other: &Self) -> bool {
        let base = |source: &Source| Source { added_from: None, ..source.clone() };
        self.repos.iter().map(base).eq(other.repos.iter().map(base))
    }

    pub fn shares_a_repo_with(&self, other: &Self) -> bool {
        self.repos.iter().any(|own| other.repos.iter().any(|source| own.git_dir == source.git_dir))
    }

    /// The tasks that must get somewhere before this one can.
    pub fn awaited(&self) -> impl Iterator<Item = TaskId> {
        self.after.iter().copied().chain(self.stack_on)
    }
}

impl Flags {
    /// Whether a task with these checks could land with no approval.
    pub fn has_evidence(&self, checks: &[Script]) -> bool {
        !checks.is_empty() || self.check == Some(CheckFlag::NoCheck)
    }

    /// Takes on every flag that `newer` gives.
    pub fn overlay(&mut self, newer: Self) {
        let older = std::mem::take(self);
        *self = Self {
            agent: newer.agent.or(older.agent),
            reviewer: newer.reviewer.or(older.reviewer),
            flow: newer.flow.or(older.flow),
            model: newer.model.or(older.model),
            mode: newer.mode.or(older.mode),
            allow: if newer.allow.is_empty() { older.allow } else { newer.allow },
            check: newer.check.or(older.check).filter(|it| *it != CheckFlag::Usual),
            auto_land: newer.auto_land.or(older.auto_land),
            land: newer.land.or(older.land),
            draft: newer.draft.or(older.draft),
            merge: newer.merge.or(older.merge),
            on: newer.on.or(older.on),
            sandbox: newer.sandbox.or(older.sandbox),
            budget: newer.budget.or(older.budget),
        };
    }
}

impl Settings {
    pub const fn usual_rounds() -> u32 {
        3
    }

    pub const fn usual_check_timeout() -> Duration {
        Duration::from_secs(30 * 60)
    }

    /// The setup scripts on one line, or `None` if there are none.
    pub fn setup_line(&self) -> Option<String> {
        let describe = |script: &Script| {
            let origin = if script.is_detected { " (detected)" } else { "" };
            format!("{}{origin}", script.summary())
        };
        let scripts: Vec<String> = self.setup.iter().map(describe).collect();
        (!scripts.is_empty()).then(|| scripts.join("; "))
    }

    /// The checks on one line, or `None` if there are none.
    pub fn check_line(&self) -> Option<String> {
        let commands: Vec<&str> = self.checks.iter().map(|check| check.command.as_str()).collect();
        (!commands.is_empty()).then(|| commands.join("; "))
    }
}
