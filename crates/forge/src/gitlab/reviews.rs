//! A merge request's approvals, reviewers and discussions.

use inspan_core::forge::PullRequestSnapshot;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{GitLab, User};
use crate::error::{Result, optional};
use crate::forge::TrackedPull;
use crate::trusted_comments::{self, PullComment};

/// The lowest role that may push.
const DEVELOPER: u64 = 30;
const APPROVED: &str = "approved this merge request";
const OBJECTED: &str = "requested changes";

#[derive(Deserialize)]
struct Approvals {
    #[serde(default)]
    approved_by: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
struct Reviewer {
    user: User,
    state: String,
}

#[derive(Deserialize)]
struct Discussion {
    notes: Vec<Note>,
}

#[derive(Deserialize)]
pub(super) struct Note {
    id: u64,
    author: User,
    pub(super) body: String,
    /// GitLab wrote it in the author's name, as for "approved this merge request".
    system: bool,
    resolved: Option<bool>,
    position: Option<Position>,
}

#[derive(Deserialize)]
struct Position {
    new_path: Option<String>,
    new_line: Option<u64>,
}

#[derive(Deserialize)]
struct Member {
    access_level: u64,
}

impl Reviewer {
    /// A new request for a review resets the state, so GitLab's notes of the verdicts count too.
    fn objects<'a>(&self, notes: impl Iterator<Item = &'a Note>) -> bool {
        let own = notes.filter(|note| note.system && note.author.id == self.user.id);
        let verdicts = own.filter(|note| [APPROVED, OBJECTED].contains(&note.body.as_str()));
        match self.state.as_str() {
            "approved" => false,
            "requested_changes" => true,
            _ => verdicts.max_by_key(|note| note.id).is_some_and(|note| note.body == OBJECTED),
        }
    }
}

impl Note {
    fn remark(&self) -> PullComment<'_> {
        let position = self.position.as_ref();
        PullComment {
            id: format!("note {}", self.id),
            author: &self.author.username,
            body: &self.body,
            path: position.and_then(|position| position.new_path.as_deref()),
            line: position.and_then(|position| position.new_line),
        }
    }
}

/// `None` if the token may not see the project's members.
fn can_write(gitlab: &GitLab, user: &User) -> Result<Option<bool>> {
    match gitlab.get::<Member>(format_args!("members/all/{}", user.id)) {
        Err(error) if error.status() == Some(404) => Ok(Some(false)),
        member => Ok(optional(member)?.map(|member| member.access_level >= DEVELOPER)),
    }
}

/// Fills in the approvals and new comments of `observed`, and holds it if changes are requested.
pub(super) fn read(
    gitlab: &GitLab,
    known: TrackedPull,
    observed: &mut PullRequestSnapshot,
) -> Result<()> {
    let path = format!("merge_requests/{}", known.pull.number);
    let approvals: Option<Approvals> = optional(gitlab.get(format_args!("{path}/approvals")))?;
    observed.approvals = approvals.map_or(0, |approvals| approvals.approved_by.len());
    let reviewers: Vec<Reviewer> = gitlab.list(format_args!("{path}/reviewers"))?;
    let discussions: Vec<Discussion> = gitlab.list(format_args!("{path}/discussions"))?;

    let notes = discussions.iter().flat_map(|discussion| &discussion.notes);
    let objections = reviewers.iter().filter(|reviewer| reviewer.objects(notes.clone()));
    let objectors = objections.map(|reviewer| &reviewer.user);
    let notes = notes.clone().filter(|note| !note.system && note.resolved != Some(true));
    let users: Vec<&User> =
        objectors.clone().chain(notes.clone().map(|note| &note.author)).collect();
    let logins = objectors.map(|user| user.username.as_str());
    trusted_comments::record(known, logins, notes.map(Note::remark), observed, |login| {
        let user = users.iter().find(|user| user.username == login);
        user.map_or(Ok(None), |user| can_write(gitlab, user))
    })
}
