//! pi, in its RPC mode.

use std::collections::{BTreeSet, VecDeque};

use inspan_core::allow::ToolUse;
use inspan_core::{Delivery, TurnEnd, Usage, Verdict, to_micros};
use inspan_protocol::host::{Letter, Session};
use serde_json::{Value, json};

use crate::decode::Frames;
use crate::effect::{
    conversation, end_turn, finished, model, notice, said, spent, taken, tool_call, tool_result,
    write,
};
use crate::json::{strings, texts, tokens, word};
use crate::letters::as_text;
use crate::permissions::{self, Deed, Permissions, ask, settled};
use crate::{Adapter, Effect, provider};

/// The id of the request for its state at the start.
const STATE: &str = "inspan-state";
/// `agent_end` comes after every failed attempt too. Whatever says that pi will go on comes before
/// the answer to a command that is sent on seeing it.
const PROBE: &str = "inspan-probe";

pub(crate) struct Pi {
    frames: Frames,
    permissions: Permissions,
    resumes: bool,
    /// Its session's file, until that is known to exist.
    file: Option<String>,
    /// The size of its model's context.
    window: Option<u64>,
    activity: Activity,
    unsent: VecDeque<Letter>,
    untaken: VecDeque<(Letter, Delivery)>,
    open: BTreeSet<String>,
    /// How the turn ends, if the last reply proves to be its last.
    end: TurnEnd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Starting,
    Idle,
    Prompted,
    Working,
    /// It seems to be done, and the probe is under way.
    Pausing,
    Over,
}

impl Pi {
    pub(crate) fn new(session: &Session, permissions: Permissions) -> Self {
        Self {
            frames: Frames::default(),
            permissions,
            resumes: session.resumes.is_some(),
            file: None,
            window: None,
            activity: Activity::Starting,
            unsent: VecDeque::new(),
            untaken: VecDeque::new(),
            open: BTreeSet::new(),
            end: TurnEnd::Interrupted,
        }
    }

    fn send(&mut self, out: &mut Vec<Effect>) {
        while let Some(letter) = self
            .unsent
            .pop_front_if(|_| matches!(self.activity, Activity::Idle | Activity::Working))
        {
            let delivery =
                if self.activity == Activity::Idle { Delivery::Prompt } else { Delivery::Steer };
            out.push(write(&json!({"type": delivery.as_str(), "message": as_text(&letter.text)})));
            self.untaken.push_back((letter, delivery));
            if delivery == Delivery::Prompt {
                self.activity = Activity::Prompted;
            }
        }
    }

    fn frame(&mut self, frame: &Value, out: &mut Vec<Effect>) {
        match word(&frame["type"]) {
            _ if self.activity == Activity::Over => {}
            "response" => self.response(frame, out),
            "agent_start" => {
                self.activity = Activity::Working;
                self.send(out);
            }
            "agent_end" | "auto_retry_end" | "compaction_end"
                if frame["success"] != true && frame["willRetry"] != true =>
            {
                self.activity = Activity::Pausing;
                out.push(write(&json!({"id": PROBE, "type": "get_state"})));
            }
            "auto_retry_start" | "compaction_start" => {
                self.activity = Activity::Working;
                out.push(notice(
                    frame["errorMessage"]
                        .as_str()
                        .unwrap_or("The conversation is being compacted."),
                ));
            }
            "message_update" if frame["assistantMessageEvent"]["type"] == "text_delta" => {
                out.push(Effect::Delta(word(&frame["assistantMessageEvent"]["delta"]).to_owned()));
            }
            "message_end" => self.message(&frame["message"], out),
            "tool_execution_start" => {
                out.push(tool_call(self.describe(word(&frame["toolName"]), &frame["args"]).0))
            }
            "tool_execution_end" => {
                out.push(tool_result(frame["isError"] != true, &texts(&frame["result"]["content"])))
            }
            "extension_ui_request" => self.request(frame, out),
            _ => {}
        }
    }

    fn response(&mut self, frame: &Value, out: &mut Vec<Effect>) {
        match word(&frame["id"]) {
            // Given a file that is gone, it starts an empty conversation.
            STATE if self.resumes && frame["data"]["messageCount"] == 0 => {
                self.finish(TurnEnd::CannotResume, out)
            }
            STATE => {
                self.file = frame["data"]["sessionFile"].as_str().map(str::to_owned);
                out.extend(model(&frame["data"]["model"]["id"]));
                self.window = frame["data"]["model"]["contextWindow"].as_u64();
                self.activity = Activity::Idle;
                self.send(out);
            }
            // A message that came too late for the turn is left to the next run.
            PROBE
                if self.activity == Activity::Pausing && frame["data"]["isCompacting"] != true =>
            {
                self.finish(self.end.clone(), out);
            }
            _ if frame["command"] == "prompt" && frame["success"] == false => {
                self.finish(provider::classify(None, word(&frame["error"]), None), out);
            }
            _ => {}
        }
    }

