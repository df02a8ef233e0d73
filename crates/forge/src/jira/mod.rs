//! Jira Cloud, through version 3 of its REST API.

mod description_text;

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use inspan_core::forge::{Issue, IssueFilter, IssueUpdate};
use inspan_core::{Environment, UserError, text};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::error::{ForgeError, Result};
use crate::http_client::{ApiClient, ApiClientCache, MAX_PAGES, query};
use crate::providers_and_settings::{
    ForgeAndTrackerSettings, JiraSettings, TrackerOrError, TrackerProvider, token_from,
};
use crate::tracker::{OpenIssue, Tracker, parse_key};

pub(crate) const JIRA: TrackerProvider = TrackerProvider {
    name: "jira",
    title: "Jira",
    watch_help: "Watch the open Jira issues that match this query, such as 'project = ENG AND labels = agent'",
    query_language: Some("JQL"),
    parse_name,
    is_set_up: |settings, _| settings.jira.is_some(),
    owns: |issue| issue.project.is_some() && parse_key(&issue.name).is_some(),
    token_variables: &["JIRA_API_TOKEN"],
    client,
};

const FIELDS: &str = "summary,description,status,issuelinks";
/// The keys of the categories of statuses. A project may name its statuses anything.
const STARTED: &str = "indeterminate";
const DONE: &str = "done";

/// Reads `ENG-123`, or the URL of an issue on the user's own site.
fn parse_name(text: &str, settings: &ForgeAndTrackerSettings) -> Option<String> {
    let path = text.strip_prefix(&format!("{}/browse/", settings.jira.as_ref()?.url));
    parse_key(path.map_or(Some(text), |path| path.split(['/', '?', '#']).next())?)
}

fn client(
    apis: &ApiClientCache,
    settings: &ForgeAndTrackerSettings,
    environment: &Environment,
) -> TrackerOrError {
    let site = settings.jira.clone().ok_or_else(|| {
        let remedy = "add [jira] to your config, with the site's `url` and your `email`";
        UserError::bad_input("inspan knows no Jira site", remedy)
    })?;
    let token = token_from(None, JIRA.token_variables, "Jira", environment)?;
    let login = BASE64_STANDARD.encode(format!("{}:{token}", site.email));
    let root =
        format!("{}/rest/api/3", site.api.as_ref().unwrap_or(&site.url).trim_end_matches('/'));
    Ok(Box::new(Jira { api: apis.get(root, format!("Basic {login}"), environment)?, site }))
}

struct Jira {
    api: Arc<ApiClient>,
    site: JiraSettings,
}

#[derive(Deserialize)]
struct RawIssue {
    key: String,
    fields: Fields,
}

/// A linked issue has only its summary and status.
#[derive(Deserialize)]
struct Fields {
    summary: String,
    status: Status,
    #[serde(default)]
    description: Value,
    #[serde(default)]
    issuelinks: Vec<Link>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    name: String,
    status_category: Category,
}

#[derive(Deserialize)]
struct Category {
    key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Link {
    r#type: LinkType,
    /// The link reads: this issue, the type's `inward` words, that issue.
    inward_issue: Option<RawIssue>,
}

#[derive(Deserialize)]
struct LinkType {
    name: String,
    inward: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    issues: Vec<RawIssue>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Transitions {
    transitions: Vec<Transition>,
}

#[derive(Deserialize)]
struct Transition {
    id: String,
    to: Status,
}

impl Jira {
    fn raw_issue(&self, name: &str) -> Result<RawIssue> {
        self.api.get(&format!("/issue/{name}?fields={FIELDS}"))
    }

    fn open_issue(&self, RawIssue { key, fields }: RawIssue) -> Option<OpenIssue> {
        if fields.status.status_category.key == DONE {
            return None;
        }
        let url = format!("{}/browse/{key}", self.site.url);
        Some(OpenIssue {
            issue: Issue { name: parse_key(&key)?, url, project: Some(self.site.url.clone()) },
            title: fields.summary,
            body: description_text::to_text(&fields.description),
        })
    }

    fn post(&self, route: &str, body: Value) -> Result<()> {
        self.api.write::<IgnoredAny>(Method::POST, route, &body)?;
        Ok(())
    }

