//! Putting a question to an agent in a read-only conversation of its own, and acting on its answer.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::letters;
use crate::prompt::{VERDICT_FORMAT, choice_format};
use crate::{
    Cause, Duty, Job, Purpose, Review, Run, Selection, StepKind, Turn, TurnEnd, Work, text,
};

/// How often an answer that is not valid is asked for again, before it counts as a crash.
const SECOND_CHANCES: usize = 2;

impl View<'_> {
    pub(super) fn consult(&self) -> Decision {
        Decision::Act(match &self.task.progress.consultation {
            _ if !self.task.evidence.compared => Action::Job(Job::Verify),
            None => Action::Job(Job::Compose { step: self.task.step }),
            Some(_) => return self.slot().unwrap_or(Decision::Act(Action::Consult)),
        })
    }
}

impl Editor<'_> {
    pub(super) fn start_consulting(&mut self) {
        let Some(consultation) = self.task.progress.consultation.clone() else { return };
        let cast = self.task.cast(&self.world.policy);
        let resumes = consultation.conversation.filter(|(agent, _)| *agent == cast.agent);
        let resumes = resumes.map(|(_, id)| id);
        let format = self.options().map_or(VERDICT_FORMAT.to_owned(), |it| choice_format(&it));
        let reminder = letters::answer_again(consultation.complaints.last(), &format);
        let text = match (&resumes, consultation.complaints.is_empty()) {
            (Some(_), _) => reminder,
            (None, true) => consultation.question.to_string(),
            (None, false) => format!("{}\n\n{reminder}", consultation.question),
        };
        let offered = vec![self.post(Purpose::Consultation, &text)];
        let turn = Turn { resumes, offered, ..self.turn_of(&cast, Duty::Consult) };
        self.start_run(Work::Turn(turn), cast.model);
    }

    /// Whether the turn finished. Its answer is read once the worktrees have been looked at.
    pub(super) fn consulted(&mut self, run: &Run, turn: &Turn) -> bool {
        let mut mail = self.task.mail.iter();
        let was_heard = mail.any(|it| it.purpose == Purpose::Consultation && it.delivered);
        let named = self.task.runs.last().and_then(|record| record.conversation.clone());
        if let Some(consultation) = &mut self.task.progress.consultation {
            let knows = turn.conversing && (was_heard || turn.resumes.is_some());
            consultation.conversation = named.filter(|_| knows).map(|id| (turn.agent.clone(), id));
            if let Some(TurnEnd::Finished { summary }) = &run.turn_end {
                consultation.unverified = Some(summary.clone().unwrap_or_default());
            }
        }
        matches!(run.turn_end, Some(TurnEnd::Finished { .. }))
    }

    /// `changed` is what the consulted agent did to the worktrees.
    pub(super) fn hear_answer(&mut self, changed: &[String]) {
        let Some(consultation) = &mut self.task.progress.consultation else { return };
        let answer = consultation.unverified.take();
        let step = self.task.flow.steps[self.task.step].name.clone();
        if !changed.is_empty() {
            self.task.progress.consultation = None;
            let files = text::head(&text::listing(changed), 200);
            let what = format!("The answer at `{step}` is void, as {files} changed under it");
            if let Some(answer) = answer {
                self.crashed(&what, &answer);
            }
            return;
        }
        let Some(answer) = answer else { return };
        let Err(complaint) = self.act_on(&answer) else { return };
        let Some(consultation) = &mut self.task.progress.consultation else { return };
        if consultation.complaints.len() < SECOND_CHANCES {
            consultation.complaints.push(complaint.clone());
            self.note(format!("The answer at `{step}` is not valid ({complaint}); asked again."));
        } else {
            self.task.progress.consultation = None;
            self.crashed(&format!("No valid answer came at `{step}` ({complaint})"), &answer);
        }
    }

    /// What there is to choose among, unless the question is a review.
    fn options(&self) -> Option<Vec<String>> {
        match &self.task.current_step()?.kind {
            StepKind::Choose { paths, .. } => {
                Some(paths.iter().map(|it| it.name.clone()).collect())
            }
            StepKind::Fork { .. } => {
                Some(self.world.finalists(&self.task).map(|it| it.id.as_attempt()).collect())
            }
            _ => None,
        }
    }

    fn act_on(&mut self, answer: &str) -> Result<(), String> {
        let Some(options) = self.options() else {
            let review = Review::read(answer)?;
            self.end_consultation();
            self.reviewed(review);
            return Ok(());
        };
        let Selection { index, reason } = Selection::read(answer, &options)?;
        self.end_consultation();
        let (flow, name) = (Arc::clone(&self.task.flow), &options[index]);
        let said =
            format!("Chose `{name}`. {}", text::head(&reason, 4 << 10)).trim_end().to_owned();
        self.note(text::head(&text::one_line(&said), 500));
        match &flow.steps[self.task.step].kind {
            StepKind::Choose { paths, .. } => self.take_path(paths[index].to, said),
            _ => self.pick(name),
        }
        Ok(())
    }

    fn end_consultation(&mut self) {
        self.task.progress.consultation = None;
        self.task.counts.crashes = 0;
    }

    fn take_path(&mut self, to: usize, said: String) {
        // What a person has said meanwhile comes first, and the choice is made again after it.
        if self.task.is_sent_back() {
            return;
        }
        self.hand_on(Some(said.clone()));
        if to > self.task.step || self.take_lap() {
            return self.enter(to);
        }
        let step = &self.task.flow.steps[self.task.step];
        let rounds = text::count(step.rounds.unwrap_or(0) as usize, "round");
        let question = format!("The step `{}` would go back again, after {rounds}.", step.name);
        self.ask(Cause::OutOfLaps, question, Some(said));
    }
}
