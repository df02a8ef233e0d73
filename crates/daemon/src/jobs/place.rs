//! Finding a task its place: bases, settings, directory, branch and ports.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inspan_core::{
    Environment, Landing, Order, Origin, Refusal, Resolution, Settings, Task, Tree, text,
};
use inspan_git::{Git, Repo};
use inspan_sys::files;

use super::pulls::Setback;
use crate::base::Resolved;
use crate::intake;
use crate::ports::free_ports;
use crate::state::Daemon;

/// Fetches each base that is a remote's, and returns the branches that those remotes have.
pub(super) fn fetch(
    daemon: &Daemon,
    task: &Task,
    environment: &Environment,
) -> Result<Vec<String>, Setback> {
    let mut branches = Vec::new();
    for source in &task.order.repos {
        if let Some(name) = source.fetched_from().filter(|_| task.order.origin != Origin::Attempt) {
            let remote =
                daemon.remote(Git::new(environment.clone()).repo(source), name, environment);
            remote.fetch(&source.base)?;
            branches.extend(remote.branches()?);
        }
    }
    Ok(branches)
}

pub(super) fn resolve(
    daemon: &Daemon,
    task: &Task,
    environment: &Environment,
    taken_ports: &[u16],
    remote_branches: &[String],
) -> Result<Resolution, Refusal> {
    let config = daemon.config.in_force();
    let mut order = Order::clone(&task.order);
    order.flags.agent = Some(task.settings.agent.clone());
    // An attempt has the settings and the flow that its fork gave it.
    let is_attempt = order.origin == Origin::Attempt;
    let frozen = is_attempt.then_some(&task.flow);
    let Resolved { settings, flow, tips } = daemon.resolve(&config, &order, frozen, environment)?;
    let mut settings = if is_attempt { Settings::clone(&task.settings) } else { settings };
    // Its base was chosen before the config asked for pull requests.
    if settings.land == Landing::Pr && order.repos.iter().any(|it| it.fetched_from().is_none()) {
        settings.land = task.settings.land;
    }
    let tips = task.footing.clone().unwrap_or(tips);
    let git = Git::new(environment.clone());
    let repos: Vec<Repo> = order.repos.iter().map(|source| git.repo(source)).collect();
    let branch = branch(task, &settings, &repos, remote_branches)?;

    let spares: Vec<_> = daemon.spares().collect();
    // One whose ports a task has is that task's, though it has yet to claim it.
    let spare =
        spares.iter().find(|it| it.suits(task, &settings) && !taken_ports.contains(&it.port));
    let (mut dir, port) = match spare {
        Some(spare) => (spare.dir.clone(), spare.port),
        None => {
            let taken: Vec<u16> =
                spares.iter().map(|it| it.port).chain(taken_ports.iter().copied()).collect();
            (free_dir(daemon, task), free_ports(config.first_port, task.id.0, &taken)?)
        }
    };
    let mut trees: Vec<Tree> = Vec::new();
    for (repo, tip) in repos.iter().zip(tips) {
        let name = worktree_name(&repo.path);
        let mut worktree = dir.join(&name);
        if trees.iter().any(|tree| tree.worktree == worktree) {
            worktree = dir.join(format!("{name}-{}", trees.len() + 1));
        }
        let (mut head, mut base_commit) = (tip.clone(), tip);
        if let Origin::FoundBranch { head: found, worktree: existing } = &order.origin {
            base_commit = repo.merge_base(found, &head)?.unwrap_or(base_commit);
            head = found.clone();
            worktree = existing.clone().unwrap_or(worktree);
            // What lies beside another tool's worktree is not this task's.
            let is_foreign = order.imported.is_some() && existing.is_some();
            dir = worktree.parent().filter(|_| !is_foreign).unwrap_or(&worktree).to_owned();
        }
        trees.push(Tree::new(worktree, base_commit, head));
    }
    Ok(Resolution { order: Arc::clone(&task.order), settings, flow, dir, branch, port, trees })
}

impl Daemon {
    /// Why a workspace cannot be given `bytes` more just now, if the disk is too full for that.
    pub(crate) fn lack_of_room(&self, bytes: u64) -> Option<String> {
        let (dir, reserve) = (self.home.workspaces(), self.config.in_force().min_free_disk);
        let needed = reserve.saturating_add(bytes);
        (files::free_space(&dir)? < needed).then(|| {
            format!(
                "It waits for disk space: {} needs {} MiB free (see min_free_disk). `inspan clean` \
                 removes the workspaces of finished tasks.",
                dir.display(),
                needed >> 20
            )
        })
    }
}

/// A database that was lost or restored may have left a directory of the usual name.
fn free_dir(daemon: &Daemon, task: &Task) -> PathBuf {
    let names = [task.name(), format!("{}-{}", task.name(), task.token)];
    let mut dirs = names.iter().map(|name| daemon.home.workspaces().join(name));
    dirs.find(|dir| !dir.exists()).unwrap_or_default()
}

/// Of a repository's worktree in a workspace.
pub(crate) fn worktree_name(repo: &Path) -> String {
    let name = repo.file_name().map_or("repo".into(), |name| name.to_string_lossy());
    name.strip_suffix(".git").filter(|name| !name.is_empty()).unwrap_or(&name).to_owned()
}

fn branch(
    task: &Task,
    settings: &Settings,
    repos: &[Repo],
    remote_branches: &[String],
) -> Result<String, Refusal> {
    let is_free = |name: &str| repos.iter().try_for_each(|repo| intake::check_branch(repo, name));
    match &task.order.branch {
        Some(name) if matches!(task.order.origin, Origin::FoundBranch { .. }) => Ok(name.clone()),
        Some(name) => is_free(name).map(|()| name.clone()),
        None => {
            let name = task.name();
            let template = settings
                .branch_template
                .as_deref()
                .filter(|_| task.order.parent.is_none() || task.lands_by_pull());
            let (id, slug) = name.split_once('-').unwrap_or_default();
            let issue = task.order.issue.as_ref().map_or(id.to_owned(), |it| text::slug(&it.name));
            let first = template
                .unwrap_or("inspan/{id}-{slug}")
                .replace("{id}", id)
                .replace("{slug}", slug)
                .replace("{issue}", &issue);
            let usual = [first.clone(), format!("{first}-{}", &task.token.0[..6])];
            // A branch called `inspan` is in the way of all under `inspan/`.
            let last = format!("inspan-{name}");
            usual
                .into_iter()
                .find(|name| !remote_branches.contains(name) && is_free(name).is_ok())
                .map_or_else(|| is_free(&last).map(|()| last.clone()), Ok)
        }
    }
}
