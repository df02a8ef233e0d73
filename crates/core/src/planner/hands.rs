//! A conversation in a person's own hands.

use super::editor::Editor;
use crate::{Cause, Course, Cut, Exit, Refusal, Run};

impl Editor<'_> {
    pub(super) fn take_over(&mut self) -> Result<(), Refusal> {
        self.must_be_open()?;
        self.must_not_be_landing()?;
        let id = self.task.id;
        let agent = self.task.conversation.agent.as_ref().unwrap_or(&self.task.settings.agent);
        if !self.world.policy.agents.get(agent).is_some_and(|agent| agent.has_interface()) {
            return Err(Refusal::bad_input(
                format!("inspan cannot hand over a conversation of the agent {agent}"),
                format!(
                    "that works with Claude Code and Codex; `inspan attach {id}` works with any"
                ),
            ));
        }
        if self.task.in_hand {
            return Ok(());
        }
        if self.task.conversation.id.is_none() || self.task.is_forking() {
            return Err(Refusal::conflict(
                format!("task {id} has no conversation yet"),
                "wait until its agent has started, or begin one with `inspan chat`",
            ));
        }
        self.task.in_hand = true;
        self.stop_run(Cut::Takeover);
        self.withdraw(Cause::is_about_the_work);
        self.reopen();
        Ok(())
    }

    /// Only a person's own leaving, or `resume`, lets the flow go on. After anything else they may
    /// not have finished.
    pub(super) fn hand_back(&mut self, run: &Run, outcome: &str) {
        let has_left = run.exit == Some(Exit::Code(0));
        if std::mem::take(&mut self.task.in_hand) && !has_left && self.task.course == Course::Active
        {
            let reason = format!(
                "Your conversation {outcome}; `inspan takeover {}` opens it again.",
                self.task.id
            );
            self.task.course = Course::Paused { reason };
        }
        self.task.mail.retain(|message| !message.delivered);
    }
}
