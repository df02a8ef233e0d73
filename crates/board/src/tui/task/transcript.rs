//! A conversation or a check's output, scrolled from the bottom.

use std::collections::VecDeque;

use crate::{ColourRole, LogEntry, LogEntryKind};
use inspan_core::text;
use inspan_protocol::api::LogItem;
use ratatui::layout::Rect;

use crate::tui::canvas::wrap_styled;
use crate::tui::canvas::{Canvas, Line, wrap};
use crate::{StyledLine, markdown_lines};

/// `inspan log` has the rest.
const LINES_KEPT: usize = 20_000;
const LINE_BYTES: usize = 4 << 10;
/// How many lines of a message or a tool's result are shown.
const QUOTED_LINES: usize = 8;

/// How many lines of an edit are shown.
const DIFF_LINES: usize = 24;

#[derive(Default)]
pub(crate) struct Transcript {
    lines: VecDeque<Row>,
    /// Whether the last line has yet to end.
    is_open: bool,
    /// How many lines are below the screen. At zero, the view follows new output.
    below: usize,
    /// Whether the view stays on the first failure, as it does until it is scrolled.
    pub(crate) seeks_failure: bool,
}

/// One line, before it is wrapped.
struct Row {
    kind: LogEntryKind,
    colour: ColourRole,
    parts: StyledLine,
    /// The tool call that it belongs to.
    call: Option<String>,
    is_failure: bool,
}

impl Transcript {
    pub(crate) fn add(&mut self, item: &LogItem) {
        let Some(entry) = LogEntry::of(item) else { return };
        if entry.kind == LogEntryKind::Text {
            self.lines.retain(|line| line.kind != LogEntryKind::Delta);
        }
        let before = self.lines.len();
        let mut rows = rows(&entry).into_iter();
        if self.is_open
            && let Some(last) = self.lines.back_mut()
            && last.kind == entry.kind
            && last.parts.iter().map(|(_, part)| part.len()).sum::<usize>() < LINE_BYTES
            && let Some(rest) = rows.next()
        {
            last.parts.extend(rest.parts);
            last.is_failure |= rest.is_failure;
        }
        // Calls may run at the same time, so a result goes under its own.
        let own_call = entry.call.as_ref().filter(|_| entry.kind == LogEntryKind::ToolResult);
        let place =
            own_call.and_then(|_| self.lines.iter().rposition(|line| line.call == entry.call));
        let later = self.lines.split_off(place.map_or(self.lines.len(), |last| last + 1));
        self.lines.extend(rows.chain(later));

        let is_stream = matches!(entry.kind, LogEntryKind::Delta | LogEntryKind::Output);
        self.is_open = is_stream && !entry.text.ends_with('\n');
        if self.below > 0 {
            self.below += self.lines.len() - before;
        }
        self.lines.drain(..self.lines.len().saturating_sub(LINES_KEPT));
    }

    pub(crate) fn scroll(&mut self, down: isize) {
        self.seeks_failure = false;
        self.below = self.below.saturating_add_signed(-down).min(self.lines.len());
    }

    pub(crate) fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        if self.seeks_failure
            && let Some(first) = self.lines.iter().position(|line| line.is_failure)
        {
            let mut room = height;
            let shown = self.lines.range(first..).take_while(|line| {
                room.checked_sub(folded(line, width).len()).inspect(|left| room = *left).is_some()
            });
            self.below = self.lines.len() - first - shown.count().max(1);
        }
        let heights = self.lines.iter().scan(0, |sum, line| {
            *sum += folded(line, width).len();
            Some(*sum)
        });
        let first_screen = heights.take_while(|sum| *sum <= height).count();
        self.below = self.below.min(self.lines.len() - first_screen.max(1).min(self.lines.len()));
        let newest_first = self.lines.iter().rev().skip(self.below);
        let upwards = newest_first.flat_map(|line| folded(line, width).into_iter().rev());
        let mut lines: Vec<Line> = upwards.take(height).collect();
        lines.reverse();
        canvas.lines(area, lines);
    }
}

fn rows(entry: &LogEntry) -> Vec<Row> {
    let plain = |colour, line: &str| vec![(colour, text::head(line, LINE_BYTES))];
    let shorten = |lines: &mut Vec<StyledLine>, most: usize| {
        if lines.len() > most + 1 {
            let cut = lines.drain(most..).count();
            lines.push(plain(ColourRole::Dim, &format!("… {cut} more lines")));
        }
    };
    let mut lines: Vec<StyledLine> = match entry.kind {
        LogEntryKind::Text => markdown_lines(&entry.text),
        _ => entry.text.split_terminator('\n').map(|line| plain(entry.colour, line)).collect(),
    };
    if matches!(entry.kind, LogEntryKind::Message | LogEntryKind::ToolResult) {
        shorten(&mut lines, QUOTED_LINES);
    }
    let calls = lines.len();
    if let Some(diff) = &entry.diff {
        lines.extend(diff.lines().map(|line| plain(ColourRole::of_diff_line(line), line)));
        shorten(&mut lines, DIFF_LINES);
    }
    let row = |(index, parts)| Row {
        kind: if index < calls { entry.kind } else { LogEntryKind::ToolResult },
        colour: entry.colour,
        parts,
        call: entry.call.clone(),
        is_failure: entry.failure == Some(index),
    };
    lines.into_iter().enumerate().map(row).collect()
}

fn folded(line: &Row, width: usize) -> Vec<Line> {
    let (first, others, colour) = match line.kind {
        LogEntryKind::Event | LogEntryKind::Skipped if line.colour == ColourRole::Plain => {
            ("· ", "  ", ColourRole::Dim)
        }
        LogEntryKind::Event | LogEntryKind::Skipped => ("· ", "  ", line.colour),
        LogEntryKind::Message => ("> ", "> ", ColourRole::Dim),
        LogEntryKind::ToolCall => ("▸ ", "  ", line.colour),
        LogEntryKind::ToolResult => ("  │ ", "  │ ", line.colour),
        LogEntryKind::Text | LogEntryKind::Delta | LogEntryKind::Output => ("", "", line.colour),
    };
    let margins = [first].into_iter().chain(std::iter::repeat(others));
    let width = width.saturating_sub(first.chars().count());
    let lines = match &line.parts[..] {
        [(own, whole)] if *own == line.colour => wrap(colour, whole, width),
        parts => wrap_styled(parts, width),
    };
    margins.zip(lines).map(|(margin, part)| Line::of(colour, margin).then(part)).collect()
}
