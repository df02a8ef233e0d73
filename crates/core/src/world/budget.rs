//! Budgets that span tasks: a parent's, the day's, and a provider's usage limit and quota.

use jiff::Timestamp;
use jiff::civil::Date;

use super::World;
use crate::budget::Budget;
use crate::quota::QuotaWindow;
use crate::task::Task;

impl World {
    pub(crate) fn today(&self, now: Timestamp) -> Date {
        self.policy.time_zone.to_datetime(now).date()
    }

    pub(crate) fn midnight(&self, now: Timestamp) -> Option<Timestamp> {
        self.policy.time_zone.to_timestamp(self.today(now).tomorrow().ok()?.into()).ok()
    }

    pub fn spent_today(&self, now: Timestamp) -> u64 {
        self.shared.day.filter(|(day, _)| *day == self.today(now)).map_or(0, |(_, spent)| spent)
    }

    /// `None` if there is no daily budget.
    pub(crate) fn left_today(&self, now: Timestamp) -> Option<u64> {
        Some(self.policy.daily_budget?.saturating_sub(self.spent_today(now)))
    }

    pub(crate) fn is_over_daily_budget(&self, now: Timestamp) -> bool {
        self.left_today(now) == Some(0)
    }

    /// The least that is left of the task's own budget, its ancestors', its goal's and the day's.
    pub fn budget_left(&self, task: &Task, now: Timestamp) -> Budget {
        let own = task.budget_left(now);
        let parents =
            self.parent(task).map(|parent| self.budget_left(parent, now)).unwrap_or_default();
        let week = self.goal_of(task).map(|goal| self.left_this_week(goal, now));
        let least = |amounts: &[Option<u64>]| amounts.iter().flatten().min().copied();
        Budget {
            micro_usd: least(&[own.micro_usd, parents.micro_usd, week, self.left_today(now)]),
            tokens: least(&[own.tokens, parents.tokens]),
            time: own.time,
        }
    }

    /// When an agent's usage limit ends, if it is at one.
    pub fn limit_of(&self, agent: &str, now: Timestamp) -> Option<Timestamp> {
        self.shared.limits.get(agent).copied().filter(|until| *until > now)
    }

    /// The agent's windows that have not reset since it reported them.
    pub fn quota_of(&self, agent: &str, now: Timestamp) -> impl Iterator<Item = QuotaWindow> {
        let windows = self.shared.quotas.get(agent).into_iter().flatten();
        windows.copied().filter(move |window| window.resets_at > now)
    }

    /// Of the agent's windows that have only the reserve left, the one that resets last.
    pub(crate) fn window_in_reserve(&self, agent: &str, now: Timestamp) -> Option<QuotaWindow> {
        let reserve = self.policy.quota_reserve_of(agent);
        let windows = self.quota_of(agent, now).filter(|window| window.is_in_reserve(reserve));
        windows.max_by_key(|window| window.resets_at)
    }
}
