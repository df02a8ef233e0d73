//! The pipeline of a merge request's head, and its jobs.

use inspan_core::CommitId;
use inspan_core::forge::{PullRequest, PullRequestSnapshot};
use serde::Deserialize;

use super::GitLab;
use crate::ci_checks::{self, Check, CheckState};
use crate::error::Result;

#[derive(Deserialize)]
pub(super) struct Pipeline {
    id: u64,
    /// A merge request from a fork may have its pipeline in the fork's project.
    project_id: u64,
    sha: CommitId,
    #[serde(rename = "ref")]
    reference: String,
    status: String,
    web_url: String,
    yaml_errors: Option<String>,
}

/// Or a bridge, which is a job that starts another pipeline.
#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    allow_failure: bool,
    failure_reason: Option<String>,
    web_url: String,
}

#[derive(Deserialize)]
struct Commit {
    parent_ids: Vec<CommitId>,
}

fn state(status: &str) -> CheckState {
    match status {
        "success" => CheckState::Passed,
        "failed" => CheckState::Failed,
        "canceled" | "manual" | "skipped" => CheckState::Inconclusive(status.to_owned()),
        _ => CheckState::Pending,
    }
}

impl Job {
    /// `None` for a job that is not going to run, and that the pipeline does not need.
    fn into_check(self, has_log: bool) -> Option<Check> {
        let state = match state(&self.status) {
            CheckState::Inconclusive(_) if self.allow_failure || self.status == "skipped" => {
                return None;
            }
            CheckState::Failed if self.allow_failure => CheckState::Passed,
            state => state,
        };
        Some(Check {
            details: Vec::from_iter(self.failure_reason),
            url: Some(self.web_url),
            job: has_log.then_some(self.id),
            ..Check::new(format!("job {}", self.id), self.name, state)
        })
    }
}

impl Pipeline {
    /// Just after a push, a merge request still has the pipeline of its last head. A pipeline for
    /// merged results runs on a merge of the head.
    fn is_for(&self, gitlab: &GitLab, head: &CommitId) -> Result<bool> {
        if self.sha == *head || !self.reference.starts_with("refs/merge-requests/") {
            return Ok(self.sha == *head);
        }
        if self.reference.ends_with("/head") {
            return Ok(false);
        }
        let route = format!("/projects/{}/repository/commits/{}", self.project_id, self.sha);
        Ok(gitlab.connection.api.get::<Commit>(&route)?.parent_ids.contains(head))
    }
}

/// Fills in the checks of `observed`. GitLab's lists leave out a job that was retried.
pub(super) fn read(
    gitlab: &GitLab,
    pipeline: &Pipeline,
    known: &PullRequest,
    observed: &mut PullRequestSnapshot,
) -> Result<()> {
    if !pipeline.is_for(gitlab, &observed.head)? {
        return Ok(());
    }
    let project = format!("/projects/{}", pipeline.project_id);
    let mut all = Vec::new();
    for list in ["jobs", "bridges"] {
        let jobs: Vec<Job> =
            gitlab.list_at(&format!("{project}/pipelines/{}/{list}", pipeline.id))?;
        all.extend(jobs.into_iter().filter_map(|job| job.into_check(list == "jobs")));
    }
    let whole = Check {
        details: Vec::from_iter(pipeline.yaml_errors.clone()),
        url: Some(pipeline.web_url.clone()),
        ..Check::new(
            format!("pipeline {}", pipeline.id),
            "pipeline".into(),
            state(&pipeline.status),
        )
    };
    // The jobs after one that waits for a person do not start.
    if whole.state != CheckState::Pending {
        all.retain(|job| job.state != CheckState::Pending);
    }
    if !whole.is_explained_by(all.iter()) {
        all.push(whole);
    }
    ci_checks::record(&gitlab.connection.api, all, known, observed, |check| {
        Ok(check.job.map(|job| format!("{project}/jobs/{job}/trace")))
    })
}
