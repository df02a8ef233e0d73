//! Claude Code and Codex in their own interfaces. All that is known of them comes from their
//! hooks, and nothing from their screens.

use std::collections::BTreeMap;

use inspan_core::allow::SHELL_TOOL;
use inspan_core::{Delivery, Exit, Mode, RunEvent, TurnEnd, Verdict};
use inspan_protocol::host::Letter;
use serde_json::{Value, json};

use crate::claude::Background;
use crate::effect::{conversation, finished, notice, release, said, taken, tool_call};
use crate::json::word;
use crate::permissions::{self, Permissions, ask, settled};
use crate::{Adapter, Effect, claude, rules};

pub(crate) struct Hooked {
    permissions: Permissions,
    /// A person answers its dialogs, and says when it is over by leaving.
    by_person: bool,
    has_begun: bool,
    /// The messages on its command line, until it has submitted them.
    untaken: Vec<Letter>,
    conversation: Option<String>,
    /// The hooks that wait for an answer.
    open: BTreeMap<u64, Question>,
    background: Background,
    /// What it last said, while it waits for the background.
    waiting: Option<String>,
}

enum Question {
    Permission,
    /// Whether a command that a repository's rule names may go ahead.
    Rule,
}

impl Hooked {
    pub(crate) fn new(by_person: bool, permissions: Permissions) -> Self {
        Self {
            permissions,
            by_person,
            has_begun: false,
            untaken: Vec::new(),
            conversation: None,
            open: BTreeMap::new(),
            background: Background::default(),
            waiting: None,
        }
    }

    /// Its hook is kept waiting for the answer.
    fn permission(&mut self, hook: u64, tool: &str, input: &Value, out: &mut Vec<Effect>) {
        self.open.insert(hook, Question::Permission);
        if self.permissions.mode == Mode::ReadOnly {
            let verdict = Verdict::Deny { note: Some(permissions::READ_ONLY.into()) };
            self.answer(&request(hook), verdict, out);
        } else if self.permissions.runs_unasked
            && tool == SHELL_TOOL
            && !rules::is_users_rule(word(&input["description"]))
        {
            self.answer(&request(hook), Verdict::Allow, out);
        } else {
            let wish = claude::tool_use(tool, input, &self.permissions);
            out.push(ask(&request(hook), wish, &claude::detail(input)));
        }
    }

    /// Shows a tool call, and holds it to the repository's rules.
    fn before_tool(&mut self, hook: u64, tool: &str, input: &Value, out: &mut Vec<Effect>) {
        self.waiting = None;
        let wish = claude::tool_use(tool, input, &self.permissions);
        out.push(tool_call(wish.clone()));
        let rule =
            rules::matching(&self.permissions.rules, &wish.subject).filter(|_| tool == SHELL_TOOL);
        match rule.map(|rule| rule.is_forbidden) {
            Some(true) => {
                self.open.insert(hook, Question::Rule);
                self.answer(&request(hook), rules::denial(), out);
            }
            Some(false) if !self.by_person => {
                self.open.insert(hook, Question::Rule);
                out.push(ask(
                    &request(hook),
                    wish,
                    "The repository's rules ask about this command.",
                ));
            }
            _ => out.push(release(hook)),
        }
    }

    /// The turn ends, unless there is something in the background to wait for.
    fn stop(&mut self, hook: u64, payload: &Value, out: &mut Vec<Effect>) {
        let text = word(&payload["last_assistant_message"]);
        out.push(said(text));
        self.background.set(&payload["background_tasks"]);
        if self.by_person || !self.background.holds_the_turn() {
            self.end(finished(text), out);
        } else if let Some(reminder) = self.background.reminder() {
            let output = json!({"decision": "block", "reason": reminder}).to_string();
            return out.push(Effect::HookReply { hook, output });
        } else {
            out.push(notice(format!("Waiting for the background: {}.", self.background.listing())));
            self.waiting = Some(text.to_owned());
        }
        out.push(release(hook));
    }

    /// A dialog that was answered at the keyboard leaves its hook waiting.
    fn retire(&mut self, out: &mut Vec<Effect>) {
        for hook in std::mem::take(&mut self.open).into_keys() {
            out.extend([settled(request(hook)), release(hook)]);
        }
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<Effect>) {
        self.retire(out);
        self.waiting = None;
        out.extend((!self.by_person).then_some(Effect::Event(RunEvent::TurnEnded { end })));
    }
}

