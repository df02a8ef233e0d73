//! Orphans: branches and worktrees that inspan made and no task owns, as after the database was lost
//! or restored. The API calls them strays.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::spec::{TaskOrigin, TaskSpec};
use inspan_core::workspace::WorkspacePhase;
use inspan_core::{Environment, Task, UserError};
use inspan_git::{Checkout, Git};
use inspan_protocol::api::{Orphan, TaskRequest};
use inspan_sys::process::Process;
use inspan_sys::run_processes::RunProcesses;
use inspan_sys::{Home, files};

use crate::spares::Spares;
use crate::state_reader::StateReader;

/// What tasks own in one repository.
#[derive(Default)]
struct OwnedByTasks {
    branches: BTreeSet<String>,
    worktrees: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub(crate) struct OrphanFinder {
    home: Arc<Home>,
    environment: Arc<Environment>,
    state: StateReader,
    spares: Spares,
}

impl OrphanFinder {
    pub(crate) fn new(
        home: Arc<Home>,
        environment: Arc<Environment>,
        state: StateReader,
        spares: Spares,
    ) -> Self {
        Self { home, environment, state, spares }
    }

    /// Looks in every repository that has had a task or has a worktree here, and in the one at `also`.
    pub(crate) fn find(&self, also: Option<PathBuf>) -> Result<Vec<Orphan>, UserError> {
        let mut repos: BTreeMap<PathBuf, OwnedByTasks> = BTreeMap::new();
        self.state.scan(|task| {
            for (index, source) in task.spec.repos.iter().enumerate() {
                repos.entry(source.path.clone()).or_default().add(&task, index);
            }
            None::<()>
        })?;
        for spare in self.spares.list() {
            repos.entry(spare.source.path).or_default().worktrees.insert(spare.worktree);
        }
        for (repo, worktree) in crate::setup_trial::worktrees(&self.home) {
            repos.entry(repo).or_default().worktrees.insert(worktree);
        }
        let git = Git::new(Environment::clone(&self.environment));
        let workspaces = self.home.workspaces();
        let worktrees =
            files::children(&workspaces).flat_map(|workspace| files::children(&workspace));
        for dir in worktrees.filter(|dir| dir.join(".git").is_file()).chain(also) {
            if let Ok(repo) = git.discover(&dir) {
                repos.entry(repo.path).or_default();
            }
        }

        let mut orphans = Vec::new();
        for (path, owned) in repos {
            let Some(repo) = git.discover(&path).ok().filter(|repo| repo.path == path) else {
                continue;
            };
            let checkouts = repo.checkouts()?;
            // A branch that is checked out elsewhere is the user's, or another home's.
            let is_checked_out = |name: &String| {
                checkouts.iter().any(|checkout| checkout.branch.as_ref() == Some(name))
            };
            for (name, head) in repo.branches("inspan/")? {
                if !owned.branches.contains(&name) && !is_checked_out(&name) {
                    orphans.push(Orphan {
                        repo: path.clone(),
                        branch: Some(name),
                        head,
                        worktree: None,
                    });
                }
            }
            for Checkout { path: dir, branch, head, .. } in checkouts {
                if dir.starts_with(&workspaces)
                    && dir.exists()
                    && !owned.worktrees.contains(&dir)
                    && let Some(head) = head
                {
                    orphans.push(Orphan { repo: path.clone(), branch, head, worktree: Some(dir) });
                }
            }
        }
        Ok(orphans)
    }

    /// A paused task that takes an orphan's work through the check and approval.
    pub(crate) fn adoption(&self, orphan: Orphan) -> Result<(TaskSpec, TaskRequest), UserError> {
        if !self.find(Some(orphan.repo.clone()))?.contains(&orphan) {
            return Err(UserError::conflict(
                "that branch or worktree has changed, or a task now owns it",
                "run `inspan doctor` again",
            ));
        }
        let Orphan { repo, branch, head, worktree } = orphan;
        let works_in_it = |process: &Process| {
            process.directory().zip(worktree.as_ref()).is_some_and(|(at, dir)| at.starts_with(dir))
        };
        if RunProcesses::of_home(&self.home).find().is_ok_and(|found| found.iter().any(works_in_it))
        {
            return Err(UserError::conflict(
                "a run that no task owns is still working in that worktree",
                "`inspan daemon stop --all` ends it",
            ));
        }
        let prompt =
            format!("Finish the work found on {}", branch.as_deref().unwrap_or(head.short()));
        let spec = TaskSpec {
            branch,
            origin: TaskOrigin::FoundBranch { head, worktree },
            ..TaskSpec::default()
        };
        let mut request = TaskRequest {
            prompt: Some(prompt),
            repos: vec![repo],
            paused: true,
            ..TaskRequest::default()
        };
        request.flags.auto_land = Some(false);
        Ok((spec, request))
    }
}

impl OwnedByTasks {
    fn add(&mut self, task: &Task, index: usize) {
        match (&task.workspace, &task.spec.origin) {
            (Some(workspace), _) => {
                if workspace.phase != WorkspacePhase::Removed || task.keeps_branch() {
                    self.branches.insert(workspace.branch.clone());
                    self.worktrees.insert(workspace.trees[index].worktree.clone());
                }
            }
            (None, TaskOrigin::FoundBranch { worktree, .. }) if !task.is_final() => {
                self.branches.extend(task.spec.branch.clone());
                self.worktrees.extend(worktree.clone());
            }
            (None, _) => {}
        }
    }
}
