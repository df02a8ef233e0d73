//! Describing a workspace's sandbox, for its runs and for the git that works on it.

use std::path::{Path, PathBuf};

use inspan_config::Config;
use inspan_core::agent::{Agent, AgentKind};
use inspan_core::sandbox::{SandboxPurpose, SandboxSetting, SandboxSpec, SandboxWorktree, Tier};
use inspan_core::spec::TaskRepo;
use inspan_core::workspace_script::Script;
use inspan_core::{Environment, RandomId, Task, UserError};
use inspan_git::{Git, GitError, Worktree};
use inspan_sys::{Home, IoError};

use crate::live_config::LiveConfig;
use crate::state_reader::StateReader;
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::workspace_paths::{workspace_of, worktrees};

/// The sandbox for a script in a workspace on this machine. `owner` is the token of its task. Each
/// of `trees` is a repository, its worktree, and a revision that no agent has written.
pub(crate) fn spec<'a>(
    home: &Home,
    config: &Config,
    setting: SandboxSetting,
    owner: &RandomId,
    workspace: &Path,
    trees: impl IntoIterator<Item = (&'a TaskRepo, &'a Path, String)>,
) -> SandboxSpec {
    let repo = |(source, worktree, base): (&TaskRepo, &Path, String)| SandboxWorktree {
        worktree: worktree.to_owned(),
        checkout: source.path.clone(),
        git_dir: source.git_dir.clone(),
        added_from: source.added_from.clone(),
        token: owner.clone(),
        entry: None,
        base,
    };
    let repos: Vec<SandboxWorktree> = trees.into_iter().map(repo).collect();
    let checkouts: Vec<&Path> = repos.iter().map(|repo| repo.checkout.as_path()).collect();
    let mut private = home.private();
    private.extend(
        config.agents.values().flat_map(|profile| inspan_sandbox::agent_dirs(&profile.env)),
    );
    SandboxSpec {
        is_read_only: false,
        tier: if setting == SandboxSetting::Off {
            Tier::Off
        } else {
            inspan_sandbox::tier(home.dir())
        },
        purpose: SandboxPurpose::Script,
        settings: config.sandbox_settings(&checkouts),
        workspace: workspace.to_owned(),
        port: 0,
        state: home.sandbox_state(owner),
        shared: home.caches(checkouts.first().unwrap_or(&workspace)),
        private,
        readable: Vec::new(),
        named: Vec::new(),
        daemon_socket: home.daemon_socket().ok(),
        repos,
    }
}

/// A setup that the user wrote runs unconfined on the untouched base, unless `sandbox = true`.
pub(crate) fn confines_base_setup(setting: SandboxSetting, script: &Script) -> bool {
    setting == SandboxSetting::Required || script.is_detected
}

/// Whether the agent's commands run in the sandbox, if there is one. `overrides` are the machine-wide
/// settings that would keep some program's out.
pub(crate) fn confines_agent(setting: SandboxSetting, agent: &Agent, overrides: &[String]) -> bool {
    let is_overridden = inspan_agents::sandbox_override_of(agent, overrides).is_some();
    match (agent.kind, setting) {
        (_, SandboxSetting::Off) => false,
        (AgentKind::Command, _) => setting == SandboxSetting::Required,
        _ => agent.can_be_confined() && !is_overridden,
    }
}

/// The absolute paths among a command's words. One in the home directory starts with `~`.
pub(crate) fn paths_in(command: &str) -> impl Iterator<Item = PathBuf> {
    let words = command.split(|c: char| c.is_whitespace() || "\"'=;&|<>()".contains(c));
    words.filter_map(|word| {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
        in_home
            .map(|rest| format!("~/{rest}").into())
            .or(word.starts_with('/').then(|| word.into()))
    })
}

/// Gives each task its sandbox, and a git that runs the agent's hooks and filters inside it.
#[derive(Clone)]
pub(crate) struct TaskSandboxFactory {
    files: TaskEnvAndAttachments,
    config: LiveConfig,
    state: StateReader,
}

impl TaskSandboxFactory {
    pub(crate) fn new(
        files: TaskEnvAndAttachments,
        config: LiveConfig,
        state: StateReader,
    ) -> Self {
        Self { files, config, state }
    }

    /// Fails if the task has no workspace yet.
    pub(crate) fn spec_of(&self, task: &Task) -> Result<SandboxSpec, UserError> {
        let workspace = workspace_of(task)?;
        let trees = task.spec.repos.iter().zip(&workspace.trees).map(|(source, tree)| {
            // The base commit of a child or a stacked task is another agent's work.
            let base = if source.trunk.is_some() || task.stack_base.is_some() {
                format!("refs/heads/{}", source.trunk())
            } else {
                tree.base_commit.to_string()
            };
            (source, tree.worktree.as_path(), base)
        });
        let config = self.config.in_force();
        let home = self.files.home();
        let mut spec =
            spec(home, &config, task.settings.sandbox, &task.token, &workspace.dir, trees);
        spec.port = workspace.port;
        spec.settings.hosts.extend(self.state.world().allowed_hosts(task));
        spec.named.extend(task.settings.checks.iter().flat_map(|check| paths_in(&check.command)));
        Ok(spec)
    }

    /// The git for a task's worktrees, with the task's own environment.
    pub(crate) fn git(&self, task: &Task) -> Result<Git, IoError> {
        Ok(self.git_with(task, self.files.environment_of(task)?))
    }

    /// The same, for git processes that can later be found by `mark`.
    pub(crate) fn marked_git(&self, task: &Task, mark: &str) -> Result<Git, IoError> {
        Ok(self.git_with(task, self.files.marked_environment(task, mark)?))
    }

    pub(crate) fn git_with(&self, task: &Task, environment: Environment) -> Git {
        match self.spec_of(task) {
            Ok(spec) => Git::guarded(environment, spec),
            Err(_) => Git::new(environment),
        }
    }

    /// Fetches what was committed inside the task's sandbox, even if that has since been turned off.
    pub(crate) fn take_commits(
        &self,
        task: &Task,
        environment: &Environment,
    ) -> Result<(), GitError> {
        if !self.files.home().sandbox_state(&task.token).exists() {
            return Ok(());
        }
        let Ok(spec) = self.spec_of(task) else { return Ok(()) };
        let git =
            Git::guarded(environment.clone(), SandboxSpec { tier: self.local_tier(), ..spec });
        worktrees(&git, task).iter().try_for_each(Worktree::take_commits)
    }

    pub(crate) fn tier_of(&self, task: &Task) -> Tier {
        match task.settings.sandbox {
            SandboxSetting::Off => Tier::Off,
            _ => task.placement.sandbox.unwrap_or_else(|| self.local_tier()),
        }
    }

    /// The first call probes the machine, and so is slow.
    pub(crate) fn local_tier(&self) -> Tier {
        inspan_sandbox::tier(self.files.home().dir())
    }
}
