//! Adding tasks, waiting for them, and reading what came of them.

use std::fs;

use serde_json::Value;

use super::{CommandOutput, TestHome};
use crate::{eventually, until};

/// The flags of a task that lands by itself.
pub const AUTO: &str = "--auto-land --check true";

impl TestHome {
    /// Adds a task. `flags` are read by a shell.
    #[track_caller]
    pub fn add(&self, prompt: &str, flags: &str) -> u32 {
        let script = format!("inspan add {flags} -- \"$0\"");
        CommandOutput::of(self.command("sh").args(["-c", &script, prompt]))
            .ends(0)
            .out
            .trim()
            .parse()
            .unwrap()
    }

    /// Adds a task that lands by itself.
    #[track_caller]
    pub fn add_auto(&self, prompt: &str) -> u32 {
        self.add(prompt, AUTO)
    }

    #[track_caller]
    pub fn show(&self, id: u32) -> Value {
        self.json(&format!("show {id}"))
    }

    /// How many items `inspan ARGS --json` lists.
    #[track_caller]
    pub fn count(&self, args: &str) -> usize {
        self.json(args).as_array().unwrap().len()
    }

    /// Waits for a task, which must end up in `state`.
    #[track_caller]
    pub fn reaches(&self, id: u32, state: &str) -> Value {
        let ran = self.inspan(&["wait", &id.to_string(), "--timeout=90s", "--json"]);
        let task = serde_json::from_str::<Value>(&ran.out).unwrap_or_default()[0].take();
        assert_eq!(task["state"], state, "{ran:?}\n{}", self.inspan(&["log", &id.to_string()]).out);
        task
    }

    /// Waits for a task's ask, which must be of `kind`.
    #[track_caller]
    pub fn ask(&self, id: u32, kind: &str) -> Value {
        let ask = self.reaches(id, "needs_you")["asks"][0].take();
        assert_eq!(ask["kind"], kind, "{ask}");
        ask
    }

    #[track_caller]
    pub fn answer(&self, ask: &Value, choice: &str) {
        self.sh(&format!("inspan answer {} {choice}", ask["id"]));
    }

    /// Waits for the approval, gives it, and waits for the landing.
    #[track_caller]
    pub fn approve(&self, id: u32) -> Value {
        self.answer(&self.ask(id, "approval"), "approve");
        self.reaches(id, "done")
    }

    /// Waits until a task's reason holds `words`.
    #[track_caller]
    pub fn has_reason(&self, id: u32, words: &str) -> Value {
        until(words, || {
            Some(self.show(id)).filter(|task| task["reason"].to_string().contains(words))
        })
    }

    #[track_caller]
    pub fn live_run(&self, id: u32) -> Value {
        until("a live run", || {
            self.show(id)["runs"].as_array()?.iter().find(|run| run["live"] == true).cloned()
        })
    }

    /// The messages that the `script` agent has had for a task.
    pub fn messages_to(&self, id: u32) -> Vec<String> {
        (1..)
            .map_while(|turn| fs::read_to_string(self.path(&format!("heard/{id}.{turn}"))).ok())
            .collect()
    }

    /// The subjects of the commits on `main`, newest first, without the very first.
    pub fn landed(&self) -> Vec<String> {
        self.sh("git log --first-parent --min-parents=1 --format=%s main")
            .lines()
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn at_gate(&self, name: &str) {
        eventually(name, || self.path(&format!("gates/{name}.reached")).exists());
    }

    pub fn open(&self, gate: &str) {
        self.write(&format!("gates/{gate}.open"), "");
    }
}
