//! The settings that can differ from one repository to the next.

use std::num::NonZeroU64;
use std::path::{Component, Path};
use std::time::Duration;

use inspan_core::{Budget, Landing, MergeMethod, Mode, sandbox, text};

use crate::ConfigError;
use crate::table::{self, File, Table};
use crate::value::{BranchTemplate, Dollars, Hosts, Limit, MaybeCommand, Spares, VariableNames};

pub const REPO_FILE: &str = ".inspan/config.toml";

/// What a repository must not decide for the person who works in it.
const USER_ONLY: &[&str] = &[
    "spare_workspaces",
    "on",
    "pools",
    "forges",
    "linear_api",
    "merge",
    "poll_every",
    "remote",
    "max_children",
    "max_depth",
    "max_descendants",
    "max_messages",
    "trace",
    "scan_roots",
    "budget",
    "daily_budget",
    "notify",
    "sandbox",
    "sandbox_caches",
    "sandbox_env",
    "sandbox_hosts",
    "sandbox_paths",
    "time_limit",
    "token_budget",
    "agents",
    "allow",
    "auto_land",
    "base",
    "max_mode",
    "repos",
    "slots",
];

/// The user's defaults, a `[repos."PATH"]` section, or a repository's own file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    pub agent: Option<String>,
    pub reviewer: Option<String>,
    pub flow: Option<String>,
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub check: Option<String>,
    pub check_timeout: Option<Duration>,
    /// Empty for none; unset for one that is detected.
    pub setup: Option<String>,
    pub teardown: Option<String>,
    pub setup_timeout: Option<Duration>,
    pub teardown_timeout: Option<Duration>,
    pub copy: Option<Vec<String>>,
    pub land: Option<Landing>,
    pub draft: Option<bool>,
    pub merge: Option<MergeMethod>,
    pub remote: Option<String>,
    pub on: Option<String>,
    pub spare_workspaces: Option<u32>,
    pub branch_template: Option<String>,
    pub ci_rounds: Option<u32>,
    pub comment_rounds: Option<u32>,
    pub ci_wait: Option<Duration>,
    pub check_rounds: Option<u32>,
    pub review_rounds: Option<u32>,
    pub crash_retries: Option<u32>,
    pub allow: Vec<String>,
    pub auto_land: Option<bool>,
    pub base: Option<String>,
    pub budget: Budget,
    pub sandbox: Option<bool>,
    pub sandbox_settings: sandbox::Settings,
}

impl Section {
    /// Reads a repository's own file. `name` is what to call it in an error.
    pub fn of_repo(name: &str, bytes: &[u8]) -> Result<Self, ConfigError> {
        File { name, text: &table::read(name, bytes)? }.parse(|table| {
            match USER_ONLY.iter().find(|key| table.has(key)) {
                Some(key) => Err(table.fault(
                    key,
                    format!("a repository cannot set `{key}`"),
                    "move it to your own config",
                )),
                None => Self::shared(table),
            }
        })
    }

    pub(crate) fn of_user(
        table: &mut Table,
        user_home: Option<&Path>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            sandbox_settings: sandbox::Settings {
                caches: table.paths("sandbox_caches", user_home)?,
                paths: table.paths("sandbox_paths", user_home)?,
                env: table
                    .get("sandbox_env")?
                    .map(|VariableNames(names)| names)
                    .unwrap_or_default(),
                hosts: table.get("sandbox_hosts")?.map(|Hosts(hosts)| hosts).unwrap_or_default(),
            },
            sandbox: table.get("sandbox")?,
            budget: Budget {
                micro_usd: table.get("budget")?.map(|Dollars(micros)| micros),
                tokens: table.get("token_budget")?.map(NonZeroU64::get),
                time: table.get("time_limit")?.map(|Limit(limit)| limit),
            },
            allow: table.allow_patterns()?,
            auto_land: table.get("auto_land")?,
            base: table.get("base")?,
            merge: table.get("merge")?,
            remote: table.get("remote")?,
            on: table.get("on")?,
            spare_workspaces: table.get("spare_workspaces")?.map(|Spares(count)| count),
            ..Self::shared(table)?
        })
    }

    fn shared(table: &mut Table) -> Result<Self, ConfigError> {
        let limit = |limit: Option<Limit>| limit.map(|Limit(limit)| limit);
        let section = Self {
            agent: table.get("agent")?,
            reviewer: table.get("reviewer")?,
            flow: table.get("flow")?,
            model: table.get("model")?,
            mode: table.get("mode")?,
            check: table.get("check")?,
            check_timeout: limit(table.get("check_timeout")?),
            setup: table.get("setup")?.map(|MaybeCommand(command)| command),
            teardown: table.get("teardown")?,
            setup_timeout: limit(table.get("setup_timeout")?),
            teardown_timeout: limit(table.get("teardown_timeout")?),
            copy: table.get("copy")?,
            land: table.get("land")?,
            draft: table.get("draft")?,
            branch_template: table.get("branch_template")?.map(|BranchTemplate(it)| it),
            ci_rounds: table.get("ci_rounds")?,
            comment_rounds: table.get("comment_rounds")?,
            ci_wait: table.get("ci_wait")?,
            check_rounds: table.get("check_rounds")?,
            review_rounds: table.get("review_rounds")?,
            crash_retries: table.get("crash_retries")?,
            ..Self::default()
        };
        let inside = |part: Component| matches!(part, Component::Normal(_) | Component::CurDir);
        let leaves = |pattern: &&String| !Path::new(pattern).components().all(inside);
        match section.copy.iter().flatten().find(leaves) {
            Some(pattern) => Err(table.fault(
                "copy",
                format!("`{}` is outside the repository", text::subject(pattern)),
                "give `copy` paths from the repository's root, without `..`",
            )),
            None => Ok(section),
        }
    }
}
