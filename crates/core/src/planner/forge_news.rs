//! Recording what a forge has shown or done, and what follows for the task.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::editor::Editor;
use super::letters;
use crate::world::later;
use crate::{
    Cause, CommitId, Fate, Feedback, Fit, Happening, MergeAttempt, Merging, Move, OutsideNews,
    PullRequest, Purpose, Sight, text,
};

const HEADS_KEPT: usize = 50;
const SOONEST_MERGE_RETRY: Duration = Duration::from_secs(2);
const LATEST_MERGE_RETRY: Duration = Duration::from_secs(30 * 60);

impl PullRequest {
    fn see(&mut self, mut sight: Sight) {
        sight.comments.retain(|comment| !self.heard.contains(&comment.id));
        // A reading that was slow to arrive must not reopen it.
        if self.is_open() && self.sight.as_ref() != Some(&sight) {
            for name in sight.passed.iter().chain(&sight.pending) {
                self.checks.entry(name.clone()).or_default();
            }
            self.checks.extend(sight.failed.iter().map(|check| (check.source.clone(), true)));
            self.has_shown_push |= sight.head == self.pushed;
            self.heard.retain(|id| sight.fit != Fit::Fits || !id.starts_with("conflict "));
            self.attempt.take_if(|attempt| attempt.refusal.is_some());
            self.sight = Some(sight);
        }
    }

    /// Its branch has moved to `head`, which the last reading may have shown already.
    fn move_to(&mut self, head: CommitId, now: Timestamp) {
        self.has_shown_push = self.sight.as_ref().is_some_and(|sight| sight.head == head);
        let before = std::mem::replace(&mut self.pushed, head);
        self.remember(before);
        (self.pushed_at, self.attempt) = (now, None);
    }

    fn remember(&mut self, head: CommitId) {
        self.earlier.push(head);
        self.earlier.drain(..self.earlier.len().saturating_sub(HEADS_KEPT));
    }
}

