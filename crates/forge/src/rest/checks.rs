//! A commit's statuses and other checks.

use std::collections::BTreeMap;

use inspan_core::{Feedback, PullObservation, PullRequest, text};
use serde::Deserialize;

use super::Repo;
use crate::error::{Result, optional};

const EXCERPT_BYTES: usize = 12 << 10;
const MAX_FAILURES: usize = 10;

pub(crate) struct Check {
    pub(crate) id: String,
    pub(crate) name: String,
    /// `None` while it is pending, or if its result says nothing about the code.
    pub(crate) has_passed: Option<bool>,
    /// Its title, summary and the like.
    pub(crate) details: Vec<String>,
    pub(crate) url: Option<String>,
    /// Its Actions job, if the check itself names one.
    pub(crate) job: Option<u64>,
}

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
            has_passed: match status.state.as_str() {
                "pending" => None,
                "success" | "skipped" => Some(true),
                _ => Some(false),
            },
            details: Vec::from_iter(status.description),
            url: status.target_url,
            job: None,
        }
    }
}

/// Fills in the passed, pending and failed checks of `observed`.
pub(super) fn read(repo: &Repo, known: &PullRequest, observed: &mut PullObservation) -> Result<()> {
    let mut statuses: Vec<Status> =
        repo.list(&format!("commits/{}/statuses", observed.head), None)?;
    statuses.sort_by_key(|status| status.id);
    let newest: BTreeMap<String, Check> =
        statuses.into_iter().map(|status| (status.context.clone(), status.into())).collect();
    for check in newest.into_values().chain(repo.dialect.check_runs(repo, &observed.head)?) {
        let source = text::subject(&check.name);
        match check.has_passed {
            None => observed.pending.push(source),
            Some(true) => observed.passed.push(source),
            Some(false) if observed.failed.len() == MAX_FAILURES => {}
            Some(false) => {
                let id = format!("{} {}", check.id, observed.head.short());
                let mut earlier = known.observed.iter().flat_map(|earlier| &earlier.failed);
                let text = match earlier.find(|failure| failure.id == id) {
                    Some(failure) => failure.text.clone(),
                    None => excerpt(repo, &check)?,
                };
                observed.failed.push(Feedback { id, source, text });
            }
        }
    }
    Ok(())
}

/// The check's own details, and the end of its log if the forge has that.
fn excerpt(repo: &Repo, check: &Check) -> Result<String> {
    let details = check.details.iter().chain(&check.url);
    let mut parts: Vec<_> = details.map(|detail| text::head(detail, EXCERPT_BYTES / 3)).collect();
    if let Some(job) = repo.dialect.job_of(repo, check)? {
        let route = repo.route(format_args!("actions/jobs/{job}/logs"));
        let log = optional(repo.api.get_tail(&route, 16 * EXCERPT_BYTES))?;
        parts.extend(log.map(|log| up_to_last_error(&text::printable(&log))));
    }
    parts.retain(|part| !part.trim().is_empty());
    Ok(parts.join("\n"))
}

/// A job's log continues after the failure with the runner's cleanup.
fn up_to_last_error(log: &str) -> String {
    let end = log.rfind("##[error]").and_then(|start| Some(start + log[start..].find('\n')?));
    text::tail(&log[..end.unwrap_or(log.len())], EXCERPT_BYTES)
}
