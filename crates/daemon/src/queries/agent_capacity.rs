//! How much more the agents can take on.

use std::collections::BTreeSet;
use std::sync::Arc;

use inspan_config::Profile;
use inspan_core::Task;
use inspan_core::ask::AskCause;
use inspan_core::budget::to_dollars;
use inspan_core::task::State;
use inspan_protocol::api::QuotaView;
use inspan_protocol::board::{AgentView, AgentsAndLimits};
use jiff::Timestamp;

use super::Queries;

impl Queries {
    pub(super) fn quotas(&self) -> Vec<QuotaView> {
        let world = self.world();
        let mut quotas = Vec::new();
        for agent in world.policy.agents.keys() {
            let reserve_percent = world.policy.quota_reserve_of(agent);
            let view = |window| QuotaView { agent: agent.clone(), window, reserve_percent };
            quotas.extend(world.quota_of(agent, Timestamp::now()).map(view));
        }
        quotas
    }

    /// The agents that are installed or in use, and what limits them.
    pub(crate) fn capacity(&self) -> AgentsAndLimits {
        let world = self.world();
        let config = self.config.in_force();
        let now = Timestamp::now();
        let open = || world.tasks.loaded().filter(|task| !task.is_final());
        let in_use: BTreeSet<&str> = open().map(|task| task.agent()).collect();
        let view = |(name, profile): (&String, &Profile)| {
            let own = || open().filter(|task| task.agent() == name);
            let is_running = |task: &&Arc<Task>| {
                task.status.state == State::Running
                    && task.run().is_some_and(|run| run.turn().is_some())
            };
            let is_blocked = |task: &&Arc<Task>| {
                task.asks.iter().any(|ask| ask.cause == AskCause::AgentUnavailable)
            };
            AgentView {
                name: name.clone(),
                kind: profile.agent.kind_name().to_owned(),
                installed: profile.is_installed(self.files.daemon_environment().get("PATH")),
                at_work: own().filter(is_running).count(),
                slots: profile.agent.slots,
                limited_until: world.limit_of(name, now),
                fallback: profile.agent.fallback.clone(),
                held_by: own().find(is_blocked).map(|task| task.id),
            }
        };
        // A worker may have an agent that this machine lacks.
        let is_shown = |agent: &AgentView| {
            agent.installed || !config.pools.is_empty() || in_use.contains(agent.name.as_str())
        };
        AgentsAndLimits {
            agents: config.agents.iter().map(view).filter(is_shown).collect(),
            slots: world.policy.slots,
            daily_budget_usd: world.policy.daily_budget.map(to_dollars),
            spent_today_usd: to_dollars(world.spent_today(now)),
        }
    }
}
