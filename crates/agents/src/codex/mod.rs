//! Codex, over its app-server.

pub(crate) mod exec_server;
pub(crate) mod policy;
mod requests;

use std::collections::{BTreeMap, VecDeque};

use inspan_core::{Delivery, TurnEnd, Verdict};
use inspan_protocol::host::{Letter, Session};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::policy::Policy;
use self::requests::Requests;
use crate::decode::Frames;
use crate::effect::{
    conversation, end_turn, finished, model, notice, said, spent, taken, tool_call, tool_result,
};
use crate::json::{tokens, word};
use crate::permissions::{Permissions, reason};
use crate::rpc::{self, Incoming, Rpc};
use crate::{Adapter, Effect, provider};

/// What Codex is told to call the sandbox.
const ENVIRONMENT: &str = "inspan";

enum Purpose {
    Initialize,
    Environment,
    Thread,
    Turn,
    /// If one is refused, the turn has just ended, and the message begins the next.
    Steer,
    Interrupt,
}

enum Turn {
    None,
    Starting,
    Running(String),
    Over,
}

pub(crate) struct Codex {
    frames: Frames,
    rpc: Rpc<Purpose>,
    session: Session,
    requests: Requests,
    thread: Option<String>,
    turn: Turn,
    unsent: VecDeque<Letter>,
    /// Sent, and not yet seen in the conversation.
    untaken: VecDeque<(Letter, Delivery)>,
    last_words: String,
    total_tokens: Option<u64>,
    resets_at: Option<Timestamp>,
    /// The files of each change under way: its approval does not name them.
    changes: BTreeMap<String, Value>,
}

impl Codex {
    pub(crate) fn new(session: Session, permissions: Permissions) -> Self {
        Self {
            frames: Frames::default(),
            rpc: Rpc::new(),
            requests: Requests::new(permissions),
            session,
            thread: None,
            turn: Turn::None,
            unsent: VecDeque::new(),
            untaken: VecDeque::new(),
            last_words: String::new(),
            total_tokens: None,
            resets_at: None,
            changes: BTreeMap::new(),
        }
    }

    fn send(&mut self, out: &mut Vec<Effect>) {
        while let Some(thread) =
            self.thread.as_ref().filter(|_| matches!(self.turn, Turn::None | Turn::Running(_)))
            && let Some(letter) = self.unsent.pop_front()
        {
            let input = json!([{"type": "text", "text": letter.text}]);
            let mut params =
                json!({"threadId": thread, "input": input, "clientUserMessageId": letter.id});
            let (purpose, method, delivery) = match &self.turn {
                Turn::Running(turn) => {
                    params["expectedTurnId"] = turn.as_str().into();
                    (Purpose::Steer, "turn/steer", Delivery::Steer)
                }
                _ => {
                    self.name_environment(&mut params);
                    self.turn = Turn::Starting;
                    (Purpose::Turn, "turn/start", Delivery::Prompt)
                }
            };
            out.push(self.rpc.request(purpose, method, params));
            self.untaken.push_back((letter, delivery));
        }
    }

    fn response(
        &mut self,
        purpose: Purpose,
        result: Result<&Value, &Value>,
        out: &mut Vec<Effect>,
    ) {
        match (purpose, result) {
            (Purpose::Steer | Purpose::Interrupt, _) => {}
            (_, Err(error)) => {
                self.end(provider::classify(None, word(&error["message"]), None), out)
            }
            (Purpose::Initialize, Ok(_)) => {
                out.push(rpc::notify("initialized", json!({})));
                out.push(if self.session.sandbox_tmp.is_some() {
                    self.add_environment()
                } else {
                    self.open_thread()
                });
            }
            (Purpose::Environment, Ok(_)) => out.push(self.open_thread()),
            (Purpose::Thread, Ok(result)) => {
                self.thread = Some(word(&result["thread"]["id"]).to_owned());
                out.extend(model(&result["model"]));
                self.send(out);
            }
            (Purpose::Turn, Ok(result)) => {
                // Before its first turn, a thread cannot be resumed.
                out.extend(self.thread.as_ref().map(conversation));
                if let Turn::Starting = self.turn {
                    self.turn = Turn::Running(word(&result["turn"]["id"]).to_owned());
                }
                self.send(out);
            }
        }
    }

