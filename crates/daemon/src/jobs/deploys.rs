//! Finding what the merge of a task's pull requests may deploy.

use inspan_core::CommitId;
use inspan_core::forge::Deployment;
use inspan_core::grant::{Grant, GrantKind};
use inspan_core::job::JobResult;
use inspan_forge::{Workflow, deploying_workflows};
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
            let (source, remote) = (self.source(index), self.remote(index));
            let at = |commit| workflows_at(&remote.repo, commit, &source.base);
            let tip = remote.fetch(&source.base)?;
            let mut found = at(&tip)?;
            // The merge runs the pull request's own version of a workflow that it adds or changes.
            let unchanged = at(&self.tree(index).base_commit)?;
            found.extend(at(&pull.pushed)?.into_iter().filter(|own| !unchanged.contains(own)));
            found.extend(self.forge(index)?.outside_workflow().map_err(ForgeFailure::from)?);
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
}

fn workflows_at(repo: &Repo, commit: &CommitId, base: &str) -> JobResult<Vec<Workflow>> {
    let read = |path: &str| {
        let bytes = repo.file_at(commit, path, FILE_BYTES as u64 + 1).ok()??;
        (bytes.len() <= FILE_BYTES).then(|| String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(deploying_workflows(base, &repo.paths_at(commit)?, &read))
}
