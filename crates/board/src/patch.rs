//! A diff as rows, each of which knows its file and its lines.

use inspan_core::{Remark, text};

use crate::spelled_diff;

/// A longer line goes on in further rows, so that each row fits on a small screen.
const ROW_BYTES: usize = 400;

#[derive(Clone, Debug, Default)]
pub struct Patch {
    pub files: Vec<File>,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// As it is after the change, unless that deletes it.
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
    /// With control characters spelled out, since a reviewer must see all that there is.
    pub text: String,
    /// Whether it goes on with the line of the row before.
    pub continues: bool,
}

impl Row {
    /// The line that a comment on it is about. One that was removed has its number in the base.
    pub fn line(&self) -> Option<u32> {
        self.new.or(self.old)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowKind {
    File,
    /// What git says of a file: that it is new, renamed or binary, say.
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
        for line in spelled_diff(diff).split_terminator('\n') {
            if let Some(paths) = line.strip_prefix("diff --git ") {
                let path = last_path(paths);
                patch.files.push(File { path, added: 0, removed: 0, start: patch.rows.len() });
                patch.push(RowKind::File, "", None);
                lines = None;
            } else if line.starts_with("@@") {
                lines = Some(hunk_start(line).unwrap_or((1, 1)));
                patch.push(RowKind::Hunk, line, None);
            } else if let Some((old, new)) = &mut lines {
                let (mark, rest) = line.split_at_checked(1).unwrap_or((" ", line));
                let (kind, steps) = match mark {
                    "+" => (RowKind::Added, (0, 1)),
                    "-" => (RowKind::Removed, (1, 0)),
                    "\\" => (RowKind::Note, (0, 0)),
                    _ => (RowKind::Context, (1, 1)),
                };
                patch.push(kind, rest, Some((*old, *new)).filter(|_| kind != RowKind::Note));
                (*old, *new) = (old.saturating_add(steps.0), new.saturating_add(steps.1));
            } else if let Some((path, file)) = line.strip_prefix("+++ ").zip(patch.files.last_mut())
            {
                // The first line cannot say where one name with spaces ends and the other begins.
                if let Some(path) = unquote(path.trim_end_matches('\t')).strip_prefix("b/") {
                    file.path = path.to_owned();
                }
            } else if !["index ", "--- ", "similarity ", "new file mode 100644"]
                .iter()
                .any(|it| line.starts_with(it))
            {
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
                old: old.filter(|_| kind != RowKind::Added),
                new: new.filter(|_| kind != RowKind::Removed),
                text: piece.to_owned(),
                continues: rest.len() < line.len(),
            });
            if later.is_empty() {
                return;
            }
            rest = later;
        }
    }

    /// Whether a remark is about this row: its line, or its file as a whole.
    pub fn is_at(&self, row: &Row, remark: &Remark) -> bool {
        remark.file.as_deref() == Some(self.path(row))
            && remark.line == row.line()
            && remark.removed == (row.kind == RowKind::Removed)
            && (row.line().is_some() && !row.continues || row.kind == RowKind::File)
    }

    /// The path of a row's file.
    pub fn path(&self, row: &Row) -> &str {
        &self.files[row.file].path
    }
}

/// From `@@ -3,7 +4,8 @@`.
fn hunk_start(line: &str) -> Option<(u32, u32)> {
    let mut starts =
        line.split(' ').skip(1).map(|range| range.get(1..)?.split(',').next()?.parse().ok());
    starts.next()?.zip(starts.next()?)
}

/// From `a/old b/new`, either of which may be quoted.
fn last_path(paths: &str) -> String {
    // Unless the file was renamed, the two halves are alike, whatever spaces they hold.
    let same = paths.get(paths.len() / 2..).and_then(|half| half.strip_prefix(' '));
    let same = same.filter(|half| half.trim_start_matches('"').starts_with("b/"));
    let start = paths.rfind(" \"b/").or(paths.rfind(" b/")).map_or(0, |space| space + 1);
    let path = unquote(same.unwrap_or(&paths[start..]));
    path.strip_prefix("b/").unwrap_or(&path).to_owned()
}

/// git quotes a path as C would, if it has a quote, a backslash or a control character.
fn unquote(path: &str) -> String {
    let Some(inner) = path.strip_prefix('"').and_then(|path| path.strip_suffix('"')) else {
        return path.to_owned();
    };
    let (mut plain, mut chars) = (String::new(), inner.chars());
    while let Some(c) = chars.next() {
        let escaped = if c == '\\' { chars.next() } else { None };
        plain.extend(match escaped {
            None => Some(c),
            Some(digit @ '0'..='3') => {
                let digits: String = [digit].into_iter().chain(chars.by_ref().take(2)).collect();
                u8::from_str_radix(&digits, 8).ok().map(char::from)
            }
            Some('a') => Some('\x07'),
            Some('b') => Some('\x08'),
            Some('t') => Some('\t'),
            Some('n') => Some('\n'),
            Some('v') => Some('\x0b'),
            Some('f') => Some('\x0c'),
            Some('r') => Some('\r'),
            Some(other) => Some(other),
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_know_their_lines_whatever_the_lines_say() {
        let diff = "diff --git a/x y b/x y\nindex 1..2 100644\n--- a/x y\t\n+++ b/x y\t\n@@ -3,3 +3,3 @@ fn f\n same\n--- a/gone\n+++ b/new\x1b[2J\r\n\\ No newline at end of file\n\
                    diff --git \"a/q\\\"\\t\" \"b/q\\\"\\t\"\ndeleted file mode 100644\nBinary files differ\n";
        let patch = Patch::parse(diff);
        let files: Vec<_> =
            patch.files.iter().map(|it| (it.path.as_str(), it.added, it.removed)).collect();
        assert_eq!(files, [("x y", 1, 1), ("q\"\t", 0, 0)]);
        let lines: Vec<_> = patch.rows[2..5]
            .iter()
            .map(|it| (it.old, it.new, it.line(), it.text.as_str()))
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
