//! Claude Code, headless, over stream-json.

mod background;
mod requests;
mod spending;
#[cfg(test)]
mod tests;
mod turn_end;

use std::collections::BTreeMap;

use inspan_core::{Delivery, Exit, TurnEnd, Verdict};
use inspan_protocol::host::{Letter, Session};
use serde_json::{Value, json};
use uuid::Uuid;

pub(crate) use self::background::Background;
use self::requests::Requests;
pub(crate) use self::requests::{detail, tool_use};
use self::spending::Spending;
use self::turn_end::Trouble;
pub(crate) use self::turn_end::failure;
use crate::decode::Frames;
use crate::effect::{
    conversation, end_turn, model, notice, said, spent, taken, tool_call, tool_result, write,
};
use crate::json::{items, texts, word};
use crate::permissions::Permissions;
use crate::{Adapter, Effect};

/// The ids of requests for what the conversation has cost: before this run, and since.
const BASELINE: &str = "inspan-baseline";
const METER: &str = "inspan-meter";
/// The id of the request for the size of its context.
const WINDOW: &str = "inspan-window";
/// Answering that costs it requests, and no model's context is near full before this.
const WORTH_ASKING: u64 = 100_000;

pub(crate) struct Claude {
    frames: Frames,
    /// The size of its context.
    window: Option<u64>,
    has_asked_window: bool,
    /// The tokens in its last request.
    used: u64,
    background: Background,
    requests: Requests,
    spending: Spending,
    /// What earlier runs of the conversation were charged.
    reported_cost: u64,
    trouble: Trouble,
    conversation: Option<String>,
    /// Messages held back until the baseline is known, so that none of their cost is in it.
    held: Option<Vec<Letter>>,
    /// Messages that the agent has not done with, by uuid; each until it has been taken.
    outstanding: BTreeMap<String, Option<Letter>>,
    /// Whether the model has begun on the turn, so that a message taken now steers it.
    under_way: bool,
    idle: bool,
    /// The newest result. A turn may have several, or one for several messages.
    result: Option<TurnEnd>,
    over: bool,
}

impl Claude {
    pub(crate) fn new(session: &Session, permissions: Permissions) -> Self {
        let resumes = session.resumes.is_some();
        Self {
            frames: Frames::default(),
            window: None,
            has_asked_window: false,
            used: 0,
            background: Background::default(),
            requests: Requests::new(permissions),
            spending: Spending::new(resumes),
            reported_cost: session.reported_cost,
            trouble: Trouble::default(),
            conversation: None,
            held: resumes.then(Vec::new),
            outstanding: BTreeMap::new(),
            under_way: false,
            idle: true,
            result: None,
            over: false,
        }
    }

    fn send(&mut self, letter: Letter, out: &mut Vec<Effect>) {
        // The same message has the same uuid in every run, so a resumed agent knows a repeat.
        let uuid = Uuid::new_v5(&Uuid::NAMESPACE_OID, letter.id.as_bytes()).to_string();
        let message = json!({"role": "user", "content": letter.text});
        let mut frame = json!({"type": "user", "uuid": uuid, "message": message});
        if could_be_a_command(&letter.text) {
            frame["client_composed"] = true.into();
        }
        out.push(write(&frame));
        self.outstanding.insert(uuid, Some(letter));
    }

    fn frame(&mut self, frame: &Value, out: &mut Vec<Effect>) {
        let from_subagent = frame["parent_tool_use_id"].is_string();
        match word(&frame["type"]) {
            "system" => self.system(frame, out),
            "command_lifecycle" => self.lifecycle(frame, out),
            "stream_event" if !from_subagent => self.stream(&frame["event"], out),
            "assistant" if frame["error"].is_string() => self.trouble.note_error(frame),
            "assistant" | "user" => {
                self.under_way |= frame["type"] == "assistant";
                let speaks = frame["type"] == "assistant" && !from_subagent;
                out.extend(
                    items(&frame["message"]["content"]).filter_map(|it| self.block(it, speaks)),
                );
                // A subagent's requests are not streamed, so its tool calls stand for them.
                if from_subagent {
                    out.push(cost_request(METER));
                }
            }
            "control_request" => self.requests.open(frame, out),
            "control_cancel_request" => self.requests.cancel(word(&frame["request_id"]), out),
            "control_response" => self.response(&frame["response"], out),
            "rate_limit_event" => self.trouble.note_limit(&frame["rate_limit_info"]),
            "result" => {
                out.push(spent(self.spending.rest(frame)));
                self.result = Some(std::mem::take(&mut self.trouble).classify(frame));
                self.under_way = false;
                self.end_if_done(out);
            }
            _ => {}
        }
    }

    fn response(&mut self, response: &Value, out: &mut Vec<Effect>) {
        let answer = &response["response"];
        match word(&response["request_id"]) {
            BASELINE => {
                self.spending.set_baseline(&answer["session"], self.reported_cost);
                self.held.take().into_iter().flatten().for_each(|letter| self.send(letter, out));
            }
            METER => out.push(spent(self.spending.cost(&answer["session"]))),
            WINDOW => {
                self.window = answer["maxTokens"].as_u64();
                self.measure(self.used, out);
            }
            _ => {}
        }
    }

    fn stream(&mut self, event: &Value, out: &mut Vec<Effect>) {
        match word(&event["type"]) {
            "message_start" | "message_delta" => {
                let usage = self.spending.stream(event);
                out.push(spent(usage));
                usage.input_tokens.into_iter().for_each(|used| self.measure(used, out));
            }
            "message_stop" => out.push(cost_request(METER)),
            _ => out
                .extend(event["delta"]["text"].as_str().map(|text| Effect::Delta(text.to_owned()))),
        }
    }

