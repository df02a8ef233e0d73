//! A subscription's quota, as an agent reports it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A period for which a subscription allows only so much use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct QuotaWindow {
    /// Its length, which tells it from the agent's other windows.
    pub minutes: u32,
    /// By inspan's tasks and everything else on the account.
    pub used_percent: u8,
    pub resets_at: Timestamp,
}

impl QuotaWindow {
    pub const FIVE_HOURS: u32 = 5 * 60;
    pub const WEEK: u32 = 7 * 24 * 60;

    /// Such as `5-hour` or `weekly`.
    pub fn name(self) -> String {
        match self.minutes {
            Self::WEEK => "weekly".to_owned(),
            minutes if minutes % (24 * 60) == 0 => format!("{}-day", minutes / (24 * 60)),
            minutes if minutes % 60 == 0 => format!("{}-hour", minutes / 60),
            minutes => format!("{minutes}-minute"),
        }
    }

    /// Whether no more than the reserve is left. A reserve of 0 holds nothing back, because an
    /// account may pay for use beyond its quota.
    pub fn is_in_reserve(self, reserve_percent: u8) -> bool {
        reserve_percent > 0 && self.used_percent.saturating_add(reserve_percent) >= 100
    }
}
