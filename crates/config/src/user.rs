//! The user's own config.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_core::allow::ToolUse;
use inspan_core::sandbox::{self, Switch};
use inspan_core::{Policy, text};
use inspan_sys::files;
use jiff::tz::TimeZone;

use crate::profile::BUILT_IN;
use crate::table::{self, File, Table};
use crate::value::{Dollars, Limit, Size, Url, absolute};
use crate::{ConfigError, Pool, Profile, Section, forge};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub policy: Policy,
    /// Bytes of output kept for each run.
    pub log_limit: u64,
    /// How long a finished task's logs are kept.
    pub log_retention: Duration,
    pub first_port: u16,
    /// Bytes. No workspace is made with less room than this on its disk.
    pub min_free_disk: u64,
    /// Where the boards look for repositories to offer.
    pub scan_roots: Vec<PathBuf>,
    pub notify: Notify,
    pub collector: Option<Collector>,
    /// By host.
    pub forges: BTreeMap<String, inspan_forge::ForgeSettings>,
    pub linear_api: String,
    /// Between readings of an open pull request.
    pub poll_every: Duration,
    pub agents: BTreeMap<String, Profile>,
    pub pools: BTreeMap<String, Pool>,
    pub(crate) defaults: Section,
    repos: Vec<(PathBuf, Section)>,
}

/// How a person is told that a task needs them, or is done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notify {
    pub desktop: bool,
    pub command: Vec<String>,
    /// Is sent JSON.
    pub webhook: Option<String>,
    /// Is sent plain text.
    pub ntfy: Option<String>,
}

/// Where spans are sent, as OTLP over HTTP.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Collector {
    pub url: String,
    pub headers: BTreeMap<String, String>,
}

impl Default for Config {
    fn default() -> Self {
        let agents = BUILT_IN.map(Profile::built_in);
        let kinds = agents.clone().map(|(name, profile)| (name, profile.agent));
        Self {
            policy: Policy {
                agents: kinds.into(),
                time_zone: TimeZone::system(),
                ..Policy::default()
            },
            log_limit: 16 << 20,
            log_retention: Duration::from_secs(30 * 86_400),
            first_port: 20_000,
            min_free_disk: 1 << 30,
            scan_roots: Vec::new(),
            notify: Notify { desktop: true, command: Vec::new(), webhook: None, ntfy: None },
            collector: None,
            forges: BTreeMap::new(),
            linear_api: "https://api.linear.app/graphql".to_owned(),
            poll_every: Duration::from_secs(30),
            agents: agents.into(),
            pools: BTreeMap::new(),
            defaults: Section::default(),
            repos: Vec::new(),
        }
    }
}

impl Config {
    /// The text of a config file. One that does not exist is empty.
    pub fn read(path: &Path) -> Result<String, ConfigError> {
        let name = path.display().to_string();
        match std::fs::File::open(path) {
            Ok(file) => table::read(&name, file),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
            Err(error) => Err(ConfigError::unreadable(&name, error.to_string())),
        }
    }

    /// `user_home` is what `~` stands for in the path of a repository.
    pub fn parse(path: &Path, text: &str, user_home: Option<&Path>) -> Result<Self, ConfigError> {
        File { name: &path.display().to_string(), text }.parse(|table| {
            let mut config = Self::default();
            config.read_limits(table)?;
            config.scan_roots = table.paths("scan_roots", user_home)?;
            config.defaults = Section::of_user(table, user_home)?;
            config.agents.extend(table.each("agents", Profile::read)?);
            let kinds =
                config.agents.iter().map(|(name, profile)| (name.clone(), profile.agent.clone()));
            config.policy.agents = kinds.collect();
            // A fallback may be defined further down, so it is checked in a second reading.
            table.each("agents", |name, table| {
                let fallback = config.agents[name].agent.fallback.as_ref();
                Profile::read(name, table)
                    .and_then(|_| config.check_agent("fallback", fallback, table))
            })?;
            config.notify = table.section("notify", Notify::read)?.unwrap_or(config.notify);
            config.collector = table.section("trace", Collector::read)?.flatten();
            config.forges.extend(table.each("forges", forge::read)?);
            config.pools.extend(table.each("pools", Pool::read)?);
            config.policy.pools =
                config.pools.iter().map(|(name, it)| (name.clone(), it.slots)).collect();
            config.linear_api = table.get("linear_api")?.map_or(config.linear_api, |Url(it)| it);
            config.repos = table.each("repos", |path, table| {
                let section = Section::of_user(table, user_home)?;
                config.check_names(&section, table)?;
                Ok((repo_path(path, user_home, table)?, section))
            })?;
            config.policy.rules = config.rules();
            table.refuse_unknown()?;
            config.check_names(&config.defaults, table)?;
            Ok(config)
        })
    }

