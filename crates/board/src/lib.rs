//! What the terminal board, the web page and the CLI show alike, in terms that fit any of them. It
//! does no I/O.

mod controls;
mod highlight;
mod patch;
mod transcript;
mod usage;

use std::time::Duration;

use inspan_core::{State, text};
use inspan_protocol::view::TaskRow;
use jiff::Timestamp;
use serde::Serialize;

pub use self::controls::{Control, Reply, cancel_question, controls, is_draft, replies};
pub use self::highlight::{Token, TokenKind};
pub use self::patch::{File, Patch, Row, RowKind};
pub use self::transcript::{Piece, PieceKind, happening, is_implied};
pub use self::usage::{DAYS, Day, agent_standing, days, spend_of, thousands};

/// How much of a log a board shows at first, in bytes.
pub const LOG_TAIL: u64 = 256 << 10;

/// What a colour means. Each front end has its own colours for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Plain,
    Strong,
    Dim,
    Good,
    Bad,
    Attention,
    Active,
}

impl Tone {
    pub fn of(state: State) -> Self {
        match state {
            State::Running => Self::Active,
            State::NeedsYou => Self::Attention,
            State::Done => Self::Good,
            State::Cancelled => Self::Dim,
            State::Queued | State::Waiting | State::Paused => Self::Plain,
        }
    }

    /// Of a run, by its outcome.
    pub fn of_outcome(outcome: Option<&str>) -> Self {
        match outcome {
            None => Self::Active,
            Some("finished" | "passed") => Self::Good,
            Some(_) => Self::Bad,
        }
    }
}

/// `3m`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    text::span(Duration::from_secs(now.duration_since(since).as_secs().max(0).unsigned_abs()))
}

/// A repository by the last part of its path.
pub fn repo_name(path: &std::path::Path) -> String {
    text::one_line(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy())
}

/// Where a task stands, beyond its state: why it waits, or what came of it.
pub fn standing(task: &inspan_protocol::view::TaskRow) -> Option<String> {
    let landed = task.repos.iter().find_map(|it| Some((it.landed_commit.as_ref()?, &it.base)));
    match (landed, &task.reason) {
        (_, Some(_)) if task.state == State::Cancelled || is_draft(task) => None,
        (_, Some(reason)) => Some(text::one_line(reason)),
        (Some((commit, base)), None) => {
            Some(text::one_line(&format!("Landed on {base} as {}.", commit.short())))
        }
        (None, None) => None,
    }
}

pub fn finding_standing(finding: &inspan_core::Finding) -> (Tone, &'static str) {
    match (finding.resolved, finding.remark.blocking) {
        (true, _) => (Tone::Good, "resolved"),
        (false, true) => (Tone::Bad, "blocking"),
        (false, false) => (Tone::Plain, "suggestion"),
    }
}

/// A task's agent, with the worker or the pool that it runs on.
pub fn agent_at(task: &TaskRow) -> String {
    match task.worker.as_ref().or(task.pool.as_ref()) {
        Some(place) => format!("{}@{place}", task.agent),
        None => task.agent.clone(),
    }
}
