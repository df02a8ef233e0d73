//! How a task relates to other tasks.

use super::{State, Task};
use crate::agent::Mode;
use crate::error::UserError;
use crate::id::{RunId, TaskId};
use crate::run::TurnAccess;
use crate::spec::TaskOrigin;

impl Task {
    pub fn is_lead(&self) -> bool {
        matches!(self.spec.origin, TaskOrigin::Lead { .. })
    }

    pub fn answers_permissions(&self) -> bool {
        self.spec.origin == TaskOrigin::Lead { answers_permissions: true }
    }

    /// Whether the task's base is its parent's branch.
    pub fn lands_on_parent(&self) -> bool {
        self.spec.origin == TaskOrigin::Child
            && self.spec.repos.iter().any(|repo| repo.trunk.is_some())
    }

    /// The attempts and children that the task waits for.
    pub fn dependants(&self) -> impl Iterator<Item = TaskId> {
        self.progress.attempts.iter().chain(&self.delegation.children).copied()
    }

    /// The tasks that must be in the world for this one to be planned.
    pub fn related(&self) -> impl Iterator<Item = TaskId> {
        self.spec.awaited().chain(self.spec.parent).chain(self.dependants())
    }

    /// The tasks that must stay loaded along with this one. An answer to another task's ask can
    /// reopen any task that is not done.
    pub(crate) fn needed_if_reopened(&self) -> Vec<TaskId> {
        match self.status.state {
            State::Done => self.dependants().collect(),
            _ => self.related().collect(),
        }
    }

    /// Whether the work step cannot end yet, because a child, a timer or an answer is outstanding.
    pub(crate) fn is_expecting(&self) -> bool {
        !self.delegation.children.is_empty()
            || self.delegation.intent.wake_at.is_some()
            || self.asks.iter().any(|ask| !ask.cause.holds_task())
    }

    /// The widest mode that the task may give a child right now.
    pub fn widest_child_mode(&self) -> Mode {
        let configured = self.settings.mode;
        if self.is_lead() {
            configured
        } else if self.may_write() {
            self.turn().map_or(configured, |turn| turn.mode.min(configured))
        } else {
            Mode::ReadOnly
        }
    }

    /// Refuses every caller but the task's own agent, in a turn that is still running.
    pub fn must_be_in_turn(&self, id: RunId) -> Result<(), UserError> {
        let run = self.run().filter(|run| run.id == id && run.stop.is_none());
        match run.and_then(|run| run.turn()) {
            Some(turn) if turn.access != TurnAccess::Review && !self.is_final() => Ok(()),
            _ => Err(UserError::forbidden(
                "only a task's own agent may do this, during its turn; a check or a reviewer may only read",
                "leave it to the agent",
            )),
        }
    }
}
