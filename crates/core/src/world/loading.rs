//! Which tasks are kept in memory.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::World;
use crate::id::TaskId;
use crate::task::Task;

/// The tasks that are in memory: every unsettled task, and the settled ones that those refer to or
/// that an input names. A task that is absent has finished or does not exist. It is never unfinished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadedTasks(BTreeMap<TaskId, Arc<Task>>);

impl LoadedTasks {
    /// A task that an unfinished one refers to, which is therefore loaded.
    ///
    /// If it is not, this panics, and the planner pauses the task that asked and reports a bug. To
    /// guess how the absent task ended could start work on the wrong base, or wait for ever.
    pub(crate) fn related(&self, id: TaskId) -> &Task {
        self.0.get(&id).unwrap_or_else(|| panic!("task {id} is needed, but is not loaded"))
    }
}

impl Deref for LoadedTasks {
    type Target = BTreeMap<TaskId, Arc<Task>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for LoadedTasks {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl World {
    /// The tasks that unfinished tasks and schedules refer to.
    pub fn awaited(&self) -> Vec<TaskId> {
        let waiting = self.tasks.values().filter(|task| task.must_stay_loaded());
        let scheduled = self.schedules.values().flat_map(|schedule| schedule.spec.awaited());
        waiting.flat_map(|task| task.related()).chain(scheduled).collect()
    }

    /// Drops the tasks that no decision depends on any more.
    pub fn evict_settled(&mut self) {
        let mut pending = self.awaited();
        let mut awaited = BTreeSet::new();
        while let Some(id) = pending.pop() {
            if awaited.insert(id)
                && let Some(task) = self.tasks.get(&id)
            {
                pending.extend(task.needed_if_reopened());
            }
        }
        self.tasks.retain(|id, task| task.must_stay_loaded() || awaited.contains(id));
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
            if let Entry::Vacant(entry) = self.tasks.entry(id) {
                let Some(task) = fetch(id)? else { continue };
                entry.insert(Arc::new(task));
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
