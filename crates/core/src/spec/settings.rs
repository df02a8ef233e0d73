//! A task's flags, and the settings that follow from them and the config.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::agent::Mode;
use crate::budget::Budget;
use crate::forge::{MergeMethod, PullSettings};
use crate::landing::LandMethod;
use crate::permission_grant::Grant;
use crate::sandbox::SandboxSetting;
use crate::workspace_script::Script;

/// The settings given on the command line, which beat every config file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Flags {
    pub agent: Option<String>,
    pub reviewer: Option<String>,
    pub flow: Option<String>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
    pub check: Option<CheckFlag>,
    pub auto_land: Option<bool>,
    pub land: Option<LandMethod>,
    pub draft: Option<bool>,
    pub merge: Option<MergeMethod>,
    /// A pool's name, or `local`.
    pub on: Option<String>,
    pub sandbox: Option<bool>,
    pub budget: Budget,
}

impl Flags {
    /// Whether a task with these checks could land with no approval.
    pub fn has_evidence(&self, checks: &[Script]) -> bool {
        !checks.is_empty() || self.check == Some(CheckFlag::NoCheck)
    }

    /// Replaces each flag that `newer` sets.
    pub fn overlay(&mut self, newer: Self) {
        let older = std::mem::take(self);
        *self = Self {
            agent: newer.agent.or(older.agent),
            reviewer: newer.reviewer.or(older.reviewer),
            flow: newer.flow.or(older.flow),
            model: newer.model.or(older.model),
            mode: newer.mode.or(older.mode),
            allow: if newer.allow.is_empty() { older.allow } else { newer.allow },
            check: newer.check.or(older.check).filter(|check| *check != CheckFlag::FromConfig),
            auto_land: newer.auto_land.or(older.auto_land),
            land: newer.land.or(older.land),
            draft: newer.draft.or(older.draft),
            merge: newer.merge.or(older.merge),
            on: newer.on.or(older.on),
            sandbox: newer.sandbox.or(older.sandbox),
            budget: newer.budget.or(older.budget),
        };
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CheckFlag {
    Command(String),
    NoCheck,
    /// Takes back an earlier flag, so that the config decides. It is never stored.
    #[serde(rename = "usual")]
    FromConfig,
}

/// Flags and config files, resolved for one task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskSettings {
    pub agent: String,
    /// The agent that reviews and judges where the flow names none. Without one, `agent` does.
    pub reviewer: Option<String>,
    pub model: Option<String>,
    /// Before `max_mode`, which is applied again at each start.
    pub mode: Mode,
    pub allow: Vec<String>,
    pub checks: Vec<Script>,
    pub setup: Vec<Script>,
    pub teardown: Vec<Script>,
    /// The command that `try` runs.
    pub dev: Option<Script>,
    /// Patterns of ignored files to copy, for each repository.
    pub copy: Vec<Vec<String>>,
    /// Globs of the test files, for each repository. With none, conventions decide.
    pub tests: Vec<Vec<String>>,
    /// Whether work that changes tests must pass the base's tests to land by itself.
    pub protects_tests: bool,
    pub auto_land: bool,
    pub land: LandMethod,
    pub pull: PullSettings,
    pub branch_template: Option<String>,
    pub check_rounds: u32,
    pub review_rounds: u32,
    /// For the commands of a flow's own check steps.
    pub check_timeout: Duration,
    pub crash_retries: u32,
    pub budget: Budget,
    pub sandbox: SandboxSetting,
    /// The pool that the task runs in, if it does not run on this machine.
    pub pool: Option<String>,
    /// The commands above that came from a repository, and so run only once trusted.
    pub needs: Vec<Grant>,
}

impl TaskSettings {
    pub const fn default_rounds() -> u32 {
        3
    }

    pub const fn default_check_timeout() -> Duration {
        Duration::from_secs(30 * 60)
    }

    /// The setup scripts on one line, or `None` if there are none.
    pub fn setup_line(&self) -> Option<String> {
        let describe = |script: &Script| {
            let origin = if script.is_detected { " (detected)" } else { "" };
            format!("{}{origin}", script.summary())
        };
        let scripts: Vec<String> = self.setup.iter().map(describe).collect();
        (!scripts.is_empty()).then(|| scripts.join("; "))
    }

    /// The checks on one line, or `None` if there are none.
    pub fn check_line(&self) -> Option<String> {
        let commands: Vec<&str> = self.checks.iter().map(|check| check.command.as_str()).collect();
        (!commands.is_empty()).then(|| commands.join("; "))
    }
}
