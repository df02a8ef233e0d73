//! Whether an agent may start: money, usage limits and slots, and who stands in at a limit.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use crate::{Cause, StepKind, text};

impl View<'_> {
    pub(super) fn is_over_budget(&self) -> bool {
        self.task.budget_left(self.now).is_used_up()
    }

    pub(super) fn is_over_daily_budget(&self) -> bool {
        self.world.left_today(self.now) == Some(0)
    }

    /// Whether its own budget, its parent's or the day's is used up.
    pub(super) fn is_out_of_money(&self) -> bool {
        self.world.budget_left(self.task, self.now).is_used_up()
    }

    /// `None` if an agent may start for this task.
    pub(super) fn slot(&self) -> Option<Decision> {
        let (policy, agent) = (&self.world.policy, self.task.agent());
        if self.task.in_hand {
            return None;
        }
        if let Some(decision) = self.awaits_welcome() {
            return Some(decision);
        }
        if let Some(decision) = self.budget().or_else(|| self.limit()) {
            return Some(decision);
        }
        let own_slots = policy.agents.get(agent).and_then(|agent| agent.slots);
        if let Some(slots) = own_slots.filter(|slots| self.claims.agents.get(agent) >= Some(slots))
        {
            return Some(
                self.wait(&format!("It waits for a slot (the agent {agent} has {slots}).")),
            );
        }
        if let Some(other) = self.claims.agent_held_by(self.task) {
            let reason = format!("The agent {agent} cannot work for now; task {other} says why.");
            return Some(self.wait_for(other, &reason));
        }
        let load = self.claims.load(self.task);
        if let Some(pool) = self.task.pool() {
            let (slots, max_live) = policy.limits_in(Some(pool));
            let reason = format!("It waits for a slot (the pool {pool} has {slots}).");
            return (load.slots >= slots || load.live >= max_live).then(|| self.wait(&reason));
        }
        if load.slots >= policy.slots {
            return Some(self.wait(&format!("It waits for a slot (slots = {}).", policy.slots)));
        }
        (load.live >= policy.max_live).then(|| {
            let agents = text::count(policy.max_live, "agent");
            let reason =
                format!("It waits for a slot: max_live is {agents}, and some wait for you.");
            self.wait_with(&reason, "inspan inbox")
        })
    }

    /// `None` if there is money for another turn.
    fn budget(&self) -> Option<Decision> {
        let see_inbox = |reason: String| self.wait_with(&reason, "inspan inbox");
        if self.is_over_budget() {
            return Some(Decision::Act(Action::Ask(Cause::OverBudget)));
        }
        if !self.is_over_daily_budget() {
            let mut above = self.world.ancestors(self.task).filter(|_| self.is_out_of_money());
            let parent = above.find(|it| it.budget_left(self.now).is_used_up())?.id;
            return Some(see_inbox(format!(
                "It spends from the budget of task {parent}, which is used up."
            )));
        }
        Some(match self.claims.daily_ask {
            // The ask is for a task that is being stopped.
            None if self.claims.any_agent_lives() => self.wait("The daily budget is used up."),
            None => Decision::Act(Action::Ask(Cause::OverDailyBudget)),
            Some(other) => {
                see_inbox(format!("The daily budget is used up; task {other} asks about it."))
            }
        })
    }

    /// `None` unless its agent is at a usage limit.
    fn limit(&self) -> Option<Decision> {
        let policy = &self.world.policy;
        let until = self.world.limit_of(self.task.agent(), self.now)?;
        let cast = self.task.cast(policy);
        let next = |agent: &&String| policy.agents.get(*agent)?.fallback.as_ref();
        // Fallbacks may form a ring.
        let mut fallbacks =
            std::iter::successors(Some(&cast.agent), next).take(policy.agents.len());
        let is_fit = |agent: &&String| {
            self.world.limit_of(agent, self.now).is_none()
                && policy.mode_for(agent, cast.mode).is_some()
                && policy.agents[*agent].can_be_held_to(self.task.settings.budget)
                && (self.task.is_working() || policy.agents[*agent].can_be_consulted())
        };
        if let Some(agent) = fallbacks.find(is_fit) {
            return Some(Decision::Act(Action::MoveTo(agent.clone())));
        }
        let time = policy.time_zone.to_datetime(until).strftime("%F %H:%M");
        let reason =
            format!("The agent {} met a usage limit; it tries again at {time}.", cast.agent);
        Some(self.wait_with(&reason, format!("inspan retry {}", self.task.id)))
    }
}

impl Editor<'_> {
    /// The task keeps its mode, unless the other agent's profile has a narrower one.
    pub(super) fn fall_back(&mut self, agent: String) {
        let Some(other) = self.world.policy.agents.get(&agent).cloned() else { return };
        let limited = self.task.agent().to_owned();
        self.note(format!("The agent {limited} is at a usage limit, so {agent} takes over."));
        if self.task.guest().is_some() {
            return self.replace_guest(agent);
        }
        self.change_agent();
        let (settings, order) =
            (Arc::make_mut(&mut self.task.settings), Arc::make_mut(&mut self.task.order));
        settings.mode = other.mode.map_or(settings.mode, |mode| mode.min(settings.mode));
        settings.mode = other.mode_within(settings.mode).unwrap_or(settings.mode);
        (order.flags.agent, order.flags.model, order.flags.mode) =
            (Some(agent.clone()), None, Some(settings.mode));
        (settings.agent, settings.model) = (agent, other.model);
    }

    /// For this step alone.
    fn replace_guest(&mut self, agent: String) {
        let (is_forking, flow) = (self.task.is_forking(), Arc::make_mut(&mut self.task.flow));
        let assignment = match &mut flow.steps[self.task.step].kind {
            StepKind::Fork { judge, .. } if is_forking => judge.get_or_insert_default(),
            StepKind::Work { assignment, .. }
            | StepKind::Review { assignment }
            | StepKind::Choose { assignment, .. }
            | StepKind::Fork { assignment, .. } => assignment,
            StepKind::Check { .. } | StepKind::Approve | StepKind::Land => return,
        };
        (assignment.agent, assignment.model) = (Some(agent), None);
    }
}
