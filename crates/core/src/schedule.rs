//! Rules that add tasks.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Flow, IssueFilter, Order, ScheduleId, Settings, TaskId, Token};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedule {
    pub id: ScheduleId,
    pub rule: Rule,
    /// Names its private files, as a task's does.
    pub token: Token,
    pub environment: Token,
    pub order: Order,
    /// As they were when it was added. Each task reads them again when it starts.
    pub settings: Settings,
    pub flow: Arc<Flow>,
    pub created_at: Timestamp,
    /// `None` while it is paused.
    pub next: Option<Timestamp>,
    /// The newest task that it added.
    pub task: Option<TaskId>,
    pub last: Option<Firing>,
    /// With this it is a watch, and adds a task for each new issue.
    pub filter: Option<IssueFilter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub cron: String,
    /// An IANA name; `None` is the daemon's own zone.
    pub zone: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Firing {
    pub at: Timestamp,
    /// Why it added no task.
    pub skipped: Option<String>,
}

#[derive(Clone, Debug)]
pub enum ScheduleCommand {
    /// It is given its id.
    Add(Box<Schedule>),
    /// Pauses it, or with a time resumes it.
    SetNext(ScheduleId, Option<Timestamp>),
    Remove(ScheduleId),
    /// What came of a watch's look at its tracker, or of a firing that failed.
    Record {
        schedule: ScheduleId,
        tick: Option<Tick>,
        added: Vec<TaskId>,
        failure: Option<String>,
    },
    /// `token` has the files that the new task needs.
    Fire {
        schedule: ScheduleId,
        tick: Option<Tick>,
        token: Token,
        attachments: Vec<std::path::PathBuf>,
    },
}

/// A schedule's time has come. Where there is none, a person asked.
#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub due: Timestamp,
    pub next: Option<Timestamp>,
}
