//! Issues on a forge or in a tracker, and the updates that inspan posts to them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
///
/// Each tracker has a key of the same name as its flag of `inspan watch`, as in `"linear": true` or
/// `"jira": "JQL"`. If none is set, the issues are those of the repository's forge.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct IssueFilter {
    #[serde(flatten)]
    pub trackers: BTreeMap<String, TrackerFlag>,
    pub labels: Vec<String>,
    pub assignee: Option<String>,
    pub author: Option<String>,
    pub team: Option<String>,
    pub state: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "the filter has an unknown key, or a tracker's has a wrong type")]
pub enum TrackerFlag {
    /// Whether to look for the filter's terms in this tracker.
    Switch(bool),
    /// A query in the tracker's own language, which takes the place of all terms.
    Query(String),
    NoQuery,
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

    pub fn query(&self) -> Option<&str> {
        self.trackers.values().find_map(|flag| match flag {
            TrackerFlag::Query(query) => Some(query.as_str()),
            _ => None,
        })
    }
}
