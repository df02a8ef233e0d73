//! Parses a diff into rows that carry their file and line numbers.

use std::collections::HashMap;

use inspan_core::review::{Finding, ReviewComment};
use inspan_core::text;
use inspan_protocol::api::Diff;
use itertools::Itertools;

use crate::show_invisibles;

/// A longer line is split into several rows, so that each row fits on a small screen.
const ROW_BYTES: usize = 400;
/// Header lines that tell a reviewer nothing.
const SKIPPED_HEADERS: [&str; 4] = ["index ", "--- ", "similarity ", "new file mode 100644"];

#[derive(Clone, Debug, Default)]
pub struct Patch {
    pub files: Vec<PatchFile>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PatchFile {
    /// The new path; for a deleted file, the old one.
    pub path: String,
    pub added: usize,
    pub removed: usize,
    /// The row of its heading.
    pub start: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub kind: RowKind,
    /// An index into the files.
    pub file: usize,
    pub old: Option<u32>,
    pub new: Option<u32>,
    /// Control characters are escaped, so that nothing is hidden from a reviewer.
    pub text: String,
    /// Whether this row continues a long line from the previous row.
    pub continues: bool,
}

impl Row {
    /// The line number for a comment on this row. A removed line is numbered as in the base.
    pub fn line(&self) -> Option<u32> {
        self.new.or(self.old)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    File,
    /// A header line from git, such as one that says a file is renamed or binary.
    Note,
    Hunk,
    Context,
    Added,
    Removed,
}

impl Patch {
    pub fn parse(diff: &str) -> Self {
        let mut patch = Self::default();
        // The next line on each side, while in a hunk.
        let mut lines: Option<(u32, u32)> = None;
        for line in show_invisibles(diff).split_terminator('\n') {
            if let Some(paths) = line.strip_prefix("diff --git ") {
                let path = last_path(paths);
                patch.files.push(PatchFile { path, added: 0, removed: 0, start: patch.rows.len() });
                patch.push(RowKind::File, "", None);
                lines = None;
            } else if line.starts_with("@@") {
                lines = Some(hunk_start(line).unwrap_or((1, 1)));
                patch.push(RowKind::Hunk, line, None);
            } else if let Some((old, new)) = &mut lines {
                let (mark, rest) = line.split_at_checked(1).unwrap_or((" ", line));
                let kind = match mark {
                    "+" => RowKind::Added,
                    "-" => RowKind::Removed,
                    "\\" => {
                        patch.push(RowKind::Note, rest, None);
                        continue;
                    }
                    _ => RowKind::Context,
                };
                patch.push(kind, rest, Some((*old, *new)));
                *old = old.saturating_add(u32::from(kind != RowKind::Added));
                *new = new.saturating_add(u32::from(kind != RowKind::Removed));
            } else if let Some((path, file)) = line.strip_prefix("+++ ").zip(patch.files.last_mut())
            {
                // The `diff --git` line is ambiguous when the names contain spaces.
                if let Some(path) = unquote(path.trim_end_matches('\t')).strip_prefix("b/") {
                    file.path = path.to_owned();
                }
            } else if !SKIPPED_HEADERS.iter().any(|header| line.starts_with(header)) {
                patch.push(RowKind::Note, line, None);
            }
        }
        patch
    }

    fn push(&mut self, kind: RowKind, line: &str, at: Option<(u32, u32)>) {
        let Some(index) = self.files.len().checked_sub(1) else { return };
        self.files[index].added += usize::from(kind == RowKind::Added);
        self.files[index].removed += usize::from(kind == RowKind::Removed);
        let (old, new) = at.unzip();
        let line = text::visible(line);
        let mut rest = line.as_str();
        loop {
            let (piece, later) = rest.split_at(rest.floor_char_boundary(ROW_BYTES));
            self.rows.push(Row {
                kind,
                file: index,
                old: if kind == RowKind::Added { None } else { old },
                new: if kind == RowKind::Removed { None } else { new },
                text: piece.to_owned(),
                continues: rest.len() < line.len(),
            });
            if later.is_empty() {
                return;
            }
            rest = later;
        }
    }

