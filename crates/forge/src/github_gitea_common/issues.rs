//! A repository's issues.

use inspan_core::forge::{Issue, IssueFilter, IssueUpdate};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Comment, Repo, User};
use crate::error::{ForgeError, Result, optional};
use crate::http_client::query;
use crate::repo_url::RepoAddress;
use crate::tracker::{self, OpenIssue, Tracker};

#[derive(Deserialize)]
struct RawIssue {
    number: u64,
    html_url: String,
    state: String,
    title: String,
    body: Option<String>,
    labels: Option<Vec<Label>>,
    user: Option<User>,
    assignees: Option<Vec<User>>,
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Label {
    Name(String),
    Object { name: String },
}

impl RawIssue {
    /// `None` if it is closed. It may be in another repository of the same forge, as a blocker can.
    fn into_open(self, forge: &RepoAddress) -> Option<OpenIssue> {
        if self.state != "open" {
            return None;
        }
        let repo = RepoAddress::parse(self.html_url.rsplit_once("/issues/")?.0)?;
        let issue = Issue {
            name: format!("#{}", self.number),
            url: self.html_url,
            project: Some(format!("{}/{}", forge.web_root(), repo.full_name())),
        };
        Some(OpenIssue { issue, title: self.title, body: self.body.unwrap_or_default() })
    }

    fn matches(&self, filter: &IssueFilter) -> bool {
        let labels = self.labels.iter().flatten();
        let labels: Vec<&str> =
            labels.map(|(Label::Name(name) | Label::Object { name })| name.as_str()).collect();
        let assignees: Vec<&str> =
            self.assignees.iter().flatten().map(|user| user.login.as_str()).collect();
        let author = self.user.as_ref().map(|user| user.login.as_str());
        self.pull_request.is_none() && tracker::matches(filter, &labels, &assignees, author)
    }
}

impl Tracker for Repo {
    fn issue(&self, name: &str) -> Result<Option<OpenIssue>> {
        let issue: RawIssue = self.api.get(&self.route(issue_path(name)))?;
        if issue.pull_request.is_some() {
            let message = format!("{name} is a pull request, not an issue");
            return Err(ForgeError::Refused { status: 404, message });
        }
        Ok(issue.into_open(&self.address))
    }

    fn issues(&self, filter: &IssueFilter) -> Result<Vec<OpenIssue>> {
        let names = self.dialect.names();
        let labels = filter.labels.join(",");
        let mut terms = Vec::new();
        if !labels.is_empty() {
            terms.push(("labels", labels.as_str()));
        }
        terms.extend(filter.assignee.as_deref().map(|login| (names.assignee, login)));
        terms.extend(filter.author.as_deref().map(|login| (names.author, login)));
        terms.push(("state", "open"));
        let mut issues: Vec<RawIssue> = self.list(&format!("issues?{}", query(&terms)), None)?;
        issues.retain(|issue| issue.matches(filter));
        issues.sort_by_key(|issue| issue.number);
        Ok(issues.into_iter().filter_map(|issue| issue.into_open(&self.address)).collect())
    }

    fn blockers(&self, name: &str) -> Result<Vec<Issue>> {
        let path = format!("{}/{}", issue_path(name), self.dialect.names().blockers_route);
        let blockers: Vec<RawIssue> = optional(self.list(&path, None))?.unwrap_or_default();
        let open = blockers.into_iter().filter_map(|blocker| blocker.into_open(&self.address));
        Ok(open.map(|blocker| blocker.issue).collect())
    }

    fn update(&self, name: &str, update: &IssueUpdate) -> Result<()> {
        match update {
            // These issues have no state between open and closed.
            IssueUpdate::Started => Ok(()),
            IssueUpdate::Opened(url) => comment_once(self, name, &tracker::link_comment(url)),
            IssueUpdate::Landed => close(self, name),
        }
    }
}

fn issue_path(name: &str) -> String {
    format!("issues/{}", name.trim_start_matches('#'))
}

/// Posts a comment, unless an earlier attempt already has.
fn comment_once(repo: &Repo, name: &str, text: &str) -> Result<()> {
    let path = format!("{}/comments", issue_path(name));
    let comments: Vec<Comment> = repo.list(&path, None)?;
    if comments.iter().all(|comment| comment.body.as_deref().map(str::trim) != Some(text)) {
        repo.write::<IgnoredAny>(Method::POST, path, &json!({"body": text}))?;
    }
    Ok(())
}

fn close(repo: &Repo, name: &str) -> Result<()> {
    if repo.issue(name)?.is_some() {
        repo.write::<IgnoredAny>(Method::PATCH, issue_path(name), &json!({"state": "closed"}))?;
    }
    Ok(())
}