    fn finish(&mut self, end: TurnEnd, out: &mut Vec<Effect>) {
        self.activity = Activity::Over;
        out.extend(end_turn(end));
    }

    fn message(&mut self, message: &Value, out: &mut Vec<Effect>) {
        let text = texts(&message["content"]);
        if message["role"] == "user" {
            let echoed = self.untaken.pop_front_if(|(letter, _)| as_text(&letter.text) == text);
            out.extend(echoed.map(|(letter, delivery)| taken(letter, delivery)));
        } else if message["role"] == "assistant" {
            // It writes the file with the first reply.
            out.extend(self.file.take().map(conversation));
            self.end = match word(&message["stopReason"]) {
                "error" => provider::classify(None, word(&message["errorMessage"]), None),
                "aborted" => TurnEnd::Interrupted,
                _ => finished(&text),
            };
            out.extend((!text.is_empty()).then(|| said(text)));
            let usage = &message["usage"];
            let used = usage["totalTokens"].as_u64();
            out.extend(used.map(|used| Effect::Context { used, window: self.window }));
            // A model whose prices it does not know costs it nothing, which is not free.
            let cost = usage["cost"]["total"].as_f64().filter(|it| *it > 0.0);
            let tokens = tokens(usage, &["input", "cacheRead", "cacheWrite"], "output");
            out.push(spent(Usage { cost_micro_usd: cost.map(to_micros), ..tokens }));
        }
    }

    fn describe<'a>(&self, tool: &str, input: &'a Value) -> (ToolUse, Deed<'a>) {
        let paths = vec![input["path"].as_str().unwrap_or(".")];
        match tool {
            "bash" => (ToolUse::shell(word(&input["command"])), Deed::Run),
            "read" | "grep" | "find" | "ls" => {
                (self.permissions.on_files("Read", &paths), Deed::Read(paths))
            }
            "edit" => (self.permissions.on_files("Edit", &paths), Deed::Edit(paths)),
            "write" => (self.permissions.on_files("Write", &paths), Deed::Edit(paths)),
            _ => (ToolUse { tool: tool.to_owned(), subject: input.to_string() }, Deed::Other),
        }
    }

    fn request(&mut self, frame: &Value, out: &mut Vec<Effect>) {
        let id = word(&frame["id"]);
        let call = serde_json::from_str::<Value>(word(&frame["placeholder"]))
            .ok()
            .filter(|_| frame["title"] == "inspan");
        let Some(call) = call else {
            // Another extension's dialog would otherwise wait for ever.
            return out.push(write(
                &json!({"type": "extension_ui_response", "id": id, "cancelled": true}),
            ));
        };
        self.open.insert(id.to_owned());
        let input = &call["input"];
        let (wish, mut deed) = self.describe(word(&call["toolName"]), input);
        if let Deed::Read(paths) | Deed::Edit(paths) = &mut deed {
            paths.extend(strings(&call["spellings"]));
        }
        match self.permissions.verdict(&wish, &deed) {
            Some(verdict) => self.answer(id, verdict, out),
            None => {
                let edits = permissions::edits(&input["edits"]);
                let written = permissions::edit("", word(&input["content"]));
                out.push(ask(id, wish, format!("{edits}\n{written}").trim()));
            }
        }
    }
}

impl Adapter for Pi {
    fn deliver(&mut self, letter: Letter, out: &mut Vec<Effect>) -> Result<(), &'static str> {
        self.unsent.push_back(letter);
        self.send(out);
        Ok(())
    }

    fn begin(&mut self, out: &mut Vec<Effect>) {
        out.push(write(&json!({"id": STATE, "type": "get_state"})));
    }

    fn read(&mut self, bytes: &[u8], out: &mut Vec<Effect>) {
        self.frames.read(bytes, out).iter().for_each(|frame| self.frame(frame, out));
    }

    fn answer(&mut self, request: &str, verdict: Verdict, out: &mut Vec<Effect>) {
        if self.open.remove(request) {
            let value = match verdict {
                Verdict::Allow => "allow".to_owned(),
                Verdict::Deny { note } => permissions::refusal(note.as_deref()),
                Verdict::Reply { .. } => permissions::refusal(None),
            };
            out.extend([
                settled(request),
                write(&json!({"type": "extension_ui_response", "id": request, "value": value})),
            ]);
        }
    }

    fn interrupt(&mut self, out: &mut Vec<Effect>) -> bool {
        out.push(write(&json!({"type": "abort"})));
        self.activity == Activity::Working
    }
}
