//! Views of the daemon's data, with no I/O: the terminal board ([`tui`]), the web pages ([`web`]),
//! and, at the root, the wording and parsing that both share with the CLI.

mod brief;
mod buttons;
mod colour_role;
mod form_errors;
mod form_values;
mod goal;
mod highlight;
mod invisibles;
mod markdown;
mod patch;
mod quota;
mod repo_names;
mod task;
mod transcript;
pub mod tui;
mod usage;
pub mod web;
mod width;

pub use self::brief::{BriefEntry, BriefSection, brief_sections, brief_summary};
pub use self::buttons::{
    AnswerButton, TRUNCATED_DIFF_QUESTION, TaskButton, answer_buttons, cancel_question, controls,
    join_commits, removal_question, verify_question,
};
pub use self::colour_role::ColourRole;
pub use self::goal::{goal_spending, goal_standing, goal_status, metric_scale, plotted};
pub use self::highlight::{Token, TokenKind};
pub use self::invisibles::show_invisibles;
pub use self::markdown::{StyledLine, markdown_lines};
pub use self::patch::{File, Patch, Row, RowKind};
pub use self::quota::QuotaMeter;
pub use self::repo_names::{RepoNames, file_name};
pub use self::task::{
    age, agent_label, ask_detail, ask_place, bases, can_be_edited, describe_script, describe_turn,
    finding_author, finding_status, has_markdown, has_terminal, is_draft, landing, progress,
    related_tasks, script_runs, sorted_findings, start_of_interest, status_note,
};
pub use self::transcript::{LogEntry, LogEntryKind, describe_event, is_redundant};
pub use self::usage::{
    AgentRow, DayUsage, REPORT_DAYS, agent_rows, cost_label, days, report_start, spent_on,
};
pub use self::width::{split_at_width, truncate};

/// How much of a log a board shows at first, in bytes.
pub const LOG_TAIL: u64 = 256 << 10;
