//! Which tasks are kept in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::World;
use crate::id::TaskId;
use crate::task::Task;

impl World {
    /// The tasks that unfinished tasks and schedules refer to.
    pub fn awaited(&self) -> Vec<TaskId> {
        self.awaited_by(self.tasks.loaded())
    }

    fn awaited_by<'a>(&self, tasks: impl Iterator<Item = &'a Arc<Task>>) -> Vec<TaskId> {
        let waiting = tasks.filter(|task| task.must_stay_loaded());
        let scheduled = self.schedules.values().flat_map(|schedule| schedule.spec.awaited());
        waiting.flat_map(|task| task.related()).chain(scheduled).collect()
    }

    /// Drops the tasks that no decision depends on any more.
    pub fn evict_settled(&mut self) {
        let settled = self.tasks.outside_backlog().filter(|task| !task.must_stay_loaded());
        let mut unneeded = BTreeSet::from_iter(settled.map(|task| task.id));
        let mut needed = self.awaited_by(self.tasks.outside_backlog());
        needed.extend(unneeded.iter().filter(|id| self.tasks.followers_of(**id).next().is_some()));
        while let Some(id) = needed.pop() {
            if unneeded.remove(&id) {
                needed.extend(self.tasks[&id].needed_if_reopened());
            }
        }
        for id in unneeded {
            self.tasks.remove(id);
        }
    }

    /// Loads the settled tasks that a change to `ids` may depend on, and returns their ids.
    pub fn load<E>(
        &mut self,
        ids: Vec<TaskId>,
        mut fetch: impl FnMut(TaskId) -> Result<Option<Task>, E>,
    ) -> Result<Vec<TaskId>, E> {
        let mut added = Vec::new();
        let mut seen = BTreeSet::new();
        let mut pending: Vec<(TaskId, bool)> = ids.into_iter().map(|id| (id, true)).collect();
        while let Some((id, may_change)) = pending.pop() {
            if !seen.insert((id, may_change)) {
                continue;
            }
            if !self.tasks.is_loaded(id) {
                let Some(task) = fetch(id)? else { continue };
                self.tasks.add(task);
                added.push(id);
            }
            let task = &self.tasks[&id];
            pending.extend(task.needed_if_reopened().into_iter().map(|id| (id, false)));
            if may_change {
                // Reopening a task reopens all below it, however deep.
                pending.extend(task.dependants().map(|id| (id, true)));
                pending.extend(task.related().map(|id| (id, false)));
            }
        }
        Ok(added)
    }
}
