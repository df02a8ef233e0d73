//! Adapters: state machines that turn an agent's output into inspan's events, and back.
//!
//! They do no I/O. A host feeds one what it reads, and carries out the [`Effect`]s.

mod acp;
mod claude;
mod codex;
mod decode;
mod hooks;
mod invocation;
mod permissions;
mod pi;
mod plain;
mod provider;
mod rpc;
mod typed;

use std::path::Path;

use inspan_core::{Exit, RunEvent, TurnEnd, Verdict};
use inspan_protocol::host::{Driver, Letter};
use serde_json::Value;

pub use self::decode::Decoder;
pub use self::invocation::Invocation;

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

pub trait Adapter {
    /// Offers a message; a [`RunEvent::Message`] tells when it has been taken. `Err` says why not.
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str>;

    /// The process has started, and its first messages have been offered.
    fn begin(&mut self, out: &mut Vec<Effect>);

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>);

    /// A terminal has shown nothing new for a moment.
    fn lull(&mut self, _out: &mut Vec<Effect>) {}

    /// One of the agent's hooks has been called, and waits for its [`Effect::HookReply`].
    fn hook(&mut self, hook: u64, _payload: &Value, out: &mut Vec<Effect>) {
        out.push(Effect::HookReply { hook, output: String::new() });
    }

    /// A request that is not open is ignored.
    fn answer(&mut self, _request: &str, _verdict: Verdict, _out: &mut Vec<Effect>) {}

    /// Asks the agent to end its turn. Whether it has a way to be asked.
    fn interrupt(&mut self, _out: &mut Vec<Effect>) -> bool {
        false
    }

    fn exited(&mut self, _exit: &Exit, _out: &mut Vec<Effect>) {}
}

/// `cwd` is where the process starts.
pub fn adapter(driver: &Driver, cwd: &Path) -> Box<dyn Adapter> {
    match driver.clone() {
        Driver::Script => Box::new(plain::Plain::script()),
        Driver::Command => Box::new(plain::Plain::agent()),
        Driver::Claude(session) => Box::new(claude::Claude::new(&session, cwd)),
        Driver::Codex(session) => Box::new(codex::Codex::new(session, cwd)),
        Driver::Acp(session) => Box::new(acp::Acp::new(session, cwd)),
        Driver::Pi(session) => Box::new(pi::Pi::new(&session, cwd)),
        Driver::Hooked { session, by_person } => {
            Box::new(hooks::Hooked::new(&session, by_person, cwd))
        }
        Driver::Typed { has_prompt } => Box::new(typed::Typed::new(has_prompt)),
    }
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The text of a `content`, which is a string or a list of blocks.
fn texts(content: &Value) -> String {
    let blocks =
        items(content).filter_map(|it| it["text"].as_str().or(it["content"]["text"].as_str()));
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}

fn write(frame: &Value) -> Effect {
    Effect::Write(format!("{frame}\n"))
}

fn notice(text: impl Into<String>) -> Effect {
    Effect::Event(RunEvent::Notice { text: text.into() })
}

fn model(name: &Value) -> Option<Effect> {
    name.as_str().map(|name| Effect::Event(RunEvent::Model { name: name.to_owned() }))
}

fn tool_call(wish: inspan_core::allow::ToolUse) -> Effect {
    let subject = inspan_core::text::head(&wish.subject, RESULT_BYTES);
    Effect::Event(RunEvent::ToolCall { tool: wish.tool, subject })
}

fn tool_result(ok: bool, text: &str) -> Effect {
    Effect::Event(RunEvent::ToolResult { ok, text: inspan_core::text::head(text, RESULT_BYTES) })
}

fn finished(last_words: &str) -> TurnEnd {
    TurnEnd::Finished {
        summary: Some(inspan_core::text::ends(
            last_words.trim(),
            inspan_core::limits::ANSWER_BYTES,
        ))
        .filter(|words| !words.is_empty()),
    }
}

fn end_turn(end: TurnEnd) -> [Effect; 2] {
    [Effect::Event(RunEvent::TurnEnded { end }), Effect::CloseInput]
}

/// For agents that take a leading `/`, `!` or `$` for an order, and cannot be told not to.
fn as_text(text: &str) -> String {
    let preface = if text.trim_start().starts_with(['/', '!', '$']) { "Message:\n" } else { "" };
    format!("{preface}{text}")
}
