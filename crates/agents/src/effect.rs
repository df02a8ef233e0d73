//! What an adapter asks of its host, and the effects that several of them make.

use inspan_core::allow::ToolUse;
use inspan_core::limits::ANSWER_BYTES;
use inspan_core::{Delivery, RunEvent, TurnEnd, Usage, text};
use inspan_protocol::host::Letter;
use serde_json::Value;

/// Of a tool's result, and of its subject, in the log.
const RESULT_BYTES: usize = 4 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Write(String),
    CloseInput,
    /// Text for a terminal, to be pasted and entered.
    Paste(String),
    /// What a hook that has been kept waiting is to print.
    HookReply {
        hook: u64,
        output: String,
    },
    Event(RunEvent),
    Delta(String),
    /// How many tokens the last request held, and how many one can.
    Context {
        used: u64,
        window: Option<u64>,
    },
}

pub(crate) fn write(frame: &Value) -> Effect {
    Effect::Write(format!("{frame}\n"))
}

/// Lets a hook end without a word, which leaves the agent to do as it would.
pub(crate) fn release(hook: u64) -> Effect {
    Effect::HookReply { hook, output: String::new() }
}

pub(crate) fn notice(text: impl Into<String>) -> Effect {
    Effect::Event(RunEvent::Notice { text: text.into() })
}

pub(crate) fn said(text: impl Into<String>) -> Effect {
    Effect::Event(RunEvent::Text { text: text.into() })
}

pub(crate) fn conversation(id: impl Into<String>) -> Effect {
    Effect::Event(RunEvent::Conversation { id: id.into() })
}

pub(crate) fn model(name: &Value) -> Option<Effect> {
    name.as_str().map(|name| Effect::Event(RunEvent::Model { name: name.to_owned() }))
}

/// The agent has taken a message.
pub(crate) fn taken(Letter { id, text }: Letter, delivery: Delivery) -> Effect {
    Effect::Event(RunEvent::Message { id, text, delivery })
}

pub(crate) fn spent(usage: Usage) -> Effect {
    Effect::Event(RunEvent::Usage(usage))
}

pub(crate) fn tool_call(wish: ToolUse) -> Effect {
    let subject = text::head(&wish.subject, RESULT_BYTES);
    Effect::Event(RunEvent::ToolCall { tool: wish.tool, subject })
}

pub(crate) fn tool_result(ok: bool, text: &str) -> Effect {
    Effect::Event(RunEvent::ToolResult { ok, text: text::head(text, RESULT_BYTES) })
}

pub(crate) fn finished(last_words: &str) -> TurnEnd {
    let summary = text::ends(last_words.trim(), ANSWER_BYTES);
    TurnEnd::Finished { summary: Some(summary).filter(|words| !words.is_empty()) }
}

/// For a headless agent, which exits once its input is closed.
pub(crate) fn end_turn(end: TurnEnd) -> [Effect; 2] {
    [Effect::Event(RunEvent::TurnEnded { end }), Effect::CloseInput]
}
