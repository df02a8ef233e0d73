//! The tasks that are in memory, indexed so that a change need not visit the backlog.

use std::ops::Index;
use std::sync::Arc;

use imbl::ordmap::DiffItem;
use imbl::{OrdMap, OrdSet};

use crate::id::TaskId;
use crate::task::Task;

/// The tasks that are in memory: every unsettled task, and the settled ones that those refer to or
/// that an input names. A task that is absent has finished or does not exist. It is never unfinished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LoadedTasks {
    all: OrdMap<TaskId, Arc<Task>>,
    outside_backlog: OrdSet<TaskId>,
    /// Pairs of a task, and one in the backlog that comes after it.
    followers: OrdSet<(TaskId, TaskId)>,
}

impl LoadedTasks {
    /// Adds a task that is not in memory. Tasks that are added in a row are much alike until they
    /// start, so they share what they can.
    pub fn add(&mut self, mut task: Task) {
        if let Some((_, earlier)) = self.all.get_prev(&task.id) {
            task.share_with(earlier);
        }
        // The list was read with room for four, and nearly always has one.
        Arc::make_mut(&mut task.spec).repos.shrink_to_fit();
        self.insert(Arc::new(task));
    }

    /// Replaces any task with the same id.
    pub fn insert(&mut self, task: Arc<Task>) {
        if let Some(old) = self.all.insert(task.id, Arc::clone(&task)) {
            self.remove_from_indexes(&old);
        }
        if task.is_in_backlog() {
            self.followers.extend(task.spec.after.iter().map(|earlier| (*earlier, task.id)));
        } else {
            self.outside_backlog.insert(task.id);
        }
    }

    pub fn remove(&mut self, id: TaskId) {
        if let Some(old) = self.all.remove(&id) {
            self.remove_from_indexes(&old);
        }
    }

    fn remove_from_indexes(&mut self, task: &Task) {
        self.outside_backlog.remove(&task.id);
        for earlier in &task.spec.after {
            self.followers.remove(&(*earlier, task.id));
        }
    }

    /// `None` if the task has finished and was dropped from memory, or does not exist.
    pub fn if_loaded(&self, id: TaskId) -> Option<&Arc<Task>> {
        self.all.get(&id)
    }

    pub fn is_loaded(&self, id: TaskId) -> bool {
        self.all.contains_key(&id)
    }

    /// Every unfinished task and some finished ones, by id.
    pub fn loaded(&self) -> impl DoubleEndedIterator<Item = &Arc<Task>> {
        self.all.values()
    }

    /// Includes every task that has started, has finished or has an ask.
    pub fn outside_backlog(&self) -> impl Iterator<Item = &Arc<Task>> {
        self.outside_backlog.iter().map(|id| &self.all[id])
    }

    pub fn count_unfinished(&self) -> usize {
        self.all.len() - self.outside_backlog().filter(|task| task.is_final()).count()
    }

    /// The tasks in the backlog that come after this one.
    pub(crate) fn followers_of(&self, id: TaskId) -> impl Iterator<Item = TaskId> {
        let pairs = self.followers.range((id, TaskId(0))..=(id, TaskId(u32::MAX)));
        pairs.map(|(_, follower)| *follower)
    }

    /// The tasks that were added, changed or removed since `before`.
    pub fn changed_since(&self, before: &Self) -> Vec<TaskId> {
        let changes = before.all.diff(&self.all).map(|change| match change {
            DiffItem::Add(id, _) | DiffItem::Remove(id, _) => *id,
            DiffItem::Update { new: (id, _), .. } => *id,
        });
        changes.collect()
    }

    /// A task that an unfinished one refers to, which is therefore loaded.
    ///
    /// If it is not, this panics, and the planner pauses the task that asked and reports a bug. To
    /// guess how the absent task ended could start work on the wrong base, or wait for ever.
    pub(crate) fn related(&self, id: TaskId) -> &Task {
        &self[&id]
    }
}

impl Index<&TaskId> for LoadedTasks {
    type Output = Arc<Task>;

    /// The same as [`Self::related`].
    fn index(&self, id: &TaskId) -> &Arc<Task> {
        self.all.get(id).unwrap_or_else(|| panic!("task {id} is needed, but is not loaded"))
    }
}
