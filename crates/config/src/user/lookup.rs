//! Finding the agents, pools and forges that the config names.

use std::ffi::OsStr;

use inspan_agents::PROGRAMS;
use inspan_core::agent::Mode;
use inspan_core::run::LOCAL;
use inspan_core::{UserError, text};
use inspan_forge::ForgeAndTrackerSettings;

use super::Config;
use crate::agent_profile::titles;
use crate::toml_reader::Table;
use crate::{ConfigError, Pool, Profile, choices, nearest};

impl Config {
    pub fn profile(&self, name: &str) -> Result<&Profile, UserError> {
        self.agents.get(name).ok_or_else(|| {
            let choices = choices(name, self.agents.keys().map(String::as_str));
            UserError::bad_input(
                format!("there is no agent `{}`", text::subject(name)),
                format!("choose one of: {choices}; or define it under [agents.NAME]"),
            )
        })
    }

    /// Refuses an agent whose command line could take it past `max_mode`.
    pub fn must_be_held_to_its_mode(&self, name: &str) -> Result<(), UserError> {
        match &self.profile(name)?.unknown_flag {
            Some(flag) if self.policy.max_mode < Mode::Bypass => Err(UserError::bad_input(
                format!("the agent `{name}` has `{flag}`, which inspan cannot hold to max_mode"),
                format!(
                    "remove it, or if it grants no permission, add harmless_flags = [\"{flag}\"] to [agents.{name}]"
                ),
            )),
            _ => Ok(()),
        }
    }

    pub(crate) fn check_agent(
        &self,
        key: &str,
        name: Option<&String>,
        table: &Table,
    ) -> Result<(), ConfigError> {
        match name.map(|name| self.profile(name)) {
            Some(Err(error)) => Err(table.fault(key, error.message, &error.remedy)),
            _ => Ok(()),
        }
    }

    /// The agent of a task that names none, outside any repository's settings.
    pub fn usual_agent(&self, path: Option<&OsStr>) -> Result<String, UserError> {
        self.defaults.agent.clone().map_or_else(|| self.default_agent(path), Ok)
    }

    /// The profiles whose programs are on `path`.
    pub fn installed_agents(&self, path: Option<&OsStr>) -> Vec<&str> {
        let installed = self.agents.iter().filter(|(_, profile)| profile.is_installed(path));
        installed.map(|(name, _)| name.as_str()).collect()
    }

    /// The first built-in profile whose program is on `path`.
    pub(crate) fn default_agent(&self, path: Option<&OsStr>) -> Result<String, UserError> {
        let mut names = PROGRAMS.iter().map(|program| program.info.name);
        let found = names.find(|name| self.agents[*name].is_installed(path));
        found.map(str::to_owned).ok_or_else(|| {
            let remedy = match self.installed_agents(path).first() {
                Some(name) => {
                    format!(
                        "add --agent {name}, or put `agent = {name:?}` at the top of your config"
                    )
                }
                None => format!(
                    "install {}, or name an agent with --agent or `agent` in the config",
                    titles(|_| true, "or")
                ),
            };
            UserError::bad_input("no agent is named, and none that inspan knows is on PATH", remedy)
        })
    }

    pub fn pool(&self, name: &str) -> Result<&Pool, UserError> {
        self.pools.get(name).ok_or_else(|| {
            let names = self.pools.keys().map(String::as_str);
            let remedy = match nearest(name, names) {
                Some(likely) => format!(
                    "choose another, such as {likely} or {LOCAL}; or define it under [pools.NAME]"
                ),
                None => {
                    "define it in your config, as [pools.NAME] with Nomad's `address`".to_owned()
                }
            };
            UserError::bad_input(format!("there is no pool `{}`", text::subject(name)), remedy)
        })
    }

    /// The pool that `on` names; `None` for this machine.
    pub(crate) fn pool_named(&self, on: String) -> Result<Option<String>, UserError> {
        if on == LOCAL {
            return Ok(None);
        }
        self.pool(&on)?;
        Ok(Some(on))
    }

    pub fn forge_settings(&self) -> ForgeAndTrackerSettings {
        ForgeAndTrackerSettings {
            forges: self.forges.clone(),
            linear_api: self.linear_api.clone(),
            jira: self.jira.clone(),
        }
    }
}
