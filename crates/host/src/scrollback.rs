//! The rows that have scrolled off a terminal's screen. They are kept as text, which is many times
//! smaller than cells.

use std::collections::VecDeque;
use std::fmt::Write;

use avt::{Color, Observation, Observer, Pen, Row};

pub(crate) struct Scrollback {
    limit: usize,
    /// Oldest first, each with whether it wraps to the next.
    rows: VecDeque<(String, bool)>,
}

impl Scrollback {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, rows: VecDeque::new() }
    }

    pub(crate) fn clear(&mut self) {
        self.rows.clear();
    }

    /// Each row with its styles.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &str> {
        self.rows.iter().map(|(row, _)| row.as_str())
    }

    /// Plain text, with wrapped rows joined.
    pub(crate) fn text(&self) -> String {
        let mut text = String::new();
        for (row, wraps) in &self.rows {
            let mut pieces = row.split('\x1b');
            text.extend(pieces.next());
            text.extend(pieces.filter_map(|styled| Some(styled.split_once('m')?.1)));
            if !wraps {
                text.push('\n');
            }
        }
        text
    }
}

impl Observer for Scrollback {
    type Output = ();

    fn evicted(&mut self, _: &mut Observation, row: &Row) {
        // Reusing the oldest row saves an allocation.
        let oldest = if self.rows.len() >= self.limit { self.rows.pop_front() } else { None };
        let mut text = oldest.map_or_else(|| String::with_capacity(row.len()), |(text, _)| text);
        text.clear();
        write_styled(&mut text, row);
        self.rows.push_back((text, row.wraps_to_next()));
    }

    fn end(&mut self, _: &mut Observation) {}
}

/// Writes a row with its styles, starting and ending in the default style.
pub(crate) fn write_styled(text: &mut String, row: &Row) {
    let cells = row.cells();
    let plain = Pen::default();
    let is_used =
        |cell: &avt::Cell| row.wraps_to_next() || cell.char() != ' ' || *cell.pen() != plain;
    let used = cells.iter().rposition(is_used).map_or(0, |last| last + 1);
    let mut pen = &plain;
    for cell in cells[..used].iter().filter(|cell| cell.width() > 0) {
        if cell.pen() != pen {
            pen = cell.pen();
            write_style(text, pen);
        }
        text.push(cell.char());
    }
    if *pen != plain {
        *text += "\x1b[m";
    }
}

fn write_style(text: &mut String, pen: &Pen) {
    let attributes = [
        (pen.is_bold(), ";1"),
        (pen.is_faint(), ";2"),
        (pen.is_italic(), ";3"),
        (pen.is_underline(), ";4"),
        (pen.is_inverse(), ";7"),
        (pen.is_strikethrough(), ";9"),
    ];
    *text += "\x1b[0";
    text.extend(attributes.into_iter().filter_map(|(is_set, code)| is_set.then_some(code)));
    for (code, colour) in [(38, pen.foreground()), (48, pen.background())] {
        // Writing to a string cannot fail.
        let _ = match colour {
            Some(Color::Indexed(index @ 0..8)) => write!(text, ";{}", code - 8 + index),
            Some(Color::Indexed(index)) => write!(text, ";{code};5;{index}"),
            Some(Color::RGB(rgb)) => write!(text, ";{code};2;{};{};{}", rgb.r, rgb.g, rgb.b),
            None => Ok(()),
        };
    }
    text.push('m');
}
