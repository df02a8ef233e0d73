//! A task's state on forges and issue trackers, which is synced while the task does other work.

mod issue;
mod pull_request;

pub use self::issue::*;
pub use self::pull_request::*;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskForgeState {
    /// Why the last request to the forge or tracker failed.
    pub problem: Option<ForgeProblem>,
    /// Since when there has been a `problem`.
    pub problem_since: Option<Timestamp>,
    /// Since when the task's jobs have found a remote, a forge or a tracker to be down.
    pub outage_since: Option<Timestamp>,
    /// When a person last chose to wait longer.
    pub extended_at: Option<Timestamp>,
    /// A person has said to start the task, whatever the state of its issue.
    pub starts_anyway: bool,
    pub ci_rounds: u32,
    pub comment_rounds: u32,
    /// The updates that have been posted to the issue.
    pub posted: BTreeSet<IssueUpdate>,
    /// The pull request whose closing cancelled the task.
    pub closed_pull: Option<String>,
    /// The closed pull requests that are still polled, in case they are reopened.
    pub closed: Vec<ClosedPull>,
    /// The comments that the agent was sent, in case a closed pull request is opened again.
    pub handled: BTreeSet<String>,
    /// The pull requests that the task has dropped, which are never reused.
    pub former_pulls: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForgeProblem {
    pub message: String,
    /// Retrying will not help, as with a token that is missing or wrong.
    pub needs_person: bool,
}

#[derive(Clone, Debug)]
pub enum ForgeUpdate {
    Pull {
        url: String,
        observed: Box<PullRequestSnapshot>,
    },
    Problem(Option<ForgeProblem>),
    /// An update was posted to the issue. If the tracker refused it, it is not tried again.
    Posted {
        update: IssueUpdate,
        error: Option<String>,
    },
    /// These blocking issues are closed now.
    Unblocked(Vec<Issue>),
}