    /// Moves an issue to the status `wanted`, unless it is in that category already, or is done.
    /// `key` is the setting that names the status.
    fn move_to(&self, name: &str, category: &str, (key, wanted): (&str, &str)) -> Result<()> {
        let is_wanted = |status: &Status| status.name.to_lowercase() == wanted.to_lowercase();
        let now = self.raw_issue(name)?.fields.status;
        if is_wanted(&now) || [category, DONE].contains(&now.status_category.key.as_str()) {
            return Ok(());
        }
        let route = format!("/issue/{name}/transitions");
        let Transitions { transitions } = self.api.get(&route)?;
        // No other status of that category will do: it may be "Blocked" or "Won't Do".
        match transitions.iter().find(|way| is_wanted(&way.to)) {
            Some(way) => self.post(&route, json!({"transition": {"id": way.id}})),
            None => {
                let from = text::subject(&now.name);
                let to = text::subject(wanted);
                let message = format!(
                    "Jira has no transition from `{from}` to `{to}`; set `{key}` under [jira] in the config"
                );
                Err(ForgeError::Refused { status: 422, message })
            }
        }
    }
}

impl Tracker for Jira {
    fn issue(&self, name: &str) -> Result<Option<OpenIssue>> {
        Ok(self.open_issue(self.raw_issue(name)?))
    }

    fn issues(&self, filter: &IssueFilter) -> Result<Vec<OpenIssue>> {
        let condition = without_order(filter.query().unwrap_or_default());
        let jql = format!("({condition}) AND statusCategory != Done ORDER BY created ASC");
        let mut issues = Vec::new();
        let mut next: Option<String> = None;
        for _ in 0..MAX_PAGES {
            let mut terms = vec![("jql", jql.as_str()), ("fields", FIELDS), ("maxResults", "100")];
            terms.extend(next.as_deref().map(|token| ("nextPageToken", token)));
            let page: Page = self.api.get(&format!("/search/jql?{}", query(&terms)))?;
            issues.extend(page.issues.into_iter().filter_map(|issue| self.open_issue(issue)));
            next = page.next_page_token;
            if next.is_none() {
                return Ok(issues);
            }
        }
        Err(ForgeError::Transient(format!("a search of Jira has over {MAX_PAGES} pages")))
    }

    fn blockers(&self, name: &str) -> Result<Vec<Issue>> {
        let links = self.raw_issue(name)?.fields.issuelinks.into_iter();
        let blocking = links
            .filter(|link| link.r#type.name == "Blocks" || link.r#type.inward == "is blocked by");
        Ok(blocking.filter_map(|link| Some(self.open_issue(link.inward_issue?)?.issue)).collect())
    }

    fn update(&self, name: &str, update: &IssueUpdate) -> Result<()> {
        match update {
            IssueUpdate::Started => self.move_to(name, STARTED, ("started", &self.site.started)),
            // Safe to repeat: Jira keeps one link for each global id.
            IssueUpdate::Opened(url) => self.post(
                &format!("/issue/{name}/remotelink"),
                json!({"globalId": url, "object": {"url": url, "title": "Pull request"}}),
            ),
            IssueUpdate::Landed => self.move_to(name, DONE, ("done", &self.site.done)),
        }
    }
}

/// A query without its `ORDER BY`, which cannot be inside brackets.
fn without_order(jql: &str) -> &str {
    let mut quote = None;
    let mut is_escaped = false;
    let mut previous = ' ';
    for (at, character) in jql.char_indices() {
        match (character, quote) {
            _ if is_escaped => is_escaped = false,
            ('\\', _) => is_escaped = true,
            ('"' | '\'', None) => quote = Some(character),
            (_, Some(open)) if character == open => quote = None,
            (_, None) if previous.is_whitespace() || previous == ')' => {
                let words = jql[at..].split_whitespace().take(2).map(str::to_ascii_lowercase);
                if words.eq(["order", "by"]) {
                    return jql[..at].trim();
                }
            }
            _ => {}
        }
        previous = character;
    }
    jql.trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_order_outside_quotes_is_taken_off_a_query() {
        assert_eq!(without_order("project = É  Order  by rank"), "project = É");
        for kept in [r#"summary ~ "a \" order by b""#, "labels = reorder by", "a = 'order by'"] {
            assert_eq!(without_order(kept), kept);
        }
    }
}
