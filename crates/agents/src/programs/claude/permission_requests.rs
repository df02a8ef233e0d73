//! Claude Code's permission prompts and questions.

use std::collections::BTreeMap;

use inspan_core::agent::Mode;
use inspan_core::allow_rules::{SHELL_TOOL, ToolUse};
use inspan_core::run::{AgentRequest, RequestAnswer, RunEvent};
use inspan_core::text;
use serde_json::{Value, json};

use crate::adapter::host_effect::{HostEffect, write};
use crate::adapter::permission_requests::{
    self, DETAIL_BYTES, PermissionPolicy, READ_ONLY, ToolAccess, UNSHARED_TMP, permission, resolved,
};
use crate::untyped_json::{items, str_of};

const SPLIT_COMMAND: &str = "Nothing ran. Send the parts of this command as separate commands, with no \
    `cd` in front of another part. Each then runs in the sandbox.";

const USE_COMMAND: &str = "Your file tools may not do that. Do it with a shell command, which runs in \
    the sandbox and needs no permission.";

pub(super) struct PermissionRequests {
    pub(super) permissions: PermissionPolicy,
    /// By the id of the agent's request.
    open: BTreeMap<String, OpenRequest>,
}

struct OpenRequest {
    input: Value,
    /// The unanswered asks, by inspan's request id, each with its question if it is one.
    waiting: BTreeMap<String, Option<String>>,
}

impl PermissionRequests {
    pub(super) fn new(permissions: PermissionPolicy) -> Self {
        Self { permissions, open: BTreeMap::new() }
    }

    pub(super) fn open(&mut self, frame: &Value, out: &mut Vec<HostEffect>) {
        let id = str_of(&frame["request_id"]);
        let request = &frame["request"];
        if request["subtype"] != "can_use_tool" {
            let response = json!({"subtype": "error", "request_id": id, "error": "not supported"});
            return out.push(write(&json!({"type": "control_response", "response": response})));
        }
        let tool = str_of(&request["tool_name"]);
        let input = &request["input"];
        let mut asked = if tool == "AskUserQuestion" { questions(id, input) } else { Vec::new() };
        if asked.is_empty() {
            if self.permissions.mode == Mode::ReadOnly {
                return out.push(respond(id, json!({"behavior": "deny", "message": READ_ONLY})));
            }
            if let Some(response) = self.answer_when_confined(request) {
                return out.push(respond(id, response));
            }
            if self.permissions.is_in_unshared_tmp(str_of(&input["file_path"])) {
                return out.push(respond(id, json!({"behavior": "deny", "message": UNSHARED_TMP})));
            }
            asked.push((
                id.to_owned(),
                permission(tool_use(tool, input, &self.permissions), &detail(input)),
            ));
        }
        let mut waiting = BTreeMap::new();
        for (request, about) in asked {
            let question = match &about {
                AgentRequest::Question { question, .. } => Some(question.clone()),
                _ => None,
            };
            waiting.insert(request.clone(), question);
            out.push(HostEffect::Event(RunEvent::Asked { request, about }));
        }
        self.open.insert(id.to_owned(), OpenRequest { input: input.clone(), waiting });
    }

    /// Answers a request that comes from Claude Code's built-in safety checks, and not from a rule
    /// or a hook. A confined command could do the same thing without asking.
    fn answer_when_confined(&self, request: &Value) -> Option<Value> {
        if !self.permissions.runs_unasked || !request["matched_ask_rule"].is_null() {
            return None;
        }
        let tool = str_of(&request["tool_name"]);
        let input = &request["input"];
        let allow = || json!({"behavior": "allow", "updatedInput": input});
        let deny = |note: &str| json!({"behavior": "deny", "message": note});
        // Both of these tools go through the shell prefix.
        let is_command = [SHELL_TOOL, "Monitor"].contains(&tool)
            && input["command"].is_string()
            && input["ws"].is_null();
        let reason = str_of(&request["decision_reason_type"]);
        // A safety check on one part of a compound command hides whether a rule asks about another.
        if is_command
            && reason == "subcommandResults"
            && request["classifier_approvable"].is_boolean()
        {
            return Some(deny(SPLIT_COMMAND));
        }
        if !["other", "safetyCheck", "workingDir"].contains(&reason) {
            return None;
        }
        let path =
            ["file_path", "notebook_path", "path"].iter().find_map(|key| input[key].as_str());
        let access = match tool {
            _ if is_command => ToolAccess::Run,
            "Read" | "Glob" | "Grep" => ToolAccess::Read(vec![path?]),
            "Edit" | "Write" | "NotebookEdit" => ToolAccess::Edit(vec![path?]),
            _ => return None,
        };
        match self.permissions.verdict(&tool_use(tool, input, &self.permissions), &access)? {
            RequestAnswer::Deny { note } => {
                Some(deny(&permission_requests::user_error(note.as_deref())))
            }
            _ if is_command => Some(allow()),
            // Claude Code goes where the path led when it looked, and a command may have swapped a
            // symlink since.
            _ => Some(deny(USE_COMMAND)),
        }
    }

