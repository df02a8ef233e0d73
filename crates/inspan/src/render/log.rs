//! Formats events and transcripts.

use inspan_board::ColourRole;
use inspan_board::is_redundant;
use inspan_core::budget::Usage;
use inspan_core::event::EventKind;
use inspan_core::run::{RunEvent, TurnEnd};
use inspan_core::text;
use inspan_protocol::api::LogItem;

use super::task_list::usage;
use super::{markdown, with_margin};
use super::{quoted, style};
use crate::printer::{ACTIVE, ATTENTION, BAD, DIM, PLAIN, paint};

/// An event as one painted line, after `prefix`.
pub(crate) fn describe_event(what: &EventKind, prefix: &str) -> String {
    let (colour, description) = inspan_board::describe_event(what);
    paint(style(colour), format!("{prefix}{description}"))
}

/// Formats a log's items one at a time, as they arrive.
#[derive(Default)]
pub(crate) struct LogFormatter {
    /// The part of the agent's current reply that has already been printed.
    streamed: String,
    in_mid_line: bool,
    /// The usage of the current run so far.
    usage: Usage,
    /// The tool calls that have no result yet, each with its id and its line. The newest is last.
    calls: Vec<(Option<String>, String)>,
    /// Whether the newest of those is the last thing that was printed.
    is_at_call: bool,
}

impl LogFormatter {
    pub(crate) fn item(&mut self, item: &LogItem) -> String {
        match item {
            LogItem::Task(event) if is_redundant(&event.kind) => String::new(),
            LogItem::Task(event) => self.lines(describe_event(&event.kind, "● ")),
            LogItem::Delta { text, .. } => {
                self.streamed += text;
                self.stream(text)
            }
            LogItem::Skipped => String::new(),
            LogItem::Run { entry, .. } => self.entry(&entry.event),
        }
    }

    fn entry(&mut self, event: &RunEvent) -> String {
        let lines = match event {
            RunEvent::Output { text } => return self.stream(text),
            RunEvent::Text { text } if self.streamed.is_empty() => markdown(text, "", usize::MAX),
            RunEvent::Text { text } => {
                let streamed = std::mem::take(&mut self.streamed);
                let rest = match text.strip_prefix(&streamed) {
                    Some(rest) => self.stream(rest),
                    None if text.ends_with(&streamed) => String::new(),
                    None => self.end_line() + &self.stream(text),
                };
                return rest + &self.end_line();
            }
            RunEvent::Message { text, .. } => quoted(&text::head(text, 1_000), "> ", DIM, 4),
            RunEvent::ToolCall { tool, subject, call, diff } => {
                let subject = text::head(&text::command_line(subject), 200);
                self.calls.push((call.clone(), format!("{tool} {subject}")));
                self.is_at_call = true;
                let changes = diff.iter().flat_map(|diff| diff.lines());
                let changes = changes
                    .map(|line| paint(style(ColourRole::of_diff_line(line)), text::visible(line)));
                let heading =
                    format!("{} {}", paint(ACTIVE, format!("▸ {tool}")), paint(PLAIN, subject));
                format!("{heading}\n{}", with_margin(changes.collect(), "  ", 24))
                    .trim_end()
                    .to_owned()
            }
            RunEvent::ToolResult { ok, text, call } => {
                let result = quoted(&text::head(text, 600), "  │ ", if *ok { DIM } else { BAD }, 4);
                // Calls may run at the same time, so a result that does not follow its call names it.
                let index = self.calls.iter().rposition(|(id, _)| call.is_some() && id == call);
                let follows_call = std::mem::take(&mut self.is_at_call)
                    && index == self.calls.len().checked_sub(1);
                match index.map(|index| self.calls.remove(index)) {
                    Some((_, line)) if !follows_call && !result.is_empty() => {
                        format!("{}\n{result}", paint(DIM, format!("  from {line}:")))
                    }
                    _ => result,
                }
            }
            RunEvent::Usage(more) => {
                self.usage += *more;
                String::new()
            }
            RunEvent::Ended { .. } if self.usage != Usage::default() => {
                paint(DIM, usage(std::mem::take(&mut self.usage).into()))
            }
            RunEvent::TurnEnded {
                end:
                    TurnEnd::Failed { message }
                    | TurnEnd::OutOfCredit { message }
                    | TurnEnd::Unavailable { message, .. },
            } => paint(BAD, message),
            RunEvent::Notice { text } => paint(DIM, text),
            RunEvent::Truncated => {
                paint(ATTENTION, "[output truncated: the log reached `log_limit`]")
            }
            _ => String::new(),
        };
        self.lines(lines)
    }

    /// Text that may stop in the middle of a line.
    fn stream(&mut self, text: &str) -> String {
        let text = text::printable(text);
        self.in_mid_line = text.chars().next_back().map_or(self.in_mid_line, |last| last != '\n');
        text
    }

    fn lines(&mut self, painted: String) -> String {
        if painted.is_empty() { painted } else { self.end_line() + &painted + "\n" }
    }

    pub(crate) fn end_line(&mut self) -> String {
        if std::mem::take(&mut self.in_mid_line) { "\n".to_owned() } else { String::new() }
    }
}
