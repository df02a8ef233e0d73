//! GitHub and GitHub Enterprise.

use std::process::{Command, Stdio};

use inspan_core::{CommitId, Environment, MergeMethod, MergeResult, PullRequest, UserError};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::error::Result;
use crate::forge::NewPull;
use crate::kind::{ForgeKind, token_from};
use crate::rest::{
    Check, Comment, Dialect, Names, Pull, Repo, Review, classify_merge_error, query,
};

pub(crate) const GITHUB: ForgeKind = ForgeKind {
    name: "github",
    probe: ("/api/v3/meta", "verifiable_password_authentication"),
    is_default_for: |host, environment| {
        let gh_host = environment.text("GH_HOST");
        host == "github.com" || gh_host.is_some_and(|gh_host| gh_host.eq_ignore_ascii_case(host))
    },
    token_variables: &[
        "GH_TOKEN",
        "GITHUB_TOKEN",
        "GH_ENTERPRISE_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
    ],
    token,
    auth_scheme: "token",
    api_root: |host, web_root| {
        if is_cloud(host) { format!("https://api.{host}") } else { format!("{web_root}/api/v3") }
    },
    client: |api, address| Box::new(Repo { dialect: &GitHub, api, address }),
};

const QUEUE_STATE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id isMergeQueueEnabled isInMergeQueue }
  }
}";

const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}";

/// Whether GitHub runs the host, as opposed to an Enterprise Server.
fn is_cloud(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}

/// Looks where `gh` does, and then asks `gh` itself.
fn token(
    host: &str,
    variable: Option<&str>,
    environment: &Environment,
) -> Result<String, UserError> {
    let (cloud, server) = GITHUB.token_variables.split_at(2);
    let usual = if is_cloud(host) { cloud } else { server };
    token_from(variable, usual, host, environment).or_else(|mut missing| {
        missing.remedy += ", or run `gh auth login`";
        token_of_gh(host, environment).ok_or(missing)
    })
}

fn token_of_gh(host: &str, environment: &Environment) -> Option<String> {
    let mut gh = Command::new("gh");
    gh.args(["auth", "token", "--hostname", host]).env_clear().envs(environment.iter());
    let output = gh.stdin(Stdio::null()).output().ok()?;
    let token = std::str::from_utf8(&output.stdout).ok()?.trim();
    (output.status.success() && !token.is_empty()).then(|| token.to_owned())
}

struct GitHub;

impl Dialect for GitHub {
    fn names(&self) -> Names {
        Names {
            page_size: "per_page",
            max_page_size: 100,
            assignee: "assignee",
            author: "creator",
            blockers_route: "dependencies/blocked_by",
        }
    }

    fn pulls_from(&self, repo: &Repo, branch: &str) -> Result<Vec<Pull>> {
        let head = format!("{}:{branch}", repo.address.owner);
        repo.list(&format!("pulls?{}", query(&[("state", "all"), ("head", &head)])), None)
    }

    fn set_draft(&self, request: &mut Value, pull: &NewPull) {
        request["draft"] = pull.is_draft.into();
    }

    fn check_runs(&self, repo: &Repo, commit: &CommitId) -> Result<Vec<Check>> {
        let runs: Vec<CheckRun> =
            repo.list(&format!("commits/{commit}/check-runs"), Some("check_runs"))?;
        Ok(runs.into_iter().map(Check::from).collect())
    }

    fn line_comments(&self, repo: &Repo, number: u64, reviews: &[Review]) -> Result<Vec<Comment>> {
        let mut comments: Vec<Comment> = repo.list(&format!("pulls/{number}/comments"), None)?;
        for draft in reviews.iter().filter(|review| !review.is_submitted()) {
            comments.retain(|comment| comment.pull_request_review_id != Some(draft.summary.id));
        }
        Ok(comments)
    }

    fn enqueue(&self, repo: &Repo, pull: &PullRequest) -> Result<Option<MergeResult>> {
        let variables =
            json!({"owner": repo.address.owner, "name": repo.address.name, "number": pull.number});
        let data: Value = match repo.api.graphql(QUEUE_STATE, variables) {
            // An Enterprise Server from before merge queues.
            Err(error) if error.mentions("doesn't exist on type") => return Ok(None),
            data => data?,
        };
        let state = &data["repository"]["pullRequest"];
        if state["isMergeQueueEnabled"] != true {
            return Ok(None);
        }
        if state["isInMergeQueue"] == true {
            return Ok(Some(MergeResult::Queued));
        }
        if pull.is_queued() {
            return Ok(Some(MergeResult::Dropped));
        }
        let variables = json!({"id": state["id"], "head": pull.pushed});
        match repo.api.graphql::<IgnoredAny>(ENQUEUE, variables) {
            Ok(_) => Ok(Some(MergeResult::Queued)),
            Err(error) => classify_merge_error(error).map(Some),
        }
    }

    fn merge(&self, repo: &Repo, pull: &PullRequest, method: MergeMethod) -> Result<()> {
        let route = repo.route(format_args!("pulls/{}/merge", pull.number));
        let request = json!({"sha": pull.pushed, "merge_method": method});
        repo.api.write::<IgnoredAny>(Method::PUT, &route, &request)?;
        Ok(())
    }
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    details_url: Option<String>,
    output: CheckOutput,
    app: Option<App>,
}

#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct App {
    slug: Option<String>,
}

impl From<CheckRun> for Check {
    fn from(run: CheckRun) -> Self {
        let is_actions = run.app.and_then(|app| app.slug).as_deref() == Some("github-actions");
        let (has_passed, name) = match run.conclusion.as_deref() {
            Some("success" | "neutral" | "skipped") => (Some(true), run.name),
            Some("failure" | "timed_out" | "startup_failure") => (Some(false), run.name),
            Some(other) => (None, format!("{} ({other})", run.name)),
            None => (None, run.name),
        };
        let CheckOutput { title, summary, text } = run.output;
        Self {
            id: format!("run {}", run.id),
            name,
            has_passed,
            details: [title, summary, text].into_iter().flatten().collect(),
            url: run.details_url,
            job: is_actions.then_some(run.id),
        }
    }
}
