//! Gitea, and its fork Forgejo.

use inspan_core::forge::{MergeMethod, PullRequest};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::ci_checks::Check;
use crate::error::{Result, optional};
use crate::forge::NewPull;
use crate::github_gitea_common::{
    Comment, Pull, Repo, RepoMetadata, RestDialect, Review, RouteNames, User,
};
use crate::providers_and_settings::{ForgeProvider, token_from};

pub(crate) const GITEA: ForgeProvider = ForgeProvider {
    name: "gitea",
    probe: ("/api/v1/version", "version"),
    is_default_for: |_, _| false,
    token_variables: &["GITEA_TOKEN", "FORGEJO_TOKEN"],
    token: |host, variable, environment| {
        token_from(variable, GITEA.token_variables, host, environment)
    },
    auth_scheme: "token",
    api_root: |_, web_root| format!("{web_root}/api/v1"),
    has_subgroups: false,
    client: |connection| Repo::connect(&GiteaDialect, connection),
};

pub(crate) const FORGEJO: ForgeProvider = ForgeProvider {
    name: "forgejo",
    probe: ("/api/forgejo/v1/version", "version"),
    token_variables: &["FORGEJO_TOKEN", "GITEA_TOKEN"],
    token: |host, variable, environment| {
        token_from(variable, FORGEJO.token_variables, host, environment)
    },
    ..GITEA
};

#[derive(Deserialize)]
struct Jobs {
    jobs: Vec<Job>,
}

#[derive(Deserialize)]
struct Job {
    id: u64,
    html_url: String,
}

struct GiteaDialect;

impl RestDialect for GiteaDialect {
    fn names(&self) -> RouteNames {
        RouteNames {
            page_size: "limit",
            max_page_size: 50,
            assignee: "assigned_by",
            author: "created_by",
            blockers_route: "dependencies",
        }
    }

    /// Gitea cannot filter by branch.
    fn pulls_from(&self, repo: &Repo, _owner: &str, _branch: &str) -> Result<Vec<Pull>> {
        let mut pulls = repo.list("pulls?state=open&sort=oldest", None)?;
        let recently_closed = repo.route("pulls?state=closed&sort=recentupdate&limit=50");
        pulls.extend(repo.api.get::<Vec<Pull>>(&recently_closed)?);
        Ok(pulls)
    }

    fn complete_new_pull(&self, request: &mut Value, pull: &NewPull, _fork: Option<&RepoMetadata>) {
        if pull.is_draft {
            request["title"] = format!("WIP: {}", pull.title).into();
        }
    }

    /// A status only links to its job's page, so the job is looked up among the failed ones.
    fn job_of(&self, repo: &Repo, check: &Check) -> Result<Option<u64>> {
        let Some(page) = check.url.as_ref().filter(|url| url.contains("/actions/runs/")) else {
            return Ok(None);
        };
        let route = repo.route("actions/jobs?status=failure&limit=50");
        let Some(Jobs { jobs }) = optional(repo.api.get(&route))? else { return Ok(None) };
        Ok(jobs.iter().find(|job| job.html_url.ends_with(page)).map(|job| job.id))
    }

    fn line_comments(&self, repo: &Repo, number: u64, reviews: &[Review]) -> Result<Vec<Comment>> {
        let mut comments: Vec<Comment> = Vec::new();
        for review in reviews {
            if review.is_submitted() && review.comments_count > 0 {
                let path = format!("pulls/{number}/reviews/{}/comments", review.summary.id);
                comments.extend(repo.list(&path, None)?);
            }
        }
        // Gitea gives the line as `position`.
        for comment in &mut comments {
            comment.line = comment.position;
        }
        Ok(comments)
    }

    /// Anyone may see who can be assigned an issue. In a person's repository those are exactly its
    /// writers. In an organisation's they include readers.
    fn infer_write_access(
        &self,
        repo: &Repo,
        _number: u64,
        login: &str,
        reviews: &[&Review],
    ) -> Result<Option<bool>> {
        if reviews.iter().any(|review| review.official) {
            return Ok(Some(true));
        }
        let users: Vec<User> =
            optional(repo.api.get(&repo.route("assignees")))?.unwrap_or_default();
        let is_assignable = |login: &str| users.iter().any(|user| user.is(login));
        if !is_assignable(login) {
            return Ok(Some(false));
        }
        let is_owned_by_person = is_assignable(repo.identity()?.owner());
        Ok(is_owned_by_person.then_some(true))
    }

    fn merge(&self, repo: &Repo, pull: &PullRequest, method: MergeMethod) -> Result<()> {
        let path = format!("pulls/{}/merge", pull.number);
        let request = json!({"head_commit_id": pull.pushed, "Do": method});
        repo.write::<IgnoredAny>(Method::POST, path, &request)?;
        Ok(())
    }
}
