//! Drawing the Changes tab: the files, and the diff with its comments.

use super::ChangesTab;
use crate::tui::accidental_answer_guard::key_name;
use crate::tui::canvas::markdown;
use crate::tui::canvas::{Canvas, ClickTarget, Line, bottom, fit, left, rule, style, wrap};
use crate::tui::key_event::Key;
use crate::{ColourRole, RowKind, Token, TokenKind, finding_author};
use inspan_core::review::Finding;
use inspan_core::text;
use inspan_protocol::api::DiffQuery;
use inspan_protocol::view::TaskView;
use ratatui::layout::Rect;
use ratatui::style::Style;

/// Rows are highlighted this many at a time, as they come into view.
const CHUNK: usize = 100;

impl ChangesTab {
    pub(crate) fn draw(&mut self, canvas: &mut Canvas, mut area: Rect, task: &TaskView) {
        if self.diff.is_none() {
            return canvas.placeholder(area, "Reading the changes", "");
        }
        let status_line = self.status_line(canvas, task, area.width.into());
        canvas.lines(bottom(&mut area, 1), [status_line]);
        let heading = self.heading(task, area.width.into());
        canvas.stack(&mut area, heading);
        if self.patch.rows.is_empty() {
            return canvas.placeholder(area, "No changes", "What the agent changes shows here.");
        }
        self.cursor = self.cursor.min(self.patch.rows.len() - 1);
        if area.width > 100 && self.patch.files.len() > 1 {
            self.draw_files(canvas, left(&mut area, 30));
        }
        let width = usize::from(area.width);
        let height = usize::from(area.height);
        // Scrolls as little as it must to show the cursor's row, though rows differ in height.
        let mut room = height;
        self.top_row = self.top_row.min(self.cursor);
        for row in (self.top_row..=self.cursor).rev() {
            let Some(left) = room.checked_sub(self.lines(row, width).len()) else {
                self.top_row = (row + 1).min(self.cursor);
                break;
            };
            room = left;
        }
        let lines: Vec<Line> = (self.top_row..self.patch.rows.len())
            .flat_map(|row| self.lines(row, width))
            .take(height)
            .collect();
        canvas.lines(area, lines);
    }

    /// What is being asked, the start of the agent's summary, and which part of the work is shown.
    fn heading(&self, task: &TaskView, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        if let Some(ask) = task.asks.iter().find(|ask| !ask.heads.is_empty()) {
            lines.extend(wrap(ColourRole::Strong, &ask.question, width).into_iter().take(3));
            lines.extend(
                markdown(ask.detail.as_deref().unwrap_or_default(), width).into_iter().take(2),
            );
        }
        for comment in &self.unsent.outdated {
            let comment = format!("you, to go with the note: {comment}");
            lines.extend(wrap(ColourRole::Attention, &comment, width).into_iter().take(2));
        }
        let part = match self.part() {
            DiffQuery { turn: Some(number), .. } => format!("Only turn {number}"),
            DiffQuery { since_review: true, .. } => {
                "Only what changed since your review".to_owned()
            }
            _ => return lines,
        };
        lines.push(
            Line::of(ColourRole::Attention, part).add(ColourRole::Dim, "; o shows another part"),
        );
        lines
    }

    /// The line under the diff: what would be approved, and which file the cursor is in.
    fn status_line(&self, canvas: &Canvas, task: &TaskView, width: usize) -> Line {
        let current = task.row.repos.iter().filter_map(|repo| repo.head.as_ref());
        let heads = text::commits(self.heads());
        let line = match self.heads() {
            [] if self.part().turn.is_some() => Line::of(ColourRole::Dim, "An earlier turn"),
            [] if task.asks.iter().any(|ask| !ask.heads.is_empty()) => Line::of(
                ColourRole::Attention,
                "It was edited after its check. ",
            )
            .button(Key::Char('C'), "[C]", "Check again"),
            [] => Line::of(
                ColourRole::Attention,
                "This includes work that is not committed; r reads it again.",
            ),
            shown if current.ne(shown) => Line::of(
                ColourRole::Attention,
                format!("The work has moved on from {heads}; r shows it as it is now."),
            ),
            _ if self.can_decide(task) => {
                let approve = format!("Approve {heads}");
                let send_back = match self.comment_count() {
                    0 => "Send back".to_owned(),
                    count => format!("Send back with {}", text::count(count, "comment")),
                };
                Line::default()
                    .button(Key::Char('y'), &key_name('y', canvas.is_waiting), &approve)
                    .add(ColourRole::Plain, "  ")
                    .button(Key::Char('n'), "[n]", &send_back)
            }
            _ => Line::of(ColourRole::Dim, format!("At {heads}")),
        };
        let cut = if self.is_truncated() { ", cut at 16 MiB" } else { "" };
        let Some(row) = self.patch.rows.get(self.cursor) else { return line };
        let position = format!("file {} of {}{cut}", row.file + 1, self.patch.files.len());
        let room = width.saturating_sub(line.width() + position.len() + 5);
        let path = text::tail(self.patch.path(row), room);
        line.spread(Line::of(ColourRole::Dim, format!("{path} {position}")), width)
    }

