//! The limits on time, silence and spending at which a host stops its run.

use std::time::Duration;

use inspan_core::agent::TokenPrices;
use inspan_core::budget::{Budget, Spent, Usage};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::LaunchRequest;
use tokio::time::Instant;

use crate::run_pty::STARTUP_DELAY;

/// The share of the context window at which it counts as nearly full. Agents compact a conversation
/// by themselves not far above this.
const CROWDED_PERCENT: u64 = 75;

/// The clock stops while the machine sleeps, so sleep does not count as silence.
pub(crate) struct RunLimits {
    timeout: Option<Duration>,
    stall_after: Option<Duration>,
    quiet_after: Option<Duration>,
    budget: Budget,
    prices: Option<TokenPrices>,
    context_tokens: Option<u64>,
    /// The context's size at the first request. Zero for a resumed conversation.
    first_size: Option<u64>,
    was_crowded: bool,
    /// Moved forward by the time spent waiting for a person.
    started: Instant,
    waiting_since: Option<Instant>,
    last_output: Instant,
    last_progress: Instant,
}

impl RunLimits {
    pub(crate) fn new(launch: &LaunchRequest) -> Self {
        let now = Instant::now();
        Self {
            timeout: launch.timeout,
            stall_after: launch.stall_after,
            quiet_after: launch.quiet_after,
            budget: launch.budget,
            prices: launch.prices,
            context_tokens: launch.context_tokens,
            first_size: launch.driver.resumes().then_some(0),
            was_crowded: false,
            started: now,
            waiting_since: None,
            last_output: now,
            // A program with a blank screen is not sent its message until this delay is over.
            last_progress: now + STARTUP_DELAY,
        }
    }

    pub(crate) fn note_output(&mut self) {
        self.last_output = Instant::now();
    }

    pub(crate) fn note_progress(&mut self) {
        self.last_progress = Instant::now();
    }

    /// No time passes while the agent waits for a person.
    pub(crate) fn set_waiting(&mut self, is_waiting: bool) {
        if is_waiting {
            self.waiting_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.waiting_since.take() {
            self.started += since.elapsed();
            self.note_output();
            self.note_progress();
        }
    }

    /// Returns `usage` at the profile's prices.
    pub(crate) fn spend(&mut self, usage: Usage) -> Usage {
        let usage = self.prices.map_or(usage, |prices| prices.apply(usage));
        let micro_usd = usage.cost_micro_usd.unwrap_or(0);
        let tokens = usage.tokens().unwrap_or(0);
        self.budget = self.budget.less(Spent { micro_usd, tokens, time: Duration::ZERO });
        usage
    }

    /// Whether the context has just become nearly full. True at most once, and never for a
    /// conversation that started that full, since restarting it would gain nothing.
    pub(crate) fn becomes_crowded(&mut self, used: u64, window: Option<u64>) -> bool {
        let first = *self.first_size.get_or_insert(used);
        let threshold = self.context_tokens.or(window).map(|window| window / 100 * CROWDED_PERCENT);
        threshold.is_some_and(|threshold| first < threshold && threshold <= used)
            && !std::mem::replace(&mut self.was_crowded, true)
    }

    /// The next limit that will be reached, and when.
    pub(crate) fn next(&self) -> Option<(Instant, Exit)> {
        if self.waiting_since.is_some() && !self.budget.is_used_up() {
            return None;
        }
        let budget = if self.budget.is_used_up() { Some(Duration::ZERO) } else { self.budget.time };
        let limits = [
            (self.started, self.timeout, Exit::TimedOut),
            (self.started, budget, Exit::OverBudget),
            (self.last_output, self.stall_after, Exit::Stalled),
        ];
        let due =
            limits.into_iter().filter_map(|(from, limit, cause)| Some((from + limit?, cause)));
        due.min_by_key(|(at, _)| *at)
    }

    /// When a person is asked to look at the terminal.
    pub(crate) fn quiet_deadline(&self) -> Option<Instant> {
        if self.waiting_since.is_some() {
            return None;
        }
        Some(self.last_progress + self.quiet_after?)
    }
}
