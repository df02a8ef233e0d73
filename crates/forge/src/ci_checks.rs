//! A commit's checks, in the one form that every forge gives them.

use inspan_core::forge::{FailedCheckOrComment, PullRequest, PullRequestSnapshot};
use inspan_core::text;

use crate::error::{Result, optional};
use crate::http_client::ApiClient;

const EXCERPT_BYTES: usize = 12 << 10;
const MAX_FAILURES: usize = 10;

pub(crate) struct Check {
    /// Differs for each run of it.
    pub(crate) id: String,
    /// The same on every commit.
    pub(crate) name: String,
    pub(crate) state: CheckState,
    /// Its title, summary and the like.
    pub(crate) details: Vec<String>,
    pub(crate) url: Option<String>,
    /// The job that has its log, if the check itself names one.
    pub(crate) job: Option<u64>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum CheckState {
    Pending,
    Passed,
    Failed,
    /// It has stopped, and says nothing about the code. This is the forge's word for why.
    Inconclusive(String),
}

impl Check {
    pub(crate) fn new(id: String, name: String, state: CheckState) -> Self {
        Self { id, name, state, details: Vec::new(), url: None, job: None }
    }

    /// Whether this check, which is a whole workflow or pipeline, has not passed only because of one
    /// of its `jobs`. If not, it failed to start, or has something that is not a job.
    pub(crate) fn is_explained_by<'a>(&self, mut jobs: impl Iterator<Item = &'a Check>) -> bool {
        use CheckState::{Failed, Inconclusive};
        jobs.any(|job| {
            matches!(
                (&self.state, &job.state),
                (Failed | Inconclusive(_), Failed) | (Inconclusive(_), Inconclusive(_))
            )
        })
    }
}

/// Fills in the checks of `observed`. `log_route` says where the log of a failed one is.
pub(crate) fn record(
    api: &ApiClient,
    mut checks: Vec<Check>,
    known: &PullRequest,
    observed: &mut PullRequestSnapshot,
    log_route: impl Fn(&Check) -> Result<Option<String>>,
) -> Result<()> {
    // Another order must not look like a change.
    checks.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    for check in checks {
        let source = text::subject(&check.name);
        match &check.state {
            CheckState::Pending => observed.pending.push(source),
            CheckState::Passed => observed.passed.push(source),
            CheckState::Inconclusive(why) => {
                observed.inconclusive.push(format!("{source} ({})", text::subject(why)))
            }
            CheckState::Failed if observed.failed.len() == MAX_FAILURES => {}
            CheckState::Failed => {
                let id = format!("{} {}", check.id, observed.head.short());
                let mut earlier = known.observed.iter().flat_map(|earlier| &earlier.failed);
                let text = match earlier.find(|failure| failure.id == id) {
                    Some(failure) => failure.text.clone(),
                    None => excerpt(api, &check, log_route(&check)?)?,
                };
                observed.failed.push(FailedCheckOrComment { id, source, text });
            }
        }
    }
    Ok(())
}

/// The check's own details, and the end of its log if the forge has that.
fn excerpt(api: &ApiClient, check: &Check, log_route: Option<String>) -> Result<String> {
    let details = check.details.iter().chain(&check.url);
    let mut parts: Vec<_> = details.map(|detail| text::head(detail, EXCERPT_BYTES / 3)).collect();
    if let Some(route) = log_route {
        let log = optional(api.get_tail(&route, 16 * EXCERPT_BYTES))?;
        parts.extend(log.map(|log| up_to_last_error(&text::printable(&log))));
    }
    parts.retain(|part| !part.trim().is_empty());
    Ok(parts.join("\n"))
}

/// The log of an Actions job continues after the failure with the runner's cleanup.
fn up_to_last_error(log: &str) -> String {
    let end = log.rfind("##[error]").and_then(|start| Some(start + log[start..].find('\n')?));
    text::tail(&log[..end.unwrap_or(log.len())], EXCERPT_BYTES)
}
