//! Draws lines of text at any terminal size, and records what a click on each would do.
//!
//! Only the terminal's own named colours are used, on its own background, so that light and dark
//! themes both work. No meaning rests on colour alone.

use std::ops::Range;

use crate::{ColourRole, split_at_width, truncate};
use inspan_core::text;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Widget};
use unicode_width::UnicodeWidthStr;

use crate::markdown_lines;
use crate::tui::key_event::Key;

/// What a click stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClickTarget {
    Key(Key),
    /// An item of the screen's list.
    Item(usize),
    /// One of a task's tabs.
    Tab(usize),
    /// One of the pages in the header.
    Page(usize),
    /// An option of a form's field.
    Choice(usize, usize),
}

pub(crate) struct Canvas<'a> {
    pub(crate) buffer: &'a mut Buffer,
    /// The clickable areas. Later ones are on top.
    pub(crate) targets: Vec<(Rect, ClickTarget)>,
    pub(crate) now: Timestamp,
    pub(crate) zone: &'a TimeZone,
    /// Whether the answer keys are still disabled, because the ask has only just appeared.
    pub(crate) is_waiting: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    parts: Vec<(Span<'static>, Option<ClickTarget>)>,
    target: Option<ClickTarget>,
}

pub(crate) fn style(colour: ColourRole) -> Style {
    match colour {
        ColourRole::Plain => Style::new(),
        ColourRole::Strong => Style::new().bold(),
        ColourRole::Dim => Style::new().dim(),
        ColourRole::Good => Style::new().green(),
        ColourRole::Bad => Style::new().red(),
        // Yellow cannot be read on white.
        ColourRole::Attention => Style::new().magenta().bold(),
        ColourRole::Active => Style::new().cyan(),
    }
}

/// For the current one of several tabs or options, and for a cursor.
pub(crate) fn highlight(is_current: bool) -> Style {
    if is_current { Style::new().reversed() } else { Style::new() }
}

impl Line {
    pub(crate) fn of(colour: ColourRole, content: impl AsRef<str>) -> Self {
        Self::default().add(colour, content)
    }

    pub(crate) fn add(self, colour: ColourRole, content: impl AsRef<str>) -> Self {
        self.styled(style(colour), content)
    }

    /// All text passes through here, which strips control sequences from it.
    pub(crate) fn styled(mut self, style: Style, content: impl AsRef<str>) -> Self {
        let content = text::printable(content.as_ref()).replace('\t', "    ").replace('\n', " ");
        self.parts.push((Span::styled(content, style), None));
        self
    }

    /// Makes the last `count` parts clickable.
    pub(crate) fn link(mut self, count: usize, target: ClickTarget) -> Self {
        self.parts.iter_mut().rev().take(count).for_each(|part| part.1 = Some(target));
        self
    }

    /// A key's name, and what it does.
    pub(crate) fn button(self, key: Key, name: &str, label: &str) -> Self {
        self.add(ColourRole::Strong, name)
            .add(ColourRole::Plain, format!(" {label}"))
            .link(2, ClickTarget::Key(key))
    }

    pub(crate) fn target(self, target: ClickTarget) -> Self {
        Self { target: Some(target), ..self }
    }

    pub(crate) fn then(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        Self { target: self.target.or(other.target), ..self }
    }

    pub(crate) fn width(&self) -> usize {
        self.parts.iter().map(|(span, _)| span.width()).sum()
    }

    /// Prefixes the cursor's bar if the line is selected, and a blank of the same width if not.
    pub(crate) fn marked(self, is_selected: bool) -> Self {
        Self::of(ColourRole::Active, if is_selected { "▌ " } else { "  " }).then(self)
    }

    /// Appends `right`, aligned to the right edge of `width`, if there is room for it.
    pub(crate) fn spread(self, right: Self, width: usize) -> Self {
        match width.checked_sub(self.width() + right.width() + 1) {
            Some(gap) => self.add(ColourRole::Plain, " ".repeat(gap + 1)).then(right),
            None => self,
        }
    }

    /// Breaks the line every `width` columns, even inside a word.
    pub(crate) fn folded(self, width: usize) -> Vec<Self> {
        let mut lines = Vec::new();
        let mut line = Self::default();
        for (span, _) in self.parts {
            let mut rest = span.content.as_ref();
            while !rest.is_empty() {
                let (now, later) = split_at_width(rest, width.max(2).saturating_sub(line.width()));
                line.parts.push((Span::styled(now.to_owned(), span.style), None));
                if !later.is_empty() {
                    lines.push(std::mem::take(&mut line));
                }
                rest = later;
            }
        }
        lines.into_iter().chain([line]).collect()
    }
}

/// Makes `content` one line, truncated or padded to exactly `width` columns.
pub(crate) fn fit(content: &str, width: usize) -> String {
    let content = truncate(&text::one_line(&text::head(content, 2_000)), width);
    format!("{content}{}", " ".repeat(width.saturating_sub(content.width())))
}

