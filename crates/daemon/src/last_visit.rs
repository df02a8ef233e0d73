//! When a person was last here, so that the brief can cover their absence.

use std::fs;

use inspan_sys::Home;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// A longer gap between two commands is an absence.
const ABSENCE: SignedDuration = SignedDuration::from_hours(1);
/// The file is written at most this often.
const PRECISION: SignedDuration = SignedDuration::from_secs(60);
/// What the brief covers if no absence is known.
const USUAL_PERIOD: SignedDuration = SignedDuration::from_hours(24);

#[derive(Serialize, Deserialize)]
pub(crate) struct UserActivity {
    last_command: Timestamp,
    /// When the last absence that has ended began.
    last_left: Option<Timestamp>,
}

impl UserActivity {
    /// A file that is missing or damaged only changes the brief's default period.
    pub(crate) fn read(home: &Home) -> Option<Self> {
        serde_json::from_slice(&fs::read(home.presence()).ok()?).ok()
    }

    pub(crate) fn is_away(&self, now: Timestamp) -> bool {
        now.duration_since(self.last_command) >= ABSENCE
    }

    fn left_at(&self, now: Timestamp) -> Option<Timestamp> {
        if self.is_away(now) { Some(self.last_command) } else { self.last_left }
    }
}

pub(crate) fn start_of_brief(home: &Home, now: Timestamp) -> Timestamp {
    UserActivity::read(home)
        .and_then(|presence| presence.left_at(now))
        .unwrap_or(now - USUAL_PERIOD)
}

/// A person has given a command.
pub(crate) fn record(home: &Home, now: Timestamp) {
    let earlier = UserActivity::read(home);
    if earlier
        .as_ref()
        .is_some_and(|earlier| now.duration_since(earlier.last_command).abs() < PRECISION)
    {
        return;
    }
    let last_left = earlier.and_then(|earlier| earlier.left_at(now));
    let text =
        serde_json::to_vec(&UserActivity { last_command: now, last_left }).unwrap_or_default();
    if let Err(error) = fs::write(home.presence(), text) {
        tracing::warn!("cannot record the time of the last command: {error}");
    }
}
