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

    /// Who said it, and on which line of which file.
    fn source(&self, is_github: bool) -> String {
        let line = if is_github { self.line } else { self.position };
        let place = match (&self.path, line) {
            (Some(path), Some(line @ 1..)) => format!(", on {path}:{line}"),
            (Some(path), _) => format!(", on {path}"),
            (None, _) => String::new(),
        };
        text::head(&text::one_line(&format!("{}{place}", self.author())), 300)
    }
}

impl Review {
    /// Whether it takes the place of its author's earlier ones.
    fn is_ruling(&self) -> bool {
        !self.state.starts_with("COMMENT") && self.state != "REQUEST_REVIEW"
    }

    fn objects_to(&self, head: &CommitId) -> bool {
        self.state.contains("CHANGES") && !self.dismissed && self.commit_id.as_ref() == Some(head)
    }

    /// The words of an approval ask for nothing.
    fn may_ask(&self) -> bool {
        !["APPROVED", "DISMISSED"].contains(&self.state.as_str()) && !self.dismissed
    }
}

/// Who has write access. The forge is asked once about each.
struct Writers<'a> {
    project: &'a Project,
    reviews: &'a [Review],
    known: BTreeMap<String, bool>,
}

impl Writers<'_> {
    fn include(&mut self, login: &str) -> Result<bool> {
        if let Some(known) = self.known.get(login) {
            return Ok(*known);
        }
        let is_official = self.reviews.iter().any(|it| it.official && it.comment.author() == login);
        let can_write = match self.project.can_write(login)? {
            Some(told) => told,
            None => is_official || self.project.is_assignable(login)? == Some(true),
        };
        self.known.insert(login.to_owned(), can_write);
        Ok(can_write)
    }

    /// True also of someone about whom the forge will not say.
    fn may_include(&mut self, login: &str) -> Result<bool> {
        let project = self.project;
        Ok(self.include(login)?
            || project.can_write(login)?.is_none() && project.is_assignable(login)?.is_none())
    }
}

impl Project {
    pub(crate) fn read_comments(&self, known: &PullRequest, sight: &mut Sight) -> Result<()> {
        let number = known.number;
        let reviews: Vec<Review> = self.list(&format!("pulls/{number}/reviews"), None)?;
        let (drafts, reviews): (Vec<_>, Vec<_>) =
            reviews.into_iter().partition(|it| it.state == "PENDING");
        let on_lines = self.comments_on_lines(number, &reviews, &drafts)?;
        let talk: Vec<Comment> = self.list(&format!("issues/{number}/comments"), None)?;
        let mut writers = Writers { project: self, reviews: &reviews, known: BTreeMap::new() };

        let rulings = reviews.iter().filter(|review| review.is_ruling());
        let last: BTreeMap<&str, &Review> = rulings.map(|it| (it.comment.author(), it)).collect();
        sight.approvals = last.values().filter(|review| review.state == "APPROVED").count();
        for (login, review) in last {
            // Whoever may have write access holds the merge, even if the agent does not hear them.
            if review.objects_to(&sight.head) && writers.may_include(login)? {
                let login = text::subject(login);
                sight.hold.get_or_insert(format!("has a request for changes from {login}"));
            }
        }

        let summaries = reviews.iter().filter(|it| it.may_ask()).map(|it| ("review", &it.comment));
        let others =
            on_lines.iter().map(|it| ("line", it)).chain(talk.iter().map(|it| ("comment", it)));
        for (kind, comment) in summaries.chain(others) {
            let id = format!("{kind} {}", comment.id);
            let said = comment.body.as_deref().unwrap_or_default().trim();
            let is_new = !said.is_empty() && !known.heard.contains(&id);
            if is_new && sight.comments.len() < AT_ONCE && writers.include(comment.author())? {
                let source = comment.source(self.is_github());
                sight.comments.push(Feedback { id, source, text: text::head(said, TEXT_BYTES) });
            }
        }
        Ok(())
    }

    /// GitHub lists them all together, those of drafts too. Gitea lists each review's.
    fn comments_on_lines(
        &self,
        number: u64,
        reviews: &[Review],
        drafts: &[Review],
    ) -> Result<Vec<Comment>> {
        let mut comments: Vec<Comment> = Vec::new();
        if self.is_github() {
            comments = self.list(&format!("pulls/{number}/comments"), None)?;
            comments.retain(|it| {
                drafts.iter().all(|draft| Some(draft.comment.id) != it.pull_request_review_id)
            });
        }
        for review in reviews.iter().filter(|review| review.comments_count > 0) {
            let route = format!("pulls/{number}/reviews/{}/comments", review.comment.id);
            comments.extend(self.list(&route, None)?);
        }
        Ok(comments)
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
        let is_a_persons = has(&self.address.owner);
        Ok(if has(login) { is_a_persons.then_some(true) } else { Some(false) })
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
