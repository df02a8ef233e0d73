//! Any agent that speaks the Agent Client Protocol.
//!
//! The protocol has no way to steer: a second prompt may cancel the first. So a message waits
//! until the prompt before it has been answered.

use std::collections::BTreeMap;

use inspan_core::allow::ToolUse;
use inspan_core::{Delivery, MCP_SERVER, TurnEnd, Usage, Verdict, to_micros};
use inspan_protocol::host::{Letter, McpServer, Session};
use serde_json::{Value, json};

use crate::decode::Frames;
use crate::effect::{
    conversation, end_turn, finished, model, notice, said, spent, taken, tool_call, tool_result,
};
use crate::json::{fields, items, texts, tokens, word};
use crate::letters::{as_text, joined};
use crate::permissions::{self, Deed, Permissions, ask, settled};
use crate::rpc::{self, Incoming, Rpc};
use crate::{Adapter, Effect, provider};

const AUTHENTICATION_REQUIRED: i64 = -32_000;
/// After this many retries for a usage limit, the agent is stopped so that its task can wait or move.
const LIMITED_RETRIES: u32 = 2;
/// Text that streams on past this goes to the log in parts.
const TEXT_BYTES: usize = 1 << 20;

enum Purpose {
    Initialize,
    Session,
    Model,
    Prompt,
}

pub(crate) struct Acp {
    frames: Frames,
    rpc: Rpc<Purpose>,
    session: Session,
    permissions: Permissions,
    id: Option<String>,
    is_ready: bool,
    unsent: Vec<Letter>,
    /// While a prompt is unanswered: its messages, until the agent shows that it is at work on them.
    /// Updates at any other time are the history that loading replays.
    prompt: Option<Vec<Letter>>,
    /// All that is known of each tool call under way.
    calls: BTreeMap<String, Call>,
    /// The agent's id and options for each open permission request.
    open: BTreeMap<String, (Value, Value)>,
    /// What has streamed since the last text went to the log.
    text: String,
    last_words: String,
    limited_retries: u32,
    /// The highest cost that the agent has reported in this run.
    total_cost: Option<u64>,
    /// How the turn ends, whatever the agent then says.
    cancelled: Option<TurnEnd>,
}

#[derive(Default)]
struct Call {
    fields: serde_json::Map<String, Value>,
    is_shown: bool,
}

impl Acp {
    pub(crate) fn new(session: Session, permissions: Permissions) -> Self {
        Self {
            frames: Frames::default(),
            rpc: Rpc::new(),
            permissions,
            id: session.resumes.clone(),
            session,
            is_ready: false,
            unsent: Vec::new(),
            prompt: None,
            calls: BTreeMap::new(),
            open: BTreeMap::new(),
            text: String::new(),
            last_words: String::new(),
            limited_retries: 0,
            total_cost: None,
            cancelled: None,
        }
    }

    fn send(&mut self, out: &mut Vec<Effect>) {
        if self.is_ready && self.prompt.is_none() && !self.unsent.is_empty() {
            let text = as_text(&joined(self.prompt.insert(std::mem::take(&mut self.unsent))));
            // The protocol has no system prompt, so a new conversation's briefing follows its first message.
            let briefing = Some(std::mem::take(&mut self.session.briefing))
                .filter(|briefing| !briefing.is_empty() && self.session.resumes.is_none());
            let blocks =
                [text].into_iter().chain(briefing.map(|briefing| format!("\n\n{briefing}")));
            let blocks: Value = blocks.map(|text| json!({"type": "text", "text": text})).collect();
            let params = json!({"sessionId": self.id, "prompt": blocks});
            out.push(self.rpc.request(Purpose::Prompt, "session/prompt", params));
        }
    }

    fn acknowledge(&mut self, out: &mut Vec<Effect>) {
        for letter in self.prompt.iter_mut().flat_map(std::mem::take) {
            out.extend(self.id.as_ref().map(conversation));
            out.push(taken(letter, Delivery::Prompt));
        }
    }