    fn add_environment(&mut self) -> Effect {
        let params =
            json!({"environmentId": ENVIRONMENT, "execServerUrl": self.session.exec_server_url});
        self.rpc.request(Purpose::Environment, "environment/add", params)
    }

    /// Makes the sandbox the only place where a thread or a turn can run a command.
    fn name_environment(&self, params: &mut Value) {
        if self.session.sandbox_tmp.is_some() {
            let cwd = &self.requests.permissions.cwd;
            params["environments"] = json!([{"environmentId": ENVIRONMENT, "cwd": cwd}]);
        }
    }

    fn open_thread(&mut self) -> Effect {
        let Session { briefing, model, resumes, .. } = &self.session;
        let Policy { approval, sandbox, reviewer } = Policy::headless(&self.session);
        let mut params = json!({
            "cwd": self.requests.permissions.cwd, "developerInstructions": briefing,
            "approvalPolicy": approval, "sandbox": sandbox, "approvalsReviewer": reviewer,
            "model": model,
        });
        let method = match resumes {
            Some(thread) => {
                params["threadId"] = thread.as_str().into();
                params["excludeTurns"] = true.into();
                "thread/resume"
            }
            None => {
                self.name_environment(&mut params);
                "thread/start"
            }
        };
        self.rpc.request(Purpose::Thread, method, params)
    }

    fn notification(&mut self, method: &str, params: &Value, out: &mut Vec<Effect>) {
        // Subagents have threads of their own, of which only the spending matters here.
        let is_ours = params["threadId"].as_str() == self.thread.as_deref();
        match method {
            "thread/tokenUsage/updated" if !matches!(self.turn, Turn::None) => {
                self.usage(&params["tokenUsage"], is_ours, out)
            }
            "account/rateLimits/updated" => {
                let windows = ["primary", "secondary"].map(|name| &params["rateLimits"][name]);
                let full = windows
                    .into_iter()
                    .filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
                self.resets_at = full
                    .filter_map(|it| Timestamp::from_second(it["resetsAt"].as_i64()?).ok())
                    .max();
            }
            "serverRequest/resolved" => self.requests.resolve(&params["requestId"], out),
            "item/started" => self.started(&params["item"], out),
            _ if !is_ours => {}
            "item/agentMessage/delta" => out.push(Effect::Delta(word(&params["delta"]).to_owned())),
            "item/completed" => self.completed(&params["item"], out),
            "error" if params["willRetry"] == true => {
                out.push(notice(word(&params["error"]["message"])))
            }
            "turn/completed" => self.turn_completed(&params["turn"], out),
            _ => {}
        }
    }

    fn usage(&mut self, usage: &Value, is_ours: bool, out: &mut Vec<Effect>) {
        let (last, total) = (&usage["last"], usage["total"]["totalTokens"].as_u64());
        let is_repeat = std::mem::replace(&mut self.total_tokens, total) == total;
        if is_repeat || self.is_replay() {
            return;
        }
        if is_ours && let Some(used) = last["totalTokens"].as_u64() {
            out.push(Effect::Context { used, window: usage["modelContextWindow"].as_u64() });
        }
        out.push(spent(tokens(last, &["inputTokens"], "outputTokens")));
    }

    /// A resumed thread says again what it had spent before.
    fn is_replay(&self) -> bool {
        self.untaken.front().is_some_and(|(_, delivery)| *delivery == Delivery::Prompt)
    }

    fn started(&mut self, item: &Value, out: &mut Vec<Effect>) {
        if item["type"] == "userMessage"
            && let Some(index) =
                self.untaken.iter().position(|(letter, _)| item["clientId"] == letter.id)
            && let Some((letter, delivery)) = self.untaken.remove(index)
        {
            out.push(taken(letter, delivery));
        }
        if item["type"] == "fileChange" {
            self.changes.insert(word(&item["id"]).to_owned(), item["changes"].clone());
        }
        out.extend(self.requests.tool_use(item).map(tool_call));
    }

