//! One reply, as each provider streams it.

use serde_json::{Value, json};

use super::OUTPUT_TOKENS;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProviderFormat {
    Messages,
    Responses,
    Chat,
    Gemini,
}

pub(super) enum ReplyPart<'a> {
    Say(&'a str),
    /// A tool call. A name such as `a/b` is the tool `b` in the namespace `a`.
    Use(&'a str, Value),
}

/// The name of the shell among a request's tools.
pub(super) fn shell_tool(request: &Value) -> Option<&'static str> {
    let tools = request["tools"].to_string();
    ["Bash", "bash", "exec_command", "run_commands", "run_shell_command"]
        .into_iter()
        .find(|name| tools.contains(&format!("\"name\":\"{name}\"")))
}

impl ProviderFormat {
    pub(super) fn of(target: &str) -> Option<Self> {
        let endings = [
            ("/messages", Self::Messages),
            ("/responses", Self::Responses),
            ("/chat/completions", Self::Chat),
            (":streamGenerateContent", Self::Gemini),
        ];
        let path = target.split('?').next()?;
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, dialect)| dialect)
    }

    /// The name that an agent of this dialect gives one of inspan's tools.
    pub(super) fn tool(self, name: &str) -> String {
        match self {
            Self::Messages => format!("mcp__inspan__{name}"),
            Self::Responses => format!("mcp__inspan/{name}"),
            Self::Chat => format!("inspan_{name}"),
            Self::Gemini => format!("mcp_inspan_{name}"),
        }
    }

    pub(super) fn events(self, id: usize, step: &ReplyPart, tokens: u64) -> String {
        let call = format!("toolu_{id}");
        let id = format!("msg_{id}");
        let events = match self {
            Self::Messages => messages(&id, &call, step, tokens),
            Self::Responses => responses(&id, &call, step, tokens),
            Self::Chat => chat(&id, &call, step, tokens),
            Self::Gemini => vec![gemini(step, tokens)],
        };
        let named = |event: &Value| {
            event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default()
        };
        let last = if self == Self::Chat { "data: [DONE]\n\n" } else { "" };
        events.iter().map(|event| format!("{}data: {event}\n\n", named(event))).collect::<String>()
            + last
    }
}

fn messages(id: &str, call: &str, step: &ReplyPart, tokens: u64) -> Vec<Value> {
    let (block, deltas, stop): (_, Vec<_>, _) = match step {
        ReplyPart::Say(text) => {
            let words =
                text.split_inclusive(' ').map(|word| json!({"type": "text_delta", "text": word}));
            (json!({"type": "text", "text": ""}), words.collect(), "end_turn")
        }
        ReplyPart::Use(name, input) => (
            json!({"type": "tool_use", "id": call, "name": name, "input": {}}),
            vec![json!({"type": "input_json_delta", "partial_json": input.to_string()})],
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": tokens, "output_tokens": 0});
    let message =
        json!({"id": id, "type": "message", "role": "assistant", "content": [], "usage": usage});
    let mut events = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
    ];
    events.extend(
        deltas
            .iter()
            .map(|delta| json!({"type": "content_block_delta", "index": 0, "delta": delta})),
    );
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn responses(id: &str, call: &str, step: &ReplyPart, tokens: u64) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"id": id}})];
    let item = match step {
        ReplyPart::Say(text) => {
            let message = |content| json!({"type": "message", "id": id, "role": "assistant", "content": content});
            events.push(json!({"type": "response.output_item.added", "item": message(json!([]))}));
            events
                .push(json!({"type": "response.output_text.delta", "item_id": id, "delta": text}));
            message(json!([{"type": "output_text", "text": text}]))
        }
        ReplyPart::Use(name, input) => {
            let (namespace, name) = match name.split_once('/') {
                Some((namespace, name)) => (Some(namespace), name),
                None => (None, *name),
            };
            json!({"type": "function_call", "call_id": call, "namespace": namespace, "name": name, "arguments": input.to_string()})
        }
    };
    let usage = json!({"input_tokens": tokens, "output_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS});
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events.push(json!({"type": "response.completed", "response": {"id": id, "usage": usage}}));
    events
}

fn chat(id: &str, call: &str, step: &ReplyPart, tokens: u64) -> Vec<Value> {
    let (delta, reason) = match step {
        ReplyPart::Say(text) => (json!({"role": "assistant", "content": text}), "stop"),
        ReplyPart::Use(name, input) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            (
                json!({"role": "assistant", "tool_calls": [{"index": 0, "id": call, "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
    };
    let usage = json!({"prompt_tokens": tokens, "completion_tokens": OUTPUT_TOKENS, "total_tokens": tokens + OUTPUT_TOKENS});
    vec![
        json!({"id": id, "choices": [{"index": 0, "delta": delta}]}),
        json!({"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}),
    ]
}

fn gemini(step: &ReplyPart, tokens: u64) -> Value {
    let part = match step {
        ReplyPart::Say(text) => json!({"text": text}),
        ReplyPart::Use(name, input) => json!({"functionCall": {"name": name, "args": input}}),
    };
    json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": tokens + OUTPUT_TOKENS},
    })
}
