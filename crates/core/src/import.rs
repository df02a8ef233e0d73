//! What is imported from another tool, and the record of each import.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::{ScheduleId, TaskId};
use crate::run::RunRecord;
use crate::schedule::Schedule;
use crate::spec::{ImportTool, NewTask};
use crate::text;
use crate::workspace::Workspace;

/// The agent of an imported task whose tool did not record which agent it was.
pub const UNKNOWN_AGENT: &str = "unknown";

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
pub enum ImportedTaskStatus {
    #[default]
    Unstarted,
    Working,
    Review,
    Failed,
    Done,
    Cancelled,
}

impl ImportedTaskStatus {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

/// What a tool was waiting for a person to decide, besides a review or a failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ImportedAsk {
    /// The answer is for the agent.
    Question { text: String, detail: Option<String>, choices: Vec<String> },
    /// Something blocks the task.
    Obstacle { text: String, detail: Option<String> },
}

/// An event from the other tool's history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImportedEvent {
    pub at: Option<Timestamp>,
    pub kind: String,
    pub detail: String,
}

/// What happened to a task in the other tool.
#[derive(Clone, Debug, Default)]
pub struct ImportedHistory {
    pub stage: ImportedTaskStatus,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    /// The agent's last message, or why the task failed.
    pub summary: Option<String>,
    /// Comments from people and reviewers that the agent must take into account.
    pub notes: String,
    /// The conversation that the agent can resume.
    pub conversation: Option<String>,
    /// The planner assigns their ids.
    pub attempts: Vec<RunRecord>,
    pub events: Vec<ImportedEvent>,
    pub artifacts: Vec<Artifact>,
    pub decisions: Vec<ImportedAsk>,
}

/// A task that is being imported.
#[derive(Clone, Debug)]
pub struct ImportedTask {
    pub task: NewTask,
    pub workspace: Option<Workspace>,
    pub history: ImportedHistory,
}

/// All that one import adds.
#[derive(Clone, Debug)]
pub struct ImportBatch {
    pub import: ImportRecord,
    pub imported_tasks: Vec<ImportedTask>,
    pub schedules: Vec<Schedule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ImportCounts {
    pub tasks: usize,
    /// How many of the tasks are not finished.
    pub unfinished: usize,
    pub attempts: usize,
    pub events: usize,
    pub artifacts: usize,
    pub asks: usize,
    pub schedules: usize,
}

impl ImportCounts {
    pub fn of<'a>(
        histories: impl IntoIterator<Item = &'a ImportedHistory>,
        schedules: usize,
    ) -> Self {
        let mut counts = Self { schedules, ..Self::default() };
        for history in histories {
            counts.tasks += 1;
            counts.attempts += history.attempts.len();
            counts.events += history.events.len();
            counts.artifacts += history.artifacts.len();
            if !history.stage.is_final() {
                let has_verdict = matches!(
                    history.stage,
                    ImportedTaskStatus::Review | ImportedTaskStatus::Failed
                );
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

/// The record of an import, which keeps it from being repeated and lets it be undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImportRecord {
    pub id: u32,
    pub tool: ImportTool,
    pub source: PathBuf,
    /// Identifies each record that was imported from the tool.
    pub keys: BTreeSet<String>,
    /// What was read. The store accepts the import only if it then holds exactly as much.
    pub counts: ImportCounts,
    /// How many records an earlier import had already taken.
    pub already: usize,
    pub warnings: Vec<String>,
    pub backup: Option<PathBuf>,
    pub tasks: Vec<TaskId>,
    pub schedules: Vec<ScheduleId>,
}
