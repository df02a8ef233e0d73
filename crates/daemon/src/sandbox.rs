//! Describing a workspace's sandbox, for its runs and for the git that works on it.

use std::path::{Path, PathBuf};

use inspan_config::Config;
use inspan_core::sandbox::{Purpose, Repo, Spec, Switch, Tier};
use inspan_core::{Environment, Script, Source, Task, Token};
use inspan_git::{Git, GitError, Worktree};
use inspan_sys::Home;

use crate::jobs;
use crate::state::Daemon;

/// The sandbox of a workspace on this machine, for a script. `owner` is the token of its task, and
/// each of `trees` a repository, its worktree and a revision that no agent has written.
pub fn spec<'a>(
    home: &Home,
    config: &Config,
    switch: Switch,
    owner: &Token,
    workspace: &Path,
    trees: impl IntoIterator<Item = (&'a Source, &'a Path, String)>,
) -> Spec {
    let repo = |(source, worktree, base): (&Source, &Path, String)| Repo {
        worktree: worktree.to_owned(),
        checkout: source.path.clone(),
        git_dir: source.git_dir.clone(),
        added_from: source.added_from.clone(),
        token: owner.clone(),
        base,
    };
    let repos: Vec<Repo> = trees.into_iter().map(repo).collect();
    let checkouts: Vec<&Path> = repos.iter().map(|repo| repo.checkout.as_path()).collect();
    let mut private = home.private();
    private.extend(
        config.agents.values().flat_map(|profile| inspan_sandbox::agent_dirs(&profile.env)),
    );
    Spec {
        is_read_only: false,
        tier: if switch == Switch::Off { Tier::Off } else { inspan_sandbox::tier(home.dir()) },
        purpose: Purpose::Script,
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
pub fn confines_base_setup(switch: Switch, script: &Script) -> bool {
    switch == Switch::Required || script.is_detected
}

/// The absolute paths among a command's words. One in the home directory starts with `~`.
pub fn paths_in(command: &str) -> impl Iterator<Item = PathBuf> {
    let words = command.split(|c: char| c.is_whitespace() || "\"'=;&|<>()".contains(c));
    words.filter_map(|word| {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
        in_home
            .map(|rest| format!("~/{rest}").into())
            .or(word.starts_with('/').then(|| word.into()))
    })
}

impl Daemon {
    /// `None` until the task has a workspace.
    pub(crate) fn sandbox_of(&self, task: &Task) -> Option<Spec> {
        let workspace = task.workspace.as_ref()?;
        let trees = task.order.repos.iter().zip(&workspace.trees).map(|(source, tree)| {
            // Its base commit is then another agent's work.
            let is_on_task = source.trunk.is_some() || task.footing.is_some();
            let base = if is_on_task {
                format!("refs/heads/{}", source.trunk())
            } else {
                tree.base_commit.to_string()
            };
            (source, tree.worktree.as_path(), base)
        });
        let config = self.config.in_force();
        let mut spec =
            spec(&self.home, &config, task.settings.sandbox, &task.token, &workspace.dir, trees);
        spec.port = workspace.port;
        spec.settings.hosts.extend(self.world().allowed_hosts(task));
        spec.named.extend(task.settings.checks.iter().flat_map(|check| paths_in(&check.command)));
        Some(spec)
    }

    /// The git for a task's worktrees, which runs nothing of the agent's outside the sandbox.
    pub(crate) fn git_for(&self, task: &Task, environment: Environment) -> Git {
        match self.sandbox_of(task) {
            Some(spec) => Git::guarded(environment, spec),
            None => Git::new(environment),
        }
    }

    /// Brings out what was committed in its sandboxes, even if they have been turned off since.
    pub(crate) fn take_commits(
        &self,
        task: &Task,
        environment: &Environment,
    ) -> Result<(), GitError> {
        let has_had_one = self.home.sandbox_state(&task.token).exists();
        let Some(spec) = has_had_one.then(|| self.sandbox_of(task)).flatten() else {
            return Ok(());
        };
        let tier = inspan_sandbox::tier(self.home.dir());
        let git = Git::guarded(environment.clone(), Spec { tier, ..spec });
        jobs::worktrees(&git, task).iter().try_for_each(Worktree::take_commits)
    }

    pub(crate) fn tier_of(&self, task: &Task) -> Tier {
        match task.settings.sandbox {
            Switch::Off => Tier::Off,
            _ => task.placement.sandbox.unwrap_or_else(|| inspan_sandbox::tier(self.home.dir())),
        }
    }
}
