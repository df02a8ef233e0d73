//! Issues on a forge or in a tracker, and the updates that inspan posts to them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::text;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Issue {
    /// `#12` or `ENG-123`.
    pub name: String,
    pub url: String,
    /// The address of the issue's repository, or of its Jira site. `None` for a Linear issue.
    pub project: Option<String>,
}

impl Issue {
    /// The key of the issue's task, which keeps it from getting a second one.
    pub fn key(&self) -> String {
        // Linear's address ends in the title, which may change.
        format!("issue:{}", if self.project.is_none() { &self.name } else { &self.url })
    }
}

/// An update about a task, for its issue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IssueUpdate {
    Started,
    Opened(String),
    Landed,
}

/// Which open issues a watch adds. An issue must match every term.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct IssueFilter {
    /// With neither this nor `jira`, the tracker is the repository's forge.
    pub linear: bool,
    /// A query in Jira's JQL, which takes the place of all other terms.
    pub jira: Option<String>,
    pub labels: Vec<String>,
    pub assignee: Option<String>,
    pub author: Option<String>,
    pub team: Option<String>,
    pub state: Option<String>,
}

impl IssueFilter {
    /// Takes a label, or `name:value`.
    pub fn add(&mut self, term: &str) {
        let (slot, value) = match term.split_once(':') {
            Some(("assignee", value)) => (&mut self.assignee, value),
            Some(("author", value)) => (&mut self.author, value),
            Some(("team", value)) => (&mut self.team, value),
            Some(("state", value)) => (&mut self.state, value),
            _ => return self.labels.push(term.strip_prefix("label:").unwrap_or(term).to_owned()),
        };
        *slot = Some(value.to_owned());
    }

    pub fn terms(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let named = [
            ("assignee", &self.assignee),
            ("author", &self.author),
            ("team", &self.team),
            ("state", &self.state),
        ];
        let named = named.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?)));
        self.labels.iter().map(|label| ("label", label.as_str())).chain(named)
    }

    pub fn describe(&self) -> String {
        if let Some(query) = &self.jira {
            return format!("Jira issues with {}", text::one_line(query));
        }
        let terms: Vec<String> =
            self.terms().map(|(name, value)| format!("{name}:{value}")).collect();
        format!("{} with {}", if self.linear { "Linear issues" } else { "Issues" }, terms.join(" "))
    }
}
