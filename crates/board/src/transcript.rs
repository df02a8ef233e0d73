//! A task's log, in words.

use inspan_core::{Happening, Ruling, RunEvent, State, TurnEnd, text};
use inspan_protocol::api::LogItem;
use serde::Serialize;

use crate::Tone;

/// Of one piece. `inspan log` has the rest.
const TEXT_BYTES: usize = 128 << 10;

/// One item of a log, as a board shows it. Its text is printable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogEntry {
    pub kind: LogEntryKind,
    pub tone: Tone,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LogEntryKind {
    /// Something that inspan did or saw.
    Event,
    /// What the agent was told.
    Message,
    /// What the agent said. It takes the place of the deltas before it.
    Text,
    /// More of what it is saying.
    Delta,
    /// More of a script's output.
    Output,
    ToolCall,
    ToolResult,
    /// The log has more before this.
    Skipped,
}

impl LogEntry {
    pub fn of(item: &LogItem) -> Option<Self> {
        use LogEntryKind::*;
        let (kind, tone, said) = match item {
            LogItem::Task(event) if is_implied(&event.what) || is_routine(&event.what) => {
                return None;
            }
            LogItem::Task(event) => {
                let (tone, said) = happening(&event.what);
                (Event, tone, said)
            }
            LogItem::Delta { text, .. } => (Delta, Tone::Plain, text.clone()),
            LogItem::Skipped => (Skipped, Tone::Dim, "Earlier output is left out.".to_owned()),
            LogItem::Run { entry, .. } => match &entry.event {
                RunEvent::Output { text } => (Output, Tone::Plain, text.clone()),
                RunEvent::Text { text } => (Text, Tone::Plain, text.trim().to_owned()),
                RunEvent::Message { text, .. } => {
                    (Message, Tone::Plain, text::head(text.trim(), 16 << 10))
                }
                RunEvent::ToolCall { tool, subject } => (
                    ToolCall,
                    Tone::Active,
                    format!("{tool} {}", text::head(&text::one_line(subject), 400)),
                ),
                RunEvent::ToolResult { text, .. } if text.trim().is_empty() => return None,
                RunEvent::ToolResult { ok, text } => (
                    ToolResult,
                    if *ok { Tone::Dim } else { Tone::Bad },
                    text.trim_end().to_owned(),
                ),
                RunEvent::TurnEnded {
                    end: TurnEnd::Failed { message } | TurnEnd::Unavailable { message, .. },
                } => (Event, Tone::Bad, message.clone()),
                RunEvent::Notice { text } => (Event, Tone::Dim, text.clone()),
                RunEvent::Truncated => {
                    (Event, Tone::Attention, "The log reached `log_limit` here.".to_owned())
                }
                _ => return None,
            },
        };
        Some(Self { kind, tone, text: text::printable(&text::tail(&said, TEXT_BYTES)) })
    }
}

/// Whether other lines of a log say the same.
pub fn is_implied(what: &Happening) -> bool {
    matches!(what, Happening::State { state: State::Running | State::NeedsYou, .. })
}

/// What the timeline has, and a conversation reads better without.
fn is_routine(what: &Happening) -> bool {
    match what {
        Happening::RunEnded { outcome, .. } => outcome == "finished",
        Happening::State { state, .. } => matches!(state, State::Queued | State::Waiting),
        Happening::Added { .. }
        | Happening::MessageDelivered { .. }
        | Happening::Cleaned { .. } => true,
        _ => false,
    }
}

/// What happened, in a line.
pub fn happening(what: &Happening) -> (Tone, String) {
    let (tone, said) = match what {
        Happening::Added { title } => (Tone::Plain, format!("added: {}", text::subject(title))),
        Happening::Edited => (Tone::Plain, "edited".to_owned()),
        Happening::State { state, reason: Some(reason), .. } => {
            (Tone::of(*state), format!("{state}: {reason}"))
        }
        Happening::State { state, .. } => (Tone::of(*state), state.to_string()),
        Happening::RunStarted { run, step, what } => {
            (Tone::Strong, format!("{step}: {} (run {run})", text::subject(what)))
        }
        Happening::RunEnded { run, outcome } => {
            (Tone::of_outcome(Some(outcome)), format!("run {run} {outcome}"))
        }
        Happening::AskOpened { ask, kind, question } => {
            (Tone::Attention, format!("{kind} {ask}: {question}"))
        }
        Happening::AskClosed { ask, choice: None, .. } => (Tone::Dim, format!("{ask} is moot")),
        Happening::AskClosed { ask, choice: Some(choice), note } => {
            let note = note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            (Tone::Plain, format!("{ask} answered: {choice}{note}"))
        }
        Happening::MessageQueued { excerpt, from, .. } => {
            let from = from.map(|sender| format!(" from {sender}")).unwrap_or_default();
            (Tone::Plain, format!("message{from} queued: {}", text::subject(excerpt)))
        }
        Happening::MessageDelivered { delivery, .. } => {
            (Tone::Dim, format!("message delivered as a {delivery}"))
        }
        Happening::Published { url, head } => {
            (Tone::Good, format!("pushed {} to {url}", head.short()))
        }
        Happening::Committed { heads } => {
            (Tone::Dim, format!("committed {}", text::commits(heads)))
        }
        Happening::Reviewed { verdict, heads, findings } => {
            let tone = if *verdict == Ruling::Approve { Tone::Good } else { Tone::Attention };
            (
                tone,
                format!(
                    "review of {}: {verdict}, with {}",
                    text::commits(heads),
                    text::count(*findings, "finding")
                ),
            )
        }
        Happening::Landed { base, commit, .. } => {
            (Tone::Good, format!("landed {} on {base}", commit.short()))
        }
        Happening::Cleaned { .. } => (Tone::Dim, "workspace cleaned".to_owned()),
        Happening::Restored => (Tone::Plain, "workspace restored".to_owned()),
        Happening::Note { text } => (Tone::Plain, text.clone()),
        Happening::Imported { kind, detail } => {
            (Tone::Dim, format!("{kind} {}", text::head(detail, 300)))
        }
        Happening::Unknown => {
            (Tone::Dim, "something that only a newer inspan can describe".to_owned())
        }
    };
    (tone, text::one_line(&said))
}
