//! An agent's profile: `[agents.NAME]`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::NonZeroU64;
use std::time::Duration;

use inspan_agents::{KnownFlags, PROGRAMS, ProgramDescription};
use inspan_core::agent::{Agent, Mode, TokenPrices};
use inspan_sys::files;

use crate::ConfigError;
use crate::setting_macros::settings;
use crate::toml_reader::{AllowPatterns, File, Table};
use crate::value_types::{AgentKindName, Count, Dollars, Limit, Percent};

settings! {
    pub(crate) struct ProfileTable {
        /// `"claude"`, `"codex"`, `"acp"`, `"pi"`, [`"terminal"`](agents.md#terminal-agents) or `"command"`. A
        /// profile with a built-in name has that agent's.
        kind: String as AgentKindName;
        /// The program, with any arguments. If unset, the known agent's own.
        command: Vec<String>;
        /// Arguments to go before inspan's.
        args: Vec<String> = [];
        /// Flags in `command` or `args` that inspan does not know, and that grant no permission.
        harmless_flags: Vec<String> = [];
        /// Variables to add.
        env: BTreeMap<String, String> = {};
        /// For tasks that set none.
        model: String;
        /// For tasks that set none.
        mode: Mode;
        /// Added to each task's `allow`.
        allow: Vec<String> as AllowPatterns = [];
        /// The reasoning effort, for Claude Code, Codex and pi.
        effort: String;
        /// How many of this agent may work at once.
        slots: usize as Count;
        /// The size of [its context](delegation.md#notes-and-long-work), in place of what it reports.
        context_tokens: u64 as NonZeroU64;
        /// How long a terminal agent may show nothing new before you are asked to look.
        quiet_after: Duration as Limit = "15s";
        /// The agent to use while this one is at [its usage limit](queue.md#handle-a-providers-usage-limit),
        /// out of credit, or in its reserve.
        fallback: String;
        /// This agent's own [reserve](queue.md#keep-quota-for-yourself).
        quota_reserve: u8 as Percent;
        /// The [price](queue.md#set-a-budget) of a million input tokens. It replaces any cost that the agent reports.
        input_price: u64 as Dollars;
        /// The same for output tokens. Give both prices or neither.
        output_price: u64 as Dollars;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Profile {
    pub agent: Agent,
    /// Never empty. Like `args`, it has had its permission flags removed.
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
    pub(crate) unknown_flag: Option<String>,
}

impl Profile {
    pub(crate) fn built_in(program: &ProgramDescription) -> (String, Self) {
        let profile = File::new("", "").parse(|empty| Self::read(program.info.name, empty));
        profile.expect("a built-in profile needs no settings")
    }

    pub(crate) fn read(name: &str, table: &mut Table) -> Result<(String, Self), ConfigError> {
        let given = ProfileTable::read(table)?;
        table.refuse_unknown()?;
        let fault = |key, problem: &str, remedy: &str| {
            table.fault(key, format!("the agent `{name}` {problem}"), remedy)
        };

        let command = given.command.as_deref().unwrap_or_default();
        let agent =
            inspan_agents::identify(name, given.kind.as_deref(), command).ok_or_else(|| {
                let kinds = inspan_agents::kind_names().join(", ");
                fault("kind", "has no kind", &format!("add `kind`, one of: {kinds}"))
            })?;
        let program = inspan_agents::program_of(&agent);
        let default_command = program.map(|program| vec![program.executable().to_owned()]);
        let mut profile = Self {
            agent: Agent {
                model: given.model,
                mode: given.mode,
                slots: given.slots,
                fallback: given.fallback,
                quota_reserve: given.quota_reserve,
                ..agent
            },
            command: given.command.or(default_command).unwrap_or_default(),
            args: given.args,
            env: given.env,
            effort: given.effort,
            allow: given.allow,
            quiet_after: given.quiet_after,
            context_tokens: given.context_tokens,
            unknown_flag: None,
        };

        let words = profile.command.iter().chain(&profile.args);
        if program.is_some()
            && let Some(flag) = KnownFlags::find_with_own_rules(words)
        {
            let remedy = "remove it; use `allow`, `env`, or the agent's own settings";
            return Err(fault(
                "args",
                &format!("has {flag}, which would get round its mode"),
                remedy,
            ));
        }
        let flags = program.map_or(&KnownFlags::DEFAULT, |program| &program.flags);
        if !profile.agent.modes().is_empty() {
            let asked =
                flags.take_mode(&mut profile.command).max(flags.take_mode(&mut profile.args));
            profile.agent.mode = profile.agent.mode.or(asked);
        }
        if let Some(program) = program {
            // The words before the program's name are a wrapper's, such as `npx -y`.
            let own = profile.command.iter().skip_while(|word| !word.contains(program.info.name));
            let words: Vec<&String> = own.chain(&profile.args).collect();
            profile.unknown_flag = flags.find_unknown(&words, &given.harmless_flags);
        }
        if profile.command.is_empty() {
            return Err(fault(
                "command",
                "has no command",
                "add one, such as command = [\"sh\", \"/path/to/agent.sh\"]",
            ));
        }
        if profile.effort.is_some() && !program.is_some_and(|program| program.takes_effort) {
            return Err(fault(
                "effort",
                "cannot be given an effort",
                &format!("remove it; {} take one", titles(|program| program.takes_effort, "and")),
            ));
        }
        profile.agent.prices = match (given.input_price, given.output_price) {
            (Some(input), Some(output)) => Some(TokenPrices { input, output }),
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

/// The titles of the programs that `keep` accepts, as in "A, B or C".
pub(crate) fn titles(keep: fn(&ProgramDescription) -> bool, conjunction: &str) -> String {
    let titles: Vec<&str> =
        PROGRAMS.iter().filter(|program| keep(program)).map(|program| program.title).collect();
    match titles.split_last() {
        Some((last, others @ [_, ..])) => format!("{} {conjunction} {last}", others.join(", ")),
        _ => titles.concat(),
    }
}
