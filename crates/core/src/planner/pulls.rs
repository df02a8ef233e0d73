//! What a task does about its pull requests. It acts only on a whole reading, and on checks only if
//! that reading is of the head which it pushed.

use super::decide::{Action, Decision, View};
use crate::world::later;
use crate::{
    Cause, Course, Fate, Feedback, Fit, Job, PullRequest, Purpose, Sight, Task, Tree, text,
};

impl PullRequest {
    /// The last reading, if it is of what was pushed.
    fn current(&self) -> Option<&Sight> {
        self.sight.as_ref().filter(|sight| sight.head == self.pushed)
    }

    pub(super) fn unheard(
        &self,
        of: fn(&Sight) -> &Vec<Feedback>,
    ) -> impl Iterator<Item = &Feedback> {
        self.current().into_iter().flat_map(of).filter(|it| !self.heard.contains(&it.id))
    }

    pub(super) fn has_feedback(&self) -> bool {
        self.unheard(|it| &it.failed).chain(self.unheard(|it| &it.comments)).next().is_some()
    }

    /// The id of a conflict that has yet to be acted on.
    pub(super) fn new_conflict(&self) -> Option<String> {
        let sight = self.current().filter(|it| matches!(it.fit, Fit::Conflicts | Fit::Doubtful))?;
        Some(format!("conflict {} {}", sight.head, sight.base))
            .filter(|id| !self.heard.contains(id))
    }

    /// Whether the agent has heard of all that fails, and has changed nothing.
    pub(super) fn is_still_red(&self) -> bool {
        self.current().is_some_and(|sight| !sight.failed.is_empty())
            && !self.has_feedback()
            && self.new_conflict().is_none()
    }
}

impl Task {
    /// Whether it has anything that the merged pull requests do not.
    fn is_ahead_of_merge(&self) -> bool {
        let is_old = |pull: &PullRequest| {
            pull.sight
                .as_ref()
                .is_some_and(|it| it.head != pull.pushed && pull.earlier.contains(&it.head))
        };
        self.evidence.uncommitted
            || self.in_hand
            || !self.team.children.is_empty()
            || self.mail.iter().any(|message| message.purpose == Purpose::Person)
            || self.trees().any(|tree| tree.needs_push() || tree.pull.as_ref().is_some_and(is_old))
    }
}

impl View<'_> {
    /// What follows, at whatever step, once someone has merged or closed its pull requests.
    pub(super) fn end_of_pulls(&self) -> Option<Action> {
        let task = Some(self.task).filter(|it| !it.is_final() && it.unfinished.is_none())?;
        if task.pulls().any(|pull| *pull.fate() == Fate::Closed) {
            return Some(Action::Closed);
        }
        task.pulls().next().filter(|_| task.open_pulls().next().is_none())?;
        // The pull request of another repository was closed, and is to be opened anew.
        let was_closed = |tree: &Tree| tree.pull.is_none() && tree.needs_push();
        if !task.outside.former_pulls.is_empty() && task.trees().any(was_closed) {
            return None;
        }
        if !task.is_ahead_of_merge() {
            return Some(Action::Merged);
        }
        let is_unasked = !task.asks_about(&Cause::MergedEarly);
        (is_unasked && task.course == Course::Active).then_some(Action::Ask(Cause::MergedEarly))
    }

    pub(super) fn land_by_pull(&self) -> Decision {
        let task = self.task;
        let is_due = task.trees().any(|it| it.needs_push()) || task.pulls().next().is_none();
        if is_due || task.pulls().any(|pull| pull.update.is_some()) || task.next_check().is_some() {
            return self.check().unwrap_or(Decision::Act(Action::Job(Job::Publish)));
        }
        if let Some(trouble) = &task.outside.trouble {
            return match trouble.needs_person {
                true => Decision::Act(Action::Ask(Cause::Unreachable)),
                false => {
                    self.wait(&format!("It tries again to reach the forge: {}.", trouble.message))
                }
            };
        }
        let pulls = || task.open_pulls();
        if let Some(action) = pulls().find_map(|(repo, pull)| self.reaction(repo, pull)) {
            return Decision::Act(action);
        }
        if let Some((url, what)) = pulls().find_map(|(_, it)| Some((&it.url, self.awaited(it)?))) {
            return self.wait(&format!("{url} waits for {what}."));
        }
        // With several, none is merged until all are green.
        let Some((repo, pull)) = pulls().next() else { return self.wait("It has been merged.") };
        match &pull.attempt {
            _ if task.settings.pull.merge.is_none() => {
                self.wait(&format!("{} waits for the team to merge it.", pull.url))
            }
            Some(attempt) if attempt.next > self.now => self.wait(&match &attempt.refusal {
                Some(why) => format!("{} cannot be merged yet: {why}.", pull.url),
                None => format!("{} is in the forge's merge queue.", pull.url),
            }),
            _ => Decision::Act(Action::Job(Job::Merge(repo))),
        }
    }

    fn reaction(&self, repo: usize, pull: &PullRequest) -> Option<Action> {
        let head = &pull.sight.as_ref()?.head;
        if *head != pull.pushed {
            let is_foreign =
                pull.has_shown_push || !pull.earlier.contains(head) || pull.lag_ends() <= self.now;
            let job = if self.task.evidence.compared { Job::TakeIn(repo) } else { Job::Verify };
            return is_foreign.then_some(Action::Job(job));
        }
        match pull.new_conflict() {
            Some(_) => Some(Action::Update(repo)),
            None if pull.has_feedback() => Some(Action::Forward(repo)),
            None => pull.is_still_red().then_some(Action::Ask(Cause::StillRed)),
        }
    }

    /// Completes "it waits for …". `None` if it is green.
    fn awaited(&self, pull: &PullRequest) -> Option<String> {
        let Some(sight) = pull.current() else {
            return Some(format!("the forge to show {}", pull.pushed.short()));
        };
        let terms = &self.task.settings.pull;
        let is_early = terms.merge.is_some() && later(pull.pushed_at, terms.ci_wait) > self.now;
        let may_get_checks = !pull.checks.is_empty() || is_early;
        // One that has failed must pass. Another may not run on every head.
        let owed = pull.checks.iter().filter(|(_, has_failed)| **has_failed || is_early);
        let owed: Vec<&String> =
            owed.map(|(name, _)| name).filter(|it| !sight.passed.contains(it)).collect();
        Some(match &sight.hold {
            _ if !sight.pending.is_empty() => {
                format!("its checks: {}", text::listing(&sight.pending))
            }
            _ if sight.passed.is_empty() && may_get_checks => "its checks to begin".to_owned(),
            _ if !owed.is_empty() => format!("its checks to begin: {}", text::listing(&owed)),
            Some(hold) => format!("the team, as it {hold}"),
            None if sight.is_green(&pull.pushed) || terms.merge.is_none() => return None,
            None => "the forge to find that it can be merged".to_owned(),
        })
    }
}
