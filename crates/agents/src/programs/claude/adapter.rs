//! Claude Code, headless, over stream-json.

use std::collections::BTreeMap;

use inspan_core::run::{Delivery, RequestAnswer, TurnEnd};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{AgentSessionSettings, UserMessage};
use serde_json::{Value, json};
use uuid::Uuid;

use super::background_commands::BackgroundCommands;
use super::permission_requests::{PermissionRequests, tool_use};
use super::shell_prefix;
use super::turn_end::ProviderError;
use super::usage::{UsageMeter, quota_windows};
use crate::adapter::host_effect::{
    assistant_text, conversation, delivered, end_turn, model, notice, tool_call, tool_result,
    usage_event, write,
};
use crate::adapter::permission_requests::PermissionPolicy;
use crate::adapter::quota::LastReportedQuota;
use crate::adapter::stream_decoding::JsonLinesReader;
use crate::adapter::{Adapter, HostEffect};
use crate::untyped_json::{content_text, items, str_of};

/// The ids of the requests for the conversation's cost: at the start of the run, and during it.
pub(super) const BASELINE: &str = "inspan-baseline";
const METER: &str = "inspan-meter";
/// The id of the requests for its settings, which its server can change at any time.
pub(super) const SETTINGS: &str = "inspan-settings";
/// The id of the request for the size of the context window.
const WINDOW: &str = "inspan-window";
/// Asking for the window costs API requests, and no model's context is nearly full below this.
const ASK_WINDOW_FROM_TOKENS: u64 = 100_000;

pub(super) struct ClaudeAdapter {
    frames: JsonLinesReader,
    /// The size of the context window.
    window: Option<u64>,
    has_asked_window: bool,
    /// The tokens in the last request.
    context_used: u64,
    background: BackgroundCommands,
    requests: PermissionRequests,
    meter: UsageMeter,
    /// What earlier runs of the conversation were charged.
    reported_cost: u64,
    error: ProviderError,
    quota: LastReportedQuota,
    conversation: Option<String>,
    /// The ids of the requests that must be answered before a message is sent: for the baseline, so
    /// that none of the message's cost is in it, and for the settings.
    awaited: Vec<&'static str>,
    held: Vec<UserMessage>,
    /// Messages that the agent has not completed, by uuid. The value is `None` once the agent has
    /// accepted it.
    outstanding: BTreeMap<String, Option<UserMessage>>,
    /// Whether the model has replied in this turn. A message accepted after that steers the turn.
    has_replied: bool,
    is_idle: bool,
    /// The newest result. A turn may have several, or one for several messages.
    result: Option<TurnEnd>,
    is_over: bool,
}

impl ClaudeAdapter {
    pub(super) fn new(session: &AgentSessionSettings, permissions: PermissionPolicy) -> Self {
        let resumes = session.resumes.is_some();
        let is_confined = session.sandbox_tmp.is_some();
        let awaited =
            resumes.then_some(BASELINE).into_iter().chain(is_confined.then_some(SETTINGS));
        Self {
            frames: JsonLinesReader::default(),
            window: None,
            has_asked_window: false,
            context_used: 0,
            background: BackgroundCommands::default(),
            requests: PermissionRequests::new(permissions),
            meter: UsageMeter::new(resumes),
            reported_cost: session.reported_cost,
            error: ProviderError::default(),
            quota: LastReportedQuota::default(),
            conversation: None,
            awaited: awaited.collect(),
            held: Vec::new(),
            outstanding: BTreeMap::new(),
            has_replied: false,
            is_idle: true,
            result: None,
            is_over: false,
        }
    }

    fn send(&mut self, message: UserMessage, out: &mut Vec<HostEffect>) {
        // A message has the same uuid in every run, so a resumed agent recognises a repeat.
        let uuid = Uuid::new_v5(&Uuid::NAMESPACE_OID, message.id.as_bytes()).to_string();
        let mut frame = user_frame(&uuid, &message.text);
        if could_be_a_command(&message.text) {
            frame["client_composed"] = true.into();
        }
        out.push(write(&frame));
        self.outstanding.insert(uuid, Some(message));
    }

