//! Formats API data for a terminal. All untrusted text passes through [`paint`].

pub(crate) mod ask;
pub(crate) mod brief;
pub(crate) mod diff;
pub(crate) mod flow;
pub(crate) mod goal;
pub(crate) mod log;
pub(crate) mod table;
pub(crate) mod task_details;
pub(crate) mod task_list;
pub(crate) mod trace;

use std::io::{IsTerminal, stdout};

use anstyle::Style;
use inspan_board::ColourRole;
use inspan_board::StyledLine;
use inspan_core::text;
use itertools::Itertools;
use jiff::Timestamp;

use crate::printer::{ACTIVE, ATTENTION, BAD, BOLD, DIM, GOOD, PLAIN, paint};

fn age(since: Timestamp) -> String {
    inspan_board::age(since, Timestamp::now())
}

fn style(colour: ColourRole) -> Style {
    match colour {
        ColourRole::Plain => PLAIN,
        ColourRole::Strong => BOLD,
        ColourRole::Dim => DIM,
        ColourRole::Good => GOOD,
        ColourRole::Bad => BAD,
        ColourRole::Attention => ATTENTION,
        ColourRole::Active => ACTIVE,
    }
}

/// The first `max_lines` of `text`, each prefixed with `margin`.
fn quoted(text: &str, margin: &str, style: Style, max_lines: usize) -> String {
    let text = text::printable(text);
    with_margin(text.trim_end().lines().map(|line| paint(style, line)).collect(), margin, max_lines)
}

/// An agent's words, rendered on a terminal. In a pipe they stay as they were written.
fn markdown(text: &str, margin: &str, max_lines: usize) -> String {
    if !stdout().is_terminal() {
        return quoted(text, margin, PLAIN, max_lines);
    }
    let painted =
        |line: StyledLine| line.iter().map(|(colour, part)| paint(style(*colour), part)).join("");
    with_margin(
        inspan_board::markdown_lines(text).into_iter().map(painted).collect(),
        margin,
        max_lines,
    )
}

fn with_margin(mut lines: Vec<String>, margin: &str, max_lines: usize) -> String {
    if lines.len() > max_lines {
        let more = text::count(lines.drain(max_lines..).count(), "line");
        lines.push(paint(DIM, format!("… {more} more")));
    }
    lines.iter().map(|line| format!("{}{line}", paint(DIM, margin))).join("\n")
}
