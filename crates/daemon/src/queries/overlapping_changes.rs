//! Which unfinished tasks change the same files.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use inspan_core::spec::TaskOrigin;
use inspan_core::{Task, TaskId, World};
use inspan_protocol::view::Overlap;

/// At most this many tasks are listed, and this many files for each.
const SHOWN: usize = 20;

pub(super) struct OverlappingChanges<'a> {
    world: &'a World,
    /// The tasks whose commits change each file of each repository.
    writers: HashMap<(&'a Path, &'a str), Vec<&'a Task>>,
}

fn changed_files(task: &Task) -> impl Iterator<Item = (&Path, &str)> {
    task.spec.repos.iter().zip(task.trees()).flat_map(|(repo, tree)| {
        tree.files.iter().map(|file| (repo.git_dir.as_path(), file.as_str()))
    })
}

impl<'a> OverlappingChanges<'a> {
    pub(super) fn of(world: &'a World) -> Self {
        let mut writers: HashMap<_, Vec<&Task>> = HashMap::new();
        for task in world.tasks.outside_backlog().filter(|task| !task.is_final()) {
            for file in changed_files(task) {
                writers.entry(file).or_default().push(task);
            }
        }
        Self { world, writers }
    }

    pub(super) fn with(&self, task: &Task) -> Vec<Overlap> {
        if task.is_final() {
            return Vec::new();
        }
        let mut shared: BTreeMap<TaskId, Vec<String>> = BTreeMap::new();
        for file in changed_files(task) {
            let others = self.writers.get(&file).into_iter().flatten();
            for other in others.filter(|other| !self.are_related(task, other)).take(SHOWN) {
                let files = shared.entry(other.id).or_default();
                if files.len() < SHOWN {
                    files.push(file.1.to_owned());
                }
            }
        }
        shared.into_iter().take(SHOWN).map(|(task, files)| Overlap { task, files }).collect()
    }

    /// Attempts at one fork, a parent and its child, and the tasks of one stack are meant to touch
    /// the same files.
    fn are_related(&self, a: &Task, b: &Task) -> bool {
        let family = |task: &Task| match task.spec.parent {
            Some(parent) if task.spec.origin == TaskOrigin::Attempt => parent,
            _ => task.id,
        };
        let builds_on = |upper: &Task, lower: &Task| {
            let below = |id: &TaskId| self.world.tasks.if_loaded(*id)?.spec.stack_on;
            std::iter::successors(upper.spec.stack_on, below).any(|id| id == lower.id)
                || self.world.ancestors(upper).any(|ancestor| ancestor.id == lower.id)
        };
        family(a) == family(b) || builds_on(a, b) || builds_on(b, a)
    }
}