    fn completed(&mut self, item: &Value, out: &mut Vec<Effect>) {
        self.changes.remove(word(&item["id"]));
        if item["type"] == "agentMessage" {
            self.last_words = word(&item["text"]).to_owned();
            out.push(said(&self.last_words));
        } else if self.requests.tool_use(item).is_some() {
            let ok = item["status"] != "failed" && item["status"] != "declined";
            out.push(tool_result(
                ok,
                item["aggregatedOutput"].as_str().unwrap_or(word(&item["status"])),
            ));
        }
    }

    fn turn_completed(&mut self, turn: &Value, out: &mut Vec<Effect>) {
        let (error, message) = (&turn["error"]["codexErrorInfo"], word(&turn["error"]["message"]));
        let end = match (word(&turn["status"]), word(error)) {
            // Messages that came too late for this turn begin another.
            ("completed", _)
                if self.untaken.iter().any(|(_, it)| *it == Delivery::Steer)
                    || !self.unsent.is_empty() =>
            {
                self.untaken.drain(..).rev().for_each(|(letter, _)| self.unsent.push_front(letter));
                self.turn = Turn::None;
                return self.send(out);
            }
            ("completed", _) => finished(&self.last_words),
            ("interrupted", _) => TurnEnd::Interrupted,
            (_, "usageLimitExceeded" | "rateLimitExceeded") => {
                TurnEnd::Limited { resets_at: self.resets_at }
            }
            (_, "unauthorized") => provider::classify(Some(401), message, None),
            (_, code) if code.ends_with("SpendLimitExceeded") => {
                provider::classify(Some(402), message, None)
            }
            _ => {
                let mut details = error.as_object().into_iter().flat_map(|error| error.values());
                provider::classify(
                    details.find_map(|it| it["httpStatusCode"].as_u64()),
                    message,
                    self.resets_at,
                )
            }
        };
        self.end(end, out);
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<Effect>) {
        if !matches!(std::mem::replace(&mut self.turn, Turn::Over), Turn::Over) {
            out.extend(end_turn(end));
        }
    }
}

impl Adapter for Codex {
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str> {
        self.unsent.push_back(letter);
        self.send(out);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<Effect>) {
        let client = json!({"name": "inspan", "version": env!("CARGO_PKG_VERSION")});
        out.push(self.rpc.request(
            Purpose::Initialize,
            "initialize",
            json!({"clientInfo": client, "capabilities": {"experimentalApi": self.session.sandbox_tmp.is_some()}}),
        ));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>) {
        for frame in self.frames.read(bytes, out) {
            match self.rpc.classify(&frame) {
                Some(Incoming::Response(purpose, result)) => self.response(purpose, result, out),
                Some(Incoming::Notification { method, params }) => {
                    self.notification(method, params, out)
                }
                Some(Incoming::Request { id, method, params }) => {
                    let changes = self.changes.get(word(&params["itemId"]));
                    if let Some(verdict) = self.requests.open(id, method, params, changes, out) {
                        self.answer(&id.to_string(), verdict, out);
                    }
                }
                None => {}
            }
        }
    }

    fn answer(&mut self, request: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        if let Verdict::Deny { note: Some(note) } = &verdict
            && self.requests.is_open(request)
        {
            self.unsent.push_back(reason(request, note));
            self.send(out);
        }
        self.requests.answer(request, verdict, out);
    }

    fn interrupt(&mut self, out: &mut Vec<Effect>) -> bool {
        let Turn::Running(turn) = &self.turn else { return false };
        out.push(self.rpc.request(
            Purpose::Interrupt,
            "turn/interrupt",
            json!({"threadId": self.thread, "turnId": turn}),
        ));
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_that_comes_twice_gives_its_reason_once() {
        let session = Session::new(inspan_core::Mode::Edit);
        let mut codex = Codex::new(session.clone(), Permissions::for_tests(&session));
        let mut out = Vec::new();
        let request = json!({"id": 7, "method": "item/commandExecution/requestApproval"});
        codex.read(format!("{request}\n").as_bytes(), &mut out);
        for _ in 0..2 {
            codex.answer("7", Verdict::Deny { note: Some("use make".into()) }, &mut out);
        }
        assert_eq!(codex.unsent, [reason("7", "use make")]);
    }
}
