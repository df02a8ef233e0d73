//! A commit's statuses and check runs.

use std::collections::BTreeMap;

use inspan_core::{Feedback, PullRequest, Sight, text};
use serde::Deserialize;

use crate::{Project, Result, optional};

const EXCERPT_BYTES: usize = 12 << 10;
const FAILURES_KEPT: usize = 10;

#[derive(Deserialize)]
struct Status {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    output: Output,
    app: Option<App>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

/// Of Gitea's Actions.
#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    html_url: String,
}

struct Check {
    id: String,
    name: String,
    /// `None` until it has a result that says something of the code.
    has_passed: Option<bool>,
    said: Vec<Option<String>>,
    log: Log,
}

enum Log {
    None,
    OfJob(u64),
    /// Gitea's status has only the address of the job's page.
    AtPage(String),
}

impl Project {
    pub(crate) fn read_checks(&self, known: &PullRequest, sight: &mut Sight) -> Result<()> {
        let mut statuses: Vec<Status> =
            self.list(&format!("commits/{}/statuses", sight.head), None)?;
        statuses.sort_by_key(|status| status.id);
        let newest: BTreeMap<_, _> =
            statuses.into_iter().map(|it| (it.context.clone(), it)).collect();
        let runs: Vec<CheckRun> = match self.is_github() {
            true => self.list(&format!("commits/{}/check-runs", sight.head), Some("check_runs"))?,
            false => Vec::new(),
        };
        let statuses = newest.into_values().map(|status| status.into_check(self.is_github()));
        for check in statuses.chain(runs.into_iter().map(CheckRun::into_check)) {
            let source = text::subject(&check.name);
            match check.has_passed {
                None => sight.pending.push(source),
                Some(true) => sight.passed.push(source),
                Some(false) if sight.failed.len() == FAILURES_KEPT => {}
                Some(false) => {
                    let id = format!("{} {}", check.id, sight.head.short());
                    let earlier =
                        known.sight.iter().flat_map(|it| &it.failed).find(|it| it.id == id);
                    let text =
                        earlier.map_or_else(|| self.excerpt(check), |it| Ok(it.text.clone()))?;
                    sight.failed.push(Feedback { id, source, text });
                }
            }
        }
        Ok(())
    }

    /// What the check says of itself, and the end of its log if the forge has that.
    fn excerpt(&self, check: Check) -> Result<String> {
        let log = self.end_of_log(check.log)?.map(|log| up_to_error(&text::printable(&log)));
        let said = check.said.into_iter().flatten().map(|it| text::head(&it, EXCERPT_BYTES / 3));
        Ok(said.chain(log).filter(|it| !it.trim().is_empty()).collect::<Vec<_>>().join("\n"))
    }

    fn end_of_log(&self, log: Log) -> Result<Option<String>> {
        let job = match log {
            Log::None => None,
            Log::OfJob(id) => Some(id),
            Log::AtPage(page) => {
                let route = self.route("actions/jobs?status=failure&limit=50");
                let failed = optional(self.http.get::<Jobs>(&route))?;
                let mut failed = failed.into_iter().flat_map(|it| it.jobs);
                failed.find(|job| job.html_url.ends_with(&page)).map(|job| job.id)
            }
        };
        let Some(id) = job else { return Ok(None) };
        let route = self.route(format_args!("actions/jobs/{id}/logs"));
        optional(self.http.tail(&route, 16 * EXCERPT_BYTES))
    }
}

/// A job's log goes on past its failure, with the runner's own tidying.
fn up_to_error(log: &str) -> String {
    let error = log.rfind("##[error]").and_then(|at| Some(at + log[at..].find('\n')?));
    text::tail(&log[..error.unwrap_or(log.len())], EXCERPT_BYTES)
}

impl Status {
    fn into_check(self, is_github: bool) -> Check {
        let page =
            self.target_url.clone().filter(|url| !is_github && url.contains("/actions/runs/"));
        Check {
            id: format!("status {}", self.id),
            name: self.context,
            has_passed: (self.state != "pending")
                .then(|| ["success", "skipped"].contains(&self.state.as_str())),
            said: vec![self.description, self.target_url],
            log: page.map_or(Log::None, Log::AtPage),
        }
    }
}

impl CheckRun {
    fn into_check(self) -> Check {
        let is_actions = self.app.and_then(|app| app.slug).is_some_and(|it| it == "github-actions");
        let (has_passed, name) = match self.conclusion.as_deref() {
            Some("success" | "neutral" | "skipped") => (Some(true), self.name),
            Some("failure" | "timed_out" | "startup_failure") => (Some(false), self.name),
            Some(other) => (None, format!("{} ({other})", self.name)),
            None => (None, self.name),
        };
        let Output { title, summary, text } = self.output;
        Check {
            id: format!("run {}", self.id),
            name,
            has_passed,
            said: vec![title, summary, text, self.details_url],
            log: if is_actions { Log::OfJob(self.id) } else { Log::None },
        }
    }
}
