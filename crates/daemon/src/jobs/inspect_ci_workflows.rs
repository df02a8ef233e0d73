//! Reading a repository's workflows before a merge: which may deploy, and which should have run.

use inspan_core::CommitId;
use inspan_core::forge::{DeployWorkflow, PullRequest};
use inspan_core::job::JobResult;
use inspan_core::permission_grant::{Grant, GrantKind};
use inspan_forge::{Workflow, deploying_workflows, pull_request_workflows};
use inspan_git::Repo;

use super::job_context::JobContext;
use crate::forge_clients::ForgeFailure;

/// A longer file counts as one that cannot be read.
const FILE_BYTES: usize = 1 << 20;

impl JobContext<'_> {
    /// Those that nobody has allowed, in all repositories, so that none is merged before the ask.
    pub(super) fn deployments_to_ask_about(&self) -> JobResult<Vec<DeployWorkflow>> {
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
                let deployment = DeployWorkflow { grant, name, why };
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
        if !self.forge(index)?.hides_broken_workflows().map_err(ForgeFailure::from)? {
            return Ok(None);
        }
        let repo = self.git.repo(self.source(index));
        let read = |path: &str| text_at(&repo, &pull.pushed, path);
        let expected = pull_request_workflows(&repo.paths_at(&pull.pushed)?, &read);
        let passed = pull.observed.as_ref().map_or(&[][..], |seen| &seen.passed);
        Ok(expected.into_iter().find(|workflow| !has_run(workflow, passed)))
    }
}

/// A workflow's checks are named `WORKFLOW / JOB (EVENT)`.
fn has_run(workflow: &str, checks: &[String]) -> bool {
    checks.iter().any(|check| check.starts_with(&format!("{workflow} / ")))
}

fn text_at(repo: &Repo, commit: &CommitId, path: &str) -> Option<String> {
    let bytes = repo.file_at(commit, path, FILE_BYTES as u64 + 1).ok()??;
    (bytes.len() <= FILE_BYTES).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workflow_with_a_longer_name_does_not_count_for_another() {
        let checks = ["Tests / unit (pull_request)".to_owned()];
        assert!(has_run("Tests", &checks));
        assert!(!has_run("Test", &checks));
    }
}
