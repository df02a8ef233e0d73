//! The jobs that push, open and merge pull requests.

use inspan_core::{
    CatchUp, CommitId, ForgeProblem, MergeMethod, Mergeability, Obstacle, Outcome, Task, TaskRepo,
    UserError, text,
};
use inspan_forge::{Forge, NewPull};
use inspan_git::{GitError, Push, Remote, Repo, Worktree};
use inspan_sys::faults;

use super::dispatch::WorkspaceJob;
use crate::forges::ForgeFailure;

/// The limit for each part of a pull request's body. GitHub allows 65,536 characters in all.
const PART_BYTES: usize = 16 << 10;

/// Ends a job early with this outcome.
pub(super) struct EarlyOutcome(pub(super) Outcome);

impl From<ForgeFailure> for EarlyOutcome {
    fn from(ForgeFailure(ForgeProblem { message, needs_person }): ForgeFailure) -> Self {
        Self(if needs_person {
            Outcome::Failed(format!(
                "{message}\n`inspan retry ID` takes the token from your shell again."
            ))
        } else {
            Outcome::Obstructed(Obstacle::Busy(format!("It will try again: {message}.")))
        })
    }
}

impl From<inspan_forge::ForgeError> for EarlyOutcome {
    fn from(error: inspan_forge::ForgeError) -> Self {
        ForgeFailure::from(error).into()
    }
}

impl From<UserError> for EarlyOutcome {
    fn from(error: UserError) -> Self {
        ForgeFailure::from(error).into()
    }
}

impl From<GitError> for EarlyOutcome {
    fn from(error: GitError) -> Self {
        match error {
            GitError::Outage(why) => inspan_forge::ForgeError::Transient(why).into(),
            error => Self(Outcome::Failed(error.to_string())),
        }
    }
}

type PullResult<T = Outcome> = Result<T, EarlyOutcome>;

impl WorkspaceJob<'_> {
    fn source(&self, index: usize) -> &TaskRepo {
        &self.task.spec.repos[index]
    }

    fn remote(&self, index: usize) -> Remote {
        let source = self.source(index);
        self.runner.forges.remote(
            self.git.repo(source),
            source.remote.as_deref().unwrap_or_default(),
            self.environment,
        )
    }

    fn forge(&self, remote: &Remote) -> Result<Box<dyn Forge>, UserError> {
        self.runner.forges.forge_of(&remote.repo, &remote.name, self.environment)
    }

    /// What must be merged in from a base that is on a remote.
    pub(super) fn compare_with_remote(
        &self,
        index: usize,
        tree: &Worktree,
    ) -> PullResult<Option<CatchUp>> {
        let pull = self.workspace.trees[index].pull.as_ref();
        let Some(reason) = pull.map_or(Some(Mergeability::Clean), |pull| pull.update) else {
            return Ok(None);
        };
        // Only updating a pull request needs the newest base. For a new one, the forge reports any
        // conflict later.
        if let Err(error) = self.remote(index).fetch(&self.source(index).base)
            && pull.is_some()
        {
            return Err(error.into());
        }
        Ok(tree
            .compare(None)?
            .filter(|plan| reason != Mergeability::ConflictsOrPending || plan.merged.is_none()))
    }

    pub(super) fn publish(&self) -> PullResult {
        if self.is_edited()? {
            return Ok(Outcome::Edited);
        }
        let title = text::subject(&self.task.spec.title);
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
        Ok(Outcome::Published(found.collect::<PullResult<_>>()?))
    }

    fn publish_one(&self, index: usize, title: &str) -> PullResult<Option<(u64, String)>> {
        let worktree = &self.worktrees[index];
        let tree = &self.workspace.trees[index];
        let known = tree.pull.as_ref().filter(|pull| pull.is_open() || !tree.needs_push());
        let found = known.map(|pull| (pull.number, pull.url.clone()));
        let is_up_to_date =
            if known.is_some() { !tree.needs_push() } else { worktree.is_same_as_base()? };
        if is_up_to_date {
            return Ok(found);
        }
        let remote = self.remote(index);
        let forge = self.forge(&remote)?;
        let branch = &self.workspace.branch;
        let template = template(&remote.repo, &tree.base_commit, forge.template_paths());
        let proposal = NewPull {
            branch,
            head: &tree.head,
            base: &self.source(index).base,
            title,
            body: &body(self.task, &template),
            is_draft: self.task.settings.pull.is_draft,
            abandoned: &self.task.forge.former_pulls,
        };
        let found = if known.is_some() { found } else { forge.find_pull(&proposal)? };
        // If that pull request has been merged since, pushing again would bring its branch back.
        let is_closed = match (&found, known) {
            (Some((number, _)), None) => forge.is_pull_closed(*number)?,
            _ => false,
        };
        if !is_closed && remote.push(worktree)? == Push::Diverged {
            return Err(EarlyOutcome(match known {
                Some(_) => Outcome::RemoteMoved(index),
                None => Outcome::Obstructed(Obstacle::Blocked(format!(
                    "The remote {} has a branch {branch} with other commits, so nothing was pushed.\n\
                     Merge that into the task's worktree, or delete it there; then retry.",
                    remote.name
                ))),
            }));
        }
        let found = found.map_or_else(|| forge.open_pull(&proposal), Ok)?;
        faults::point("pull-after-opening");
        Ok(Some(found))
    }

    pub(super) fn merge_remote(&self, index: usize) -> PullResult {
        // Someone else's push may include newer commits of the base, which must not count as the
        // task's work.
        let remote = self.remote(index);
        remote.fetch(&self.source(index).base)?;
        let (theirs, conflicts) = self.worktrees[index].merge_remote(&remote)?;
        Ok(Outcome::MergedRemote { theirs, conflicts: self.prefixed(index, conflicts).collect() })
    }

    pub(super) fn merge(&self, index: usize) -> PullResult {
        let nothing = || EarlyOutcome(Outcome::Failed("there is nothing to merge".to_owned()));
        let pull = self.workspace.trees[index].pull.as_ref().ok_or_else(nothing)?;
        let method: MergeMethod = self.task.settings.pull.merge.ok_or_else(nothing)?;
        let merging =
            self.forge(&self.remote(index))?.merge(pull, &self.source(index).base, method)?;
        faults::point("pull-after-merging");
        Ok(Outcome::Merging(merging))
    }
}

/// The prompt, the agent's summary, and the repository's template.
fn body(task: &Task, template: &str) -> String {
    let spec = &task.spec;
    let about = match &spec.issue {
        Some(issue) => format!("For {}", issue.url),
        None if spec.prompt.trim() == spec.title => String::new(),
        None => text::printable(spec.prompt.trim()),
    };
    // In a code fence, the summary cannot mention anyone or close an issue.
    let summary =
        task.summary.as_ref().map(|summary| text::fenced(&text::head(summary, PART_BYTES)));
    let parts = [text::head(&about, PART_BYTES), summary.unwrap_or_default(), template.to_owned()];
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
