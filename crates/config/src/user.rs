//! The user's own config.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inspan_core::{AgentKind, Mode, Policy, Refusal, text};
use inspan_sys::files;

use crate::table::{self, File, Table};
use crate::value::{Limit, Size};
use crate::{ConfigError, Section, nearest};

/// The profiles that exist without a config, in the order in which a default is looked for.
pub(crate) const BUILT_IN: [(&str, AgentKind); 1] = [("claude", AgentKind::Claude)];

/// Flags of Claude Code that would get round `max_mode`.
const PERMISSION_FLAGS: [&str; 3] =
    ["--permission-mode", "--dangerously-skip-permissions", "--allow-dangerously-skip-permissions"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    pub policy: Policy,
    /// Bytes of output kept for each run.
    pub log_limit: u64,
    /// How long a finished task's logs are kept.
    pub log_retention: Duration,
    pub first_port: u16,
    pub agents: BTreeMap<String, Profile>,
    pub(crate) defaults: Section,
    repos: Vec<(PathBuf, Section)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub kind: AgentKind,
    /// Never empty.
    pub command: Vec<String>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        let agents = BUILT_IN.map(|(name, kind)| {
            let command = vec![name.to_owned()];
            (name.to_owned(), Profile { kind, command, model: None, mode: None, allow: Vec::new() })
        });
        let kinds = BUILT_IN.map(|(name, kind)| (name.to_owned(), kind));
        Self {
            policy: Policy { agents: kinds.into(), ..Policy::default() },
            log_limit: 16 << 20,
            log_retention: Duration::from_secs(30 * 86_400),
            first_port: 20_000,
            agents: agents.into(),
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
            Err(error) => {
                let remedy = "make it a readable file".to_owned();
                Err(ConfigError { file: name, line: None, problem: error.to_string(), remedy })
            }
        }
    }

    /// `user_home` is what `~` stands for in the path of a repository.
    pub fn parse(path: &Path, text: &str, user_home: Option<&Path>) -> Result<Self, ConfigError> {
        File { name: &path.display().to_string(), text }.parse(|table| {
            let mut config = Self::default();
            config.read_limits(table)?;
            config.defaults = Section::of_user(table)?;
            config.agents.extend(table.each("agents", Profile::read)?);
            let kinds = config.agents.iter().map(|(name, profile)| (name.clone(), profile.kind));
            config.policy.agents = kinds.collect();
            config.repos = table.each("repos", |path, table| {
                let section = Section::of_user(table)?;
                config.check_agent(&section, table)?;
                Ok((repo_path(path, user_home, table)?, section))
            })?;
            table.refuse_unknown()?;
            config.check_agent(&config.defaults, table)?;
            Ok(config)
        })
    }

    fn read_limits(&mut self, table: &mut Table) -> Result<(), ConfigError> {
        let count = |count: Option<NonZeroU16>| count.map(|count| usize::from(count.get()));
        let policy = &mut self.policy;
        policy.slots = count(table.get("slots")?).unwrap_or(policy.slots);
        policy.max_live = count(table.get("max_live")?).unwrap_or(3 * policy.slots);
        policy.check_slots = count(table.get("check_slots")?).unwrap_or(policy.check_slots);
        policy.max_mode = table.get("max_mode")?.unwrap_or(policy.max_mode);
        policy.retry_delay = table.get("retry_delay")?.unwrap_or(policy.retry_delay);
        policy.stall_after = table.get("stall_after")?.map_or(policy.stall_after, |Limit(it)| it);
        policy.auto_clean = table.get("auto_clean")?.unwrap_or(policy.auto_clean);
        policy.keep_awake = table.get("keep_awake")?.unwrap_or(policy.keep_awake);
        self.log_limit = table.get("log_limit")?.map_or(self.log_limit, |Size(bytes)| bytes);
        self.log_retention = table.get("log_retention")?.unwrap_or(self.log_retention);
        self.first_port = table.get("first_port")?.map_or(self.first_port, NonZeroU16::get);
        Ok(())
    }

    fn check_agent(&self, section: &Section, table: &Table) -> Result<(), ConfigError> {
        match section.agent.as_deref().map(|name| self.profile(name)) {
            Some(Err(refusal)) => Err(table.fault("agent", refusal.message, &refusal.remedy)),
            _ => Ok(()),
        }
    }

    pub fn profile(&self, name: &str) -> Result<&Profile, Refusal> {
        self.agents.get(name).ok_or_else(|| {
            let mut names: Vec<&str> = self.agents.keys().map(String::as_str).collect();
            let likely = nearest(name, names.iter().copied());
            names.sort_by_key(|known| Some(*known) != likely);
            Refusal::bad_input(
                format!("there is no agent `{}`", text::subject(name)),
                format!("choose one of: {}; or define it under [agents.NAME]", names.join(", ")),
            )
        })
    }

    /// The `[repos."PATH"]` section for a checkout, however its path is spelled there.
    pub fn section(&self, repo: &Path) -> Option<&Section> {
        let mut repos = self.repos.iter();
        repos.rfind(|(path, _)| files::resolve(path) == repo).map(|(_, section)| section)
    }

    /// The base that the config sets for a repository.
    pub fn base(&self, repo: &Path) -> Option<&str> {
        self.section(repo).into_iter().chain([&self.defaults]).find_map(|it| it.base.as_deref())
    }
}

impl Profile {
    fn read(name: &str, table: &mut Table) -> Result<(String, Self), ConfigError> {
        let kind = table.get("kind")?;
        let command: Option<Vec<String>> = table.get("command")?;
        let (model, mode) = (table.get("model")?, table.get("mode")?);
        let allow = table.get("allow")?.unwrap_or_default();
        table.refuse_unknown()?;

        let built_in = BUILT_IN.iter().find(|(known, _)| *known == name).map(|(_, kind)| *kind);
        let kind = kind.or(built_in).ok_or_else(|| {
            let remedy = format!("add `kind`, one of: {}", AgentKind::WORDS.join(", "));
            table.fault("kind", format!("the agent `{name}` has no kind"), &remedy)
        })?;
        let command = command.or_else(|| kind.converses().then(|| vec![kind.to_string()]));
        let command = command.filter(|command| !command.is_empty()).ok_or_else(|| {
            let remedy = "add one, such as command = [\"sh\", \"/path/to/agent.sh\"]";
            table.fault("command", format!("the agent `{name}` has no command"), remedy)
        })?;
        let mut flags = command.iter().filter_map(|word| word.split('=').next());
        if let Some(flag) = flags.find(|flag| kind.converses() && PERMISSION_FLAGS.contains(flag)) {
            let problem = format!("`{flag}` would get round `max_mode`");
            return Err(table.fault("command", problem, "remove it, and set `mode` instead"));
        }
        Ok((name.to_owned(), Self { kind, command, model, mode, allow }))
    }
}

fn repo_path(path: &str, user_home: Option<&Path>, table: &Table) -> Result<PathBuf, ConfigError> {
    let under_home = path.strip_prefix("~/").and_then(|rest| Some(user_home?.join(rest)));
    under_home.or_else(|| Some(PathBuf::from(path)).filter(|it| it.is_absolute())).ok_or_else(
        || {
            let problem = format!("the path of [repos.\"{}\"] is relative", text::subject(path));
            table.fault("", problem, "start it with / or ~/")
        },
    )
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
                "[agents.claude]\ncommand = ['claude', '--permission-mode=auto']",
                "c.toml:2: `--permission-mode` would",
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
