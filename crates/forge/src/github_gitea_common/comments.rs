//! A pull request's reviews and comments.

use std::collections::BTreeMap;

use inspan_core::forge::PullRequestSnapshot;
use serde::Deserialize;

use super::{Repo, User};
use crate::error::{Result, optional};
use crate::forge::TrackedPull;
use crate::repo_url::is_path_segment;
use crate::trusted_comments::{self, PullComment};

#[derive(Deserialize)]
pub(crate) struct Comment {
    pub(crate) id: u64,
    user: Option<User>,
    pub(super) body: Option<String>,
    path: Option<String>,
    pub(crate) line: Option<u64>,
    pub(crate) position: Option<u64>,
    pub(crate) pull_request_review_id: Option<u64>,
}

#[derive(Deserialize)]
pub(crate) struct Review {
    #[serde(flatten)]
    pub(crate) summary: Comment,
    state: String,
    #[serde(default)]
    dismissed: bool,
    /// Gitea sets this only if the author has write access.
    #[serde(default)]
    pub(crate) official: bool,
    #[serde(default)]
    pub(crate) comments_count: u64,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl Comment {
    pub(crate) fn author(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }

    fn remark(&self, kind: &str) -> PullComment<'_> {
        PullComment {
            id: format!("{kind} {}", self.id),
            author: self.author(),
            body: self.body.as_deref().unwrap_or_default(),
            path: self.path.as_deref(),
            line: self.line,
        }
    }
}

impl Review {
    pub(crate) fn is_submitted(&self) -> bool {
        self.state != "PENDING"
    }

    /// Whether it replaces its author's earlier verdicts.
    fn is_verdict(&self) -> bool {
        !self.state.starts_with("COMMENT") && self.state != "REQUEST_REVIEW"
    }

    /// A later push does not lift this.
    fn requests_changes(&self) -> bool {
        self.state.contains("CHANGES") && !self.dismissed
    }

    /// The text of an approval or a dismissed review is not passed to the agent.
    fn is_feedback(&self) -> bool {
        !["APPROVED", "DISMISSED"].contains(&self.state.as_str()) && !self.dismissed
    }
}

/// `None` if the forge does not show whether they have write access.
fn can_write(repo: &Repo, number: u64, reviews: &[Review], login: &str) -> Result<Option<bool>> {
    // A bot's name has brackets.
    if !is_path_segment(login) {
        return Ok(Some(false));
    }
    // Gitea answers this only for a repository's administrators, and GitHub for its writers.
    let route = repo.route(format_args!("collaborators/{login}/permission"));
    if let Some(Permission { permission }) = optional(repo.api.get(&route))? {
        return Ok(Some(["write", "admin", "owner"].contains(&permission.as_str())));
    }
    let own: Vec<_> = reviews.iter().filter(|review| review.summary.author() == login).collect();
    repo.dialect.infer_write_access(repo, number, login, &own)
}

/// Fills in the approvals and new comments of `observed`, and holds it if changes are requested.
pub(super) fn read(
    repo: &Repo,
    known: TrackedPull,
    observed: &mut PullRequestSnapshot,
) -> Result<()> {
    let number = known.pull.number;
    let mut reviews: Vec<Review> = repo.list(&format!("pulls/{number}/reviews"), None)?;
    let line_comments = repo.dialect.line_comments(repo, number, &reviews)?;
    reviews.retain(Review::is_submitted);
    let discussion: Vec<Comment> = repo.list(&format!("issues/{number}/comments"), None)?;

    let verdicts = reviews.iter().filter(|review| review.is_verdict());
    let latest: BTreeMap<&str, &Review> =
        verdicts.map(|review| (review.summary.author(), review)).collect();
    observed.approvals = latest.values().filter(|review| review.state == "APPROVED").count();
    let objections = latest.into_iter().filter(|(_, review)| review.requests_changes());
    let remarks = reviews
        .iter()
        .filter(|review| review.is_feedback())
        .map(|review| review.summary.remark("review"))
        .chain(line_comments.iter().map(|comment| comment.remark("line")))
        .chain(discussion.iter().map(|comment| comment.remark("comment")));
    trusted_comments::record(
        known,
        objections.map(|(login, _)| login),
        remarks,
        observed,
        |login| can_write(repo, number, &reviews, login),
    )
}
