//! Turns a task's events and log into text.

use inspan_core::event::EventKind;
use inspan_core::review::ReviewVerdict;
use inspan_core::run::{RunEvent, TurnEnd};
use inspan_core::task::State;
use inspan_core::text;
use inspan_protocol::api::LogItem;
use inspan_protocol::host::JournalEntry;
use serde::Serialize;

use crate::ColourRole;
use crate::short_repo_names::file_name;

/// The most that is shown of one entry. `inspan log` has the rest.
const TEXT_BYTES: usize = 128 << 10;

/// One item of a log, as a board shows it. Its text is printable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct LogEntry {
    pub kind: LogEntryKind,
    pub colour: ColourRole,
    pub text: String,
    /// The id that a tool call and its result share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// What a tool call edits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// In a script's output, the index of the first line that reports a failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LogEntryKind {
    /// Something that inspan did or saw.
    Event,
    /// A prompt or message that was sent to the agent.
    Message,
    /// A complete reply from the agent. It replaces the deltas before it.
    Text,
    /// Part of a reply that is still streaming.
    Delta,
    /// More of a script's output.
    Output,
    ToolCall,
    ToolResult,
    /// Marks that earlier entries were left out.
    Skipped,
}

impl LogEntry {
    pub fn of(item: &LogItem) -> Option<Self> {
        use LogEntryKind::*;
        let (kind, colour, content) = match item {
            LogItem::Task(event) if is_redundant(&event.kind) || is_routine(&event.kind) => {
                return None;
            }
            LogItem::Task(event) => {
                let (colour, content) = describe_event(&event.kind);
                (Event, colour, content)
            }
            LogItem::Delta { text, .. } => (Delta, ColourRole::Plain, text.clone()),
            LogItem::Skipped => {
                (Skipped, ColourRole::Dim, "Earlier output is left out.".to_owned())
            }
            LogItem::Run { entry, .. } => match &entry.event {
                RunEvent::Output { text } => (Output, ColourRole::Plain, text.clone()),
                RunEvent::Text { text } => (Text, ColourRole::Plain, text.trim().to_owned()),
                RunEvent::Message { text, .. } => {
                    (Message, ColourRole::Plain, text::head(text.trim(), 16 << 10))
                }
                RunEvent::ToolCall { tool, subject, .. } => {
                    let subject = text::head(&text::command_line(subject), 400);
                    (ToolCall, ColourRole::Active, format!("{tool} {subject}"))
                }
                RunEvent::ToolResult { text, .. } if text.trim().is_empty() => return None,
                RunEvent::ToolResult { ok, text, .. } => {
                    let colour = if *ok { ColourRole::Dim } else { ColourRole::Bad };
                    (ToolResult, colour, text.trim_end().to_owned())
                }
                RunEvent::TurnEnded {
                    end:
                        TurnEnd::Failed { message }
                        | TurnEnd::OutOfCredit { message }
                        | TurnEnd::Unavailable { message, .. },
                } => (Event, ColourRole::Bad, message.clone()),
                RunEvent::Notice { text } => (Event, ColourRole::Dim, text.clone()),
                RunEvent::Truncated => {
                    (Event, ColourRole::Attention, "The log reached `log_limit` here.".to_owned())
                }
                _ => return None,
            },
        };
        let text = text::printable(&text::tail(&content, TEXT_BYTES));
        let failure = if kind == Output { text.lines().position(reports_failure) } else { None };
        let mut entry = Self { kind, colour, text, call: None, diff: None, failure };
        if let LogItem::Run { run, entry: JournalEntry { event, .. } } = item {
            if let RunEvent::ToolCall { call, .. } | RunEvent::ToolResult { call, .. } = event {
                entry.call = call.as_ref().map(|id| format!("{run}-{id}"));
            }
            if let RunEvent::ToolCall { diff, .. } = event {
                entry.diff = diff.as_deref().map(text::visible);
            }
        }
        Some(entry)
    }
}