    pub(super) fn cancel(&mut self, id: &str, out: &mut Vec<HostEffect>) {
        let waiting = self.open.remove(id).into_iter().flat_map(|open| open.waiting.into_keys());
        out.extend(waiting.map(resolved));
    }

    pub(super) fn answer(
        &mut self,
        request: &str,
        verdict: RequestAnswer,
        out: &mut Vec<HostEffect>,
    ) {
        let mut requests = self.open.iter_mut();
        let Some((id, open)) = requests.find(|(_, open)| open.waiting.contains_key(request)) else {
            return;
        };
        let id = id.clone();
        let question = open.waiting.remove(request).flatten();
        out.push(resolved(request));
        let response = match (verdict, question) {
            (RequestAnswer::Allow, None) => {
                json!({"behavior": "allow", "updatedInput": open.input})
            }
            (RequestAnswer::Reply { text }, Some(question)) => {
                if !open.input["answers"].is_object() {
                    open.input["answers"] = json!({});
                }
                open.input["answers"][question] = text.into();
                if !open.waiting.is_empty() {
                    return;
                }
                json!({"behavior": "allow", "updatedInput": open.input})
            }
            (RequestAnswer::Deny { note }, _) => {
                json!({"behavior": "deny", "message": permission_requests::user_error(note.as_deref())})
            }
            _ => json!({"behavior": "deny", "message": permission_requests::user_error(None)}),
        };
        self.cancel(&id, out);
        out.push(respond(&id, response));
    }
}

fn respond(id: &str, response: Value) -> HostEffect {
    let response = json!({"subtype": "success", "request_id": id, "response": response});
    write(&json!({"type": "control_response", "response": response}))
}

/// One call may have several questions. Each becomes a separate ask.
fn questions(id: &str, input: &Value) -> Vec<(String, AgentRequest)> {
    let question = |(index, asked): (usize, &Value)| {
        let options = || items(&asked["options"]);
        let described = options().filter(|option| !str_of(&option["description"]).is_empty());
        let mut lines: Vec<String> = described
            .map(|option| {
                format!("{}: {}", str_of(&option["label"]), str_of(&option["description"]))
            })
            .collect();
        if asked["multiSelect"] == true {
            lines.push("Several may be given, with commas between them.".to_owned());
        }
        let about = AgentRequest::Question {
            question: str_of(&asked["question"]).to_owned(),
            options: options().map(|option| str_of(&option["label"]).to_owned()).collect(),
            detail: (!lines.is_empty()).then(|| text::head(&lines.join("\n"), DETAIL_BYTES)),
        };
        (format!("{id}/{index}"), about)
    };
    items(&input["questions"]).enumerate().map(question).collect()
}

/// Describes a tool call by the input field that says what it acts on.
pub(crate) fn tool_use(tool: &str, input: &Value, permissions: &PermissionPolicy) -> ToolUse {
    let field = |name: &str| input[name].as_str().map(str::to_owned);
    let path = field("file_path").or_else(|| field("notebook_path"));
    let path = path.map(|path| permissions.file_tool_use(tool, &[&path]).subject);
    let subject = match tool {
        SHELL_TOOL => field("command"),
        "Read" | "Edit" | "Write" | "NotebookEdit" => path,
        "WebFetch" => field("url"),
        "WebSearch" => field("query"),
        "Agent" | "Task" => field("description"),
        "AskUserQuestion" => input["questions"][0]["question"].as_str().map(str::to_owned),
        "ExitPlanMode" => Some("its plan".to_owned()),
        _ => None,
    };
    ToolUse { tool: tool.to_owned(), subject: subject.unwrap_or_else(|| input.to_string()) }
}

/// The edit or plan that a permission is for.
pub(crate) fn detail(input: &Value) -> String {
    input["plan"].as_str().map_or_else(|| edit_of(input), str::to_owned)
}

/// What a tool's input changes in a file. It is empty for other tools.
pub(crate) fn edit_of(input: &Value) -> String {
    let new = input["content"].as_str().unwrap_or(str_of(&input["new_string"]));
    permission_requests::edit(str_of(&input["old_string"]), new)
}
