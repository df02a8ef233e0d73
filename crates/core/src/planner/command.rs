//! What people tell inspan to do.

use std::sync::Arc;

use super::editor::Editor;
use super::{Draft, letters};
use crate::{
    Activity, AskId, AskKind, Cause, Choice, Command, Course, Cut, MessageId, Opening, Phase,
    Purpose, Refusal, Seat, Sender, Task, TaskId, Token, limits,
};

type Done = Result<(), Refusal>;

impl Draft {
    pub(super) fn command(&mut self, command: Command) -> Done {
        match command {
            Command::Add(new) => self.add(*new),
            Command::Batch(items) => self.add_batch(items),
            Command::Import(shipment) => self.import(&shipment),
            Command::UndoImport { import, .. } => self.undo_import(import),
            Command::Schedule(command) => self.schedule(command),
            Command::Edit { task, was, order, settings, flow } => {
                self.on(task, |editor| editor.amend(&was, order, settings, flow))
            }
            Command::Answer { ask, choice, note } => self.answer(ask, &choice, note, Vec::new()),
            Command::Approve { task, commit } => {
                self.judge(task, Choice::Approve, commit, None, Vec::new())
            }
            Command::Reject { task, note, comments, commit } => {
                self.judge(task, Choice::Reject, commit, note, comments)
            }
            Command::Send { task, text } => {
                self.reply.message = Some(self.on(task, |editor| editor.send(&text))?);
                Ok(())
            }
            Command::Relay { task, text, is_urgent } => {
                self.relay(Sender::Assistant, task, &text, is_urgent)
            }
            Command::Call { task, run, verb } => self.call(task, run, verb),
            Command::Write(edit) => self.write_notes(edit),
            Command::Traced { span, may_join, command } => self.traced(*span, may_join, *command),
            Command::Record(spans) => {
                self.record.spans.extend(spans);
                Ok(())
            }
            Command::Pause(task) => self.on(task, |editor| editor.pause()),
            Command::Resume(task) => self.on(task, |editor| editor.resume()),
            Command::PauseAll => self.on_each(
                |task| task.course == Course::Active && !task.is_landing(),
                |editor| editor.pause(),
            ),
            Command::ResumeAll => self.on_each(
                |task| matches!(task.course, Course::Paused { .. }),
                |editor| editor.resume(),
            ),
            Command::Cancel(task) => self.on(task, |editor| editor.cancel()),
            Command::Retry { task, fresh, environment } => self.retry(task, fresh, environment),
            Command::Recheck(task) => self.on(task, |editor| editor.recheck()),
            Command::Takeover(task) => self.on(task, |editor| editor.take_over()),
            Command::Move { task, before } => self.move_before(task, before),
            Command::Clean(task) => self.on(task, |editor| editor.clean()),
            Command::Restore { task, environment } => {
                self.on(task, |editor| editor.restore(environment))
            }
            Command::Salvaged { remnant, salvage } => {
                self.salvaged(remnant, salvage);
                Ok(())
            }
            Command::Grant(grants) => {
                Arc::make_mut(&mut self.world.grants).extend(grants);
                Ok(())
            }
            Command::Revoke(grants) => {
                Arc::make_mut(&mut self.world.grants).retain(|grant| !grants.contains(grant));
                Ok(())
            }
            Command::Drain => {
                self.world.draining = true;
                let stop = |editor: &mut Editor| {
                    editor.stop_run(Cut::Stopped);
                    Ok(())
                };
                self.on_each(|task| task.run().is_some(), stop)
            }
            Command::Restored => {
                self.pause_schedules();
                self.on_each(
                    |task| !task.is_settled(),
                    |editor| {
                        editor.hold_after_restore();
                        Ok(())
                    },
                )
            }
            Command::All(commands) => commands.into_iter().try_for_each(|one| self.command(one)),
        }
    }

    /// Applies a command to one task, and names the task in the reply.
    pub(super) fn on<T>(
        &mut self,
        id: TaskId,
        change: impl FnOnce(&mut Editor) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        if !self.reply.tasks.contains(&id) {
            self.reply.tasks.push(id);
        }
        self.edit(id, change).unwrap_or_else(|| Err(Refusal::no_task(id)))
    }

    fn on_each(
        &mut self,
        wanted: impl Fn(&Task) -> bool,
        change: impl Fn(&mut Editor) -> Done,
    ) -> Done {
        let tasks = self.world.tasks.values();
        let ids: Vec<TaskId> = tasks.filter(|task| wanted(task)).map(|task| task.id).collect();
        self.reply.tasks.extend(&ids);
        ids.into_iter().try_for_each(|id| self.edit(id, &change).unwrap_or(Ok(())))
    }

