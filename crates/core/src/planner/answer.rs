//! Answers to asks.

use std::sync::Arc;

use super::editor::Editor;
use super::{Draft, letters};
use crate::sandbox::UNCONFINED_CHECKS;
use crate::{
    Ask, AskId, AskKind, Cause, Choice, Cut, Grant, GrantKind, Happening, Health, Purpose, Refusal,
    RefusalKind, Remark, Run, TaskId, Verdict, limits, text,
};

/// Fewer digits than this could name another commit by chance.
const SHORTEST_COMMIT: usize = 7;

impl Draft {
    pub(super) fn answer(
        &mut self,
        id: AskId,
        choice: &str,
        note: Option<String>,
        comments: Vec<Remark>,
    ) -> Result<(), Refusal> {
        let mut tasks = self.world.tasks.values();
        let Some((task, ask)) = tasks
            .find_map(|task| Some((task.id, task.asks.iter().find(|ask| ask.id == id)?.clone())))
        else {
            let remedy =
                "`inspan inbox` lists the open ones, and `inspan events` how the others closed";
            return Err(if (1..=self.world.counters.ask).contains(&id.0) {
                Refusal::conflict(format!("ask {id} is already answered, or is moot"), remedy)
            } else {
                Refusal::new(RefusalKind::NotFound, format!("there is no ask {id}"), remedy)
            });
        };
        note.iter().try_for_each(|note| limits::check_text("note", note))?;
        self.on(task, |editor| editor.answer(&ask, choice, note, comments))?;
        if let Cause::DependencyCancelled(other) = ask.cause
            && choice.trim().eq_ignore_ascii_case(Choice::Retry.as_str())
        {
            self.edit(other, |it| it.reopen_if_cancelled());
        }
        Ok(())
    }

    /// Answers a task's approval, whichever ask that is.
    pub(super) fn judge(
        &mut self,
        id: TaskId,
        choice: Choice,
        commit: Option<String>,
        note: Option<String>,
        comments: Vec<Remark>,
    ) -> Result<(), Refusal> {
        let task = self.world.tasks.get(&id).ok_or_else(|| Refusal::no_task(id))?;
        let ask = task.asks.iter().find(|ask| ask.cause.kind() == AskKind::Approval);
        let ask = ask.ok_or_else(|| {
            Refusal::conflict(
                match task.asks.first() {
                    Some(ask) => format!(
                        "task {id} waits not for approval but for the {} ask {}",
                        ask.cause.kind(),
                        ask.id
                    ),
                    None => format!(
                        "task {id} does not wait for approval: its state is {}",
                        task.status.state
                    ),
                },
                format!("`inspan show {id}` says where it stands"),
            )
        })?;
        if let Some(commits) = commit {
            let heads = task.heads();
            for commit in commits.split(',').map(str::to_ascii_lowercase) {
                if commit.len() < SHORTEST_COMMIT || !commit.bytes().all(|b| b.is_ascii_hexdigit())
                {
                    return Err(Refusal::bad_input(
                        format!("`{commit}` is not a commit id"),
                        "give --commit at least 7 hexadecimal digits",
                    ));
                }
                if !heads.iter().any(|head| head.as_str().starts_with(&commit)) {
                    let seen = commit.get(..8).unwrap_or(&commit);
                    return Err(Refusal::conflict(
                        format!("task {id} is at {}, not at {seen}", text::commits(&heads)),
                        format!("read its changes again, on the board or with `inspan diff {id}`"),
                    ));
                }
            }
        }
        self.answer(ask.id, choice.as_str(), note, comments)
    }
}

