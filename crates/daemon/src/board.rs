//! The tasks and asks of the board: a bounded number of them, however many there are.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use inspan_core::{Order, Refusal, Task, TaskId, World};
use inspan_protocol::board::{Board, BoardQuery, BoardRow, Group, Section};
use inspan_store::Reader;

use crate::overlaps::Overlaps;
use crate::state::Daemon;
use crate::views;

const LARGEST_LIMIT: usize = 12_800;
/// Of the finished tasks, when nobody has asked for them.
const RECENT: usize = 10;

pub(crate) fn open_asks(world: &World) -> usize {
    world.tasks.values().map(|task| task.asks.len()).sum()
}

fn section(task: &Task) -> Section {
    Section::of(task.status.state, task.workspace.is_some())
}

fn matches(word: &str, id: TaskId, order: &Order) -> bool {
    let repos = order.repos.iter().filter_map(|repo| repo.path.file_name()?.to_str());
    let texts = [&order.title, &order.prompt].into_iter().chain(&order.labels).map(String::as_str);
    word.parse() == Ok(id)
        || !word.starts_with('#') && texts.chain(repos).any(|it| it.to_lowercase().contains(word))
}

/// The tasks that a query asks for.
struct Found {
    tasks: BTreeMap<TaskId, Arc<Task>>,
    /// Whether more finished ones would match.
    has_older: bool,
}

/// By section, with each task's children under it.
fn grouped(world: &World, Found { tasks, has_older }: &Found, limit: usize) -> Vec<Group> {
    let mut children: BTreeMap<TaskId, Vec<&Task>> = BTreeMap::new();
    let mut sections: BTreeMap<Section, Vec<&Task>> = BTreeMap::new();
    for task in tasks.values() {
        match task.order.parent.filter(|parent| tasks.contains_key(parent)) {
            Some(parent) => children.entry(parent).or_default().push(task),
            None => sections.entry(section(task)).or_default().push(task),
        }
    }
    let overlaps = Overlaps::of(world);
    let group = |(section, mut roots): (Section, Vec<&Task>)| {
        match section {
            Section::Done | Section::Cancelled => roots.sort_by_key(|it| Reverse(it.status_since)),
            _ => roots.sort_by_key(|task| (Reverse(task.order.priority), task.id)),
        }
        let has_more = roots.len() > limit || section >= Section::Done && *has_older;
        let mut ahead: Vec<(&Task, usize)> =
            roots.into_iter().take(limit).rev().map(|it| (it, 0)).collect();
        let mut rows = Vec::new();
        while let Some((task, depth)) = ahead.pop() {
            rows.push(BoardRow { task: views::row(task, &overlaps), depth });
            ahead.extend(
                children.get(&task.id).into_iter().flatten().rev().map(|it| (*it, depth + 1)),
            );
        }
        Group { section, tasks: rows, has_more }
    };

    sections.into_iter().map(group).collect()
}

impl Daemon {
    pub(crate) fn board(&self, query: &BoardQuery) -> Result<Board, Refusal> {
        let world = self.world();
        let limit = query.limit.unwrap_or(BoardQuery::USUAL_LIMIT).min(LARGEST_LIMIT);
        let mut counts = BTreeMap::new();
        for task in world.tasks.values().filter(|task| !task.is_final()) {
            *counts.entry(section(task)).or_default() += 1;
        }
        Ok(Board {
            open_asks: open_asks(&world),
            asks: views::inbox(&world).take(limit).collect(),
            groups: grouped(&world, &self.search(&world, query, limit)?, limit),
            counts,
            trouble: self.store_error().or(self.config.read().1.map(Refusal::from)),
        })
    }

    fn search(&self, world: &World, query: &BoardQuery, limit: usize) -> Result<Found, Refusal> {
        let words: Vec<String> = query.search.split_whitespace().map(str::to_lowercase).collect();
        let is_wanted = |task: &Task| {
            let is_found = |word: &String| {
                task.agent().eq_ignore_ascii_case(word) || matches(word, task.id, &task.order)
            };
            query.section.is_none_or(|wanted| wanted == section(task)) && words.iter().all(is_found)
        };
        // An order is quicker to read than its task, but does not say which agent that had.
        let config = self.config.in_force();
        let is_agent = |word: &str| config.agents.keys().any(|it| it.eq_ignore_ascii_case(word));
        let may_match =
            |id, order: &Order| words.iter().all(|it| is_agent(it) || matches(it, id, order));
        let is_glance = query.section.is_none() && words.is_empty();

        let known =
            world.tasks.values().filter(|task| !task.is_settled() || world.parent(task).is_some());
        let found = known.filter(|task| is_wanted(task));
        let mut tasks: BTreeMap<TaskId, Arc<Task>> =
            found.map(|it| (it.id, Arc::clone(it))).collect();
        let most = if is_glance { RECENT } else { limit };
        let mut has_older = false;
        if query.section.is_none_or(|wanted| wanted >= Section::Done) {
            let reader = Reader::open(&self.home.database())?;
            let settled = reader.newest_settled(most + 1, may_match, is_wanted)?;
            has_older = settled.len() > most;
            for task in settled.into_iter().take(most) {
                tasks.entry(task.id).or_insert_with(|| Arc::new(task));
            }
        }

        Ok(Found { tasks, has_older })
    }
}
