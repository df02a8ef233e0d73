//! Aligned columns.

use anstyle::Style;
use inspan_board::truncate;
use inspan_core::text;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use crate::printer::{self, DIM, paint};

const GAP: usize = 2;
/// No column is cut to less than this.
const MIN_WIDTH: usize = 9;

pub(crate) struct Cell {
    text: String,
    style: Style,
}

pub(crate) fn cell(style: Style, text: impl ToString) -> Cell {
    Cell { text: text::one_line(&text.to_string()), style }
}

impl Cell {
    /// Prefixes `margin`. Its spaces are kept, whereas those in a cell's text are collapsed.
    pub(crate) fn after(self, margin: String) -> Self {
        Self { text: margin + &self.text, ..self }
    }
}

pub(crate) fn heading(names: &[&str]) -> Vec<Cell> {
    names.iter().map(|name| cell(DIM, name)).collect()
}

/// A table that fits the terminal, under a heading; or nothing, if it has no rows.
pub(crate) fn with_heading(names: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
    let rows: Vec<_> = [heading(names)].into_iter().chain(rows).collect();
    if rows.len() > 1 { table(&rows, printer::width()) } else { String::new() }
}

/// With a `width`, the widest columns are cut until the rows fit.
pub(crate) fn table(rows: &[Vec<Cell>], width: Option<usize>) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let widest =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.text.width())).max();
    let mut widths: Vec<usize> = (0..columns).filter_map(widest).collect();
    let total = |widths: &[usize]| {
        widths.iter().map(|width| width + GAP).sum::<usize>().saturating_sub(GAP)
    };
    while width.is_some_and(|width| total(&widths) > width)
        && let Some(most) = widths.iter_mut().max().filter(|most| **most > MIN_WIDTH)
    {
        *most -= 1;
    }

    let line = |row: &Vec<Cell>| {
        let mut line = String::new();
        let mut padding = 0;
        for (cell, width) in row.iter().zip(&widths) {
            let text = truncate(&cell.text, *width);
            if !text.is_empty() {
                line += &" ".repeat(std::mem::take(&mut padding));
                line += &paint(cell.style, &text);
            }
            padding += width.saturating_sub(text.width()) + GAP;
        }
        line
    };
    rows.iter().map(line).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::printer::PLAIN;

    #[test]
    fn wide_characters_stay_aligned_and_within_any_width() {
        let row = |title: &str| vec![cell(PLAIN, title), cell(PLAIN, "|")];
        let rows =
            [row("中文"), row("🔥🔥\x1b[31m\n"), row(&"é".repeat(1_000)), row(&"中".repeat(99))];
        for width in 0..120 {
            for line in table(&rows, Some(width)).lines() {
                assert_eq!(line.width(), width.max(MIN_WIDTH + GAP + 1), "{line}");
            }
        }
    }
}
