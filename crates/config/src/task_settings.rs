//! The settings that can differ from one repository or task to the next.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use inspan_core::agent::Mode;
use inspan_core::budget::Budget;
use inspan_core::forge::{MergeMethod, PullSettings};
use inspan_core::landing::LandMethod;
use inspan_core::sandbox::SandboxSetting;
use inspan_core::spec::{Flags, TaskSettings};

use crate::ConfigError;
use crate::global_settings::GlobalSettings;
use crate::setting_macros::{WhoMaySet, layered_settings};
use crate::toml_reader::{self, AllowPatterns, File, Globs, Paths, Table};
use crate::value_types::{
    BranchTemplate, Dollars, Hosts, Limit, MaybeCommand, Spares, VariableNames,
};

pub const REPO_FILE: &str = ".inspan/config.toml";

/// The tables of the user's config.
const TABLES: [&str; 7] = ["agents", "forges", "jira", "notify", "pools", "repos", "trace"];

layered_settings! {
    /// The user's defaults, a `[repos."PATH"]` section, or a repository's own file.
    pub struct TaskSettingsLayer {
        /// The [agent](agents.md). If unset, the first known CLI on `PATH`.
        #[set_by(Repository, Agent)]
        agent: String;
        /// If unset, the agent's own choice.
        #[set_by(Repository, Agent)]
        model: String;
        /// What the agent may do without asking; see [modes](agents.md#modes).
        #[set_by(Repository, Agent)]
        mode: Mode = "edit";
        /// [Patterns](agents.md#allow-commands) of commands that need no permission. The lists
        /// of all layers add up.
        allow: Vec<String> as AllowPatterns = [];
        /// The [flow](flows.md).
        #[set_by(Repository, Agent)]
        flow: String = "code";
        /// The agent that [reviews](flows.md#have-another-agent-review-the-work). If unset, the task's own.
        #[set_by(Repository)]
        reviewer: String;
        /// A shell command that must pass.
        #[set_by(Repository)]
        check: String;
        /// A shell command that prepares a [workspace](workspaces.md#write-your-own-setup), or `""`
        /// for none. If unset, it is [detected](workspaces.md#dependencies).
        #[set_by(Repository)]
        setup: String as MaybeCommand;
        /// A shell command that runs before a workspace is removed.
        #[set_by(Repository)]
        teardown: String;
        /// A shell command that starts the project, for [`try`](review.md#try-it). If unset, it is the
        /// `dev` or `start` script of `package.json`.
        #[set_by(Repository)]
        dev: String;
        /// The time limit of `check`.
        #[set_by(Repository)]
        check_timeout: Duration as Limit = "30m";
        /// The time limit of `setup`. If unset, a detected setup has 60 minutes.
        #[set_by(Repository)]
        setup_timeout: Duration as Limit = "10m";
        /// The time limit of `teardown`.
        #[set_by(Repository)]
        teardown_timeout: Duration as Limit = "2m";
        /// Globs of ignored files to copy into the worktree.
        #[set_by(Repository)]
        copy: Vec<String> as Globs = [];
        /// Globs of the [test files](evidence.md#which-files-are-tests). If empty, each ecosystem's
        /// conventions decide.
        #[set_by(Repository)]
        tests: Vec<String> as Globs = [];
        /// Whether work that changes tests must [pass the base's tests](evidence.md#old-tests-on-new-code)
        /// to land by itself.
        protect_tests: bool = true;
        /// Repairs of a failed check before the task asks.
        #[set_by(Repository)]
        check_rounds: u32 = 3;
        /// Repairs after a review before the task asks.
        #[set_by(Repository)]
        review_rounds: u32 = 3;
        /// Retries of a crashed agent before the task asks.
        #[set_by(Repository)]
        crash_retries: u32 = 3;
        /// The branch that tasks start from and land on. If unset, the checkout's branch.
        base: String;
        /// The name of a task's branch, with `{id}`, `{slug}` or `{issue}`. If unset,
        /// `inspan/{id}-{slug}`. A name that is taken gets a suffix.
        #[set_by(Repository)]
        branch_template: String as BranchTemplate;
        /// How work joins its base: `"squash"`, `"merge"`, `"rebase"`, `"pr"` or `"none"`.
        #[set_by(Repository)]
        land: LandMethod = "squash";
        /// Land without approval, if the task has a check or `--no-check`. An agent can turn it on
        /// only if its own task has it.
        #[set_by(Agent)]
        auto_land: bool = false;
        /// The remote for [pull requests](pull-requests.md). If unset, `origin` or the only one.
        remote: String;
        /// The remote of [your fork](pull-requests.md#from-a-fork), which branches are pushed to. If
        /// unset, `remote`.
        push_remote: String;
        /// Accounts whose comments and reviews count like a writer's, such as `"helper[bot]"`.
        review_bots: Vec<String> = [];
        /// Open a pull request as a draft.
        #[set_by(Repository)]
        draft: bool = false;
        /// How a ready pull request is merged: `"squash"`, `"merge"`, `"rebase"` or `"never"`.
        merge: MergeMethod = "never";
        /// Repairs of a pull request's failed CI before the task asks.
        #[set_by(Repository)]
        ci_rounds: u32 = 3;
        /// Repairs after a pull request's comments before the task asks.
        #[set_by(Repository)]
        comment_rounds: u32 = 10;
        /// How long to wait for a pull request's first CI check before taking it to have none.
        #[set_by(Repository)]
        ci_wait: Duration = "1m";
        /// How long a pull request's green checks must stay the same before it is merged.
        ci_settle: Duration = "1m";
        /// How long to [wait](pull-requests.md#deadlines) for checks, a merge queue or a service that
        /// is down, before the task asks.
        forge_timeout: Duration as Limit = "6h";
        /// How long to wait for a review, a merge or a blocking issue, before the task asks. A closed
        /// pull request is polled for as long.
        team_timeout: Duration as Limit = "7d";
        /// What [one task](queue.md#set-a-budget) may spend.
        #[set_by(Agent)]
        budget: u64 as Dollars;
        /// The tokens that one task may use.
        #[set_by(Agent)]
        token_budget: u64 as NonZeroU64;
        /// How long one task may run.
        #[set_by(Agent)]
        time_limit: Duration as Limit;
        /// The [pool](scaling.md) that tasks run on.
        on: String = "local";
        /// Workspaces to [prepare ahead](workspaces.md#keep-spare-workspaces), at most 64. If unset, a
        /// large repository has one, with no setup.
        spare_workspaces: u32 as Spares;
        /// [The sandbox](sandbox.md) is on if this is unset, stricter if true, and off if false.
        sandbox: bool;
        /// Hosts that confined commands [may reach](sandbox.md#open-more). This list and the
        /// next three add up across layers.
        sandbox_hosts: Vec<String> as Hosts = [];
        /// Paths that confined commands may read, and sockets that they may connect to.
        sandbox_paths: Vec<PathBuf> as Paths = [];
        /// Directories that confined commands may write to.
        sandbox_caches: Vec<PathBuf> as Paths = [];
        /// Variables that confined commands keep although they look secret.
        sandbox_env: Vec<String> as VariableNames = [];
    }
}

