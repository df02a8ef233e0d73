//! What is brought over from another tool, and the record of each import.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{NewTask, RunRecord, Schedule, ScheduleId, Task, TaskId, Workspace, text, words};

/// Stands for the agent of an imported task, where its tool did not say which it was.
pub const UNKNOWN_AGENT: &str = "unknown";

words! {
    Tool {
        Dealer = "dealer",
        Agent007 = "007",
        Marver = "marver",
    }
}

impl Tool {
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
pub struct Provenance {
    pub tool: Tool,
    /// Its id there.
    pub id: String,
    /// What that tool called its agent.
    pub agent_name: Option<String>,
    pub issue_url: Option<String>,
    /// Its pull requests, as that tool knew them.
    pub pr_urls: Vec<String>,
    /// How many it has.
    pub artifacts: usize,
}

/// A plan, a result or any other record that a tool kept with a task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Artifact {
    pub kind: String,
    pub author: Option<String>,
    pub at: Option<Timestamp>,
    /// As the tool stored it, which is mostly JSON.
    pub content: String,
}

/// How far a task had come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    #[default]
    Unstarted,
    Working,
    Review,
    Failed,
    Done,
    Cancelled,
}

/// What a tool was waiting for a person to decide, besides a review or a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OpenDecision {
    /// The answer is for the agent.
    Question { text: String, detail: Option<String>, choices: Vec<String> },
    /// Something stands in the way.
    Obstacle { text: String, detail: Option<String> },
}

/// An event of another tool's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memory {
    pub at: Option<Timestamp>,
    pub kind: String,
    pub detail: String,
}

/// What has become of a task so far.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub stage: Stage,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    /// The agent's last words, or why it failed.
    pub summary: Option<String>,
    /// What people and reviewers have said that its agent must heed.
    pub notes: String,
    /// The one that its agent can go on with.
    pub conversation: Option<String>,
    /// They are given their ids.
    pub attempts: Vec<RunRecord>,
    pub events: Vec<Memory>,
    pub artifacts: Vec<Artifact>,
    pub decisions: Vec<OpenDecision>,
}

/// A task on its way in.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub task: NewTask,
    pub workspace: Option<Workspace>,
    pub history: History,
}

/// All that one import adds.
#[derive(Clone, Debug)]
pub struct Shipment {
    pub import: Import,
    pub arrivals: Vec<Arrival>,
    pub schedules: Vec<Schedule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImportCounts {
    pub tasks: usize,
    /// Of the tasks.
    pub unfinished: usize,
    pub attempts: usize,
    pub events: usize,
    pub artifacts: usize,
    pub asks: usize,
    pub schedules: usize,
}

/// The record of an import, which keeps it from being repeated and lets it be undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Import {
    pub id: u32,
    pub tool: Tool,
    pub source: PathBuf,
    /// Names each record of the tool's that it took.
    pub keys: BTreeSet<String>,
    /// Of what was read. The store takes the import only if it then holds as much.
    pub counts: ImportCounts,
    /// The records that an earlier import had taken.
    pub already: usize,
    pub warnings: Vec<String>,
    pub backup: Option<PathBuf>,
    pub tasks: Vec<TaskId>,
    pub schedules: Vec<ScheduleId>,
}

/// How an imported task differs from any other, until a person takes it up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Newcomer {
    /// No agent starts for it before it is resumed.
    pub is_dormant: bool,
    /// Nothing about it has changed since its import.
    pub is_untouched: bool,
}

impl Task {
    /// Whether its branch, and perhaps its worktree, were made by another tool.
    pub fn has_imported_work(&self) -> bool {
        self.order.imported.is_some() && !self.order.origin.is_by_agent()
    }

    /// Whether it was imported, and nothing has run for it since.
    pub fn is_newly_imported(&self) -> bool {
        self.order.imported.is_some() && self.runs.iter().all(|run| run.imported.is_some())
    }
}

impl Stage {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl ImportCounts {
    pub fn of<'a>(histories: impl IntoIterator<Item = &'a History>, schedules: usize) -> Self {
        let mut counts = Self { schedules, ..Self::default() };
        for history in histories {
            counts.tasks += 1;
            counts.attempts += history.attempts.len();
            counts.events += history.events.len();
            counts.artifacts += history.artifacts.len();
            if !history.stage.is_final() {
                let has_verdict = matches!(history.stage, Stage::Review | Stage::Failed);
                counts.unfinished += 1;
                counts.asks += history.decisions.len() + usize::from(has_verdict);
            }
        }
        counts
    }
}

impl fmt::Display for ImportCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({} unfinished)", text::count(self.tasks, "task"), self.unfinished)?;
        let others = [
            (self.attempts, "attempt"),
            (self.events, "event"),
            (self.artifacts, "artifact"),
            (self.asks, "ask"),
            (self.schedules, "schedule"),
        ];
        let mut others = others.into_iter().filter(|(count, _)| *count > 0);
        others.try_for_each(|(count, noun)| write!(f, ", {}", text::count(count, noun)))
    }
}
