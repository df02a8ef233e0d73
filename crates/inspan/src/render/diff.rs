//! Formats a task's diff.

use std::collections::HashSet;
use std::io::{IsTerminal, stdout};

use inspan_core::text;
use inspan_protocol::api::{Diff, FileChange};
use itertools::Itertools;

use super::table::{cell, table};
use crate::printer::{self, ACTIVE, BAD, BOLD, GOOD, PLAIN, paint};

/// On a terminal, invisible characters are escaped. In a pipe they are kept, so that the patch
/// applies.
pub(crate) fn patch(patch: &str) -> String {
    if stdout().is_terminal() {
        painted(&inspan_board::show_invisibles(patch))
    } else {
        painted(patch)
    }
}

/// Whether [`patch`] prints lines that differ only in their endings, with nothing to mark that.
pub(crate) fn hides_line_endings(patch: &str) -> bool {
    let lines = |sign: char| patch.split('\n').filter_map(move |line| line.strip_prefix(sign));
    let loses_return = |from: char, to: char| {
        let with_return: HashSet<&str> =
            lines(from).filter_map(|line| line.strip_suffix('\r')).collect();
        lines(to).any(|line| with_return.contains(line))
    };
    !stdout().is_terminal() && (loses_return('-', '+') || loses_return('+', '-'))
}

fn painted(patch: &str) -> String {
    let mut in_hunk = false;
    let line = |line: &str| {
        in_hunk = line.starts_with("@@") || in_hunk && !line.starts_with("diff ");
        let style = match line.as_bytes().first() {
            _ if !in_hunk => BOLD,
            Some(b'@') => ACTIVE,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            _ => PLAIN,
        };
        // Keep a trailing carriage return, or the patch would not apply.
        let (line, end) = line.strip_suffix('\r').map_or((line, ""), |line| (line, "\r"));
        paint(style, text::visible(line)) + end
    };
    patch.split_terminator('\n').map(line).join("\n")
}

pub(crate) fn stat(diff: &Diff) -> String {
    let row = |file: &FileChange| {
        let path = cell(PLAIN, &file.path);
        match file.added.zip(file.removed) {
            Some((added, removed)) => {
                vec![path, cell(GOOD, format!("+{added}")), cell(BAD, format!("-{removed}"))]
            }
            None => vec![path, cell(PLAIN, "binary")],
        }
    };
    let rows = diff.files.iter().map(row);
    table(&rows.collect::<Vec<_>>(), printer::width())
}

/// The patch if it fits in `max_lines`. Otherwise the list of files, and how to see the rest.
pub(crate) fn for_approval(diff: &Diff, max_lines: usize) -> String {
    match diff.diff.lines().count() {
        _ if diff.truncated => {
            format!("{}\nThe diff is cut at 16 MiB; type `diff` to see that much.", stat(diff))
        }
        lines if lines <= max_lines => patch(&diff.diff),
        lines => {
            let length = text::count(lines, "line");
            format!("{}\nThe diff has {length}; type `diff` to see it.", stat(diff))
        }
    }
}
