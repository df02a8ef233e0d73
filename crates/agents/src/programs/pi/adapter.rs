//! pi, in its RPC mode.

use std::collections::{BTreeSet, VecDeque};

use inspan_core::allow_rules::ToolUse;
use inspan_core::budget::{Usage, to_micros};
use inspan_core::run::{Delivery, RequestAnswer, TurnEnd};
use inspan_protocol::host::{AgentSessionSettings, UserMessage};
use serde_json::{Value, json};

use crate::adapter::host_effect::{
    assistant_text, conversation, delivered, end_turn, finished, model, notice, tool_call,
    tool_result, usage_event, write,
};
use crate::adapter::message_formatting::escape_command;
use crate::adapter::permission_requests::{self, PermissionPolicy, ToolAccess, ask, resolved};
use crate::adapter::stream_decoding::JsonLinesReader;
use crate::adapter::{Adapter, HostEffect, provider_error};
use crate::untyped_json::{content_text, items, str_of, strings, tokens};

/// The id of the request for its state at the start.
const STATE: &str = "inspan-state";

pub(super) struct PiAdapter {
    frames: JsonLinesReader,
    permissions: PermissionPolicy,
    resumes: bool,
    /// The session file, until it is known to exist.
    file: Option<String>,
    /// The size of the model's context window.
    window: Option<u64>,
    activity: PiTurnState,
    unsent: VecDeque<UserMessage>,
    unconfirmed: VecDeque<(UserMessage, Delivery)>,
    open: BTreeSet<String>,
    /// How the turn ends if no further reply comes.
    end: TurnEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PiTurnState {
    Starting,
    Idle,
    Prompted,
    Working,
    Over,
}

impl PiAdapter {
    pub(super) fn new(session: &AgentSessionSettings, permissions: PermissionPolicy) -> Self {
        Self {
            frames: JsonLinesReader::default(),
            permissions,
            resumes: session.resumes.is_some(),
            file: None,
            window: None,
            activity: PiTurnState::Starting,
            unsent: VecDeque::new(),
            unconfirmed: VecDeque::new(),
            open: BTreeSet::new(),
            end: TurnEnd::Interrupted,
        }
    }

    fn send(&mut self, out: &mut Vec<HostEffect>) {
        while matches!(self.activity, PiTurnState::Idle | PiTurnState::Working)
            && let Some(message) = self.unsent.pop_front()
        {
            let delivery =
                if self.activity == PiTurnState::Idle { Delivery::Prompt } else { Delivery::Steer };
            out.push(write(
                &json!({"type": delivery.as_str(), "message": escape_command(&message.text)}),
            ));
            self.unconfirmed.push_back((message, delivery));
            if delivery == Delivery::Prompt {
                self.activity = PiTurnState::Prompted;
            }
        }
    }

    fn frame(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        if self.activity == PiTurnState::Over {
            return;
        }
        match str_of(&frame["type"]) {
            "response" => self.response(frame, out),
            "agent_start" => {
                self.activity = PiTurnState::Working;
                self.send(out);
            }
            // A retry, a compaction or an extension may go on after `agent_end`. A message that came
            // too late for the turn is left to the next run.
            "agent_settled" => self.finish(self.end.clone(), out),
            "auto_retry_start" | "compaction_start" => {
                self.activity = PiTurnState::Working;
                out.push(notice(
                    frame["errorMessage"]
                        .as_str()
                        .unwrap_or("The conversation is being compacted."),
                ));
            }
            "message_update" if frame["assistantMessageEvent"]["type"] == "text_delta" => {
                out.push(HostEffect::Delta(
                    str_of(&frame["assistantMessageEvent"]["delta"]).to_owned(),
                ));
            }
            "message_end" => self.message_ended(&frame["message"], out),
            "tool_execution_start" => {
                let call = self.describe(str_of(&frame["toolName"]), &frame["args"]).0;
                out.push(tool_call(str_of(&frame["toolCallId"]), call, &edit_of(&frame["args"])))
            }
            "tool_execution_end" => out.push(tool_result(
                str_of(&frame["toolCallId"]),
                frame["isError"] != true,
                &content_text(&frame["result"]["content"]),
            )),
            "extension_ui_request" => self.request(frame, out),
            _ => {}
        }
    }

    fn response(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        match str_of(&frame["id"]) {
            // Given a file that is gone, it starts an empty conversation.
            STATE if self.resumes && frame["data"]["messageCount"] == 0 => {
                self.finish(TurnEnd::CannotResume, out)
            }
            STATE => {
                self.file = frame["data"]["sessionFile"].as_str().map(str::to_owned);
                out.extend(model(&frame["data"]["model"]["id"]));
                self.window = frame["data"]["model"]["contextWindow"].as_u64();
                self.activity = PiTurnState::Idle;
                self.send(out);
            }
            // No run starts, so none will settle.
            _ if frame["command"] == "prompt" && frame["data"]["disposition"] == "handled" => {
                let message =
                    "One of pi's extensions took the message, and its model never got it.";
                self.finish(TurnEnd::Failed { message: message.to_owned() }, out);
            }
            _ if frame["command"] == "prompt" && frame["success"] == false => {
                self.finish(provider_error::classify(None, str_of(&frame["error"]), None), out);
            }
            _ => {}
        }
    }

