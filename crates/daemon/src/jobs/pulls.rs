//! The jobs that push, open and merge pull requests.

use inspan_core::{
    CatchUp, CommitId, Fit, MergeMethod, Obstacle, Outcome, Refusal, Source, Task, Trouble, text,
};
use inspan_forge::{Forge, NewPull};
use inspan_git::{GitError, Push, Remote, Repo, Worktree};
use inspan_sys::faults;

use super::site::Site;
use crate::outside::Failure;

/// GitHub takes 65,536 characters for the whole.
const PART_BYTES: usize = 16 << 10;

/// Ends a job with this outcome.
pub(super) struct Setback(pub(super) Outcome);

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let Trouble { message, needs_person } = failure.into();
        Self(match needs_person {
            true => Outcome::Failed(format!(
                "{message}\n`inspan retry ID` takes the token from your shell again."
            )),
            false => Outcome::Obstructed(Obstacle::Busy(format!("It will try again: {message}."))),
        })
    }
}

impl From<inspan_forge::ForgeError> for Setback {
    fn from(error: inspan_forge::ForgeError) -> Self {
        Failure::from(error).into()
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Failure::from(refusal).into()
    }
}

impl From<GitError> for Setback {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Outage(why) => inspan_forge::ForgeError::Transient(why).into(),
            error => Self(Outcome::Failed(error.to_string())),
        }
    }
}

type Attempt<T = Outcome> = Result<T, Setback>;

impl Site<'_> {
    fn source(&self, index: usize) -> &Source {
        &self.task.order.repos[index]
    }

    fn remote(&self, index: usize) -> Remote {
        let source = self.source(index);
        self.daemon.remote(
            self.git.repo(source),
            source.remote.as_deref().unwrap_or_default(),
            self.environment,
        )
    }

    fn project(&self, remote: &Remote) -> Result<Box<dyn Forge>, Refusal> {
        self.daemon.project(&remote.repo, &remote.name, self.environment)
    }

    /// What to merge in of a base that is a remote's.
    pub(super) fn compare_with_remote(
        &self,
        index: usize,
        tree: &Worktree,
    ) -> Attempt<Option<CatchUp>> {
        let pull = self.workspace.trees[index].pull.as_ref();
        let Some(reason) = pull.map_or(Some(Fit::Fits), |pull| pull.update) else {
            return Ok(None);
        };
        // Only an update needs the newest. Otherwise the forge will say if it matters.
        if let Err(error) = self.remote(index).fetch(&self.source(index).base)
            && pull.is_some()
        {
            return Err(error.into());
        }
        Ok(tree.compare(None)?.filter(|plan| reason != Fit::Doubtful || plan.merged.is_none()))
    }

    pub(super) fn publish(&self) -> Attempt {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let title = text::subject(&self.task.order.title);
        let wording = super::landing::wording(self.task);
        let flattenings = self.each(|_, tree| tree.flatten(&wording))?;
        let flattenings: Vec<_> = match flattenings.into_iter().collect() {
            Ok(flattenings) => flattenings,
            Err(obstacle) => return Ok(Outcome::Obstructed(obstacle)),
        };
        if flattenings.iter().any(Option::is_some) {
            return Ok(Outcome::Compared(flattenings));
        }
        let found = (0..self.worktrees.len()).map(|index| self.publish_one(index, &title));
        Ok(Outcome::Published(found.collect::<Attempt<_>>()?))
    }

    fn publish_one(&self, index: usize, title: &str) -> Attempt<Option<(u64, String)>> {
        let (worktree, tree) = (&self.worktrees[index], &self.workspace.trees[index]);
        let known = tree.pull.as_ref().filter(|pull| pull.is_open() || !tree.needs_push());
        let found = known.map(|pull| (pull.number, pull.url.clone()));
        if known.map_or_else(|| worktree.is_same_as_base(), |_| Ok(!tree.needs_push()))? {
            return Ok(found);
        }
        let (remote, branch) = (self.remote(index), &self.workspace.branch);
        let (project, base) = (self.project(&remote)?, &self.source(index).base);
        let body =
            body(self.task, &template(&remote.repo, &tree.base_commit, project.template_paths()));
        let (is_draft, former) =
            (self.task.settings.pull.is_draft, &self.task.outside.former_pulls);
        let proposal = NewPull {
            branch,
            head: &tree.head,
            base,
            title,
            body: &body,
            is_draft,
            abandoned: former,
        };
        // Pushing again would bring back the branch of one that has been merged since.
        let found = found.map_or_else(|| project.find_pull(&proposal), |found| Ok(Some(found)))?;
        let is_over = found
            .as_ref()
            .filter(|_| known.is_none())
            .map(|(number, _)| project.is_pull_closed(*number));
        if is_over.transpose()? != Some(true) && remote.push(worktree)? == Push::Diverged {
            return Err(Setback(match known {
                Some(_) => Outcome::Overtaken(index),
                None => Outcome::Obstructed(Obstacle::Blocked(format!(
                    "The remote {} has a branch {branch} with other commits, so nothing was pushed.\n\
                     Merge that into the task's worktree, or delete it there; then retry.",
                    remote.name
                ))),
            }));
        }
        let found = found.map_or_else(|| project.open_pull(&proposal), Ok)?;
        faults::point("pull-after-opening");
        Ok(Some(found))
    }

    pub(super) fn take_in(&self, index: usize) -> Attempt {
        // Their push may bring newer commits of the base, which must not pass for the task's work.
        let remote = self.remote(index);
        remote.fetch(&self.source(index).base)?;
        let (theirs, conflicts) = self.worktrees[index].take_in(&remote)?;
        Ok(Outcome::TookIn { theirs, conflicts: self.prefixed(index, conflicts).collect() })
    }

    pub(super) fn merge(&self, index: usize) -> Attempt {
        let unasked = || Setback(Outcome::Failed("there is nothing to merge".to_owned()));
        let pull = self.workspace.trees[index].pull.as_ref().ok_or_else(unasked)?;
        let method: MergeMethod = self.task.settings.pull.merge.ok_or_else(unasked)?;
        let merging =
            self.project(&self.remote(index))?.merge(pull, &self.source(index).base, method)?;
        faults::point("pull-after-merging");
        Ok(Outcome::Merging(merging))
    }
}

/// The prompt, the agent's last words, and the repository's template.
fn body(task: &Task, template: &str) -> String {
    let order = &task.order;
    let about = match &order.issue {
        Some(issue) => format!("For {}", issue.url),
        None if order.prompt.trim() == order.title => String::new(),
        None => text::printable(order.prompt.trim()),
    };
    // Quoted, they can mention nobody and close no issue.
    let said = task.summary.as_ref().map(|it| text::fenced(&text::head(it, PART_BYTES)));
    let parts = [text::head(&about, PART_BYTES), said.unwrap_or_default(), template.to_owned()];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn template(repo: &Repo, base: &CommitId, paths: &[&str]) -> String {
    let found = paths.iter().find_map(|path| {
        let (dir, wanted) = path.rsplit_once('/').unwrap_or((".", path));
        let names = repo.names_at(base, dir).ok()?;
        let name = names.iter().find(|name| name.eq_ignore_ascii_case(wanted))?;
        let path = if dir == "." { name.clone() } else { format!("{dir}/{name}") };
        repo.file_at(base, &path, PART_BYTES as u64).ok()?
    });
    String::from_utf8_lossy(&found.unwrap_or_default())
        .trim_start_matches('\u{feff}')
        .trim()
        .to_owned()
}