    fn retry(&mut self, id: TaskId, fresh: bool, environment: Token) -> Done {
        let ask = self.on(id, |editor| editor.retry(fresh, environment))?;
        ask.map_or(Ok(()), |ask| self.answer(ask, Choice::Retry.as_str(), None, Vec::new()))
    }
}

impl Editor<'_> {
    pub(super) fn must_be_open(&self) -> Done {
        let id = self.task.id;
        match self.task.course {
            Course::Done => Err(Refusal::conflict(
                format!("task {id} is done"),
                format!("add a follow-up with `inspan add PROMPT --after {id}`"),
            )),
            Course::Cancelled => Err(Refusal::conflict(
                format!("task {id} is cancelled"),
                format!("reopen it with `inspan retry {id}`, or `inspan add` a follow-up"),
            )),
            Course::Active | Course::Paused { .. } => Ok(()),
        }
    }

    pub(super) fn must_not_be_landing(&self) -> Done {
        if self.task.is_landing() { Err(self.too_late()) } else { Ok(()) }
    }

    pub(super) fn too_late(&self) -> Refusal {
        let id = self.task.id;
        Refusal::conflict(
            format!("it is too late: task {id} is already landing"),
            format!("once it is done, `inspan revert {id}` undoes it"),
        )
    }

    fn send(&mut self, text: &str) -> Result<MessageId, Refusal> {
        limits::check_text("message", text)?;
        self.must_take_mail(Purpose::Person)?;
        Ok(self.post_from_person(text))
    }

    /// Each kind has a limit of its own, so that agents cannot crowd a person out.
    pub(super) fn must_take_mail(&self, kind: Purpose) -> Done {
        self.must_be_open()?;
        self.must_not_be_landing()?;
        if self.task.mail.iter().filter(|it| it.purpose == kind).count() >= limits::PENDING_MESSAGES
        {
            return Err(Refusal::bad_input(
                format!("task {} already holds the limit of 100 messages", self.task.id),
                "let the agent finish its turn, and send it again",
            ));
        }
        Ok(())
    }

    fn pause(&mut self) -> Done {
        self.must_be_open()?;
        self.must_not_be_landing()?;
        if self.task.course == Course::Active {
            self.task.course = Course::Paused { reason: "It was paused.".to_owned() };
            self.stop_run(Cut::Paused);
        }
        Ok(())
    }

    fn hold_after_restore(&mut self) {
        self.stop_run(Cut::Paused);
        if let Activity::Job { job, .. } = self.task.activity.clone() {
            self.task.activity = Activity::Idle;
            self.leave_unfinished(job);
        }
        self.abandon_batch();
        let reason = "The database was restored from a backup.".to_owned();
        match self.task.is_final() {
            true => self.stuck(reason, None),
            false => {
                (self.task.course, self.task.evidence.outdated) = (Course::Paused { reason }, true)
            }
        }
    }

    fn resume(&mut self) -> Done {
        self.must_be_open()?;
        if std::mem::take(&mut self.task.in_hand) {
            self.stop_run(Cut::Stopped);
        }
        (self.task.course, self.task.newcomer.is_dormant) = (Course::Active, false);
        self.task.evidence.compared = false;
        Ok(())
    }

    pub(super) fn cancel(&mut self) -> Done {
        if self.task.course == Course::Cancelled {
            return Ok(());
        }
        self.must_be_open()?;
        if let Some(queued) =
            self.task.pulls().find(|pull| pull.is_queued() && self.task.asks.is_empty())
        {
            let message = format!("it is too late: {} is in the forge's merge queue", queued.url);
            return Err(Refusal::conflict(message, "take it out there, or close it"));
        }
        // A landing that is stuck can be given up; one that is going well cannot.
        let committed = self.task.is_landing() || self.task.has_landed();
        let is_carried = matches!(self.task.seat, Seat::CarriedBy(_));
        if is_carried
            || committed && self.task.course == Course::Active && self.task.asks.is_empty()
        {
            return Err(self.too_late());
        }
        self.give_up();
        Ok(())
    }

    pub(super) fn give_up(&mut self) {
        (self.task.course, self.task.in_hand) = (Course::Cancelled, false);
        self.task.delay = None;
        // Or else, once reopened, it would go on with work that was waiting for an answer.
        if self.task.asks_about(&Cause::Enquiry) {
            self.post(Purpose::Prod, letters::UNANSWERED);
        }
        self.withdraw(|_| true);
        self.stop_run(Cut::Cancelled);
        self.cancel_dependants();
        self.abandon_batch();
        if let Activity::Job { job, abort, .. } = &mut self.task.activity {
            *abort = job.can_be_aborted();
        }
        // Setting up goes on for a finished task only after `restore`.
        if let Some(workspace) = &mut self.task.workspace
            && matches!(workspace.phase, Phase::SettingUp(_))
        {
            workspace.halted = Some("It was cancelled before its setup had finished.".to_owned());
        }
    }

    pub(super) fn reopen_if_cancelled(&mut self) {
        if self.task.course == Course::Cancelled {
            self.reopen();
        }
    }

    /// Makes it active from any course, with its tries granted anew.
    pub(super) fn reopen(&mut self) {
        if self.task.course == Course::Cancelled {
            self.task.outside.closed_pull = None;
            self.reopen_dependants();
            self.rejoin_parent();
        }
        (self.task.course, self.task.newcomer.is_dormant) = (Course::Active, false);
        self.task.delay = None;
        self.task.evidence.compared = false;
        self.grant_more_tries();
        match self.task.phase() {
            Some(Phase::TearingDown(_) | Phase::Saving) => self.set_phase(Phase::SettingUp(0)),
            Some(phase) => self.set_phase(phase),
            None => {}
        }
    }

    /// Returns the ask, if any, that is thereby answered with `retry`.
    fn retry(&mut self, fresh: bool, environment: Token) -> Result<Option<AskId>, Refusal> {
        let id = self.task.id;
        if self.task.course != Course::Cancelled {
            self.must_be_open()?;
        }
        self.must_have_parent()?;
        let mut asks = self.task.asks.iter();
        let ask = asks.find(|ask| ask.cause.choices().contains(&Choice::Retry)).map(|ask| ask.id);
        let is_limited = self.world.limit_of(self.task.agent(), self.now).is_some();
        let is_blocked = !self.task.order.blockers.is_empty() && self.task.course == Course::Active;
        let held = self.task.course != Course::Active
            || self.task.delay.is_some()
            || self.task.run().is_some_and(|run| run.hitch.is_some())
            || is_limited
            || is_blocked;
        if ask.is_none() && !held && !fresh {
            return Err(Refusal::conflict(
                format!("task {id} has nothing to retry: its state is {}", self.task.status.state),
                format!("`inspan show {id}` says what it waits for"),
            ));
        }
        if is_limited {
            Arc::make_mut(&mut self.world.ledger).limits.remove(self.task.agent());
        }
        if is_blocked && ask.is_none() {
            Arc::make_mut(&mut self.task.order).blockers.clear();
        }
        self.task.environment = environment;
        self.reopen();
        if fresh
            && !matches!(self.task.conversation.opening, Opening::Prompt | Opening::Assignment)
            && !self.task.is_forking()
        {
            self.must_not_be_landing()?;
            self.task.conversation.opening = Opening::Brief;
            self.withdraw(|cause| cause.kind() == AskKind::Approval);
            self.stop_run(Cut::Stopped);
        }
        Ok(ask)
    }

    fn recheck(&mut self) -> Done {
        self.must_be_open()?;
        self.must_not_be_landing()?;
        let id = self.task.id;
        if !self.task.workspace.as_ref().is_some_and(|workspace| workspace.exists()) {
            return Err(Refusal::conflict(
                format!("task {id} has no workspace to check yet"),
                format!("`inspan show {id}` says what it waits for"),
            ));
        }
        if self.task.activity != Activity::Idle || self.task.is_forking() {
            return Err(Refusal::conflict(
                format!("task {id} is at work"),
                format!("`inspan wait {id}` or `inspan pause {id}` first"),
            ));
        }
        // What inspan was about to tell the agent is out of date; what people said is not.
        let unopened = self.task.conversation.opening != Opening::Given
            || self.task.mail.iter().any(|message| message.purpose == Purpose::Opening);
        if unopened && self.task.author().is_some() {
            self.task.conversation.opening = Opening::BriefIfNeeded;
        }
        self.task
            .mail
            .retain(|message| matches!(message.purpose, Purpose::Person | Purpose::Relayed));
        self.task.conversation.cut = None;
        (self.task.evidence.checked, self.task.evidence.failed) = (None, None);
        self.task.evidence.uncommitted = true;
        self.task.evidence.ignores_stash = true;
        self.withdraw(Cause::is_about_the_work);
        self.reopen();
        self.go_back_to_work();
        Ok(())
    }
}