    fn finish(&mut self, end: TurnEnd, out: &mut Vec<HostEffect>) {
        self.activity = PiTurnState::Over;
        out.extend(end_turn(end));
    }

    fn message_ended(&mut self, ended: &Value, out: &mut Vec<HostEffect>) {
        let text = content_text(&ended["content"]);
        if ended["role"] == "user" {
            let echoed =
                self.unconfirmed.pop_front_if(|(message, _)| escape_command(&message.text) == text);
            out.extend(echoed.map(|(message, delivery)| delivered(message, delivery)));
        } else if ended["role"] == "assistant" {
            // It writes the file with the first reply.
            out.extend(self.file.take().map(conversation));
            self.end = match str_of(&ended["stopReason"]) {
                "error" => provider_error::classify(None, str_of(&ended["errorMessage"]), None),
                "aborted" => TurnEnd::Interrupted,
                _ => finished(&text),
            };
            if !text.is_empty() {
                out.push(assistant_text(text));
            }
            let usage = &ended["usage"];
            let used = usage["totalTokens"].as_u64();
            out.extend(used.map(|used| HostEffect::Context { used, window: self.window }));
            // pi reports zero when it does not know the model's prices. That is unknown, not free.
            let cost = usage["cost"]["total"].as_f64().filter(|cost| *cost > 0.0);
            let tokens = tokens(usage, &["input", "cacheRead", "cacheWrite"], "output");
            out.push(usage_event(Usage { cost_micro_usd: cost.map(to_micros), ..tokens }));
        }
    }

    fn describe<'a>(&self, tool: &str, input: &'a Value) -> (ToolUse, ToolAccess<'a>) {
        let paths = vec![input["path"].as_str().unwrap_or(".")];
        match tool {
            "bash" => (ToolUse::shell(str_of(&input["command"])), ToolAccess::Run),
            "read" | "grep" | "find" | "ls" => {
                (self.permissions.file_tool_use("Read", &paths), ToolAccess::Read(paths))
            }
            "edit" => (self.permissions.file_tool_use("Edit", &paths), ToolAccess::Edit(paths)),
            "write" => (self.permissions.file_tool_use("Write", &paths), ToolAccess::Edit(paths)),
            _ => (ToolUse { tool: tool.to_owned(), subject: input.to_string() }, ToolAccess::Other),
        }
    }

    fn request(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        let id = str_of(&frame["id"]);
        let call: Option<Value> = match str_of(&frame["title"]) {
            "inspan" => serde_json::from_str(str_of(&frame["placeholder"])).ok(),
            _ => None,
        };
        let Some(call) = call else {
            // Another extension's dialog would otherwise wait for ever.
            return out.push(write(
                &json!({"type": "extension_ui_response", "id": id, "cancelled": true}),
            ));
        };
        self.open.insert(id.to_owned());
        let input = &call["input"];
        let (tool_use, mut access) = self.describe(str_of(&call["toolName"]), input);
        if let ToolAccess::Read(paths) | ToolAccess::Edit(paths) = &mut access {
            paths.extend(strings(&call["spellings"]));
        }
        match self.permissions.verdict(&tool_use, &access) {
            Some(verdict) => self.answer(id, verdict, out),
            None => {
                out.push(ask(id, tool_use, &edit_of(input)));
            }
        }
    }
}

impl Adapter for PiAdapter {
    fn deliver(
        &mut self,
        message: UserMessage,
        out: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str> {
        self.unsent.push_back(message);
        self.send(out);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<HostEffect>) {
        out.push(write(&json!({"id": STATE, "type": "get_state"})));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<HostEffect>) {
        for frame in self.frames.read(bytes, out) {
            self.frame(&frame, out);
        }
    }

    fn answer(&mut self, request: &str, verdict: RequestAnswer, out: &mut Vec<HostEffect>) {
        if self.open.remove(request) {
            let value = match verdict {
                RequestAnswer::Allow => "allow".to_owned(),
                RequestAnswer::Deny { note } => permission_requests::user_error(note.as_deref()),
                RequestAnswer::Reply { .. } => permission_requests::user_error(None),
            };
            out.extend([
                resolved(request),
                write(&json!({"type": "extension_ui_response", "id": request, "value": value})),
            ]);
        }
    }

    fn interrupt(&mut self, out: &mut Vec<HostEffect>) -> bool {
        out.push(write(&json!({"type": "abort"})));
        self.activity == PiTurnState::Working
    }
}

/// What a tool's input changes in a file. It is empty for other tools.
fn edit_of(input: &Value) -> String {
    let edits =
        items(&input["edits"]).map(|edit| (str_of(&edit["oldText"]), str_of(&edit["newText"])));
    let written = ("", str_of(&input["content"]));
    permission_requests::edits(edits.chain([written])).trim().to_owned()
}
