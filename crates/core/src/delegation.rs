//! The state of tasks that add and direct other tasks.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::UserError;
use crate::id::{ScheduleId, TaskId};
use crate::input_limits;

/// A task's children and notes, and its agent's calls to inspan.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DelegationState {
    /// The children whose end has not been reported to the task.
    pub children: Vec<TaskId>,
    /// The most recent former children, each with its title and how it ended.
    pub former: Vec<(TaskId, String)>,
    /// How many tasks have been added below this one. Only the root of a tree counts them.
    pub descendants: usize,
    pub notes: Arc<str>,
    pub intent: AfterTurnRequests,
    /// Whether a lead has been told that it stopped without finishing, waiting or asking.
    pub was_reminded: bool,
    /// Whether the task starts from work that its parent has not committed yet.
    pub awaits_commit: bool,
    /// When the agent sent each message of the last minute.
    pub sent: Vec<Timestamp>,
}

impl DelegationState {
    /// The agent has added a task, asked or chosen to wait, so it is neither finished nor idle.
    pub(crate) fn keep_going(&mut self) {
        self.intent.finishes = false;
        self.was_reminded = false;
    }
}

/// What the agent has said should follow its turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AfterTurnRequests {
    pub wake_at: Option<Timestamp>,
    pub refreshes: bool,
    /// The agent has been told that its context is nearly full.
    pub is_context_full: bool,
    pub finishes: bool,
    /// Replaces the agent's last message as the task's summary.
    pub summary: Option<String>,
}

/// The bounds that a person has set on delegation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DelegationLimits {
    pub max_depth: usize,
    pub max_children: usize,
    pub max_descendants: usize,
    pub max_messages: usize,
}

impl Default for DelegationLimits {
    fn default() -> Self {
        Self { max_depth: 3, max_children: 8, max_descendants: 100, max_messages: 20 }
    }
}

/// A question for a person.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct AgentQuestion {
    pub question: String,
    pub choices: Vec<String>,
    /// One of the choices.
    pub recommendation: Option<String>,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NoteEdit {
    pub notebook: NotesOwner,
    pub text: String,
    /// Adds the text at the end, where it would otherwise replace all.
    #[serde(default)]
    pub append: bool,
    /// The edit is refused unless the notes still say this.
    pub was: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NotesOwner {
    Task(TaskId),
    /// The path of a main checkout.
    #[schema(value_type = String)]
    Repo(std::path::PathBuf),
    /// The memory of the goal that this schedule has.
    Goal(ScheduleId),
}

impl NoteEdit {
    pub(crate) fn apply(&self, notes: &str) -> Result<Arc<str>, UserError> {
        if self.was.as_ref().is_some_and(|was| was != notes) {
            let message = "the notes have changed since they were read";
            return Err(UserError::conflict(message, "read them again, and repeat the edit"));
        }
        let kept = if self.append { notes } else { "" };
        let notes = format!("{kept}\n{}", self.text.replace("\r\n", "\n"));
        match notes.trim_start_matches('\n').trim_end() {
            notes if notes.len() <= input_limits::NOTES_BYTES => Ok(notes.into()),
            _ => Err(UserError::bad_input(
                "the notes would be over the limit of 32 KiB",
                "keep only what still matters; a person can prune a repository's with `inspan notes --repo --edit`",
            )),
        }
    }
}
