//! Codex's approvals and questions.

use std::collections::BTreeMap;
use std::path::Path;

use inspan_core::agent::Mode;
use inspan_core::allow_rules::ToolUse;
use inspan_core::run::{AgentRequest, RequestAnswer, RunEvent};
use serde_json::{Value, json};

use crate::adapter::permission_requests::{PermissionPolicy, ToolAccess, ask, resolved};
use crate::adapter::{HostEffect, command_rule_check, json_rpc};
use crate::untyped_json::{items, str_of};

pub(super) struct PermissionRequests {
    pub(super) permissions: PermissionPolicy,
    /// By inspan's id for each.
    open: BTreeMap<String, OpenRequest>,
    /// The answers so far to each set of questions, by Codex's id for the set.
    answers: BTreeMap<String, Value>,
}

struct OpenRequest {
    id: Value,
    answer_format: AnswerFormat,
}

/// How a request is answered.
enum AnswerFormat {
    Decision,
    Elicitation,
    Grant(Value),
    Question(String),
}

impl PermissionRequests {
    pub(super) fn new(permissions: PermissionPolicy) -> Self {
        Self { permissions, open: BTreeMap::new(), answers: BTreeMap::new() }
    }

    pub(super) fn tool_use(&self, item: &Value) -> Option<ToolUse> {
        let other = |tool: String, subject: &Value| ToolUse {
            tool,
            subject: subject.as_str().map_or_else(|| subject.to_string(), str::to_owned),
        };
        match str_of(&item["type"]) {
            "commandExecution" => Some(shell(str_of(&item["command"]))),
            "fileChange" => Some(self.edit(&item["changes"])),
            "mcpToolCall" => Some(other(
                format!("mcp__{}__{}", str_of(&item["server"]), str_of(&item["tool"])),
                &item["arguments"],
            )),
            "webSearch" => Some(other("WebSearch".to_owned(), &item["query"])),
            _ => None,
        }
    }

    fn edit(&self, changes: &Value) -> ToolUse {
        self.permissions.file_tool_use(
            "Edit",
            &items(changes).map(|change| str_of(&change["path"])).collect::<Vec<_>>(),
        )
    }

    /// Opens a request. `changes` are the file changes of the item that it is about. Returns the
    /// verdict if no person is needed.
    pub(super) fn open(
        &mut self,
        id: &Value,
        method: &str,
        params: &Value,
        changes: Option<&Value>,
        out: &mut Vec<HostEffect>,
    ) -> Option<RequestAnswer> {
        let reason = str_of(&params["reason"]).to_owned();
        let (call, detail, answer_format) = match method {
            "item/commandExecution/requestApproval" => {
                (shell(str_of(&params["command"])), reason, AnswerFormat::Decision)
            }
            "item/fileChange/requestApproval" => {
                let changes = changes.unwrap_or(&Value::Null);
                (
                    self.edit(changes),
                    items(changes).map(|change| str_of(&change["diff"])).collect(),
                    AnswerFormat::Decision,
                )
            }
            "item/permissions/requestApproval" => {
                let call = ToolUse {
                    tool: "Permissions".to_owned(),
                    subject: params["permissions"].to_string(),
                };
                (call, reason, AnswerFormat::Grant(params["permissions"].clone()))
            }
            "mcpServer/elicitation/request"
                if params["_meta"]["codex_approval_kind"].is_string() =>
            {
                let tool = format!("mcp__{}", str_of(&params["serverName"]));
                (
                    ToolUse { tool, subject: str_of(&params["message"]).to_owned() },
                    String::new(),
                    AnswerFormat::Elicitation,
                )
            }
            "item/tool/requestUserInput" if items(&params["questions"]).next().is_some() => {
                for question in items(&params["questions"]) {
                    self.question(id, question, out);
                }
                return None;
            }
            _ => {
                out.push(json_rpc::unsupported(id));
                return None;
            }
        };
        self.open.insert(id.to_string(), OpenRequest { id: id.clone(), answer_format });
        let verdict = match method {
            _ if self.permissions.mode == Mode::ReadOnly => {
                Some(RequestAnswer::Deny { note: None })
            }
            "item/commandExecution/requestApproval" => self.command_verdict(&call, params),
            "item/fileChange/requestApproval" => self.change_verdict(&call, changes),
            _ => None,
        };
        if verdict.is_none() {
            out.push(ask(&id.to_string(), call, &detail));
        }
        verdict
    }

