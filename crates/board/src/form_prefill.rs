//! The values that a form starts with, when it edits a task or a schedule.

use std::path::PathBuf;

use inspan_core::text;
use inspan_protocol::view::{ScheduleView, TaskView};
use itertools::Itertools;

use crate::file_name;

#[derive(Clone, Default)]
pub(crate) struct FormValues {
    pub(crate) prompt: String,
    pub(crate) check: String,
    pub(crate) repos: Vec<PathBuf>,
    pub(crate) agent: Option<String>,
    pub(crate) flow: Option<String>,
    pub(crate) pool: Option<String>,
    pub(crate) land: Option<String>,
    pub(crate) title: String,
    /// One for all repositories, or one for each, between spaces.
    pub(crate) base: String,
    /// In dollars.
    pub(crate) budget: String,
    pub(crate) tokens: String,
    /// The time limit.
    pub(crate) minutes: String,
    pub(crate) attachments: Vec<String>,
    pub(crate) rule: String,
    pub(crate) zone: String,
}

impl From<&TaskView> for FormValues {
    fn from(task: &TaskView) -> Self {
        Self {
            prompt: text::printable(&task.prompt),
            check: text::printable(task.check.as_deref().unwrap_or_default()),
            repos: task.row.repos.iter().map(|repo| repo.path.clone()).collect(),
            agent: Some(task.row.agent.clone()),
            flow: Some(task.row.flow.clone()),
            pool: task.row.pool.clone(),
            land: Some(task.land.to_string()),
            title: text::one_line(&task.row.title),
            base: task.row.repos.iter().map(|repo| &repo.base).join(" "),
            budget: task.budget_usd.map(|budget| budget.to_string()).unwrap_or_default(),
            tokens: task.token_budget.map(|tokens| tokens.to_string()).unwrap_or_default(),
            minutes: task
                .time_limit_seconds
                .map(|seconds| ((seconds / 0.6).round() / 100.0).to_string())
                .unwrap_or_default(),
            attachments: task.attachments.iter().map(|path| file_name(path)).collect(),
            ..Self::default()
        }
    }
}

impl From<&ScheduleView> for FormValues {
    fn from(schedule: &ScheduleView) -> Self {
        Self {
            prompt: text::printable(&schedule.prompt),
            check: text::printable(schedule.check.as_deref().unwrap_or_default()),
            repos: schedule.repos.clone(),
            agent: Some(schedule.agent.clone()),
            flow: Some(schedule.flow.clone()),
            rule: schedule.cron.clone(),
            zone: schedule.zone.clone().unwrap_or_default(),
            ..Self::default()
        }
    }
}
