//! A task's dealings with forges and trackers, which go on beside whatever else it does.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Course, Sight, Task};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Issue {
    /// `#12` or `ENG-123`.
    pub name: String,
    pub url: String,
    /// The address at which inspan reaches its repository. `None` if it is Linear's.
    pub project: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outside {
    /// Why the last try to reach them failed.
    pub trouble: Option<Trouble>,
    pub ci_rounds: u32,
    pub comment_rounds: u32,
    pub told: BTreeSet<Tiding>,
    /// The pull request whose closing has cancelled it.
    pub closed_pull: Option<String>,
    /// The comments that its agent has had, in case a pull request that was closed is opened again.
    pub heard: BTreeSet<String>,
    /// The pull requests that it has left behind, which are never taken up again.
    pub former_pulls: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub message: String,
    /// It will not pass by itself, as with a token that is missing or wrong.
    pub needs_person: bool,
}

/// What an issue is told of its task.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tiding {
    Started,
    Opened(String),
    Landed,
}

#[derive(Clone, Debug)]
pub enum OutsideNews {
    Sight {
        url: String,
        sight: Box<Sight>,
    },
    Trouble(Option<Trouble>),
    /// With a refusal, it is given up.
    Told {
        tiding: Tiding,
        refusal: Option<String>,
    },
    /// Those of its blockers that are closed.
    Unblocked(Vec<Issue>),
}

/// Which open issues a watch adds. All that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct IssueFilter {
    /// Otherwise the tracker is the repository's forge.
    pub linear: bool,
    pub labels: Vec<String>,
    pub assignee: Option<String>,
    pub author: Option<String>,
    pub team: Option<String>,
    pub state: Option<String>,
}

impl Issue {
    /// The key of its task, so that it has only one.
    pub fn key(&self) -> String {
        // Linear's address ends in the title, which may change.
        format!("issue:{}", if self.project.is_none() { &self.name } else { &self.url })
    }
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
        let terms: Vec<String> =
            self.terms().map(|(name, value)| format!("{name}:{value}")).collect();
        format!("{} with {}", if self.linear { "Linear issues" } else { "Issues" }, terms.join(" "))
    }
}

impl Task {
    /// What its issue has yet to be told, in order.
    pub fn tidings(&self) -> impl Iterator<Item = Tiding> {
        let all = self.order.issue.iter().flat_map(|_| {
            let has_landed = self.course == Course::Done && self.has_landed();
            let opened = self.pulls().map(|pull| Tiding::Opened(pull.url.clone()));
            let started = self.workspace.as_ref().map(|_| Tiding::Started);
            started.into_iter().chain(opened).chain(has_landed.then_some(Tiding::Landed))
        });
        all.filter(|tiding| !self.outside.told.contains(tiding))
    }

    /// Whether it has anything to read from, or to write to, a forge or a tracker.
    pub fn has_outside_business(&self) -> bool {
        self.open_pulls().next().is_some()
            || self.tidings().next().is_some()
            || self.course == Course::Active && !self.order.blockers.is_empty()
    }

    /// Whether its environment holds keys that are inspan's to use, and not its runs'.
    pub fn has_tokens(&self) -> bool {
        self.order.issue.is_some() || self.order.repos.iter().any(|repo| repo.remote.is_some())
    }
}
