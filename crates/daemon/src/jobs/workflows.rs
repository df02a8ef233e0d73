//! Reading a repository's workflows before a merge: which may deploy, and which should have run.

use inspan_core::CommitId;
use inspan_core::forge::{Deployment, PullRequest};
use inspan_core::grant::{Grant, GrantKind};
use inspan_core::job::JobResult;
use inspan_forge::{Workflow, deploying_workflows, pull_request_workflows};
use inspan_git::Repo;

use super::dispatch::TaskJob;
use crate::forges::ForgeFailure;

/// A longer file counts as one that cannot be read.
const FILE_BYTES: usize = 1 << 20;

impl TaskJob<'_> {
    /// Those that nobody has allowed, in all repositories, so that none is merged before the ask.
    pub(super) fn deployments_to_ask_about(&self) -> JobResult<Vec<Deployment>> {
        let mut deployments = Vec::new();
        for (index, pull) in self.task.open_pulls() {
            let source = self.source(index);
            let remote = self.remote(index);
            let pipeline = self.forge(index)?.custom_pipeline().map_err(ForgeFailure::from)?;
            let at = |commit: &CommitId| -> JobResult<Vec<Workflow>> {
                let paths = remote.repo.paths_at(commit)?;
                let read = |path: &str| text_at(&remote.repo, commit, path);
                Ok(deploying_workflows(&source.base, &paths, pipeline.as_deref(), &read))
            };
            let tip = remote.fetch(&source.base)?;
            let mut found = at(&tip)?;
            // The merge runs the pull request's own version of a workflow that it adds or changes.
            let unchanged = at(&self.tree(index).base_commit)?;
            found.extend(at(&pull.pushed)?.into_iter().filter(|own| !unchanged.contains(own)));
            for Workflow { path, name, why, contents } in found {
                let text = format!("{path}\n{}", inspan_sys::digest(contents.as_bytes()));
                let grant = Grant { repo: source.path.clone(), kind: GrantKind::Deploy, text };
                let deployment = Deployment { grant, name, why };
                let is_allowed = self.runner.state.world().grants.contains(&deployment.grant);
                if !is_allowed && !deployments.contains(&deployment) {
                    deployments.push(deployment);
                }
            }
        }
        Ok(deployments)
    }

    /// A workflow that every pull request starts, and of which this one shows nothing.
    pub(super) fn missing_workflow(
        &self,
        index: usize,
        pull: &PullRequest,
    ) -> JobResult<Option<String>> {
        let repo = self.git.repo(self.source(index));
        let read = |path: &str| text_at(&repo, &pull.pushed, path);
        let expected = pull_request_workflows(&repo.paths_at(&pull.pushed)?, &read);
        let has_run = |name: &String| {
            let mut passed = pull.observed.iter().flat_map(|seen| &seen.passed);
            passed.any(|check| check.starts_with(name))
        };
        let Some(missing) = expected.into_iter().find(|name| !has_run(name)) else {
            return Ok(None);
        };
        let is_hidden = self.forge(index)?.hides_broken_workflows().map_err(ForgeFailure::from)?;
        Ok(is_hidden.then_some(missing))
    }
}

fn text_at(repo: &Repo, commit: &CommitId, path: &str) -> Option<String> {
    let bytes = repo.file_at(commit, path, FILE_BYTES as u64 + 1).ok()??;
    (bytes.len() <= FILE_BYTES).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
