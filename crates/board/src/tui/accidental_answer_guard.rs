//! Keeps a key press from answering an ask that has only just appeared.

use inspan_core::{AskId, CommitId};
use jiff::{SignedDuration, Timestamp};

/// Longer than a double press, and than the wait before a held key repeats.
const DELAY: SignedDuration = SignedDuration::from_millis(700);

/// What a single key press would answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DisplayedQuestion {
    Ask(AskId),
    /// The diff that is on the screen, by its commits, and any other ask that is shown above it.
    Changes(Vec<CommitId>, Option<AskId>),
    Confirmation(String),
}

#[derive(Default)]
pub(crate) struct AccidentalAnswerGuard {
    shown: Option<DisplayedQuestion>,
    /// When the delay started. If `None`, the next draw sets it.
    since: Option<Timestamp>,
    has_delay_passed: bool,
}

impl AccidentalAnswerGuard {
    /// Records which decision is on the screen at `now`.
    pub(crate) fn on_draw(&mut self, decision: Option<DisplayedQuestion>, now: Timestamp) {
        if decision != self.shown {
            *self = Self { shown: decision, ..Self::default() };
        }
        let since = *self.since.get_or_insert(now);
        self.has_delay_passed |= now.duration_since(since).abs() >= DELAY;
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.shown.is_some() && !self.has_delay_passed
    }

    /// Whether `decision` may be made now. If not, the delay restarts, so a held key never gets
    /// through.
    pub(crate) fn admit(&mut self, decision: &DisplayedQuestion) -> bool {
        let is_allowed = self.has_delay_passed && self.shown.as_ref() == Some(decision);
        if !is_allowed {
            self.since = None;
        }
        is_allowed
    }
}

/// The label of an answer key. It is blank while the key is disabled.
pub(crate) fn key_name(key: char, is_waiting: bool) -> String {
    format!("[{}]", if is_waiting { ' ' } else { key })
}
