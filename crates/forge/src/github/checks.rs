//! The check runs and workflow runs of a commit, without those that a newer one has replaced.

use serde::Deserialize;

use crate::ci_checks::{Check, CheckState};
use crate::error::{Result, optional};
use crate::github_gitea_common::{Pull, Repo};

const ACTIONS: &str = "github-actions";

#[derive(Deserialize)]
struct WorkflowRun {
    id: u64,
    workflow_id: u64,
    check_suite_id: Option<u64>,
    run_attempt: Option<u64>,
    path: String,
    event: String,
    conclusion: Option<String>,
    html_url: String,
}

/// A job of a workflow run has the same id, name and conclusion as its check run.
#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    #[serde(default)]
    output: Output,
    app: Option<App>,
    check_suite: Option<Suite>,
}

#[derive(Default, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize, PartialEq)]
struct App {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct Suite {
    id: u64,
}

fn state(conclusion: Option<&str>) -> CheckState {
    match conclusion {
        None => CheckState::Pending,
        Some("success" | "neutral" | "skipped") => CheckState::Passed,
        Some("failure" | "timed_out" | "startup_failure") => CheckState::Failed,
        Some(other) => CheckState::Inconclusive(other.replace('_', " ")),
    }
}

fn was_interrupted(conclusion: Option<&str>) -> bool {
    matches!(conclusion, Some("cancelled" | "stale"))
}

impl WorkflowRun {
    /// A push and a pull request may each start a workflow, and then both runs count, unless one
    /// has cancelled the other. A run that was skipped has tested nothing.
    fn replaces(&self, older: &Self) -> bool {
        self.id > older.id
            && self.workflow_id == older.workflow_id
            && self.conclusion.as_deref() != Some("skipped")
            && (self.event == older.event || was_interrupted(older.conclusion.as_deref()))
    }

    /// The name is the file's, as a run that failed to start has no other.
    fn to_check(&self) -> Check {
        let path = self.path.split('@').next().unwrap_or_default();
        let name = format!("workflow {}", path.rsplit('/').next().unwrap_or_default());
        let id = format!("workflow {} {}", self.id, self.run_attempt.unwrap_or(1));
        let details =
            vec![format!("{path} has failed, and none of its jobs has. It may not be valid.")];
        let url = Some(self.html_url.clone());
        Check { details, url, ..Check::new(id, name, state(self.conclusion.as_deref())) }
    }
}

impl CheckRun {
    fn suite(&self) -> Option<u64> {
        self.check_suite.as_ref().map(|suite| suite.id)
    }

    fn is_job(&self) -> bool {
        self.app.as_ref().is_some_and(|app| app.slug.as_deref() == Some(ACTIONS))
    }

    /// Two workflows may each have a job of the same name, and then both count.
    fn replaces(&self, older: &Self) -> bool {
        self.id > older.id
            && (&self.name, &self.app) == (&older.name, &older.app)
            && (self.suite() == older.suite()
                || !self.is_job()
                || was_interrupted(older.conclusion.as_deref()))
    }

    fn to_check(&self) -> Check {
        let Output { title, summary, text } = &self.output;
        Check {
            id: format!("run {}", self.id),
            name: self.name.clone(),
            state: state(self.conclusion.as_deref()),
            details: [title, summary, text].into_iter().flatten().cloned().collect(),
            url: self.details_url.clone(),
            job: self.is_job().then_some(self.id),
        }
    }
}

pub(super) fn add(repo: &Repo, pull: &Pull, checks: &mut Vec<Check>) -> Result<()> {
    let head = pull.head();
    let workflows = repo.list(&format!("actions/runs?head_sha={head}"), Some("workflow_runs"));
    let runs = repo.list(&format!("commits/{head}/check-runs"), Some("check_runs"));
    // A fine-grained token cannot read check runs. One of the two lists is needed.
    let (workflows, runs): (Vec<WorkflowRun>, Option<Vec<CheckRun>>) = match runs {
        Err(error) if error.status() == Some(403) => (workflows?, None),
        runs => (optional(workflows)?.unwrap_or_default(), Some(runs?)),
    };
    let (replaced, current): (Vec<_>, Vec<_>) =
        workflows.iter().partition(|run| workflows.iter().any(|newer| newer.replaces(run)));
    let sees_all = runs.is_some();
    let mut runs = runs.map_or_else(|| jobs_of(repo, &current), Ok)?;
    runs.retain(|run| {
        run.suite().is_none() || replaced.iter().all(|old| old.check_suite_id != run.suite())
    });
    let newest = runs.iter().filter(|run| !runs.iter().any(|newer| newer.replaces(run)));
    let jobs: Vec<(Option<u64>, Check)> = newest.map(|run| (run.suite(), run.to_check())).collect();
    for workflow in current {
        let own = jobs.iter().filter(|(suite, _)| *suite == workflow.check_suite_id);
        let check = workflow.to_check();
        if !check.is_explained_by(own.map(|(_, job)| job)) {
            checks.push(check);
        }
    }
    checks.extend(jobs.into_iter().map(|(_, job)| job));
    let is_green = checks.iter().all(|check| check.state == CheckState::Passed);
    if !sees_all && is_green && pull.is_unstable() {
        let name = "one that the token cannot read".to_owned();
        checks.push(Check::new(String::new(), name, CheckState::Pending));
    }
    Ok(())
}

fn jobs_of(repo: &Repo, workflows: &[&WorkflowRun]) -> Result<Vec<CheckRun>> {
    let mut all = Vec::new();
    for workflow in workflows {
        let path = format!("actions/runs/{}/jobs", workflow.id);
        let jobs: Vec<CheckRun> = repo.list(&path, Some("jobs"))?;
        all.extend(jobs.into_iter().map(|job| CheckRun {
            app: Some(App { slug: Some(ACTIONS.to_owned()) }),
            check_suite: workflow.check_suite_id.map(|id| Suite { id }),
            ..job
        }));
    }
    Ok(all)
}
