//! Pull requests: what a task has pushed, and what its forge last showed of that.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::world::later;
use crate::{CommitId, Landing, Task, Tree, words};

/// For a forge to show a push, before the branch itself is looked at.
const LONGEST_LAG: Duration = Duration::from_secs(10 * 60);

words! {
    MergeMethod {
        Squash = "squash",
        Merge = "merge",
        Rebase = "rebase",
        /// Overrides the config.
        Never = "never",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullTerms {
    pub is_draft: bool,
    /// Without one, merging is left to the team.
    pub merge: Option<MergeMethod>,
    pub ci_rounds: u32,
    pub comment_rounds: u32,
    /// For a first check to appear, before it is taken that there are none.
    pub ci_wait: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub pushed: CommitId,
    pub pushed_at: Timestamp,
    /// The heads that it is known to have had before, and that a forge may still show.
    pub earlier: Vec<CommitId>,
    pub sight: Option<Sight>,
    /// The ids of the failures, comments and conflicts that have been acted on.
    pub heard: BTreeSet<String>,
    /// The checks that any of its heads has had, and whether each has ever failed.
    pub checks: BTreeMap<String, bool>,
    /// Whether the forge has shown `pushed`, so that any other head is news and not its lag.
    pub has_shown_push: bool,
    /// Why the base is to be merged in. Without a reason it is not, as each push starts CI again.
    pub update: Option<Fit>,
    pub attempt: Option<MergeAttempt>,
}

/// One whole reading of a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sight {
    pub fate: Fate,
    pub head: CommitId,
    pub base: CommitId,
    /// The branch that someone has made it go to, in place of the task's base.
    pub moved_to: Option<String>,
    pub fit: Fit,
    /// Why it is not to be merged even if green. Completes "it …".
    pub hold: Option<String>,
    pub approvals: usize,
    pub passed: Vec<String>,
    pub pending: Vec<String>,
    pub failed: Vec<Feedback>,
    /// From people with write access, and not yet heard.
    pub comments: Vec<Feedback>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Open,
    Merged(Option<CommitId>),
    Closed,
}

/// How it stands to its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fit {
    Fits,
    Unknown,
    /// The forge says the same of a conflict, and of a test that it has yet to finish.
    Doubtful,
    Conflicts,
    /// The base's protection wants it up to date.
    Behind,
    /// The base's protection wants something else.
    Blocked,
}

/// A failed check, or a comment. All of it but the id is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feedback {
    pub id: String,
    /// The check's name, or who wrote where.
    pub source: String,
    pub text: String,
}

/// Asking the forge to merge the pushed head, which it has yet to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeAttempt {
    pub since: Timestamp,
    pub next: Timestamp,
    /// `None` if it is in the forge's merge queue.
    pub refusal: Option<String>,
}

/// What came of asking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Merging {
    /// It is merged, or is no longer as it was when the merge was decided on.
    Seen(Box<Sight>),
    Queued,
    /// It was in the merge queue, and has been taken out.
    Dropped,
    Behind,
    Refused(String),
    /// No waiting will change that.
    Impossible(String),
}

impl Default for PullTerms {
    fn default() -> Self {
        let ci_wait = Duration::from_secs(60);
        Self { is_draft: false, merge: None, ci_rounds: 3, comment_rounds: 10, ci_wait }
    }
}

impl Sight {
    /// Whether nothing that inspan can see speaks against merging `head`.
    pub fn is_green(&self, head: &CommitId) -> bool {
        self.fate == Fate::Open
            && self.head == *head
            && matches!(self.fit, Fit::Fits | Fit::Behind | Fit::Blocked)
            && self.hold.is_none()
            && self.pending.is_empty()
            && self.failed.is_empty()
            && self.comments.is_empty()
    }
}

impl PullRequest {
    pub fn new(number: u64, url: String, pushed: CommitId, now: Timestamp) -> Self {
        Self {
            number,
            url,
            pushed,
            pushed_at: now,
            earlier: Vec::new(),
            sight: None,
            heard: BTreeSet::new(),
            checks: BTreeMap::new(),
            has_shown_push: false,
            update: None,
            attempt: None,
        }
    }

    pub fn fate(&self) -> &Fate {
        self.sight.as_ref().map_or(&Fate::Open, |sight| &sight.fate)
    }

    pub fn is_open(&self) -> bool {
        *self.fate() == Fate::Open
    }

    pub fn is_queued(&self) -> bool {
        self.is_open() && self.attempt.as_ref().is_some_and(|attempt| attempt.refusal.is_none())
    }

    pub(crate) fn lag_ends(&self) -> Timestamp {
        later(self.pushed_at, LONGEST_LAG)
    }
}

impl Tree {
    /// The commit that its base has.
    pub fn landed_commit(&self) -> Option<&CommitId> {
        self.merge_commit().or(self.landed.as_ref().map(|landing| &landing.to))
    }

    pub(crate) fn merge_commit(&self) -> Option<&CommitId> {
        match self.pull.as_ref()?.fate() {
            Fate::Merged(commit) => commit.as_ref(),
            Fate::Open | Fate::Closed => None,
        }
    }

    pub fn needs_push(&self) -> bool {
        self.pull.as_ref().map_or(!self.files.is_empty(), |pull| pull.pushed != self.head)
    }
}

impl Task {
    pub fn pulls(&self) -> impl Iterator<Item = &PullRequest> {
        self.trees().filter_map(|tree| tree.pull.as_ref())
    }

    /// With the index of each one's repository.
    pub fn open_pulls(&self) -> impl Iterator<Item = (usize, &PullRequest)> {
        let pulls =
            self.trees().enumerate().filter_map(|(index, it)| Some((index, it.pull.as_ref()?)));
        pulls.filter(|(_, pull)| pull.is_open() && !self.is_final())
    }

    pub fn lands_by_pull(&self) -> bool {
        self.settings.land == Landing::Pr
    }

    /// When something that it waits for on a forge runs out.
    pub(crate) fn pull_deadlines(&self) -> impl Iterator<Item = Timestamp> {
        self.open_pulls().flat_map(|(_, pull)| {
            let first_check = later(pull.pushed_at, self.settings.pull.ci_wait);
            [first_check, pull.lag_ends()]
                .into_iter()
                .chain(pull.attempt.as_ref().map(|it| it.next))
        })
    }
}
