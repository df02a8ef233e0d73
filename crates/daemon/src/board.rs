//! The tasks and asks of the board: a bounded number of them, however many there are.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use inspan_core::{Order, Refusal, State, Task, TaskId, World, to_dollars};
use inspan_protocol::board::{AgentView, Board, BoardQuery, BoardRow, Capacity, Group, Section};
use inspan_store::Reader;
use inspan_sys::files;
use jiff::Timestamp;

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
        let mut asks: Vec<_> =
            world.tasks.values().flat_map(|it| it.asks.iter().map(move |ask| (it, ask))).collect();
        asks.sort_by_key(|(_, ask)| ask.id);
        let mut counts = BTreeMap::new();
        for task in world.tasks.values().filter(|task| !task.is_final()) {
            *counts.entry(section(task)).or_default() += 1;
        }
        Ok(Board {
            open_asks: asks.len(),
            asks: asks.into_iter().take(limit).map(|(task, ask)| views::ask(task, ask)).collect(),
            groups: grouped(&world, &self.search(&world, query, limit)?, limit),
            counts,
            trouble: self.engine.trouble().or(self.config.read().1.map(Refusal::from)),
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
            let mut settled = reader.newest_settled(most + 1, may_match, is_wanted)?;
            has_older = settled.drain(most.min(settled.len())..).count() > 0;
            for task in settled {
                tasks.entry(task.id).or_insert_with(|| Arc::new(task));
            }
        }

        Ok(Found { tasks, has_older })
    }

    /// The agents that are installed or in use, and what limits them.
    pub(crate) fn capacity(&self) -> Capacity {
        let (world, config, now) = (self.world(), self.config.in_force(), Timestamp::now());
        let open = || world.tasks.values().filter(|task| !task.is_final());
        let in_use: BTreeSet<&str> = open().map(|task| task.agent()).collect();
        let view = |(name, profile): (&String, &inspan_config::Profile)| {
            let own = || open().filter(|task| task.agent() == name);
            let is_at_work = |task: &&Arc<Task>| {
                task.status.state == State::Running
                    && task.run().is_some_and(|run| run.turn().is_some())
            };
            let asks = |task: &&Arc<Task>| {
                task.asks.iter().any(|it| it.cause == inspan_core::Cause::AgentUnavailable)
            };
            AgentView {
                name: name.clone(),
                kind: profile.agent.kind,
                installed: files::find_program(&profile.command[0], self.environment.get("PATH"))
                    .is_some(),
                at_work: own().filter(is_at_work).count(),
                slots: profile.agent.slots,
                limited_until: world.limit_of(name, now),
                fallback: profile.agent.fallback.clone(),
                held_by: own().find(asks).map(|task| task.id),
            }
        };
        let agents = config.agents.iter().map(view);
        Capacity {
            // A worker may have what this machine lacks.
            agents: agents
                .filter(|it| {
                    it.installed || !config.pools.is_empty() || in_use.contains(it.name.as_str())
                })
                .collect(),
            slots: world.policy.slots,
            daily_budget_usd: world.policy.daily_budget.map(to_dollars),
            spent_today_usd: to_dollars(world.spent_today(now)),
        }
    }
}