    fn response(
        &mut self,
        purpose: Purpose,
        result: Result<&Value, &Value>,
        out: &mut Vec<Effect>,
    ) {
        match (purpose, result) {
            (_, Err(error)) => {
                let status = match error["code"].as_i64() {
                    Some(AUTHENTICATION_REQUIRED) => Some(401),
                    code => code
                        .and_then(|code| code.try_into().ok())
                        .or(error["data"]["statusCode"].as_u64()),
                };
                let message = [&error["message"], &error["data"]["details"]].map(word).join(" ");
                self.end(provider::classify(status, message.trim(), None), out);
            }
            (Purpose::Initialize, Ok(result)) => {
                let servers: Vec<Value> = self.session.tools.iter().map(server).collect();
                let mut params = json!({"cwd": self.permissions.cwd, "mcpServers": servers});
                let method = match &self.id {
                    None => "session/new",
                    Some(_) if result["agentCapabilities"]["loadSession"] != true => {
                        return self.end(TurnEnd::CannotResume, out);
                    }
                    Some(id) => {
                        params["sessionId"] = id.as_str().into();
                        "session/load"
                    }
                };
                out.push(self.rpc.request(Purpose::Session, method, params));
            }
            (Purpose::Session | Purpose::Model, Ok(result)) => {
                self.id.get_or_insert_with(|| word(&result["sessionId"]).to_owned());
                if let Some(model) = self.session.model.take() {
                    let params = json!({"sessionId": self.id, "modelId": model});
                    return out.push(self.rpc.request(Purpose::Model, "session/set_model", params));
                }
                out.extend(model(&result["models"]["currentModelId"]));
                self.is_ready = true;
                self.send(out);
            }
            (Purpose::Prompt, Ok(result)) => self.answered(result, out),
        }
    }

    fn answered(&mut self, result: &Value, out: &mut Vec<Effect>) {
        if self.cancelled.is_none() {
            self.acknowledge(out);
        }
        self.flush_text(out);
        out.push(spent(tokens(&result["usage"], &["inputTokens"], "outputTokens")));
        self.prompt = None;
        match word(&result["stopReason"]) {
            "end_turn" if self.cancelled.is_none() && !self.unsent.is_empty() => self.send(out),
            "end_turn" => self.end(finished(&self.last_words), out),
            "cancelled" => self.end(TurnEnd::Interrupted, out),
            reason => {
                self.end(TurnEnd::Failed { message: format!("The agent stopped: {reason}") }, out)
            }
        }
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<Effect>) {
        self.flush_text(out);
        (self.is_ready, self.prompt) = (false, None);
        out.extend(end_turn(self.cancelled.take().unwrap_or(end)));
    }

    fn update(&mut self, update: &Value, out: &mut Vec<Effect>) {
        let chunk = word(&update["content"]["text"]);
        match word(&update["sessionUpdate"]) {
            _ if self.prompt.is_none() => {}
            // Gemini CLI reports its retries as thoughts, of a form that its model's own do not have.
            "agent_thought_chunk" if chunk.starts_with("[Retry ") => {
                out.push(notice(chunk));
                self.limited_retries += u32::from(matches!(
                    provider::classify(None, chunk, None),
                    TurnEnd::Limited { .. }
                ));
                if self.limited_retries == LIMITED_RETRIES {
                    self.cancel(TurnEnd::Limited { resets_at: None }, out);
                }
            }
            "agent_thought_chunk" => self.acknowledge(out),
            "agent_message_chunk" => {
                self.acknowledge(out);
                self.limited_retries = 0;
                self.text += chunk;
                out.push(Effect::Delta(chunk.to_owned()));
                if self.text.len() > TEXT_BYTES {
                    self.flush_text(out);
                }
            }
            "tool_call" | "tool_call_update" => drop(self.track(update, out)),
            "usage_update" => self.usage(update, out),
            _ => {}
        }
    }

