//! Tasks and asks as front ends see them. What is unknown is `null`.

use std::path::PathBuf;

use inspan_core::{AskId, AskKind, CommitId, Landing, Mode, Receipt, RunId, State, TaskId, Usage};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A task in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRow {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub step: Option<String>,
    pub reason: Option<String>,
    /// What to type, if typing helps.
    pub remedy: Option<String>,
    /// When the state or its reason last changed.
    pub since: Timestamp,
    pub parent: Option<TaskId>,
    pub agent: String,
    pub flow: String,
    pub labels: Vec<String>,
    pub priority: i32,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub repos: Vec<RepoView>,
    pub usage: UsageView,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskView {
    #[serde(flatten)]
    pub row: TaskRow,
    pub prompt: String,
    pub workspace: Option<PathBuf>,
    pub summary: Option<String>,
    pub asks: Vec<AskView>,
    pub runs: Vec<RunView>,
    pub model: Option<String>,
    /// After the ceiling. `None` for an agent that has no modes.
    pub mode: Option<Mode>,
    pub check: Option<String>,
    pub land: Landing,
    pub auto_land: bool,
    pub budget_usd: Option<f64>,
    pub token_budget: Option<u64>,
    pub time_limit_seconds: Option<f64>,
    pub sandbox: bool,
    /// Whether a person has its conversation.
    pub in_hand: bool,
    pub after: Vec<TaskId>,
    pub key: Option<String>,
    pub attachments: Vec<PathBuf>,
    pub port: Option<u16>,
    /// The newest messages from people.
    pub messages: Vec<Receipt>,
    /// Why cleaning or restoring the workspace stopped.
    pub workspace_error: Option<String>,
    /// It is final, its processes are dead, and no cleaning is under way.
    pub settled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RepoView {
    pub path: PathBuf,
    pub base: String,
    pub branch: Option<String>,
    pub worktree: Option<PathBuf>,
    pub head: Option<CommitId>,
    pub landed_commit: Option<CommitId>,
    pub pr_url: Option<String>,
    pub saved_ref: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunView {
    pub id: RunId,
    pub step: String,
    pub live: bool,
    pub agent: Option<String>,
    /// Whether it has a terminal to attach to.
    pub terminal: bool,
    pub host_pid: Option<u32>,
    pub pid: Option<u32>,
    pub socket: Option<PathBuf>,
    pub conversation: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageView {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskView {
    pub id: AskId,
    pub task: TaskId,
    /// The task's.
    pub title: String,
    pub kind: AskKind,
    pub question: String,
    pub detail: Option<String>,
    pub choices: Vec<String>,
    pub remedy: String,
    pub opened_at: Timestamp,
}

impl From<Usage> for UsageView {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage.cost_usd(),
        }
    }
}