    /// The row under which a comment is shown: that of its last line, or else its file's heading.
    /// `None` if the patch does not have the file. A removed line is numbered as in the base, so it
    /// has a row only if the patch `starts_at_base`.
    pub fn row_of(&self, comment: &ReviewComment, starts_at_base: bool) -> Option<usize> {
        let file = self.files.iter().position(|file| Some(&file.path) == comment.file.as_ref())?;
        let start = self.files[file].start;
        let line = comment.end_line.or(comment.line).filter(|_| starts_at_base || !comment.removed);
        let is_its_row = |row: &Row| {
            line.is_some()
                && row.line() == line
                && !row.continues
                && comment.removed == (row.kind == RowKind::Removed)
        };
        let offset =
            self.rows[start..].iter().take_while(|row| row.file == file).position(is_its_row);
        Some(start + offset.unwrap_or(0))
    }

    /// A diff's findings by row. Those on files that it does not have are at `None`.
    pub(crate) fn place<'a>(&self, diff: &'a Diff) -> HashMap<Option<usize>, Vec<&'a Finding>> {
        let row = |finding: &&Finding| self.row_of(&finding.comment, diff.part.is_whole());
        diff.findings.iter().into_group_map_by(row)
    }

    /// The path of a row's file.
    pub fn path(&self, row: &Row) -> &str {
        &self.files[row.file].path
    }
}

/// Parses the two start lines out of `@@ -3,7 +4,8 @@`.
fn hunk_start(line: &str) -> Option<(u32, u32)> {
    let mut starts =
        line.split(' ').skip(1).map(|range| range.get(1..)?.split(',').next()?.parse().ok());
    starts.next()?.zip(starts.next()?)
}

/// Parses the new path out of `a/old b/new`. Either path may be quoted.
fn last_path(paths: &str) -> String {
    // Unless the file was renamed, the two paths are equal, so the split is in the middle.
    let same = paths.get(paths.len() / 2..).and_then(|half| half.strip_prefix(' '));
    let same = same.filter(|half| half.trim_start_matches('"').starts_with("b/"));
    let start = paths.rfind(" \"b/").or(paths.rfind(" b/")).map_or(0, |space| space + 1);
    let path = unquote(same.unwrap_or(&paths[start..]));
    path.strip_prefix("b/").unwrap_or(&path).to_owned()
}

/// git quotes a path as C would, if it has a quote, a backslash or a control character.
fn unquote(path: &str) -> String {
    gix_quote::ansi_c::undo(path.into()).map_or(path.to_owned(), |(plain, _)| plain.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_looks_like_a_header_keeps_its_line_numbers() {
        let diff = "diff --git a/x y b/x y\nindex 1..2 100644\n--- a/x y\t\n+++ b/x y\t\n@@ -3,3 +3,3 @@ fn f\n same\n--- a/gone\n+++ b/new\x1b[2J\r\n\\ No newline at end of file\n\
                    diff --git \"a/q\\\"\\t\" \"b/q\\\"\\t\"\ndeleted file mode 100644\nBinary files differ\n";
        let patch = Patch::parse(diff);
        let files: Vec<_> =
            patch.files.iter().map(|file| (file.path.as_str(), file.added, file.removed)).collect();
        assert_eq!(files, [("x y", 1, 1), ("q\"\t", 0, 0)]);
        let lines: Vec<_> = patch.rows[2..5]
            .iter()
            .map(|row| (row.old, row.new, row.line(), row.text.as_str()))
            .collect();
        assert_eq!(
            lines,
            [
                (Some(3), Some(3), Some(3), "same"),
                (Some(4), None, Some(4), "-- a/gone"),
                (None, Some(4), Some(4), "++ b/new^[[2J^M")
            ]
        );
    }

    #[test]
    fn a_long_line_is_shown_whole_and_counted_once() {
        let line = format!("{}end", "é".repeat(3_000));
        let patch = Patch::parse(&format!("diff --git a/a b/a\n@@ -0,0 +1 @@\n+{line}\n"));
        let rows = &patch.rows[2..];
        assert_eq!(rows.iter().map(|row| row.text.as_str()).collect::<String>(), line);
        assert_eq!(rows.iter().filter(|row| !row.continues).count(), 1);
        assert!(patch.files[0].added == 1 && rows.iter().all(|row| row.new == Some(1)));
    }
}
