//! What one task does next, or why it does nothing.

use jiff::Timestamp;

use super::claims::Claims;
use crate::sandbox::{Switch, UNCONFINED_CHECKS};
use crate::{
    Activity, Ask, AskId, Cause, CommitId, Course, Cut, DelayCause, GrantKind, Job, Landing, Phase,
    Seat, Setup, State, Status, StepKind, Task, TaskId, Work, World,
};

pub(super) enum Decision {
    Act(Action),
    Rest(Status),
}

pub(super) enum Action {
    Job(Job),
    RepeatUnfinished,
    Turn,
    Consult,
    Stop(Cut),
    /// Another agent takes over, at a usage limit.
    MoveTo(String),
    Script(Work),
    Ask(Cause),
    Withdraw(Cause),
    AllowByRule(AskId),
    /// Stop an agent that waits for a person.
    StopAndKeepAsks,
    /// Ask about what the sandbox refused a check that failed.
    AskAboutBlocks,
    Phase(Phase),
    Setup(Setup),
    EndSetup,
    BackToWork,
    NextStep,
    /// Take its turn to land, or give that up.
    Lane(bool),
    /// Stand on these commits of the task below, or else on its bases.
    Follow(Option<Vec<CommitId>>),
    Pick(TaskId),
    /// Send a failed check to the agent.
    Repair,
    TryBase,
    Visit,
    DropTrial,
    HearOfEnd(TaskId),
    /// The time that its agent gave has come.
    Rouse,
    Remind,
    /// Pause an imported task that would start an agent.
    Doze,
    LeaveWorker,
    /// Send the failures and comments of one repository's pull request to the agent.
    Forward(usize),
    /// Bring that up to its base.
    Update(usize),
    Merged,
    Closed,
    Finish,
}

pub(super) fn decide(task: &Task, world: &World, claims: &Claims, now: Timestamp) -> Decision {
    let view = View { task, world, claims, now };
    if let Some(cause) = view.moot_ask() {
        return Decision::Act(Action::Withdraw(cause));
    }
    if let Some(ask) = view.covered_ask() {
        return Decision::Act(Action::AllowByRule(ask));
    }
    if let Some(child) = view.ended_child() {
        return Decision::Act(Action::HearOfEnd(child));
    }
    if task.activity != Activity::Idle {
        return view.while_busy();
    }
    match view.lent_to_child().map_or_else(|| view.while_idle(), Decision::Rest) {
        Decision::Rest(status) => Decision::Rest(view.by_course_or_ask().unwrap_or(status)),
        action => action,
    }
}

pub(super) struct View<'a> {
    pub(super) task: &'a Task,
    pub(super) world: &'a World,
    pub(super) claims: &'a Claims,
    pub(super) now: Timestamp,
}

