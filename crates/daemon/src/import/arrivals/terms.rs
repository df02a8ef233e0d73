//! The agent, the mode and the other settings that an entry is given.

use std::sync::Arc;

use inspan_config::Section;
use inspan_core::{
    Budget, Flags, Flow, Landing, Order, Origin, Refusal, Settings, Source, UNKNOWN_AGENT,
};
use inspan_import::Entry;

use super::Porter;

/// Its settings serve a task whose own agent has no profile, until that is given one.
const STAND_IN: &str = "claude";

pub(super) type Terms = (Settings, Arc<Flow>);

impl Porter<'_> {
    /// No import raises a mode above the ceiling, or lands without an approval.
    pub(super) fn flags(&mut self, entry: &Entry, sources: &[Source]) -> Flags {
        let (config, path) = (Arc::clone(&self.config), self.environment.get("PATH"));
        let usual = || config.usual_agent(path).is_err().then(|| UNKNOWN_AGENT.to_owned());
        let name = entry.agent.clone().or_else(usual);
        let agent = name.as_ref().and_then(|name| config.policy.agents.get(name));
        if let Some(name) = entry.agent.as_ref().filter(|_| agent.is_none()) {
            self.warn_of(
                entry,
                format!("its agent, {name}, has no profile; it asks for one when resumed"),
            );
        }
        let ceiling = config.policy.max_mode;
        if let Some(mode) = entry.mode.filter(|mode| *mode > ceiling) {
            self.warn_of(entry, format!("its mode, {mode}, is lowered to the ceiling, {ceiling}"));
        }
        let mode = entry.mode.map(|mode| mode.min(ceiling));
        let is_remote = sources.first().is_some_and(|source| source.remote.is_some());
        let by_pull = sources.first().is_some_and(|source| {
            config.layers(&source.path, Section::default()).land() == Some(Landing::Pr)
        });
        let counts_cost = agent.is_some_and(|agent| agent.reports_cost());
        Flags {
            // A model's name means nothing to the agent that takes another's place.
            model: entry.model.clone().filter(|_| agent.is_some()),
            mode: mode.and_then(|mode| agent.map_or(Some(mode), |it| it.mode_within(mode))),
            auto_land: Some(false),
            land: is_remote.then_some(Landing::Pr).or(by_pull.then_some(Landing::Squash)),
            budget: Budget {
                micro_usd: entry.micro_usd.filter(|_| counts_cost),
                ..Budget::default()
            },
            agent: name,
            ..Flags::default()
        }
    }

    pub(super) fn terms(&mut self, order: &Order) -> Result<Terms, Refusal> {
        let Order { repos, mut flags, origin, .. } = order.clone();
        let lacking = flags.agent.take_if(|name| self.config.profile(name).is_err());
        flags.agent = flags.agent.or(lacking.as_ref().map(|_| STAND_IN.to_owned()));
        let (model, budget) = (flags.model.take(), std::mem::take(&mut flags.budget));
        let gist = Order { repos, flags, origin, ..Order::default() };
        let known = self.terms.iter().find(|(other, _)| *other == gist).map(|(_, it)| it.clone());
        let (mut settings, flow) = match known {
            Some(terms) => terms,
            None => {
                let terms = self.resolve(&gist)?;
                self.terms.push((gist, terms.clone()));
                terms
            }
        };
        settings.model = model.or(settings.model).filter(|_| lacking.is_none());
        settings.agent = lacking.unwrap_or(settings.agent);
        settings.budget = budget.or(settings.budget);
        Ok((settings, flow))
    }

    fn resolve(&self, order: &Order) -> Result<Terms, Refusal> {
        let repos = order.repos.iter().map(|source| self.repos.readable(source)).collect();
        let readable = Order { repos, ..order.clone() };
        match self.daemon.resolve(&self.config, &readable, None, &self.environment) {
            Ok(mut resolved) => {
                // The repository's own file may ask for a pull request, which needs a remote's base.
                if resolved.settings.land == Landing::Pr && order.flags.land.is_none() {
                    resolved.settings.land = Landing::Squash;
                }
                Ok((resolved.settings, resolved.flow))
            }
            // A task that has not started reads its repositories again when it does.
            Err(_) if order.origin == Origin::Prompt => {
                self.daemon.resolve_without_bases(&self.config, order, &self.environment)
            }
            Err(refusal) => Err(refusal),
        }
    }
}
