//! The small changes to one task that every part of the planner shares.

use std::sync::Arc;

use jiff::Timestamp;

use super::{Record, spans};
use crate::{
    Activity, Ask, AskId, Cause, Course, Cut, DelayCause, Duty, Event, Happening, Job, JobId,
    Message, MessageId, Origin, Phase, Purpose, Receipt, Run, Sender, Status, Task, TaskId, World,
    text,
};

/// Room for a plan, whole.
const DETAIL_BYTES: usize = 68 << 10;
const EXCERPT_BYTES: usize = 2 << 10;
const RECEIPTS_KEPT: usize = 120;

pub(super) struct Editor<'a> {
    pub(super) task: Task,
    /// Holds the task as it was before this edit.
    pub(super) world: &'a mut World,
    pub(super) record: &'a mut Record,
    pub(super) now: Timestamp,
}

/// Changes one task. `None` if the world does not have it.
pub(super) fn edit<T>(
    world: &mut World,
    record: &mut Record,
    now: Timestamp,
    id: TaskId,
    change: impl FnOnce(&mut Editor) -> T,
) -> Option<T> {
    let before = Arc::clone(world.tasks.get(&id)?);
    let mut editor = Editor { task: (*before).clone(), world, record, now };
    let result = change(&mut editor);
    let mut task = editor.task;
    // A new task gets its first spans even with no change; an import gets none until it is touched.
    if task != *before || !task.newcomer.is_untouched {
        spans::follow(&before, &mut task, now, &mut record.spans);
    }
    if task != *before {
        (task.updated_at, task.newcomer.is_untouched) = (now, false);
        world.tasks.insert(id, Arc::new(task));
    }
    Some(result)
}

