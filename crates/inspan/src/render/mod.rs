//! Making text for people. Everything from outside passes through [`paint`].

pub(crate) mod diff;
pub(crate) mod flow;
pub(crate) mod log;
pub(crate) mod table;
pub(crate) mod task;

use anstyle::Style;
use inspan_core::text;
use jiff::Timestamp;

use crate::out::{DIM, paint};

/// `3m`.
fn age(since: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(since).as_secs().max(0).unsigned_abs();
    text::span(std::time::Duration::from_secs(seconds))
}

/// The first `most` lines of `text`, each after `margin`.
pub(crate) fn quoted(text: &str, margin: &str, style: Style, most: usize) -> String {
    let text = text::printable(text);
    let all: Vec<&str> = text.trim_end().lines().collect();
    let mut lines: Vec<String> = all.iter().take(most).map(|line| paint(style, line)).collect();
    if all.len() > most {
        lines.push(paint(DIM, format!("… {} more", text::count(all.len() - most, "line"))));
    }
    let lines: Vec<String> =
        lines.iter().map(|line| format!("{}{line}", paint(DIM, margin))).collect();
    lines.join("\n")
}
