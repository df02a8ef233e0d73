//! Which unfinished tasks change the same files.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use inspan_core::{Origin, Task, TaskId, World};
use inspan_protocol::view::Overlap;

/// So many of each are enough for a warning.
const SHOWN: usize = 20;

pub(crate) struct Overlaps<'a> {
    world: &'a World,
    /// The tasks whose commits change each file of each repository.
    writers: HashMap<(&'a Path, &'a str), Vec<&'a Task>>,
}

fn files(task: &Task) -> impl Iterator<Item = (&Path, &str)> {
    let trees = task.order.repos.iter().zip(task.trees()).filter(|_| !task.is_final());
    trees.flat_map(|(repo, tree)| {
        tree.files.iter().map(|file| (repo.git_dir.as_path(), file.as_str()))
    })
}

impl<'a> Overlaps<'a> {
    pub(crate) fn of(world: &'a World) -> Self {
        let mut writers: HashMap<_, Vec<&Task>> = HashMap::new();
        for task in world.tasks.values() {
            files(task).for_each(|file| writers.entry(file).or_default().push(task));
        }
        Self { world, writers }
    }

    pub(crate) fn with(&self, task: &Task) -> Vec<Overlap> {
        let mut shared: BTreeMap<TaskId, Vec<String>> = BTreeMap::new();
        for file in files(task) {
            let others = self.writers.get(&file).into_iter().flatten();
            for other in others.filter(|other| !self.are_kin(task, other)).take(SHOWN) {
                let files = shared.entry(other.id).or_default();
                files.extend((files.len() < SHOWN).then(|| file.1.to_owned()));
            }
        }
        shared.into_iter().take(SHOWN).map(|(task, files)| Overlap { task, files }).collect()
    }

    /// Attempts at one fork, a parent and its child, and tasks of one stack are meant to touch the same files.
    fn are_kin(&self, a: &Task, b: &Task) -> bool {
        let family = |task: &Task| {
            task.order.parent.filter(|_| task.order.origin == Origin::Attempt).unwrap_or(task.id)
        };
        let stands_on = |upper: &Task, lower: &Task| {
            let below = |id: &TaskId| self.world.tasks.get(id)?.order.stack_on;
            std::iter::successors(upper.order.stack_on, below).any(|id| id == lower.id)
                || self.world.ancestors(upper).any(|it| it.id == lower.id)
        };
        family(a) == family(b) || stands_on(a, b) || stands_on(b, a)
    }
}