    fn usage(&mut self, update: &Value, out: &mut Vec<Effect>) {
        let window = update["size"].as_u64();
        out.extend(update["used"].as_u64().map(|used| Effect::Context { used, window }));
        // A provider whose prices it does not know costs it nothing, which is not free.
        let total = update["cost"]["amount"]
            .as_f64()
            .filter(|it| *it > 0.0 && update["cost"]["currency"] == "USD")
            .map(to_micros);
        let Some(total) = total else { return };
        // A first total below what earlier runs reported means that the agent counts from zero.
        let reported = self.session.reported_cost;
        let before = self.total_cost.unwrap_or(if total < reported { 0 } else { reported });
        self.total_cost = Some(total.max(before));
        if total > before {
            out.push(spent(Usage { cost_micro_usd: Some(total - before), ..Usage::default() }));
        }
    }

    /// Returns all that is known of the call. It is shown once it has got past `pending`, since
    /// until then its input may not have come.
    fn track(&mut self, update: &Value, out: &mut Vec<Effect>) -> Value {
        self.acknowledge(out);
        self.flush_text(out);
        let id = word(&update["toolCallId"]);
        let mut call = self.calls.remove(id).unwrap_or_default();
        // OpenCode's request to read a file has these empty, though an update has given them.
        let given =
            fields(update).filter(|(_, value)| **value != json!([]) && **value != json!({}));
        // Its request about the directories that a command names is of the kind `other`.
        let is_command = call.fields.get("kind").is_some_and(|kind| kind == "execute");
        let given = given.filter(|(name, _)| !(is_command && *name == "kind"));
        call.fields.extend(given.map(|(name, value)| (name.clone(), value.clone())));
        let known = Value::Object(call.fields.clone());
        if known["status"] != "pending" && !std::mem::replace(&mut call.is_shown, true) {
            out.push(tool_call(self.describe(&known).0));
        }
        match word(&update["status"]) {
            status @ ("completed" | "failed") => {
                out.push(tool_result(status == "completed", &texts(&update["content"])))
            }
            _ => drop(self.calls.insert(id.to_owned(), call)),
        }
        known
    }

    fn describe<'a>(&self, call: &'a Value) -> (ToolUse, Deed<'a>) {
        let (title, input) = (word(&call["title"]), &call["rawInput"]);
        let places = items(&call["locations"]).chain(items(&call["content"])).map(|it| &it["path"]);
        let mut paths: Vec<&str> = places
            .chain([&input["filepath"], &input["filePath"]])
            .filter_map(Value::as_str)
            .collect();
        paths.dedup();
        if paths.is_empty() && call["kind"] == "search" && input["pattern"].is_string() {
            paths.push(".");
        }
        let mcp = &call["_meta"]["gemini-cli"]["mcp"];
        let named = |tool: &str| ToolUse { tool: tool.to_owned(), subject: title.to_owned() };
        match word(&call["kind"]) {
            "execute" => (ToolUse::shell(input["command"].as_str().unwrap_or(title)), Deed::Run),
            "edit" | "delete" | "move" if !paths.is_empty() => {
                (self.permissions.on_files("Edit", &paths), Deed::Edit(paths))
            }
            "read" | "search" if !paths.is_empty() => {
                (self.permissions.on_files("Read", &paths), Deed::Read(paths))
            }
            "fetch" => (named("WebFetch"), Deed::Other),
            _ if mcp["server_name"] == MCP_SERVER => {
                (named(&format!("mcp__{MCP_SERVER}__{}", word(&mcp["tool_name"]))), Deed::Other)
            }
            _ => (named("Tool"), Deed::Other),
        }
    }

    fn permission(&mut self, id: &Value, params: &Value, out: &mut Vec<Effect>) {
        let call = self.track(&params["toolCall"], out);
        let request = id.to_string();
        self.open.insert(request.clone(), (id.clone(), params["options"].clone()));
        let (wish, deed) = self.describe(&call);
        match self.permissions.verdict(&wish, &deed) {
            Some(verdict) => self.answer(&request, verdict, out),
            None => out.push(ask(&request, wish, &permissions::edits(&call["content"]))),
        }
    }

    fn flush_text(&mut self, out: &mut Vec<Effect>) {
        if !self.text.is_empty() {
            self.last_words = std::mem::take(&mut self.text);
            out.push(said(&self.last_words));
        }
    }

    fn cancel(&mut self, end: TurnEnd, out: &mut Vec<Effect>) {
        self.cancelled = Some(end);
        out.push(rpc::notify("session/cancel", json!({"sessionId": self.id})));
        for (request, (id, _)) in std::mem::take(&mut self.open) {
            out.extend([
                settled(request),
                rpc::respond(&id, json!({"outcome": {"outcome": "cancelled"}})),
            ]);
        }
    }
}

