//! Counting tokens, cost and quota. Claude Code reports a running total for the whole conversation,
//! across resumes, and inspan records the increases.

use inspan_core::budget::{Usage, to_micros};
use inspan_core::quota::QuotaWindow;
use serde_json::Value;

use crate::adapter::quota;
use crate::untyped_json;

const INPUT_TOKENS: [&str; 3] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

pub(super) struct UsageMeter {
    /// The total that was last reported. `None` while a resumed conversation's is unknown.
    total: Option<u64>,
    /// The tokens of this turn that have been counted as they streamed.
    streamed: Usage,
}

impl UsageMeter {
    pub(super) fn new(resumes: bool) -> Self {
        Self { total: (!resumes).then_some(0), streamed: Usage::default() }
    }

    /// Takes a resumed conversation's total. Any part of it that earlier runs did not report is
    /// counted with the next increase.
    pub(super) fn set_baseline(&mut self, report: &Value, reported_cost: u64) {
        let baseline = report["total_cost_usd"].as_f64().map(to_micros);
        self.total = baseline.map(|baseline| baseline.min(reported_cost));
    }

    /// Returns the increase in a report's `total_cost_usd`.
    pub(super) fn cost(&mut self, report: &Value) -> Usage {
        let now = report["total_cost_usd"].as_f64().map(to_micros);
        let cost_micro_usd = now.zip(self.total).map(|(now, before)| now.saturating_sub(before));
        self.total = self.total.max(now);
        Usage { cost_micro_usd, ..Usage::default() }
    }

    /// A request's input is known at its start, and its output at its end.
    pub(super) fn stream(&mut self, event: &Value) -> Usage {
        let input_tokens = tokens(&event["message"]["usage"]).input_tokens;
        let usage = Usage {
            input_tokens,
            output_tokens: tokens(&event["usage"]).output_tokens,
            cost_micro_usd: None,
        };
        self.streamed += usage;
        usage
    }

    /// What a result reports beyond what has been counted. Its tokens are for the turn alone.
    pub(super) fn remainder(&mut self, result: &Value) -> Usage {
        let all = tokens(&result["usage"]);
        let streamed = std::mem::take(&mut self.streamed);
        let less = |all: Option<u64>, some: Option<u64>| {
            all.map(|all| all.saturating_sub(some.unwrap_or(0)))
        };
        Usage {
            input_tokens: less(all.input_tokens, streamed.input_tokens),
            output_tokens: less(all.output_tokens, streamed.output_tokens),
            ..self.cost(result)
        }
    }
}

/// The windows in a `rate_limit_event`, which comes only with a subscription's login.
pub(super) fn quota_windows(info: &Value) -> Vec<QuotaWindow> {
    let lengths = [("five_hour", QuotaWindow::FIVE_HOURS), ("seven_day", QuotaWindow::WEEK)];
    let read = |(name, minutes): (&str, u32)| {
        let window = &info["unifiedWindows"][name];
        quota::window(minutes, 100.0 * window["utilization"].as_f64()?, &window["resetsAt"])
    };
    lengths.into_iter().filter_map(read).collect()
}

fn tokens(usage: &Value) -> Usage {
    untyped_json::tokens(usage, &INPUT_TOKENS, "output_tokens")
}
