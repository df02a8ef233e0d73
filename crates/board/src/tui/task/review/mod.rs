//! The Changes tab, where a diff is commented on, approved or sent back.

mod draw;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::{Patch, RowKind, TRUNCATED_DIFF_QUESTION, Token, join_commits, verify_question};
use inspan_core::review::{Finding, ReviewComment};
use inspan_core::{CommitId, TaskId, text};
use inspan_protocol::api::DiffQuery;
use inspan_protocol::api::{Action, Comment, Diff};
use inspan_protocol::view::TaskView;
use serde::{Deserialize, Serialize};

use crate::Row;
use crate::tui::dialog::TextDialog;
use crate::tui::key_event::{Key, KeyHint, move_index};
use crate::tui::screen::EventResult;
use crate::tui::{ApiRequest, dialog};

#[derive(Default)]
pub(crate) struct ChangesTab {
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
    unsent: ReviewDraft,
}

/// What a person has done in a review that is not finished.
#[derive(Default, Serialize, Deserialize)]
struct ReviewDraft {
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

impl ChangesTab {
    pub(crate) fn on_data(&mut self, diff: Diff) {
        let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(&diff.diff);
        if digest != self.unsent.digest {
            self.unsent =
                ReviewDraft { digest, outdated: self.comments_as_text(), ..ReviewDraft::default() };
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
        self.unsent = ReviewDraft { digest: self.unsent.digest, ..ReviewDraft::default() };
    }

    pub(crate) fn heads(&self) -> &[CommitId] {
        self.diff.as_ref().map_or(&[], |diff| &diff.heads)
    }

    pub(crate) fn can_decide(&self, task: &TaskView) -> bool {
        !self.heads().is_empty() && task.asks.iter().any(|ask| !ask.heads.is_empty())
    }

    pub(crate) fn key(&mut self, task: &TaskView, key: Key) -> EventResult {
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
                    return EventResult::Notice(
                        "There is no open finding on this line.".to_owned(),
                    );
                };
                let resolve = move |reason| Some(Action::Resolve { task: id, finding, reason });
                return dialog::prompt(
                    format!("resolve {id} {finding}"),
                    "Why is it resolved?".to_owned(),
                    resolve,
                );
            }
            Key::Char('c' | 'n' | 'y' | 'Y' | 'V') | Key::Enter if !self.can_decide(task) => {
                return EventResult::Notice(format!(
                    "Task {id} does not wait for approval of this; m gives its agent a message."
                ));
            }
            Key::Char('X') => self.unsent.outdated.clear(),
            Key::Char('V') => self.range_start = self.range_start.xor(Some(self.cursor)),
            Key::Char('c') | Key::Enter => {
                let Some(place) = self.place_at_cursor() else { return EventResult::Handled };
                if place.removed && !self.part().is_whole() {
                    return EventResult::Notice(
                        "Comment on a removed line in all the changes; o goes there.".to_owned(),
                    );
                }
                let earlier =
                    self.unsent.comments.get(&self.cursor).map_or("", |comment| &comment.text);
                let title = format!("Comment on {}", as_finding(place).place().unwrap_or_default());
                return EventResult::open(TextDialog::new(
                    format!("{title} of {id}"),
                    title,
                    earlier,
                    EventResult::CloseWithText,
                ));
            }
            Key::Char('Y') => return self.approve_with_message(task),
            Key::Char('y') => return self.approve(task, self.heads()),
            Key::Char('n') => return self.send_back(id, self.heads()),
            _ => return EventResult::Unhandled,
        }
        EventResult::Handled
    }

    pub(crate) fn approve(&self, task: &TaskView, heads: &[CommitId]) -> EventResult {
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
            (false, false) if verify.is_none() => return EventResult::act(approval),
            (false, false) => String::new(),
        };
        let question = format!("{warning} {}", verify.unwrap_or_default());
        dialog::confirm(question.trim().to_owned(), ApiRequest::Act(approval))
    }

    fn approve_with_message(&self, task: &TaskView) -> EventResult {
        let Some(message) = task.asks.iter().find_map(|ask| ask.commit_message.as_deref()) else {
            return EventResult::Notice(
                "This task does not land as a commit of its own.".to_owned(),
            );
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
        EventResult::open(TextDialog::new(
            format!("commit {}", task.row.id),
            title,
            message,
            move |message| {
                EventResult::act(Action::Approve {
                    tasks: tasks.clone(),
                    commit: commit.clone(),
                    confirm: verify.is_some(),
                    waive: Vec::new(),
                    message: Some(message),
                })
            },
        ))
    }

    fn part(&self) -> DiffQuery {
        self.diff.as_ref().map(|diff| diff.part).unwrap_or_default()
    }

    /// Asks for a note, which may be empty if there are comments. Comments that were made on
    /// commits other than `heads` are put into the note.
    pub(crate) fn send_back(&self, task: TaskId, heads: &[CommitId]) -> EventResult {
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
        EventResult::open(TextDialog::new(format!("note {task}"), title, "", move |note| {
            let note = text::join(start.iter().chain([&note]), "\n");
            if note.is_empty() && comments.is_empty() {
                return EventResult::Handled;
            }
            EventResult::act(Action::Reject {
                task,
                note,
                comments: comments.clone(),
                commit: commit.clone(),
            })
        }))
    }

    pub(crate) fn click(&mut self, task: &TaskView, row: usize) -> EventResult {
        if self.cursor == row {
            return self.key(task, Key::Char('c'));
        }
        self.cursor = row;
        EventResult::Handled
    }

    pub(crate) fn hints(&self, task: &TaskView) -> Vec<KeyHint> {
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
}

fn as_finding(Comment { file, line, end_line, removed, text }: Comment) -> ReviewComment {
    ReviewComment { title: text, file: Some(file), line, end_line, removed, blocking: true }
}
