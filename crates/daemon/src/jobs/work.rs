//! What each job does, over all of a task's repositories.

use std::fs;

use inspan_core::{
    CatchUp, Course, Job, Landing, Move, Origin, Outcome, Refusal, RunId, Task, Workspace, text,
};
use inspan_git::{Git, GitError, Wording, Worktree};
use inspan_sys::{faults, files};

use super::place;
use crate::state::Daemon;

const BODY_BYTES: usize = 2 << 10;

type Done = Result<Outcome, GitError>;

struct Site<'a> {
    daemon: &'a Daemon,
    task: &'a Task,
    workspace: &'a Workspace,
    git: Git,
    worktrees: Vec<Worktree>,
}

pub(super) fn perform(
    daemon: &Daemon,
    task: &Task,
    mark: &str,
    job: &Job,
) -> Result<Outcome, Refusal> {
    let environment = daemon.marked_environment(task, mark)?;
    let workspace = match (job, &task.workspace) {
        (Job::Resolve { taken_ports }, _) => {
            let resolution = place::resolve(daemon, task, &environment, taken_ports)?;
            return Ok(Outcome::Resolved(Box::new(resolution)));
        }
        (Job::Recall, _) => {
            let git = Git::new(environment);
            let landings =
                task.order.repos.iter().map(|source| git.repo(source).landing_of(&task.token));
            return Ok(Outcome::Recalled(landings.collect::<Result<_, _>>()?));
        }
        (_, Some(workspace)) => workspace,
        (_, None) => return Ok(Outcome::Failed("the task has no workspace".to_owned())),
    };
    let git = Git::new(environment);
    let site = Site { daemon, task, workspace, worktrees: worktrees(&git, task), git };
    Ok(match job {
        Job::Resolve { .. } | Job::Recall => unreachable!("these need no workspace"),
        Job::Make => site.make(),
        Job::Commit => site.commit(),
        Job::Compare => site.compare(),
        Job::CatchUp(plans) => site.catch_up(plans),
        Job::Inspect(run) => site.inspect(*run),
        Job::Stage => site.stage(),
        Job::Land(moves) => site.land(moves),
        Job::Summarise => site.summarise(),
        Job::Save => site.each(|_, tree| tree.save().map(Some)).map(Outcome::Saved),
        Job::Remove => site.remove(),
        Job::Restore => site
            .each(|index, tree| tree.restore(keeps_branch(task)).and_then(|()| site.copy_in(index)))
            .map(Outcome::Made),
    }?)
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

/// With `--land none`, the branch is the result.
pub(crate) fn keeps_branch(task: &Task) -> bool {
    task.course == Course::Done && task.settings.land == Landing::None
}

impl Site<'_> {
    fn each<T>(
        &self,
        mut step: impl FnMut(usize, &Worktree) -> Result<T, GitError>,
    ) -> Result<Vec<T>, GitError> {
        self.worktrees.iter().enumerate().map(|(index, tree)| step(index, tree)).collect()
    }

    fn prefixed(&self, index: usize, paths: Vec<String>) -> impl Iterator<Item = String> + use<> {
        let prefix = prefix(self.workspace, index);
        paths.into_iter().map(move |path| format!("{prefix}{path}"))
    }

    fn copy_in(&self, index: usize) -> Result<Vec<String>, GitError> {
        self.worktrees[index].copy_in(self.task.settings.copy.get(index).map_or(&[], Vec::as_slice))
    }

    fn make(&self) -> Done {
        let undo = |index: usize| match &self.task.order.origin {
            Origin::Revert { landings, .. } => landings.get(index)?.as_ref(),
            _ => None,
        };
        faults::point("worktree-before");
        let made =
            self.each(|index, tree| tree.make(undo(index)).and_then(|()| self.copy_in(index)));
        faults::point("worktree-after");
        if made.is_err() && !self.is_adopted() {
            // Unmarked, since whoever gave up on the job is ending all that has its mark.
            let git = self.daemon.git_of(self.task)?;
            for error in
                worktrees(&git, self.task).iter().filter_map(|tree| tree.remove(false).err())
            {
                tracing::warn!(task = %self.task.id, "cannot undo a half-made workspace: {error}");
            }
            let _ = fs::remove_dir(&self.workspace.dir);
        }
        made.map(Outcome::Made)
    }

    fn is_adopted(&self) -> bool {
        matches!(self.task.order.origin, Origin::Adopted { .. })
    }

    fn commit(&self) -> Done {
        let subject = text::subject(&self.task.order.title);
        let mut positions = self.each(|_, tree| tree.commit(&subject))?;
        for (index, position) in positions.iter_mut().flatten().enumerate() {
            position.left_out =
                self.prefixed(index, std::mem::take(&mut position.left_out)).collect();
        }
        let beside = files::children(&self.workspace.dir)
            .filter(|path| self.workspace.trees.iter().all(|it| it.worktree != *path));
        if let Some(Ok(first)) = positions.first_mut() {
            first.left_out.extend(beside.map(|path| path.display().to_string()));
        }
        Ok(positions
            .into_iter()
            .collect::<Result<_, _>>()
            .map_or_else(Outcome::Unfinished, Outcome::Committed))
    }

    fn is_edited(&self) -> Result<bool, GitError> {
        Ok(self.each(|_, tree| tree.is_as_recorded())?.contains(&false))
    }

    fn compare(&self) -> Done {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let lands = self.task.settings.land != Landing::None;
        self.each(|_, tree| if lands { tree.compare() } else { Ok(None) }).map(Outcome::Compared)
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
        let aside = self.daemon.home.run(&self.task.token, run).leftovers();
        let (mut changed, mut moved) = (Vec::new(), Vec::new());
        for (index, tree) in self.worktrees.iter().enumerate() {
            let traces = tree.inspect(&aside.join(prefix(self.workspace, index)))?;
            changed.extend(self.prefixed(index, traces.changed));
            moved.extend(self.prefixed(index, traces.moved));
        }
        let set_aside = (!moved.is_empty()).then(|| {
            let files = text::head(&text::listing(&moved), 200);
            format!(
                "The check left untracked files ({files}); they are now in {}.",
                aside.display()
            )
        });
        Ok(Outcome::Inspected { changed, set_aside })
    }

    fn stage(&self) -> Done {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let moves =
            self.each(|_, tree| tree.stage(self.task.settings.land, &wording(self.task)))?;
        Ok(moves
            .into_iter()
            .collect::<Result<_, _>>()
            .map_or_else(Outcome::Obstructed, Outcome::Staged))
    }

    fn land(&self, moves: &[Option<Move>]) -> Done {
        let mut moved = Vec::new();
        for (tree, landing) in self.worktrees.iter().zip(moves) {
            if let Some(obstacle) =
                landing.as_ref().map(|landing| tree.land(landing)).transpose()?.flatten()
            {
                return Ok(Outcome::Landed { moved, obstacle: Some(obstacle) });
            }
            moved.push(landing.is_some());
            faults::point("land-after-repo");
        }
        Ok(Outcome::Landed { moved, obstacle: None })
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
            lines.extend(changes.files.into_iter().map(|(path, lines)| match lines {
                Some((added, removed)) => format!("{path}: +{added} -{removed}"),
                None => format!("{path}: binary"),
            }));
        }
        Ok(Outcome::Summarised(lines.join("\n")))
    }

    fn remove(&self) -> Done {
        // What was adopted and never saved is left as it was found.
        if self.is_adopted() && self.workspace.trees.iter().any(|tree| tree.saved.is_none()) {
            return Ok(Outcome::Removed);
        }
        if !matches!(self.task.order.origin, Origin::Revert { .. })
            && self.each(|_, it| it.holds_unsaved_work())?.contains(&true)
        {
            return Err(GitError::Unfit(
                "it holds work that was never saved; `retry` the task to get at it".into(),
            ));
        }
        faults::point("cleanup-after-save");
        self.each(|_, tree| tree.remove(keeps_branch(self.task)))?;
        faults::point("cleanup-after-remove");
        // Files beside the worktrees are in no repository and so were not saved. They stay.
        let _ = fs::remove_dir(&self.workspace.dir);
        Ok(Outcome::Removed)
    }
}

/// The title, then whatever more the prompt says, then a trailer that names the task.
fn wording(task: &Task) -> Wording {
    let subject = text::subject(&task.order.title);
    let prompt = text::printable(task.order.prompt.trim());
    let (first, rest) = prompt.split_once('\n').unwrap_or((&prompt, ""));
    let said = if text::one_line(first).ends_with(&subject) { rest } else { &prompt };
    let body = format!("{}\n\nInspan-Task: {}", text::head(said.trim(), BODY_BYTES), task.id);
    Wording { subject, body: body.trim_start().to_owned() }
}
