//! The user's own config.

mod lookup;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use inspan_core::allow_rules::ToolUse;
use inspan_core::sandbox::{self, SandboxSetting};
use inspan_core::text;
use inspan_core::world::Policy;
use inspan_forge::{ForgeSettings, JiraSettings};
use inspan_sys::files;

use crate::global_settings::TraceTable;
use crate::toml_reader::{self, File, Table};
use crate::value_types::absolute;
use crate::{
    ConfigError, GlobalSettings, NotifySettings, OtlpCollector, Pool, Profile, TaskSettingsLayer,
    forge,
};

/// It derefs to the [`GlobalSettings`] settings at the top of the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    global: GlobalSettings,
    pub policy: Policy,
    pub notify: NotifySettings,
    pub collector: Option<OtlpCollector>,
    /// By host.
    pub forges: BTreeMap<String, ForgeSettings>,
    jira: Option<JiraSettings>,
    pub agents: BTreeMap<String, Profile>,
    pub pools: BTreeMap<String, Pool>,
    pub(crate) defaults: TaskSettingsLayer,
    repos: Vec<(PathBuf, TaskSettingsLayer)>,
}

impl Deref for Config {
    type Target = GlobalSettings;

    fn deref(&self) -> &GlobalSettings {
        &self.global
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::parse(Path::new(""), "", None).expect("an empty config is valid")
    }
}

impl Config {
    /// The text of a config file. One that does not exist is empty.
    pub fn read(path: &Path) -> Result<String, ConfigError> {
        let name = path.display().to_string();
        match std::fs::File::open(path) {
            Ok(file) => toml_reader::read(&name, file),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) => Err(ConfigError::unreadable(&name, error.to_string())),
        }
    }

    /// `user_home` is what `~` stands for in paths.
    pub fn parse(path: &Path, text: &str, user_home: Option<&Path>) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let mut file = File::new(&name, text);
        file.user_home = user_home;
        file.parse(|table| {
            let global = GlobalSettings::read(table)?;
            let mut config = Self {
                policy: global.policy(),
                global,
                defaults: TaskSettingsLayer::read(table)?,
                agents: inspan_agents::PROGRAMS.iter().map(Profile::built_in).collect(),
                notify: table.section("notify", NotifySettings::read)?,
                collector: table.section("trace", TraceTable::read)?.collector(),
                forges: table.each("forges", forge::read)?.into_iter().collect(),
                jira: table.optional_section("jira", forge::read_jira)?,
                pools: table.each("pools", Pool::read_named)?.into_iter().collect(),
                repos: Vec::new(),
            };
            config.agents.extend(table.each("agents", Profile::read)?);
            // A fallback may be defined further down, so it is checked in a second pass.
            table.each("agents", |name, table| {
                let (_, profile) = Profile::read(name, table)?;
                config.check_agent("fallback", profile.agent.fallback.as_ref(), table)
            })?;
            config.repos = table.each("repos", |path, table| {
                let section = TaskSettingsLayer::of_user(table)?;
                config.check_names(&section, table)?;
                Ok((repo_path(path, user_home, table)?, section))
            })?;
            table.refuse_unknown()?;
            config.check_names(&config.defaults, table)?;

            for (name, profile) in &config.agents {
                config.policy.agents.insert(name.clone(), profile.agent.clone());
            }
            for (name, pool) in &config.pools {
                config.policy.pools.insert(name.clone(), pool.slots);
            }
            config.policy.rules = config.rules();
            Ok(config)
        })
    }

    fn check_names(&self, section: &TaskSettingsLayer, table: &Table) -> Result<(), ConfigError> {
        self.check_agent("agent", section.agent.as_ref(), table)?;
        self.check_agent("reviewer", section.reviewer.as_ref(), table)?;
        self.pool_named(section.on())
            .map_err(|error| table.fault("on", error.message, &error.remedy))?;
        Ok(())
    }

    /// The `[repos."PATH"]` section for a checkout, however its path is spelled there.
    pub fn section(&self, repo: &Path) -> Option<&TaskSettingsLayer> {
        let mut repos = self.repos.iter();
        repos.rfind(|(path, _)| files::resolve(path) == repo).map(|(_, section)| section)
    }

    /// The user's section for a repository, and then their defaults.
    fn sections(&self, repo: &Path) -> impl Iterator<Item = &TaskSettingsLayer> {
        self.section(repo).into_iter().chain([&self.defaults])
    }

    /// The remote that the config sets for a repository.
    pub fn remote(&self, repo: &Path) -> Option<&str> {
        self.sections(repo).find_map(|section| section.remote.as_deref())
    }

    /// The remote of the fork that the config sets for a repository.
    pub fn push_remote(&self, repo: &Path) -> Option<&str> {
        self.sections(repo).find_map(|section| section.push_remote.as_deref())
    }

    pub fn review_bots(&self, repo: &Path) -> &[String] {
        self.sections(repo).find_map(|section| section.review_bots.as_deref()).unwrap_or_default()
    }

    /// The base that the config sets for a repository.
    pub fn base(&self, repo: &Path) -> Option<&str> {
        self.sections(repo).find_map(|section| section.base.as_deref())
    }

    /// `None` if the config does not say.
    pub fn spare_workspaces(&self, repo: &Path) -> Option<u32> {
        self.sections(repo).find_map(|section| section.spare_workspaces)
    }

    /// Only repositories that have a section are known here.
    pub fn repos_with_spares(&self) -> impl Iterator<Item = PathBuf> {
        self.repos
            .iter()
            .map(|(path, _)| files::resolve(path))
            .filter(|path| self.spare_workspaces(path).is_some_and(|count| count > 0))
    }

    /// The strictest `sandbox` setting among a task's repositories.
    pub fn sandbox_switch(&self, repos: &[&Path]) -> SandboxSetting {
        let switch = |setting: Option<bool>| setting.map(SandboxSetting::from).unwrap_or_default();
        let of_repo =
            |repo: &&Path| switch(self.sections(repo).find_map(|section| section.sandbox));
        repos.iter().map(of_repo).max().unwrap_or_else(|| switch(self.defaults.sandbox))
    }

    /// What the sandbox opens to a task in these repositories. The lists of all sections add up.
    pub fn sandbox_settings(&self, repos: &[&Path]) -> sandbox::SandboxAllowances {
        let mut all = sandbox::SandboxAllowances::default();
        let sections = repos.iter().filter_map(|repo| self.section(repo));
        for section in [&self.defaults].into_iter().chain(sections) {
            all.caches.extend(section.sandbox_caches());
            all.paths.extend(section.sandbox_paths());
            all.env.extend(section.sandbox_env());
            all.hosts.extend(section.sandbox_hosts());
        }
        all
    }

    /// The patterns by which the planner answers permission asks, each with its repository.
    fn rules(&self) -> Vec<(Option<PathBuf>, String)> {
        let sections =
            self.repos.iter().map(|(path, section)| (Some(files::resolve(path)), section));
        let mut rules = Vec::new();
        for (repo, section) in sections.chain([(None, &self.defaults)]) {
            let mut patterns = section.allow();
            let hosts = section.sandbox_hosts();
            patterns.extend(hosts.iter().map(|host| ToolUse::network(host).to_pattern()));
            rules.extend(patterns.into_iter().map(|pattern| (repo.clone(), pattern)));
        }
        rules
    }
}

