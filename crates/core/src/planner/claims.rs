//! Who holds the things that tasks compete for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::{Activity, Cause, Cut, Job, Phase, Task, TaskId, Work, World};

#[derive(Default)]
pub(super) struct Claims {
    /// On this machine.
    local: Load,
    pools: BTreeMap<String, Load>,
    /// The slots that each agent has.
    pub(super) agents: BTreeMap<String, usize>,
    /// The task that asks about the daily budget.
    pub(super) daily_ask: Option<TaskId>,
    pub(super) ports: BTreeSet<u16>,
    /// The tasks that are installing dependencies from nothing.
    pub(super) installers: BTreeSet<TaskId>,
    lanes: BTreeMap<Lane, TaskId>,
    /// For each pool, and each agent that cannot work there now, the task that found this out.
    holds: BTreeMap<(Option<String>, String), TaskId>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    /// Agents at work, and workspaces being made for one.
    pub(super) slots: usize,
    /// The same, with the agents that wait at an ask.
    pub(super) live: usize,
    /// Those of them that are being stopped to make room.
    pub(super) leaving: usize,
    pub(super) checks: usize,
}

/// A base branch: its repository's git directory, and its name.
type Lane = (PathBuf, String);

impl Claims {
    pub(super) fn of(world: &World) -> Self {
        let mut claims = Self::default();
        world.tasks.values().for_each(|task| claims.add(task));
        claims
    }

    pub(super) fn replace(&mut self, before: &Task, after: &Task) {
        let Load { slots, live, leaving, checks } = counted(before);
        let load = self.load_mut(before);
        (load.slots, load.live, load.checks) =
            (load.slots - slots, load.live - live, load.checks - checks);
        load.leaving -= leaving;
        *self.agents.entry(before.agent().to_owned()).or_default() -= slots;
        if before.has_lane {
            self.lanes.retain(|_, holder| *holder != before.id);
        }
        self.installers.remove(&before.id);
        self.add(after);
    }

    fn add(&mut self, task: &Task) {
        let Load { slots, live, leaving, checks } = counted(task);
        let load = self.load_mut(task);
        (load.slots, load.live, load.checks) =
            (load.slots + slots, load.live + live, load.checks + checks);
        load.leaving += leaving;
        *self.agents.entry(task.agent().to_owned()).or_default() += slots;
        for ask in &task.asks {
            match ask.cause {
                Cause::AgentUnavailable => {
                    self.holds
                        .insert((task.settings.pool.clone(), task.agent().to_owned()), task.id);
                }
                Cause::OverDailyBudget => self.daily_ask = Some(task.id),
                _ => {}
            }
        }
        self.installers.extend(task.is_first_to_install().then_some(task.id));
        self.ports.extend(task.workspace.as_ref().map(|workspace| workspace.port));
        if task.has_lane {
            self.lanes.extend(lanes(task).map(|lane| (lane, task.id)));
        }
    }

    /// The task that is landing on one of this task's bases.
    pub(super) fn lane_holder(&self, task: &Task) -> Option<TaskId> {
        lanes(task).find_map(|lane| self.lanes.get(&lane).copied())
    }

    /// The task that has found out that this one's agent cannot work.
    pub(super) fn agent_held_by(&self, task: &Task) -> Option<TaskId> {
        self.holds.get(&(task.settings.pool.clone(), task.agent().to_owned())).copied()
    }

    /// Of the place where a task runs.
    pub(super) fn load(&self, task: &Task) -> Load {
        task.pool().map_or(self.local, |pool| self.pools.get(pool).copied().unwrap_or_default())
    }

    fn load_mut(&mut self, task: &Task) -> &mut Load {
        match task.pool() {
            Some(pool) => self.pools.entry(pool.to_owned()).or_default(),
            None => &mut self.local,
        }
    }

    pub(super) fn any_agent_lives(&self) -> bool {
        self.pools.values().chain([&self.local]).any(|load| load.live > 0)
    }
}

fn lanes(task: &Task) -> impl Iterator<Item = Lane> {
    task.order.repos.iter().map(|repo| (repo.git_dir.clone(), repo.base.clone()))
}

/// The slots, live processes and check slots that a task holds.
fn counted(task: &Task) -> Load {
    let nothing = Load::default();
    let agent = Load { slots: 1, live: 1, ..nothing };
    let check = Load { checks: 1, ..nothing };
    match &task.activity {
        // A person does not queue.
        Activity::Job { .. } if task.in_hand => nothing,
        Activity::Run(run) if run.turn().is_some_and(|turn| turn.by_person) => nothing,
        Activity::Job { job: Job::Resolve { .. } | Job::Make | Job::Compose { .. }, .. } => agent,
        Activity::Job {
            job: Job::CopySnapshot | Job::RemoveCopy | Job::TakeSnapshot | Job::RecordSetup,
            ..
        } => agent,
        Activity::Job { job: Job::Visit, .. } => check,
        Activity::Run(run) => match run.work {
            Work::Turn(_) if run.stop == Some(Cut::Asking) => {
                Load { slots: 0, leaving: 1, ..agent }
            }
            Work::Turn(_) if task.asks.iter().any(|ask| ask.cause.request().is_some()) => {
                Load { slots: 0, ..agent }
            }
            Work::Turn(_) => agent,
            Work::Setup(_) if task.phase() == Some(Phase::Ready) => check,
            Work::Setup(_) if !task.is_final() && !task.in_hand => agent,
            Work::Check(_) => check,
            Work::Setup(_) | Work::Teardown(_) => nothing,
        },
        Activity::Job { .. } | Activity::Idle => nothing,
    }
}
