//! Events and transcripts.

use anstyle::Style;
use inspan_core::{Happening, Ruling, RunEvent, State, TurnEnd, Usage, text};
use inspan_protocol::api::LogItem;

use super::quoted;
use super::task::{state_style, usage};
use crate::out::{ACTIVE, ATTENTION, BAD, BOLD, DIM, GOOD, PLAIN, paint};

/// What happened, in a line.
pub(crate) fn happening(what: &Happening) -> (Style, String) {
    let (style, said) = match what {
        Happening::Added { title } => (PLAIN, format!("added: {}", text::subject(title))),
        Happening::Edited => (PLAIN, "edited".to_owned()),
        Happening::State { state, reason: Some(reason), .. } => {
            (state_style(*state), format!("{state}: {reason}"))
        }
        Happening::State { state, .. } => (state_style(*state), state.to_string()),
        Happening::RunStarted { run, step, what } => {
            (BOLD, format!("{step}: {} (run {run})", text::subject(what)))
        }
        Happening::RunEnded { run, outcome } => {
            let went_well = ["finished", "passed"].contains(&outcome.as_str());
            (if went_well { GOOD } else { BAD }, format!("run {run} {outcome}"))
        }
        Happening::AskOpened { ask, kind, question } => {
            (ATTENTION, format!("{kind} {ask}: {question}"))
        }
        Happening::AskClosed { ask, choice: None, .. } => (DIM, format!("{ask} is moot")),
        Happening::AskClosed { ask, choice: Some(choice), note } => {
            let note = note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            (PLAIN, format!("{ask} answered: {choice}{note}"))
        }
        Happening::MessageQueued { excerpt, .. } => {
            (PLAIN, format!("message queued: {}", text::subject(excerpt)))
        }
        Happening::MessageDelivered { delivery, .. } => {
            (DIM, format!("message delivered as a {delivery}"))
        }
        Happening::Committed { heads } => (DIM, format!("committed {}", text::commits(heads))),
        Happening::Reviewed { verdict, heads, findings } => {
            let style = if *verdict == Ruling::Approve { GOOD } else { ATTENTION };
            (
                style,
                format!(
                    "review of {}: {verdict}, with {}",
                    text::commits(heads),
                    text::count(*findings, "finding")
                ),
            )
        }
        Happening::Landed { base, commit, .. } => {
            (GOOD, format!("landed {} on {base}", commit.short()))
        }
        Happening::Cleaned { .. } => (DIM, "workspace cleaned".to_owned()),
        Happening::Restored => (PLAIN, "workspace restored".to_owned()),
        Happening::Note { text } => (PLAIN, text.clone()),
        Happening::Unknown => (DIM, "something that only a newer inspan can describe".to_owned()),
    };
    (style, text::one_line(&said))
}

/// Whether other lines of a log say the same.
pub(crate) fn is_implied(what: &Happening) -> bool {
    matches!(what, Happening::State { state: State::Running | State::NeedsYou, .. })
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
            LogItem::Task(event) if is_implied(&event.what) => String::new(),
            LogItem::Task(event) => {
                let (style, said) = happening(&event.what);
                self.lines(paint(style, format!("● {said}")))
            }
            LogItem::Delta { text, .. } => {
                self.streamed += text;
                self.flow(text)
            }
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
