//! The goals that tasks work for, and their budgets.

use std::sync::Arc;

use jiff::civil::Date;
use jiff::{Timestamp, ToSpan};

use super::World;
use crate::goal::Goal;
use crate::id::ScheduleId;
use crate::task::Task;

impl World {
    /// The goal of which `lead` is a round, unless that has been removed.
    pub fn goal_of(&self, lead: &Task) -> Option<&Goal> {
        self.schedules.get(&lead.spec.schedule?)?.goal.as_ref()
    }

    /// The goal of the task, or of a task above it.
    pub fn goal_above(&self, task: &Task) -> Option<&Goal> {
        self.goal_of(self.ancestors(task).last().unwrap_or(task))
    }

    pub(crate) fn goal_mut(&mut self, id: Option<ScheduleId>) -> Option<&mut Goal> {
        let schedule = self.schedules.get_mut(&id?).filter(|schedule| schedule.goal.is_some())?;
        Arc::make_mut(schedule).goal.as_mut()
    }

    pub(crate) fn goals(&self) -> impl Iterator<Item = &Goal> {
        self.schedules.values().filter_map(|schedule| schedule.goal.as_ref())
    }

    /// The day on which this week began.
    pub fn monday(&self, now: Timestamp) -> Date {
        let today = self.today(now);
        today.saturating_sub(today.weekday().to_monday_zero_offset().days())
    }

    pub(crate) fn left_this_week(&self, goal: &Goal, now: Timestamp) -> u64 {
        goal.settings.weekly_budget.saturating_sub(goal.spent_in(self.monday(now)))
    }
}
