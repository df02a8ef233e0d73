//! The jobs that push, open and merge pull requests.

use inspan_core::forge::{MergeResult, Mergeability, PullState};
use inspan_core::job::{
    ForgeJobs, JobError, JobResult, MergeWithBase, PushResult, RemoteBranchMergeResult,
};
use inspan_core::landing::LandingObstacle;
use inspan_core::spec::TaskRepo;
use inspan_core::{CommitId, Task, text};
use inspan_forge::{Forge, NewPull, TrackedPull};
use inspan_git::{PushStatus, Remote, Repo};
use inspan_sys::faults;

use super::job_context::JobContext;
use crate::forge_clients::ForgeFailure;

/// The limit for each part of a pull request's body. GitHub allows 65,536 characters in all.
const PART_BYTES: usize = 12 << 10;

/// The result of pushing one repository's branch.
enum PushOutcome {
    /// The number and address of its pull request, if it has anything to land.
    Pull(Option<(u64, String)>),
    RemoteMoved,
}

impl ForgeJobs for JobContext<'_> {
    fn publish(&mut self) -> JobResult<PushResult> {
        self.must_be_unedited()?;
        let wording = super::landing::wording(self.task);
        let squashes = self.each(|_, tree| tree.flatten(&wording))?;
        let squashes: Vec<_> = squashes.into_iter().collect::<Result<_, LandingObstacle>>()?;
        if squashes.iter().any(Option::is_some) {
            return Ok(PushResult::NeedsSquash(squashes));
        }
        let mut pulls = Vec::new();
        for index in 0..self.worktrees.len() {
            match self.publish_one(index)? {
                PushOutcome::Pull(pull) => pulls.push(pull),
                PushOutcome::RemoteMoved => return Ok(PushResult::RemoteMoved(index)),
            }
        }
        Ok(PushResult::Pushed(pulls))
    }

    fn merge_remote(&mut self, index: usize) -> JobResult<RemoteBranchMergeResult> {
        // Someone else's push may include newer commits of the base, which must not count as the
        // task's work.
        self.remote(index).fetch(&self.source(index).base)?;
        let (theirs, conflicts) = self.worktrees[index].merge_remote(&self.push_remote(index))?;
        Ok(RemoteBranchMergeResult { theirs, conflicts: self.prefixed(index, conflicts).collect() })
    }

    fn merge(&mut self, index: usize) -> JobResult<MergeResult> {
        let wanted = self.tree(index).pull.as_ref().zip(self.task.settings.pull.merge);
        let (pull, method) =
            wanted.ok_or_else(|| JobError::Failed("there is nothing to merge".to_owned()))?;
        if !pull.is_queued() {
            if let Some(name) = self.missing_workflow(index, pull)? {
                return Ok(MergeResult::WorkflowMissing(name));
            }
            let deployments = self.deployments_to_ask_about()?;
            if !deployments.is_empty() {
                return Ok(MergeResult::MayDeploy(deployments));
            }
            // If its client dies during a merge, Gitea may move the base and leave the pull request
            // open. It would then merge it again.
            if let Some(commit) = self.worktrees[index].find_in_base()?
                && self.forge(index)?.pull_state(pull.number).map_err(ForgeFailure::from)?
                    == PullState::Open
            {
                return Ok(MergeResult::AlreadyInBase(commit));
            }
        }
        let source = self.source(index);
        let config = self.runner.config.in_force();
        let review_bots = config.review_bots(&source.path);
        let known = TrackedPull { pull, base: &source.base, review_bots };
        let result = self.forge(index)?.merge(known, method).map_err(ForgeFailure::from)?;
        faults::point("pull-after-merging");
        Ok(result)
    }
}

impl JobContext<'_> {
    pub(super) fn source(&self, index: usize) -> &TaskRepo {
        &self.task.spec.repos[index]
    }

    pub(super) fn remote(&self, index: usize) -> Remote {
        let source = self.source(index);
        let name = source.remote.as_deref().unwrap_or_default();
        self.runner.forges.remote(self.git.repo(source), name, &self.environment)
    }

    /// The remote that has the task's branch.
    fn push_remote(&self, index: usize) -> Remote {
        let source = self.source(index);
        match &source.push_remote {
            Some(fork) => self.runner.forges.remote(self.git.repo(source), fork, &self.environment),
            None => self.remote(index),
        }
    }

    pub(super) fn forge(&self, index: usize) -> Result<Box<dyn Forge>, ForgeFailure> {
        Ok(self.runner.forges.forge_for(self.source(index), &self.environment)?)
    }

    /// What must be merged in from a base that is on a remote.
    pub(super) fn compare_with_remote(&self, index: usize) -> JobResult<Option<MergeWithBase>> {
        let pull = self.tree(index).pull.as_ref();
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
        Ok(self.worktrees[index]
            .compare(None)?
            .filter(|plan| reason != Mergeability::ConflictsOrPending || plan.merged.is_none()))
    }

    fn publish_one(&self, index: usize) -> JobResult<PushOutcome> {
        let worktree = &self.worktrees[index];
        let tree = worktree.record();
        let known = tree.pull.as_ref().filter(|pull| pull.is_open() || !tree.needs_push());
        let mut found = known.map(|pull| (pull.number, pull.url.clone()));
        let is_up_to_date =
            if known.is_some() { !tree.needs_push() } else { worktree.is_same_as_base()? };
        if is_up_to_date {
            return Ok(PushOutcome::Pull(found));
        }
        let remote = self.push_remote(index);
        let forge = self.forge(index)?;
        let branch = &self.workspace()?.branch;
        let template = template(&remote.repo, &tree.base_commit, forge.template_paths());
        let proposal = NewPull {
            branch,
            head: &tree.head,
            base: &self.source(index).base,
            title: &text::subject(&self.task.spec.title),
            body: &body(self.task, &template),
            is_draft: self.task.settings.pull.is_draft,
            abandoned: &self.task.forge.former_pulls,
        };
        if known.is_none() {
            found = forge.find_pull(&proposal).map_err(ForgeFailure::from)?;
        }
        // If that pull request has been merged since, pushing again would bring its branch back.
        let is_closed = match (&found, known) {
            (Some((number, _)), None) => {
                forge.pull_state(*number).map_err(ForgeFailure::from)? != PullState::Open
            }
            _ => false,
        };
        if !is_closed && remote.push(worktree)? == PushStatus::Diverged {
            if known.is_some() {
                return Ok(PushOutcome::RemoteMoved);
            }
            return Err(JobError::Obstructed(LandingObstacle::Blocked(format!(
                "The remote {} has a branch {branch} with other commits, so nothing was pushed.\n\
                 Merge that into the task's worktree, or delete it there; then retry.",
                remote.name
            ))));
        }
        let found =
            found.map_or_else(|| forge.open_pull(&proposal), Ok).map_err(ForgeFailure::from)?;
        faults::point("pull-after-opening");
        Ok(PushOutcome::Pull(Some(found)))
    }
}

/// The prompt, the agent's summary, the evidence, and the repository's template.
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
    let evidence = task.evidence_summary().map(|evidence| {
        let lines = text::fenced(&text::head(&evidence.to_text(), PART_BYTES));
        format!("Evidence, as inspan measured it when it opened this:\n\n{lines}")
    });
    let parts = [
        text::head(&about, PART_BYTES),
        summary.unwrap_or_default(),
        evidence.unwrap_or_default(),
        template.to_owned(),
    ];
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
    let bytes = found.unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned()
}
