//! Limits on what a task may spend, and what it has spent.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text;

/// Each part is `None` where there is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Budget {
    pub micro_usd: Option<u64>,
    pub tokens: Option<u64>,
    /// Time in the state `running`, as `secs` and `nanos`.
    #[schema(value_type = Option<BTreeMap<String, u64>>)]
    pub time: Option<Duration>,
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
            micro_usd: self.micro_usd.map(|limit| limit.saturating_sub(spent.micro_usd)),
            tokens: self.tokens.map(|limit| limit.saturating_sub(spent.tokens)),
            time: self.time.map(|limit| limit.saturating_sub(spent.time)),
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
            self.time.map(text::duration),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// The amounts that a [`Budget`] limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spent {
    pub micro_usd: u64,
    pub tokens: u64,
    pub time: Duration,
}

/// Each part is `None` until an agent has reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_micro_usd: Option<u64>,
}

impl Usage {
    pub fn tokens(&self) -> Option<u64> {
        self.input_tokens.into_iter().chain(self.output_tokens).reduce(u64::saturating_add)
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_micro_usd.map(to_dollars)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let sum =
            |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).reduce(u64::saturating_add);
        self.input_tokens = sum(self.input_tokens, more.input_tokens);
        self.output_tokens = sum(self.output_tokens, more.output_tokens);
        self.cost_micro_usd = sum(self.cost_micro_usd, more.cost_micro_usd);
    }
}

/// Money is counted in whole millionths of a dollar, so that sums are exact.
pub fn to_micros(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}

pub fn to_dollars(micros: u64) -> f64 {
    micros as f64 / 1e6
}