    fn measure(&mut self, used: u64, out: &mut Vec<Effect>) {
        self.used = used;
        if used >= WORTH_ASKING && !self.has_asked_window {
            self.has_asked_window = true;
            out.push(control(WINDOW, json!({"subtype": "get_context_usage"})));
        }
        out.push(Effect::Context { used, window: self.window });
    }

    fn system(&mut self, frame: &Value, out: &mut Vec<Effect>) {
        match word(&frame["subtype"]) {
            "init" => {
                let id = frame["session_id"].as_str().map(str::to_owned);
                if let Some(id) = id.filter(|id| self.conversation.as_ref() != Some(id)) {
                    self.conversation = Some(id.clone());
                    out.push(conversation(id));
                    out.extend(model(&frame["model"]));
                }
            }
            "session_state_changed" => {
                self.idle = frame["state"] == "idle";
                self.end_if_done(out);
            }
            "background_tasks_changed" => self.background.set(&frame["tasks"]),
            "api_retry" => {
                let (error, attempt) = (word(&frame["error"]), &frame["attempt"]);
                out.push(notice(format!("The provider failed ({error}); retry {attempt}.")));
            }
            "compact_boundary" => out.push(notice("The conversation was compacted.")),
            _ => {}
        }
    }

    fn lifecycle(&mut self, frame: &Value, out: &mut Vec<Effect>) {
        let (uuid, state) = (word(&frame["command_uuid"]), word(&frame["state"]));
        let Some(untaken) = self.outstanding.get_mut(uuid) else { return };
        // A repeat is completed without being started: the conversation has it already.
        if let Some(letter) = untaken.take_if(|_| matches!(state, "started" | "completed")) {
            let delivery = if self.under_way { Delivery::Steer } else { Delivery::Prompt };
            out.push(taken(letter, delivery));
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

    fn block(&self, block: &Value, speaks: bool) -> Option<Effect> {
        match word(&block["type"]) {
            "text" if speaks => Some(said(word(&block["text"]))),
            "tool_use" => Some(tool_call(tool_use(
                word(&block["name"]),
                &block["input"],
                &self.requests.permissions,
            ))),
            "tool_result" => {
                Some(tool_result(block["is_error"] != true, &texts(&block["content"])))
            }
            _ => None,
        }
    }

    fn is_at_rest(&self) -> bool {
        self.idle && self.held.is_none() && self.outstanding.is_empty()
    }

    fn end_if_done(&mut self, out: &mut Vec<Effect>) {
        if !self.is_at_rest() {
            return;
        }
        let has_finished = matches!(self.result, Some(TurnEnd::Finished { .. }));
        if !has_finished || !self.background.holds_the_turn() {
            self.result.get_or_insert(TurnEnd::Interrupted);
            self.end(out);
        } else if let Some(reminder) = self.background.reminder() {
            self.tell(&reminder, out);
        } else {
            out.push(notice(format!("Waiting for the background: {}.", self.background.listing())));
        }
    }

    /// Sends a message of inspan's own.
    fn tell(&mut self, text: &str, out: &mut Vec<Effect>) {
        let uuid = Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes()).to_string();
        let message = json!({"role": "user", "content": text});
        let frame =
            json!({"type": "user", "uuid": uuid, "message": message, "client_composed": true});
        out.extend([notice(format!("inspan told the agent: {text}")), write(&frame)]);
        self.outstanding.insert(uuid, None);
    }

    fn end(&mut self, out: &mut Vec<Effect>) {
        if let Some(end) = self.result.take().filter(|_| !self.over) {
            self.over = true;
            out.extend(end_turn(end));
        }
    }
}

impl Adapter for Claude {
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str> {
        match &mut self.held {
            _ if self.over => return Err("the turn is over"),
            Some(held) => held.push(letter),
            None => self.send(letter, out),
        }
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<Effect>) {
        if self.held.is_some() {
            out.push(cost_request(BASELINE));
        }
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>) {
        self.frames.read(bytes, out).iter().for_each(|frame| self.frame(frame, out));
    }

    fn answer(&mut self, request: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        self.requests.answer(request, verdict, out);
    }

    fn interrupt(&mut self, out: &mut Vec<Effect>) -> bool {
        out.push(control(
            "inspan-interrupt",
            json!({"subtype": "interrupt", "cancel_queued": true}),
        ));
        self.held.is_none() && !self.over && !self.is_waiting()
    }

    fn is_waiting(&self) -> bool {
        self.is_at_rest() && self.result.is_some() && !self.over
    }

    fn stop_waiting(&mut self, out: &mut Vec<Effect>) {
        if self.background.holds_the_turn() {
            let warning = self.background.give_up();
            self.tell(&warning, out);
        } else {
            self.end(out);
        }
    }

    /// A result counts even if the process died before it had said that it was idle, unless work
    /// was still going on in the background.
    fn exited(&mut self, _: &Exit, out: &mut Vec<Effect>) {
        if self.background.holds_the_turn() {
            self.result.take_if(|end| matches!(end, TurnEnd::Finished { .. }));
        }
        self.end(out);
    }
}

/// Whether Claude Code would take `/clear` or `!ls` for an order, or `@path` for a file to read.
/// Marking a message as composed stops that, but also leaves out the list of skills.
fn could_be_a_command(text: &str) -> bool {
    text.trim_start().starts_with(['/', '!'])
        || text.split_whitespace().any(|word| word.starts_with('@'))
}

fn control(id: &str, request: Value) -> Effect {
    write(&json!({"type": "control_request", "request_id": id, "request": request}))
}

fn cost_request(id: &str) -> Effect {
    control(id, json!({"subtype": "get_usage", "skip_behaviors": true}))
}
