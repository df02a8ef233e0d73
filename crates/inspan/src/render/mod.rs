//! Formats API data for a terminal. All untrusted text passes through [`paint`].

pub(crate) mod ask;
pub(crate) mod diff;
pub(crate) mod flow;
pub(crate) mod log;
pub(crate) mod table;
pub(crate) mod task;
pub(crate) mod task_details;
pub(crate) mod trace;

use anstyle::Style;
use inspan_board::Tone;
use inspan_core::text;
use itertools::Itertools;
use jiff::Timestamp;

use crate::out::{ACTIVE, ATTENTION, BAD, BOLD, DIM, GOOD, PLAIN, paint};

fn age(since: Timestamp) -> String {
    inspan_board::age(since, Timestamp::now())
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Strong => BOLD,
        Tone::Dim => DIM,
        Tone::Good => GOOD,
        Tone::Bad => BAD,
        Tone::Attention => ATTENTION,
        Tone::Active => ACTIVE,
    }
}

/// The first `max_lines` of `text`, each prefixed with `margin`.
fn quoted(text: &str, margin: &str, style: Style, max_lines: usize) -> String {
    let text = text::printable(text);
    let all: Vec<&str> = text.trim_end().lines().collect();
    let mut lines: Vec<String> =
        all.iter().take(max_lines).map(|line| paint(style, line)).collect();
    if all.len() > max_lines {
        lines.push(paint(DIM, format!("… {} more", text::count(all.len() - max_lines, "line"))));
    }
    lines.iter().map(|line| format!("{}{line}", paint(DIM, margin))).join("\n")
}
