//! The limits and agent profiles that apply to all tasks.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;

use crate::agent::{Agent, Mode};
use crate::delegation::DelegationLimits;
use crate::task::Task;

/// The part of the user's config that applies to all tasks at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub slots: usize,
    pub max_live: usize,
    pub check_slots: usize,
    pub max_mode: Mode,
    pub retry_delay: Duration,
    pub stall_after: Duration,
    pub auto_clean: bool,
    pub keep_awake: bool,
    pub delegation: DelegationLimits,
    /// In millionths of a dollar.
    pub daily_budget: Option<u64>,
    /// The percentage of each quota window that is kept for the user's own work.
    pub quota_reserve: u8,
    /// Where days begin and end.
    pub time_zone: TimeZone,
    pub agents: BTreeMap<String, Agent>,
    /// The slots of each pool.
    pub pools: BTreeMap<String, usize>,
    /// The patterns of `allow` and the hosts of `sandbox_hosts`, each for one repository or for all.
    pub rules: Vec<(Option<PathBuf>, String)>,
}

/// The agent that takes a turn at a task's current step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StepAgent {
    pub(crate) name: String,
    pub(crate) model: Option<String>,
    /// Before `max_mode` is applied.
    pub(crate) mode: Mode,
}

impl Policy {
    /// The default of `max_live`, for each slot. An agent that waits at an ask is live, but holds
    /// no slot.
    pub const LIVE_PER_SLOT: usize = 3;

    /// How many agents may work at once in a pool or on this machine, and how many may be alive.
    pub(crate) fn limits_in(&self, pool: Option<&str>) -> (usize, usize) {
        let Some(pool) = pool else { return (self.slots, self.max_live) };
        let slots = self.pools.get(pool).copied().unwrap_or(self.slots);
        (slots, Self::LIVE_PER_SLOT * slots)
    }

    /// The mode in which an agent works when `wanted` is asked for. `None` if it has none so narrow.
    pub fn mode_for(&self, agent: &str, wanted: Mode) -> Option<Mode> {
        self.agents.get(agent)?.mode_within(wanted.min(self.max_mode))
    }

    pub fn quota_reserve_of(&self, agent: &str) -> u8 {
        self.agents.get(agent).and_then(|agent| agent.quota_reserve).unwrap_or(self.quota_reserve)
    }

    /// Whether a run of this agent takes messages after it has started.
    pub(crate) fn can_steer(&self, agent: &str) -> bool {
        self.agents.get(agent).is_some_and(Agent::can_be_steered)
    }

    pub(crate) fn step_agent(&self, task: &Task) -> StepAgent {
        let name = task.step_agent_override().unwrap_or(&task.settings.agent);
        let profile = self.agents.get(name);
        let mut model = task.settings.model.as_ref();
        let mut mode = task.settings.mode;
        // The task's settings already include the profile of its own agent.
        if let Some(profile) = profile
            && name != task.settings.agent
        {
            model = profile.model.as_ref();
            mode = profile.mode.map_or(mode, |limit| limit.min(mode));
        }
        if let Some(assignment) = task.assignment() {
            model = assignment.model.as_ref().or(model);
            mode = assignment.mode.map_or(mode, |limit| limit.min(mode));
        }
        if !task.is_working() {
            mode = Mode::ReadOnly;
        }
        // If an agent has no read-only mode, its changes are found afterwards and reset.
        if let Some(narrowest) = profile.and_then(|profile| profile.modes().first())
            && !task.may_write()
        {
            mode = mode.max(*narrowest);
        }
        StepAgent { name: name.to_owned(), model: model.cloned(), mode }
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            slots: 4,
            max_live: 4 * Self::LIVE_PER_SLOT,
            check_slots: 2,
            max_mode: Mode::Auto,
            retry_delay: Duration::from_secs(5),
            stall_after: Duration::from_secs(15 * 60),
            auto_clean: true,
            keep_awake: true,
            delegation: DelegationLimits::default(),
            daily_budget: None,
            quota_reserve: 0,
            time_zone: TimeZone::UTC,
            agents: BTreeMap::new(),
            pools: BTreeMap::new(),
            rules: Vec::new(),
        }
    }
}
