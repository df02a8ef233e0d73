//! Moving a task from one step of its flow to another.

use std::sync::Arc;

use super::editor::Editor;
use crate::{
    Cause, Conversation, DelayCause, Landing, Opening, Purpose, Seat, Step, StepKind, TrialStage,
    text,
};

impl Editor<'_> {
    /// The current step has gone well.
    pub(super) fn advance(&mut self) {
        let (here, flow) = (self.task.step, Arc::clone(&self.task.flow));
        self.task.progress.rounds.remove(&here);
        let next = flow.after(here);
        let may_go = next > here || self.take_lap();
        self.enter(if may_go { next } else { here + 1 });
    }

    /// Whether the current step may lead to an earlier one once more.
    pub(super) fn take_lap(&mut self) -> bool {
        let limit = self.task.flow.steps[self.task.step].rounds.unwrap_or(0);
        let laps = self.task.progress.laps.entry(self.task.step).or_default();
        let is_allowed = *laps < limit;
        *laps += u32::from(is_allowed);
        is_allowed
    }

    /// Begins a step afresh: its agent, if it has one, gets its prompt.
    pub(super) fn enter(&mut self, index: usize) {
        self.go_to(index);
        let flow = Arc::clone(&self.task.flow);
        let Some(step) = flow.steps.get(index) else {
            // A path that ends without landing leaves its work on the branch.
            if flow.lands() && !self.task.has_landed() && self.task.has_changes() {
                Arc::make_mut(&mut self.task.settings).land = Landing::None;
            }
            return;
        };
        match step.kind {
            StepKind::Work { is_fresh, .. } => {
                let conversation = &self.task.conversation;
                let goes_on = !is_fresh
                    && conversation.opening == Opening::Given
                    && conversation.agent.as_deref().is_none_or(|it| it == self.task.agent());
                match goes_on {
                    true => self.task.conversation.opening = Opening::Assignment,
                    false => self.shelve_conversation(),
                }
            }
            StepKind::Fork { .. } => _ = self.task.progress.picked.remove(&index),
            _ => {}
        }
    }

    /// Puts the conversation by, and begins another.
    pub(super) fn shelve_conversation(&mut self) {
        let (conversation, step) = (std::mem::take(&mut self.task.conversation), self.task.step);
        self.task.mail.retain(|message| message.purpose != Purpose::Warning);
        let shelved = &mut self.task.progress.shelved;
        shelved.push(conversation);
        shelved.iter_mut().for_each(|it| _ = it.steps.remove(&step));
        shelved.retain(|it| !it.steps.is_empty());
    }

    /// The current step is now one that work can go back to.
    pub(super) fn sign(&mut self) {
        let (step, flow, progress) = (self.task.step, &self.task.flow, &mut self.task.progress);
        if flow.steps[step].writes() || progress.author.is_none_or(|it| !flow.steps[it].writes()) {
            progress.author = Some(step);
        }
        self.task.conversation.steps.insert(step);
    }

    pub(super) fn go_to(&mut self, step: usize) {
        let is_landing = self.task.is_landing();
        let task = &mut self.task;
        task.step = step;
        task.seat = Seat::Ordinary;
        task.progress.consultation = None;
        (task.evidence.compared, task.evidence.failed) = (false, None);
        task.trial.take_if(|trial| trial.stage != TrialStage::UnderWay && !is_landing);
        task.delay.take_if(|delay| delay.cause == DelayCause::BaseBusy);
    }

    /// Returns to the conversation that must hear what there is to say. With nothing to hear, no
    /// agent starts, and the steps from there on look at the work again.
    pub(super) fn go_back_to_work(&mut self) {
        let task = &self.task;
        // Only a step that writes can mend what keeps the work from being committed.
        let named = task.current_step().and_then(|step| step.back_to);
        let named = named.filter(|_| !task.evidence.uncommitted && task.has_news());
        let Some(target) = named.or(task.author()) else {
            self.task.evidence.compared = false;
            return;
        };
        if target == task.step {
            self.task.evidence.compared = false;
            return;
        }
        self.go_to(target);
        let shelved = &mut self.task.progress.shelved;
        if let Some(earlier) = shelved.iter_mut().find(|it| it.steps.contains(&target)) {
            std::mem::swap(earlier, &mut self.task.conversation);
        } else if !self.task.is_working() || self.task.conversation == Conversation::default() {
            return;
        }
        self.sign();
    }

    /// Sends the work back with `letter`, as long as rounds are left; after that, asks first.
    pub(super) fn send_back(&mut self, problem: &str, letter: &str, evidence: Option<String>) {
        self.post(Purpose::Repair, letter);
        let (here, steps) = (self.task.step, &self.task.flow.steps);
        // The task's check runs again at later steps, and its failures there are of the same count.
        let is_usual_check = |step: &Step| step.kind == StepKind::Check { command: None };
        let counted = match steps[here].kind {
            StepKind::Approve | StepKind::Land => {
                steps[..here].iter().rposition(is_usual_check).unwrap_or(here)
            }
            _ => here,
        };
        let (settings, step) = (&self.task.settings, &steps[counted]);
        let (own, usual, cause) = match step.kind {
            StepKind::Review { .. } => (step.rounds, settings.review_rounds, Cause::OutOfReviews),
            StepKind::Check { .. } => (step.rounds, settings.check_rounds, Cause::OutOfRounds),
            _ => (None, settings.check_rounds, Cause::OutOfRounds),
        };
        let round = self.task.progress.rounds.entry(counted).or_default();
        *round += 1;
        let count = (*round, own.unwrap_or(usual));
        self.count_round(problem, count, cause, evidence);
    }

    pub(super) fn count_round(
        &mut self,
        problem: &str,
        (round, rounds): (u32, u32),
        cause: Cause,
        evidence: Option<String>,
    ) {
        if round <= rounds {
            self.note(format!("{problem}; sent back to the agent (round {round} of {rounds})."));
        } else {
            let tries = text::count(rounds as usize, "round");
            self.ask(cause, format!("{problem}, after {tries} of repair."), evidence);
        }
    }

    /// Keeps what the current step reported, for the steps after it.
    pub(super) fn hand_on(&mut self, summary: Option<String>) {
        let (step, summaries) = (self.task.step, &mut self.task.progress.summaries);
        summaries.retain(|(earlier, _)| *earlier != step);
        summaries.extend(summary.filter(|it| !it.is_empty()).map(|summary| (step, summary)));
    }
}
