//! Claude Code and Codex in their own interfaces. All that is known of them comes from their
//! hooks, and nothing from their screens.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use inspan_core::{Delivery, Exit, Mode, RunEvent, TurnEnd, Verdict};
use inspan_protocol::host::{Letter, Session};
use serde_json::{Value, json};

use crate::effect::{conversation, finished, release, said, taken, tool_call};
use crate::json::word;
use crate::permissions::{self, ask, settled};
use crate::{Adapter, Effect, claude};

pub(crate) struct Hooked {
    mode: Mode,
    cwd: PathBuf,
    /// A person answers its dialogs, and says when it is over by leaving.
    by_person: bool,
    has_begun: bool,
    /// The messages on its command line, until it has submitted them.
    untaken: Vec<Letter>,
    conversation: Option<String>,
    /// The permission hooks that wait for an answer.
    open: BTreeSet<u64>,
}

impl Hooked {
    pub(crate) fn new(session: &Session, by_person: bool, cwd: &Path) -> Self {
        Self {
            mode: session.mode,
            cwd: cwd.to_owned(),
            by_person,
            has_begun: false,
            untaken: Vec::new(),
            conversation: None,
            open: BTreeSet::new(),
        }
    }

    /// Its hook is kept waiting for the answer.
    fn permission(&mut self, hook: u64, tool: &str, input: &Value, out: &mut Vec<Effect>) {
        self.open.insert(hook);
        if self.mode == Mode::ReadOnly {
            let verdict = Verdict::Deny { note: Some(permissions::READ_ONLY.into()) };
            self.answer(&request(hook), verdict, out);
        } else {
            let wish = claude::tool_use(tool, input, &self.cwd);
            out.push(ask(&request(hook), wish, &claude::detail(input)));
        }
    }

    /// A dialog that was answered at the keyboard leaves its hook waiting.
    fn retire(&mut self, out: &mut Vec<Effect>) {
        for hook in std::mem::take(&mut self.open) {
            out.extend([settled(request(hook)), release(hook)]);
        }
    }

    fn end(&mut self, end: TurnEnd, out: &mut Vec<Effect>) {
        self.retire(out);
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
            "PreToolUse" if !tool.is_empty() => {
                out.push(tool_call(claude::tool_use(tool, input, &self.cwd)))
            }
            // A question is left to its dialog, which a person is shown once the screen is still.
            "PermissionRequest"
                if !self.by_person && !["", "AskUserQuestion", "ExitPlanMode"].contains(&tool) =>
            {
                return self.permission(hook, tool, input, out);
            }
            "PostToolUse" | "Interrupt" => self.retire(out),
            "Stop" if is_main => {
                let text = word(&payload["last_assistant_message"]);
                out.push(said(text));
                self.end(finished(text), out);
            }
            "StopFailure" if is_main => {
                let message = word(&payload["last_assistant_message"]);
                self.end(claude::failure(word(&payload["error"]), message, None), out);
            }
            _ => {}
        }
        out.push(release(hook));
    }

    fn answer(&mut self, asked: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        let Some(hook) = self.open.extract_if(.., |hook| request(*hook) == asked).next() else {
            return;
        };
        let decision = match verdict {
            Verdict::Allow => json!({"behavior": "allow"}),
            Verdict::Deny { note } => {
                json!({"behavior": "deny", "message": permissions::refusal(note.as_deref())})
            }
            Verdict::Reply { .. } => json!({"behavior": "deny"}),
        };
        let specific = json!({"hookEventName": "PermissionRequest", "decision": decision});
        let output = json!({"hookSpecificOutput": specific});
        out.extend([settled(asked), Effect::HookReply { hook, output: output.to_string() }]);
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
    use super::*;

    #[test]
    fn a_malformed_or_merely_informational_hook_moves_nothing() {
        let mut hooked = Hooked::new(&Session::new(Mode::Edit), false, Path::new("/work"));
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
