//! Cost, tokens, time and outcomes, added up.

use std::collections::BTreeMap;

use inspan_core::quota::QuotaWindow;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::view::UsageView;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct ReportQuery {
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub total: ReportRow,
    pub by_day: Vec<ReportRow>,
    pub by_repo: Vec<ReportRow>,
    pub by_agent: Vec<ReportRow>,
    pub by_model: Vec<ReportRow>,
    /// As they are now, whatever the period.
    #[serde(default)]
    pub quotas: Vec<QuotaView>,
}

/// A window of an agent's subscription, as its last run reported it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QuotaView {
    pub agent: String,
    #[serde(flatten)]
    pub window: QuotaWindow,
    /// The agent's `quota_reserve`.
    pub reserve_percent: u8,
}

/// The totals for one group of runs, and the current states of their tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReportRow {
    pub key: Option<String>,
    pub done: u32,
    pub cancelled: u32,
    pub open: u32,
    #[serde(flatten)]
    pub usage: UsageView,
    /// Agents' runs whose cost is not in `cost_usd`.
    pub runs_of_unknown_cost: u32,
    /// Checks that failed and then passed on the same commit.
    pub flakes: u32,
    /// Time spent, by step.
    pub seconds: BTreeMap<String, f64>,
}
