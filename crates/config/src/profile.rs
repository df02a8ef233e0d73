//! The agents' profiles: reading one, and finding one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::{NonZeroU16, NonZeroU64};
use std::path::Path;
use std::time::Duration;

use inspan_core::{Agent, AgentKind, Mode, Prices, Program, Refusal, text};
use inspan_sys::files;

use crate::table::Table;
use crate::value::{Dollars, Limit};
use crate::{Config, ConfigError, choices, permission_flags};

/// The profiles that exist without a config, in the order in which a default is looked for.
pub(crate) const BUILT_IN: [(Program, AgentKind); 5] = [
    (Program::Claude, AgentKind::Claude),
    (Program::Codex, AgentKind::Codex),
    (Program::Gemini, AgentKind::Acp),
    (Program::OpenCode, AgentKind::Acp),
    (Program::Pi, AgentKind::Pi),
];

const QUIET_AFTER: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub agent: Agent,
    /// Never empty. Like `args`, it is rid of permission flags.
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub effort: Option<String>,
    pub allow: Vec<String>,
    /// How long a terminal agent may show nothing new before a person is asked to look.
    pub quiet_after: Duration,
    /// The size of its context, in place of what it reports.
    pub context_tokens: Option<u64>,
    /// A flag of its command line that may, for all that inspan knows, widen its permissions.
    unknown_flag: Option<String>,
}

impl Profile {
    pub(crate) fn built_in((program, kind): (Program, AgentKind)) -> (String, Self) {
        let profile = Self {
            agent: Agent::new(kind, Some(program)),
            command: vec![program.to_string()],
            args: Vec::new(),
            env: BTreeMap::new(),
            effort: None,
            allow: Vec::new(),
            quiet_after: QUIET_AFTER,
            context_tokens: None,
            unknown_flag: None,
        };
        (program.to_string(), profile)
    }

    pub(crate) fn read(name: &str, table: &mut Table) -> Result<(String, Self), ConfigError> {
        let kind = table.get("kind")?;
        let command: Option<Vec<String>> = table.get("command")?;
        let prices = (table.get("input_price")?, table.get("output_price")?);
        let mut profile = Self {
            agent: Agent {
                model: table.get("model")?,
                mode: table.get("mode")?,
                slots: table.get("slots")?.map(|slots: NonZeroU16| slots.get().into()),
                fallback: table.get("fallback")?,
                ..Agent::new(AgentKind::Command, None)
            },
            command: Vec::new(),
            args: table.get("args")?.unwrap_or_default(),
            env: table.get("env")?.unwrap_or_default(),
            effort: table.get("effort")?,
            allow: table.allow_patterns()?,
            quiet_after: table.get("quiet_after")?.map_or(QUIET_AFTER, |Limit(limit)| limit),
            context_tokens: table.get("context_tokens")?.map(NonZeroU64::get),
            unknown_flag: None,
        };
        let vouched: Vec<String> = table.get("harmless_flags")?.unwrap_or_default();
        table.refuse_unknown()?;
        let fault = |key, problem: &str, remedy: &str| {
            table.fault(key, format!("the agent `{name}` {problem}"), remedy)
        };

        let named = BUILT_IN.iter().find(|(program, _)| program.as_str() == name);
        let kind = kind.or(named.map(|(_, kind)| *kind)).ok_or_else(|| {
            fault(
                "kind",
                "has no kind",
                &format!("add `kind`, one of: {}", AgentKind::WORDS.join(", ")),
            )
        })?;
        let named = named.map(|(program, _)| *program);
        let program = program_of(kind, command.as_deref().unwrap_or_default(), named);
        (profile.agent.kind, profile.agent.program) = (kind, program);
        profile.command =
            command.or(program.map(|program| vec![program.to_string()])).unwrap_or_default();

        let words = profile.command.iter().chain(&profile.args);
        if program.is_some()
            && let Some(flag) = permission_flags::find_unbounded(words)
        {
            let remedy = "remove it; use `allow`, `env`, or the agent's own settings";
            return Err(fault(
                "args",
                &format!("has {flag}, which would get round its mode"),
                remedy,
            ));
        }
        if !profile.agent.modes().is_empty() {
            let asked = [&mut profile.command, &mut profile.args]
                .map(|words| permission_flags::remove(program, words));
            profile.agent.mode = profile.agent.mode.or(asked.into_iter().flatten().max());
        }
        if let Some(program) = program {
            // The words before the program's name are a wrapper's, such as `npx -y`.
            let own = profile.command.iter().skip_while(|word| !word.contains(program.as_str()));
            let words: Vec<&String> = own.chain(&profile.args).collect();
            profile.unknown_flag = permission_flags::find_unknown(program, &words, &vouched);
        }
        if profile.command.is_empty() {
            return Err(fault(
                "command",
                "has no command",
                "add one, such as command = [\"sh\", \"/path/to/agent.sh\"]",
            ));
        }
        if profile.effort.is_some()
            && !matches!(program, Some(Program::Claude | Program::Codex | Program::Pi))
        {
            return Err(fault(
                "effort",
                "cannot be given an effort",
                "remove it; Claude Code, Codex and pi take one",
            ));
        }
        profile.agent.prices = match prices {
            (Some(Dollars(input)), Some(Dollars(output))) => Some(Prices { input, output }),
            (None, None) => None,
            _ => {
                return Err(fault(
                    "input_price",
                    "has only one price",
                    "give both `input_price` and `output_price`",
                ));
            }
        };
        Ok((name.to_owned(), profile))
    }

