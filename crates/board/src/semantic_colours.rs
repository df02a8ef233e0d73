//! Semantic colours.

use inspan_core::task::State;
use serde::Serialize;

/// What a colour means. Each front end has its own colours for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ColourRole {
    Plain,
    Strong,
    Dim,
    Good,
    Bad,
    Attention,
    Active,
}

impl ColourRole {
    pub fn of(state: State) -> Self {
        match state {
            State::Running => Self::Active,
            State::NeedsYou => Self::Attention,
            State::Done => Self::Good,
            State::Cancelled => Self::Dim,
            State::Queued | State::Waiting | State::Paused => Self::Plain,
        }
    }

    pub fn of_diff_line(line: &str) -> Self {
        match line.as_bytes().first() {
            Some(b'+') => Self::Good,
            Some(b'-') => Self::Bad,
            _ => Self::Dim,
        }
    }

    /// The colour role of a run. One with no outcome is still running.
    pub fn of_outcome(outcome: Option<&str>) -> Self {
        match outcome {
            None => Self::Active,
            Some("finished" | "passed") => Self::Good,
            Some(_) => Self::Bad,
        }
    }
}
