//! Requests to the daemon, and the answers that are not views of a task.

use std::collections::BTreeMap;
use std::path::PathBuf;

use inspan_core::{
    AskId, CommitId, Enquiry, Environment, Event, Flags, Grant, Happening, IssueFilter, MessageId,
    NoteEdit, Refusal, RunId, ScheduleId, State, TaskId,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::host::Entry;
use crate::view::{ScheduleView, TaskView, UsageView};

/// On a request: a repeat with the same value gets the first one's answer, and does nothing.
pub const REQUEST_ID: &str = "idempotency-key";
/// On a request: the client's version. On a response: the daemon's.
pub const VERSION: &str = "inspan-version";
/// On a response, while the user's config has a fault.
pub const CONFIG_BROKEN: &str = "inspan-config-broken";
/// The status with which a daemon turns away a newer client, having done nothing.
pub const OUTDATED: u16 = 426;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Refusal,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DaemonStatus {
    pub pid: u32,
    pub version: String,
    pub started_at: Timestamp,
    #[schema(value_type = String)]
    pub home: PathBuf,
    #[schema(value_type = String)]
    pub socket: PathBuf,
    #[schema(value_type = String)]
    pub log: PathBuf,
    pub open_tasks: usize,
    pub live_runs: usize,
    /// Those of them whose hosts it is connected to.
    #[serde(default)]
    pub followed_runs: usize,
    /// Those that are ready.
    #[serde(default)]
    pub spare_workspaces: usize,
    pub config_error: Option<Refusal>,
    /// Why changes cannot be stored just now.
    pub store_error: Option<Refusal>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Shutdown {
    /// Stop every run first.
    pub all: bool,
}

/// A new task, or the changes to one. What is left out has its default, or stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TaskRequest {
    pub prompt: Option<String>,
    /// A URL, `#12` or `ENG-123`. A prompt is then added to the issue's words.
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
    pub after: Vec<TaskId>,
    pub stack_on: Option<TaskId>,
    pub not_before: Option<Timestamp>,
    pub labels: Vec<String>,
    pub priority: Option<i32>,
    pub key: Option<String>,
    #[schema(value_type = Vec<String>)]
    pub attachments: Vec<PathBuf>,
    pub paused: bool,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub environment: Option<Environment>,
}

/// A lead's goal, and the settings of the tasks that it will add.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LeadRequest {
    pub task: TaskRequest,
    #[serde(default)]
    pub answers_permissions: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Notes {
    pub text: String,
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
    Ask(Enquiry),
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
    /// Puts a draft before another, by raising priorities.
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

/// A person's finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Comment {
    /// As the task's diff names it.
    pub file: String,
    pub line: Option<u32>,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScheduleRequest {
    pub cron: String,
    /// An IANA name. Without one, the rule is read in the daemon's zone.
    pub zone: Option<String>,
    /// Makes it a watch, whose tasks have their prompts from issues.
    pub filter: Option<IssueFilter>,
    pub task: TaskRequest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleVerb {
    Pause,
    Resume,
    Run,
    Remove,
}

/// A schedule as it is after a request, unless that removed it, and the task that `run` added.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Scheduled {
    pub schedule: Option<ScheduleView>,
    pub task: Option<TaskView>,
    pub warnings: Vec<String>,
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

/// The tasks that a request concerned, as they are after it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Acted {
    pub tasks: Vec<TaskView>,
    pub message: Option<MessageId>,
    #[serde(default)]
    pub warnings: Vec<String>,
}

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
pub struct TasksQuery {
    tasks: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct EventsQuery {
    pub after: u64,
    pub task: Option<TaskId>,
    pub follow: bool,
}

/// Where a log is to go on from: after this event, and this entry of the run then under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    pub event: u64,
    pub entry: u64,
    /// From the start, about this many bytes from the end instead.
    pub tail: Option<u64>,
    /// Only this run's entries.
    pub run: Option<RunId>,
    pub follow: bool,
}

/// A task's log: its events, with the journal of each run between that run's start and end.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "source", rename_all = "snake_case")]
pub enum LogItem {
    Task(Event),
    Run {
        run: RunId,
        #[serde(flatten)]
        entry: Entry,
    },
    Delta {
        run: RunId,
        text: String,
    },
    /// Comes first, if `tail` has left anything out.
    Skipped,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub id: TaskId,
    /// The commits that are shown; none while work that is not committed is shown as well.
    pub heads: Vec<CommitId>,
    pub files: Vec<FileChange>,
    pub diff: String,
    pub truncated: bool,
    /// Whether it lacks what a run is doing on a worker, which could not be read.
    #[serde(default)]
    pub behind: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: String,
    /// `None` for a binary file.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

/// What cleaning one task removes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Cleaning {
    pub id: TaskId,
    /// `None` if it never had one, and only its environment is forgotten.
    #[schema(value_type = Option<String>)]
    pub workspace: Option<PathBuf>,
    /// `None` if the branch is kept.
    pub branch: Option<String>,
    /// These are not saved.
    pub ignored: Vec<String>,
    /// The refs that hold the rest, once it is saved.
    pub saved: Vec<String>,
    /// Why nothing is removed.
    pub stopped: Option<String>,
}

/// A branch or worktree of inspan's that no task owns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Stray {
    #[schema(value_type = String)]
    pub repo: PathBuf,
    pub branch: Option<String>,
    pub head: CommitId,
    #[schema(value_type = Option<String>)]
    pub worktree: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct RepoQuery {
    #[param(value_type = Option<String>)]
    pub repo: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Adoption {
    pub stray: Stray,
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    pub environment: Option<Environment>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct ReportQuery {
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub total: ReportRow,
    pub by_day: Vec<ReportRow>,
    pub by_repo: Vec<ReportRow>,
    pub by_agent: Vec<ReportRow>,
    pub by_model: Vec<ReportRow>,
}

/// The runs of one group, and the tasks that they belong to, as those now stand.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReportRow {
    pub key: Option<String>,
    pub done: u32,
    pub cancelled: u32,
    pub open: u32,
    #[serde(flatten)]
    pub usage: UsageView,
    /// Agents' runs whose cost is not in `cost_usd`.
    pub runs_of_unknown_cost: u32,
    /// For each step.
    pub seconds: BTreeMap<String, f64>,
}

impl LogQuery {
    /// Moves on to after an item that has been read.
    pub fn pass(&mut self, item: &LogItem) {
        match item {
            LogItem::Task(event) => {
                self.event = event.seq;
                if matches!(event.what, Happening::RunStarted { .. }) {
                    self.entry = 0;
                }
            }
            LogItem::Run { entry, .. } => self.entry = entry.seq,
            LogItem::Delta { .. } | LogItem::Skipped => {}
        }
    }
}

impl ScheduleVerb {
    pub fn route(self, schedule: ScheduleId) -> String {
        format!("/v1/schedules/{schedule}/{self:?}").to_lowercase()
    }
}

impl TasksQuery {
    pub fn new(ids: &[TaskId]) -> Self {
        Self { tasks: ids.iter().map(TaskId::to_string).collect::<Vec<_>>().join(",") }
    }

    pub fn ids(&self) -> Result<Vec<TaskId>, Refusal> {
        let words = self.tasks.split(',').filter(|word| !word.is_empty());
        let ids = words.map(str::parse).collect::<Result<_, _>>();
        ids.map_err(|why: &str| Refusal::bad_input(why, "give tasks=1,2,3"))
    }
}