fn server(McpServer { command, args, env }: &McpServer) -> Value {
    let env: Vec<_> =
        env.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({"name": MCP_SERVER, "command": command, "args": args, "env": env})
}

impl Adapter for Acp {
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str> {
        self.unsent.push(letter);
        self.send(out);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<Effect>) {
        out.push(self.rpc.request(
            Purpose::Initialize,
            "initialize",
            json!({"protocolVersion": 1, "clientCapabilities": {}}),
        ));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>) {
        for frame in self.frames.read(bytes, out) {
            match self.rpc.classify(&frame) {
                Some(Incoming::Response(purpose, result)) => self.response(purpose, result, out),
                Some(Incoming::Notification { method: "session/update", params }) => {
                    self.update(&params["update"], out)
                }
                Some(Incoming::Request { id, method: "session/request_permission", params }) => {
                    self.permission(id, params, out)
                }
                Some(Incoming::Request { id, .. }) => out.push(rpc::unsupported(id)),
                Some(Incoming::Notification { .. }) | None => {}
            }
        }
    }

    /// Never `always`: the agent would remember that where inspan could not revoke it.
    fn answer(&mut self, request: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        let Some((id, options)) = self.open.remove(request) else { return };
        let kind = if verdict == Verdict::Allow { "allow_once" } else { "reject_once" };
        let outcome = match items(&options).find(|option| option["kind"] == kind) {
            Some(option) => json!({"outcome": "selected", "optionId": option["optionId"]}),
            None => json!({"outcome": "cancelled"}),
        };
        out.extend([settled(request), rpc::respond(&id, json!({"outcome": outcome}))]);
        if let Verdict::Deny { note: Some(note) } = verdict
            && note != permissions::READ_ONLY
        {
            self.unsent.push(permissions::reason(request, &note));
        }
    }

    fn interrupt(&mut self, out: &mut Vec<Effect>) -> bool {
        let is_at_work = self.prompt.is_some();
        if is_at_work {
            self.cancel(TurnEnd::Interrupted, out);
        }
        is_at_work
    }
}

#[cfg(test)]
mod tests {
    use inspan_core::{Mode, RunEvent};

    use super::*;

    /// What a run is charged for these totals, after earlier runs that reported $1.
    fn charges(totals: &[f64]) -> Vec<u64> {
        let session = Session { reported_cost: 1_000_000, ..Session::new(Mode::Edit) };
        let mut acp = Acp::new(session.clone(), Permissions::for_tests(&session));
        let mut out = Vec::new();
        for amount in totals {
            acp.usage(&json!({"cost": {"amount": amount, "currency": "USD"}}), &mut out);
        }
        let cost = |effect| match effect {
            Effect::Event(RunEvent::Usage(usage)) => usage.cost_micro_usd,
            _ => None,
        };
        out.into_iter().filter_map(cost).collect()
    }

    #[test]
    fn a_resumed_agent_is_charged_once_whether_its_total_goes_on_or_starts_again() {
        assert_eq!(charges(&[1.0, 1.25, 1.25]), [250_000]);
        assert_eq!(charges(&[0.25, 0.125, 1.5]), [250_000, 1_250_000]);
    }
}
