//! What tasks may spend, and what they have.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{State, Task, World, text};

/// Each part is `None` where there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Budget {
    pub micro_usd: Option<u64>,
    pub tokens: Option<u64>,
    /// Of being in the state `running`, as `secs` and `nanos`.
    #[schema(value_type = Option<BTreeMap<String, u64>>)]
    pub time: Option<Duration>,
}

/// The same three, as amounts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    pub micro_usd: u64,
    pub tokens: u64,
    pub time: Duration,
}

impl Budget {
    pub fn or(self, other: Self) -> Self {
        Self {
            micro_usd: self.micro_usd.or(other.micro_usd),
            tokens: self.tokens.or(other.tokens),
            time: self.time.or(other.time),
        }
    }

    pub fn less(self, spent: Spent) -> Self {
        Self {
            micro_usd: self.micro_usd.map(|most| most.saturating_sub(spent.micro_usd)),
            tokens: self.tokens.map(|most| most.saturating_sub(spent.tokens)),
            time: self.time.map(|most| most.saturating_sub(spent.time)),
        }
    }

    /// Whether any part has nothing left.
    pub fn is_used_up(self) -> bool {
        self.micro_usd == Some(0) || self.tokens == Some(0) || self.time == Some(Duration::ZERO)
    }

    /// `$5.00, 30m`.
    pub fn describe(self) -> String {
        let parts = [
            self.micro_usd.map(|micros| text::dollars(to_dollars(micros))),
            self.tokens.map(|tokens| format!("{tokens} tokens")),
            self.time.map(text::span),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Task {
    pub(crate) fn spent(&self, now: Timestamp) -> Spent {
        let current = now.duration_since(self.status_since).try_into().unwrap_or_default();
        Spent {
            micro_usd: self.usage.cost_micro_usd.unwrap_or(0),
            tokens: self.usage.tokens().unwrap_or(0),
            time: self.worked
                + if self.status.state == State::Running { current } else { Duration::ZERO },
        }
    }

    pub fn budget_left(&self, now: Timestamp) -> Budget {
        let (spent, forgiven) = (self.spent(now), self.forgiven);
        self.settings.budget.less(Spent {
            micro_usd: spent.micro_usd.saturating_sub(forgiven.micro_usd),
            tokens: spent.tokens.saturating_sub(forgiven.tokens),
            time: spent.time.saturating_sub(forgiven.time),
        })
    }
}

impl World {
    pub(crate) fn today(&self, now: Timestamp) -> Date {
        self.policy.time_zone.to_datetime(now).date()
    }

    pub fn spent_today(&self, now: Timestamp) -> u64 {
        self.ledger.day.filter(|(day, _)| *day == self.today(now)).map_or(0, |(_, spent)| spent)
    }

    /// `None` if there is no daily budget.
    pub(crate) fn left_today(&self, now: Timestamp) -> Option<u64> {
        Some(self.policy.daily_budget?.saturating_sub(self.spent_today(now)))
    }

    /// The least that is left of a task's own budget, of its parent's money, and of the day's.
    pub fn budget_left(&self, task: &Task, now: Timestamp) -> Budget {
        let own = task.budget_left(now);
        let parents = self.parent(task).map(|it| self.budget_left(it, now)).unwrap_or_default();
        let least = |amounts: &[Option<u64>]| amounts.iter().flatten().min().copied();
        Budget {
            micro_usd: least(&[own.micro_usd, parents.micro_usd, self.left_today(now)]),
            tokens: least(&[own.tokens, parents.tokens]),
            time: own.time,
        }
    }

    pub(crate) fn midnight(&self, now: Timestamp) -> Option<Timestamp> {
        self.policy.time_zone.to_timestamp(self.today(now).tomorrow().ok()?.into()).ok()
    }

    /// When an agent's usage limit ends, if it is at one.
    pub fn limit_of(&self, agent: &str, now: Timestamp) -> Option<Timestamp> {
        self.ledger.limits.get(agent).copied().filter(|until| *until > now)
    }
}

/// Money is counted in whole millionths of a dollar, so that sums are exact.
pub fn to_micros(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}

pub fn to_dollars(micros: u64) -> f64 {
    micros as f64 / 1e6
}
