//! Claude Code and Codex in their own terminal interfaces. Their state comes only from their hooks,
//! never from the screen.

use std::collections::BTreeMap;

use inspan_core::agent::Mode;
use inspan_core::allow_rules::SHELL_TOOL;
use inspan_core::run::{Delivery, RequestAnswer, RunEvent, TurnEnd};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::UserMessage;
use serde_json::{Value, json};

use crate::adapter::host_effect::{
    assistant_text, conversation, delivered, finished, notice, release_hook, tool_call,
};
use crate::adapter::permission_requests::{self, PermissionPolicy, ask, resolved};
use crate::adapter::{Adapter, HostEffect, command_rule_check};
use crate::programs::claude::{self, BackgroundCommands};
use crate::untyped_json::str_of;

pub(crate) struct HookedTerminalAdapter {
    permissions: PermissionPolicy,
    /// A person answers the dialogs, and ends the run by exiting.
    by_person: bool,
    has_begun: bool,
    /// The messages on the command line that the agent has not submitted yet.
    unconfirmed: Vec<UserMessage>,
    conversation: Option<String>,
    /// The hooks that wait for an answer.
    open: BTreeMap<u64, PermissionPromptKind>,
    background: BackgroundCommands,
    /// The agent's last reply, while it waits for background commands.
    waiting: Option<String>,
}

enum PermissionPromptKind {
    Permission,
    /// Whether a command that a repository's rule names may go ahead.
    Rule,
}

impl HookedTerminalAdapter {
    pub(crate) fn new(by_person: bool, permissions: PermissionPolicy) -> Self {
        Self {
            permissions,
            by_person,
            has_begun: false,
            unconfirmed: Vec::new(),
            conversation: None,
            open: BTreeMap::new(),
            background: BackgroundCommands::default(),
            waiting: None,
        }
    }

    /// The hook blocks until the request is answered.
    fn permission(&mut self, hook: u64, tool: &str, input: &Value, out: &mut Vec<HostEffect>) {
        self.open.insert(hook, PermissionPromptKind::Permission);
        if self.permissions.mode == Mode::ReadOnly {
            let verdict = RequestAnswer::Deny { note: Some(permission_requests::READ_ONLY.into()) };
            self.answer(&request(hook), verdict, out);
        } else if self.permissions.runs_unasked
            && tool == SHELL_TOOL
            && !command_rule_check::is_users_rule(str_of(&input["description"]))
        {
            self.answer(&request(hook), RequestAnswer::Allow, out);
        } else {
            let call = claude::tool_use(tool, input, &self.permissions);
            out.push(ask(&request(hook), call, &claude::detail(input)));
        }
    }

    /// Logs a tool call and checks it against the repository's rules.
    fn before_tool(&mut self, hook: u64, tool: &str, input: &Value, out: &mut Vec<HostEffect>) {
        self.waiting = None;
        let call = claude::tool_use(tool, input, &self.permissions);
        out.push(tool_call("", call.clone(), &claude::edit_of(input)));
        if tool != SHELL_TOOL {
            return out.push(release_hook(hook));
        }
        match command_rule_check::matching(&self.permissions.rules, &call.subject) {
            Some(rule) if rule.is_forbidden => {
                self.open.insert(hook, PermissionPromptKind::Rule);
                self.answer(&request(hook), command_rule_check::denial(), out);
            }
            Some(_) if !self.by_person => {
                self.open.insert(hook, PermissionPromptKind::Rule);
                out.push(ask(
                    &request(hook),
                    call,
                    "The repository's rules ask about this command.",
                ));
            }
            _ => out.push(release_hook(hook)),
        }
    }

    /// The turn ends, unless there is something in the background to wait for.
    fn stop(&mut self, hook: u64, payload: &Value, out: &mut Vec<HostEffect>) {
        let text = str_of(&payload["last_assistant_message"]);
        out.push(assistant_text(text));
        self.background.set(&payload["background_tasks"]);
        if self.by_person || !self.background.keeps_turn_open() {
            self.end(finished(text), out);
        } else if let Some(reminder) = self.background.reminder() {
            let output = json!({"decision": "block", "reason": reminder}).to_string();
            return out.push(HostEffect::HookReply { hook, output });
        } else {
            out.push(notice(format!("Waiting for the background: {}.", self.background.listing())));
            self.waiting = Some(text.to_owned());
        }
        out.push(release_hook(hook));
    }

    /// A dialog that was answered at the keyboard leaves its hook waiting.
    fn release_open_hooks(&mut self, out: &mut Vec<HostEffect>) {
        for hook in std::mem::take(&mut self.open).into_keys() {
            out.extend([resolved(request(hook)), release_hook(hook)]);
        }
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<HostEffect>) {
        self.release_open_hooks(out);
        self.waiting = None;
        if !self.by_person {
            out.push(HostEffect::Event(RunEvent::TurnEnded { end }));
        }
    }
}

fn request(hook: u64) -> String {
    format!("hook-{hook}")
}

