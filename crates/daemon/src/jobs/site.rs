//! Which code each job runs, and the jobs that commit, compare and inspect a task's worktrees.

use std::path::PathBuf;

use inspan_core::{
    CatchUp, Environment, Job, Landing, Obstacle, Outcome, Refusal, RunId, Task, Workspace, text,
};
use inspan_git::{Git, GitError, Worktree};
use inspan_sys::{faults, files};

use super::pulls::Setback;
use super::{locks, place, prompts};
use crate::state::Daemon;

pub(super) type Done = Result<Outcome, Refusal>;

/// A task's workspace, for one job.
pub(super) struct Site<'a> {
    pub(super) daemon: &'a Daemon,
    pub(super) task: &'a Task,
    pub(super) workspace: &'a Workspace,
    pub(super) environment: &'a Environment,
    /// Of the job's processes.
    pub(super) mark: &'a str,
    pub(super) git: &'a Git,
    pub(super) worktrees: Vec<Worktree>,
}

/// A hook that has failed on a block of the sandbox is told apart from other failures.
pub(super) fn perform(daemon: &Daemon, task: &Task, mark: &str, job: &Job) -> Done {
    let state = daemon.home.sandbox_state(&task.token);
    inspan_sandbox::take_blocks(&state);
    locks::guarded(daemon, task, || carry_out(daemon, task, mark, job)).or_else(|refusal| {
        match inspan_sandbox::take_blocks(&state) {
            blocks if blocks.is_empty() => Err(refusal),
            blocks => Ok(Outcome::Blocked { blocks, output: refusal.message }),
        }
    })
}

fn carry_out(daemon: &Daemon, task: &Task, mark: &str, job: &Job) -> Done {
    let environment = daemon.marked_environment(task, mark)?;
    // The repository's hooks may run what the agent wrote.
    let mut for_git = environment.clone();
    daemon.withhold_tokens(task, &mut for_git);
    if task.workspace.is_some() {
        let git = Git::new(for_git.clone());
        task.order.repos.iter().try_for_each(|source| git.repo(source).must_exist())?;
    }
    daemon.take_commits(task, &for_git)?;
    let is_users_tree = *job == Job::Make && task.is_on_untouched_base();
    let git = &if is_users_tree { Git::new(for_git) } else { daemon.git_for(task, for_git) };
    let site = || {
        Ok::<_, Refusal>(Site {
            daemon,
            task,
            workspace: workspace_of(task)?,
            environment: &environment,
            mark,
            git,
            worktrees: worktrees(git, task),
        })
    };
    let either = |attempt: Result<Outcome, Setback>| Ok(attempt.unwrap_or_else(|Setback(it)| it));
    match job {
        Job::Resolve { .. } if let Some(reason) = daemon.lack_of_room(0) => {
            Ok(Outcome::Obstructed(Obstacle::Busy(reason)))
        }
        Job::Resolve { taken_ports } => match place::fetch(daemon, task, &environment) {
            Ok(branches) => {
                let resolution =
                    place::resolve(daemon, task, &environment, taken_ports, &branches)?;
                Ok(Outcome::Resolved(Box::new(resolution)))
            }
            Err(Setback(outcome)) => Ok(outcome),
        },
        Job::Recall => {
            let landings = task.order.repos.iter().map(|it| git.repo(it).landing_of(&task.token));
            Ok(Outcome::Recalled(landings.collect::<Result<_, _>>()?))
        }
        Job::Compose { .. } => daemon.compose(git, task).map(Outcome::Composed),
        Job::Fork { .. } => daemon.fork(git, task),
        Job::Make => site()?.make(),
        Job::CopySnapshot => site()?.copy_snapshots(),
        Job::RemoveCopy => site()?.remove_copies(),
        Job::TakeSnapshot => site()?.record_setup().and(Ok(site()?.take_snapshots())),
        Job::RecordSetup => site()?.record_setup(),
        Job::CompareManifests => site()?.compare_manifests(),
        Job::InspectSetup => site()?.inspect_setup(),
        Job::Commit => site()?.commit(),
        Job::Verify if site()?.is_edited()? => Ok(Outcome::Edited),
        Job::Verify => Ok(Outcome::Compared(Vec::new())),
        Job::Compare => either(site()?.compare()),
        Job::CatchUp(plans) | Job::Take { plans, .. } => site()?.catch_up(plans),
        Job::Inspect(run) => site()?.inspect(*run),
        Job::Visit => site()?.visit(),
        Job::PutBack => {
            let saved = site()?.each(|_, tree| tree.put_back())?;
            Ok(Outcome::PutBack(saved.into_iter().flatten().collect()))
        }
        Job::Stage => site()?.stage(),
        Job::Assemble(tasks) => site()?.assemble(tasks),
        Job::Confirm => site()?.confirm(),
        Job::Land(moves) => site()?.land(moves),
        Job::Publish => either(site()?.publish()),
        Job::TakeIn(repo) => either(site()?.take_in(*repo)),
        Job::Merge(repo) => either(site()?.merge(*repo)),
        Job::Summarise => site()?.summarise(),
        Job::Save => site()?.save(),
        Job::Remove => site()?.remove(),
        Job::Restore => site()?.restore(),
    }
}

pub(crate) fn workspace_of(task: &Task) -> Result<&Workspace, Refusal> {
    task.workspace.as_ref().ok_or_else(|| Refusal::failure("the task has no workspace", "retry it"))
}

pub(crate) fn worktrees(git: &Git, task: &Task) -> Vec<Worktree> {
    let Some(workspace) = &task.workspace else { return Vec::new() };
    let pairs = task.order.repos.iter().zip(&workspace.trees);
    pairs
        .map(|(source, tree)| {
            git.repo(source).worktree(&source.base, &workspace.branch, tree, &task.token)
        })
        .collect()
}

