//! What the boards ask of the daemon.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use inspan_core::task::State;
use inspan_core::{TaskId, UserError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::view::{AskView, TaskRow};

/// A task's state, with the paused tasks that have never started set apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Section {
    NeedsYou,
    Running,
    Waiting,
    Queued,
    Paused,
    Drafts,
    Done,
    Cancelled,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoParams,
)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct BoardQuery {
    /// Words that must all be in a task's title, prompt, labels or repositories; or its id.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub search: String,
    #[param(inline)]
    pub section: Option<Section>,
    /// The most tasks of each section, and the most asks.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Board {
    /// The oldest first.
    pub asks: Vec<AskView>,
    pub open_asks: usize,
    /// The sections that have a task to show.
    pub groups: Vec<BoardGroup>,
    /// Counts of all unfinished tasks, whatever the query.
    pub counts: BTreeMap<Section, usize>,
    /// A fault in the config, or a store that cannot be written.
    #[serde(rename = "trouble")]
    pub problem: Option<UserError>,
    /// Whether no person has given a command for an hour, so that a board should open with the brief.
    #[serde(default)]
    pub is_after_absence: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Group)]
pub struct BoardGroup {
    pub section: Section,
    /// Each is followed by its children, whatever their state.
    pub tasks: Vec<BoardRow>,
    pub has_more: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BoardRow {
    #[serde(flatten)]
    pub task: TaskRow,
    pub depth: usize,
}

/// Says that something has changed, so that a client can read it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Change)]
pub struct ChangeNotice {
    pub open_asks: usize,
    /// The tasks that changed. `null` on a new connection, when any task may have.
    pub tasks: Option<Vec<TaskId>>,
}

/// The choices for a new task.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Catalog)]
pub struct NewTaskChoices {
    /// Recently used repositories first, then those under `scan_roots`.
    #[schema(value_type = Vec<String>)]
    pub repos: Vec<PathBuf>,
    /// The agents that are installed.
    pub agents: Vec<String>,
    pub flows: Vec<FlowChoice>,
    /// The pools, including `local`. Empty if none is configured.
    #[serde(default)]
    pub pools: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct FlowChoice {
    pub name: String,
    pub description: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AgentView {
    pub name: String,
    /// The profile's `kind`, such as `claude`, `acp` or `command`.
    pub kind: String,
    pub installed: bool,
    pub at_work: usize,
    /// The agent's own limit on concurrent runs, if it has one.
    pub slots: Option<usize>,
    /// When its usage limit ends, while it is at one.
    pub limited_until: Option<Timestamp>,
    pub fallback: Option<String>,
    /// The task with an open ask about why this agent cannot work.
    pub held_by: Option<TaskId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Capacity)]
pub struct AgentsAndLimits {
    pub agents: Vec<AgentView>,
    pub slots: usize,
    pub daily_budget_usd: Option<f64>,
    /// Spending that counts against the daily budget.
    pub spent_today_usd: f64,
}

/// Keys for a task's terminal.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Keys)]
pub struct TerminalKeys {
    pub data: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UploadQuery {
    pub name: String,
}

/// A file that can be among a task's `attachments` for a day.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    #[schema(value_type = String)]
    pub path: PathBuf,
}

/// Turns the web page on or off. What is left out stays as it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct WebRequest {
    pub off: bool,
    /// Replace the tokens, which signs everyone out.
    pub reset: bool,
    /// Answer with the links of the read-only token.
    pub observe: bool,
    #[schema(value_type = Option<String>)]
    pub listen: Option<SocketAddr>,
    /// The address at which a tunnel or a proxy serves the page. An empty string clears it.
    pub public_url: Option<String>,
}

/// Each is `null` if the page is off.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WebLinks {
    pub url: Option<String>,
    /// Valid for one sign-in on this machine, so it is safe on a browser's command line.
    pub one_time_url: Option<String>,
    /// Whether other machines can reach it without a tunnel.
    pub is_exposed: bool,
}

impl Section {
    pub const ALL: [Self; 8] = [
        Self::NeedsYou,
        Self::Running,
        Self::Waiting,
        Self::Queued,
        Self::Paused,
        Self::Drafts,
        Self::Done,
        Self::Cancelled,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::NeedsYou => "Needs you",
            Self::Running => "Running",
            Self::Waiting => "Waiting",
            Self::Queued => "Queued",
            Self::Paused => "Paused",
            Self::Drafts => "Drafts",
            Self::Done => "Done",
            Self::Cancelled => "Cancelled",
        }
    }

    pub fn of(state: State, has_started: bool) -> Self {
        match state {
            State::NeedsYou => Self::NeedsYou,
            State::Running => Self::Running,
            State::Waiting => Self::Waiting,
            State::Queued => Self::Queued,
            State::Paused if has_started => Self::Paused,
            State::Paused => Self::Drafts,
            State::Done => Self::Done,
            State::Cancelled => Self::Cancelled,
        }
    }
}

impl BoardQuery {
    pub const USUAL_LIMIT: usize = 50;

    /// The same query with a higher limit.
    pub fn widened(&self) -> Self {
        Self {
            limit: Some(self.limit.unwrap_or(Self::USUAL_LIMIT).saturating_mul(4)),
            ..self.clone()
        }
    }
}
