//! A conversation or a check's output, scrolled from the bottom.

use std::collections::VecDeque;

use crate::{LogEntry, LogEntryKind, Tone};
use inspan_core::text;
use inspan_protocol::api::LogItem;
use ratatui::layout::Rect;

use crate::tui::canvas::{Canvas, Line, wrap};

/// `inspan log` has the rest.
const LINES_KEPT: usize = 20_000;
const LINE_BYTES: usize = 4 << 10;
/// How many lines of a message or a tool's result are shown.
const QUOTED_LINES: usize = 8;

#[derive(Default)]
pub(crate) struct Transcript {
    /// One entry for each line.
    lines: VecDeque<LogEntry>,
    /// Whether the last line has yet to end.
    is_open: bool,
    /// How many lines are below the screen. At zero, the view follows new output.
    below: usize,
}

impl Transcript {
    pub(crate) fn add(&mut self, item: &LogItem) {
        let Some(LogEntry { kind, tone, text: content }) = LogEntry::of(item) else { return };
        if kind == LogEntryKind::Text {
            self.lines.retain(|line| line.kind != LogEntryKind::Delta);
        }
        let before = self.lines.len();
        let is_stream = matches!(kind, LogEntryKind::Delta | LogEntryKind::Output);
        let mut lines: Vec<String> =
            content.split_terminator('\n').map(|line| text::head(line, LINE_BYTES)).collect();
        if matches!(kind, LogEntryKind::Message | LogEntryKind::ToolResult)
            && lines.len() > QUOTED_LINES + 1
        {
            let cut = lines.drain(QUOTED_LINES..).count();
            lines.push(format!("… {cut} more lines"));
        }
        let mut lines = lines.into_iter();
        if self.is_open
            && let Some(last) = self.lines.back_mut()
            && last.kind == kind
            && last.text.len() < LINE_BYTES
        {
            last.text.extend(lines.next());
        }
        self.lines.extend(lines.map(|text| LogEntry { kind, tone, text }));
        self.is_open = is_stream && !content.ends_with('\n');
        if self.below > 0 {
            self.below += self.lines.len() - before;
        }
        self.lines.drain(..self.lines.len().saturating_sub(LINES_KEPT));
    }

    pub(crate) fn scroll(&mut self, down: isize) {
        self.below = self.below.saturating_add_signed(-down).min(self.lines.len());
    }

    pub(crate) fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let width = usize::from(area.width);
        let height = usize::from(area.height);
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

fn folded(line: &LogEntry, width: usize) -> Vec<Line> {
    let (first, others, tone) = match line.kind {
        LogEntryKind::Event | LogEntryKind::Skipped if line.tone == Tone::Plain => {
            ("· ", "  ", Tone::Dim)
        }
        LogEntryKind::Event | LogEntryKind::Skipped => ("· ", "  ", line.tone),
        LogEntryKind::Message => ("> ", "> ", Tone::Dim),
        LogEntryKind::ToolCall => ("▸ ", "  ", line.tone),
        LogEntryKind::ToolResult => ("  │ ", "  │ ", line.tone),
        LogEntryKind::Text | LogEntryKind::Delta | LogEntryKind::Output => ("", "", line.tone),
    };
    let margins = [first].into_iter().chain(std::iter::repeat(others));
    let lines = wrap(tone, &line.text, width.saturating_sub(first.chars().count()));
    margins.zip(lines).map(|(margin, part)| Line::of(tone, margin).then(part)).collect()
}
