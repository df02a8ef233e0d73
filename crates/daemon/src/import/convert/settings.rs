//! The agent, the mode and the other settings that an entry is given.

use std::sync::Arc;

use inspan_config::TaskSettingsLayer;
use inspan_core::UserError;
use inspan_core::budget::Budget;
use inspan_core::flow::Flow;
use inspan_core::import::UNKNOWN_AGENT;
use inspan_core::landing::LandMethod;
use inspan_core::spec::{Flags, TaskOrigin, TaskRepo, TaskSettings, TaskSpec};
use inspan_import::ImportEntry;

use super::ImportConverter;
use crate::base_branch_config;

/// A task whose agent has no profile gets this agent's settings for the time being.
const FALLBACK_AGENT: &str = "claude";

pub(super) type SettingsAndFlow = (TaskSettings, Arc<Flow>);

impl ImportConverter<'_> {
    /// No import raises a mode above the ceiling, or lands without an approval.
    pub(super) fn flags(&mut self, entry: &ImportEntry, sources: &[TaskRepo]) -> Flags {
        let config = self.config;
        let path = self.environment.get("PATH");
        let usual = || config.usual_agent(path).is_err().then(|| UNKNOWN_AGENT.to_owned());
        let name = entry.agent.clone().or_else(usual);
        let agent = name.as_ref().and_then(|name| config.policy.agents.get(name));
        if let (Some(name), None) = (&entry.agent, agent) {
            self.warn_about(
                entry,
                format!("its agent, {name}, has no profile; it asks for one when resumed"),
            );
        }
        let ceiling = config.policy.max_mode;
        if let Some(mode) = entry.mode.filter(|mode| *mode > ceiling) {
            self.warn_about(
                entry,
                format!("its mode, {mode}, is lowered to the ceiling, {ceiling}"),
            );
        }
        let mode = entry.mode.map(|mode| mode.min(ceiling));
        let is_remote = sources.first().is_some_and(|source| source.remote.is_some());
        let by_pull = sources.first().is_some_and(|source| {
            config.layers(&source.path, TaskSettingsLayer::default()).land() == Some(LandMethod::Pr)
        });
        let counts_cost = agent.is_some_and(|agent| agent.reports_cost());
        Flags {
            // A model's name means nothing to the agent that takes another's place.
            model: agent.and(entry.model.clone()),
            mode: mode.and_then(|mode| agent.map_or(Some(mode), |agent| agent.mode_within(mode))),
            auto_land: Some(false),
            land: is_remote.then_some(LandMethod::Pr).or(by_pull.then_some(LandMethod::Squash)),
            budget: Budget {
                micro_usd: if counts_cost { entry.micro_usd } else { None },
                ..Budget::default()
            },
            agent: name,
            ..Flags::default()
        }
    }

    pub(super) fn settings(&mut self, spec: &TaskSpec) -> Result<SettingsAndFlow, UserError> {
        let TaskSpec { repos, mut flags, origin, .. } = spec.clone();
        let unknown_agent = flags.agent.take_if(|name| self.config.profile(name).is_err());
        if unknown_agent.is_some() {
            flags.agent = Some(FALLBACK_AGENT.to_owned());
        }
        let model = flags.model.take();
        let budget = std::mem::take(&mut flags.budget);
        let key = TaskSpec { repos, flags, origin, ..TaskSpec::default() };
        let (mut settings, flow) = match self.settings_cache.iter().find(|(other, _)| *other == key)
        {
            Some((_, cached)) => cached.clone(),
            None => {
                let resolved = self.resolve(&key)?;
                self.settings_cache.push((key, resolved.clone()));
                resolved
            }
        };
        settings.model = model.or(settings.model);
        if let Some(name) = unknown_agent {
            settings.agent = name;
            settings.model = None;
        }
        settings.budget = budget.or(settings.budget);
        Ok((settings, flow))
    }

    fn resolve(&self, spec: &TaskSpec) -> Result<SettingsAndFlow, UserError> {
        let repos = spec.repos.iter().map(|source| self.repos.readable(source)).collect();
        let readable = TaskSpec { repos, ..spec.clone() };
        match base_branch_config::resolve(
            self.files.home(),
            self.config,
            &readable,
            None,
            self.environment,
        ) {
            Ok(mut resolved) => {
                // The repository's own file may ask for a pull request, which needs a remote's base.
                if resolved.settings.land == LandMethod::Pr && spec.flags.land.is_none() {
                    resolved.settings.land = LandMethod::Squash;
                }
                Ok((resolved.settings, resolved.flow))
            }
            // A task that has not started reads its repositories again when it does.
            Err(_) if spec.origin == TaskOrigin::Prompt => {
                base_branch_config::resolve_without_repos(
                    self.files.home(),
                    self.config,
                    spec,
                    self.environment,
                )
            }
            Err(error) => Err(error),
        }
    }
}
