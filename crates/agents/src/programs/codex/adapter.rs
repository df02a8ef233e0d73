//! Codex, over its app-server.

use std::collections::{BTreeMap, VecDeque};

use inspan_core::run::{Delivery, RequestAnswer, TurnEnd};
use inspan_protocol::host::{AgentSessionSettings, UserMessage};
use serde_json::{Value, json};

use super::ENVIRONMENT;
use super::permission_modes::PermissionSettings;
use super::permission_requests::PermissionRequests;
use crate::adapter::host_effect::{
    assistant_text, conversation, delivered, end_turn, finished, model, notice, tool_call,
    tool_result, usage_event,
};
use crate::adapter::json_rpc::{self, IncomingFrame, RpcRequestTracker};
use crate::adapter::permission_requests::{PermissionPolicy, reason};
use crate::adapter::quota::{self, LastReportedQuota};
use crate::adapter::stream_decoding::JsonLinesReader;
use crate::adapter::{Adapter, HostEffect, provider_error};
use crate::untyped_json::items;
use crate::untyped_json::{str_of, tokens};

enum RequestKind {
    Initialize,
    Environment,
    Thread,
    Turn,
    /// If a steer is rejected, the turn has just ended, and the message starts the next one.
    Steer,
    Interrupt,
}

enum TurnState {
    None,
    Starting,
    Running(String),
    Over,
}

pub(super) struct CodexAdapter {
    frames: JsonLinesReader,
    rpc: RpcRequestTracker<RequestKind>,
    session: AgentSessionSettings,
    requests: PermissionRequests,
    thread: Option<String>,
    turn: TurnState,
    unsent: VecDeque<UserMessage>,
    /// Sent, and not yet seen in the conversation.
    unconfirmed: VecDeque<(UserMessage, Delivery)>,
    last_reply: String,
    total_tokens: Option<u64>,
    quota: LastReportedQuota,
    /// The files of each change in progress. Its approval request does not list them.
    changes: BTreeMap<String, Value>,
}

impl CodexAdapter {
    pub(super) fn new(session: AgentSessionSettings, permissions: PermissionPolicy) -> Self {
        Self {
            frames: JsonLinesReader::default(),
            rpc: RpcRequestTracker::new(),
            requests: PermissionRequests::new(permissions),
            session,
            thread: None,
            turn: TurnState::None,
            unsent: VecDeque::new(),
            unconfirmed: VecDeque::new(),
            last_reply: String::new(),
            total_tokens: None,
            quota: LastReportedQuota::default(),
            changes: BTreeMap::new(),
        }
    }

    fn send(&mut self, out: &mut Vec<HostEffect>) {
        while let Some(thread) = &self.thread
            && matches!(self.turn, TurnState::None | TurnState::Running(_))
            && let Some(message) = self.unsent.pop_front()
        {
            let input = json!([{"type": "text", "text": message.text}]);
            let mut params =
                json!({"threadId": thread, "input": input, "clientUserMessageId": message.id});
            let (purpose, method, delivery) = match &self.turn {
                TurnState::Running(turn) => {
                    params["expectedTurnId"] = turn.as_str().into();
                    (RequestKind::Steer, "turn/steer", Delivery::Steer)
                }
                _ => {
                    self.name_environment(&mut params);
                    self.turn = TurnState::Starting;
                    (RequestKind::Turn, "turn/start", Delivery::Prompt)
                }
            };
            out.push(self.rpc.request(purpose, method, params));
            self.unconfirmed.push_back((message, delivery));
        }
    }

    fn response(
        &mut self,
        purpose: RequestKind,
        result: Result<&Value, &Value>,
        out: &mut Vec<HostEffect>,
    ) {
        match (purpose, result) {
            (RequestKind::Steer | RequestKind::Interrupt, _) => {}
            (_, Err(error)) => {
                self.end(provider_error::classify(None, str_of(&error["message"]), None), out)
            }
            (RequestKind::Initialize, Ok(_)) => {
                out.push(json_rpc::notify("initialized", json!({})));
                out.push(if self.session.sandbox_tmp.is_some() {
                    self.add_environment()
                } else {
                    self.open_thread()
                });
            }
            (RequestKind::Environment, Ok(_)) => out.push(self.open_thread()),
            (RequestKind::Thread, Ok(result)) => {
                self.thread = Some(str_of(&result["thread"]["id"]).to_owned());
                out.extend(model(&result["model"]));
                self.send(out);
            }
            (RequestKind::Turn, Ok(result)) => {
                // Before its first turn, a thread cannot be resumed.
                out.extend(self.thread.as_ref().map(conversation));
                if let TurnState::Starting = self.turn {
                    self.turn = TurnState::Running(str_of(&result["turn"]["id"]).to_owned());
                }
                self.send(out);
            }
        }
    }

