//! A task that stands on another's work, which has yet to land.

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{Cause, CommitId, Course, Landing, Order, Task, TaskId};

impl Task {
    /// Whether its work stays on its branch, where a task that merely comes after it would not see it.
    pub(super) fn withholds_work_from(&self, later: &Order) -> bool {
        let has_work = match self.course {
            Course::Done => self.has_changes(),
            _ => self.flow.writes(),
        };
        let branch = self.workspace.as_ref().map(|workspace| &workspace.branch);
        let is_built_on = later.stack_on == Some(self.id)
            || later.repos.iter().any(|source| Some(&source.base) == branch);
        self.settings.land == Landing::None
            && has_work
            && !is_built_on
            && self.order.shares_a_repo_with(later)
    }
}

impl View<'_> {
    fn below(&self) -> Option<&Task> {
        self.world.tasks.get(&self.task.order.stack_on?).map(AsRef::as_ref)
    }

    /// The footing that the task should have, if it has another.
    pub(super) fn new_footing(&self) -> Option<Option<Vec<CommitId>>> {
        let task = self.task;
        let wanted = match self.below()? {
            _ if task.is_final() || task.is_landing() => return None,
            below if below.course != Course::Done => Some(below.checked_heads()?),
            below => (below.settings.land == Landing::None).then(|| below.heads()),
        };
        (wanted != task.footing).then_some(wanted)
    }

    /// Whether a task that this one waits for will never give it what it needs.
    pub(super) fn is_lost(&self, other: &Task) -> bool {
        let stays_off_the_base = Some(other.id) == self.task.order.stack_on
            && other.course == Course::Done
            && other.settings.land == Landing::None
            && self.task.settings.land != Landing::None;
        let withholds_work = other.course == Course::Done
            && !self.task.has_started()
            && other.withholds_work_from(&self.task.order);
        other.course == Course::Cancelled || stays_off_the_base || withholds_work
    }

    pub(super) fn lost_footing(&self) -> Option<Decision> {
        let lost = self.below().filter(|below| self.is_lost(below))?;
        Some(Decision::Act(Action::Ask(Cause::DependencyCancelled(lost.id))))
    }

    /// `None` once there is something to start from.
    pub(super) fn awaits_footing(&self) -> Option<Decision> {
        let reason = |id| format!("It starts once the work of task {id} has passed its check.");
        self.wait_below(reason).filter(|_| self.task.footing.is_none())
    }

    /// `None` once what it stands on has landed.
    pub(super) fn awaits_landing_below(&self) -> Option<Decision> {
        self.wait_below(|id| format!("It lands after task {id}, which it is stacked on."))
    }

    fn wait_below(&self, reason: impl Fn(TaskId) -> String) -> Option<Decision> {
        let id = self.below().filter(|below| below.course != Course::Done)?.id;
        Some(self.wait_for(id, &reason(id)))
    }
}

impl Editor<'_> {
    /// The next check merges the new footing in, as it would a base that has moved.
    pub(super) fn follow(&mut self, footing: Option<Vec<CommitId>>) {
        if footing.is_some() {
            self.withdraw(|cause| matches!(cause, Cause::Approval { .. }));
        }
        self.task.footing = footing;
        self.task.evidence.compared = false;
    }
}
