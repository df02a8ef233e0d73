//! What people with write access have said on a pull request.

use std::collections::BTreeMap;

use inspan_core::{CommitId, Feedback, PullRequest, Sight, text};
use serde::Deserialize;

use crate::{Project, Result, optional};

const TEXT_BYTES: usize = 8 << 10;
/// The rest come with the next reading.
const AT_ONCE: usize = 50;

#[derive(Deserialize)]
pub(crate) struct Comment {
    id: u64,
    user: Option<User>,
    pub(crate) body: Option<String>,
    path: Option<String>,
    line: Option<u64>,
    /// Gitea's word for the line.
    position: Option<u64>,
    pull_request_review_id: Option<u64>,
}

#[derive(Deserialize)]
struct Review {
    #[serde(flatten)]
    comment: Comment,
    state: String,
    commit_id: Option<CommitId>,
    #[serde(default)]
    dismissed: bool,
    /// Gitea counts it, which it does only for a writer's.
    #[serde(default)]
    official: bool,
    #[serde(default)]
    comments_count: u64,
}

#[derive(Deserialize)]
pub(crate) struct User {
    pub(crate) login: String,
}

#[derive(Deserialize)]
struct Permission {
    permission: String,
}

impl Comment {
    fn author(&self) -> &str {
        self.user.as_ref().map_or("", |user| &user.login)
    }
}

impl Project {
    pub(crate) fn read_comments(&self, known: &PullRequest, sight: &mut Sight) -> Result<()> {
        let number = known.number;
        let reviews: Vec<Review> = self.list(&format!("pulls/{number}/reviews"), None)?;
        let (drafts, reviews): (Vec<_>, Vec<_>) =
            reviews.into_iter().partition(|it| it.state == "PENDING");
        let mut on_lines: Vec<Comment> = Vec::new();
        if self.is_github() {
            on_lines = self.list(&format!("pulls/{number}/comments"), None)?;
            on_lines.retain(|it| {
                drafts.iter().all(|draft| Some(draft.comment.id) != it.pull_request_review_id)
            });
        }
        for review in reviews.iter().filter(|review| review.comments_count > 0) {
            on_lines.extend(
                self.list(&format!("pulls/{number}/reviews/{}/comments", review.comment.id), None)?,
            );
        }
        let talk: Vec<Comment> = self.list(&format!("issues/{number}/comments"), None)?;

        let mut writers: BTreeMap<String, bool> = BTreeMap::new();
        let mut can_write = |login: &str| -> Result<bool> {
            if !writers.contains_key(login) {
                let is_official =
                    reviews.iter().any(|it| it.official && it.comment.author() == login);
                let may = match self.can_write(login)? {
                    None if !is_official => self.is_assignable(login)?.unwrap_or(false),
                    told => told.unwrap_or(true),
                };
                writers.insert(login.to_owned(), may);
            }
            Ok(writers[login])
        };

        let rulings = reviews
            .iter()
            .filter(|it| !it.state.starts_with("COMMENT") && it.state != "REQUEST_REVIEW");
        let last: BTreeMap<&str, &Review> = rulings.map(|it| (it.comment.author(), it)).collect();
        sight.approvals = last.values().filter(|review| review.state == "APPROVED").count();
        for (login, review) in last {
            let objects = review.state.contains("CHANGES") && !review.dismissed;
            let objects = objects && review.commit_id.as_ref() == Some(&sight.head);
            // Whoever may have write access holds the merge, even if the agent does not hear them.
            let is_doubtful = || -> Result<bool> {
                Ok(self.can_write(login)?.is_none() && self.is_assignable(login)?.is_none())
            };
            if objects && (can_write(login)? || is_doubtful()?) {
                sight.hold.get_or_insert(format!(
                    "has a request for changes from {}",
                    text::subject(login)
                ));
            }
        }

        // The words of an approval ask for nothing.
        let summaries = reviews
            .iter()
            .filter(|it| !["APPROVED", "DISMISSED"].contains(&it.state.as_str()) && !it.dismissed);
        let summaries = summaries.map(|review| ("review", &review.comment));
        let others =
            on_lines.iter().map(|it| ("line", it)).chain(talk.iter().map(|it| ("comment", it)));
        for (kind, comment) in summaries.chain(others) {
            let (id, said) = (
                format!("{kind} {}", comment.id),
                comment.body.as_deref().unwrap_or_default().trim(),
            );
            let is_new =
                !said.is_empty() && !known.heard.contains(&id) && sight.comments.len() < AT_ONCE;
            if is_new && can_write(comment.author())? {
                let line = if self.is_github() { comment.line } else { comment.position };
                let line = line
                    .filter(|line| *line > 0)
                    .map(|line| format!(":{line}"))
                    .unwrap_or_default();
                let place = comment
                    .path
                    .as_ref()
                    .map(|path| format!(", on {path}{line}"))
                    .unwrap_or_default();
                let source =
                    text::head(&text::one_line(&format!("{}{place}", comment.author())), 300);
                sight.comments.push(Feedback { id, source, text: text::head(said, TEXT_BYTES) });
            }
        }
        Ok(())
    }

    /// Gitea lets anyone see who can be assigned an issue. In a person's repository those are its
    /// writers; in an organisation's they include readers, and so are `None`.
    fn is_assignable(&self, login: &str) -> Result<Option<bool>> {
        if self.is_github() {
            return Ok(Some(false));
        }
        let users: Vec<User> =
            optional(self.http.get(&self.route("assignees")))?.unwrap_or_default();
        let has = |name: &str| users.iter().any(|user| user.login.eq_ignore_ascii_case(name));
        Ok(Some(has(login)).filter(|is_listed| !is_listed || has(&self.address.owner)))
    }

    /// `None` if the forge will not say, as Gitea tells only a repository's administrators.
    fn can_write(&self, login: &str) -> Result<Option<bool>> {
        // A bot's name has brackets.
        if login.is_empty()
            || !login.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
        {
            return Ok(Some(false));
        }
        let found =
            optional(self.http.get(&self.route(format_args!("collaborators/{login}/permission"))))?;
        Ok(found
            .map(|it: Permission| ["write", "admin", "owner"].contains(&it.permission.as_str())))
    }
}
