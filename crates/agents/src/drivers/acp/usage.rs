//! Counting an ACP agent's tokens and cost.

use agent_client_protocol_schema::UsageUpdate;
use inspan_core::budget::{Usage, to_micros};
use serde_json::Value;

use crate::adapter::HostEffect;
use crate::adapter::acp_dialect::TokenReportingStyle;
use crate::adapter::host_effect::usage_event;
use crate::untyped_json;

pub(super) struct UsageMeter {
    reports: TokenReportingStyle,
    /// The last running total of tokens.
    total_tokens: Usage,
    /// What earlier runs of the conversation were charged.
    reported_cost: u64,
    /// The highest cost that the agent has reported in this run.
    total_cost: Option<u64>,
}

impl UsageMeter {
    pub(super) fn new(reports: TokenReportingStyle, reported_cost: u64) -> Self {
        Self { reports, total_tokens: Usage::default(), reported_cost, total_cost: None }
    }

    pub(super) fn prompt_answered(&mut self, usage: &Value) -> Option<HostEffect> {
        let is_whole = matches!(
            self.reports,
            TokenReportingStyle::ForPrompt | TokenReportingStyle::RunningTotal
        );
        let mut usage = tokens(usage).filter(|_| is_whole)?;
        if self.reports == TokenReportingStyle::RunningTotal {
            let before = std::mem::replace(&mut self.total_tokens, usage);
            let less =
                |all: Option<u64>, some: Option<u64>| Some(all?.saturating_sub(some.unwrap_or(0)));
            usage.input_tokens = less(usage.input_tokens, before.input_tokens);
            usage.output_tokens = less(usage.output_tokens, before.output_tokens);
        }
        Some(usage_event(usage))
    }

    pub(super) fn request_answered(&self, usage: &Value) -> Option<HostEffect> {
        tokens(usage).filter(|_| self.reports == TokenReportingStyle::ForRequest).map(usage_event)
    }

    pub(super) fn update(&mut self, update: UsageUpdate, out: &mut Vec<HostEffect>) {
        out.push(HostEffect::Context { used: update.used, window: Some(update.size) });
        // An agent reports zero when it does not know the prices. That is unknown, not free.
        let cost = update.cost.filter(|cost| cost.amount > 0.0 && cost.currency == "USD");
        let Some(total) = cost.map(|cost| to_micros(cost.amount)) else { return };
        // A first total below what earlier runs reported means that the agent counts from zero.
        let reported = self.reported_cost;
        let before = self.total_cost.unwrap_or(if total < reported { 0 } else { reported });
        self.total_cost = Some(total.max(before));
        if total > before {
            out.push(usage_event(Usage {
                cost_micro_usd: Some(total - before),
                ..Usage::default()
            }));
        }
    }
}

fn tokens(usage: &Value) -> Option<Usage> {
    usage.is_object().then(|| untyped_json::tokens(usage, &["inputTokens"], "outputTokens"))
}
