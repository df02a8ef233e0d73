//! Which code each job runs, and the jobs that commit, compare and inspect a task's worktrees.

use std::path::PathBuf;

use inspan_core::{
    CatchUp, Environment, Job, LandMethod, Obstacle, Outcome, RunId, StepKind, Task, UserError,
    Workspace, text,
};
use inspan_git::{Git, GitError, Worktree};
use inspan_sys::{faults, files, random_token};

use super::pulls::EarlyOutcome;
use super::{JobRunner, locks};
use crate::forges::remove_tokens;
use crate::pools::ignored_on_worker;
use crate::prompts;
use crate::workspace::{disk_shortage, path_prefix, workspace_of, worktrees};

pub(super) type JobResult = Result<Outcome, UserError>;

/// One job on a task that has a workspace.
pub(super) struct WorkspaceJob<'a> {
    pub(super) runner: &'a JobRunner,
    pub(super) task: &'a Task,
    pub(super) workspace: &'a Workspace,
    pub(super) environment: &'a Environment,
    /// The mark of the job's processes.
    pub(super) mark: &'a str,
    pub(super) git: &'a Git,
    pub(super) worktrees: Vec<Worktree>,
}

impl JobRunner {
    /// A failure is reported as a block if the sandbox blocked something that a hook tried.
    pub(super) fn perform(&self, task: &Task, mark: &str, job: &Job) -> JobResult {
        let home = self.files.home();
        let sandbox_state = home.sandbox_state(&task.token);
        // Discards the blocks of earlier jobs.
        inspan_sandbox::take_blocks(&sandbox_state);
        locks::guarded(home, task, || self.dispatch(task, mark, job)).or_else(|error| {
            match inspan_sandbox::take_blocks(&sandbox_state) {
                blocks if blocks.is_empty() => Err(error),
                blocks => Ok(Outcome::Blocked { blocks, output: error.message }),
            }
        })
    }

    fn dispatch(&self, task: &Task, mark: &str, job: &Job) -> JobResult {
        let config = self.config.in_force();
        let environment = self.files.marked_environment(task, mark)?;
        // The repository's hooks may run what the agent wrote, so git gets no tokens.
        let mut for_git = environment.clone();
        remove_tokens(&config, task, &mut for_git);
        if task.workspace.is_some() {
            let git = Git::new(for_git.clone());
            task.spec.repos.iter().try_for_each(|source| git.repo(source).must_exist())?;
        }
        self.sandboxes.take_commits(task, &for_git)?;
        let is_users_tree = *job == Job::Make && task.is_on_untouched_base();
        let git =
            &if is_users_tree { Git::new(for_git) } else { self.sandboxes.git_with(task, for_git) };
        let in_workspace = || {
            Ok::<_, UserError>(WorkspaceJob {
                runner: self,
                task,
                workspace: workspace_of(task)?,
                environment: &environment,
                mark,
                git,
                worktrees: worktrees(git, task),
            })
        };
        let either =
            |result: Result<Outcome, EarlyOutcome>| Ok(result.unwrap_or_else(|early| early.0));
        match job {
            Job::Resolve { .. }
                if let Some(reason) = disk_shortage(self.files.home(), &config, 0) =>
            {
                Ok(Outcome::Obstructed(Obstacle::Busy(reason)))
            }
            Job::Resolve { taken_ports } => match self.fetch_bases(task, &environment) {
                Ok(branches) => {
                    let resolution = self.resolve(task, &environment, taken_ports, &branches)?;
                    Ok(Outcome::Resolved(Box::new(resolution)))
                }
                Err(EarlyOutcome(outcome)) => Ok(outcome),
            },
            Job::FindLanding => {
                let landings =
                    task.spec.repos.iter().map(|source| git.repo(source).landing_of(&task.token));
                Ok(Outcome::FoundLanding(landings.collect::<Result<_, _>>()?))
            }
            Job::Compose { .. } => {
                prompts::compose(&self.state.world(), git, task).map(Outcome::Composed)
            }
            Job::Fork { .. } => self.fork(git, task),
            Job::Make => in_workspace()?.make(),
            Job::CopySnapshot => in_workspace()?.copy_snapshots(),
            Job::RemoveCopy => in_workspace()?.remove_copies(),
            Job::TakeSnapshot => {
                in_workspace()?.record_setup().and(Ok(in_workspace()?.take_snapshots()))
            }
            Job::RecordSetup => in_workspace()?.record_setup(),
            Job::CompareManifests => in_workspace()?.compare_manifests(),
            Job::InspectSetup => in_workspace()?.inspect_setup(),
            Job::Commit => in_workspace()?.commit(),
            Job::Verify if in_workspace()?.is_edited()? => Ok(Outcome::Edited),
            Job::Verify => Ok(Outcome::Compared(Vec::new())),
            Job::Compare => either(in_workspace()?.compare()),
            Job::CatchUp(plans) | Job::AdoptAttempt { plans, .. } => {
                in_workspace()?.catch_up(plans)
            }
            Job::Inspect(run) => in_workspace()?.inspect(*run),
            Job::CheckOutSpeculative => in_workspace()?.visit(),
            Job::Reset => {
                let saved = in_workspace()?.each(|_, tree| tree.reset_to_recorded_head())?;
                Ok(Outcome::Reset(saved.into_iter().flatten().collect()))
            }
            Job::Stage => in_workspace()?.stage(),
            Job::Assemble(tasks) => in_workspace()?.assemble(tasks),
            Job::Confirm => in_workspace()?.confirm(),
            Job::Land(moves) => in_workspace()?.land(moves),
            Job::Publish => either(in_workspace()?.publish()),
            Job::MergeRemote(repo) => either(in_workspace()?.merge_remote(*repo)),
            Job::Merge(repo) => either(in_workspace()?.merge(*repo)),
            Job::Summarise => in_workspace()?.summarise(),
            Job::Save => in_workspace()?.save(),
            Job::Remove => in_workspace()?.remove(),
            Job::Restore => in_workspace()?.restore(),
        }
    }

