//! Where a task is in its flow, and which agent works on it there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Lifecycle, Task};
use crate::flow::{Step, StepAgentAndPrompt, StepKind};
use crate::id::TaskId;
use crate::review::ReadOnlyTurnState;
use crate::run::{Conversation, Message, MessagePurpose, OpeningMessageState};

/// What earlier steps have left for later ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CrossStepState {
    /// The last step that wrote, or else the last work step of any kind.
    pub author: Option<usize>,
    /// How often each step has sent the work back since it last passed.
    pub rounds: BTreeMap<usize, u32>,
    /// How often each step has led to an earlier one.
    pub loops: BTreeMap<usize, u32>,
    /// What each step last reported, oldest first.
    pub summaries: Vec<(usize, String)>,
    /// The conversations of earlier steps, in case work goes back to one.
    pub saved_conversations: Vec<Conversation>,
    pub review_turn: Option<ReadOnlyTurnState>,
    /// While work that followed a review is reviewed: the step to come back to.
    pub after_review: Option<usize>,
    /// The tasks that are attempting the current fork.
    pub attempts: Vec<TaskId>,
    /// The forks at which an attempt has been picked.
    pub picked: BTreeSet<usize>,
    /// The refs and folders that hold changes which were taken out of the worktrees.
    pub set_aside: BTreeSet<String>,
    /// Whether a person allowed each host, and each tool use that no process was waiting for.
    pub answers: BTreeMap<String, bool>,
}

impl Task {
    pub fn current_step(&self) -> Option<&Step> {
        self.flow.steps.get(self.step)
    }

    /// The task has its own copy of the flow, so a change here affects no other task.
    pub(crate) fn step_kind_mut(&mut self) -> &mut StepKind {
        &mut Arc::make_mut(&mut self.flow).steps[self.step].kind
    }

    /// The step to show: none before the task starts, or once it is done.
    pub fn step_name(&self) -> Option<&str> {
        if !self.has_started() || self.lifecycle == Lifecycle::Done {
            return None;
        }
        Some(&self.current_step()?.name)
    }

    /// Whether the task is at a fork whose attempt has not been picked.
    pub fn is_forking(&self) -> bool {
        self.current_step().is_some_and(|step| matches!(step.kind, StepKind::Fork { .. }))
            && !self.progress.picked.contains(&self.step)
    }

    /// Whether the task's own conversation works at this step.
    pub(crate) fn is_working(&self) -> bool {
        self.current_step().is_some_and(Step::is_work) && !self.is_forking()
    }

    pub fn may_write(&self) -> bool {
        self.is_working() && self.current_step().is_some_and(Step::writes)
    }

    /// The step whose conversation gets the task's messages. `None` before the first work step.
    pub fn author(&self) -> Option<usize> {
        let here = self.current_step().is_some_and(Step::is_work).then_some(self.step);
        here.or(self.progress.author).or_else(|| self.flow.work_before(self.step))
    }

    /// The assignment of the current step. At a fork, that is the judge's.
    pub(crate) fn assignment(&self) -> Option<&StepAgentAndPrompt> {
        let step = self.current_step()?;
        match &step.kind {
            StepKind::Fork { judge, .. } if self.is_forking() => judge.as_ref(),
            _ => step.assignment(),
        }
    }

    /// The agent that the flow or `--reviewer` names for this step, in place of the task's own.
    pub fn step_agent_override(&self) -> Option<&str> {
        if let Some(named) = self.assignment().and_then(|assignment| assignment.agent.as_deref()) {
            return Some(named);
        }
        let is_review = matches!(self.current_step()?.kind, StepKind::Review { .. });
        let is_judging = self.is_forking() && !self.progress.attempts.is_empty();
        if is_review || is_judging { self.settings.reviewer.as_deref() } else { None }
    }

    /// The agent that is at work, or would be at this step.
    pub fn agent(&self) -> &str {
        let at_work = self.turn().map(|turn| turn.agent.as_str());
        at_work.or(self.step_agent_override()).unwrap_or(&self.settings.agent)
    }

    /// Whether this step's prompt is exactly the prompt that the task was given.
    pub(crate) fn has_plain_prompt(&self) -> bool {
        self.step == 0
            && self.progress.summaries.is_empty()
            && self.spec.criteria.is_empty()
            && self.assignment().is_some_and(|assignment| assignment.prompt.is_none())
    }

    /// Whether the agent has a message to read, or an interrupted turn to finish.
    pub(crate) fn has_pending_input(&self) -> bool {
        let is_input = |message: &Message| {
            !matches!(message.purpose, MessagePurpose::ReviewTurn | MessagePurpose::Warning)
        };
        self.conversation.opening == OpeningMessageState::Brief
            || self.conversation.interruption.is_some()
            || self.inbox.messages.iter().any(is_input)
    }

    /// Whether the agent has pending input, or a work step has just begun.
    pub(crate) fn wants_turn(&self) -> bool {
        let is_new = matches!(
            self.conversation.opening,
            OpeningMessageState::Prompt | OpeningMessageState::Assignment
        );
        self.has_pending_input() || is_new && self.is_working()
    }

    /// Whether the task must go back to a work step before it can continue.
    pub(crate) fn is_sent_back(&self) -> bool {
        self.author().is_some()
            && (self.is_taken_over() || self.has_pending_input() || self.evidence.is_uncommitted())
    }
}