impl View<'_> {
    /// An ask that something outside this task has answered.
    fn moot_ask(&self) -> Option<Cause> {
        let moot = |cause: &&Cause| match cause {
            Cause::Trust => self.world.untrusted(self.task).next().is_none(),
            Cause::NoSandbox => {
                self.task.settings.sandbox != Switch::Auto
                    || self.world.has_grant(self.task, GrantKind::Unconfined, UNCONFINED_CHECKS)
            }
            Cause::StillRed => !self.task.open_pulls().any(|(_, pull)| pull.is_still_red()),
            Cause::OutOfPullRounds => !self.task.open_pulls().any(|(_, pull)| pull.has_feedback()),
            Cause::Unreachable => self.task.outside.trouble.is_none(),
            Cause::NoRepo => !self.task.order.repos.is_empty(),
            Cause::NoProfile => !self.lacks_profile(),
            Cause::OverBudget => !self.is_over_budget(),
            Cause::OverDailyBudget => !self.is_over_daily_budget(),
            Cause::DependencyCancelled(other) => {
                let is_lost = self.world.tasks.get(other).is_some_and(|it| self.is_lost(it));
                !is_lost || self.task.order.awaited().all(|id| id != *other)
            }
            Cause::NoAttemptPassed => {
                let mut attempts = self.task.progress.attempts.iter();
                attempts.any(|id| {
                    self.world.tasks.get(id).is_some_and(|it| it.course != Course::Cancelled)
                })
            }
            _ => false,
        };
        self.task.asks.iter().map(|ask| &ask.cause).find(moot).cloned()
    }

    fn while_idle(&self) -> Decision {
        let task = self.task;
        if task.evidence.outdated {
            return Decision::Act(Action::Job(Job::Recall));
        }
        // Nothing may hold a task that has landed, or it could be given more to do.
        if task.current_step().is_none() && !task.is_final() {
            return Decision::Act(Action::Finish);
        }
        if let Some(action) = self.end_of_pulls() {
            return Decision::Act(action);
        }
        if let Some(footing) = self.new_footing() {
            return Decision::Act(Action::Follow(footing));
        }
        if let Some(status) = self.held() {
            let gives_way = task.has_lane && (task.is_final() || !task.is_landing());
            return match self.upkeep().filter(|_| task.is_final() && !self.world.draining) {
                _ if gives_way => Decision::Act(Action::Lane(false)),
                Some(action) => Decision::Act(action),
                None => Decision::Rest(status),
            };
        }
        self.next()
    }

    fn while_busy(&self) -> Decision {
        let task = self.task;
        let turn = task
            .run()
            .filter(|run| run.stop.is_none() && run.turn_end.is_none())
            .and_then(|run| run.turn());
        if turn.is_some_and(|turn| !turn.by_person) {
            if self.is_out_of_money() {
                return Decision::Act(Action::Stop(Cut::Budget));
            }
            if self.held_by_parent().is_some() {
                return Decision::Act(Action::Stop(Cut::Paused));
            }
            if let Some(decision) = self.makes_room() {
                return decision;
            }
        }
        if let Some(decision) = self.forsakes_worker().or_else(|| self.hitch()) {
            return decision;
        }
        if let Some(status) = self.by_course_or_ask() {
            return Decision::Rest(status);
        }
        if let Some(deadline) = self.world.patience_ends(task) {
            if deadline <= self.now {
                return Decision::Act(Action::Ask(Cause::HostUnknown));
            }
            return self.wait("Its run's host cannot be reached, and is not known to be dead.");
        }
        if task.in_hand && turn.is_some_and(|turn| turn.by_person) {
            let reason =
                Some("You have its conversation; it goes on when you leave the agent.".to_owned());
            let remedy = Some(format!("inspan attach {0}, or inspan resume {0}", task.id));
            return Decision::Rest(Status { state: State::Paused, reason, remedy });
        }
        match &task.delay {
            Some(delay) => self.wait(&delay.reason),
            None => Decision::Rest(Status { state: State::Running, reason: None, remedy: None }),
        }
    }

    /// `None` if it is active and has no ask open.
    pub(super) fn by_course_or_ask(&self) -> Option<Status> {
        let id = self.task.id;
        // No other answer reaches a lost worker, and a question that holds nothing up can wait.
        let rank = |ask: &&Ask| (ask.cause != Cause::WorkerUnknown, !ask.cause.holds_task());
        let ask = self.task.asks.iter().min_by_key(rank);
        let (state, reason, remedy) = match &self.task.course {
            Course::Done => {
                return Some(Status { state: State::Done, reason: None, remedy: None });
            }
            Course::Cancelled => {
                let closed = self.task.outside.closed_pull.as_ref();
                let why = closed.map_or("It was cancelled.".to_owned(), |url| {
                    format!("{url} was closed unmerged.")
                });
                (State::Cancelled, why, format!("inspan retry {id}"))
            }
            Course::Paused { reason } if self.task.order.repos.is_empty() => (
                State::Paused,
                format!("{reason} It needs a repository."),
                format!("inspan edit {id} --repo PATH"),
            ),
            Course::Paused { reason } => {
                (State::Paused, reason.clone(), format!("inspan resume {id}"))
            }
            Course::Active => (State::NeedsYou, ask?.question.clone(), ask?.remedy(id)),
        };
        Some(Status { state, reason: Some(reason), remedy: Some(remedy) })
    }

    /// Why an idle task may not go on at all.
    fn held(&self) -> Option<Status> {
        let task = self.task;
        if task.course != Course::Active || task.asks.iter().any(|ask| ask.cause.holds_task()) {
            return self.by_course_or_ask();
        }
        if let Some(status) = self.held_by_parent() {
            return Some(status);
        }
        if let Seat::CarriedBy(driver) = task.seat {
            let reason = format!("It is landing, in a batch with task {driver}.");
            return Some(self.waiting(&reason, Some(format!("inspan show {driver}"))));
        }
        if self.world.draining {
            let reason = "The daemon was stopped.";
            return Some(self.waiting(reason, Some("inspan daemon start".to_owned())));
        }
        let delay = task.delay.as_ref().filter(|delay| delay.until > self.now)?;
        let remedy =
            (delay.cause != DelayCause::BaseBusy).then(|| format!("inspan retry {}", task.id));
        Some(self.waiting(&delay.reason, remedy))
    }

    fn next(&self) -> Decision {
        let task = self.task;
        if self.world.untrusted(task).next().is_some() && !task.is_landing() {
            return Decision::Act(Action::Ask(Cause::Trust));
        }
        if let Some(decision) = self.lost_footing().filter(|_| !task.is_landing()) {
            return decision;
        }
        let Some(workspace) = &task.workspace else { return self.start() };
        if let Some(decision) = self.prepare(workspace) {
            return decision;
        }
        if task.is_landing() {
            return self.lane().unwrap_or(Decision::Act(Action::RepeatUnfinished));
        }
        if task.unfinished.is_some() {
            return Decision::Act(Action::RepeatUnfinished);
        }
        let kind = &task.flow.steps[task.step].kind;
        let is_in_line = *kind == StepKind::Land
            && task.is_approved()
            && task.evidence.failed.is_none()
            && task.footing.is_none();
        if task.has_lane && !is_in_line {
            return Decision::Act(Action::Lane(false));
        }
        match &task.evidence.failed {
            Some(failure)
                if !task.has_news() && task.open_blocks(&failure.blocks).next().is_some() =>
            {
                Decision::Act(Action::AskAboutBlocks)
            }
            Some(failure) => self.triage(failure),
            None => self.step(kind),
        }
    }

    fn step(&self, kind: &StepKind) -> Decision {
        let task = self.task;
        let or = |decision: Option<Decision>, action| decision.unwrap_or(Decision::Act(action));
        let approval = || Action::Ask(Cause::Approval { heads: task.heads() });
        match kind {
            StepKind::Fork { judge, .. } if task.is_forking() => self.fork(judge.is_some()),
            StepKind::Work { .. } | StepKind::Fork { .. } => self.work(),
            _ if task.is_sent_back() => Decision::Act(Action::BackToWork),
            _ if task.evidence.uncommitted => Decision::Act(Action::Job(Job::Commit)),
            StepKind::Check { .. } => or(self.check(), Action::NextStep),
            StepKind::Review { .. } if task.is_reviewed() => Decision::Act(Action::NextStep),
            StepKind::Review { .. } | StepKind::Choose { .. } => self.consult(),
            StepKind::Approve if !task.flow.is_complete_at(task.step) => {
                Decision::Act(Action::Ask(Cause::Proceed))
            }
            // What it stands on may have changed since its check.
            StepKind::Approve => or(
                task.footing.as_ref().and_then(|_| self.check()),
                if task.is_approved() { Action::NextStep } else { approval() },
            ),
            // No flow lands what nobody has approved, or waived the approval of.
            StepKind::Land if !task.is_approved() && task.settings.land != Landing::None => {
                or(self.check(), approval())
            }
            StepKind::Land => self.land(),
        }
    }

    fn start(&self) -> Decision {
        if let Some(time) = self.task.order.not_before.filter(|time| *time > self.now) {
            let time = self.world.policy.time_zone.to_datetime(time);
            let reason = format!("It starts at {}.", time.strftime("%F %H:%M:%S"));
            let remedy = format!("inspan edit {} --at now", self.task.id);
            return self.wait_with(&reason, remedy);
        }
        if let Some(blocker) = self.task.order.blockers.first() {
            let reason = format!("It starts once the issue {} is closed.", blocker.url);
            let remedy = format!("inspan retry {} starts it anyway", self.task.id);
            return match self.task.outside.trouble.as_ref().is_some_and(|it| it.needs_person) {
                true => Decision::Act(Action::Ask(Cause::Unreachable)),
                false => self.wait_with(&reason, remedy),
            };
        }
        for id in &self.task.order.after {
            match self.world.tasks.get(id) {
                Some(other) if self.is_lost(other) => {
                    return Decision::Act(Action::Ask(Cause::DependencyCancelled(*id)));
                }
                Some(other) if other.course == Course::Done => {}
                _ => return self.wait_for(*id, &format!("It starts once task {id} is done.")),
            }
        }
        self.awaits_commit()
            .or_else(|| self.awaits_footing())
            .or_else(|| self.awaits_install())
            .or_else(|| self.slot())
            .unwrap_or_else(|| {
                let taken_ports = self.claims.ports.iter().copied().collect();
                Decision::Act(Action::Job(Job::Resolve { taken_ports }))
            })
    }

    pub(super) fn wait(&self, reason: &str) -> Decision {
        Decision::Rest(self.waiting(reason, None))
    }

    /// For a reason that lies with another task.
    pub(super) fn wait_for(&self, other: TaskId, reason: &str) -> Decision {
        self.wait_with(reason, format!("inspan show {other}"))
    }

    pub(super) fn wait_with(&self, reason: &str, remedy: impl Into<String>) -> Decision {
        Decision::Rest(self.waiting(reason, Some(remedy.into())))
    }

    pub(super) fn waiting(&self, reason: &str, remedy: Option<String>) -> Status {
        let state = if self.task.workspace.is_some() { State::Waiting } else { State::Queued };
        Status { state, reason: Some(reason.to_owned()), remedy }
    }
}
