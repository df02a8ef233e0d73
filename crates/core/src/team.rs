//! Tasks that direct tasks: who belongs to whom, and what an agent may ask of inspan.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{AskId, Course, Mode, NewTask, Origin, Task, TaskId, World};

/// The MCP server's name, as agents know it.
pub const MCP_SERVER: &str = "inspan";

/// What a task's agent has arranged, beyond its own work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Team {
    /// The children of whose end it has yet to be told.
    pub children: Vec<TaskId>,
    /// The newest of the others, each with its title and fate.
    pub former: Vec<(TaskId, String)>,
    /// How many tasks have been added below it. Only the top of a tree counts them.
    pub descendants: usize,
    pub notes: Arc<str>,
    pub intent: Intent,
    /// Whether a lead has been told that it stopped without finishing, waiting or asking.
    pub was_reminded: bool,
    /// Whether it is to start from work that its parent has yet to commit.
    pub awaits_commit: bool,
    /// When it sent each message of the last minute.
    pub sent: Vec<Timestamp>,
}

/// What the agent has said should follow its turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Intent {
    pub wake_at: Option<Timestamp>,
    pub refreshes: bool,
    /// It has been told that its context is nearly full.
    pub is_crowded: bool,
    pub finishes: bool,
    /// In place of its last words.
    pub summary: Option<String>,
}

/// The bounds that a person has set on delegation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TeamLimits {
    pub max_depth: usize,
    pub max_children: usize,
    pub max_descendants: usize,
    pub max_messages: usize,
}

/// All that an agent may do from inside its run, besides reading.
#[derive(Clone, Debug)]
pub enum Verb {
    Add {
        child: Box<NewTask>,
        awaits_commit: bool,
    },
    /// With no task named, it is a report to the parent.
    Send {
        to: Option<TaskId>,
        text: String,
        is_urgent: bool,
    },
    Ask(Enquiry),
    Answer {
        ask: AskId,
        choice: String,
        note: Option<String>,
    },
    Wait(Option<Duration>),
    Write(NoteEdit),
    Refresh,
    Finish {
        summary: Option<String>,
    },
}

/// A question for a person.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct Enquiry {
    pub question: String,
    pub choices: Vec<String>,
    /// One of the choices.
    pub recommendation: Option<String>,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct NoteEdit {
    pub notebook: Notebook,
    pub text: String,
    /// Adds the text at the end, where it would otherwise replace all.
    #[serde(default)]
    pub append: bool,
    /// Only if the notes still say this.
    pub was: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Notebook {
    Task(TaskId),
    /// The path of a main checkout.
    #[schema(value_type = String)]
    Repo(std::path::PathBuf),
}

impl Default for TeamLimits {
    fn default() -> Self {
        Self { max_depth: 3, max_children: 8, max_descendants: 100, max_messages: 20 }
    }
}

impl Task {
    pub fn is_lead(&self) -> bool {
        matches!(self.order.origin, Origin::Lead { .. })
    }

    pub fn answers_permissions(&self) -> bool {
        self.order.origin == Origin::Lead { answers_permissions: true }
    }

    /// Whether its base is its parent's branch.
    pub fn lands_on_parent(&self) -> bool {
        self.order.origin == Origin::Child && self.order.repos.iter().any(|it| it.trunk.is_some())
    }

    /// Whether its work step cannot end yet, whatever its agent has said.
    pub(crate) fn is_expecting(&self) -> bool {
        !self.team.children.is_empty()
            || self.team.intent.wake_at.is_some()
            || self.asks.iter().any(|ask| !ask.cause.holds_task())
    }

    /// The widest mode that it may give a child just now.
    pub fn mode_to_lend(&self) -> Mode {
        let own = self.turn().map_or(self.settings.mode, |it| it.mode);
        match self.may_write() {
            _ if self.is_lead() => self.settings.mode,
            true => own.min(self.settings.mode),
            false => Mode::ReadOnly,
        }
    }
}

impl World {
    /// The task that waits for this one, if it still does.
    pub fn parent(&self, task: &Task) -> Option<&Task> {
        let parent = self.tasks.get(&task.order.parent?)?;
        (!parent.is_final() && parent.dependants().any(|id| id == task.id)).then_some(parent)
    }

    /// Its parent, that one's, and so on up.
    pub fn ancestors<'a>(&'a self, task: &Task) -> impl Iterator<Item = &'a Task> + use<'a> {
        std::iter::successors(self.parent(task), |task| self.parent(task))
    }

    pub fn children<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        task.team.children.iter().filter_map(|id| self.tasks.get(id)).map(AsRef::as_ref)
    }

    /// The top of its tree.
    pub fn root(&self, task: &Task) -> TaskId {
        self.ancestors(task).last().map_or(task.id, |root| root.id)
    }

    pub(crate) fn paused_ancestor(&self, task: &Task) -> Option<&Task> {
        self.ancestors(task).find(|it| matches!(it.course, Course::Paused { .. }))
    }

    /// `wanted`, unless a task above it has since been given a narrower mode.
    pub fn mode_below_ancestors(&self, task: &Task, wanted: Mode) -> Mode {
        self.ancestors(task).map(|it| it.settings.mode).fold(wanted, Mode::min)
    }
}