/// Whether a line is where one of the usual compilers or test runners starts to describe a failure.
pub(crate) fn reports_failure(line: &str) -> bool {
    const STARTS: [&str; 12] = [
        "--- FAIL",
        "E   ",
        "ERROR",
        "FAIL",
        "Traceback (",
        "error:",
        "error[",
        "failures:",
        "not ok ",
        "panic:",
        "✖",
        "●",
    ];
    let line = line.trim_start();
    STARTS.iter().any(|start| line.starts_with(start))
        || ["= FAILURES =", "= ERRORS =", "AssertionError", ": error"]
            .iter()
            .any(|mark| line.contains(mark))
}

/// Whether an event only repeats what the events around it say.
pub fn is_redundant(what: &EventKind) -> bool {
    matches!(what, EventKind::State { state: State::Running | State::NeedsYou, .. })
}

/// Whether an event is shown in the timeline but left out of the conversation.
fn is_routine(what: &EventKind) -> bool {
    match what {
        EventKind::RunEnded { outcome, .. } => outcome == "finished",
        EventKind::State { state, .. } => matches!(state, State::Queued | State::Waiting),
        EventKind::Added { .. }
        | EventKind::MessageDelivered { .. }
        | EventKind::Cleaned { .. } => true,
        _ => false,
    }
}

/// Describes an event in one line.
pub fn describe_event(what: &EventKind) -> (ColourRole, String) {
    let (colour, content) = match what {
        EventKind::Added { title } => {
            (ColourRole::Plain, format!("added: {}", text::subject(title)))
        }
        EventKind::Edited => (ColourRole::Plain, "edited".to_owned()),
        EventKind::State { state, reason: Some(reason), .. } => {
            (ColourRole::of(*state), format!("{state}: {reason}"))
        }
        EventKind::State { state, .. } => (ColourRole::of(*state), state.to_string()),
        EventKind::RunStarted { run, step, what } => {
            (ColourRole::Strong, format!("{step}: {} (run {run})", text::subject(what)))
        }
        EventKind::RunEnded { run, outcome } => {
            (ColourRole::of_outcome(Some(outcome)), format!("run {run} {outcome}"))
        }
        EventKind::AskOpened { ask, kind, question } => {
            (ColourRole::Attention, format!("{kind} {ask}: {question}"))
        }
        EventKind::AskClosed { ask, choice: None, .. } => {
            (ColourRole::Dim, format!("{ask} needs no answer now"))
        }
        EventKind::AskClosed { ask, choice: Some(choice), note } => {
            let note = note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
            (ColourRole::Plain, format!("{ask} answered: {choice}{note}"))
        }
        EventKind::MessageQueued { excerpt, from, .. } => {
            let from = from.map(|sender| format!(" from {sender}")).unwrap_or_default();
            (ColourRole::Plain, format!("message{from} queued: {}", text::subject(excerpt)))
        }
        EventKind::MessageDelivered { delivery, .. } => {
            (ColourRole::Dim, format!("message delivered as a {delivery}"))
        }
        EventKind::Published { url, head } => {
            (ColourRole::Good, format!("pushed {} to {url}", head.short()))
        }
        EventKind::Committed { heads } => {
            (ColourRole::Dim, format!("committed {}", text::commits(heads)))
        }
        EventKind::Reviewed { verdict, heads, findings } => {
            let colour = if *verdict == ReviewVerdict::Approve {
                ColourRole::Good
            } else {
                ColourRole::Attention
            };
            let findings = text::count(*findings, "finding");
            (colour, format!("review of {}: {verdict}, with {findings}", text::commits(heads)))
        }
        EventKind::Landed { repo, base, commit } => (
            ColourRole::Good,
            format!("landed {} on {base} in {}", commit.short(), file_name(repo)),
        ),
        EventKind::Cleaned { .. } => (ColourRole::Dim, "workspace cleaned".to_owned()),
        EventKind::Restored => (ColourRole::Plain, "workspace restored".to_owned()),
        EventKind::Note { text } => (ColourRole::Plain, text.clone()),
        EventKind::Imported { kind, detail } => {
            (ColourRole::Dim, format!("{kind} {}", text::head(detail, 300)))
        }
        EventKind::Unknown => {
            (ColourRole::Dim, "something that only a newer inspan can describe".to_owned())
        }
    };
    (colour, text::one_line(&content))
}
