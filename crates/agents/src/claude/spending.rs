//! Claude Code reports cost for the whole conversation, resumes included. inspan counts increases.

use inspan_core::Usage;
use serde_json::Value;

const INPUT_TOKENS: [&str; 3] =
    ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];

pub(super) struct Spending {
    /// The total that was last reported. `None` while a resumed conversation's is unknown.
    total: Option<u64>,
}

impl Spending {
    pub(super) fn new(resumes: bool) -> Self {
        Self { total: (!resumes).then_some(0) }
    }

    pub(super) fn set_baseline(&mut self, session: &Value) {
        self.total = total(session);
    }

    /// Tokens are reported for the turn alone.
    pub(super) fn since_last(&mut self, result: &Value) -> Usage {
        let (before, now) = (self.total, total(result));
        self.total = before.max(now);
        let tokens = |name: &str| result["usage"][name].as_u64();
        Usage {
            input_tokens: INPUT_TOKENS.into_iter().filter_map(tokens).reduce(u64::saturating_add),
            output_tokens: tokens("output_tokens"),
            cost_micro_usd: now.zip(before).map(|(now, before)| now.saturating_sub(before)),
        }
    }
}

fn total(report: &Value) -> Option<u64> {
    report["total_cost_usd"].as_f64().map(|dollars| (dollars * 1e6).round() as u64)
}
