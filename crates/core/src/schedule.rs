//! Schedules and watches, which add tasks by a rule.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::flow::Flow;
use crate::forge::IssueFilter;
use crate::goal::Goal;
use crate::id::{RandomId, ScheduleId, TaskId};
use crate::spec::{TaskSettings, TaskSpec};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub rule: CronRule,
    /// Names its private files, as a task's does.
    pub token: RandomId,
    pub environment: RandomId,
    pub spec: TaskSpec,
    /// As they were when the schedule was added. Each task reads them again when it starts.
    pub settings: TaskSettings,
    pub flow: Arc<Flow>,
    pub created_at: Timestamp,
    /// The next firing. `None` while the schedule is paused.
    pub next: Option<Timestamp>,
    /// The newest task that the schedule added.
    pub task: Option<TaskId>,
    pub last: Option<Firing>,
    /// With a filter, the schedule is a watch, and adds a task for each new issue.
    pub filter: Option<IssueFilter>,
    /// With a goal, each firing adds a lead.
    pub goal: Option<Goal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CronRule {
    pub cron: String,
    /// An IANA name; `None` is the daemon's own zone.
    pub zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    pub at: Timestamp,
    /// Why no task was added.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug)]
pub enum ScheduleCommand {
    /// The planner assigns the id.
    Add(Box<Schedule>),
    /// Gives the schedule with this id another rule and task.
    Replace(Box<Schedule>),
    /// `None` pauses the schedule, and a time resumes it.
    SetNext(ScheduleId, Option<Timestamp>),
    Remove(ScheduleId),
    /// The result of a watch's poll of its tracker, or of a firing that failed.
    Record {
        schedule: ScheduleId,
        due_firing: Option<DueAndNextTimes>,
        added: Vec<TaskId>,
        failure: Option<String>,
    },
    /// `token` has the files that the new task needs.
    Fire {
        schedule: ScheduleId,
        due_firing: Option<DueAndNextTimes>,
        token: RandomId,
        attachments: Vec<std::path::PathBuf>,
    },
}

/// A firing that is due. One that a person asked for is not due, and has none.
#[derive(Clone, Copy, Debug)]
pub struct DueAndNextTimes {
    pub due: Timestamp,
    pub next: Option<Timestamp>,
}
