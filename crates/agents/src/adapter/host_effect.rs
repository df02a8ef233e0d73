//! What an adapter asks its host to do, and constructors for the common effects.

use inspan_core::allow_rules::ToolUse;
use inspan_core::budget::Usage;
use inspan_core::input_limits::ANSWER_BYTES;
use inspan_core::run::{Delivery, RunEvent, TurnEnd};
use inspan_core::text;
use inspan_protocol::host::UserMessage;
use serde_json::Value;

/// The most that is logged of a tool's result or subject.
const RESULT_BYTES: usize = 4 << 10;
const DIFF_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostEffect {
    Write(String),
    CloseInput,
    /// Text for a terminal, to be pasted and entered.
    Paste(String),
    /// The output for a hook that is waiting.
    HookReply {
        hook: u64,
        output: String,
    },
    Event(RunEvent),
    Delta(String),
    /// The tokens in the last request, and the size of the context window.
    Context {
        used: u64,
        window: Option<u64>,
    },
}

pub(crate) fn write(frame: &Value) -> HostEffect {
    HostEffect::Write(format!("{frame}\n"))
}

/// Lets a hook exit with no output, so the agent does what it would by default.
pub(crate) fn release_hook(hook: u64) -> HostEffect {
    HostEffect::HookReply { hook, output: String::new() }
}

pub(crate) fn notice(text: impl Into<String>) -> HostEffect {
    HostEffect::Event(RunEvent::Notice { text: text.into() })
}

pub(crate) fn assistant_text(text: impl Into<String>) -> HostEffect {
    HostEffect::Event(RunEvent::Text { text: text.into() })
}

pub(crate) fn conversation(id: impl Into<String>) -> HostEffect {
    HostEffect::Event(RunEvent::Conversation { id: id.into() })
}

pub(crate) fn model(name: &Value) -> Option<HostEffect> {
    name.as_str().map(|name| HostEffect::Event(RunEvent::Model { name: name.to_owned() }))
}

/// The agent has accepted a message.
pub(crate) fn delivered(UserMessage { id, text }: UserMessage, delivery: Delivery) -> HostEffect {
    HostEffect::Event(RunEvent::Message { id, text, delivery })
}

pub(crate) fn usage_event(usage: Usage) -> HostEffect {
    HostEffect::Event(RunEvent::Usage(usage))
}

/// `id` is the agent's own for the call. `diff` is empty unless the call is an edit.
pub(crate) fn tool_call(id: &str, call: ToolUse, diff: &str) -> HostEffect {
    HostEffect::Event(RunEvent::ToolCall {
        tool: call.tool,
        subject: text::head(&call.subject, RESULT_BYTES),
        call: non_empty(id),
        diff: non_empty(&text::head(diff, DIFF_BYTES)),
    })
}

pub(crate) fn tool_result(id: &str, ok: bool, text: &str) -> HostEffect {
    let text = text::head(text, RESULT_BYTES);
    HostEffect::Event(RunEvent::ToolResult { ok, text, call: non_empty(id) })
}

fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

pub(crate) fn finished(last_reply: &str) -> TurnEnd {
    let summary = text::ends(last_reply.trim(), ANSWER_BYTES);
    TurnEnd::Finished { summary: Some(summary).filter(|words| !words.is_empty()) }
}

/// For a headless agent, which exits once its input is closed.
pub(crate) fn end_turn(end: TurnEnd) -> [HostEffect; 2] {
    [HostEffect::Event(RunEvent::TurnEnded { end }), HostEffect::CloseInput]
}
