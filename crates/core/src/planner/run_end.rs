//! What follows when a run has ended and all its processes are dead.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::editor::Editor;
use crate::world::later;
use crate::{
    Activity, Cause, CheckResult, Cut, Delay, DelayCause, Duty, Exit, Happening, Job, Message,
    Opening, Phase, Purpose, Run, Turn, TurnEnd, Work, text,
};

const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);
const FALSE_STARTS: u32 = 5;
const FAILED_RESUMES: u32 = 2;
const SUMMARY_BYTES: usize = 8 << 10;
/// The last words of a `command` agent that writes are merely the end of its output.
const OUTPUT_BYTES: usize = 1 << 10;
/// HUP, INT, KILL and TERM come from outside, and say nothing about the code under test.
const OUTSIDE_SIGNALS: [i32; 4] = [1, 2, 9, 15];

impl Editor<'_> {
    pub(super) fn run_over(&mut self, rebooted: bool) {
        let Some(run) = self.task.run().cloned() else { return };
        let clean_cut = run.stop.or(match run.exit {
            Some(Exit::Stopped) => Some(Cut::Stopped),
            Some(Exit::OverBudget) => Some(Cut::Budget),
            None if rebooted => Some(Cut::Reboot),
            _ => None,
        });
        let outcome = outcome_of(&run, rebooted);
        let has_answered =
            run.turn().is_some_and(|turn| turn.duty == Duty::Consult && self.consulted(&run, turn));
        self.close_run(&outcome);
        if run.cursor == 0 || run.exit == Some(Exit::NoDirectory) {
            return self.never_started(&run, clean_cut.is_some());
        }
        let verdict = run.exit.clone().filter(|exit| match exit {
            Exit::Signal(signal) => !OUTSIDE_SIGNALS.contains(signal),
            exit => *exit != Exit::Stopped,
        });
        if run.turn().is_none() && verdict.is_none() && clean_cut.is_none() {
            self.crashed(&format!("The script {outcome}"), &run.tail);
        }
        match &run.work {
            Work::Turn(turn) if turn.by_person => self.hand_back(&run, &outcome),
            // The agent cannot mend a sandbox that cannot be enforced.
            Work::Check(_) if matches!(run.exit, Some(Exit::Unstartable(_))) => {
                self.stuck(format!("The check {outcome}."), None);
            }
            Work::Turn(turn) => {
                match turn.duty {
                    Duty::Consult if has_answered => {}
                    Duty::Consult => _ = self.turn_failed(&run, turn, clean_cut, &outcome),
                    Duty::Write | Duty::Read => self.turn_over(&run, turn, clean_cut, &outcome),
                }
                if turn.duty != Duty::Write {
                    self.start_job(Job::Inspect(run.id));
                }
            }
            Work::Check(script) => {
                let (script, output, blocks) = (script.clone(), run.tail, run.blocks);
                self.task.evidence.unverified =
                    verdict.map(|exit| CheckResult { script, exit, output, blocks });
                self.start_job(Job::Inspect(run.id));
            }
            Work::Setup(_) if self.ask_about_blocks("The setup script", &run.blocks, &run.tail) => {
            }
            Work::Setup(script) => {
                verdict.iter().for_each(|exit| self.setup_over(&run, script, exit))
            }
            Work::Teardown(script) => {
                verdict.iter().for_each(|exit| self.teardown_over(script, exit))
            }
        }
    }

    pub(super) fn close_run(&mut self, outcome: &str) {
        let Activity::Run(run) = std::mem::replace(&mut self.task.activity, Activity::Idle) else {
            return;
        };
        let now = self.now;
        self.withdraw(Cause::belongs_to_run);
        // A warning that came too late for this turn opens the next, which can then write its notes.
        let is_unheard = |it: &Message| it.purpose == Purpose::Warning && !it.delivered;
        self.task.team.intent.is_crowded &= !self.task.mail.iter().any(is_unheard);
        self.task.mail.retain(|it| {
            is_unheard(it) || !matches!(it.purpose, Purpose::Consultation | Purpose::Warning)
        });
        self.change_record(|record| {
            (record.ended_at, record.outcome) = (Some(now), Some(outcome.into()))
        });
        self.emit(Happening::RunEnded { run: run.id, outcome: outcome.to_owned() });
    }

    /// Nothing ran, so the task is as it was before.
    fn never_started(&mut self, run: &Run, expected: bool) {
        if let Some(turn) = run.turn().filter(|turn| !turn.by_person && turn.duty != Duty::Consult)
        {
            self.task.conversation.cut = turn.after;
        }
        if run.exit == Some(Exit::NoDirectory) {
            match run.work {
                Work::Teardown(_) => self.set_phase(Phase::Saving),
                _ if self.task.is_final() => self.stuck("Its worktree is gone.".to_owned(), None),
                _ if self.task.unfinished == Some(Job::PutBack) => {}
                // Committing makes a deleted worktree again.
                _ => self.start_job(Job::Commit),
            }
        } else if !expected {
            self.task.counts.false_starts += 1;
            if self.task.counts.false_starts >= FALSE_STARTS {
                let question = "The run's host keeps dying before it starts anything.";
                self.stuck(question.to_owned(), Some("See `inspan daemon log`.".to_owned()));
            }
        }
    }

    fn turn_over(&mut self, run: &Run, turn: &Turn, clean_cut: Option<Cut>, outcome: &str) {
        if let Some(TurnEnd::Finished { summary }) = &run.turn_end {
            self.task.mail.retain(|message| !message.delivered);
            let is_plain = !self.world.converses(&turn.agent);
            self.task.summary = summary.as_deref().map(|words| match turn.duty {
                Duty::Write if is_plain => text::tail(words, OUTPUT_BYTES),
                Duty::Write => text::head(words, SUMMARY_BYTES),
                Duty::Read | Duty::Consult => words.to_owned(),
            });
            self.heed_intent();
            self.hand_on(self.task.summary.clone());
            self.task.counts.crashes = 0;
            return;
        }
        // An agent with no conversation to go back to must hear the turn's messages again.
        if self.world.converses(&turn.agent) && self.task.conversation.id.is_some() {
            self.task.mail.retain(|message| !message.delivered);
        }
        self.task.mail.iter_mut().for_each(|message| message.delivered = false);

        self.task.conversation.cut = self.turn_failed(run, turn, clean_cut, outcome);
    }

    /// Returns what the agent should be told of why.
    fn turn_failed(
        &mut self,
        run: &Run,
        turn: &Turn,
        clean_cut: Option<Cut>,
        outcome: &str,
    ) -> Option<Cut> {
        let (agent, is_own) = (&turn.agent, turn.duty != Duty::Consult);
        let step = self.task.step_name().filter(|_| !is_own).map(|step| format!(" at `{step}`"));
        let failure = format!("The agent{} {outcome}", step.unwrap_or_default());
        match (clean_cut, &run.turn_end, &run.exit) {
            (Some(cut), ..) => Some(cut),
            (_, _, Some(Exit::Unstartable(why))) => {
                let remedy = "Install it or mend its profile; `inspan doctor` shows what is found.";
                self.unavailable(agent, why, remedy);
                turn.after
            }
            (_, Some(TurnEnd::Unavailable { message, remedy }), _) => {
                self.unavailable(agent, message, remedy);
                Some(Cut::Provider)
            }
            (_, Some(TurnEnd::Limited { resets_at }), _) => {
                self.limited(agent, *resets_at);
                Some(Cut::Provider)
            }
            (_, _, Some(Exit::Stalled)) => {
                self.crashed(&failure, &run.tail);
                Some(Cut::Stall)
            }
            (_, Some(TurnEnd::CannotResume), _) => {
                if is_own {
                    self.task.conversation.opening = Opening::Brief;
                }
                turn.after
            }
            _ if self.ask_about_blocks("The agent", &run.blocks, &run.tail) => Some(Cut::Crash),
            (_, Some(TurnEnd::Interrupted), _) => Some(Cut::Stopped),
            (_, end, exit) => {
                let said = match end {
                    Some(TurnEnd::Failed { message }) => message,
                    _ => &run.tail,
                };
                let gave_up =
                    !turn.conversing && (end.is_some() || matches!(exit, Some(Exit::Code(_))));
                if is_own && turn.resumes.is_some() && gave_up {
                    self.count_failed_resume();
                }
                self.crashed(&failure, said);
                Some(Cut::Crash)
            }
        }
    }

    fn count_failed_resume(&mut self) {
        self.task.counts.failed_resumes += 1;
        if self.task.counts.failed_resumes >= FAILED_RESUMES {
            self.task.conversation.opening = Opening::Brief;
        }
    }

    fn unavailable(&mut self, agent: &str, why: &str, remedy: &str) {
        // One ask stands for all of the agent's tasks, which wait behind it.
        let mut tasks = self
            .world
            .tasks
            .values()
            .filter(|task| task.agent() == agent && task.pool() == self.task.pool());
        if !tasks.any(|task| task.asks_about(&Cause::AgentUnavailable)) {
            let why = text::head(&text::one_line(why), 300);
            let place = self.task.placement.worker.as_ref().map(|it| format!(" on {}", it.name));
            let (place, why) = (place.unwrap_or_default(), why.trim_end_matches('.'));
            let question = format!("The agent {agent} cannot work{place}: {why}.");
            let detail = format!("{remedy} Then: inspan retry {}", self.task.id);
            self.ask(Cause::AgentUnavailable, question, Some(detail));
        }
    }

    fn limited(&mut self, agent: &str, resets_at: Option<Timestamp>) {
        let known = resets_at.filter(|time| *time > self.now);
        let until = known.unwrap_or_else(|| later(self.now, LONGEST_BACKOFF));
        Arc::make_mut(&mut self.world.ledger).limits.insert(agent.to_owned(), until);
    }

    pub(super) fn crashed(&mut self, what: &str, output: &str) {
        self.task.counts.crashes += 1;
        let (crashes, retries) = (self.task.counts.crashes, self.task.settings.crash_retries);
        if crashes > retries {
            let times = text::count(crashes as usize, "attempt");
            let question = format!("{what}, and inspan gave up after {times}.");
            return match self.task.is_final() {
                true => self.stuck(question, None),
                false => self.ask(Cause::OutOfRetries, question, Some(output.to_owned())),
            };
        }
        let first = self.world.policy.retry_delay;
        let doubled = first.saturating_mul(2u32.saturating_pow(crashes - 1));
        let wait = doubled.min(LONGEST_BACKOFF.max(first));
        let reason =
            format!("{what}; retry {crashes} of {retries} comes after {}.", text::span(wait));
        self.delay(Delay { until: later(self.now, wait), cause: DelayCause::Backoff, reason });
    }

    pub(super) fn delay(&mut self, delay: Delay) {
        self.task.delay = Some(delay).filter(|_| !self.task.is_final());
    }
}

/// Completes "it …".
fn outcome_of(run: &Run, rebooted: bool) -> String {
    match (&run.turn_end, &run.exit) {
        (Some(TurnEnd::Finished { .. }), _) => "finished".to_owned(),
        (Some(TurnEnd::Limited { .. }), _) => "met a usage limit".to_owned(),
        (Some(TurnEnd::CannotResume), _) => "could not resume".to_owned(),
        (_, Some(Exit::Code(0))) if run.turn().is_some_and(|turn| turn.by_person) => {
            "finished".to_owned()
        }
        (Some(TurnEnd::Failed { .. } | TurnEnd::Unavailable { .. }), _) => "failed".to_owned(),
        (_, Some(Exit::Code(0))) if run.turn().is_none() => "passed".to_owned(),
        (_, Some(exit)) => exit.describe(),
        _ if run.cursor == 0 => "never started".to_owned(),
        _ if rebooted => "was cut off by a reboot".to_owned(),
        _ => "lost its host".to_owned(),
    }
}
