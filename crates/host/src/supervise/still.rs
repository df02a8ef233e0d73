//! A terminal that has gone still: it is typed to, or a person is asked to look at it.

use inspan_core::{Request, RunEvent, TurnEnd, Verdict};
use tokio::time::Instant;

use super::Host;
use crate::terminal::Terminal;

/// The requests to look at the terminal. Only the latest can be open.
#[derive(Default)]
pub(super) struct Looks {
    count: u32,
    /// The screen that the latest showed.
    shown: String,
}

impl Looks {
    fn request(&self) -> String {
        format!("screen-{}", self.count)
    }
}

impl Host {
    pub(super) fn is_open_look(&self, request: &str) -> bool {
        request == self.looks.request() && self.asks.contains(request)
    }

    /// The agent has got further, so nobody need look at its terminal.
    pub(super) fn progress(&mut self) {
        self.limits.note_progress();
        if !self.asks.is_empty() {
            self.event(RunEvent::Settled { request: self.looks.request() });
        }
    }

    /// A person has looked. `Allow` takes the turn as finished.
    pub(super) fn looked(&mut self, verdict: Verdict) {
        self.progress();
        self.terminal.iter_mut().for_each(Terminal::look_soon);
        if verdict == Verdict::Allow {
            self.event(RunEvent::TurnEnded { end: TurnEnd::Finished { summary: None } });
        }
    }

    pub(super) fn watch_terminal(&mut self, now: Instant) {
        let Some(terminal) = &mut self.terminal else { return };
        let has_changed = terminal.next_look.is_some_and(|at| at <= now).then(|| terminal.look());
        let screen = terminal.screen.text();
        match has_changed {
            // Until it has taken a message, what moves on the screen may be a dialog's decoration.
            Some(true) if self.has_taken_any() => self.progress(),
            // A message must not answer what a person has been asked to look at.
            Some(false) if !self.is_ending() && self.asks.is_empty() => {
                self.adapt(|adapter, out| adapter.lull(out))
            }
            _ => {}
        }
        if self.adapter.is_waiting() {
            self.limits.note_progress();
        }
        let is_stale = has_changed == Some(false)
            && screen != self.looks.shown
            && self.asks.contains(&self.looks.request());
        if !self.is_ending() && (is_stale || self.limits.quiet().is_some_and(|at| at <= now)) {
            self.progress();
            self.looks = Looks { count: self.looks.count + 1, shown: screen.clone() };
            let request = self.looks.request();
            self.event(RunEvent::Asked { request, about: Request::Screen { screen } });
        }
    }
}
