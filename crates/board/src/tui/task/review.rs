//! The Changes tab, where a diff is commented on, approved or sent back.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::{
    Patch, RowKind, TRUNCATED_DIFF_QUESTION, Token, TokenKind, Tone, finding_author, join_commits,
    verify_question,
};
use inspan_core::review::{Finding, ReviewComment};
use inspan_core::{CommitId, TaskId, text};
use inspan_protocol::api::DiffQuery;
use inspan_protocol::api::{Action, Comment, Diff};
use inspan_protocol::view::TaskView;
use ratatui::layout::Rect;
use ratatui::style::Style;
use serde::{Deserialize, Serialize};

use crate::Row;
use crate::tui::canvas::markdown;
use crate::tui::canvas::{Canvas, Line, Target, bottom, fit, left, rule, style, wrap};
use crate::tui::decision_guard::key_name;
use crate::tui::dialog::Prompt;
use crate::tui::key::{Hint, Key, move_index};
use crate::tui::screen::Next;
use crate::tui::{Request, dialog};

/// Rows are highlighted this many at a time, as they come into view.
const CHUNK: usize = 100;

#[derive(Default)]
pub(crate) struct Review {
    diff: Option<Diff>,
    patch: Patch,
    /// The tokens of each highlighted chunk, keyed by its first row.
    tokens: BTreeMap<usize, Vec<Vec<Token>>>,
    cursor: usize,
    /// The row at the top of the screen.
    top_row: usize,
    /// The row at which the range of the next comment starts.
    range_start: Option<usize>,
    /// The findings that are shown under each row.
    findings: BTreeMap<usize, Vec<Finding>>,
    unsent: Unsent,
}

/// What a person has done in a review that is not finished.
#[derive(Default, Serialize, Deserialize)]
struct Unsent {
    /// The diff that the rows and files are numbered in, and its commits.
    digest: u64,
    commits: Vec<CommitId>,
    /// Keyed by row.
    comments: BTreeMap<usize, Comment>,
    /// The files that are marked as seen.
    seen: BTreeSet<usize>,
    /// Comments from an earlier version of the diff, each with its file and line there.
    outdated: Vec<String>,
}

