//! Any agent that speaks the Agent Client Protocol.
//!
//! The protocol cannot steer a turn: a second prompt may cancel the first. So a message waits until
//! the previous prompt has been answered.
//!
//! Only the fields that are needed are parsed, each on its own, so that something new elsewhere in
//! a message does not make all of it unreadable.

#[cfg(test)]
mod tests;
mod tool_call;
mod usage;

use std::collections::BTreeMap;

use agent_client_protocol_schema as schema;
use inspan_core::allow_rules::MCP_SERVER;
use inspan_core::run::{Delivery, RequestAnswer, RunEvent, TurnEnd};
use inspan_protocol::host::{AgentSessionSettings, McpServer, UserMessage};
use schema::{
    AGENT_METHOD_NAMES as AGENT, CLIENT_METHOD_NAMES as CLIENT, ContentBlock, PermissionOption,
    PermissionOptionKind, RequestPermissionOutcome, SessionConfigKind, SessionConfigOption,
    SessionConfigOptionCategory, SessionUpdate, StopReason, ToolCallStatus, ToolCallUpdate,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::tool_call::ToolCall;
use self::usage::UsageMeter;
use crate::adapter::acp_dialect::AcpDialect;
use crate::adapter::host_effect::{
    assistant_text, conversation, delivered, end_turn, finished, notice, tool_call, tool_result,
};
use crate::adapter::json_rpc::{self, IncomingFrame, RpcRequestTracker};
use crate::adapter::message_formatting::{escape_command, join_messages};
use crate::adapter::permission_requests::{self, PermissionPolicy, ask, resolved};
use crate::adapter::stream_decoding::JsonLinesReader;
use crate::adapter::{Adapter, HostEffect, provider_error};
use crate::untyped_json::{items, str_of};

/// After this many retries for a usage limit, the agent is stopped so that its task can wait or move.
const MAX_RATE_LIMIT_RETRIES: u32 = 2;
/// Streamed text longer than this goes to the log in parts.
const TEXT_BYTES: usize = 1 << 20;

/// What one of inspan's requests was for.
enum RequestKind {
    Initialize,
    Session,
    Model,
    Prompt,
}

pub(super) struct AcpAdapter {
    frames: JsonLinesReader,
    rpc: RpcRequestTracker<RequestKind>,
    session: AgentSessionSettings,
    permissions: PermissionPolicy,
    /// Empty until a new session has been opened.
    session_id: String,
    is_ready: bool,
    unsent: Vec<UserMessage>,
    /// `Some` while a prompt is unanswered. It holds the prompt's messages until the agent starts on
    /// them. Updates that arrive at any other time are history, replayed by `session/load`.
    prompt: Option<Vec<UserMessage>>,
    /// The tool calls in progress, by id.
    calls: BTreeMap<String, ToolCall>,
    /// The JSON-RPC id and the options of each open permission request.
    open: BTreeMap<String, (Value, Vec<PermissionOption>)>,
    /// Streamed text that is not in the log yet.
    text: String,
    last_reply: String,
    rate_limit_retries: u32,
    dialect: AcpDialect,
    meter: UsageMeter,
    /// The last piece of text, if it looks like a provider's error and nothing has followed it.
    error: Option<String>,
    /// Set when inspan cancels the turn. It replaces the agent's stop reason.
    cancelled: Option<TurnEnd>,
}

impl AcpAdapter {
    pub(super) fn new(
        session: AgentSessionSettings,
        permissions: PermissionPolicy,
        dialect: AcpDialect,
    ) -> Self {
        Self {
            frames: JsonLinesReader::default(),
            rpc: RpcRequestTracker::new(),
            permissions,
            dialect,
            meter: UsageMeter::new(dialect.tokens, session.reported_cost),
            session_id: session.resumes.clone().unwrap_or_default(),
            session,
            is_ready: false,
            unsent: Vec::new(),
            prompt: None,
            calls: BTreeMap::new(),
            open: BTreeMap::new(),
            text: String::new(),
            last_reply: String::new(),
            rate_limit_retries: 0,
            error: None,
            cancelled: None,
        }
    }

    fn send(&mut self, out: &mut Vec<HostEffect>) {
        if !self.is_ready || self.prompt.is_some() || self.unsent.is_empty() {
            return;
        }
        let mut blocks = vec![ContentBlock::from(escape_command(&join_messages(&self.unsent)))];
        self.prompt = Some(std::mem::take(&mut self.unsent));
        // The protocol has no system prompt, so it follows a new conversation's first message.
        let system_prompt = std::mem::take(&mut self.session.system_prompt);
        if !system_prompt.is_empty() && self.session.resumes.is_none() {
            blocks.push(format!("\n\n{system_prompt}").into());
        }
        let request = schema::PromptRequest::new(self.session_id.clone(), blocks);
        out.push(self.rpc.request(RequestKind::Prompt, AGENT.session_prompt, request));
    }

    fn acknowledge(&mut self, out: &mut Vec<HostEffect>) {
        for message in self.prompt.iter_mut().flat_map(std::mem::take) {
            out.push(conversation(&self.session_id));
            out.push(delivered(message, Delivery::Prompt));
        }
    }

    fn response(
        &mut self,
        purpose: RequestKind,
        result: Result<&Value, &Value>,
        out: &mut Vec<HostEffect>,
    ) {
        match (purpose, result) {
            (_, Err(error)) => self.end(classify_error(error), out),
            (RequestKind::Initialize, Ok(result)) => self.open_session(result, out),
            (RequestKind::Session | RequestKind::Model, Ok(result)) => {
                self.session_opened(result, out)
            }
            (RequestKind::Prompt, Ok(result)) => self.prompt_answered(result, out),
        }
    }

    fn open_session(&mut self, initialized: &Value, out: &mut Vec<HostEffect>) {
        let capabilities: schema::AgentCapabilities =
            parse(&initialized["agentCapabilities"]).unwrap_or_default();
        let cwd = &self.permissions.cwd;
        let servers = self.session.tools.iter().map(mcp_server).collect();
        match self.session.resumes.clone() {
            None => {
                let request = schema::NewSessionRequest::new(cwd).mcp_servers(servers);
                out.push(self.rpc.request(RequestKind::Session, AGENT.session_new, request));
            }
            Some(id) if capabilities.load_session => {
                let request = schema::LoadSessionRequest::new(id, cwd).mcp_servers(servers);
                out.push(self.rpc.request(RequestKind::Session, AGENT.session_load, request));
            }
            Some(_) => self.end(TurnEnd::CannotResume, out),
        }
    }

    fn session_opened(&mut self, result: &Value, out: &mut Vec<HostEffect>) {
        if self.session_id.is_empty() {
            self.session_id = parse(&result["sessionId"]).unwrap_or_default();
        }
        let option = items(&result["configOptions"])
            .filter_map(parse::<SessionConfigOption>)
            .find(|option| option.category == Some(SessionConfigOptionCategory::Model));
        if let Some(model) = self.session.model.take() {
            return out.push(self.set_model(option, model));
        }
        let current = match option.map(|option| option.kind) {
            Some(SessionConfigKind::Select(select)) => Some(select.current_value.to_string()),
            _ => parse::<schema::SessionModelState>(&result["models"])
                .map(|models| models.current_model_id.to_string()),
        };
        out.extend(current.map(|name| HostEffect::Event(RunEvent::Model { name })));
        self.is_ready = true;
        self.send(out);
    }

    /// An agent with no option for its model may still have the method that options replaced.
    fn set_model(&mut self, option: Option<SessionConfigOption>, model: String) -> HostEffect {
        let session = self.session_id.clone();
        match option {
            Some(option) => {
                let request = schema::SetSessionConfigOptionRequest::new(session, option.id, model);
                self.rpc.request(RequestKind::Model, AGENT.session_set_config_option, request)
            }
            None => {
                let request = schema::SetSessionModelRequest::new(session, model);
                self.rpc.request(RequestKind::Model, AGENT.session_set_model, request)
            }
        }
    }

    fn prompt_answered(&mut self, result: &Value, out: &mut Vec<HostEffect>) {
        if self.cancelled.is_none() {
            self.acknowledge(out);
        }
        let error = self.error.take();
        self.flush_text(out);
        out.extend(self.meter.prompt_answered(&result["usage"]));
        self.prompt = None;
        let reason = &result["stopReason"];
        match parse(reason) {
            _ if let Some(error) = error => {
                self.end(provider_error::classify(None, &error, None), out)
            }
            Some(StopReason::EndTurn) if self.cancelled.is_none() && !self.unsent.is_empty() => {
                self.send(out)
            }
            Some(StopReason::EndTurn) => self.end(finished(&self.last_reply), out),
            Some(StopReason::Cancelled) => self.end(TurnEnd::Interrupted, out),
            _ => {
                let message = format!("The agent stopped: {}", str_of(reason));
                self.end(TurnEnd::Failed { message }, out);
            }
        }
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<HostEffect>) {
        self.flush_text(out);
        self.is_ready = false;
        self.prompt = None;
        out.extend(end_turn(self.cancelled.take().unwrap_or(end)));
    }

    fn update(&mut self, update: SessionUpdate, out: &mut Vec<HostEffect>) {
        match update {
            SessionUpdate::AgentThoughtChunk(chunk) => self.thought(text_of(&chunk.content), out),
            SessionUpdate::AgentMessageChunk(chunk) => {
                let text = text_of(&chunk.content);
                self.acknowledge(out);
                self.rate_limit_retries = 0;
                let prefix = self.dialect.error_prefix;
                self.error = prefix.and_then(|prefix| text.strip_prefix(prefix)).map(str::to_owned);
                self.text += text;
                out.push(HostEffect::Delta(text.to_owned()));
                if self.text.len() > TEXT_BYTES {
                    self.flush_text(out);
                }
            }
            SessionUpdate::ToolCall(call) => {
                self.track(call.into(), out);
            }
            SessionUpdate::ToolCallUpdate(update) => {
                self.track(update, out);
            }
            SessionUpdate::UsageUpdate(update) => self.meter.update(update, out),
            _ => {}
        }
    }

    /// Gemini CLI reports its retries as thoughts, in a form that its model's thoughts never have.
    fn thought(&mut self, text: &str, out: &mut Vec<HostEffect>) {
        if !text.starts_with("[Retry ") {
            return self.acknowledge(out);
        }
        out.push(notice(text));
        if let TurnEnd::Limited { .. } = provider_error::classify(None, text, None) {
            self.rate_limit_retries += 1;
        }
        if self.rate_limit_retries == MAX_RATE_LIMIT_RETRIES {
            self.cancel(TurnEnd::Limited { resets_at: None }, out);
        }
    }

    /// Applies an update to its call, and returns the call. A call is logged once it is no longer
    /// `pending`, because until then its input may be missing.
    fn track(&mut self, update: ToolCallUpdate, out: &mut Vec<HostEffect>) -> ToolCall {
        self.acknowledge(out);
        self.flush_text(out);
        self.error = None;
        let id = update.tool_call_id.to_string();
        let result = match update.fields.status {
            Some(ToolCallStatus::Completed) => {
                Some(tool_result(&id, true, &tool_call::output(&update)))
            }
            Some(ToolCallStatus::Failed) => {
                Some(tool_result(&id, false, &tool_call::output(&update)))
            }
            _ => None,
        };
        let mut call = self.calls.remove(&id).unwrap_or_default();
        call.apply(update);
        if !call.is_pending && !call.is_logged {
            call.is_logged = true;
            out.push(tool_call(
                &id,
                call.describe(&self.permissions, self.dialect).0,
                &call.diff(),
            ));
        }
        if let Some(result) = result {
            out.push(result);
        } else {
            self.calls.insert(id, call.clone());
        }
        call
    }

    fn permission(&mut self, id: &Value, params: &Value, out: &mut Vec<HostEffect>) {
        let Some(update) = parse(&params["toolCall"]) else {
            out.push(notice("A permission request could not be read, and was refused."));
            return out.push(respond(id, RequestPermissionOutcome::Cancelled));
        };
        let call = self.track(update, out);
        let request = id.to_string();
        let options = items(&params["options"]).filter_map(parse).collect();
        self.open.insert(request.clone(), (id.clone(), options));
        let (tool_use, access) = call.describe(&self.permissions, self.dialect);
        match self.permissions.verdict(&tool_use, &access) {
            Some(verdict) => self.answer(&request, verdict, out),
            None => out.push(ask(&request, tool_use, &call.diff())),
        }
    }

    fn flush_text(&mut self, out: &mut Vec<HostEffect>) {
        if !self.text.is_empty() {
            self.last_reply = std::mem::take(&mut self.text);
            out.push(assistant_text(&self.last_reply));
        }
    }

    fn cancel(&mut self, end: TurnEnd, out: &mut Vec<HostEffect>) {
        self.cancelled = Some(end);
        let notification = schema::CancelNotification::new(self.session_id.clone());
        out.push(json_rpc::notify(AGENT.session_cancel, notification));
        for (request, (id, _)) in std::mem::take(&mut self.open) {
            out.extend([resolved(request), respond(&id, RequestPermissionOutcome::Cancelled)]);
        }
    }
}

impl Adapter for AcpAdapter {
    fn deliver(
        &mut self,
        message: UserMessage,
        out: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str> {
        self.unsent.push(message);
        self.send(out);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<HostEffect>) {
        let request = schema::InitializeRequest::new(schema::ProtocolVersion::V1);
        out.push(self.rpc.request(RequestKind::Initialize, AGENT.initialize, request));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<HostEffect>) {
        for frame in self.frames.read(bytes, out) {
            match self.rpc.classify(&frame) {
                Some(IncomingFrame::Response(purpose, result)) => {
                    self.response(purpose, result, out)
                }
                Some(IncomingFrame::Notification { method, params }) => {
                    if method == CLIENT.session_update
                        && self.prompt.is_some()
                        && let Some(update) = parse(&params["update"])
                    {
                        out.extend(
                            self.meter.request_answered(&params["update"]["_meta"]["usage"]),
                        );
                        self.update(update, out);
                    }
                }
                Some(IncomingFrame::Request { id, method, params })
                    if method == CLIENT.session_request_permission =>
                {
                    self.permission(id, params, out)
                }
                Some(IncomingFrame::Request { id, .. }) => out.push(json_rpc::unsupported(id)),
                None => {}
            }
        }
    }

    /// Never picks an `always` option: the agent would remember it, and inspan could not revoke it.
    fn answer(&mut self, request: &str, verdict: RequestAnswer, out: &mut Vec<HostEffect>) {
        let Some((id, options)) = self.open.remove(request) else { return };
        let kind = match verdict {
            RequestAnswer::Allow => PermissionOptionKind::AllowOnce,
            _ => PermissionOptionKind::RejectOnce,
        };
        let outcome = match options.into_iter().find(|option| option.kind == kind) {
            Some(option) => RequestPermissionOutcome::Selected(
                schema::SelectedPermissionOutcome::new(option.option_id),
            ),
            None => RequestPermissionOutcome::Cancelled,
        };
        out.extend([resolved(request), respond(&id, outcome)]);
        if let RequestAnswer::Deny { note: Some(note) } = verdict
            && note != permission_requests::READ_ONLY
        {
            self.unsent.push(permission_requests::reason(request, &note));
        }
    }

    fn interrupt(&mut self, out: &mut Vec<HostEffect>) -> bool {
        let is_working = self.prompt.is_some();
        if is_working {
            self.cancel(TurnEnd::Interrupted, out);
        }
        is_working
    }
}

fn parse<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// Empty for an image or any other block that is not text.
fn text_of(block: &ContentBlock) -> &str {
    match block {
        ContentBlock::Text(content) => &content.text,
        _ => "",
    }
}

/// Agents put the provider's HTTP status in the error's code, or in its data.
fn classify_error(error: &Value) -> TurnEnd {
    let status = match parse(&error["code"]) {
        Some(schema::ErrorCode::AuthRequired) => Some(401),
        _ => error["code"].as_u64().or(error["data"]["statusCode"].as_u64()),
    };
    let message = [&error["message"], &error["data"]["details"]].map(str_of).join(" ");
    provider_error::classify(status, message.trim(), None)
}

fn respond(id: &Value, outcome: RequestPermissionOutcome) -> HostEffect {
    json_rpc::respond(id, schema::RequestPermissionResponse::new(outcome))
}

fn mcp_server(McpServer { command, args, env }: &McpServer) -> schema::McpServer {
    let env = env.iter().map(|(name, value)| schema::EnvVariable::new(name, value)).collect();
    let server = schema::McpServerStdio::new(MCP_SERVER, command).args(args.clone()).env(env);
    schema::McpServer::Stdio(server)
}