impl Editor<'_> {
    /// Changes a task, which may be this one. Another's change must not reach back to this one.
    pub(super) fn with<T>(
        &mut self,
        id: TaskId,
        change: impl FnOnce(&mut Editor) -> T,
    ) -> Option<T> {
        match id == self.task.id {
            true => Some(change(self)),
            false => edit(self.world, self.record, self.now, id, change),
        }
    }

    pub(super) fn emit(&mut self, what: Happening) {
        self.emit_at(self.now, what);
    }

    pub(super) fn emit_at(&mut self, at: Timestamp, what: Happening) {
        self.world.counters.event += 1;
        let seq = self.world.counters.event;
        self.record.events.push(Event { seq, at, task: self.task.id, what });
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        self.emit(Happening::Note { text: text.into() });
    }

    pub(super) fn set_status(&mut self, status: Status) {
        self.emit(Happening::State {
            state: status.state,
            step: self.task.step_name().map(str::to_owned),
            reason: status.reason.clone(),
        });
        self.task.worked = self.task.spent(self.now).time;
        self.task.status = status;
        self.task.status_since = self.now;
    }

    /// With the choices of its cause, and the end of its detail if that is long.
    pub(super) fn ask(&mut self, cause: Cause, question: String, detail: Option<String>) {
        let detail = detail.map(|detail| text::tail(detail.trim_end(), DETAIL_BYTES));
        self.ask_in_full(cause, question, detail.filter(|detail| !detail.is_empty()));
    }

    /// Nobody should allow or trust what they were not shown.
    pub(super) fn ask_in_full(&mut self, cause: Cause, question: String, detail: Option<String>) {
        let choices = cause.choices().iter().map(ToString::to_string).collect();
        self.ask_among(cause, question, detail, choices);
    }

    pub(super) fn ask_among(
        &mut self,
        cause: Cause,
        question: String,
        detail: Option<String>,
        choices: Vec<String>,
    ) {
        if self.task.is_final() {
            return;
        }
        let is_beaten =
            matches!(cause, Cause::OutOfRounds | Cause::OutOfRetries | Cause::NothingChanged);
        if is_beaten && self.task.order.origin == Origin::Attempt {
            return self.drop_out(&question);
        }
        if cause == Cause::OutOfRetries && self.task.is_forking() {
            return self.dismiss_judge(&question);
        }
        self.world.counters.ask += 1;
        let id = AskId(self.world.counters.ask);
        self.emit(Happening::AskOpened { ask: id, kind: cause.kind(), question: question.clone() });
        self.task.asks.push(Ask { id, cause, question, detail, choices, opened_at: self.now });
    }

    /// Closes the asks that have become moot.
    pub(super) fn withdraw(&mut self, moot: impl Fn(&Cause) -> bool) {
        let closed: Vec<Ask> = self.task.asks.extract_if(.., |ask| moot(&ask.cause)).collect();
        for ask in closed {
            self.emit(Happening::AskClosed { ask: ask.id, choice: None, note: None });
        }
    }

    /// Something failed that inspan cannot mend.
    pub(super) fn stuck(&mut self, question: String, detail: Option<String>) {
        if !self.task.is_final() {
            return self.ask(Cause::Obstacle, question, detail);
        }
        if let Some(workspace) = self.task.workspace.as_mut().filter(|w| w.in_transit()) {
            let why = [Some(question), detail].into_iter().flatten().collect::<Vec<_>>().join("\n");
            workspace.halted = Some(why.clone());
            self.note(why);
        }
    }

    pub(super) fn post(&mut self, purpose: Purpose, text: &str) -> MessageId {
        self.task.last_message += 1;
        let id = MessageId(self.task.last_message);
        let mail = &mut self.task.mail;
        let place = match purpose {
            Purpose::Opening | Purpose::Resumption => 0,
            _ => mail.len(),
        };
        mail.insert(
            place,
            Message { id, purpose, text: text.into(), delivered: false, within: None },
        );
        id
    }

    /// Queues a person's words. Whatever was being asked about the work is moot: more is coming.
    pub(super) fn post_from_person(&mut self, text: &str) -> MessageId {
        let id = self.post(Purpose::Person, text);
        self.give_receipt(id, None, text);
        self.withdraw(Cause::is_about_the_work);
        self.grant_more_tries();
        if self.can_be_steered() {
            self.steer(id);
        }
        id
    }

    pub(super) fn give_receipt(&mut self, id: MessageId, from: Option<Sender>, text: &str) {
        let excerpt = text::head(text, EXCERPT_BYTES);
        self.emit(Happening::MessageQueued { message: id, excerpt: excerpt.clone(), from });
        let receipts = &mut self.task.receipts;
        receipts.push(Receipt { id, at: self.now, from, excerpt, delivery: None });
        if receipts.len() > RECEIPTS_KEPT {
            // A brief repeats what people have said, so the others go first.
            let is_spare = |it: &Receipt| it.from.is_some() && it.delivery.is_some();
            receipts.remove(receipts.iter().position(is_spare).unwrap_or(0));
        }
    }

    pub(super) fn can_be_steered(&self) -> bool {
        let run = self.task.run().filter(|run| run.stop.is_none());
        run.and_then(Run::turn).is_some_and(|it| {
            !it.by_person && it.duty != Duty::Consult && self.world.takes_more(&it.agent)
        })
    }

    pub(super) fn steer(&mut self, id: MessageId) {
        if let Some(turn) = self.run_mut().and_then(Run::turn_mut) {
            turn.offered.push(id);
        }
    }

    pub(super) fn grant_more_tries(&mut self) {
        self.task.counts.crashes = 0;
        self.task.progress.rounds.clear();
        self.task.findings.iter_mut().for_each(|finding| finding.rounds = 0);
        self.task.counts.false_starts = 0;
        self.task.team.was_reminded = false;
        (self.task.outside.ci_rounds, self.task.outside.comment_rounds) = (0, 0);
    }

    pub(super) fn start_job(&mut self, job: Job) {
        // Looking again at a busy base is still waiting for it.
        let looks_again = matches!(
            job,
            Job::Compare
                | Job::Stage
                | Job::Assemble(_)
                | Job::Confirm
                | Job::Publish
                | Job::Merge(_)
                | Job::TakeIn(_)
                | Job::Resolve { .. }
                | Job::CopySnapshot
        );
        let now = self.now;
        self.task.delay.take_if(|delay| match delay.cause {
            DelayCause::BaseBusy => !looks_again,
            DelayCause::Backoff => delay.until <= now,
        });
        self.world.counters.job += 1;
        self.task.activity =
            Activity::Job { id: JobId(self.world.counters.job), job, abort: false };
    }

    /// Keeps a job that has stopped, if it must run again before anything else does.
    pub(super) fn leave_unfinished(&mut self, job: Job) {
        if job.must_finish() {
            self.task.unfinished.get_or_insert(job);
        }
    }

    pub(super) fn run_mut(&mut self) -> Option<&mut Run> {
        match &mut self.task.activity {
            Activity::Run(run) => Some(run),
            _ => None,
        }
    }

    pub(super) fn stop_run(&mut self, why: Cut) {
        if let Some(run) = self.run_mut() {
            run.stop.get_or_insert(why);
            self.withdraw(|cause| cause.request().is_some());
        }
    }

    pub(super) fn finish(&mut self) {
        self.withdraw(|_| true);
        self.task.course = Course::Done;
        self.task.delay = None;
        let kept = self.task.keeps_branch()
            || matches!(self.task.order.origin, Origin::FoundBranch { .. } | Origin::Attempt);
        if self.world.policy.auto_clean && !kept {
            self.set_phase(Phase::TearingDown(0));
        }
    }
}