impl TaskSettingsLayer {
    /// Reads a repository's own file. `name` is what to call the file in an error.
    pub fn of_repo(name: &str, bytes: &[u8]) -> Result<Self, ConfigError> {
        File::new(name, &toml_reader::read(name, bytes)?).parse(|table| {
            let per_task =
                Self::KEYS.iter().filter(|key| !key.set_by.contains(&WhoMaySet::Repository));
            let user_only = per_task.chain(GlobalSettings::KEYS).map(|key| key.name).chain(TABLES);
            for key in user_only {
                table.forbid(key, "a repository cannot set", "move it to your own config")?;
            }
            Self::read(table)
        })
    }

    /// Reads a `[repos."PATH"]` section.
    pub(crate) fn of_user(table: &mut Table) -> Result<Self, ConfigError> {
        for key in GlobalSettings::KEYS {
            let remedy = "it applies to all tasks; move it above the first heading";
            table.forbid(key.name, "a section for one repository cannot set", remedy)?;
        }
        Self::read(table)
    }

    /// A task's settings as far as these keys and its flags decide them. The caller fills in what
    /// also depends on the agent's profile or on the task's other repositories.
    pub(crate) fn task_settings(&self, flags: &Flags) -> TaskSettings {
        let budget =
            Budget { micro_usd: self.budget, tokens: self.token_budget, time: self.time_limit };
        let merge = flags.merge.unwrap_or(self.merge());
        TaskSettings {
            model: self.model.clone(),
            mode: self.mode(),
            budget: flags.budget.or(budget),
            land: flags.land.unwrap_or(self.land()),
            pull: PullSettings {
                is_draft: flags.draft.unwrap_or(self.draft()),
                merge: (merge != MergeMethod::Never).then_some(merge),
                ci_rounds: self.ci_rounds(),
                comment_rounds: self.comment_rounds(),
                ci_wait: self.ci_wait(),
                ci_settle: self.ci_settle(),
                forge_timeout: self.forge_timeout(),
                team_timeout: self.team_timeout(),
            },
            branch_template: self.branch_template.clone(),
            check_timeout: self.check_timeout(),
            check_rounds: self.check_rounds(),
            review_rounds: self.review_rounds(),
            crash_retries: self.crash_retries(),

            agent: String::new(),
            reviewer: None,
            pool: None,
            allow: Vec::new(),
            auto_land: false,
            protects_tests: true,
            tests: Vec::new(),
            sandbox: SandboxSetting::default(),
            copy: Vec::new(),
            checks: Vec::new(),
            setup: Vec::new(),
            teardown: Vec::new(),
            dev: None,
            needs: Vec::new(),
        }
    }
}

