//! Adding schedules, and acting on them.

use inspan_core::ScheduleId;
use inspan_core::forge::IssueFilter;
use inspan_core::goal::{Better, MetricValue};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::TaskRequest;
use crate::view::{ScheduleView, TaskView};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScheduleRequest {
    pub cron: String,
    /// An IANA name. Without one, the rule is read in the daemon's zone.
    pub zone: Option<String>,
    /// Makes the schedule a watch, whose tasks take their prompts from issues.
    pub filter: Option<IssueFilter>,
    /// Makes the schedule a standing goal, whose tasks are leads. The task's prompt is the goal.
    pub goal: Option<GoalRequest>,
    pub task: TaskRequest,
}

/// A new goal, or the changes to one. What is left out has its default, or stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct GoalRequest {
    /// It cannot be changed.
    pub name: Option<String>,
    /// A command that prints a number, or empty for none.
    pub metric: Option<String>,
    pub better: Option<Better>,
    pub target: Option<MetricValue>,
    /// Removes its target.
    pub no_target: bool,
    pub weekly_budget_micro_usd: Option<u64>,
    pub max_open: Option<usize>,
}

/// Changes to a schedule. What is left out stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ScheduleEdit {
    pub cron: Option<String>,
    pub zone: Option<String>,
    pub goal: GoalRequest,
    pub task: TaskRequest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ScheduleAction {
    Pause,
    Resume,
    Run,
    Remove,
}

impl ScheduleAction {
    pub fn route(self, schedule: ScheduleId) -> String {
        format!("/v1/schedules/{schedule}/{self:?}").to_lowercase()
    }
}

/// A schedule as it is after a request, unless that removed it, and the task that `run` added.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Scheduled)]
pub struct ScheduleResult {
    pub schedule: Option<ScheduleView>,
    pub task: Option<TaskView>,
    pub warnings: Vec<String>,
}