    fn frame(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        let from_subagent = frame["parent_tool_use_id"].is_string();
        match str_of(&frame["type"]) {
            "system" => self.system(frame, out),
            "command_lifecycle" => self.lifecycle(frame, out),
            "stream_event" if !from_subagent => self.stream(&frame["event"], out),
            "assistant" if frame["error"].is_string() => self.error.note_error(frame),
            "assistant" | "user" => {
                self.has_replied |= frame["type"] == "assistant";
                let is_reply = frame["type"] == "assistant" && !from_subagent;
                out.extend(
                    items(&frame["message"]["content"])
                        .filter_map(|block| self.block(block, is_reply)),
                );
                // A subagent's requests are not streamed, so the cost is read after each of its
                // messages.
                if from_subagent {
                    out.push(cost_request(METER));
                }
            }
            "control_request" => self.requests.open(frame, out),
            "control_cancel_request" => self.requests.cancel(str_of(&frame["request_id"]), out),
            "control_response" => self.response(&frame["response"], out),
            "rate_limit_event" => {
                let info = &frame["rate_limit_info"];
                self.error.note_limit(info);
                out.extend(self.quota.update(quota_windows(info)));
            }
            "result" => {
                out.push(usage_event(self.meter.remainder(frame)));
                let error = std::mem::take(&mut self.error);
                self.result = Some(error.classify(frame, self.quota.full_until()));
                self.has_replied = false;
                self.end_if_done(out);
            }
            _ => {}
        }
    }

    fn response(&mut self, response: &Value, out: &mut Vec<HostEffect>) {
        let answer = &response["response"];
        let id = str_of(&response["request_id"]);
        match id {
            BASELINE => self.meter.set_baseline(&answer["session"], self.reported_cost),
            SETTINGS if let Some(message) = shell_prefix::problem(response) => {
                self.interrupt(out);
                self.result = Some(TurnEnd::Failed { message });
                self.end(out);
            }
            METER => out.push(usage_event(self.meter.cost(&answer["session"]))),
            WINDOW => {
                self.window = answer["maxTokens"].as_u64();
                self.report_context(self.context_used, out);
            }
            _ => {}
        }
        self.awaited.retain(|awaited| *awaited != id);
        if self.awaited.is_empty() && !self.is_over {
            for message in std::mem::take(&mut self.held) {
                self.send(message, out);
            }
        }
    }

    fn stream(&mut self, event: &Value, out: &mut Vec<HostEffect>) {
        if event["type"] == "message_start" && self.requests.permissions.sandbox_tmp.is_some() {
            out.push(settings_request());
        }
        match str_of(&event["type"]) {
            "message_start" | "message_delta" => {
                let usage = self.meter.stream(event);
                out.push(usage_event(usage));
                if let Some(used) = usage.input_tokens {
                    self.report_context(used, out);
                }
            }
            "message_stop" => out.push(cost_request(METER)),
            _ => out.extend(
                event["delta"]["text"].as_str().map(|text| HostEffect::Delta(text.to_owned())),
            ),
        }
    }

    fn report_context(&mut self, used: u64, out: &mut Vec<HostEffect>) {
        self.context_used = used;
        if used >= ASK_WINDOW_FROM_TOKENS && !self.has_asked_window {
            self.has_asked_window = true;
            out.push(control(WINDOW, json!({"subtype": "get_context_usage"})));
        }
        out.push(HostEffect::Context { used, window: self.window });
    }

    fn system(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        match str_of(&frame["subtype"]) {
            "init" => {
                let id = frame["session_id"].as_str().map(str::to_owned);
                if let Some(id) = id.filter(|id| self.conversation.as_ref() != Some(id)) {
                    self.conversation = Some(id.clone());
                    out.push(conversation(id));
                    out.extend(model(&frame["model"]));
                }
            }
            "session_state_changed" => {
                self.is_idle = frame["state"] == "idle";
                self.end_if_done(out);
            }
            "background_tasks_changed" => self.background.set(&frame["tasks"]),
            "api_retry" => {
                let error = str_of(&frame["error"]);
                let attempt = &frame["attempt"];
                out.push(notice(format!("The provider failed ({error}); retry {attempt}.")));
            }
            "compact_boundary" => out.push(notice("The conversation was compacted.")),
            _ => {}
        }
    }

    fn lifecycle(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        let uuid = str_of(&frame["command_uuid"]);
        let state = str_of(&frame["state"]);
        let Some(unconfirmed) = self.outstanding.get_mut(uuid) else { return };
        // A repeated message completes without starting, because the conversation already has it.
        if matches!(state, "started" | "completed")
            && let Some(message) = unconfirmed.take()
        {
            let delivery = if self.has_replied { Delivery::Steer } else { Delivery::Prompt };
            out.push(delivered(message, delivery));
        }
        match state {
            "queued" => {}
            "started" => self.result = None,
            _ => {
                self.outstanding.remove(uuid);
                self.end_if_done(out);
            }
        }
    }

