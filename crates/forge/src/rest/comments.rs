//! Reviews, and the comments of people with write access.

use std::collections::BTreeMap;

use inspan_core::{CommitId, Feedback, PullObservation, PullRequest, text};
use serde::Deserialize;

use super::{Repo, User};
use crate::address::is_path_segment;
use crate::error::{Result, optional};

const MAX_TEXT_BYTES: usize = 8 << 10;
/// The rest come with the next reading.
const MAX_COMMENTS: usize = 50;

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
    commit_id: Option<CommitId>,
    #[serde(default)]
    dismissed: bool,
    /// Gitea sets this only if the author has write access.
    #[serde(default)]
    official: bool,
    #[serde(default)]
    pub(crate) comments_count: u64,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl Comment {
    fn author(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }

    /// Who wrote it, and on which line of which file.
    fn source(&self) -> String {
        let location = match (&self.path, self.line) {
            (Some(path), Some(line @ 1..)) => format!(", on {path}:{line}"),
            (Some(path), _) => format!(", on {path}"),
            (None, _) => String::new(),
        };
        text::head(&text::one_line(&format!("{}{location}", self.author())), 300)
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

    fn requests_changes_to(&self, head: &CommitId) -> bool {
        self.state.contains("CHANGES") && !self.dismissed && self.commit_id.as_ref() == Some(head)
    }

    /// The text of an approval or a dismissed review is not passed to the agent.
    fn is_feedback(&self) -> bool {
        !["APPROVED", "DISMISSED"].contains(&self.state.as_str()) && !self.dismissed
    }
}

/// Finds out who has write access, asking the forge once about each person.
struct WriteAccess<'a> {
    repo: &'a Repo,
    reviews: &'a [Review],
    known: BTreeMap<String, Option<bool>>,
}

impl WriteAccess<'_> {
    /// `None` if the forge does not show whether they have it.
    fn of(&mut self, login: &str) -> Result<Option<bool>> {
        if let Some(known) = self.known.get(login) {
            return Ok(*known);
        }
        let access = self.ask(login)?;
        self.known.insert(login.to_owned(), access);
        Ok(access)
    }

    fn ask(&self, login: &str) -> Result<Option<bool>> {
        // A bot's name has brackets.
        if !is_path_segment(login) {
            return Ok(Some(false));
        }
        // Gitea answers this only for a repository's administrators.
        let route = self.repo.route(format_args!("collaborators/{login}/permission"));
        if let Some(Permission { permission }) = optional(self.repo.api.get(&route))? {
            return Ok(Some(["write", "admin", "owner"].contains(&permission.as_str())));
        }
        if self.reviews.iter().any(|review| review.official && review.summary.author() == login) {
            return Ok(Some(true));
        }
        self.repo.dialect.infer_write_access(self.repo, login)
    }
}

/// Fills in the approvals and new comments of `observed`, and holds it if changes are requested.
pub(super) fn read(repo: &Repo, known: &PullRequest, observed: &mut PullObservation) -> Result<()> {
    let number = known.number;
    let mut reviews: Vec<Review> = repo.list(&format!("pulls/{number}/reviews"), None)?;
    let line_comments = repo.dialect.line_comments(repo, number, &reviews)?;
    reviews.retain(Review::is_submitted);
    let discussion: Vec<Comment> = repo.list(&format!("issues/{number}/comments"), None)?;
    let mut access = WriteAccess { repo, reviews: &reviews, known: BTreeMap::new() };

    let verdicts = reviews.iter().filter(|review| review.is_verdict());
    let latest: BTreeMap<&str, &Review> =
        verdicts.map(|review| (review.summary.author(), review)).collect();
    observed.approvals = latest.values().filter(|review| review.state == "APPROVED").count();
    for (login, review) in latest {
        // Anyone who may have write access holds the merge, even if their comments are left out.
        if review.requests_changes_to(&observed.head) && access.of(login)? != Some(false) {
            let login = text::subject(login);
            observed.hold.get_or_insert(format!("has a request for changes from {login}"));
        }
    }

    let all = reviews
        .iter()
        .filter(|review| review.is_feedback())
        .map(|review| ("review", &review.summary))
        .chain(line_comments.iter().map(|comment| ("line", comment)))
        .chain(discussion.iter().map(|comment| ("comment", comment)));
    for (kind, comment) in all {
        if observed.comments.len() == MAX_COMMENTS {
            break;
        }
        let id = format!("{kind} {}", comment.id);
        let body = comment.body.as_deref().unwrap_or_default().trim();
        let is_new = !body.is_empty() && !known.handled.contains(&id);
        if is_new && access.of(comment.author())? == Some(true) {
            let text = text::head(body, MAX_TEXT_BYTES);
            observed.comments.push(Feedback { id, source: comment.source(), text });
        }
    }
    Ok(())
}
