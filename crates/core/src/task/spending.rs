//! What a task has spent, and how much of its budget is left.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{State, Task};
use crate::budget::{Budget, Spent, Usage};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spending {
    pub usage: Usage,
    /// How long the task had been running when its status last changed.
    pub worked: Duration,
    /// What the task had spent when a person last renewed its budget.
    pub at_renewal: Spent,
    /// Whether a person has let it start in spite of `quota_reserve`.
    pub may_use_reserve: bool,
}

impl Task {
    /// The cost at which the task next asks, with what a person has granted on top of its budget.
    pub fn cost_limit(&self) -> Option<u64> {
        Some(self.settings.budget.micro_usd?.saturating_add(self.spending.at_renewal.micro_usd))
    }

    pub(crate) fn is_over_budget(&self, now: Timestamp) -> bool {
        self.budget_left(now).is_used_up()
    }

    pub(crate) fn spent(&self, now: Timestamp) -> Spent {
        let mut time = self.spending.worked;
        if self.status.state == State::Running {
            time += Duration::try_from(now.duration_since(self.status_since)).unwrap_or_default();
        }
        Spent {
            micro_usd: self.spending.usage.cost_micro_usd.unwrap_or(0),
            tokens: self.spending.usage.tokens().unwrap_or(0),
            time,
        }
    }

    pub fn budget_left(&self, now: Timestamp) -> Budget {
        let spent = self.spent(now);
        self.settings.budget.less(Spent {
            micro_usd: spent.micro_usd.saturating_sub(self.spending.at_renewal.micro_usd),
            tokens: spent.tokens.saturating_sub(self.spending.at_renewal.tokens),
            time: spent.time.saturating_sub(self.spending.at_renewal.time),
        })
    }
}
