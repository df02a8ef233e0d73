//! What the planner knows about agents.

use serde::{Deserialize, Serialize};

use crate::budget::{Budget, Usage};
use crate::string_enum::word_enum;

word_enum! {
    /// How inspan speaks to an agent.
    AgentKind {
        /// In its program's own protocol.
        Native = "native",
        Acp = "acp",
        Terminal = "terminal",
        Command = "command",
    }
}

/// What the planner needs to know of an agent program that inspan has built-in support for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgramCapabilities {
    /// The name of its built-in profile.
    pub name: &'static str,
    /// The modes that it supports, narrowest first.
    pub modes: &'static [Mode],
    /// Whether a person can take over a conversation in the program's own terminal interface.
    pub has_interface: bool,
    pub reports: UsageReporting,
    /// Whether inspan can send its commands to the sandbox.
    pub can_be_confined: bool,
}

/// What a program says about its spending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageReporting {
    Nothing,
    Tokens,
    Cost,
    TokensAndCost,
}

word_enum! {
    /// What an agent may do without asking, from least to most.
    Mode {
        ReadOnly = "read-only",
        Ask = "ask",
        Edit = "edit",
        Auto = "auto",
        Bypass = "bypass",
    }
}

/// The part of a profile that decides what happens to its tasks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    pub kind: AgentKind,
    pub program: Option<ProgramCapabilities>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub slots: Option<usize>,
    /// The agent that takes over while this one is at a usage limit, out of credit or in its reserve.
    pub fallback: Option<String>,
    /// In percent. It replaces the one for all agents.
    pub quota_reserve: Option<u8>,
    pub prices: Option<TokenPrices>,
}

impl Agent {
    pub fn new(kind: AgentKind, program: Option<ProgramCapabilities>) -> Self {
        Self {
            kind,
            program,
            model: None,
            mode: None,
            slots: None,
            fallback: None,
            quota_reserve: None,
            prices: None,
        }
    }

    /// Its `kind` as the config spells it.
    pub fn kind_name(&self) -> &'static str {
        match (self.kind, self.program) {
            (AgentKind::Native, Some(program)) => program.name,
            (kind, _) => kind.as_str(),
        }
    }

    /// Whether the agent keeps a conversation that can be resumed.
    pub fn can_resume(&self) -> bool {
        self.program.is_some() || self.kind == AgentKind::Acp
    }

    /// Whether a run takes messages once it has started. If not, they wait for the next.
    pub(crate) fn can_be_steered(&self) -> bool {
        match self.kind {
            AgentKind::Command => false,
            AgentKind::Terminal => self.program.is_none(),
            _ => true,
        }
    }

    /// Whether the agent can send its commands to the sandbox.
    pub fn can_be_confined(&self) -> bool {
        self.why_unconfined().is_none()
    }

    /// Why the agent's commands do not run in the sandbox, if they do not.
    pub fn why_unconfined(&self) -> Option<&'static str> {
        match (self.kind, self.program) {
            (_, Some(program)) if program.can_be_confined => None,
            (AgentKind::Command, None) => Some(
                "it is confined, as a whole, only with `add --sandbox`, or `sandbox = true` at the top of your config",
            ),
            (AgentKind::Acp, _) => {
                Some("inspan does not know how it runs them, so they are asked about")
            }
            _ => Some("inspan does not know how it runs them, so only its own dialogs guard them"),
        }
    }

    /// Whether a person can take its conversation over in the agent's own interface.
    pub fn has_interface(&self) -> bool {
        self.program.is_some_and(|program| program.has_interface)
    }

    /// Whether inspan can read its answer, as a review needs.
    pub fn can_review(&self) -> bool {
        self.kind != AgentKind::Terminal || self.program.is_some()
    }

    /// An unknown ACP agent is assumed to report everything.
    fn reports(&self) -> UsageReporting {
        match self.kind {
            AgentKind::Command | AgentKind::Terminal => UsageReporting::Nothing,
            _ => self.program.map_or(UsageReporting::TokensAndCost, |program| program.reports),
        }
    }

    pub fn reports_tokens(&self) -> bool {
        matches!(self.reports(), UsageReporting::Tokens | UsageReporting::TokensAndCost)
    }

    pub fn reports_cost(&self) -> bool {
        match self.reports() {
            UsageReporting::Nothing => false,
            UsageReporting::Tokens => self.prices.is_some(),
            UsageReporting::Cost | UsageReporting::TokensAndCost => true,
        }
    }

    pub fn can_enforce(&self, budget: Budget) -> bool {
        (budget.micro_usd.is_none() || self.reports_cost())
            && (budget.tokens.is_none() || self.reports_tokens())
    }

    /// The modes that can be enforced for the agent, from narrowest to widest. It may have none.
    pub fn modes(&self) -> &'static [Mode] {
        use Mode::*;
        match (self.kind, self.program) {
            (_, Some(program)) => program.modes,
            // Nothing obliges an unknown agent to ask before it writes.
            (AgentKind::Acp, None) => &[Ask, Edit, Bypass],
            (_, None) => &[],
        }
    }

    /// The widest of its modes that is no wider than `most`. An agent with no modes has any.
    pub fn mode_within(&self, most: Mode) -> Option<Mode> {
        let modes = self.modes();
        modes.iter().copied().rfind(|mode| *mode <= most).or(modes.is_empty().then_some(most))
    }
}

/// Millionths of a dollar for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenPrices {
    pub input: u64,
    pub output: u64,
}

impl TokenPrices {
    /// `usage`, with its cost worked out from its tokens.
    pub fn apply(self, usage: Usage) -> Usage {
        let cost =
            |tokens: Option<u64>, price: u64| u128::from(tokens.unwrap_or(0)) * u128::from(price);
        let micros = (cost(usage.input_tokens, self.input)
            + cost(usage.output_tokens, self.output))
        .div_ceil(1_000_000);
        Usage {
            cost_micro_usd: usage.tokens().map(|_| u64::try_from(micros).unwrap_or(u64::MAX)),
            ..usage
        }
    }
}
