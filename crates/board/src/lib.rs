//! What the terminal board, the web page and the CLI show alike, in terms that fit any of them. It
//! does no I/O.

mod controls;
mod highlight;
mod patch;
mod spelling;
mod task;
mod tone;
mod transcript;
pub mod tui;
mod usage;
pub mod web;

pub use self::controls::{
    CUT_DIFF_QUESTION, Control, Reply, cancel_question, controls, removal_question, replies,
};
pub use self::highlight::{Token, TokenKind};
pub use self::patch::{File, Patch, Row, RowKind};
pub use self::spelling::spelled_diff;
pub use self::task::{
    age, agent_at, can_be_edited, evidence, file_name, finding_standing, has_terminal, is_draft,
    progress, script_runs, standing,
};
pub use self::tone::Tone;
pub use self::transcript::{LogEntry, LogEntryKind, happening, is_implied};
pub use self::usage::{
    DAYS, Day, agent_standing, days, report_start, spend_of, thousands, tokens_of,
};

/// How much of a log a board shows at first, in bytes.
pub const LOG_TAIL: u64 = 256 << 10;