    fn read_limits(&mut self, table: &mut Table) -> Result<(), ConfigError> {
        let count = |count: Option<NonZeroU16>| count.map(|count| usize::from(count.get()));
        let policy = &mut self.policy;
        policy.slots = count(table.get("slots")?).unwrap_or(policy.slots);
        policy.max_live =
            count(table.get("max_live")?).unwrap_or(Policy::LIVE_PER_SLOT * policy.slots);
        policy.check_slots = count(table.get("check_slots")?).unwrap_or(policy.check_slots);
        policy.max_mode = table.get("max_mode")?.unwrap_or(policy.max_mode);
        policy.retry_delay = table.get("retry_delay")?.unwrap_or(policy.retry_delay);
        policy.stall_after = table.get("stall_after")?.map_or(policy.stall_after, |Limit(it)| it);
        policy.auto_clean = table.get("auto_clean")?.unwrap_or(policy.auto_clean);
        policy.keep_awake = table.get("keep_awake")?.unwrap_or(policy.keep_awake);
        policy.daily_budget = table.get("daily_budget")?.map(|Dollars(micros)| micros);
        let (team, number) = (&mut policy.team, |number: Option<u32>| number.map(|it| it as usize));
        team.max_depth = number(table.get("max_depth")?).unwrap_or(team.max_depth);
        team.max_children = count(table.get("max_children")?).unwrap_or(team.max_children);
        team.max_descendants = count(table.get("max_descendants")?).unwrap_or(team.max_descendants);
        team.max_messages = count(table.get("max_messages")?).unwrap_or(team.max_messages);
        self.poll_every = table.get("poll_every")?.map_or(self.poll_every, |Limit(it)| it);
        self.log_limit = table.get("log_limit")?.map_or(self.log_limit, |Size(bytes)| bytes);
        self.log_retention = table.get("log_retention")?.unwrap_or(self.log_retention);
        self.min_free_disk =
            table.get("min_free_disk")?.map_or(self.min_free_disk, |Size(bytes)| bytes);
        self.first_port = table.get("first_port")?.map_or(self.first_port, NonZeroU16::get);
        Ok(())
    }

    fn check_names(&self, section: &Section, table: &Table) -> Result<(), ConfigError> {
        self.check_agent("agent", section.agent.as_ref(), table)?;
        self.check_agent("reviewer", section.reviewer.as_ref(), table)?;
        let pool = self.pool_named(section.on.clone());
        pool.map(drop).map_err(|refusal| table.fault("on", refusal.message, &refusal.remedy))
    }

    /// The `[repos."PATH"]` section for a checkout, however its path is spelled there.
    pub fn section(&self, repo: &Path) -> Option<&Section> {
        let mut repos = self.repos.iter();
        repos.rfind(|(path, _)| files::resolve(path) == repo).map(|(_, section)| section)
    }

    /// The user's own word on a setting: in the repository's section, or else in their defaults.
    fn setting<T>(&self, repo: &Path, of: impl Fn(&Section) -> &Option<T>) -> Option<&T> {
        self.section(repo).into_iter().chain([&self.defaults]).find_map(|it| of(it).as_ref())
    }

    /// The remote that the config sets for a repository.
    pub fn remote(&self, repo: &Path) -> Option<&str> {
        self.setting(repo, |it| &it.remote).map(String::as_str)
    }

    /// Of a task in these repositories: the strictest of theirs.
    pub fn sandbox_switch(&self, repos: &[&Path]) -> Switch {
        let switch = |key: Option<&bool>| key.copied().map(Switch::from).unwrap_or_default();
        let each = repos.iter().map(|repo| switch(self.setting(repo, |section| &section.sandbox)));
        each.max().unwrap_or_else(|| switch(self.defaults.sandbox.as_ref()))
    }

    /// What is open to a task in these repositories. The lists of all sections add up.
    pub fn sandbox_settings(&self, repos: &[&Path]) -> sandbox::Settings {
        let mut all = self.defaults.sandbox_settings.clone();
        for section in repos.iter().filter_map(|repo| self.section(repo)) {
            let sandbox::Settings { caches, paths, env, hosts } = section.sandbox_settings.clone();
            all.caches.extend(caches);
            all.paths.extend(paths);
            all.env.extend(env);
            all.hosts.extend(hosts);
        }
        all
    }

    /// The planner answers permission asks by these.
    fn rules(&self) -> Vec<(Option<PathBuf>, String)> {
        let sections =
            self.repos.iter().map(|(path, section)| (Some(files::resolve(path)), section));
        let mut rules = Vec::new();
        for (repo, section) in sections.chain([(None, &self.defaults)]) {
            let hosts =
                section.sandbox_settings.hosts.iter().map(|host| ToolUse::network(host).spelled());
            rules.extend(
                section.allow.iter().cloned().chain(hosts).map(|pattern| (repo.clone(), pattern)),
            );
        }
        rules
    }

    pub fn spare_workspaces(&self, repo: &Path) -> u32 {
        self.setting(repo, |it| &it.spare_workspaces).copied().unwrap_or(0)
    }

    /// Of the repositories that have sections.
    pub fn repos_with_spares(&self) -> impl Iterator<Item = PathBuf> {
        self.repos
            .iter()
            .map(|(path, _)| files::resolve(path))
            .filter(|path| self.spare_workspaces(path) > 0)
    }

    /// The base that the config sets for a repository.
    pub fn base(&self, repo: &Path) -> Option<&str> {
        self.setting(repo, |it| &it.base).map(String::as_str)
    }
}

impl Notify {
    fn read(table: &mut Table) -> Result<Self, ConfigError> {
        let mut url = |key| table.get(key).map(|url: Option<Url>| url.map(|Url(url)| url));
        Ok(Self {
            webhook: url("webhook")?,
            ntfy: url("ntfy")?,
            desktop: table.get("desktop")?.unwrap_or(true),
            command: table.get("command")?.unwrap_or_default(),
        })
    }
}

impl Collector {
    fn read(table: &mut Table) -> Result<Option<Self>, ConfigError> {
        let headers = table.get("headers")?.unwrap_or_default();
        Ok(table.get("otlp")?.map(|Url(url)| Self { url, headers }))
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

    #[test]
    fn times_and_sizes_are_read_as_people_write_them() {
        let text = "slots = 2\nretry_delay = '1m 30s'\nlog_retention = '2d'\nlog_limit = '3 MiB'";
        let config = Config::parse(Path::new("c.toml"), text, None).unwrap();
        assert_eq!(config.policy.retry_delay, Duration::from_secs(90));
        assert_eq!(config.log_retention, Duration::from_secs(2 * 86_400));
        assert_eq!((config.log_limit, config.policy.max_live), (3 << 20, 6));
    }
}
