//! When a terminal's screen stops changing: type the next message, or ask a person to look.

use inspan_core::run::{AgentRequest, RequestAnswer, RunEvent, TurnEnd};
use tokio::time::Instant;

use super::Host;

/// The asks for a person to look at the screen. Only the latest can be open.
#[derive(Default)]
pub(super) struct IdleScreenAsks {
    count: u32,
    /// The screen that the latest showed.
    shown: String,
}

impl IdleScreenAsks {
    fn request(&self) -> String {
        format!("screen-{}", self.count)
    }
}

impl Host {
    pub(super) fn is_screen_ask(&self, request: &str) -> bool {
        request == self.screen_asks.request() && self.asks.contains(request)
    }

    /// The agent made progress, so an open ask about its screen is withdrawn.
    pub(super) fn progress(&mut self) {
        self.limits.note_progress();
        if !self.asks.is_empty() {
            self.event(RunEvent::Settled { request: self.screen_asks.request() });
        }
    }

    /// A person has answered the ask about the screen. `Allow` marks the turn as finished.
    pub(super) fn answer_screen_ask(&mut self, verdict: RequestAnswer) {
        self.progress();
        if let Some(terminal) = &mut self.terminal {
            terminal.schedule_check();
        }
        if verdict == RequestAnswer::Allow {
            self.event(RunEvent::TurnEnded { end: TurnEnd::Finished { summary: None } });
        }
    }

    pub(super) fn watch_terminal(&mut self, now: Instant) {
        let Some(terminal) = &mut self.terminal else { return };
        let has_changed =
            terminal.next_check.is_some_and(|at| at <= now).then(|| terminal.has_changed());
        let screen = terminal.screen.text();
        match has_changed {
            // Before the first message is accepted, a change on the screen may be only a dialog's
            // animation.
            Some(true) if self.has_delivered_any() => self.progress(),
            // Typing a message must not answer a dialog that a person was asked to look at.
            Some(false) if !self.is_ending() && self.asks.is_empty() => {
                self.adapt(|adapter, out| adapter.screen_idle(out))
            }
            _ => {}
        }
        if self.adapter.is_waiting() {
            self.limits.note_progress();
        }
        let is_stale = has_changed == Some(false)
            && screen != self.screen_asks.shown
            && self.asks.contains(&self.screen_asks.request());
        if !self.is_ending()
            && (is_stale || self.limits.quiet_deadline().is_some_and(|at| at <= now))
        {
            self.progress();
            self.screen_asks =
                IdleScreenAsks { count: self.screen_asks.count + 1, shown: screen.clone() };
            let request = self.screen_asks.request();
            self.event(RunEvent::Asked { request, about: AgentRequest::Screen { screen } });
        }
    }
}
