//! Where a task is in its flow, and who works on it there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Assignment, CommitId, Conversation, Duty, Job, Mode, Policy, Purpose, Script, Step, StepKind,
    Task, TaskId,
};

/// What the steps so far have left for those to come.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The last step that wrote, or else the last that worked at all.
    pub author: Option<usize>,
    /// How often each step has sent the work back since it last passed.
    pub rounds: BTreeMap<usize, u32>,
    /// How often each step has led to an earlier one.
    pub laps: BTreeMap<usize, u32>,
    /// What each step last reported, oldest first.
    pub summaries: Vec<(usize, String)>,
    /// The conversations of earlier steps, in case work goes back to one.
    pub shelved: Vec<Conversation>,
    pub consultation: Option<Consultation>,
    /// The tasks that are trying the current fork.
    pub attempts: Vec<TaskId>,
    /// The forks at which an attempt has been picked.
    pub picked: BTreeSet<usize>,
    /// The refs and folders that hold changes which were taken out of its worktrees.
    pub set_aside: BTreeSet<String>,
    /// Whether a person has allowed each host and each tool use that no process was waiting on.
    pub answers: BTreeMap<String, bool>,
}

/// A question put to an agent in a read-only conversation of its own: a review, a choice of path, or
/// a pick among attempts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Consultation {
    pub question: Arc<str>,
    /// The agent and its conversation, once that has heard the question.
    pub conversation: Option<(String, String)>,
    /// What was wrong with each answer so far.
    pub complaints: Vec<String>,
    /// It counts only once the worktrees prove unchanged.
    pub unverified: Option<String>,
}

/// Who takes a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cast {
    pub(crate) agent: String,
    pub(crate) model: Option<String>,
    /// Before the ceiling.
    pub(crate) mode: Mode,
}

impl Task {
    pub fn current_step(&self) -> Option<&Step> {
        self.flow.steps.get(self.step)
    }

    /// Whether it is at a fork whose attempt has yet to be picked.
    pub fn is_forking(&self) -> bool {
        self.current_step().is_some_and(|step| matches!(step.kind, StepKind::Fork { .. }))
            && !self.progress.picked.contains(&self.step)
    }

    /// Whether its own conversation is the one that works at this step.
    pub(crate) fn is_working(&self) -> bool {
        self.current_step().is_some_and(Step::is_work) && !self.is_forking()
    }

    /// The step whose conversation hears what there is to say. `None` before the first such step.
    pub fn author(&self) -> Option<usize> {
        let here = self.current_step().is_some_and(Step::is_work).then_some(self.step);
        here.or(self.progress.author).or_else(|| self.flow.work_before(self.step))
    }

    /// The current step's, and whether that is the reviewer's to do.
    fn assignment(&self) -> (Option<&Assignment>, bool) {
        match self.current_step().map(|step| (step, &step.kind)) {
            Some((_, StepKind::Fork { judge, .. })) if self.is_forking() => {
                (judge.as_ref(), !self.progress.attempts.is_empty())
            }
            Some((step, kind)) => (step.assignment(), matches!(kind, StepKind::Review { .. })),
            None => (None, false),
        }
    }

    /// The agent that the flow or `--reviewer` names for this step, in place of the task's own.
    pub fn guest(&self) -> Option<&str> {
        let (assignment, reviews) = self.assignment();
        let named = assignment.and_then(|it| it.agent.as_deref());
        named.or(self.settings.reviewer.as_deref().filter(|_| reviews))
    }

    /// The agent that is at work, or would be at this step.
    pub fn agent(&self) -> &str {
        let at_work = self.turn().map(|turn| turn.agent.as_str());
        at_work.or(self.guest()).unwrap_or(&self.settings.agent)
    }

    pub(crate) fn cast(&self, policy: &Policy) -> Cast {
        let (settings, (assignment, _)) = (&self.settings, self.assignment());
        let agent = self.guest().unwrap_or(&settings.agent);
        let profile = policy.agents.get(agent).filter(|_| agent != settings.agent);
        let usual_model = profile.map_or(&settings.model, |profile| &profile.model);
        let bounds = [
            assignment.and_then(|it| it.mode),
            profile.and_then(|profile| profile.mode),
            (!self.is_working()).then_some(Mode::ReadOnly),
        ];
        let wanted = bounds.into_iter().flatten().fold(settings.mode, Mode::min);
        // What an agent with no read-only mode changes is found out afterwards, and put back.
        let narrowest = policy.agents.get(agent).and_then(|it| it.modes().first().copied());
        Cast {
            agent: agent.to_owned(),
            model: assignment.and_then(|it| it.model.clone()).or_else(|| usual_model.clone()),
            mode: narrowest.filter(|_| !self.may_write()).map_or(wanted, |it| it.max(wanted)),
        }
    }

    /// Whether what is changed in its worktrees just now would be put back.
    pub fn is_lent(&self) -> bool {
        let reads = self.turn().is_some_and(|turn| turn.duty != Duty::Write);
        let after_reading = self.runs.last().is_some_and(|run| run.agent.is_some());
        let is_looked_at = matches!(self.job(), Some(Job::Inspect(_))) && after_reading;
        let is_away = self.pool().is_some() && self.run().is_some_and(|run| run.host.is_some());
        reads
            || is_away
            || is_looked_at
            || self.job().into_iter().chain(&self.unfinished).any(|job| *job == Job::PutBack)
    }

    pub fn may_write(&self) -> bool {
        self.is_working() && self.current_step().is_some_and(Step::writes)
    }

    /// Whether the agent is about to hear of something that keeps the work from being committed.
    pub(crate) fn is_being_mended(&self) -> bool {
        self.mail.iter().any(|message| message.purpose == Purpose::Repair)
    }

    /// Whether this step's prompt is the task's, exactly as it was given.
    pub(crate) fn is_plain(&self) -> bool {
        self.step == 0
            && self.progress.summaries.is_empty()
            && self.order.criteria.is_empty()
            && self.assignment().0.is_some_and(|it| it.prompt.is_none())
    }

    /// The checks that this step runs.
    pub fn checks(&self) -> Vec<Script> {
        match self.current_step().map(|step| &step.kind) {
            Some(StepKind::Check { command: Some(command) }) => {
                let timeout = self.settings.check_timeout;
                vec![Script { command: command.clone(), repo: None, timeout, is_detected: false }]
            }
            _ => self.settings.checks.clone(),
        }
    }

    fn has_passed(&self, check: &Script) -> bool {
        let checked = self.evidence.checked.as_ref();
        checked.is_some_and(|it| it.heads == self.heads() && it.passed.contains(check))
    }

    /// The first of this step's checks that has not passed on the heads as they are.
    pub(crate) fn next_check(&self) -> Option<Script> {
        self.checks().into_iter().find(|check| !self.has_passed(check))
    }

    /// Its heads, if they hold work that has passed its checks.
    pub(crate) fn checked_heads(&self) -> Option<Vec<CommitId>> {
        let is_sound = !self.current_step().is_some_and(Step::is_work)
            && !self.evidence.uncommitted
            && self.settings.checks.iter().all(|check| self.has_passed(check));
        (self.has_changes() && is_sound).then(|| self.heads())
    }

    pub fn has_changes(&self) -> bool {
        self.trees().any(|tree| tree.head != tree.base_commit)
    }

    pub(crate) fn is_reviewed(&self) -> bool {
        self.evidence.reviewed.get(&self.step) == Some(&self.heads())
    }
}
