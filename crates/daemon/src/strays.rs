//! Branches and worktrees of inspan's that no task owns, as a lost or restored database leaves them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use inspan_core::{Order, Origin, Phase, Refusal, Task};
use inspan_git::Git;
use inspan_protocol::api::{Stray, TaskRequest};
use inspan_sys::files;
use inspan_sys::process::Process;
use inspan_sys::sweep::Sweep;

use crate::state::Daemon;

/// What tasks hold in one repository.
#[derive(Default)]
struct Owned {
    branches: BTreeSet<String>,
    worktrees: BTreeSet<PathBuf>,
}

impl Daemon {
    /// Looks in every repository that has had a task or has a worktree here, and in `also`'s.
    pub(crate) fn strays(&self, also: Option<PathBuf>) -> Result<Vec<Stray>, Refusal> {
        let mut repos: BTreeMap<PathBuf, Owned> = BTreeMap::new();
        self.scan(|task| {
            for (index, source) in task.order.repos.iter().enumerate() {
                repos.entry(source.path.clone()).or_default().add(&task, index);
            }
            None::<()>
        })?;
        for spare in self.spares() {
            repos.entry(spare.source.path).or_default().worktrees.insert(spare.worktree);
        }
        for (repo, worktree) in crate::trial::worktrees(&self.home) {
            repos.entry(repo).or_default().worktrees.insert(worktree);
        }
        let git = Git::new(self.environment.clone());
        let workspaces = self.home.workspaces();
        let worktrees =
            files::children(&workspaces).flat_map(|workspace| files::children(&workspace));
        for dir in worktrees.filter(|dir| dir.join(".git").is_file()).chain(also) {
            if let Ok(repo) = git.discover(&dir) {
                repos.entry(repo.path).or_default();
            }
        }

        let mut strays = Vec::new();
        for (path, owned) in repos {
            let Some(repo) = git.discover(&path).ok().filter(|repo| repo.path == path) else {
                continue;
            };
            let checkouts = repo.checkouts()?;
            // One that is checked out elsewhere is the user's, or another home's.
            let is_checked_out =
                |name: &String| checkouts.iter().any(|it| it.branch.as_ref() == Some(name));
            for (name, head) in repo.branches("inspan/")? {
                if !owned.branches.contains(&name) && !is_checked_out(&name) {
                    strays.push(Stray {
                        repo: path.clone(),
                        branch: Some(name),
                        head,
                        worktree: None,
                    });
                }
            }
            let is_stray = |dir: &Path| {
                dir.starts_with(&workspaces) && dir.exists() && !owned.worktrees.contains(dir)
            };
            strays.extend(checkouts.into_iter().filter(|it| is_stray(&it.path)).filter_map(|it| {
                Some(Stray {
                    repo: path.clone(),
                    branch: it.branch,
                    head: it.head?,
                    worktree: Some(it.path),
                })
            }));
        }
        Ok(strays)
    }

    /// A paused task that takes a stray's work through the check and approval.
    pub(crate) fn adoption(&self, stray: Stray) -> Result<(Order, TaskRequest), Refusal> {
        if !self.strays(Some(stray.repo.clone()))?.contains(&stray) {
            return Err(Refusal::conflict(
                "that has changed, or a task owns it",
                "run `inspan doctor` again",
            ));
        }
        let Stray { repo, branch, head, worktree } = stray;
        let works_in_it = |it: &Process| {
            it.directory().zip(worktree.as_ref()).is_some_and(|(at, dir)| at.starts_with(dir))
        };
        if Sweep::of_home(&self.home).find().is_ok_and(|found| found.iter().any(works_in_it)) {
            return Err(Refusal::conflict(
                "a run that no task owns is still at work there",
                "`inspan daemon stop --all` ends it",
            ));
        }
        let prompt =
            format!("Finish the work found on {}", branch.as_deref().unwrap_or(head.short()));
        let order =
            Order { branch, origin: Origin::FoundBranch { head, worktree }, ..Order::default() };
        let mut request = TaskRequest {
            prompt: Some(prompt),
            repos: vec![repo],
            paused: true,
            ..TaskRequest::default()
        };
        request.flags.auto_land = Some(false);
        Ok((order, request))
    }
}

impl Owned {
    fn add(&mut self, task: &Task, index: usize) {
        match (&task.workspace, &task.order.origin) {
            (Some(workspace), _) => {
                if workspace.phase != Phase::Removed || task.keeps_branch() {
                    self.branches.insert(workspace.branch.clone());
                    self.worktrees.insert(workspace.trees[index].worktree.clone());
                }
            }
            (None, Origin::FoundBranch { worktree, .. }) if !task.is_final() => {
                self.branches.extend(task.order.branch.clone());
                self.worktrees.extend(worktree.clone());
            }
            (None, _) => {}
        }
    }
}
