//! A commit's statuses and other checks.

use std::collections::BTreeMap;

use inspan_core::forge::{PullRequest, PullRequestSnapshot};
use serde::Deserialize;

use super::{Pull, Repo};
use crate::ci_checks::{self, Check, CheckState};
use crate::error::Result;

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl From<Status> for Check {
    fn from(status: Status) -> Self {
        Self {
            id: format!("status {}", status.id),
            name: status.context,
            state: match status.state.as_str() {
                "pending" => CheckState::Pending,
                "success" | "skipped" => CheckState::Passed,
                // Gitea's statuses have no state for this.
                _ if status.description.as_deref() == Some("Has been cancelled") => {
                    CheckState::Inconclusive("cancelled".to_owned())
                }
                _ => CheckState::Failed,
            },
            details: Vec::from_iter(status.description),
            url: status.target_url,
            job: None,
        }
    }
}

/// Fills in the checks of `observed`.
pub(super) fn read(
    repo: &Repo,
    pull: &Pull,
    known: &PullRequest,
    observed: &mut PullRequestSnapshot,
) -> Result<()> {
    let mut statuses: Vec<Status> =
        repo.list(&format!("commits/{}/statuses", observed.head), None)?;
    statuses.sort_by_key(|status| status.id);
    let newest: BTreeMap<String, Check> =
        statuses.into_iter().map(|status| (status.context.clone(), status.into())).collect();
    let mut all: Vec<Check> = newest.into_values().collect();
    repo.dialect.add_checks(repo, pull, &mut all)?;
    ci_checks::record(&repo.api, all, known, observed, |check| {
        let job = repo.dialect.job_of(repo, check)?;
        Ok(job.map(|job| repo.route(format_args!("actions/jobs/{job}/logs"))))
    })
}