    fn add_environment(&mut self) -> HostEffect {
        let params =
            json!({"environmentId": ENVIRONMENT, "execServerUrl": self.session.exec_server_url});
        self.rpc.request(RequestKind::Environment, "environment/add", params)
    }

    /// Makes the sandbox the only place where a thread or a turn can run a command.
    fn name_environment(&self, params: &mut Value) {
        if self.session.sandbox_tmp.is_some() {
            let cwd = &self.requests.permissions.cwd;
            params["environments"] = json!([{"environmentId": ENVIRONMENT, "cwd": cwd}]);
        }
    }

    fn open_thread(&mut self) -> HostEffect {
        let AgentSessionSettings { system_prompt, model, resumes, .. } = &self.session;
        let PermissionSettings { approval, sandbox, reviewer } =
            PermissionSettings::headless(&self.session);
        let mut params = json!({
            "cwd": self.requests.permissions.cwd, "developerInstructions": system_prompt,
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
        self.rpc.request(RequestKind::Thread, method, params)
    }

    fn notification(&mut self, method: &str, params: &Value, out: &mut Vec<HostEffect>) {
        // Subagents have their own threads. Only their token usage matters here.
        let is_ours = params["threadId"].as_str() == self.thread.as_deref();
        match method {
            "thread/tokenUsage/updated" if !matches!(self.turn, TurnState::None) => {
                self.usage(&params["tokenUsage"], is_ours, out)
            }
            "account/rateLimits/updated" => self.rate_limits(&params["rateLimits"], out),
            "serverRequest/resolved" => self.requests.resolve(&params["requestId"], out),
            "item/started" => self.started(&params["item"], out),
            _ if !is_ours => {}
            "item/agentMessage/delta" => {
                out.push(HostEffect::Delta(str_of(&params["delta"]).to_owned()))
            }
            "item/completed" => self.completed(&params["item"], out),
            "error" if params["willRetry"] == true => {
                out.push(notice(str_of(&params["error"]["message"])))
            }
            "turn/completed" => self.turn_completed(&params["turn"], out),
            _ => {}
        }
    }

    fn usage(&mut self, usage: &Value, is_ours: bool, out: &mut Vec<HostEffect>) {
        let last = &usage["last"];
        let total = usage["total"]["totalTokens"].as_u64();
        let is_repeat = std::mem::replace(&mut self.total_tokens, total) == total;
        if is_repeat || self.is_replay() {
            return;
        }
        if is_ours && let Some(used) = last["totalTokens"].as_u64() {
            out.push(HostEffect::Context { used, window: usage["modelContextWindow"].as_u64() });
        }
        out.push(usage_event(tokens(last, &["inputTokens"], "outputTokens")));
    }

    fn rate_limits(&mut self, limits: &Value, out: &mut Vec<HostEffect>) {
        let read = |name: &str| {
            let window = &limits[name];
            let minutes = window["windowDurationMins"].as_u64()?.try_into().ok()?;
            quota::window(minutes, window["usedPercent"].as_f64()?, &window["resetsAt"])
        };
        let event =
            self.quota.update(["primary", "secondary"].into_iter().filter_map(read).collect());
        // Any other limit is for one model, and says nothing about the account's quota.
        out.extend(event.filter(|_| limits["limitId"].as_str().is_none_or(|id| id == "codex")));
    }

    /// A resumed thread repeats its earlier usage before the first new prompt.
    fn is_replay(&self) -> bool {
        self.unconfirmed.front().is_some_and(|(_, delivery)| *delivery == Delivery::Prompt)
    }

    fn started(&mut self, item: &Value, out: &mut Vec<HostEffect>) {
        if item["type"] == "userMessage"
            && let Some(index) =
                self.unconfirmed.iter().position(|(message, _)| item["clientId"] == message.id)
            && let Some((message, delivery)) = self.unconfirmed.remove(index)
        {
            out.push(delivered(message, delivery));
        }
        if item["type"] == "fileChange" {
            self.changes.insert(str_of(&item["id"]).to_owned(), item["changes"].clone());
        }
        let diff: String = items(&item["changes"]).map(|change| str_of(&change["diff"])).collect();
        let call = self.requests.tool_use(item);
        out.extend(call.map(|call| tool_call(str_of(&item["id"]), call, &diff)));
    }

    fn completed(&mut self, item: &Value, out: &mut Vec<HostEffect>) {
        self.changes.remove(str_of(&item["id"]));
        if item["type"] == "agentMessage" {
            self.last_reply = str_of(&item["text"]).to_owned();
            out.push(assistant_text(&self.last_reply));
        } else if self.requests.tool_use(item).is_some() {
            let ok = item["status"] != "failed" && item["status"] != "declined";
            out.push(tool_result(
                str_of(&item["id"]),
                ok,
                item["aggregatedOutput"].as_str().unwrap_or(str_of(&item["status"])),
            ));
        }
    }

    fn turn_completed(&mut self, turn: &Value, out: &mut Vec<HostEffect>) {
        let error = &turn["error"]["codexErrorInfo"];
        let message = str_of(&turn["error"]["message"]);
        let resets_at = self.quota.full_until();
        let end = match (str_of(&turn["status"]), str_of(error)) {
            // Messages that came too late for this turn begin another.
            ("completed", _)
                if self.unconfirmed.iter().any(|(_, delivery)| *delivery == Delivery::Steer)
                    || !self.unsent.is_empty() =>
            {
                for (message, _) in self.unconfirmed.drain(..).rev() {
                    self.unsent.push_front(message);
                }
                self.turn = TurnState::None;
                return self.send(out);
            }
            ("completed", _) => finished(&self.last_reply),
            ("interrupted", _) => TurnEnd::Interrupted,
            // It has this code also for no credit, a spending cap and a plan without Codex.
            (_, "usageLimitExceeded")
                if resets_at.is_none() && !message.contains("usage limit") =>
            {
                provider_error::classify(Some(402), message, None)
            }
            (_, "usageLimitExceeded" | "rateLimitExceeded") => TurnEnd::Limited { resets_at },
            (_, "unauthorized") => provider_error::classify(Some(401), message, None),
            (_, code) if code.ends_with("SpendLimitExceeded") => {
                provider_error::classify(Some(402), message, None)
            }
            _ => {
                let mut details = error.as_object().into_iter().flat_map(|error| error.values());
                provider_error::classify(
                    details.find_map(|detail| detail["httpStatusCode"].as_u64()),
                    message,
                    resets_at,
                )
            }
        };
        self.end(end, out);
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<HostEffect>) {
        if !matches!(std::mem::replace(&mut self.turn, TurnState::Over), TurnState::Over) {
            out.extend(end_turn(end));
        }
    }
}

impl Adapter for CodexAdapter {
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
        let client = json!({"name": "inspan", "version": env!("CARGO_PKG_VERSION")});
        out.push(self.rpc.request(
            RequestKind::Initialize,
            "initialize",
            json!({"clientInfo": client, "capabilities": {"experimentalApi": self.session.sandbox_tmp.is_some()}}),
        ));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<HostEffect>) {
        for frame in self.frames.read(bytes, out) {
            match self.rpc.classify(&frame) {
                Some(IncomingFrame::Response(purpose, result)) => {
                    self.response(purpose, result, out)
                }
                Some(IncomingFrame::Notification { method, params }) => {
                    self.notification(method, params, out)
                }
                Some(IncomingFrame::Request { id, method, params }) => {
                    let changes = self.changes.get(str_of(&params["itemId"]));
                    if let Some(verdict) = self.requests.open(id, method, params, changes, out) {
                        self.answer(&id.to_string(), verdict, out);
                    }
                }
                None => {}
            }
        }
    }

    fn answer(&mut self, request: &str, verdict: RequestAnswer, out: &mut Vec<HostEffect>) {
        if let RequestAnswer::Deny { note: Some(note) } = &verdict
            && self.requests.is_open(request)
        {
            self.unsent.push_back(reason(request, note));
            self.send(out);
        }
        self.requests.answer(request, verdict, out);
    }

    fn interrupt(&mut self, out: &mut Vec<HostEffect>) -> bool {
        let TurnState::Running(turn) = &self.turn else { return false };
        out.push(self.rpc.request(
            RequestKind::Interrupt,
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
        let session = AgentSessionSettings::new(inspan_core::agent::Mode::Edit);
        let mut codex = CodexAdapter::new(session.clone(), PermissionPolicy::for_tests(&session));
        let mut out = Vec::new();
        let request = json!({"id": 7, "method": "item/commandExecution/requestApproval"});
        codex.read(format!("{request}\n").as_bytes(), &mut out);
        for _ in 0..2 {
            codex.answer("7", RequestAnswer::Deny { note: Some("use make".into()) }, &mut out);
        }
        assert_eq!(codex.unsent, [reason("7", "use make")]);
    }
}
