//! Keeping a key from deciding something that has only just come onto the screen.

use inspan_core::{AskId, CommitId};
use jiff::{SignedDuration, Timestamp};

/// Longer than a double press, and than the wait before a held key repeats.
const TIME_TO_SEE: SignedDuration = SignedDuration::from_millis(700);

/// What one key would decide.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Ask(AskId),
    /// The diff that is on the screen, by its commits, and any other ask that is shown above it.
    Changes(Vec<CommitId>, Option<AskId>),
    Confirmation(String),
}

#[derive(Default)]
pub(crate) struct Steady {
    shown: Option<Decision>,
    /// When the wait began. The next drawing sets it.
    since: Option<Timestamp>,
    has_been_seen: bool,
}

impl Steady {
    /// Notes what is being drawn at `now`.
    pub(crate) fn draw(&mut self, decision: Option<Decision>, now: Timestamp) {
        if decision != self.shown {
            *self = Self { shown: decision, ..Self::default() };
        }
        let since = *self.since.get_or_insert(now);
        self.has_been_seen |= now.duration_since(since).abs() >= TIME_TO_SEE;
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.shown.is_some() && !self.has_been_seen
    }

    /// Whether `decision` may be made. If not, the wait starts again, so a held key never makes it.
    pub(crate) fn admit(&mut self, decision: &Decision) -> bool {
        let is_admitted = self.has_been_seen && self.shown.as_ref() == Some(decision);
        if !is_admitted {
            self.since = None;
        }
        is_admitted
    }
}

/// The name of a key that decides, which is blank for as long as the key would be refused.
pub(crate) fn key_name(key: char, is_waiting: bool) -> String {
    format!("[{}]", if is_waiting { ' ' } else { key })
}
