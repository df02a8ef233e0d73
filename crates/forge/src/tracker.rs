//! What inspan needs from an issue tracker.

use inspan_core::{Issue, IssueFilter, IssueUpdate};

use crate::error::Result;

/// Each `name` is an [`Issue::name`], such as `#12` or `ENG-123`.
pub trait Tracker {
    /// `None` if it is closed.
    fn issue(&self, name: &str) -> Result<Option<OpenIssue>>;

    /// The open issues that match, oldest first.
    fn issues(&self, filter: &IssueFilter) -> Result<Vec<OpenIssue>>;

    /// The open issues that block it.
    fn blockers(&self, name: &str) -> Result<Vec<Issue>>;

    /// Records a task's progress on its issue.
    fn update(&self, name: &str, update: &IssueUpdate) -> Result<()>;
}

#[derive(Clone, Debug)]
pub struct OpenIssue {
    pub issue: Issue,
    pub title: String,
    pub body: String,
}
