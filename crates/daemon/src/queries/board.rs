//! The board: a bounded number of tasks and asks, however many there are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use inspan_core::spec::TaskSpec;
use inspan_core::{Task, TaskId, UserError, World};
use inspan_protocol::board::{Board, BoardGroup, BoardQuery, BoardRow, Section};
use jiff::Timestamp;

use super::overlapping_changes::OverlappingChanges;
use super::{Queries, tasks};
use crate::last_visit::UserActivity;

const LARGEST_LIMIT: usize = 12_800;
/// How many finished tasks are shown when the query does not ask for them.
const RECENT: usize = 10;

pub(crate) fn open_asks(world: &World) -> usize {
    world.tasks.outside_backlog().map(|task| task.asks.len()).sum()
}

fn section(task: &Task) -> Section {
    Section::of(task.status.state, task.workspace.is_some())
}

fn matches(word: &str, id: TaskId, spec: &TaskSpec) -> bool {
    let repos = spec.repos.iter().filter_map(|repo| repo.path.file_name()?.to_str());
    let texts = [&spec.title, &spec.prompt].into_iter().chain(&spec.labels).map(String::as_str);
    word.parse() == Ok(id)
        || !word.starts_with('#')
            && texts.chain(repos).any(|text| text.to_lowercase().contains(word))
}

fn words(query: &BoardQuery) -> Vec<String> {
    query.search.split_whitespace().map(str::to_lowercase).collect()
}

fn has_words(task: &Task, words: &[String]) -> bool {
    let has = |word: &String| {
        task.agent().eq_ignore_ascii_case(word) || matches(word, task.id, &task.spec)
    };
    words.iter().all(has)
}

struct MatchingTasks {
    tasks: BTreeMap<TaskId, Arc<Task>>,
    /// Whether there are older finished tasks that match.
    has_older: bool,
}

/// Groups the tasks by section, with each task's children under it.
fn grouped(
    world: &World,
    MatchingTasks { tasks, has_older }: &MatchingTasks,
    limit: usize,
) -> Vec<BoardGroup> {
    let mut children: BTreeMap<TaskId, Vec<&Task>> = BTreeMap::new();
    let mut sections: BTreeMap<Section, Vec<&Task>> = BTreeMap::new();
    for task in tasks.values() {
        match task.spec.parent.filter(|parent| tasks.contains_key(parent)) {
            Some(parent) => children.entry(parent).or_default().push(task),
            None => sections.entry(section(task)).or_default().push(task),
        }
    }
    let overlaps = OverlappingChanges::of(world);
    let group = |(section, mut roots): (Section, Vec<&Task>)| {
        match section {
            Section::Done | Section::Cancelled => {
                roots.sort_by_key(|task| Reverse(task.status_since))
            }
            _ => roots.sort_by_key(|task| (Reverse(task.spec.priority), task.id)),
        }
        let has_more = roots.len() > limit || section >= Section::Done && *has_older;
        let mut stack: Vec<(&Task, usize)> =
            roots.into_iter().take(limit).rev().map(|task| (task, 0)).collect();
        let mut rows = Vec::new();
        while let Some((task, depth)) = stack.pop() {
            rows.push(BoardRow { task: tasks::row(task, &overlaps), depth });
            stack.extend(
                children.get(&task.id).into_iter().flatten().rev().map(|child| (*child, depth + 1)),
            );
        }
        BoardGroup { section, tasks: rows, has_more }
    };

    sections.into_iter().map(group).collect()
}

impl Queries {
    pub(crate) fn board(&self, query: &BoardQuery) -> Result<Board, UserError> {
        let world = self.world();
        let limit = query.limit.unwrap_or(BoardQuery::USUAL_LIMIT).min(LARGEST_LIMIT);
        let mut counts = BTreeMap::new();
        for task in world.tasks.loaded().filter(|task| !task.is_final()) {
            *counts.entry(section(task)).or_default() += 1;
        }
        Ok(Board {
            open_asks: open_asks(&world),
            asks: tasks::asks_of(&world, |task| has_words(task, &words(query)))
                .take(limit)
                .collect(),
            is_after_absence: UserActivity::read(self.files.home())
                .is_some_and(|presence| presence.is_away(Timestamp::now())),
            groups: grouped(&world, &self.search(&world, query, limit)?, limit),
            counts,
            problem: self.state.store_error().or(self.config.reload().error.map(UserError::from)),
        })
    }

    fn search(
        &self,
        world: &World,
        query: &BoardQuery,
        limit: usize,
    ) -> Result<MatchingTasks, UserError> {
        let words = words(query);
        let is_wanted = |task: &Task| {
            query.section.is_none_or(|wanted| wanted == section(task)) && has_words(task, &words)
        };
        // The store reads a spec faster than a whole task, but a spec does not name the agent used.
        let config = self.config.in_force();
        let is_agent =
            |word: &str| config.agents.keys().any(|name| name.eq_ignore_ascii_case(word));
        let may_match = |id, spec: &TaskSpec| {
            words.iter().all(|word| is_agent(word) || matches(word, id, spec))
        };
        let is_unfiltered = query.section.is_none() && words.is_empty();

        let known = world
            .tasks
            .loaded()
            .filter(|task| task.must_stay_loaded() || world.parent(task).is_some());
        let found = known.filter(|task| is_wanted(task));
        let mut tasks: BTreeMap<TaskId, Arc<Task>> =
            found.map(|task| (task.id, Arc::clone(task))).collect();
        let most = if is_unfiltered { RECENT } else { limit };
        let mut has_older = false;
        if query.section.is_none_or(|wanted| wanted >= Section::Done) {
            let reader = self.state.connect()?;
            let settled = reader.newest_settled(most + 1, may_match, is_wanted)?;
            has_older = settled.len() > most;
            for task in settled.into_iter().take(most) {
                tasks.entry(task.id).or_insert_with(|| Arc::new(task));
            }
        }

        Ok(MatchingTasks { tasks, has_older })
    }
}
