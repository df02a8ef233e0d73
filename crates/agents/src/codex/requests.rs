//! Codex's approvals and questions.

use std::collections::BTreeMap;
use std::path::Path;

use inspan_core::allow::ToolUse;
use inspan_core::{Mode, Request, RunEvent, Verdict};
use serde_json::{Value, json};

use crate::json::{items, word};
use crate::permissions::{Deed, Permissions, ask, settled};
use crate::{Effect, rpc, rules};

pub(super) struct Requests {
    pub(super) permissions: Permissions,
    /// By inspan's id for each.
    open: BTreeMap<String, Open>,
    /// The answers so far to each set of questions, by Codex's id for the set.
    answers: BTreeMap<String, Value>,
}

struct Open {
    id: Value,
    shape: Shape,
}

/// How a request is answered.
enum Shape {
    Decision,
    Elicitation,
    Grant(Value),
    Question(String),
}

impl Requests {
    pub(super) fn new(permissions: Permissions) -> Self {
        Self { permissions, open: BTreeMap::new(), answers: BTreeMap::new() }
    }

    pub(super) fn tool_use(&self, item: &Value) -> Option<ToolUse> {
        let other = |tool: String, subject: &Value| ToolUse {
            tool,
            subject: subject.as_str().map_or_else(|| subject.to_string(), str::to_owned),
        };
        match word(&item["type"]) {
            "commandExecution" => Some(shell(word(&item["command"]))),
            "fileChange" => Some(self.edit(&item["changes"])),
            "mcpToolCall" => Some(other(
                format!("mcp__{}__{}", word(&item["server"]), word(&item["tool"])),
                &item["arguments"],
            )),
            "webSearch" => Some(other("WebSearch".to_owned(), &item["query"])),
            _ => None,
        }
    }

    fn edit(&self, changes: &Value) -> ToolUse {
        self.permissions.on_files(
            "Edit",
            &items(changes).map(|change| word(&change["path"])).collect::<Vec<_>>(),
        )
    }

    /// `changes` are those of the item that it is about. Returns the verdict, if it needs no person.
    pub(super) fn open(
        &mut self,
        id: &Value,
        method: &str,
        params: &Value,
        changes: Option<&Value>,
        out: &mut Vec<Effect>,
    ) -> Option<Verdict> {
        let reason = word(&params["reason"]).to_owned();
        let (wish, detail, shape) = match method {
            "item/commandExecution/requestApproval" => {
                (shell(word(&params["command"])), reason, Shape::Decision)
            }
            "item/fileChange/requestApproval" => {
                let changes = changes.unwrap_or(&Value::Null);
                (
                    self.edit(changes),
                    items(changes).map(|it| word(&it["diff"])).collect(),
                    Shape::Decision,
                )
            }
            "item/permissions/requestApproval" => {
                let wish = ToolUse {
                    tool: "Permissions".to_owned(),
                    subject: params["permissions"].to_string(),
                };
                (wish, reason, Shape::Grant(params["permissions"].clone()))
            }
            "mcpServer/elicitation/request"
                if params["_meta"]["codex_approval_kind"].is_string() =>
            {
                let tool = format!("mcp__{}", word(&params["serverName"]));
                (
                    ToolUse { tool, subject: word(&params["message"]).to_owned() },
                    String::new(),
                    Shape::Elicitation,
                )
            }
            "item/tool/requestUserInput" if items(&params["questions"]).next().is_some() => {
                items(&params["questions"]).for_each(|question| self.question(id, question, out));
                return None;
            }
            _ => {
                out.push(rpc::unsupported(id));
                return None;
            }
        };
        self.open.insert(id.to_string(), Open { id: id.clone(), shape });
        let verdict = match method {
            _ if self.permissions.mode == Mode::ReadOnly => Some(Verdict::Deny { note: None }),
            "item/commandExecution/requestApproval" => self.command_verdict(&wish, params),
            "item/fileChange/requestApproval" => self.change_verdict(&wish, changes),
            _ => None,
        };
        out.extend(verdict.is_none().then(|| ask(&id.to_string(), wish, &detail)));
        verdict
    }

    fn command_verdict(&self, wish: &ToolUse, params: &Value) -> Option<Verdict> {
        let Permissions { mode, runs_unasked, rules, .. } = &self.permissions;
        let is_confined = *runs_unasked && params["environmentId"] == super::ENVIRONMENT;
        let is_by_rule = rules::is_users_rule(word(&params["reason"]));
        match rules::matching(rules, &wish.subject) {
            Some(rule) => rule.is_forbidden.then(rules::denial),
            None => (is_confined && !is_by_rule || *mode == Mode::Bypass).then_some(Verdict::Allow),
        }
    }

    /// A repository's rules make it ask about changes that the mode allows.
    fn change_verdict(&self, wish: &ToolUse, changes: Option<&Value>) -> Option<Verdict> {
        let paths =
            items(changes?).flat_map(|change| [&change["path"], &change["kind"]["move_path"]]);
        let deed = Deed::Edit(paths.filter_map(Value::as_str).collect());
        let verdict = self.permissions.verdict(wish, &deed);
        verdict.filter(|verdict| *verdict == Verdict::Allow && !self.permissions.rules.is_empty())
    }

    fn question(&mut self, id: &Value, question: &Value, out: &mut Vec<Effect>) {
        let name = word(&question["id"]);
        let request = format!("{id}/{name}");
        self.open.insert(
            request.clone(),
            Open { id: id.clone(), shape: Shape::Question(name.to_owned()) },
        );
        let options =
            items(&question["options"]).map(|option| word(&option["label"]).to_owned()).collect();
        let about = Request::Question {
            question: word(&question["question"]).to_owned(),
            options,
            detail: None,
        };
        out.push(Effect::Event(RunEvent::Asked { request, about }));
    }

    pub(super) fn is_open(&self, request: &str) -> bool {
        self.open.contains_key(request)
    }

    pub(super) fn resolve(&mut self, id: &Value, out: &mut Vec<Effect>) {
        out.extend(
            self.open.extract_if(.., |_, open| open.id == *id).map(|(request, _)| settled(request)),
        );
    }

    pub(super) fn answer(&mut self, request: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        let Some(Open { id, shape }) = self.open.remove(request) else { return };
        out.push(settled(request));
        let decision = if verdict == Verdict::Allow { "accept" } else { "decline" };
        let result = match (shape, verdict) {
            (Shape::Decision, _) => json!({"decision": decision}),
            (Shape::Elicitation, _) => json!({"action": decision, "content": {}}),
            (Shape::Grant(permissions), Verdict::Allow) => {
                json!({"permissions": permissions, "scope": "turn"})
            }
            (Shape::Grant(_), _) => json!({"permissions": {}}),
            (Shape::Question(name), verdict) => {
                let answers = self.answers.entry(id.to_string()).or_insert_with(|| json!({}));
                if let Verdict::Reply { text } = verdict {
                    answers[name] = json!({"answers": [text]});
                }
                if self.open.values().any(|open| open.id == id) {
                    return;
                }
                json!({"answers": self.answers.remove(&id.to_string())})
            }
        };
        out.push(rpc::respond(&id, result));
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
