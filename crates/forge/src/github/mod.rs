//! GitHub and GitHub Enterprise.

mod checks;

use std::process::{Command, Stdio};

use inspan_core::forge::{MergeMethod, MergeResult, PullRequest};
use inspan_core::{Environment, UserError};
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::ci_checks::Check;
use crate::error::Result;
use crate::forge::NewPull;
use crate::github_gitea_common::{
    Comment, Pull, Repo, RepoMetadata, RestDialect, Review, RouteNames, classify_merge_error,
};
use crate::http_client::query;
use crate::providers_and_settings::{ForgeProvider, token_from};

pub(crate) const GITHUB: ForgeProvider = ForgeProvider {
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
    has_subgroups: false,
    client: |connection| Repo::connect(&GitHubDialect, connection),
};

const QUEUE_STATE: &str = "query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id isMergeQueueEnabled isInMergeQueue }
  }
}";

const ENQUEUE: &str = "mutation($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: {pullRequestId: $id, expectedHeadOid: $head}) { clientMutationId }
}";

const REVIEWER: &str = "query($owner: String!, $name: String!, $number: Int!, $login: String!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { reviews(author: $login, last: 1) { nodes { authorCanPushToRepository } } }
  }
}";

fn pull_variables(repository: &RepoMetadata, number: u64) -> Value {
    json!({"owner": repository.owner(), "name": repository.name(), "number": number})
}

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

struct GitHubDialect;

impl RestDialect for GitHubDialect {
    fn names(&self) -> RouteNames {
        RouteNames {
            page_size: "per_page",
            max_page_size: 100,
            assignee: "assignee",
            author: "creator",
            blockers_route: "dependencies/blocked_by",
        }
    }

    fn pulls_from(&self, repo: &Repo, owner: &str, branch: &str) -> Result<Vec<Pull>> {
        let head = format!("{owner}:{branch}");
        repo.list(&format!("pulls?{}", query(&[("state", "all"), ("head", &head)])), None)
    }

    fn complete_new_pull(&self, request: &mut Value, pull: &NewPull, fork: Option<&RepoMetadata>) {
        request["draft"] = pull.is_draft.into();
        // An organisation may own both the repository and its fork.
        if let Some(fork) = fork {
            request["head_repo"] = fork.full_name.as_str().into();
        }
    }

    fn add_checks(&self, repo: &Repo, pull: &Pull, checks: &mut Vec<Check>) -> Result<()> {
        checks::add(repo, pull, checks)
    }

    /// A token that cannot push still sees who owns the repository, and whether a reviewer can push.
    /// Being a member of its organisation, or a collaborator, may give only read access.
    fn infer_write_access(
        &self,
        repo: &Repo,
        number: u64,
        login: &str,
        reviews: &[&Review],
    ) -> Result<Option<bool>> {
        let repository = repo.identity()?;
        let is_owner = repository.owner().eq_ignore_ascii_case(login);
        if is_owner || reviews.is_empty() {
            return Ok(Some(is_owner));
        }
        let mut variables = pull_variables(&repository, number);
        variables["login"] = login.into();
        let data: Value = repo.api.graphql(REVIEWER, variables)?;
        let review = &data["repository"]["pullRequest"]["reviews"]["nodes"][0];
        Ok(review["authorCanPushToRepository"].as_bool())
    }

    fn line_comments(&self, repo: &Repo, number: u64, reviews: &[Review]) -> Result<Vec<Comment>> {
        let mut comments: Vec<Comment> = repo.list(&format!("pulls/{number}/comments"), None)?;
        for draft in reviews.iter().filter(|review| !review.is_submitted()) {
            comments.retain(|comment| comment.pull_request_review_id != Some(draft.summary.id));
        }
        Ok(comments)
    }

    fn enqueue(&self, repo: &Repo, pull: &PullRequest) -> Result<Option<MergeResult>> {
        let variables = pull_variables(&repo.identity()?, pull.number);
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
        let path = format!("pulls/{}/merge", pull.number);
        let request = json!({"sha": pull.pushed, "merge_method": method});
        repo.write::<IgnoredAny>(Method::PUT, path, &request)?;
        Ok(())
    }
}