/// The first of these flags that an agent may not give its child. A flag has the name of its
/// setting, and one that is not declared with `set_by(Agent)` is refused.
pub fn flag_forbidden_to_agents(flags: &Flags) -> Option<String> {
    let is_allowed = |name: &str| {
        TaskSettingsLayer::KEYS
            .iter()
            .any(|key| key.name == name && key.set_by.contains(&WhoMaySet::Agent))
    };
    let given = serde_json::json!(flags);
    let unset = serde_json::json!(Flags::default());
    let mut fields = given.as_object().into_iter().flatten();
    let (name, _) = fields.find(|(name, value)| **value != unset[name] && !is_allowed(name))?;
    Some(name.clone())
}

#[cfg(test)]
mod tests {
    use inspan_core::spec::CheckFlag;

    use super::*;

    #[test]
    fn a_repository_is_told_which_keys_are_the_users() {
        for line in ["auto_land = true", "log_limit = '1MiB'", "max_live = 2", "pools = {}"] {
            let key = line.split(' ').next().unwrap();
            let error = TaskSettingsLayer::of_repo("own", line.as_bytes()).unwrap_err();
            assert_eq!(error.to_string(), format!("own:1: a repository cannot set `{key}`"));
        }
    }

    #[test]
    fn a_repository_is_not_pointed_to_a_key_that_it_cannot_set() {
        let error = TaskSettingsLayer::of_repo("own", b"auto_lnd = true").unwrap_err();
        assert!(!error.remedy.contains("auto_land"), "{}", error.remedy);
    }

    #[test]
    fn an_agent_may_give_only_the_flags_that_are_declared_for_it() {
        let budget = Budget { tokens: Some(1), ..Budget::default() };
        let allowed = Flags { model: Some("m".into()), budget, ..Flags::default() };
        assert_eq!(flag_forbidden_to_agents(&allowed), None);
        let cases = [
            ("check", Flags { check: Some(CheckFlag::NoCheck), ..allowed.clone() }),
            ("allow", Flags { allow: vec!["Bash".into()], ..allowed.clone() }),
            ("sandbox", Flags { sandbox: Some(false), ..allowed.clone() }),
            ("on", Flags { on: Some("farm".into()), ..allowed.clone() }),
            ("draft", Flags { draft: Some(false), ..allowed }),
        ];
        for (name, flags) in cases {
            assert_eq!(flag_forbidden_to_agents(&flags).as_deref(), Some(name));
        }
    }
}
