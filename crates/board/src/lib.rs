//! Views of the daemon's data, with no I/O: the terminal board ([`tui`]), the web pages ([`html`]),
//! and, at the root, the wording and parsing that both share with the CLI.

mod action_buttons;
mod brief_text;
mod diff_parser;
mod form_prefill;
mod goal_text;
pub mod html;
mod invisible_chars;
mod markdown;
mod quota_text;
mod reword_form_errors;
mod semantic_colours;
mod short_repo_names;
mod spending_stats;
mod syntax_highlighting;
mod task_text;
mod transcript_text;
mod truncate;
pub mod tui;

pub use self::action_buttons::{
    AnswerButton, TRUNCATED_DIFF_QUESTION, TaskButton, answer_buttons, cancel_question, controls,
    join_commits, removal_question, verify_question,
};
pub use self::brief_text::{BriefEntry, BriefSection, brief_sections, brief_summary};
pub use self::diff_parser::{Patch, PatchFile, Row, RowKind};
pub use self::goal_text::{goal_spending, goal_standing, goal_status, metric_scale, plotted};
pub use self::invisible_chars::show_invisibles;
pub use self::markdown::{StyledLine, markdown_lines};
pub use self::quota_text::QuotaMeter;
pub use self::semantic_colours::ColourRole;
pub use self::short_repo_names::{RepoNames, file_name};
pub use self::spending_stats::{
    AgentStatusRow, DayUsage, REPORT_DAYS, agent_rows, cost_label, days, report_start, spent_on,
};
pub use self::syntax_highlighting::{Token, TokenKind};
pub use self::task_text::{
    age, agent_label, ask_detail, ask_place, bases, can_be_edited, describe_script, describe_turn,
    finding_author, finding_status, has_markdown, has_terminal, is_draft, landing, progress,
    related_tasks, script_runs, sorted_findings, start_of_interest, status_note,
};
pub use self::transcript_text::{LogEntry, LogEntryKind, describe_event, is_redundant};
pub use self::truncate::{split_at_width, truncate};

/// How much of a log a board shows at first, in bytes.
pub const LOG_TAIL: u64 = 256 << 10;