    /// A crash here leaves only files that no task owns, and the janitor removes those.
    fn fork(&self, git: &Git, task: &Task) -> JobResult {
        let attempts = match task.current_step().map(|step| &step.kind) {
            Some(StepKind::Fork { agents, .. }) => agents.len(),
            _ => 0,
        };
        let tokens: Vec<_> = (0..attempts).map(|_| random_token()).collect();
        let environment = self.files.environment_of(task)?;
        for token in &tokens {
            self.files.save_environment(token, &task.environment, &environment)?;
        }
        Ok(Outcome::Forked { prompt: prompts::compose(&self.state.world(), git, task)?, tokens })
    }
}

impl WorkspaceJob<'_> {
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
        let prefix = path_prefix(self.workspace, index);
        paths.into_iter().map(move |path| format!("{prefix}{path}"))
    }

    fn commit(&self) -> JobResult {
        let subject = text::subject(&self.task.spec.title);
        let mut positions = self.each(|_, tree| tree.commit(&subject))?;
        for (index, position) in positions.iter_mut().flatten().enumerate() {
            position.left_out.extend(ignored_on_worker(self.runner.files.home(), self.task, index));
            position.left_out.retain(|path| !inspan_setup::is_installed(path.as_ref()));
            position.left_out =
                self.prefixed(index, std::mem::take(&mut position.left_out)).collect();
        }
        let is_beside = |path: &PathBuf| {
            self.workspace.trees.iter().all(|tree| !path.starts_with(&tree.worktree))
        };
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
        Ok(self.each(|_, tree| tree.is_at_recorded_head())?.contains(&false))
    }

    fn compare(&self) -> Result<Outcome, EarlyOutcome> {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let lands = self.task.settings.land != LandMethod::None || self.task.is_lead();
        let compare = |(index, tree): (usize, &Worktree)| match &self.task.stack_base {
            Some(stack_base) => Ok(tree.compare(stack_base.get(index))?),
            None if !lands => Ok(None),
            None if self.task.spec.repos[index].fetched_from().is_some() => {
                self.compare_with_remote(index, tree)
            }
            None => Ok(tree.compare(None)?),
        };
        Ok(Outcome::Compared(
            self.worktrees.iter().enumerate().map(compare).collect::<Result<_, _>>()?,
        ))
    }

    fn visit(&self) -> JobResult {
        let commits = self.task.speculative_check.iter().flat_map(|trial| &trial.commits);
        for (index, (tree, commit)) in self.worktrees.iter().zip(commits).enumerate() {
            if !tree.visit(commit)? {
                for earlier in &self.worktrees[..index] {
                    earlier.reset_to_recorded_head()?;
                }
                return Ok(Outcome::Edited);
            }
        }
        Ok(Outcome::CheckedOut)
    }

    fn catch_up(&self, plans: &[Option<CatchUp>]) -> JobResult {
        let mut conflicts = Vec::new();
        let mut unmarked = Vec::new();
        for (index, plan) in plans.iter().enumerate() {
            let Some(plan) = plan else { continue };
            let (conflicted, without_markers) = self.worktrees[index].catch_up(plan)?;
            conflicts.extend(self.prefixed(index, conflicted));
            unmarked.extend(self.prefixed(index, without_markers));
        }
        Ok(Outcome::CaughtUp { conflicts, unmarked })
    }

    fn inspect(&self, run: RunId) -> JobResult {
        let was_check = self.task.runs.last().is_some_and(|run| run.agent.is_none());
        if was_check && self.worktrees.iter().any(Worktree::is_orphaned) {
            return Ok(Outcome::Edited);
        }
        let aside = self.runner.files.home().run(&self.task.token, run).leftovers();
        let trial = self.task.active_speculative_check();
        let mut changed = Vec::new();
        let mut untracked = Vec::new();
        for (index, tree) in self.worktrees.iter().enumerate() {
            let visited = trial.and_then(|trial| trial.commits.get(index));
            let traces = tree.inspect(&aside.join(path_prefix(self.workspace, index)), visited)?;
            changed.extend(self.prefixed(index, traces.changed));
            untracked.extend(self.prefixed(index, traces.moved));
        }
        faults::point("inspect-after-move");
        // If this job is repeated after a kill, the files have already been moved.
        if untracked.is_empty() {
            let names = files::children(&aside)
                .filter_map(|path| Some(path.file_name()?.display().to_string()));
            untracked.extend(names);
        }
        Ok(Outcome::Inspected { changed, untracked, aside })
    }

    fn summarise(&self) -> JobResult {
        let mut lines = Vec::new();
        for (index, tree) in self.workspace.trees.iter().enumerate() {
            let now = self.worktrees[index]
                .files_tree()
                .ok()
                .flatten()
                .unwrap_or_else(|| tree.head.clone());
            let repo = self.git.repo(&self.task.spec.repos[index]);
            let changes = repo.diff(
                tree.base_commit.as_str(),
                now.as_str(),
                &path_prefix(self.workspace, index),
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
