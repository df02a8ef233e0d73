//! Pull requests: what a task has pushed, and what its forge last showed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::id::CommitId;
use crate::permission_grant::Grant;
use crate::string_enum::word_enum;
use crate::time::later;

/// How long a forge may take to show a push, before the branch itself is fetched.
const LONGEST_LAG: Duration = Duration::from_secs(10 * 60);

const HEADS_KEPT: usize = 50;

word_enum! {
    MergeMethod {
        Squash = "squash",
        Merge = "merge",
        Rebase = "rebase",
        /// Overrides the config.
        Never = "never",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullSettings {
    pub is_draft: bool,
    /// With no method, merging is left to the team.
    pub merge: Option<MergeMethod>,
    pub ci_rounds: u32,
    pub comment_rounds: u32,
    /// How long to wait for a first check, before assuming that there are none.
    pub ci_wait: Duration,
    /// How long the checks must stay as they are, before their result is acted on.
    pub ci_settle: Duration,
    /// How long to wait for checks, or for a service that is down, before asking.
    pub forge_timeout: Duration,
    /// How long to wait for people, before asking.
    pub team_timeout: Duration,
}

impl Default for PullSettings {
    fn default() -> Self {
        Self {
            is_draft: false,
            merge: None,
            ci_rounds: 3,
            comment_rounds: 10,
            ci_wait: Duration::from_secs(60),
            ci_settle: Duration::from_secs(60),
            forge_timeout: Duration::from_secs(6 * 3_600),
            team_timeout: Duration::from_secs(7 * 24 * 3_600),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequest {
    pub number: u64,
    pub url: String,
    pub pushed: CommitId,
    pub pushed_at: Timestamp,
    /// When its head, checks, hold or approvals last changed.
    pub progress_at: Timestamp,
    /// When anything in `observed` last changed.
    pub observed_at: Timestamp,
    /// The earlier heads of the branch, which a forge may still show.
    pub earlier: Vec<CommitId>,
    pub observed: Option<PullRequestSnapshot>,
    /// The ids of the failures, comments and conflicts that have been acted on.
    pub handled: BTreeSet<String>,
    /// The checks that have run on any of its heads, and whether each has ever failed.
    pub checks: BTreeMap<String, bool>,
    /// Whether the forge has shown `pushed`. After that, any other head is someone else's push and
    /// not lag.
    pub has_shown_push: bool,
    /// Why the base must be merged in. That needs a reason, because each push starts CI again.
    pub update: Option<Mergeability>,
    pub attempt: Option<PendingMerge>,
}

/// One complete observation of a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PullRequestSnapshot {
    pub state: PullState,
    pub head: CommitId,
    pub base: CommitId,
    /// The branch that someone has retargeted it to, in place of the task's base.
    pub moved_to: Option<String>,
    pub mergeability: Mergeability,
    /// Why it must not be merged even if it is green. Completes "it …".
    pub hold: Option<String>,
    pub approvals: usize,
    pub passed: Vec<String>,
    pub pending: Vec<String>,
    /// The checks that ended with no result, as a cancelled one does. Each is followed by why.
    pub inconclusive: Vec<String>,
    pub failed: Vec<FailedCheckOrComment>,
    /// Comments from writers and review bots that have not been handled.
    pub comments: Vec<FailedCheckOrComment>,
}

impl PullRequestSnapshot {
    /// An open pull request with no checks, reviews or comments.
    pub fn new(head: CommitId, base: CommitId, mergeability: Mergeability) -> Self {
        Self {
            state: PullState::Open,
            head,
            base,
            moved_to: None,
            mergeability,
            hold: None,
            approvals: 0,
            passed: Vec::new(),
            pending: Vec::new(),
            inconclusive: Vec::new(),
            failed: Vec::new(),
            comments: Vec::new(),
        }
    }

    /// The parts whose change starts the waits for a pull request again. Marking it ready, or
    /// approving it, can start more checks.
    fn progress(&self) -> impl PartialEq {
        let checks = (&self.passed, &self.pending, &self.inconclusive, &self.failed);
        (&self.head, checks, &self.hold, self.approvals)
    }

    /// Whether inspan sees no reason not to merge `head`.
    pub fn is_green(&self, head: &CommitId) -> bool {
        self.state == PullState::Open
            && self.head == *head
            && matches!(
                self.mergeability,
                Mergeability::Clean | Mergeability::Behind | Mergeability::Blocked
            )
            && self.hold.is_none()
            && self.pending.is_empty()
            && self.inconclusive.is_empty()
            && self.failed.is_empty()
            && self.comments.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Open,
    Merged(Option<CommitId>),
    Closed,
}

/// Whether a pull request can be merged into its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mergeability {
    Clean,
    Unknown,
    /// Either there is a conflict, or the forge has not finished its test merge.
    ConflictsOrPending,
    Conflicts,
    /// The base's protection wants it up to date.
    Behind,
    /// The base's protection wants something else.
    Blocked,
}

/// A failed check, or a comment. All of it but the id is untrusted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailedCheckOrComment {
    pub id: String,
    /// The check's name, or who wrote where.
    pub source: String,
    pub text: String,
}

/// A request to merge the pushed head that the forge has not carried out yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PendingMerge {
    pub since: Timestamp,
    pub next: Timestamp,
    /// `None` if it is in the forge's merge queue.
    pub error: Option<String>,
}

/// The forge's answer to a request to merge.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MergeResult {
    /// It is merged, or is no longer as it was when the merge was decided on.
    Seen(Box<PullRequestSnapshot>),
    Queued,
    /// It was in the merge queue, and has been taken out.
    Dropped,
    Behind,
    Refused(String),
    /// The repository does not allow this way of merging.
    WrongMethod(String),
    /// The token's user may not merge into the base.
    NotPermitted,
    /// The pull request is open, but its base has had the work since this commit.
    AlreadyInBase(CommitId),
    /// The forge was not asked, because this workflow should have checked the head and has not.
    WorkflowMissing(String),
    /// The forge was not asked, because nobody has allowed these workflows to run.
    MayDeploy(Vec<DeployWorkflow>),
}

/// A workflow that may deploy or publish when a pull request is merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeployWorkflow {
    /// Allows this version of the workflow.
    pub grant: Grant,
    /// The workflow's name.
    pub name: String,
    /// Completes "it …".
    pub why: String,
}