    fn command_verdict(&self, call: &ToolUse, params: &Value) -> Option<RequestAnswer> {
        let PermissionPolicy { mode, runs_unasked, rules, .. } = &self.permissions;
        let is_confined = *runs_unasked && params["environmentId"] == super::ENVIRONMENT;
        let is_by_rule = command_rule_check::is_users_rule(str_of(&params["reason"]));
        match command_rule_check::matching(rules, &call.subject) {
            Some(rule) => rule.is_forbidden.then(command_rule_check::denial),
            None if is_confined && !is_by_rule || *mode == Mode::Bypass => {
                Some(RequestAnswer::Allow)
            }
            None => None,
        }
    }

    /// When the repository has rules, Codex also asks about changes that the mode allows.
    fn change_verdict(&self, call: &ToolUse, changes: Option<&Value>) -> Option<RequestAnswer> {
        let paths =
            items(changes?).flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
        let access = ToolAccess::Edit(paths.filter_map(Value::as_str).collect());
        let verdict = self.permissions.verdict(call, &access);
        verdict.filter(|verdict| {
            *verdict == RequestAnswer::Allow && !self.permissions.rules.is_empty()
        })
    }

    fn question(&mut self, id: &Value, question: &Value, out: &mut Vec<HostEffect>) {
        let name = str_of(&question["id"]);
        let request = format!("{id}/{name}");
        self.open.insert(
            request.clone(),
            OpenRequest { id: id.clone(), answer_format: AnswerFormat::Question(name.to_owned()) },
        );
        let options =
            items(&question["options"]).map(|option| str_of(&option["label"]).to_owned()).collect();
        let about = AgentRequest::Question {
            question: str_of(&question["question"]).to_owned(),
            options,
            detail: None,
        };
        out.push(HostEffect::Event(RunEvent::Asked { request, about }));
    }

    pub(super) fn is_open(&self, request: &str) -> bool {
        self.open.contains_key(request)
    }

    pub(super) fn resolve(&mut self, id: &Value, out: &mut Vec<HostEffect>) {
        out.extend(
            self.open
                .extract_if(.., |_, open| open.id == *id)
                .map(|(request, _)| resolved(request)),
        );
    }

    pub(super) fn answer(
        &mut self,
        request: &str,
        verdict: RequestAnswer,
        out: &mut Vec<HostEffect>,
    ) {
        let Some(OpenRequest { id, answer_format }) = self.open.remove(request) else { return };
        out.push(resolved(request));
        let decision = if verdict == RequestAnswer::Allow { "accept" } else { "decline" };
        let result = match (answer_format, verdict) {
            (AnswerFormat::Decision, _) => json!({"decision": decision}),
            (AnswerFormat::Elicitation, _) => json!({"action": decision, "content": {}}),
            (AnswerFormat::Grant(permissions), RequestAnswer::Allow) => {
                json!({"permissions": permissions, "scope": "turn"})
            }
            (AnswerFormat::Grant(_), _) => json!({"permissions": {}}),
            (AnswerFormat::Question(name), verdict) => {
                let answers = self.answers.entry(id.to_string()).or_insert_with(|| json!({}));
                if let RequestAnswer::Reply { text } = verdict {
                    answers[name] = json!({"answers": [text]});
                }
                if self.open.values().any(|open| open.id == id) {
                    return;
                }
                json!({"answers": self.answers.remove(&id.to_string())})
            }
        };
        out.push(json_rpc::respond(&id, result));
    }
}

/// Codex shows a command inside the shell that runs it, as in `/bin/bash -lc 'ls'`.
fn shell(command: &str) -> ToolUse {
    let is_shell = |program: &str| {
        let path = Path::new(program);
        path.is_absolute() && ["sh", "bash", "zsh"].iter().any(|name| path.ends_with(name))
    };
    match shlex::split(command).as_deref() {
        Some([program, flag, script])
            if is_shell(program) && ["-c", "-lc"].contains(&flag.as_str()) =>
        {
            ToolUse::shell(script)
        }
        _ => ToolUse::shell(command),
    }
}
