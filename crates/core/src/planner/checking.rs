//! Running checks, and what follows from their results.

use std::sync::Arc;

use super::decide::{Action, Decision, View};
use super::editor::Editor;
use super::letters;
use crate::{CheckResult, Checked, Course, Exit, Health, Job, Seat, Trial, TrialStage, Work, text};

/// Of a check that passed, for a reviewer to read.
const OUTPUT_BYTES: usize = 2 << 10;

impl View<'_> {
    /// `None` once the heads, brought up to their bases, have passed every check.
    pub(super) fn check(&self) -> Option<Decision> {
        if !self.task.evidence.compared {
            return Some(Decision::Act(Action::Job(Job::Compare)));
        }
        let check = Action::Script(Work::Check(self.task.next_check()?));
        self.rerun_setup().or_else(|| Some(self.with_check_slot(check)))
    }

    pub(super) fn with_check_slot(&self, action: Action) -> Decision {
        let slots = self.world.policy.check_slots;
        // In a pool, Nomad makes a check wait for room.
        match self.task.pool().is_some() || self.claims.load(self.task).checks < slots {
            true => Decision::Act(action),
            false => self.wait(&format!("It waits for a check slot (check_slots = {slots}).")),
        }
    }
}

impl Editor<'_> {
    /// `changed` is what the check did to tracked files.
    pub(super) fn checked(&mut self, changed: &[String]) {
        let result = self.task.evidence.unverified.take();
        if let Some(trial) = self.task.trial.take_if(|trial| trial.stage == TrialStage::UnderWay) {
            if let Some(result) = result {
                self.tried(trial, result, changed);
            }
            return self.put_back();
        }
        let result = result.filter(|result| self.task.checks().contains(&result.script));
        self.task.evidence.uncommitted |= !changed.is_empty();
        let Some(result) = result else { return };
        let has_passed = result.exit == Exit::Code(0);
        if self.task.seat == Seat::Suspect && !(has_passed && changed.is_empty()) {
            self.clear_suspects();
        }
        match (has_passed, changed.is_empty()) {
            (true, true) => self.passed(result),
            (false, true)
                if let Some(program) =
                    result.script.missing_program(&result.exit, &result.output) =>
            {
                let question =
                    format!("The check needs `{program}`, which is not on the task's PATH.");
                let hint = format!(
                    "Install it, or have `setup` do so. Then: inspan retry {}",
                    self.task.id
                );
                self.stuck(question, Some(format!("{}\n{hint}", result.output.trim_end())));
            }
            // Whose fault it is has yet to be seen.
            (false, true) => self.task.evidence.failed = Some(result),
            (false, false) if self.task.open_blocks(&result.blocks).next().is_some() => {
                self.task.evidence.failed = Some(result)
            }
            (false, false) => self.send_failure_back(result, changed),
            (true, false) => {
                let check = text::subject(&result.script.command);
                let problem = format!("The check `{check}` changed {}", text::listing(changed));
                self.send_back(&problem, &letters::check_changed_files(changed), None);
            }
        }
    }

    fn passed(&mut self, result: CheckResult) {
        let (heads, checked) = (self.task.heads(), &mut self.task.evidence.checked);
        checked.take_if(|checked| checked.heads != heads);
        let checked =
            checked.get_or_insert(Checked { heads, passed: vec![], output: String::new() });
        checked.passed.push(result.script);
        checked.output = text::tail(&result.output, OUTPUT_BYTES);
    }

    pub(super) fn send_failure_back(&mut self, result: CheckResult, changed: &[String]) {
        let mut letter = letters::check_failed(&result);
        if !changed.is_empty() {
            letter = format!("{letter}\n\n{}", letters::check_changed_files(changed));
        }
        let check = text::subject(&result.script.command);
        let problem = format!("The check `{check}` {}", result.exit.describe());
        self.send_back(&problem, &letter, Some(result.output));
    }

    /// From here on, the worktrees must be put back before anything else happens in them.
    pub(super) fn start_visit(&mut self) {
        let Some(trial) = &mut self.task.trial else { return };
        trial.stage = TrialStage::UnderWay;
        self.task.unfinished = Some(Job::PutBack);
        self.start_job(Job::Visit);
    }

    pub(super) fn visited(&mut self) {
        let goes_on = self.task.course == Course::Active && !self.world.draining;
        match self.task.trial.as_ref().filter(|_| goes_on) {
            Some(trial) => self.start_run(Work::Check(trial.script.clone()), None),
            None => self.put_back(),
        }
    }

    pub(super) fn put_back(&mut self) {
        self.task.unfinished.take_if(|job| *job == Job::PutBack);
        self.start_job(Job::PutBack);
    }

    fn tried(&mut self, trial: Trial, result: CheckResult, changed: &[String]) {
        let has_passed = result.exit == Exit::Code(0);
        if trial.batch.is_empty() {
            self.note(format!(
                "On the base alone, the check {}.",
                if has_passed { "passes" } else { "fails too" }
            ));
            let health =
                if has_passed { Health::Passes } else { Health::Fails { output: result.output } };
            Arc::make_mut(&mut self.world.ledger).set_health(
                &trial.commits,
                &trial.script,
                Some(health),
            );
        } else if has_passed && changed.is_empty() {
            self.task.trial = Some(Trial { stage: TrialStage::Passed, ..trial });
        } else {
            self.batch_failed(&trial.batch);
        }
    }
}
