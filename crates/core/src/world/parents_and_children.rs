//! Parents, children and attempts.

use super::World;
use crate::agent::Mode;
use crate::ask::{Ask, AskCause};
use crate::id::TaskId;
use crate::task::{Lifecycle, Task};

impl World {
    /// The task that waits for this one, if it still does.
    pub fn parent(&self, task: &Task) -> Option<&Task> {
        let parent = self.tasks.if_loaded(task.spec.parent?)?;
        (!parent.is_final() && parent.dependants().any(|id| id == task.id)).then_some(parent)
    }

    /// A task's parent, that one's parent, and so on.
    pub fn ancestors<'a>(&'a self, task: &Task) -> impl Iterator<Item = &'a Task> + use<'a> {
        std::iter::successors(self.parent(task), |task| self.parent(task))
    }

    /// The root of a task's tree.
    pub fn root(&self, task: &Task) -> TaskId {
        self.ancestors(task).last().map_or(task.id, |root| root.id)
    }

    pub(crate) fn paused_ancestor(&self, task: &Task) -> Option<&Task> {
        self.ancestors(task).find(|ancestor| matches!(ancestor.lifecycle, Lifecycle::Paused { .. }))
    }

    /// `wanted`, unless a task above it has since been given a narrower mode.
    pub fn mode_below_ancestors(&self, task: &Task, wanted: Mode) -> Mode {
        self.ancestors(task).map(|ancestor| ancestor.settings.mode).fold(wanted, Mode::min)
    }

    pub fn children<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        task.delegation
            .children
            .iter()
            .filter_map(|id| self.tasks.if_loaded(*id))
            .map(AsRef::as_ref)
    }

    pub(crate) fn attempts<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        task.progress.attempts.iter().filter_map(|id| self.tasks.if_loaded(*id)).map(AsRef::as_ref)
    }

    /// The attempts at a task's current fork that have passed their checks.
    pub fn passed_attempts<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        self.attempts(task).filter(|attempt| attempt.lifecycle == Lifecycle::Done)
    }

    /// The asks of a task's descendants, but for those that a lead may answer.
    pub fn asks_below<'a>(&'a self, task: &'a Task) -> Vec<(&'a Task, &'a Ask)> {
        let mut asks = Vec::new();
        for child in self.children(task) {
            let is_for_lead = |ask: &&Ask| match &ask.cause {
                AskCause::Permission { tool_use, .. } => self
                    .ancestors(child)
                    .any(|lead| lead.answers_permissions() && self.may_allow(lead, tool_use)),
                _ => false,
            };
            asks.extend(child.asks.iter().filter(|ask| !is_for_lead(ask)).map(|ask| (child, ask)));
            asks.extend(self.asks_below(child));
        }
        asks
    }
}