    fn block(&self, block: &Value, is_reply: bool) -> Option<HostEffect> {
        match str_of(&block["type"]) {
            "text" if is_reply => Some(assistant_text(str_of(&block["text"]))),
            "tool_use" => {
                let input = &block["input"];
                let call = tool_use(str_of(&block["name"]), input, &self.requests.permissions);
                Some(tool_call(str_of(&block["id"]), call, &super::edit_of(input)))
            }
            "tool_result" => Some(tool_result(
                str_of(&block["tool_use_id"]),
                block["is_error"] != true,
                &content_text(&block["content"]),
            )),
            _ => None,
        }
    }

    fn is_drained(&self) -> bool {
        self.is_idle && self.awaited.is_empty() && self.outstanding.is_empty()
    }

    fn end_if_done(&mut self, out: &mut Vec<HostEffect>) {
        if !self.is_drained() {
            return;
        }
        let has_finished = matches!(self.result, Some(TurnEnd::Finished { .. }));
        if !has_finished || !self.background.keeps_turn_open() {
            self.result.get_or_insert(TurnEnd::Interrupted);
            self.end(out);
        } else if let Some(reminder) = self.background.reminder() {
            self.send_reminder(&reminder, out);
        } else {
            out.push(notice(format!("Waiting for the background: {}.", self.background.listing())));
        }
    }

    /// Sends a message that inspan wrote itself.
    fn send_reminder(&mut self, text: &str, out: &mut Vec<HostEffect>) {
        let uuid = Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes()).to_string();
        let mut frame = user_frame(&uuid, text);
        frame["client_composed"] = true.into();
        out.extend([notice(format!("inspan told the agent: {text}")), write(&frame)]);
        self.outstanding.insert(uuid, None);
    }

    fn end(&mut self, out: &mut Vec<HostEffect>) {
        if let Some(end) = self.result.take()
            && !self.is_over
        {
            self.is_over = true;
            out.extend(end_turn(end));
        }
    }
}

impl Adapter for ClaudeAdapter {
    fn deliver(
        &mut self,
        message: UserMessage,
        out: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str> {
        if self.is_over {
            return Err("the turn is over");
        }
        if self.awaited.is_empty() {
            self.send(message, out);
        } else {
            self.held.push(message);
        }
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<HostEffect>) {
        out.extend(self.awaited.contains(&BASELINE).then(|| cost_request(BASELINE)));
        out.extend(self.awaited.contains(&SETTINGS).then(settings_request));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<HostEffect>) {
        for frame in self.frames.read(bytes, out) {
            self.frame(&frame, out);
        }
    }

    fn answer(&mut self, request: &str, verdict: RequestAnswer, out: &mut Vec<HostEffect>) {
        self.requests.answer(request, verdict, out);
    }

    fn interrupt(&mut self, out: &mut Vec<HostEffect>) -> bool {
        out.push(control(
            "inspan-interrupt",
            json!({"subtype": "interrupt", "cancel_queued": true}),
        ));
        self.awaited.is_empty() && !self.is_over && !self.is_waiting()
    }

    fn is_waiting(&self) -> bool {
        self.is_drained() && self.result.is_some() && !self.is_over
    }

    fn stop_waiting(&mut self, out: &mut Vec<HostEffect>) {
        if self.background.keeps_turn_open() {
            let warning = self.background.give_up();
            self.send_reminder(&warning, out);
        } else {
            self.end(out);
        }
    }

    /// A result counts even if the process died before it reported being idle, unless background
    /// commands were still running.
    fn exited(&mut self, _: &Exit, out: &mut Vec<HostEffect>) {
        if self.background.keeps_turn_open() {
            self.result.take_if(|end| matches!(end, TurnEnd::Finished { .. }));
        }
        self.end(out);
    }
}

/// Whether Claude Code would run the text as a command (`/clear`, `!ls`) or expand an `@path` in
/// it. Marking a message as composed prevents that, but also leaves out the list of skills.
fn could_be_a_command(text: &str) -> bool {
    text.trim_start().starts_with(['/', '!'])
        || text.split_whitespace().any(|word| word.starts_with('@'))
}

fn user_frame(uuid: &str, text: &str) -> Value {
    json!({"type": "user", "uuid": uuid, "message": {"role": "user", "content": text}})
}

fn control(id: &str, request: Value) -> HostEffect {
    write(&json!({"type": "control_request", "request_id": id, "request": request}))
}

fn cost_request(id: &str) -> HostEffect {
    control(id, json!({"subtype": "get_usage", "skip_behaviors": true}))
}

fn settings_request() -> HostEffect {
    control(SETTINGS, json!({"subtype": "get_settings"}))
}