    fn draw_files(&self, canvas: &mut Canvas, area: Rect) {
        let current = self.patch.rows[self.cursor].file;
        let height = usize::from(area.height);
        let hidden = (current + 1).saturating_sub(height);
        let files = self.patch.files.iter().enumerate().skip(hidden).take(height);
        let lines = files.map(|(index, file)| {
            let counts = counts(file.added, file.removed);
            let room = usize::from(area.width).saturating_sub(counts.width() + 3);
            let mark = if self.unsent.seen.contains(&index) { "✓ " } else { "" };
            let name =
                fit(&format!("{mark}{}", text::tail(&file.path, room.saturating_sub(3))), room);
            let colour = if index == current { ColourRole::Strong } else { ColourRole::Dim };
            Line::of(colour, name + " ").then(counts).target(ClickTarget::Item(file.start))
        });
        canvas.lines(area, lines);
    }

    /// A row of the diff, wrapped so that none of it is hidden, and the remarks on it.
    fn lines(&mut self, index: usize, width: usize) -> Vec<Line> {
        let patch = &self.patch;
        let start = index - index % CHUNK;
        let row = &patch.rows[index];
        let room = width.saturating_sub(10);
        let file = &patch.files[row.file];
        let mut lines = match row.kind {
            RowKind::File => {
                let heading = Line::of(ColourRole::Strong, format!("{} ", file.path))
                    .then(counts(file.added, file.removed))
                    .add(
                        ColourRole::Good,
                        if self.unsent.seen.contains(&row.file) { " ✓ seen" } else { "" },
                    );
                if heading.width() < width.saturating_sub(2) {
                    vec![rule(heading, width.saturating_sub(2))]
                } else {
                    heading.folded(width.saturating_sub(2))
                }
            }
            RowKind::Hunk | RowKind::Note => {
                let indent = |line| Line::of(ColourRole::Dim, "        ").then(line);
                Line::of(ColourRole::Dim, &row.text).folded(room).into_iter().map(indent).collect()
            }
            kind => {
                let tokens = self
                    .tokens
                    .entry(start)
                    .or_insert_with(|| patch.tokens(start..patch.rows.len().min(start + CHUNK)));
                let add = |line: Line, token: &Token| {
                    line.styled(token_style(token.kind, kind), &row.text[token.range.clone()])
                };
                let (colour, sign) = match kind {
                    RowKind::Added => (ColourRole::Good, '+'),
                    RowKind::Removed => (ColourRole::Bad, '-'),
                    _ => (ColourRole::Dim, ' '),
                };
                let mut number = if row.continues { None } else { row.line() };
                let with_margin = |code| {
                    let number = number.take().map(|line| line.to_string()).unwrap_or_default();
                    Line::of(colour, format!("{number:>5} {sign} ")).then(code)
                };
                let code = tokens[index - start].iter().fold(Line::default(), add).folded(room);
                code.into_iter().map(with_margin).collect()
            }
        };
        for (colour, remark) in self.remarks(index) {
            let note = wrap(colour, &remark, room.saturating_sub(2));
            lines.extend(note.into_iter().map(|line| Line::of(colour, "        ┃ ").then(line)));
        }
        let start = self.range_start.unwrap_or(self.cursor);
        let selected = start.min(self.cursor)..=start.max(self.cursor);
        let mark =
            |line: Line| line.marked(selected.contains(&index)).target(ClickTarget::Item(index));
        lines.into_iter().map(mark).collect()
    }

    /// The findings on a row, and the comment on it that is yet to be sent.
    fn remarks(&self, index: usize) -> Vec<(ColourRole, String)> {
        let finding = |finding: &Finding| {
            let comment = &finding.comment;
            let row = &self.patch.rows[index];
            let is_here = comment.file.as_deref() == Some(self.patch.path(row))
                && comment.line == row.line()
                && comment.end_line.is_none();
            let words = if is_here { comment.title.clone() } else { comment.describe() };
            let words = format!("{}: {words}", finding_author(finding));
            match &finding.resolution {
                _ if !finding.resolved => (ColourRole::Attention, words),
                reason => (
                    ColourRole::Dim,
                    format!("{words} (resolved. {})", reason.as_deref().unwrap_or_default()),
                ),
            }
        };
        let unsent = self
            .unsent
            .comments
            .get(&index)
            .map(|comment| (ColourRole::Attention, format!("you: {}", comment.text)));
        self.findings.get(&index).into_iter().flatten().map(finding).chain(unsent).collect()
    }
}

fn counts(added: usize, removed: usize) -> Line {
    Line::of(ColourRole::Good, format!("+{added}")).add(ColourRole::Bad, format!(" -{removed}"))
}

/// Removed lines are all red. In added lines, plain tokens are green.
fn token_style(token: TokenKind, row: RowKind) -> Style {
    match (token, row) {
        (_, RowKind::Removed) => style(ColourRole::Bad),
        (TokenKind::Plain, RowKind::Added) => style(ColourRole::Good),
        (TokenKind::Plain, _) => Style::new(),
        (TokenKind::Comment, _) => Style::new().dim().italic(),
        (TokenKind::Str | TokenKind::Constant, _) => Style::new().cyan(),
        (TokenKind::Keyword, _) => Style::new().magenta(),
        (TokenKind::Name, _) => Style::new().blue().bold(),
    }
}
