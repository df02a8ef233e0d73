//! A task's changes.

use inspan_core::text;
use inspan_protocol::api::Diff;

use super::table::{cell, table};
use crate::out::{self, ACTIVE, BAD, BOLD, GOOD, PLAIN, paint};

pub(crate) fn patch(patch: &str) -> String {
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
        // At the end of a line it hides nothing, and without it the patch would not apply.
        let (line, end) = line.strip_suffix('\r').map_or((line, ""), |line| (line, "\r"));
        paint(style, text::visible(line)) + end
    };
    patch.split_terminator('\n').map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn stat(diff: &Diff) -> String {
    let rows = diff.files.iter().map(|file| match file.added.zip(file.removed) {
        Some((added, removed)) => {
            vec![
                cell(PLAIN, &file.path),
                cell(GOOD, format!("+{added}")),
                cell(BAD, format!("-{removed}")),
            ]
        }
        None => vec![cell(PLAIN, &file.path), cell(PLAIN, "binary")],
    });
    table(&rows.collect::<Vec<_>>(), out::width())
}

/// The patch if it fits in `most` lines; otherwise the files, and how to see the rest.
pub(crate) fn for_approval(diff: &Diff, most: usize) -> String {
    match diff.diff.lines().count() {
        lines if lines <= most => patch(&diff.diff),
        lines => {
            let length = text::count(lines, "line");
            format!("{}\nThe diff has {length}; type `diff` to see it.", stat(diff))
        }
    }
}
