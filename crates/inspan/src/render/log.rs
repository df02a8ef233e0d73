//! Events and transcripts.

use anstyle::Style;
use inspan_board::is_redundant;
use inspan_core::{Happening, RunEvent, TurnEnd, Usage, text};
use inspan_protocol::api::LogItem;

use super::task::usage;
use super::{quoted, style};
use crate::out::{ACTIVE, ATTENTION, BAD, DIM, PLAIN, paint};

pub(crate) fn happening(what: &Happening) -> (Style, String) {
    let (tone, said) = inspan_board::describe_event(what);
    (style(tone), said)
}

/// Turns a log's items into text, as they come.
#[derive(Default)]
pub(crate) struct Transcript {
    /// What has been printed of the text that the agent is writing.
    streamed: String,
    in_mid_line: bool,
    /// Of the run under way.
    usage: Usage,
}

impl Transcript {
    pub(crate) fn item(&mut self, item: &LogItem) -> String {
        match item {
            LogItem::Task(event) if is_redundant(&event.what) => String::new(),
            LogItem::Task(event) => {
                let (style, said) = happening(&event.what);
                self.lines(paint(style, format!("● {said}")))
            }
            LogItem::Delta { text, .. } => {
                self.streamed += text;
                self.flow(text)
            }
            LogItem::Skipped => String::new(),
            LogItem::Run { entry, .. } => self.entry(&entry.event),
        }
    }

    fn entry(&mut self, event: &RunEvent) -> String {
        let lines = match event {
            RunEvent::Output { text } => return self.flow(text),
            RunEvent::Text { text } => {
                let streamed = std::mem::take(&mut self.streamed);
                let rest = match text.strip_prefix(&streamed) {
                    Some(rest) => self.flow(rest),
                    None if text.ends_with(&streamed) => String::new(),
                    None => self.end_line() + &self.flow(text),
                };
                return rest + &self.end_line();
            }
            RunEvent::Message { text, .. } => quoted(&text::head(text, 1_000), "> ", DIM, 4),
            RunEvent::ToolCall { tool, subject } => {
                format!(
                    "{} {}",
                    paint(ACTIVE, format!("▸ {tool}")),
                    paint(PLAIN, text::head(&text::one_line(subject), 200))
                )
            }
            RunEvent::ToolResult { ok, text } => {
                quoted(&text::head(text, 600), "  │ ", if *ok { DIM } else { BAD }, 4)
            }
            RunEvent::Usage(more) => {
                self.usage += *more;
                String::new()
            }
            RunEvent::Ended { .. } if self.usage != Usage::default() => {
                paint(DIM, usage(std::mem::take(&mut self.usage).into()))
            }
            RunEvent::TurnEnded {
                end: TurnEnd::Failed { message } | TurnEnd::Unavailable { message, .. },
            } => paint(BAD, message),
            RunEvent::Notice { text } => paint(DIM, text),
            RunEvent::Truncated => {
                paint(ATTENTION, "[output truncated: the log reached `log_limit`]")
            }
            _ => String::new(),
        };
        self.lines(lines)
    }

    /// Text that need not end a line.
    fn flow(&mut self, text: &str) -> String {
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