impl Editor<'_> {
    fn pull_mut(&mut self, repo: usize) -> Option<&mut PullRequest> {
        self.task.trees_mut().nth(repo)?.pull.as_mut()
    }

    pub(super) fn outside_news(&mut self, news: OutsideNews) {
        match news {
            OutsideNews::Sight { url, sight } => {
                // Before anything is taken in, the worktrees are looked at again.
                let is_own = self.task.pulls().any(|it| it.pushed == sight.head);
                self.task.evidence.compared &= is_own;
                let mut pulls = self.task.trees_mut().filter_map(|tree| tree.pull.as_mut());
                if let Some(pull) = pulls.find(|pull| pull.url == url) {
                    pull.see(*sight);
                }
            }
            OutsideNews::Trouble(trouble) => self.task.outside.trouble = trouble,
            OutsideNews::Told { tiding, refusal } => {
                if self.task.outside.told.insert(tiding)
                    && let Some(why) = refusal
                {
                    self.note(format!("Its issue was not updated: {why}."));
                }
            }
            OutsideNews::Unblocked(closed) => {
                Arc::make_mut(&mut self.task.order).blockers.retain(|it| !closed.contains(it));
            }
        }
    }

    /// For each repository, the number and address of its pull request, if it has anything to land.
    pub(super) fn published(&mut self, found: Vec<Option<(u64, String)>>) {
        let (now, mut events, heard) = (self.now, Vec::new(), self.task.outside.heard.clone());
        for (tree, found) in self.task.trees_mut().zip(found) {
            let head = tree.head.clone();
            let Some((number, url)) = found else {
                tree.files.clear();
                continue;
            };
            if tree.needs_push() {
                events.push(Happening::Published { url: url.clone(), head: head.clone() });
            }
            tree.pull.take_if(|pull| pull.number != number);
            let pull = tree.pull.get_or_insert_with(|| PullRequest {
                heard: heard.clone(),
                ..PullRequest::new(number, url, head.clone(), now)
            });
            pull.update = None;
            if pull.pushed != head {
                pull.move_to(head, now);
            }
        }
        events.into_iter().for_each(|event| self.emit(event));
        self.task.delay = None;
        if self.task.pulls().next().is_none() {
            self.nothing_left_to_land();
        }
    }

    /// The worktree now has what others pushed, up to `theirs`. It goes through the flow like any work.
    pub(super) fn took_in(&mut self, repo: usize, theirs: CommitId, conflicts: &[String]) {
        let now = self.now;
        self.task.delay = None;
        let Some(pull) = self.pull_mut(repo) else { return };
        let is_news = pull.pushed != theirs;
        pull.move_to(theirs.clone(), now);
        if let Some(sight) = &pull.sight {
            pull.remember(sight.head.clone());
        }
        if is_news {
            self.note(format!("Someone else has pushed {}, which is taken in.", theirs.short()));
            self.task.evidence.uncommitted = true;
        }
        if !conflicts.is_empty() {
            self.post(Purpose::Repair, &letters::pushed_meanwhile(conflicts));
        }
    }

    pub(super) fn update_pull(&mut self, repo: usize) {
        let Some(pull) = self.pull_mut(repo) else { return };
        pull.heard.extend(pull.new_conflict());
        pull.update = pull.sight.as_ref().map(|sight| sight.fit);
        self.task.evidence.compared = false;
    }

    pub(super) fn forward(&mut self, repo: usize) {
        let Some(pull) = self.pull_mut(repo) else { return };
        let failed: Vec<Feedback> = pull.unheard(|it| &it.failed).cloned().collect();
        let comments: Vec<Feedback> = pull.unheard(|it| &it.comments).cloned().collect();
        let letter = letters::feedback(&failed, &comments);
        let (outside, terms) = (&mut self.task.outside, self.task.settings.pull.clone());
        let (problem, round, rounds) = match failed.is_empty() {
            true => {
                let problem =
                    format!("The pull request has {}", text::count(comments.len(), "new comment"));
                (problem, &mut outside.comment_rounds, terms.comment_rounds)
            }
            false => (failing(&failed), &mut outside.ci_rounds, terms.ci_rounds),
        };
        let count = (*round + 1, rounds);
        // With no round left it stays unheard, as it may be out of date when a person answers.
        if *round < rounds {
            *round += 1;
            outside.heard.extend(comments.iter().map(|it| it.id.clone()));
            self.post(Purpose::Repair, &letter);
            if let Some(pull) = self.pull_mut(repo) {
                pull.heard.extend(failed.iter().chain(&comments).map(|it| it.id.clone()));
                pull.sight.iter_mut().for_each(|sight| sight.comments.clear());
            }
        }
        self.count_round(&problem, count, Cause::OutOfPullRounds, Some(letter));
    }

    pub(super) fn ask_about_red(&mut self) {
        let sights = self.task.open_pulls().filter_map(|(_, pull)| pull.sight.as_ref());
        let failed: Vec<Feedback> = sights.flat_map(|sight| sight.failed.clone()).collect();
        let question = format!("{}, and the agent changed nothing.", failing(&failed));
        let advice =
            "`retry` tells it again. If you run the check again on the forge, this goes by itself.";
        let detail = format!("{}\n{advice}", self.task.summary.as_deref().unwrap_or_default());
        self.ask(Cause::StillRed, question, Some(detail.trim_start().to_owned()));
    }

    pub(super) fn forget_failures(&mut self) {
        for pull in self.task.trees_mut().filter_map(|tree| tree.pull.as_mut()) {
            for failure in pull.sight.iter().flat_map(|sight| &sight.failed) {
                pull.heard.remove(&failure.id);
            }
        }
    }

    pub(super) fn merging(&mut self, repo: usize, merging: Merging) {
        let now = self.now;
        self.task.delay = None;
        let Some(pull) = self.pull_mut(repo) else { return };
        let since = pull.attempt.take().map_or(now, |attempt| attempt.since);
        let wait = now.duration_since(since).unsigned_abs() / 2;
        let next = later(now, wait.clamp(SOONEST_MERGE_RETRY, LATEST_MERGE_RETRY));
        let refused = |why: &str| Some(MergeAttempt { since, next, refusal: Some(why.to_owned()) });
        match merging {
            Merging::Seen(sight) => {
                pull.attempt = refused("the forge has yet to show it merged");
                pull.see(*sight);
            }
            Merging::Queued => pull.attempt = Some(MergeAttempt { since, next, refusal: None }),
            Merging::Refused(why) => pull.attempt = refused(&why),
            Merging::Behind => {
                (pull.update, pull.attempt) = (Some(Fit::Behind), refused("it is behind its base"));
                self.task.evidence.compared = false;
            }
            Merging::Impossible(why) => {
                let question = format!("{} cannot be merged: {why}.", pull.url);
                let detail =
                    format!("`inspan edit {} --merge=METHOD` names another way.", self.task.id);
                self.stuck(question, Some(detail));
            }
            Merging::Dropped => {
                let question = format!("{} was taken out of the forge's merge queue.", pull.url);
                self.stuck(
                    question,
                    Some("The forge says why. `retry` queues it again.".to_owned()),
                );
            }
        }
    }

    pub(super) fn pulls_merged(&mut self) {
        let (order, mut events) = (Arc::clone(&self.task.order), Vec::new());
        for (tree, source) in self.task.trees_mut().zip(&order.repos) {
            let Some(pull) = &tree.pull else { continue };
            let commit = tree.merge_commit().unwrap_or(&pull.pushed).clone();
            let moved_to = pull.sight.as_ref().and_then(|sight| sight.moved_to.as_ref());
            let base = moved_to.unwrap_or(&source.base).clone();
            events.push(Happening::Landed { repo: source.path.clone(), base, commit });
            tree.landed = Some(Move { from: tree.base_commit.clone(), to: pull.pushed.clone() });
        }
        events.into_iter().for_each(|event| self.emit(event));
        self.task.step = self.task.flow.steps.len();
        self.finish();
    }

    pub(super) fn pull_closed(&mut self) {
        let closed = text::listing(&self.leave_pulls(|pull| *pull.fate() == Fate::Closed));
        self.note(format!("{closed} was closed unmerged. `retry` opens another pull request."));
        self.task.outside.closed_pull = Some(closed);
        self.give_up();
    }

    /// Returns their addresses.
    pub(super) fn leave_pulls(&mut self, is_over: fn(&PullRequest) -> bool) -> Vec<String> {
        let left = self.task.trees_mut().filter_map(|tree| tree.pull.take_if(|pull| is_over(pull)));
        let left: Vec<String> = left.map(|pull| pull.url).collect();
        self.task.outside.former_pulls.extend(left.clone());
        left
    }
}

fn failing(failed: &[Feedback]) -> String {
    let names: Vec<&str> = failed.iter().map(|it| it.source.as_str()).collect();
    format!("The pull request fails `{}`", text::head(&text::listing(&names), 200))
}
