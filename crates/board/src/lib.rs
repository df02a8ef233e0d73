//! What the terminal board, the web page and the CLI show alike, in terms that fit any of them. It
//! does no I/O.

mod controls;
mod highlight;
mod patch;
mod task;
mod tone;
mod transcript;
mod usage;

pub use self::controls::{Control, Reply, cancel_question, controls, replies};
pub use self::highlight::{Token, TokenKind};
pub use self::patch::{File, Patch, Row, RowKind};
pub use self::task::{age, agent_at, finding_standing, is_draft, repo_name, standing};
pub use self::tone::Tone;
pub use self::transcript::{Piece, PieceKind, happening, is_implied};
pub use self::usage::{DAYS, Day, agent_standing, days, spend_of, thousands};

/// How much of a log a board shows at first, in bytes.
pub const LOG_TAIL: u64 = 256 << 10;