fn repo_path(path: &str, user_home: Option<&Path>, table: &Table) -> Result<PathBuf, ConfigError> {
    absolute(path, user_home).ok_or_else(|| {
        let problem = format!("the path of [repos.\"{}\"] is relative", text::subject(path));
        table.fault("", problem, "start it with / or ~/")
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn fault(text: &str) -> String {
        let error = Config::parse(Path::new("c.toml"), text, None).unwrap_err();
        format!("{error}; {}", error.remedy)
    }

    #[test]
    fn a_fault_has_its_line_and_a_remedy() {
        let cases = [
            (
                "\nslot = 2",
                "c.toml:2: unknown key `slot`; remove it, or write the nearest key that is valid here: `slots`",
            ),
            (
                "slots = 0",
                "c.toml:1: `slots` cannot have this value; give a whole number from 1 to 65535",
            ),
            ("[agents.a]\nkind = 'command'\ncomand = ['x']", "c.toml:3: unknown key `comand`"),
            ("[agents.a]\nkind = 'command'", "c.toml:2: the agent `a` has no command"),
            ("\n\nagent = 'clod'", "c.toml:3: there is no agent `clod`; choose one of: claude"),
            ("copy = ['../x']", "c.toml:1: `../x` is outside the repository"),
            ("[repos.here]\ncheck = 'x'", "c.toml:2: the path of [repos.\"here\"] is relative"),
            (
                "[repos.'/r']\nslots = 1",
                "c.toml:2: a section for one repository cannot set `slots`",
            ),
            ("log_limit = '16'", "c.toml:1: `log_limit` cannot have this value; give a size"),
            ("log_limit = '99999999999GiB'", "c.toml:1: `log_limit` cannot have this value"),
            ("[pools.a]\nconstraints = [{ value = 'x' }]", "c.toml:2: `attribute` is missing"),
            ("a = 1\nb = ", "c.toml:2: "),
            (
                "[agents.claude]
fallback = 'codx'",
                "c.toml:2: there is no agent `codx`; choose one of: codex",
            ),
        ];
        for (text, expected) in cases {
            assert!(fault(text).starts_with(expected), "{}", fault(text));
        }
    }

    /// The planner's tests, and a restore, use `Policy::default` in place of a config.
    #[test]
    fn the_planners_default_policy_has_the_declared_defaults() {
        let declared = Config::default().policy;
        let agents = declared.agents.clone();
        let time_zone = declared.time_zone.clone();
        assert_eq!(declared, Policy { agents, time_zone, ..Policy::default() });
    }

    #[test]
    fn times_and_sizes_are_read_as_people_write_them() {
        let text = "slots = 2\nretry_delay = '1m 30s'\nlog_retention = '2d'\nlog_limit = '3 MiB'";
        let config = Config::parse(Path::new("c.toml"), text, None).unwrap();
        assert_eq!(config.policy.retry_delay, Duration::from_secs(90));
        assert_eq!(config.log_retention, Duration::from_secs(2 * 86_400));
        assert_eq!((config.log_limit, config.policy.max_live), (3 << 20, 6));
    }
}
