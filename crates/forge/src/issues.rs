//! The issues of GitHub, Gitea and Forgejo.

use inspan_core::{Issue, IssueFilter, Tiding};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;
use ureq::http::Method;

use crate::comments::{Comment, User};
use crate::{Address, ForgeError, Project, Result, Story, Tracker, optional, query};

#[derive(Deserialize)]
struct Found {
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
    Bare(String),
    Whole { name: String },
}

impl Found {
    /// `root` is the forge's, as inspan reaches it. A blocker may be in another of its repositories.
    fn into_story(self, root: &str) -> Option<Story> {
        let repo = Address::parse(self.html_url.rsplit_once("/issues/")?.0)?.full_name();
        let issue = Issue {
            name: format!("#{}", self.number),
            url: self.html_url,
            project: Some(format!("{root}/{repo}")),
        };
        (self.state == "open").then(|| Story {
            issue,
            title: self.title,
            body: self.body.unwrap_or_default(),
        })
    }

    /// Gitea passes over a label that does not exist, and so would list every issue.
    fn matches(&self, filter: &IssueFilter) -> bool {
        let labels =
            || self.labels.iter().flatten().map(|(Label::Bare(name) | Label::Whole { name })| name);
        let is = |user: &User, login: &str| user.login.eq_ignore_ascii_case(login);
        self.pull_request.is_none()
            && filter.terms().all(|(term, value)| match term {
                "label" => labels().any(|label| label.to_lowercase() == value.to_lowercase()),
                "assignee" => self.assignees.iter().flatten().any(|user| is(user, value)),
                _ => self.user.iter().any(|user| is(user, value)),
            })
    }
}

/// Below the repository's own.
fn issue_route(name: &str) -> String {
    format!("issues/{}", name.trim_start_matches('#'))
}

impl Project {
    /// Unless an earlier try has posted it.
    fn comment_once(&self, name: &str, text: &str) -> Result<()> {
        let route = format!("{}/comments", issue_route(name));
        let comments: Vec<Comment> = self.list(&route, None)?;
        if comments.iter().all(|comment| comment.body.as_deref().map(str::trim) != Some(text)) {
            self.http.write::<IgnoredAny>(
                Method::POST,
                &self.route(route),
                &json!({"body": text}),
            )?;
        }
        Ok(())
    }
}

impl Tracker for Project {
    fn story(&self, name: &str) -> Result<Option<Story>> {
        let found: Found = self.http.get(&self.route(issue_route(name)))?;
        match found.pull_request {
            Some(_) => Err(ForgeError::Refused {
                status: 404,
                message: format!("{name} is a pull request, and no issue"),
            }),
            None => Ok(found.into_story(&self.address.root)),
        }
    }

    fn stories(&self, filter: &IssueFilter) -> Result<Vec<Story>> {
        let (assignee, author) =
            if self.is_github() { ("assignee", "creator") } else { ("assigned_by", "created_by") };
        let labels = Some(filter.labels.join(",")).filter(|labels| !labels.is_empty());
        let terms = [("labels", &labels), (assignee, &filter.assignee), (author, &filter.author)];
        let terms = terms.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        let terms: Vec<_> = terms.chain([("state", "open")]).collect();
        let mut found: Vec<Found> = self.list(&format!("issues?{}", query(&terms)), None)?;
        found.sort_by_key(|issue| issue.number);
        Ok(found
            .into_iter()
            .filter(|it| it.matches(filter))
            .filter_map(|it| it.into_story(&self.address.root))
            .collect())
    }

    fn blockers(&self, name: &str) -> Result<Vec<Issue>> {
        let route = if self.is_github() { "dependencies/blocked_by" } else { "dependencies" };
        let found = optional(self.list::<Found>(&format!("{}/{route}", issue_route(name)), None))?;
        Ok(found
            .into_iter()
            .flatten()
            .filter_map(|it| it.into_story(&self.address.root))
            .map(|story| story.issue)
            .collect())
    }

    fn tell(&self, name: &str, tiding: &Tiding) -> Result<()> {
        match tiding {
            // These issues are open or closed, and nothing between.
            Tiding::Started => Ok(()),
            Tiding::Opened(url) => {
                self.comment_once(name, &format!("inspan has opened {url} for this."))
            }
            Tiding::Landed if self.story(name)?.is_none() => Ok(()),
            Tiding::Landed => {
                let (route, change) = (self.route(issue_route(name)), json!({"state": "closed"}));
                self.http.write::<IgnoredAny>(Method::PATCH, &route, &change).map(drop)
            }
        }
    }
}
