//! Commands that are still running in the background when Claude Code goes idle.
//!
//! Claude Code is woken when one ends, so the turn continues until none is left. A long test looks
//! the same as a server that never ends, so the agent is asked to stop what it is not waiting for.

use std::collections::{BTreeMap, BTreeSet};

use inspan_core::text;
use serde_json::Value;

use crate::untyped_json::{items, str_of};

#[derive(Default)]
pub(crate) struct BackgroundCommands {
    /// Descriptions, by id.
    running: BTreeMap<String, String>,
    mentioned: BTreeSet<String>,
    has_given_up: bool,
}

impl BackgroundCommands {
    /// Replaces the list with one from a frame or from a hook's input.
    pub(crate) fn set(&mut self, tasks: &Value) {
        let work = items(tasks).filter(|task| task["ambient"] != true);
        let described = work.map(|task| {
            let id = task["task_id"].as_str().unwrap_or(str_of(&task["id"]));
            (id.to_owned(), text::subject(str_of(&task["description"])))
        });
        self.running = described.collect();
    }

    pub(crate) fn keeps_turn_open(&self) -> bool {
        !self.running.is_empty() && !self.has_given_up
    }

    /// The reminder for an idle agent. `None` if it was already reminded of every command.
    pub(crate) fn reminder(&mut self) -> Option<String> {
        let known = self.mentioned.len();
        self.mentioned.extend(self.running.keys().cloned());
        (self.mentioned.len() > known).then(|| {
            format!(
                "The task cannot finish while these run in the background: {}. Stop any that you \
                 are not waiting for, such as a server. You will be woken when the rest end. \
                 If you are done, repeat your summary.",
                self.listing()
            )
        })
    }

    /// Stops waiting, and returns the warning for the agent.
    pub(crate) fn give_up(&mut self) -> String {
        self.has_given_up = true;
        format!(
            "These have been silent for a long time: {}. Everything in the background will be \
             stopped when you next end your turn. Finish the work and give your summary.",
            self.listing()
        )
    }

    pub(crate) fn listing(&self) -> String {
        let named = self.running.iter().map(|(id, description)| format!("{description} ({id})"));
        named.collect::<Vec<_>>().join(", ")
    }
}