    pub fn is_installed(&self, path: Option<&OsStr>) -> bool {
        files::find_program(&self.command[0], path).is_some()
    }
}

/// The program whose flags and ways a profile has. `named` is the one that it is named after.
fn program_of(kind: AgentKind, command: &[String], named: Option<Program>) -> Option<Program> {
    let mut stems = command.iter().filter_map(|word| Path::new(word).file_stem()?.to_str());
    let mentioned = stems.find_map(|stem| stem.parse().ok()).or(named);
    match kind {
        AgentKind::Claude | AgentKind::Codex | AgentKind::Pi => kind.as_str().parse().ok(),
        AgentKind::Acp => mentioned.filter(|it| matches!(it, Program::Gemini | Program::OpenCode)),
        AgentKind::Terminal => {
            mentioned.filter(|it| matches!(it, Program::Claude | Program::Codex))
        }
        AgentKind::Command => None,
    }
}

impl Config {
    pub fn profile(&self, name: &str) -> Result<&Profile, Refusal> {
        self.agents.get(name).ok_or_else(|| {
            let choices = choices(name, self.agents.keys().map(String::as_str));
            Refusal::bad_input(
                format!("there is no agent `{}`", text::subject(name)),
                format!("choose one of: {choices}; or define it under [agents.NAME]"),
            )
        })
    }

    /// Refuses an agent whose command line could take it past `max_mode`.
    pub fn must_be_held_to_its_mode(&self, name: &str) -> Result<(), Refusal> {
        match &self.profile(name)?.unknown_flag {
            Some(flag) if self.policy.max_mode < Mode::Bypass => Err(Refusal::bad_input(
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
            Some(Err(refusal)) => Err(table.fault(key, refusal.message, &refusal.remedy)),
            _ => Ok(()),
        }
    }

    /// The agent of a task that names none, outside any repository's settings.
    pub fn usual_agent(&self, path: Option<&OsStr>) -> Result<String, Refusal> {
        self.defaults.agent.clone().map_or_else(|| self.default_agent(path), Ok)
    }

    /// The profiles whose programs are on `path`.
    pub fn installed_agents(&self, path: Option<&OsStr>) -> Vec<&str> {
        let installed = self.agents.iter().filter(|(_, profile)| profile.is_installed(path));
        installed.map(|(name, _)| name.as_str()).collect()
    }

    /// The first built-in profile whose program is on `path`.
    pub(crate) fn default_agent(&self, path: Option<&OsStr>) -> Result<String, Refusal> {
        let mut names = BUILT_IN.iter().map(|(program, _)| program.as_str());
        let found = names.find(|name| self.agents[*name].is_installed(path));
        found.map(str::to_owned).ok_or_else(|| {
            Refusal::bad_input(
                "no agent is named, and none that inspan knows is on PATH",
                "install Claude Code, Codex, Gemini CLI, OpenCode or pi, or name an agent \
                 with --agent or `agent` in the config",
            )
        })
    }
}
