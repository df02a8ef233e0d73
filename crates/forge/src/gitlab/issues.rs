//! A project's issues.

use inspan_core::forge::{Issue, IssueFilter, IssueUpdate};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::reviews::Note;
use super::{GitLab, User};
use crate::error::{Result, optional};
use crate::http_client::query;
use crate::repo_url::RepoAddress;
use crate::tracker::{self, OpenIssue, Tracker};

#[derive(Deserialize)]
struct RawIssue {
    iid: u64,
    web_url: String,
    state: String,
    title: String,
    description: Option<String>,
    #[serde(default)]
    labels: Vec<String>,
    author: User,
    #[serde(default)]
    assignees: Vec<User>,
    /// Only in the list of another issue's links.
    link_type: Option<String>,
}

impl RawIssue {
    fn matches(&self, filter: &IssueFilter) -> bool {
        let labels: Vec<&str> = self.labels.iter().map(String::as_str).collect();
        let assignees: Vec<&str> =
            self.assignees.iter().map(|user| user.username.as_str()).collect();
        tracker::matches(filter, &labels, &assignees, Some(&self.author.username))
    }
}

fn issue_path(name: &str) -> String {
    format!("issues/{}", name.trim_start_matches('#'))
}

impl GitLab {
    /// `None` if it is closed. It may be in another project, as a blocker can.
    fn open_issue(&self, raw: RawIssue) -> Option<OpenIssue> {
        if raw.state != "opened" {
            return None;
        }
        let page = raw.web_url.split_once("/-/")?.0;
        let path =
            RepoAddress::parse(page)?.with_groups(Some(&self.connection.web_root)).full_name();
        let issue = Issue {
            name: format!("#{}", raw.iid),
            // The URL is the key of its task. GitLab gives it with `work_items` too.
            url: format!("{page}/-/issues/{}", raw.iid),
            project: Some(format!("{}/{path}", self.connection.web_root)),
        };
        Some(OpenIssue { issue, title: raw.title, body: raw.description.unwrap_or_default() })
    }

    fn write(&self, method: Method, path: String, body: Value) -> Result<()> {
        self.connection.api.write::<IgnoredAny>(method, &self.route(path)?, &body)?;
        Ok(())
    }
}

impl Tracker for GitLab {
    fn issue(&self, name: &str) -> Result<Option<OpenIssue>> {
        Ok(self.open_issue(self.get(issue_path(name))?))
    }

    fn issues(&self, filter: &IssueFilter) -> Result<Vec<OpenIssue>> {
        let labels = filter.labels.join(",");
        let mut terms = vec![("state", "opened")];
        if !labels.is_empty() {
            terms.push(("labels", &labels));
        }
        terms.extend(filter.assignee.as_deref().map(|name| ("assignee_username[]", name)));
        terms.extend(filter.author.as_deref().map(|name| ("author_username", name)));
        let mut issues: Vec<RawIssue> = self.list(format_args!("issues?{}", query(&terms)))?;
        issues.retain(|issue| issue.matches(filter));
        issues.sort_by_key(|issue| issue.iid);
        Ok(issues.into_iter().filter_map(|issue| self.open_issue(issue)).collect())
    }

    fn blockers(&self, name: &str) -> Result<Vec<Issue>> {
        // This list has no pages.
        let links =
            optional(self.get::<Vec<RawIssue>>(format_args!("{}/links", issue_path(name))))?;
        let links = links.into_iter().flatten();
        let blocking = links.filter(|link| link.link_type.as_deref() == Some("is_blocked_by"));
        Ok(blocking.filter_map(|blocker| Some(self.open_issue(blocker)?.issue)).collect())
    }

    fn update(&self, name: &str, update: &IssueUpdate) -> Result<()> {
        match update {
            IssueUpdate::Opened(url) => {
                let path = format!("{}/notes", issue_path(name));
                let text = tracker::link_comment(url);
                let notes: Vec<Note> = self.list(&path)?;
                if notes.iter().any(|note| note.body.trim() == text) {
                    return Ok(());
                }
                self.write(Method::POST, path, json!({"body": text}))
            }
            IssueUpdate::Landed if self.issue(name)?.is_some() => {
                self.write(Method::PUT, issue_path(name), json!({"state_event": "close"}))
            }
            // These issues have no state between open and closed.
            IssueUpdate::Started | IssueUpdate::Landed => Ok(()),
        }
    }
}