impl Adapter for HookedTerminalAdapter {
    fn deliver(
        &mut self,
        message: UserMessage,
        _: &mut Vec<HostEffect>,
    ) -> Result<(), &'static str> {
        if self.has_begun {
            return Err(
                "typing it in could answer a dialog; `inspan send` holds it for the next turn",
            );
        }
        self.unconfirmed.push(message);
        Ok(())
    }

    fn begin(&mut self, _: &mut Vec<HostEffect>) {
        self.has_begun = true;
    }

    fn read(&mut self, _: &[u8], _: &mut Vec<HostEffect>) {}

    fn hook(&mut self, hook: u64, payload: &Value, out: &mut Vec<HostEffect>) {
        let tool = str_of(&payload["tool_name"]);
        let input = &payload["tool_input"];
        let session = payload["session_id"].as_str().filter(|id| !id.is_empty());
        // The end of a subagent, or of a side thread, is not the end of the turn.
        let is_main = session.is_some()
            && session == self.conversation.as_deref()
            && payload["agent_id"].is_null();
        match str_of(&payload["hook_event_name"]) {
            _ if session.is_none() => {}
            // A conversation can be resumed only after its first prompt. `/clear` starts a new one.
            "UserPromptSubmit" => {
                self.conversation = session.map(str::to_owned);
                out.extend(session.map(conversation));
                out.extend(
                    self.unconfirmed.drain(..).map(|message| delivered(message, Delivery::Prompt)),
                );
            }
            "PreToolUse" if !tool.is_empty() => return self.before_tool(hook, tool, input, out),
            // Questions stay in the agent's own dialog, which a person is shown once the screen is
            // idle.
            "PermissionRequest"
                if !self.by_person && !["", "AskUserQuestion", "ExitPlanMode"].contains(&tool) =>
            {
                return self.permission(hook, tool, input, out);
            }
            "PostToolUse" | "Interrupt" => self.release_open_hooks(out),
            "Stop" if is_main => return self.stop(hook, payload, out),
            "StopFailure" if is_main => {
                let message = str_of(&payload["last_assistant_message"]);
                self.end(claude::failure(str_of(&payload["error"]), message, None), out);
            }
            _ => {}
        }
        out.push(release_hook(hook));
    }

    fn answer(&mut self, asked: &str, verdict: RequestAnswer, out: &mut Vec<HostEffect>) {
        let Some((hook, question)) =
            self.open.extract_if(.., |hook, _| request(*hook) == asked).next()
        else {
            return;
        };
        let error = match verdict {
            RequestAnswer::Allow => None,
            RequestAnswer::Deny { note } => Some(permission_requests::user_error(note.as_deref())),
            RequestAnswer::Reply { .. } => Some(permission_requests::user_error(None)),
        };
        let specific = match (question, error) {
            (PermissionPromptKind::Rule, None) => {
                return out.extend([resolved(asked), release_hook(hook)]);
            }
            (PermissionPromptKind::Rule, Some(reason)) => {
                json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason})
            }
            (PermissionPromptKind::Permission, None) => {
                json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}})
            }
            (PermissionPromptKind::Permission, Some(message)) => {
                json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "deny", "message": message}})
            }
        };
        let output = json!({"hookSpecificOutput": specific});
        out.extend([resolved(asked), HostEffect::HookReply { hook, output: output.to_string() }]);
    }

    fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// The agent cannot be sent a message between turns, so the turn just ends.
    fn stop_waiting(&mut self, out: &mut Vec<HostEffect>) {
        if let Some(last_reply) = self.waiting.take() {
            out.push(notice(format!("No longer waiting for: {}.", self.background.listing())));
            self.end(finished(&last_reply), out);
        }
    }

    /// A person who attached may have ended the turn by leaving the program.
    fn exited(&mut self, exit: &Exit, out: &mut Vec<HostEffect>) {
        if *exit == Exit::Code(0) && self.unconfirmed.is_empty() {
            self.end(finished(""), out);
        }
    }
}

#[cfg(test)]
mod tests {
    use inspan_protocol::host::AgentSessionSettings;

    use super::*;

    #[test]
    fn a_malformed_or_merely_informational_hook_changes_nothing() {
        let mut hooked = HookedTerminalAdapter::new(
            false,
            PermissionPolicy::for_tests(&AgentSessionSettings::new(Mode::Edit)),
        );
        hooked.hook(
            0,
            &json!({"hook_event_name": "UserPromptSubmit", "session_id": "s"}),
            &mut Vec::new(),
        );
        for payload in [
            json!(null),
            json!({"hook_event_name": "Stop"}),
            json!({"hook_event_name": "Stop", "session_id": "another"}),
            json!({"hook_event_name": "StopFailure", "session_id": "s", "agent_id": "compaction"}),
            json!({"hook_event_name": "PermissionRequest", "session_id": "s", "tool_name": 7}),
            json!({"hook_event_name": "Notification", "session_id": "s", "notification_type": "idle_prompt"}),
        ] {
            let mut effects = Vec::new();
            hooked.hook(1, &payload, &mut effects);
            assert_eq!(effects, [release_hook(1)], "{payload}");
        }
    }
}