/// What goes before a path of one repository, to make it a path from where the agent stands.
pub(crate) fn prefix(workspace: &Workspace, index: usize) -> String {
    match workspace.trees[index].worktree.strip_prefix(workspace.cwd()) {
        Ok(name) if workspace.trees.len() > 1 => format!("{}/", name.display()),
        _ => String::new(),
    }
}

impl Site<'_> {
    pub(super) fn each<T>(
        &self,
        mut step: impl FnMut(usize, &Worktree) -> Result<T, GitError>,
    ) -> Result<Vec<T>, GitError> {
        self.worktrees.iter().enumerate().map(|(index, tree)| step(index, tree)).collect()
    }

    pub(super) fn prefixed(
        &self,
        index: usize,
        paths: Vec<String>,
    ) -> impl Iterator<Item = String> + use<> {
        let prefix = prefix(self.workspace, index);
        paths.into_iter().map(move |path| format!("{prefix}{path}"))
    }

    fn commit(&self) -> Done {
        let subject = text::subject(&self.task.order.title);
        let mut positions = self.each(|_, tree| tree.commit(&subject))?;
        for (index, position) in positions.iter_mut().flatten().enumerate() {
            position.left_out.extend(self.daemon.ignored_on_worker(self.task, index));
            position.left_out.retain(|path| !inspan_setup::is_installed(path.as_ref()));
            position.left_out =
                self.prefixed(index, std::mem::take(&mut position.left_out)).collect();
        }
        let is_beside =
            |path: &PathBuf| self.workspace.trees.iter().all(|it| !path.starts_with(&it.worktree));
        let beside = files::children(&self.workspace.dir).filter(is_beside);
        if let Some(Ok(first)) = positions.first_mut() {
            first.left_out.extend(beside.map(|path| path.display().to_string()));
        }
        Ok(positions
            .into_iter()
            .collect::<Result<_, _>>()
            .map_or_else(Outcome::Unfinished, Outcome::Committed))
    }

    pub(super) fn is_edited(&self) -> Result<bool, GitError> {
        Ok(self.each(|_, tree| tree.is_as_recorded())?.contains(&false))
    }

    fn compare(&self) -> Result<Outcome, Setback> {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let lands = self.task.settings.land != Landing::None || self.task.is_lead();
        let compare = |(index, tree): (usize, &Worktree)| match &self.task.footing {
            Some(footing) => Ok(tree.compare(footing.get(index))?),
            None if !lands => Ok(None),
            None if self.task.order.repos[index].fetched_from().is_some() => {
                self.compare_with_remote(index, tree)
            }
            None => Ok(tree.compare(None)?),
        };
        Ok(Outcome::Compared(
            self.worktrees.iter().enumerate().map(compare).collect::<Result<_, _>>()?,
        ))
    }

    fn visit(&self) -> Done {
        let commits = self.task.trial.iter().flat_map(|trial| &trial.commits);
        for (index, (tree, commit)) in self.worktrees.iter().zip(commits).enumerate() {
            if !tree.visit(commit)? {
                self.worktrees[..index].iter().try_for_each(|tree| tree.put_back().map(drop))?;
                return Ok(Outcome::Edited);
            }
        }
        Ok(Outcome::Visited)
    }

    fn catch_up(&self, plans: &[Option<CatchUp>]) -> Done {
        let (mut conflicts, mut unmarked) = (Vec::new(), Vec::new());
        for (index, plan) in plans.iter().enumerate() {
            let Some(plan) = plan else { continue };
            let (all, some) = self.worktrees[index].catch_up(plan)?;
            conflicts.extend(self.prefixed(index, all));
            unmarked.extend(self.prefixed(index, some));
        }
        Ok(Outcome::CaughtUp { conflicts, unmarked })
    }

    fn inspect(&self, run: RunId) -> Done {
        let was_check = self.task.runs.last().is_some_and(|run| run.agent.is_none());
        if was_check && self.worktrees.iter().any(Worktree::is_orphaned) {
            return Ok(Outcome::Edited);
        }
        let aside = self.daemon.home.run(&self.task.token, run).leftovers();
        let trial = self.task.trial_under_way();
        let (mut changed, mut untracked) = (Vec::new(), Vec::new());
        for (index, tree) in self.worktrees.iter().enumerate() {
            let visited = trial.and_then(|trial| trial.commits.get(index));
            let traces = tree.inspect(&aside.join(prefix(self.workspace, index)), visited)?;
            changed.extend(self.prefixed(index, traces.changed));
            untracked.extend(self.prefixed(index, traces.moved));
        }
        faults::point("inspect-after-move");
        // A repeat after a kill finds them moved already.
        if untracked.is_empty() {
            let names = files::children(&aside)
                .filter_map(|it| Some(it.file_name()?.display().to_string()));
            untracked.extend(names);
        }
        Ok(Outcome::Inspected { changed, untracked, aside })
    }

    fn summarise(&self) -> Done {
        let mut lines = Vec::new();
        for (index, tree) in self.workspace.trees.iter().enumerate() {
            let now = self.worktrees[index]
                .files_tree()
                .ok()
                .flatten()
                .unwrap_or_else(|| tree.head.clone());
            let repo = self.git.repo(&self.task.order.repos[index]);
            let changes = repo.diff(
                tree.base_commit.as_str(),
                now.as_str(),
                &prefix(self.workspace, index),
                0,
            )?;
            lines.extend(changes.lines());
        }
        Ok(Outcome::Summarised {
            prompt: prompts::for_brief(self.task)?,
            changes: lines.join("\n"),
        })
    }
}
