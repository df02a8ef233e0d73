//! Who holds the things that tasks compete for: slots, ports and merge locks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::ask::AskCause;
use crate::id::TaskId;
use crate::job::Job;
use crate::run::{Interruption, RunKind};
use crate::task::{Activity, Task};
use crate::workspace::WorkspacePhase;
use crate::world::World;

#[derive(Default)]
pub(crate) struct ResourceClaims {
    /// On this machine.
    local: SlotUsage,
    pools: BTreeMap<String, SlotUsage>,
    /// The slots in use by each agent.
    pub(crate) agents: BTreeMap<String, usize>,
    /// The task that asks about the daily budget.
    pub(crate) daily_ask: Option<TaskId>,
    pub(crate) ports: BTreeSet<u16>,
    /// The tasks that are installing dependencies from scratch.
    pub(crate) installers: BTreeSet<TaskId>,
    merge_locks: BTreeMap<BaseBranch, TaskId>,
    /// The check directories in use, each by the git directory of its first repository.
    check_directories: BTreeSet<(PathBuf, u32)>,
    /// For each pool, and each agent that cannot work there, the task that asks about that.
    unavailable: BTreeMap<(Option<String>, String), TaskId>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct SlotUsage {
    /// Agents at work, and workspaces being made for one.
    pub(crate) slots: usize,
    /// `slots`, plus the agents that wait at an ask.
    pub(crate) live: usize,
    /// The live agents that are being stopped to make room.
    pub(crate) stopping: usize,
    pub(crate) checks: usize,
}

/// A repository's git directory, and the name of a branch in it.
type BaseBranch = (PathBuf, String);

impl ResourceClaims {
    pub(crate) fn of(world: &World) -> Self {
        let mut claims = Self::default();
        for task in world.tasks.outside_backlog() {
            claims.add(task);
        }
        claims
    }

    pub(crate) fn replace(&mut self, before: &Task, after: &Task) {
        let held = SlotUsage::of(before);
        let load = self.load_mut(before);
        load.slots -= held.slots;
        load.live -= held.live;
        load.stopping -= held.stopping;
        load.checks -= held.checks;
        *self.agents.entry(before.agent().to_owned()).or_default() -= held.slots;
        if before.queue.has_lock() {
            self.merge_locks.retain(|_, holder| *holder != before.id);
        }
        if let Some(check) = &before.check {
            self.check_directories.remove(&check_directory(before, check.directory));
        }
        self.installers.remove(&before.id);
        self.add(after);
    }

    fn add(&mut self, task: &Task) {
        let held = SlotUsage::of(task);
        let load = self.load_mut(task);
        load.slots += held.slots;
        load.live += held.live;
        load.stopping += held.stopping;
        load.checks += held.checks;
        *self.agents.entry(task.agent().to_owned()).or_default() += held.slots;
        if task.asks_about(&AskCause::AgentUnavailable) {
            self.unavailable.insert(pool_and_agent(task), task.id);
        }
        if task.asks_about(&AskCause::OverDailyBudget) {
            self.daily_ask = Some(task.id);
        }
        if task.is_first_to_install() {
            self.installers.insert(task.id);
        }
        if let Some(check) = &task.check {
            self.check_directories.insert(check_directory(task, check.directory));
        }
        self.ports.extend(task.workspace.as_ref().map(|workspace| workspace.port));
        if task.queue.has_lock() {
            self.merge_locks.extend(base_branches(task).map(|base| (base, task.id)));
        }
    }

    /// The task that is landing on one of this task's bases.
    pub(crate) fn merge_lock_holder(&self, task: &Task) -> Option<TaskId> {
        base_branches(task).find_map(|base| self.merge_locks.get(&base).copied())
    }

    /// The lowest free number, so that the same few directories stay warm.
    pub(crate) fn free_check_directory(&self, task: &Task) -> u32 {
        let is_free =
            |number: &u32| !self.check_directories.contains(&check_directory(task, *number));
        (0..u32::MAX).find(is_free).unwrap_or_default()
    }

    /// The task that has found that this task's agent cannot work.
    pub(crate) fn agent_reported_by(&self, task: &Task) -> Option<TaskId> {
        self.unavailable.get(&pool_and_agent(task)).copied()
    }

    /// The load of the machine or pool where a task runs.
    pub(crate) fn load(&self, task: &Task) -> SlotUsage {
        task.pool().map_or(self.local, |pool| self.pools.get(pool).copied().unwrap_or_default())
    }

    fn load_mut(&mut self, task: &Task) -> &mut SlotUsage {
        match task.pool() {
            Some(pool) => self.pools.entry(pool.to_owned()).or_default(),
            None => &mut self.local,
        }
    }

    /// Whether a task that waits to start sees no difference between the two.
    pub(crate) fn allow_same_starts(&self, other: &Self) -> bool {
        let agents = |load: &SlotUsage| (load.slots, load.live);
        agents(&self.local) == agents(&other.local)
            && self.pools.keys().eq(other.pools.keys())
            && self.pools.values().map(agents).eq(other.pools.values().map(agents))
            && self.agents == other.agents
            && self.daily_ask == other.daily_ask
            && self.installers == other.installers
            && self.unavailable == other.unavailable
    }

    pub(crate) fn has_live_agent(&self) -> bool {
        self.pools.values().chain([&self.local]).any(|load| load.live > 0)
    }
}

impl SlotUsage {
    /// What one task holds.
    fn of(task: &Task) -> Self {
        let nothing = Self::default();
        let agent = Self { slots: 1, live: 1, ..nothing };
        let check = Self { checks: 1, ..nothing };
        match &task.activity {
            _ if task.check.is_some() => check,
            // A person does not queue for a slot.
            Activity::Job { .. } if task.is_taken_over() => nothing,
            Activity::Run(run) if run.turn().is_some_and(|turn| turn.by_person) => nothing,
            Activity::Job { job, .. } => match job {
                Job::Resolve { .. } | Job::Make | Job::Compose { .. } => agent,
                Job::CopySnapshot | Job::RemoveCopy | Job::TakeSnapshot | Job::RecordSetup => agent,
                _ => nothing,
            },
            Activity::Run(run) => match run.work {
                RunKind::Turn(_) if run.stop == Some(Interruption::Asking) => {
                    Self { slots: 0, stopping: 1, ..agent }
                }
                RunKind::Turn(_) if task.asks.iter().any(|ask| ask.cause.request().is_some()) => {
                    Self { slots: 0, ..agent }
                }
                RunKind::Turn(_) => agent,
                RunKind::Setup(_) if task.phase() == Some(WorkspacePhase::Ready) => check,
                RunKind::Setup(_) if !task.is_final() && !task.is_taken_over() => agent,
                RunKind::Check(_) => check,
                RunKind::Setup(_) | RunKind::Teardown(_) => nothing,
            },
            Activity::Idle => nothing,
        }
    }
}

fn base_branches(task: &Task) -> impl Iterator<Item = BaseBranch> {
    task.spec.repos.iter().map(|repo| (repo.git_dir.clone(), repo.base.clone()))
}

fn check_directory(task: &Task, number: u32) -> (PathBuf, u32) {
    (task.spec.repos.first().map(|repo| repo.git_dir.clone()).unwrap_or_default(), number)
}

fn pool_and_agent(task: &Task) -> (Option<String>, String) {
    (task.settings.pool.clone(), task.agent().to_owned())
}
