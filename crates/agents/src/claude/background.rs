//! Commands that Claude Code still has in the background when it stops to wait.
//!
//! It is woken when one ends, so the turn goes on until none is left. Nothing tells a long test
//! from a server that never ends, so the agent is asked to stop what it is not waiting for.

use std::collections::{BTreeMap, BTreeSet};

use inspan_core::text;
use serde_json::Value;

use crate::json::{items, word};

#[derive(Default)]
pub(crate) struct Background {
    /// Descriptions, by id.
    running: BTreeMap<String, String>,
    mentioned: BTreeSet<String>,
    has_given_up: bool,
}

impl Background {
    /// From a list in a frame, or in a hook's input.
    pub(crate) fn set(&mut self, tasks: &Value) {
        let work = items(tasks).filter(|task| task["ambient"] != true);
        let described = work.map(|task| {
            let id = task["task_id"].as_str().unwrap_or(word(&task["id"]));
            (id.to_owned(), text::subject(word(&task["description"])))
        });
        self.running = described.collect();
    }

    pub(crate) fn holds_the_turn(&self) -> bool {
        !self.running.is_empty() && !self.has_given_up
    }

    /// What to tell an agent that has stopped to wait, unless it has been told of all of them.
    pub(crate) fn reminder(&mut self) -> Option<String> {
        let known = self.mentioned.len();
        self.mentioned.extend(self.running.keys().cloned());
        (self.mentioned.len() > known).then(|| {
            format!(
                "The task is held open by what you have in the background: {}. Stop whatever you \
                 are not waiting for, such as a server. You will be woken when the rest ends. \
                 If you are done, repeat your summary.",
                self.listing()
            )
        })
    }

    /// Ends the waiting, and returns what to tell the agent.
    pub(crate) fn give_up(&mut self) -> String {
        self.has_given_up = true;
        format!(
            "Nothing has been heard for a long time from: {}. Whatever is in the background will \
             be stopped when you next end your turn. Finish the work, and give your summary.",
            self.listing()
        )
    }

    pub(crate) fn listing(&self) -> String {
        let named = self.running.iter().map(|(id, description)| format!("{description} ({id})"));
        named.collect::<Vec<_>>().join(", ")
    }
}
