//! Parses the tasks out of a Markdown checklist.

use std::ops::Range;

use inspan_core::{UserError, input_limits, text};
use itertools::Itertools;
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
pub(super) struct Checklist {
    /// The unticked items, with their line numbers. Everything nested in an item is part of its
    /// prompt.
    pub(super) tasks: Vec<(usize, String)>,
    /// The lines of code blocks that follow a task, and were perhaps meant to be in it.
    pub(super) loose_code: Vec<usize>,
}

impl Checklist {
    /// Fails, with a line number, if a line looks like a task but Markdown would skip it.
    pub(super) fn read(markdown: &str) -> Result<Self, (usize, UserError)> {
        let markdown = &without_optional_marks(markdown);
        let line = |at: usize| markdown[..at].bytes().filter(|byte| *byte == b'\n').count() + 1;
        let mut list = Self::default();
        let mut items = Vec::new();
        let mut last_task_end = 0;
        let mut handled: Vec<Range<usize>> = Vec::new();
        for (event, range) in
            Parser::new_ext(markdown, Options::ENABLE_TASKLISTS).into_offset_iter()
        {
            match (event, items.last().cloned()) {
                (Event::Start(Tag::Item), _) => items.push(range),
                (Event::End(TagEnd::Item), _) => {
                    items.pop();
                }
                _ if range.start < last_task_end || list.tasks.len() > input_limits::BATCH => {}
                (Event::TaskListMarker(false), Some(item)) => {
                    list.tasks
                        .push((line(range.start), unindented(&markdown[range.end..item.end])));
                    last_task_end = item.end;
                    handled.push(item);
                }
                (Event::Start(Tag::CodeBlock(_)), _) => {
                    if last_task_end > 0 && markdown[last_task_end..range.start].trim().is_empty() {
                        list.loose_code.push(line(range.start));
                    }
                    let is_closed = markdown[range.clone()].trim_end().ends_with(['`', '~']);
                    if is_closed {
                        handled.push(range);
                    }
                }
                (Event::Start(Tag::HtmlBlock), _) => handled.push(range),
                _ => {}
            }
        }
        list.tasks.retain(|(_, prompt)| !prompt.is_empty());
        let mut start = 0;
        for (content, number) in markdown.split_inclusive('\n').zip(1..) {
            let middle = start + content.trim_end().len().saturating_sub(1);
            let is_missed = has_checkbox(&text::printable(content))
                && !handled.iter().any(|range| range.contains(&middle));
            if is_missed && list.tasks.len() <= input_limits::BATCH {
                let remedy = "write `- [ ] PROMPT`, with those three spaces, and close any code block above it";
                let message = "this looks like a task, but Markdown does not read it as one";
                return Err((number, UserError::bad_input(message, remedy)));
            }
            start += content.len();
        }
        Ok(list)
    }
}

/// Some planning tools mark an optional item as `- [ ]* 1.1 Test it`. It is a task like any other.
fn without_optional_marks(markdown: &str) -> String {
    let unmarked = |line: &str| match line.split_once("]* ") {
        Some((start, rest)) if ["- [ ", "* [ ", "+ [ "].contains(&start.trim_start()) => {
            format!("{start}] {rest}")
        }
        _ => line.to_owned(),
    };
    markdown.split_inclusive('\n').map(unmarked).collect()
}

/// Whether a line has an empty checkbox, with any spacing, and text after it.
fn has_checkbox(line: &str) -> bool {
    let bare = line.trim_start_matches(|c: char| {
        c.is_whitespace() || c.is_ascii_digit() || "-*+.)•–".contains(c)
    });
    let content = bare.strip_prefix('[').and_then(|rest| rest.trim_start().strip_prefix(']'));
    content.is_some_and(|content| !content.trim().is_empty())
}

fn unindented(item: &str) -> String {
    let (first, rest) = item.split_once('\n').unwrap_or((item, ""));
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = rest.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    let rest = rest.lines().map(|line| &line[least.min(indent(line))..]);
    [first].into_iter().chain(rest).join("\n").trim().to_owned()
}