/// A pull request whose closing cancelled its task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClosedPull {
    /// The index of its repository.
    pub repo: usize,
    pub pull: PullRequest,
}

impl PullRequest {
    pub fn new(number: u64, url: String, pushed: CommitId, now: Timestamp) -> Self {
        Self {
            number,
            url,
            pushed,
            pushed_at: now,
            progress_at: now,
            observed_at: now,
            earlier: Vec::new(),
            observed: None,
            handled: BTreeSet::new(),
            checks: BTreeMap::new(),
            has_shown_push: false,
            update: None,
            attempt: None,
        }
    }

    pub fn state(&self) -> &PullState {
        self.observed.as_ref().map_or(&PullState::Open, |observed| &observed.state)
    }

    pub fn is_open(&self) -> bool {
        *self.state() == PullState::Open
    }

    pub fn is_queued(&self) -> bool {
        self.is_open() && self.attempt.as_ref().is_some_and(|attempt| attempt.error.is_none())
    }

    pub(crate) fn lag_ends(&self) -> Timestamp {
        later(self.pushed_at, LONGEST_LAG)
    }

    /// The last observation, if it is of the head that was pushed.
    pub(crate) fn current(&self) -> Option<&PullRequestSnapshot> {
        self.observed.as_ref().filter(|seen| seen.head == self.pushed)
    }

    /// The failed checks that have not been sent to the agent.
    pub(crate) fn new_failures(&self) -> impl Iterator<Item = &FailedCheckOrComment> {
        let failed = self.current().into_iter().flat_map(|seen| &seen.failed);
        failed.filter(|check| !self.handled.contains(&check.id))
    }

    /// The comments that have not been sent to the agent.
    pub(crate) fn new_comments(&self) -> impl Iterator<Item = &FailedCheckOrComment> {
        let comments = self.current().into_iter().flat_map(|seen| &seen.comments);
        comments.filter(|comment| !self.handled.contains(&comment.id))
    }

    pub(crate) fn has_feedback(&self) -> bool {
        self.new_failures().chain(self.new_comments()).next().is_some()
    }

    /// The id of a conflict that has not been handled.
    pub(crate) fn new_conflict(&self) -> Option<String> {
        let seen = self.current()?;
        let id = format!("conflict {} {}", seen.head, seen.base);
        let is_new =
            matches!(seen.mergeability, Mergeability::Conflicts | Mergeability::ConflictsOrPending)
                && !self.handled.contains(&id);
        is_new.then_some(id)
    }

    /// Whether checks still fail although the agent was sent every failure.
    pub(crate) fn is_still_failing(&self) -> bool {
        self.current().is_some_and(|seen| !seen.failed.is_empty())
            && !self.has_feedback()
            && self.new_conflict().is_none()
    }

    pub(crate) fn observe(&mut self, mut seen: PullRequestSnapshot, now: Timestamp) {
        seen.comments.retain(|comment| !self.handled.contains(&comment.id));
        // A late observation must not reopen a pull request.
        if !self.is_open() || self.observed.as_ref() == Some(&seen) {
            return;
        }
        for name in seen.passed.iter().chain(&seen.pending) {
            self.checks.entry(name.clone()).or_default();
        }
        self.checks.extend(seen.failed.iter().map(|check| (check.source.clone(), true)));
        self.has_shown_push |= seen.head == self.pushed;
        if seen.mergeability == Mergeability::Clean {
            self.handled.retain(|id| !id.starts_with("conflict "));
        }
        if self.observed.as_ref().is_none_or(|earlier| earlier.progress() != seen.progress()) {
            self.progress_at = now;
            self.attempt.take_if(|attempt| attempt.error.is_some());
        } else if let Some(refused @ PendingMerge { error: Some(_), .. }) = &mut self.attempt {
            refused.next = now;
        }
        self.observed_at = now;
        self.observed = Some(seen);
    }

    /// Records that the branch is now at `head`. The last observation may show that already.
    pub(crate) fn move_to(&mut self, head: CommitId, now: Timestamp) {
        self.has_shown_push = self.observed.as_ref().is_some_and(|seen| seen.head == head);
        let before = std::mem::replace(&mut self.pushed, head);
        self.add_earlier_head(before);
        self.pushed_at = now;
        self.progress_at = now;
        self.attempt = None;
    }

    pub(crate) fn add_earlier_head(&mut self, head: CommitId) {
        self.earlier.push(head);
        self.earlier.drain(..self.earlier.len().saturating_sub(HEADS_KEPT));
    }
}
