//! How much more the agents can take on.

use std::collections::BTreeSet;
use std::sync::Arc;

use inspan_config::Profile;
use inspan_core::{Cause, State, Task, to_dollars};
use inspan_protocol::board::{AgentView, Capacity};
use jiff::Timestamp;

use crate::state::Daemon;

impl Daemon {
    /// The agents that are installed or in use, and what limits them.
    pub(crate) fn capacity(&self) -> Capacity {
        let (world, config, now) = (self.world(), self.config.in_force(), Timestamp::now());
        let open = || world.tasks.values().filter(|task| !task.is_final());
        let in_use: BTreeSet<&str> = open().map(|task| task.agent()).collect();
        let view = |(name, profile): (&String, &Profile)| {
            let own = || open().filter(|task| task.agent() == name);
            let is_at_work = |task: &&Arc<Task>| {
                task.status.state == State::Running
                    && task.run().is_some_and(|run| run.turn().is_some())
            };
            let asks =
                |task: &&Arc<Task>| task.asks.iter().any(|it| it.cause == Cause::AgentUnavailable);
            AgentView {
                name: name.clone(),
                kind: profile.agent.kind,
                installed: profile.is_installed(self.environment.get("PATH")),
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