impl Editor<'_> {
    fn answer(
        &mut self,
        ask: &Ask,
        given: &str,
        note: Option<String>,
        comments: Vec<Remark>,
    ) -> Result<(), Refusal> {
        let offered = ask.choices.iter().find(|choice| choice.eq_ignore_ascii_case(given.trim()));
        let word = offered.map_or(given, String::as_str);
        self.task.asks.retain(|open| open.id != ask.id);
        self.emit(Happening::AskClosed {
            ask: ask.id,
            choice: Some(text::head(word, limits::TITLE_CHARS)),
            note: note.as_deref().map(|note| text::head(note, limits::TITLE_CHARS)),
        });
        if ask.cause.takes_text() {
            limits::check_text("answer", word)?;
            let text = note.map_or_else(|| word.to_owned(), |note| format!("{word} ({note})"));
            match ask.cause.request() {
                Some(request) => self.tell_agent(request, Verdict::Reply { text }),
                None => {
                    self.must_take_mail(Purpose::Person)?;
                    self.post_from_person(&letters::answered(&ask.question, &text));
                }
            }
            return Ok(());
        }
        if ask.cause == Cause::Pick && offered.is_some_and(|it| it != Choice::Cancel.as_str()) {
            self.pick(word);
            self.pass_on(note);
            return Ok(());
        }
        let choice = offered.and_then(|word| word.parse().ok()).ok_or_else(|| {
            Refusal::bad_input(
                format!("`{}` is not a choice of ask {}", text::subject(given), ask.id),
                format!("choose one of: {}", ask.choices.join(", ")),
            )
        })?;
        match choice {
            Choice::Reject => self.rejected(note.as_deref(), comments),
            choice => self.choose(&ask.cause, choice, note),
        }
        Ok(())
    }

    fn choose(&mut self, cause: &Cause, choice: Choice, note: Option<String>) {
        self.task.evidence.compared = false;
        match (cause, choice) {
            (_, Choice::Cancel) => self.give_up(),
            (Cause::Screen { request }, Choice::Done) => self.tell_agent(request, Verdict::Allow),
            (Cause::Screen { request }, _) => {
                self.tell_agent(request, Verdict::Deny { note: None })
            }
            (Cause::MergedEarly, Choice::Done) => self.pulls_merged(),
            (_, Choice::Done) => self.finish(),
            (Cause::Permission { request, wish }, _) => {
                self.answer_permission(request.as_deref(), wish, choice, note)
            }
            (Cause::Blocked(blocks), _) => {
                self.answer_blocked(blocks, choice);
                self.pass_on(note);
            }
            (Cause::NoSandbox, _) => {
                let grants = self.task.order.repos.iter().map(|repo| Grant {
                    repo: repo.path.clone(),
                    kind: GrantKind::Unconfined,
                    text: UNCONFINED_CHECKS.to_owned(),
                });
                Arc::make_mut(&mut self.world.grants).extend(grants);
            }
            (Cause::Approval { heads }, _) => {
                self.task.evidence.approved = Some(heads.clone());
                self.resolve_findings();
                self.approved_as_imported();
            }
            (Cause::Proceed, _) => {
                let note = note.map(|note| format!(" They add: {note}")).unwrap_or_default();
                self.hand_on(Some(format!("A person has approved this. Go on with it.{note}")));
                self.advance();
            }
            (Cause::Escalated, _) => {
                self.task.evidence.approved = Some(self.task.heads());
                self.resolve_findings();
                self.pass_review();
            }
            (_, Choice::Overrule) => self.overrule(),
            (Cause::BaseFails, _) => {
                self.rule_on_base((choice == Choice::Repair).then_some(Health::Tolerated));
                self.pass_on(note);
            }
            (Cause::Trust, _) => {
                let needs: Vec<Grant> = self.world.untrusted(&self.task).cloned().collect();
                Arc::make_mut(&mut self.world.grants).extend(needs);
            }
            (Cause::DependencyCancelled(other), Choice::Start) => {
                let order = Arc::make_mut(&mut self.task.order);
                order.after.retain(|id| id != other);
                if order.stack_on.take_if(|id| id == other).is_some() {
                    self.follow(None);
                }
            }
            (_, Choice::Replace) => {
                self.leave_worker();
                self.pass_on(note);
            }
            (Cause::HostUnknown | Cause::WorkerUnknown, _) => {
                let now = self.now;
                if *cause == Cause::HostUnknown {
                    self.stop_run(Cut::Stopped);
                }
                if let Some(run) = self.run_mut() {
                    run.unknown_since = Some(now);
                }
            }
            _ => {
                match cause {
                    Cause::OverBudget => self.task.forgiven = self.task.spent(self.now),
                    Cause::OverDailyBudget => Arc::make_mut(&mut self.world.ledger).day = None,
                    Cause::OutOfLaps => _ = self.task.progress.laps.remove(&self.task.step),
                    Cause::NoAttemptPassed => self.reopen_dependants(),
                    Cause::StillRed => self.forget_failures(),
                    Cause::MergedEarly => drop(self.leave_pulls(|_| true)),
                    Cause::Unreachable => self.task.outside.trouble = None,
                    _ => self.grant_more_tries(),
                }
                if let Some(note) = note.filter(|_| !self.task.is_landing()) {
                    self.post_from_person(&note);
                } else if *cause == Cause::NothingChanged {
                    self.post(Purpose::Repair, letters::NOTHING_CHANGED);
                } else if *cause == Cause::Adrift {
                    self.remind();
                }
            }
        }
    }

    /// Gives the agent the note that came with an answer.
    fn pass_on(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.post_from_person(&note);
        }
    }

    pub(super) fn tell_agent(&mut self, request: &str, verdict: Verdict) {
        if let Some(turn) = self.run_mut().and_then(Run::turn_mut) {
            turn.answers.push((request.to_owned(), verdict));
        }
    }
}
