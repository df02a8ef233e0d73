//! When a host stops its run unasked.

use std::time::Duration;

use inspan_core::{Budget, Exit, Prices, Spent, Usage};
use inspan_protocol::host::Launch;
use tokio::time::Instant;

use crate::terminal::BLANK_LULL;

/// Of the context. The agents compact a conversation by themselves not far above this.
const CROWDED_PERCENT: u64 = 75;

/// Its clock stands still while the machine sleeps, so sleep is not silence.
pub(crate) struct Limits {
    timeout: Option<Duration>,
    stall_after: Option<Duration>,
    quiet_after: Option<Duration>,
    budget: Budget,
    prices: Option<Prices>,
    context_tokens: Option<u64>,
    /// The size of the conversation when it began, if that was in this run.
    first_size: Option<u64>,
    was_crowded: bool,
    /// Moved on by the time spent waiting for a person.
    started: Instant,
    waiting_since: Option<Instant>,
    last_output: Instant,
    last_progress: Instant,
}

impl Limits {
    pub(crate) fn new(launch: &Launch) -> Self {
        let (Launch { timeout, stall_after, quiet_after, budget, prices, .. }, now) =
            (launch, Instant::now());
        Self {
            timeout: *timeout,
            stall_after: *stall_after,
            quiet_after: *quiet_after,
            budget: *budget,
            prices: *prices,
            context_tokens: launch.context_tokens,
            first_size: launch.driver.resumes().then_some(0),
            was_crowded: false,
            started: now,
            waiting_since: None,
            last_output: now,
            // A program that shows nothing has yet to be typed to.
            last_progress: now + BLANK_LULL,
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
        let (micro_usd, tokens) = (usage.cost_micro_usd.unwrap_or(0), usage.tokens().unwrap_or(0));
        self.budget = self.budget.less(Spent { micro_usd, tokens, time: Duration::ZERO });
        usage
    }

    /// True at most once. A conversation that began crowded would gain nothing by beginning again.
    pub(crate) fn becomes_crowded(&mut self, used: u64, window: Option<u64>) -> bool {
        let first = *self.first_size.get_or_insert(used);
        let most = self.context_tokens.or(window).map(|window| window / 100 * CROWDED_PERCENT);
        most.is_some_and(|most| first < most && most <= used)
            && !std::mem::replace(&mut self.was_crowded, true)
    }

    /// The first that will be met, and when.
    pub(crate) fn next(&self) -> Option<(Instant, Exit)> {
        let budget = if self.budget.is_used_up() { Some(Duration::ZERO) } else { self.budget.time };
        let limits = [
            (self.started, self.timeout, Exit::TimedOut),
            (self.started, budget, Exit::OverBudget),
            (self.last_output, self.stall_after, Exit::Stalled),
        ];
        let due =
            limits.into_iter().filter_map(|(from, limit, cause)| Some((from + limit?, cause)));
        due.min_by_key(|(at, _)| *at)
            .filter(|_| self.waiting_since.is_none() || self.budget.is_used_up())
    }

    /// When a person is asked to look at the terminal.
    pub(crate) fn quiet(&self) -> Option<Instant> {
        self.quiet_after
            .filter(|_| self.waiting_since.is_none())
            .map(|quiet| self.last_progress + quiet)
    }
}