/// Wraps text, between words where possible.
pub(crate) fn wrap(colour: ColourRole, content: &str, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for mut rest in text::printable(content).replace('\t', "    ").split('\n') {
        loop {
            let (fitting, overflow) = split_at_width(rest, width.max(2));
            let (line, later) = match fitting.rfind(' ') {
                Some(space) if !overflow.is_empty() && space > fitting.len() / 3 => {
                    rest.split_at(space + 1)
                }
                _ => (fitting, overflow),
            };
            lines.push(Line::of(colour, line));
            if later.is_empty() {
                break;
            }
            rest = later;
        }
    }
    lines
}

pub(crate) fn markdown(source: &str, width: usize) -> Vec<Line> {
    markdown_lines(source).iter().flat_map(|line| wrap_styled(line, width)).collect()
}

/// Wraps a line between words where possible, and keeps the colour role of each part.
pub(crate) fn wrap_styled(parts: &[(ColourRole, String)], width: usize) -> Vec<Line> {
    let words = parts
        .iter()
        .flat_map(|(colour, part)| part.split_inclusive(' ').map(|word| Line::of(*colour, word)));
    let lines = pack(words.flat_map(|word| word.folded(width)), "", width);
    if lines.is_empty() { vec![Line::default()] } else { lines }
}

/// Lays items out side by side, on as many lines as they need.
pub(crate) fn pack(items: impl IntoIterator<Item = Line>, gap: &str, width: usize) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for item in items {
        match lines.pop_if(|last| last.width() + gap.width() + item.width() <= width) {
            Some(last) => lines.push(last.add(ColourRole::Dim, gap).then(item)),
            None => lines.push(item),
        }
    }
    lines
}

/// Takes up to `rows` off the top of `area`.
pub(crate) fn top(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    let taken = Rect { height, ..*area };
    area.y += height;
    area.height -= height;
    taken
}

pub(crate) fn bottom(area: &mut Rect, rows: usize) -> Rect {
    let height = rows.min(area.height.into()) as u16;
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

pub(crate) fn left(area: &mut Rect, columns: usize) -> Rect {
    let width = columns.min(area.width.into()) as u16;
    let taken = Rect { width, ..*area };
    area.x += width;
    area.width -= width;
    taken
}

/// A heading, with a line out to `width`.
pub(crate) fn rule(heading: Line, width: usize) -> Line {
    let rest = width.saturating_sub(heading.width() + 1);
    heading.add(ColourRole::Dim, format!(" {}", "─".repeat(rest)))
}

impl Canvas<'_> {
    pub(crate) fn lines(&mut self, area: Rect, lines: impl IntoIterator<Item = Line>) {
        for (mut row, line) in area.rows().zip(lines) {
            self.targets.extend(line.target.map(|target| (row, target)));
            for (span, target) in line.parts {
                let place = left(&mut row, span.width());
                self.targets.extend(target.map(|target| (place, target)));
                span.render(place, self.buffer);
            }
        }
    }

    /// Draws lines at the top of `area`, and shrinks `area` to what is left.
    pub(crate) fn stack(&mut self, area: &mut Rect, lines: impl IntoIterator<Item = Line>) {
        let lines: Vec<Line> = lines.into_iter().collect();
        self.lines(top(area, lines.len()), lines);
    }

    /// Draws lines from `offset`, after moving that just far enough to show `focus`.
    pub(crate) fn scrolled(
        &mut self,
        area: Rect,
        lines: Vec<Line>,
        focus: Option<Range<usize>>,
        offset: &mut usize,
    ) {
        let height = usize::from(area.height);
        if let Some(focus) = focus {
            *offset = (*offset).max(focus.end.saturating_sub(height)).min(focus.start);
        }
        *offset = (*offset).min(lines.len().saturating_sub(height));
        self.lines(area, lines.into_iter().skip(*offset));
    }

    /// Draws a box, and returns its inside.
    pub(crate) fn boxed(&mut self, area: Rect, title: &str, colour: ColourRole) -> Rect {
        let title = fit(title, usize::from(area.width).saturating_sub(6));
        let title =
            if title.trim().is_empty() { String::new() } else { format!(" {} ", title.trim_end()) };
        let block = Block::bordered().border_type(BorderType::Rounded).border_style(style(colour));
        let block = block.title(title).padding(Padding::horizontal(1));
        let inside = block.inner(area);
        Clear.render(area, self.buffer);
        block.render(area, self.buffer);
        inside.intersection(area)
    }

    /// Draws the placeholder for an empty list.
    pub(crate) fn placeholder(&mut self, area: Rect, heading: &str, more: &str) {
        let mut lines = vec![Line::default(), Line::of(ColourRole::Strong, heading)];
        lines.extend(wrap(ColourRole::Dim, more, usize::from(area.width).saturating_sub(4)));
        self.lines(area, lines.into_iter().map(|line| line.marked(false)));
    }

    pub(crate) fn age(&self, since: Timestamp) -> String {
        crate::age(since, self.now)
    }
}

/// The lines, with a label in a column of `width` before the first.
pub(crate) fn labelled(label: &str, width: usize, lines: Vec<Line>) -> Vec<Line> {
    let label_for =
        |index| Line::of(ColourRole::Dim, fit(if index == 0 { label } else { "" }, width));
    lines.into_iter().enumerate().map(|(index, line)| label_for(index).then(line)).collect()
}