fn request(hook: u64) -> String {
    format!("hook-{hook}")
}

impl Adapter for Hooked {
    fn deliver(&mut self, letter: Letter, _: &mut Vec<Effect>) -> Result<(), &'static str> {
        if self.has_begun {
            return Err(
                "typing it in could answer a dialog; `inspan send` holds it for the next turn",
            );
        }
        self.untaken.push(letter);
        Ok(())
    }

    fn begin(&mut self, _: &mut Vec<Effect>) {
        self.has_begun = true;
    }

    fn read(&mut self, _: &[u8], _: &mut Vec<Effect>) {}

    fn hook(&mut self, hook: u64, payload: &Value, out: &mut Vec<Effect>) {
        let (tool, input) = (word(&payload["tool_name"]), &payload["tool_input"]);
        let session = payload["session_id"].as_str().filter(|id| !id.is_empty());
        // The end of a subagent, or of a side thread, is not the end of the turn.
        let is_main = session.is_some()
            && session == self.conversation.as_deref()
            && payload["agent_id"].is_null();
        match word(&payload["hook_event_name"]) {
            _ if session.is_none() => {}
            // Until its first prompt, a conversation cannot be resumed. `/clear` begins another.
            "UserPromptSubmit" => {
                self.conversation = session.map(str::to_owned);
                out.extend(session.map(conversation));
                out.extend(self.untaken.drain(..).map(|letter| taken(letter, Delivery::Prompt)));
            }
            "PreToolUse" if !tool.is_empty() => return self.before_tool(hook, tool, input, out),
            // A question is left to its dialog, which a person is shown once the screen is still.
            "PermissionRequest"
                if !self.by_person && !["", "AskUserQuestion", "ExitPlanMode"].contains(&tool) =>
            {
                return self.permission(hook, tool, input, out);
            }
            "PostToolUse" | "Interrupt" => self.retire(out),
            "Stop" if is_main => return self.stop(hook, payload, out),
            "StopFailure" if is_main => {
                let message = word(&payload["last_assistant_message"]);
                self.end(claude::failure(word(&payload["error"]), message, None), out);
            }
            _ => {}
        }
        out.push(release(hook));
    }

    fn answer(&mut self, asked: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        let Some((hook, question)) =
            self.open.extract_if(.., |hook, _| request(*hook) == asked).next()
        else {
            return;
        };
        let refusal = match verdict {
            Verdict::Allow => None,
            Verdict::Deny { note } => Some(permissions::refusal(note.as_deref())),
            Verdict::Reply { .. } => Some(permissions::refusal(None)),
        };
        let specific = match (question, refusal) {
            (Question::Rule, None) => return out.extend([settled(asked), release(hook)]),
            (Question::Rule, Some(reason)) => {
                json!({"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason})
            }
            (Question::Permission, None) => {
                json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}})
            }
            (Question::Permission, Some(message)) => {
                json!({"hookEventName": "PermissionRequest", "decision": {"behavior": "deny", "message": message}})
            }
        };
        let output = json!({"hookSpecificOutput": specific});
        out.extend([settled(asked), Effect::HookReply { hook, output: output.to_string() }]);
    }

    fn is_waiting(&self) -> bool {
        self.waiting.is_some()
    }

    /// Nothing can be said to it between turns.
    fn stop_waiting(&mut self, out: &mut Vec<Effect>) {
        if let Some(last_words) = self.waiting.take() {
            out.push(notice(format!("No longer waiting for: {}.", self.background.listing())));
            self.end(finished(&last_words), out);
        }
    }

    /// A person who attached may have ended the turn by leaving the program.
    fn exited(&mut self, exit: &Exit, out: &mut Vec<Effect>) {
        if *exit == Exit::Code(0) && self.untaken.is_empty() {
            self.end(finished(""), out);
        }
    }
}

#[cfg(test)]
mod tests {
    use inspan_protocol::host::Session;

    use super::*;

    #[test]
    fn a_malformed_or_merely_informational_hook_moves_nothing() {
        let mut hooked = Hooked::new(false, Permissions::for_tests(&Session::new(Mode::Edit)));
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
            assert_eq!(effects, [release(1)], "{payload}");
        }
    }
}
