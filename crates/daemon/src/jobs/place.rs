//! Finding a task its place: bases, settings, directory, branch and ports.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use inspan_core::{
    Environment, Order, Origin, PORTS_PER_TASK, Refusal, Resolution, Settings, Task, Tree,
};
use inspan_git::{Git, Repo};

use crate::base::Resolved;
use crate::intake;
use crate::state::Daemon;

/// Ports are given from this many blocks, starting at `first_port`.
const PORT_BLOCKS: u32 = 1_000;

pub(super) fn resolve(
    daemon: &Daemon,
    task: &Task,
    environment: &Environment,
    taken_ports: &[u16],
) -> Result<Resolution, Refusal> {
    let config = daemon.config.in_force();
    let mut order = Order::clone(&task.order);
    order.flags.agent = Some(task.settings.agent.clone());
    // An attempt has the settings and the flow that its fork gave it.
    let is_attempt = order.origin == Origin::Attempt;
    let frozen = is_attempt.then_some(&task.flow);
    let Resolved { settings, flow, tips } = daemon.resolve(&config, &order, frozen, environment)?;
    let settings = if is_attempt { Settings::clone(&task.settings) } else { settings };
    let tips = task.footing.clone().unwrap_or(tips);
    let git = Git::new(environment.clone());
    let repos: Vec<Repo> = order.repos.iter().map(|source| git.repo(source)).collect();

    // A database that was lost or restored may have left a directory of the usual name.
    let names = [task.name(), format!("{}-{}", task.name(), task.token)];
    let mut dirs = names.iter().map(|name| daemon.home.workspaces().join(name));
    let mut dir = dirs.find(|dir| !dir.exists()).unwrap_or_default();
    let mut trees: Vec<Tree> = Vec::new();
    for (repo, tip) in repos.iter().zip(tips) {
        let name = repo.path.file_name().map_or("repo".into(), |name| name.to_string_lossy());
        let name = name.strip_suffix(".git").filter(|name| !name.is_empty()).unwrap_or(&name);
        let mut worktree = dir.join(name);
        if trees.iter().any(|tree| tree.worktree == worktree) {
            worktree = dir.join(format!("{name}-{}", trees.len() + 1));
        }
        let (mut head, mut base_commit) = (tip.clone(), tip);
        if let Origin::Adopted { head: found, worktree: existing } = &order.origin {
            base_commit = repo.merge_base(found, &head)?.unwrap_or(base_commit);
            head = found.clone();
            worktree = existing.clone().unwrap_or(worktree);
            dir = worktree.parent().unwrap_or(&dir).to_owned();
        }
        trees.push(Tree {
            worktree,
            base_commit,
            head,
            copied: Vec::new(),
            files: Vec::new(),
            landed: None,
            saved: None,
        });
    }
    let branch = branch(task, &repos)?;
    let port = free_ports(config.first_port, task.id.0, taken_ports).ok_or_else(|| {
        Refusal::failure(
            "no block of ports is free from `first_port` up",
            "set a lower `first_port`",
        )
    })?;
    Ok(Resolution { order: Arc::clone(&task.order), settings, flow, dir, branch, port, trees })
}

fn branch(task: &Task, repos: &[Repo]) -> Result<String, Refusal> {
    let is_free = |name: &str| repos.iter().try_for_each(|repo| intake::check_branch(repo, name));
    match &task.order.branch {
        Some(name) if matches!(task.order.origin, Origin::Adopted { .. }) => Ok(name.clone()),
        Some(name) => is_free(name).map(|()| name.clone()),
        None => {
            let name = task.name();
            let usual = [format!("inspan/{name}"), format!("inspan/{name}-{}", &task.token.0[..6])];
            // A branch called `inspan` is in the way of all under `inspan/`.
            let last = format!("inspan-{name}");
            usual
                .into_iter()
                .find(|name| is_free(name).is_ok())
                .map_or_else(|| is_free(&last).map(|()| last.clone()), Ok)
        }
    }
}

/// Each task looks from a block of its own, so that tasks which start together seldom collide.
fn free_ports(first: u16, task: u32, taken: &[u16]) -> Option<u16> {
    let size = u32::from(PORTS_PER_TASK);
    let blocks = PORT_BLOCKS.min(u32::from(u16::MAX - first) / size);
    let starts =
        (0..blocks).map(|nth| u32::from(first) + (task + blocks - 1 + nth) % blocks * size);
    starts.filter_map(|start| u16::try_from(start).ok()).find(|start| {
        let is_free = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
        taken.iter().all(|other| other.abs_diff(*start) >= PORTS_PER_TASK)
            && (*start..start + PORTS_PER_TASK).all(is_free)
    })
}
