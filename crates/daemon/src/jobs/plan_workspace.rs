//! The job that decides where a task will work: its bases, settings, directory, branch and ports.

use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::job::{JobResult, WorkspacePlan};
use inspan_core::landing::{LandMethod, LandingObstacle};
use inspan_core::spec::{TaskOrigin, TaskSettings, TaskSpec};
use inspan_core::workspace::WorktreeRecord;
use inspan_core::{Environment, Task, UserError, text};
use inspan_git::{Git, Repo};

use super::JobRunner;
use crate::base_branch_config::{self, ResolvedSettings};
use crate::forge_clients::ForgeFailure;
use crate::workspace_paths::{check_new_branch, worktree_name};
use crate::workspace_ports::free_ports;

impl JobRunner {
    /// Fetches each base that is on a remote, and returns the branches of the remotes that it pushes to.
    pub(super) fn fetch_bases(
        &self,
        task: &Task,
        environment: &Environment,
    ) -> JobResult<Vec<String>> {
        let mut branches = Vec::new();
        if task.spec.origin == TaskOrigin::Attempt {
            return Ok(branches);
        }
        for source in &task.spec.repos {
            if let Some(name) = source.fetched_from() {
                let repo = Git::new(environment.clone()).repo(source);
                let remote = |name| self.forges.remote(repo.clone(), name, environment);
                remote(name).fetch(&source.base)?;
                branches.extend(remote(source.push_remote.as_deref().unwrap_or(name)).branches()?);
            }
        }
        Ok(branches)
    }

    /// An issue may be closed while its task waits in the queue.
    pub(super) fn must_have_open_issue(
        &self,
        task: &Task,
        environment: &Environment,
    ) -> JobResult<()> {
        let is_own = task.spec.parent.is_none() && !task.forge.starts_anyway;
        let Some(issue) = task.spec.issue.as_ref().filter(|_| is_own) else { return Ok(()) };
        let read = || -> Result<_, ForgeFailure> {
            Ok(self.forges.services(environment).tracker_of(issue)?.issue(&issue.name)?)
        };
        let state = match read() {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => "has been closed".to_owned(),
            Err(ForgeFailure(problem)) if problem.needs_person => {
                format!("cannot be read: {}", problem.message)
            }
            Err(outage) => return Err(outage.into()),
        };
        Err(LandingObstacle::IssueNotOpen(format!("Its issue {} {state}.", issue.url)).into())
    }

    pub(super) fn resolve(
        &self,
        task: &Task,
        environment: &Environment,
        taken_ports: &[u16],
        remote_branches: &[String],
    ) -> Result<WorkspacePlan, UserError> {
        let config = self.config.in_force();
        let mut spec = TaskSpec::clone(&task.spec);
        spec.flags.agent = Some(task.settings.agent.clone());
        // An attempt has the settings and the flow that its fork gave it.
        let is_attempt = spec.origin == TaskOrigin::Attempt;
        let frozen = is_attempt.then_some(&task.flow);
        let ResolvedSettings { mut settings, flow, tips } =
            base_branch_config::resolve(self.files.home(), &config, &spec, frozen, environment)?;
        base_branch_config::inherit_checks(&mut settings, &spec, &self.state)?;
        if is_attempt {
            settings = TaskSettings::clone(&task.settings);
        }
        // The task's base was chosen before the config asked for pull requests.
        if settings.land == LandMethod::Pr
            && spec.repos.iter().any(|source| source.fetched_from().is_none())
        {
            settings.land = task.settings.land;
        }
        let tips = task.stack_base.clone().unwrap_or(tips);
        let git = Git::new(environment.clone());
        let repos: Vec<Repo> = spec.repos.iter().map(|source| git.repo(source)).collect();
        let branch = branch(task, &settings, &repos, remote_branches)?;

        let spares: Vec<_> = self.spares.list().collect();
        // A spare whose ports a task has belongs to that task, even before the task claims it.
        let spare = spares
            .iter()
            .find(|spare| spare.suits(task, &settings) && !taken_ports.contains(&spare.port));
        let (mut dir, port) = match spare {
            Some(spare) => (spare.dir.clone(), spare.port),
            None => {
                let taken: Vec<u16> = spares
                    .iter()
                    .map(|spare| spare.port)
                    .chain(taken_ports.iter().copied())
                    .collect();
                (self.free_dir(task), free_ports(config.first_port, task.id.0, &taken)?)
            }
        };
        let mut trees: Vec<WorktreeRecord> = Vec::new();
        for (repo, tip) in repos.iter().zip(tips) {
            let name = worktree_name(&repo.path);
            let mut worktree = dir.join(&name);
            if trees.iter().any(|tree| tree.worktree == worktree) {
                worktree = dir.join(format!("{name}-{}", trees.len() + 1));
            }
            let mut head = tip.clone();
            let mut base_commit = tip;
            if let TaskOrigin::FoundBranch { head: found, worktree: existing } = &spec.origin {
                base_commit = repo.merge_base(found, &head)?.unwrap_or(base_commit);
                head = found.clone();
                worktree = existing.clone().unwrap_or(worktree);
                // The directory around another tool's worktree is not this task's.
                let is_foreign = spec.imported.is_some() && existing.is_some();
                dir = match worktree.parent() {
                    Some(parent) if !is_foreign => parent.to_owned(),
                    _ => worktree.clone(),
                };
            }
            trees.push(WorktreeRecord::new(worktree, base_commit, head));
        }
        Ok(WorkspacePlan { spec: Arc::clone(&task.spec), settings, flow, dir, branch, port, trees })
    }

    /// A database that was lost or restored may have left a directory of the usual name.
    fn free_dir(&self, task: &Task) -> PathBuf {
        let names = [task.name(), format!("{}-{}", task.name(), task.token)];
        let mut dirs = names.iter().map(|name| self.files.home().workspaces().join(name));
        dirs.find(|dir| !dir.exists()).unwrap_or_default()
    }
}

fn branch(
    task: &Task,
    settings: &TaskSettings,
    repos: &[Repo],
    remote_branches: &[String],
) -> Result<String, UserError> {
    let is_free = |name: &str| repos.iter().try_for_each(|repo| check_new_branch(repo, name));
    match &task.spec.branch {
        Some(name) if matches!(task.spec.origin, TaskOrigin::FoundBranch { .. }) => {
            Ok(name.clone())
        }
        Some(name) => is_free(name).map(|()| name.clone()),
        None => {
            let name = task.name();
            let uses_template = task.spec.parent.is_none() || task.lands_by_pull();
            let template = if uses_template { settings.branch_template.as_deref() } else { None };
            let (id, slug) = name.split_once('-').unwrap_or_default();
            let issue =
                task.spec.issue.as_ref().map_or(id.to_owned(), |issue| text::slug(&issue.name));
            let first = template
                .unwrap_or("inspan/{id}-{slug}")
                .replace("{id}", id)
                .replace("{slug}", slug)
                .replace("{issue}", &issue);
            let usual = [first.clone(), format!("{first}-{}", &task.token.0[..6])];
            // A branch called `inspan` would block every name under `inspan/`.
            let last = format!("inspan-{name}");
            usual
                .into_iter()
                .find(|name| !remote_branches.contains(name) && is_free(name).is_ok())
                .map_or_else(|| is_free(&last).map(|()| last.clone()), Ok)
        }
    }
}