impl Review {
    pub(crate) fn on_data(&mut self, diff: Diff) {
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&diff.diff);
        if digest != self.unsent.digest {
            self.unsent = Unsent { digest, outdated: self.comments_as_text(), ..Unsent::default() };
        }
        if self.diff.as_ref().is_none_or(|shown| shown.diff != diff.diff) {
            let unsent = std::mem::take(&mut self.unsent);
            *self = Self { patch: Patch::parse(&diff.diff), unsent, ..Self::default() };
        }
        self.unsent.commits.clone_from(&diff.heads);
        let placed = self.patch.place(&diff).into_iter();
        self.findings.clear();
        for (row, findings) in placed {
            self.findings
                .entry(row.unwrap_or(0))
                .or_default()
                .extend(findings.into_iter().cloned());
        }
        self.diff = Some(diff);
    }

    pub(crate) fn draft(&self) -> Option<String> {
        let has_any = self.has_comments() || !self.unsent.seen.is_empty();
        serde_json::to_string(&self.unsent).ok().filter(|_| has_any)
    }

    pub(crate) fn restore(&mut self, draft: &str) {
        self.unsent = serde_json::from_str(draft).unwrap_or_default();
    }

    pub(crate) fn has_comments(&self) -> bool {
        self.comment_count() > 0
    }

    pub(crate) fn is_truncated(&self) -> bool {
        self.diff.as_ref().is_some_and(|diff| diff.truncated)
    }

    fn comment_count(&self) -> usize {
        self.unsent.comments.len() + self.unsent.outdated.len()
    }

    fn line_comments(&self) -> Vec<Comment> {
        self.unsent.comments.values().cloned().collect()
    }

    /// An empty comment on the cursor's row, or on the range that ends there.
    fn place_at_cursor(&self) -> Option<Comment> {
        let row = self.patch.rows.get(self.cursor)?;
        let removed = row.kind == RowKind::Removed;
        let start = self.range_start.and_then(|start| self.patch.rows.get(start));
        let start = start
            .filter(|start| start.file == row.file && (start.kind == RowKind::Removed) == removed);
        let (line, end_line) = match start.and_then(Row::line).zip(row.line()) {
            Some((start, end)) if start != end => (Some(start.min(end)), Some(start.max(end))),
            _ => (row.line(), None),
        };
        Some(Comment {
            file: self.patch.path(row).to_owned(),
            line,
            end_line,
            removed,
            text: String::new(),
        })
    }

    /// The comments as text for a note, for when the diff has changed and their lines may have
    /// moved.
    fn comments_as_text(&self) -> Vec<String> {
        let commits = text::commits(&self.unsent.commits);
        let describe = |comment| format!("At {commits}, {}", as_finding(comment).describe());
        let current = self.line_comments().into_iter().map(describe);
        self.unsent.outdated.iter().cloned().chain(current).collect()
    }

    /// Sets the comment on the cursor's row. Empty text deletes it.
    pub(crate) fn comment(&mut self, text: String) {
        if let Some(place) = self.place_at_cursor() {
            self.unsent.comments.insert(self.cursor, Comment { text, ..place });
        }
        self.unsent.comments.retain(|_, comment| !comment.text.is_empty());
        self.range_start = None;
    }

    pub(crate) fn forget_comments(&mut self) {
        self.unsent = Unsent { digest: self.unsent.digest, ..Unsent::default() };
    }

    pub(crate) fn heads(&self) -> &[CommitId] {
        self.diff.as_ref().map_or(&[], |diff| &diff.heads)
    }

    pub(crate) fn can_decide(&self, task: &TaskView) -> bool {
        !self.heads().is_empty() && task.asks.iter().any(|ask| !ask.heads.is_empty())
    }

    pub(crate) fn key(&mut self, task: &TaskView, key: Key) -> Next {
        let id = task.row.id;
        let rows = self.patch.rows.len();
        let mut starts = self.patch.files.iter().map(|file| file.start);
        match key {
            _ if let Some(by) = key.vertical() => self.cursor = move_index(self.cursor, by, rows),
            Key::Char(c @ ('[' | ']')) => {
                let start = if c == ']' {
                    starts.find(|start| *start > self.cursor)
                } else {
                    starts.rfind(|start| *start < self.cursor)
                };
                self.cursor = start.unwrap_or(self.cursor);
                self.top_row = self.cursor;
            }
            Key::Char('s') if let Some(row) = self.patch.rows.get(self.cursor) => {
                if !self.unsent.seen.remove(&row.file) {
                    self.unsent.seen.insert(row.file);
                    return self.key(task, Key::Char(']'));
                }
            }
            Key::Char('z') => {
                let mut here = self.findings.get(&self.cursor).into_iter().flatten();
                let Some(finding) =
                    here.find(|finding| !finding.resolved).map(|finding| finding.id)
                else {
                    return Next::Notice("There is no open finding on this line.".to_owned());
                };
                let resolve = move |reason| Some(Action::Resolve { task: id, finding, reason });
                return dialog::prompt(
                    format!("resolve {id} {finding}"),
                    "Why is it resolved?".to_owned(),
                    resolve,
                );
            }
            Key::Char('c' | 'n' | 'y' | 'Y' | 'V') | Key::Enter if !self.can_decide(task) => {
                return Next::Notice(format!(
                    "Task {id} does not wait for approval of this; m gives its agent a message."
                ));
            }
            Key::Char('X') => self.unsent.outdated.clear(),
            Key::Char('V') => self.range_start = self.range_start.xor(Some(self.cursor)),
            Key::Char('c') | Key::Enter => {
                let Some(place) = self.place_at_cursor() else { return Next::Handled };
                if place.removed && !self.part().is_whole() {
                    return Next::Notice(
                        "Comment on a removed line in all the changes; o goes there.".to_owned(),
                    );
                }
                let earlier =
                    self.unsent.comments.get(&self.cursor).map_or("", |comment| &comment.text);
                let title = format!("Comment on {}", as_finding(place).place().unwrap_or_default());
                return Next::open(Prompt::new(
                    format!("{title} of {id}"),
                    title,
                    earlier,
                    Next::CloseWithText,
                ));
            }
            Key::Char('Y') => return self.approve_with_message(task),
            Key::Char('y') => return self.approve(task, self.heads()),
            Key::Char('n') => return self.send_back(id, self.heads()),
            _ => return Next::Unhandled,
        }
        Next::Handled
    }

    pub(crate) fn approve(&self, task: &TaskView, heads: &[CommitId]) -> Next {
        let verify = verify_question(task);
        let approval = Action::Approve {
            tasks: vec![task.row.id],
            commit: Some(join_commits(heads)),
            confirm: verify.is_some(),
            waive: Vec::new(),
            message: None,
        };
        let warning = match (self.is_truncated(), self.has_comments()) {
            (true, true) => format!("{TRUNCATED_DIFF_QUESTION} No agent will see your comments."),
            (true, false) => TRUNCATED_DIFF_QUESTION.to_owned(),
            (false, true) => "Approve it? No agent will see your comments.".to_owned(),
            (false, false) if verify.is_none() => return Next::act(approval),
            (false, false) => String::new(),
        };
        let question = format!("{warning} {}", verify.unwrap_or_default());
        dialog::confirm(question.trim().to_owned(), Request::Act(approval))
    }

    fn approve_with_message(&self, task: &TaskView) -> Next {
        let Some(message) = task.asks.iter().find_map(|ask| ask.commit_message.as_deref()) else {
            return Next::Notice("This task does not land as a commit of its own.".to_owned());
        };
        let verify = verify_question(task);
        let warnings = [
            verify.as_deref(),
            self.is_truncated().then_some("The diff is cut at 16 MiB."),
            self.has_comments().then_some("No agent will see your comments."),
            Some("Enter approves with this message"),
        ];
        let title = warnings.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let tasks = vec![task.row.id];
        let commit = Some(join_commits(self.heads()));
        Next::open(Prompt::new(format!("commit {}", task.row.id), title, message, move |message| {
            Next::act(Action::Approve {
                tasks: tasks.clone(),
                commit: commit.clone(),
                confirm: verify.is_some(),
                waive: Vec::new(),
                message: Some(message),
            })
        }))
    }

    fn part(&self) -> DiffQuery {
        self.diff.as_ref().map(|diff| diff.part).unwrap_or_default()
    }

    /// Asks for a note, which may be empty if there are comments. Comments that were made on
    /// commits other than `heads` are put into the note.
    pub(crate) fn send_back(&self, task: TaskId, heads: &[CommitId]) -> Next {
        let (comments, start) = if heads == self.unsent.commits {
            (self.line_comments(), self.unsent.outdated.clone())
        } else {
            (Vec::new(), self.comments_as_text())
        };
        let title = match comments.len() + start.len() {
            0 => "Send it back. What should change?".to_owned(),
            count => format!("Send it back with {}. Anything more?", text::count(count, "comment")),
        };
        let commit = Some(join_commits(heads));
        Next::open(Prompt::new(format!("note {task}"), title, "", move |note| {
            let note = text::join(start.iter().chain([&note]), "\n");
            if note.is_empty() && comments.is_empty() {
                return Next::Handled;
            }
            Next::act(Action::Reject {
                task,
                note,
                comments: comments.clone(),
                commit: commit.clone(),
            })
        }))
    }

    pub(crate) fn click(&mut self, task: &TaskView, row: usize) -> Next {
        if self.cursor == row {
            return self.key(task, Key::Char('c'));
        }
        self.cursor = row;
        Next::Handled
    }

    pub(crate) fn hints(&self, task: &TaskView) -> Vec<Hint> {
        let files = (Key::Char(']'), "[ ]", "files");
        let part = (Key::Char('o'), "o", "part");
        if !self.can_decide(task) {
            return vec![files, part];
        }
        let drop = (Key::Char('X'), "X", "drop the earlier comments");
        let mut hints = Vec::from_iter((!self.unsent.outdated.is_empty()).then_some(drop));
        hints.extend([
            (Key::Char('c'), "c", "comment"),
            (Key::Char('y'), "y", "approve"),
            (Key::Char('n'), "n", "send back"),
            files,
            part,
            (Key::Char('s'), "s", "seen"),
        ]);
        hints
    }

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
            lines.extend(wrap(Tone::Strong, &ask.question, width).into_iter().take(3));
            lines.extend(
                markdown(ask.detail.as_deref().unwrap_or_default(), width).into_iter().take(2),
            );
        }
        for comment in &self.unsent.outdated {
            let comment = format!("you, to go with the note: {comment}");
            lines.extend(wrap(Tone::Attention, &comment, width).into_iter().take(2));
        }
        let part = match self.part() {
            DiffQuery { turn: Some(number), .. } => format!("Only turn {number}"),
            DiffQuery { since_review: true, .. } => {
                "Only what changed since your review".to_owned()
            }
            _ => return lines,
        };
        lines.push(Line::of(Tone::Attention, part).add(Tone::Dim, "; o shows another part"));
        lines
    }

    /// The line under the diff: what would be approved, and which file the cursor is in.
    fn status_line(&self, canvas: &Canvas, task: &TaskView, width: usize) -> Line {
        let current = task.row.repos.iter().filter_map(|repo| repo.head.as_ref());
        let heads = text::commits(self.heads());
        let line = match self.heads() {
            [] if self.part().turn.is_some() => Line::of(Tone::Dim, "An earlier turn"),
            [] if task.asks.iter().any(|ask| !ask.heads.is_empty()) => Line::of(
                Tone::Attention,
                "It was edited after its check. ",
            )
            .button(Key::Char('C'), "[C]", "Check again"),
            [] => Line::of(
                Tone::Attention,
                "This includes work that is not committed; r reads it again.",
            ),
            shown if current.ne(shown) => Line::of(
                Tone::Attention,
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
                    .add(Tone::Plain, "  ")
                    .button(Key::Char('n'), "[n]", &send_back)
            }
            _ => Line::of(Tone::Dim, format!("At {heads}")),
        };
        let cut = if self.is_truncated() { ", cut at 16 MiB" } else { "" };
        let Some(row) = self.patch.rows.get(self.cursor) else { return line };
        let position = format!("file {} of {}{cut}", row.file + 1, self.patch.files.len());
        let room = width.saturating_sub(line.width() + position.len() + 5);
        let path = text::tail(self.patch.path(row), room);
        line.spread(Line::of(Tone::Dim, format!("{path} {position}")), width)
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
            let tone = if index == current { Tone::Strong } else { Tone::Dim };
            Line::of(tone, name + " ").then(counts).target(Target::Item(file.start))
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
                let heading = Line::of(Tone::Strong, format!("{} ", file.path))
                    .then(counts(file.added, file.removed))
                    .add(
                        Tone::Good,
                        if self.unsent.seen.contains(&row.file) { " ✓ seen" } else { "" },
                    );
                if heading.width() < width.saturating_sub(2) {
                    vec![rule(heading, width.saturating_sub(2))]
                } else {
                    heading.folded(width.saturating_sub(2))
                }
            }
            RowKind::Hunk | RowKind::Note => {
                let indent = |line| Line::of(Tone::Dim, "        ").then(line);
                Line::of(Tone::Dim, &row.text).folded(room).into_iter().map(indent).collect()
            }
            kind => {
                let tokens = self
                    .tokens
                    .entry(start)
                    .or_insert_with(|| patch.tokens(start..patch.rows.len().min(start + CHUNK)));
                let add = |line: Line, token: &Token| {
                    line.styled(token_style(token.kind, kind), &row.text[token.range.clone()])
                };
                let (tone, sign) = match kind {
                    RowKind::Added => (Tone::Good, '+'),
                    RowKind::Removed => (Tone::Bad, '-'),
                    _ => (Tone::Dim, ' '),
                };
                let mut number = if row.continues { None } else { row.line() };
                let with_margin = |code| {
                    let number = number.take().map(|line| line.to_string()).unwrap_or_default();
                    Line::of(tone, format!("{number:>5} {sign} ")).then(code)
                };
                let code = tokens[index - start].iter().fold(Line::default(), add).folded(room);
                code.into_iter().map(with_margin).collect()
            }
        };
        for (tone, remark) in self.remarks(index) {
            let note = wrap(tone, &remark, room.saturating_sub(2));
            lines.extend(note.into_iter().map(|line| Line::of(tone, "        ┃ ").then(line)));
        }
        let start = self.range_start.unwrap_or(self.cursor);
        let selected = start.min(self.cursor)..=start.max(self.cursor);
        let mark = |line: Line| line.marked(selected.contains(&index)).target(Target::Item(index));
        lines.into_iter().map(mark).collect()
    }

    /// The findings on a row, and the comment on it that is yet to be sent.
    fn remarks(&self, index: usize) -> Vec<(Tone, String)> {
        let finding = |finding: &Finding| {
            let comment = &finding.comment;
            let row = &self.patch.rows[index];
            let is_here = comment.file.as_deref() == Some(self.patch.path(row))
                && comment.line == row.line()
                && comment.end_line.is_none();
            let words = if is_here { comment.title.clone() } else { comment.describe() };
            let words = format!("{}: {words}", finding_author(finding));
            match &finding.resolution {
                _ if !finding.resolved => (Tone::Attention, words),
                reason => (
                    Tone::Dim,
                    format!("{words} (resolved. {})", reason.as_deref().unwrap_or_default()),
                ),
            }
        };
        let unsent = self
            .unsent
            .comments
            .get(&index)
            .map(|comment| (Tone::Attention, format!("you: {}", comment.text)));
        self.findings.get(&index).into_iter().flatten().map(finding).chain(unsent).collect()
    }
}

fn as_finding(Comment { file, line, end_line, removed, text }: Comment) -> ReviewComment {
    ReviewComment { title: text, file: Some(file), line, end_line, removed, blocking: true }
}

fn counts(added: usize, removed: usize) -> Line {
    Line::of(Tone::Good, format!("+{added}")).add(Tone::Bad, format!(" -{removed}"))
}

/// Removed lines are all red. In added lines, plain tokens are green.
fn token_style(token: TokenKind, row: RowKind) -> Style {
    match (token, row) {
        (_, RowKind::Removed) => style(Tone::Bad),
        (TokenKind::Plain, RowKind::Added) => style(Tone::Good),
        (TokenKind::Plain, _) => Style::new(),
        (TokenKind::Comment, _) => Style::new().dim().italic(),
        (TokenKind::Str | TokenKind::Constant, _) => Style::new().cyan(),
        (TokenKind::Keyword, _) => Style::new().magenta(),
        (TokenKind::Name, _) => Style::new().blue().bold(),
    }
}
