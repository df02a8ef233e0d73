//! Adding tasks, and acting on those that exist.

use std::path::PathBuf;

use inspan_core::delegation::{AgentQuestion, NoteEdit};
use inspan_core::permission_grant::Grant;
use inspan_core::spec::Flags;
use inspan_core::{AskId, Environment, MessageId, TaskId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::view::TaskView;

/// A new task, or the changes to one. What is left out has its default, or stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TaskRequest {
    pub prompt: Option<String>,
    /// A URL, `#12` or `ENG-123`. A prompt is then appended to the issue's text.
    pub issue: Option<String>,
    pub title: Option<String>,
    /// Absolute paths, each anywhere in a checkout.
    #[schema(value_type = Vec<String>)]
    pub repos: Vec<PathBuf>,
    /// One for all repositories, or one for each.
    pub bases: Vec<String>,
    pub branch: Option<String>,
    pub flow: Option<String>,
    pub flags: Flags,
    pub criteria: Vec<String>,
    /// What only a person can confirm about the work.
    pub verify: Vec<String>,
    pub after: Vec<TaskId>,
    pub stack_on: Option<TaskId>,
    /// A finished task whose conversation, repositories and flags this one continues with.
    pub follow_up: Option<TaskId>,
    pub not_before: Option<Timestamp>,
    pub labels: Vec<String>,
    pub priority: Option<i32>,
    pub key: Option<String>,
    #[schema(value_type = Vec<String>)]
    pub attachments: Vec<PathBuf>,
    /// The names of attachments to remove, in an edit.
    pub detach: Vec<String>,
    pub paused: bool,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub environment: Option<Environment>,
}

impl TaskRequest {
    /// Fills unset fields from `shared`. Labels, criteria, attachments and dependencies are
    /// combined.
    pub fn over(self, shared: &Self) -> Self {
        let mut shared = shared.clone();
        shared.flags.overlay(self.flags);
        Self {
            repos: if self.repos.is_empty() { shared.repos } else { self.repos },
            bases: if self.bases.is_empty() { shared.bases } else { self.bases },
            flow: self.flow.or(shared.flow),
            flags: shared.flags,
            criteria: [shared.criteria, self.criteria].concat(),
            verify: [shared.verify, self.verify].concat(),
            after: [shared.after, self.after].concat(),
            stack_on: self.stack_on.or(shared.stack_on),
            not_before: self.not_before.or(shared.not_before),
            labels: [shared.labels, self.labels].concat(),
            priority: self.priority.or(shared.priority),
            attachments: [shared.attachments, self.attachments].concat(),
            paused: self.paused || shared.paused,
            ..self
        }
    }
}

/// A lead's goal, and the settings of the tasks that it will add.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LeadRequest {
    pub task: TaskRequest,
    #[serde(default)]
    pub answers_permissions: bool,
}

/// What to do to tasks that exist. It is done to all of them, or to none.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Answer {
        ask: AskId,
        choice: String,
        note: Option<String>,
    },
    Approve {
        tasks: Vec<TaskId>,
        commit: Option<String>,
        /// Confirms each thing that was to be verified and is not waived.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        confirm: bool,
        /// The things that were not verified, numbered from 1.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        waive: Vec<usize>,
        /// Replaces the message of the commit.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
    },
    /// Closes a finding.
    Resolve {
        task: TaskId,
        finding: u32,
        #[serde(default)]
        reason: String,
    },
    /// Puts the files back at the end of a turn. With no turn, undoes the last rewind.
    Rewind {
        task: TaskId,
        turn: Option<u32>,
        note: Option<String>,
    },
    /// With a note, comments on lines, or both.
    Reject {
        task: TaskId,
        #[serde(default)]
        note: String,
        #[serde(default)]
        comments: Vec<Comment>,
        commit: Option<String>,
    },
    Send {
        task: TaskId,
        text: String,
        /// A person's message always steers the turn. An agent's does so only with this.
        #[serde(default)]
        urgent: bool,
    },
    Notes(NoteEdit),
    /// This and the next four are for an agent, from inside its run.
    Report {
        text: String,
        #[serde(default)]
        urgent: bool,
    },
    Ask(AgentQuestion),
    Wait {
        seconds: Option<u64>,
    },
    Refresh {
        notes: Option<String>,
    },
    Finish {
        summary: Option<String>,
    },
    Pause {
        tasks: Vec<TaskId>,
    },
    Resume {
        tasks: Vec<TaskId>,
    },
    PauseAll,
    ResumeAll,
    Cancel {
        tasks: Vec<TaskId>,
    },
    Retry {
        tasks: Vec<TaskId>,
        fresh: bool,
        #[schema(value_type = Option<BTreeMap<String, String>>)]
        environment: Option<Environment>,
    },
    Recheck {
        tasks: Vec<TaskId>,
    },
    Takeover {
        task: TaskId,
    },
    /// Puts a draft before another, by lowering priorities.
    Move {
        task: TaskId,
        before: TaskId,
    },
    Clean {
        tasks: Vec<TaskId>,
    },
    Restore {
        task: TaskId,
        #[schema(value_type = Option<BTreeMap<String, String>>)]
        environment: Option<Environment>,
    },
    Grant {
        grants: Vec<Grant>,
    },
    Revoke {
        grants: Vec<Grant>,
    },
}

/// A person's review comment on a file or line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Comment {
    /// The path as it appears in the task's diff.
    pub file: String,
    /// `null` for the whole file.
    pub line: Option<u32>,
    /// The last line, if it is about several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u32>,
    /// Whether the diff removes the line. `line` is then its number in the base.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
    pub text: String,
}

/// The tasks that a request changed, in their new state.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Acted)]
pub struct ActionResult {
    pub tasks: Vec<TaskView>,
    pub message: Option<MessageId>,
    #[serde(default)]
    pub warnings: Vec<String>,
}
