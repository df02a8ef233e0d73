//! What inspan needs from an issue tracker.

use inspan_core::forge::{Issue, IssueFilter, IssueUpdate};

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

/// Whether an issue on a forge has every term of a filter. The forge's own filtering is not enough:
/// Gitea ignores a label that does not exist, and GitLab reads the label `Any` as any label.
pub(crate) fn matches(
    filter: &IssueFilter,
    labels: &[&str],
    assignees: &[&str],
    author: Option<&str>,
) -> bool {
    filter.terms().all(|(term, wanted)| {
        let values = match term {
            "label" => labels,
            "assignee" => assignees,
            _ => author.as_slice(),
        };
        values.iter().any(|value| value.to_lowercase() == wanted.to_lowercase())
    })
}

/// The comment that an issue on a forge gets when its pull request opens.
pub(crate) fn link_comment(url: &str) -> String {
    format!("inspan has opened {url} for this.")
}

/// A name such as `eng-123`, in upper case. `None` if it has another form.
pub(crate) fn parse_key(name: &str) -> Option<String> {
    let (team, number) = name.split_once('-')?;
    let is_team = team.starts_with(|first: char| first.is_ascii_alphabetic())
        && team.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
    (is_team && is_number).then(|| name.to_ascii_uppercase())
}
