//! What one task does next, or why it does nothing.

use jiff::Timestamp;

use super::claims::Claims;
use crate::{
    Activity, Cause, Course, Cut, DelayCause, Job, Landing, Opening, Phase, Script, State, Status,
    StepKind, Task, Work, Workspace, World, text,
};

pub(super) enum Decision {
    Act(Action),
    Rest(Status),
}

pub(super) enum Action {
    Job(Job),
    RepeatUnfinished,
    Turn,
    Stop(Cut),
    MoveTo(String),
    Script(Work),
    Ask(Cause),
    Withdraw(Cause),
    Phase(Phase),
    BackToWork,
    NextStep,
    Lane(bool),
    Finish,
}

pub(super) fn decide(task: &Task, world: &World, claims: &Claims, now: Timestamp) -> Decision {
    let view = View { task, world, claims, now };
    if let Some(cause) = view.moot_ask() {
        return Decision::Act(Action::Withdraw(cause));
    }
    if task.activity != Activity::Idle {
        return view.while_busy();
    }
    if task.evidence.outdated {
        return Decision::Act(Action::Job(Job::Recall));
    }
    // Nothing may hold a task that has landed, or it could be given more to do.
    if task.current_step().is_none() && !task.is_final() {
        return Decision::Act(Action::Finish);
    }
    if let Some(status) = view.held() {
        let gives_way = task.has_lane && (task.is_final() || !task.is_landing());
        return match view.upkeep().filter(|_| task.is_final() && !world.draining) {
            _ if gives_way => Decision::Act(Action::Lane(false)),
            Some(action) => Decision::Act(action),
            None => Decision::Rest(status),
        };
    }
    view.next()
}

struct View<'a> {
    task: &'a Task,
    world: &'a World,
    claims: &'a Claims,
    now: Timestamp,
}

impl View<'_> {
    /// An ask that something outside this task has answered.
    fn moot_ask(&self) -> Option<Cause> {
        let moot = |cause: &&Cause| match cause {
            Cause::Trust => self.world.untrusted(self.task).next().is_none(),
            Cause::OverBudget => !self.is_over_budget(),
            Cause::OverDailyBudget => !self.is_over_daily_budget(),
            Cause::DependencyCancelled(other) => {
                let course = self.world.tasks.get(other).map(|other| &other.course);
                !self.task.order.after.contains(other) || course != Some(&Course::Cancelled)
            }
            _ => false,
        };
        self.task.asks.iter().map(|ask| &ask.cause).find(moot).cloned()
    }

    fn is_over_budget(&self) -> bool {
        self.task.budget_left(self.now).is_used_up()
    }

    fn is_over_daily_budget(&self) -> bool {
        self.world.left_today(self.now) == Some(0)
    }

    fn while_busy(&self) -> Decision {
        let task = self.task;
        let turn = task
            .run()
            .filter(|run| run.stop.is_none() && run.turn.is_none())
            .and_then(|run| run.turn());
        if turn.is_some_and(|turn| !turn.by_person)
            && (self.is_over_budget() || self.is_over_daily_budget())
        {
            return Decision::Act(Action::Stop(Cut::Budget));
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

    fn by_course_or_ask(&self) -> Option<Status> {
        let id = self.task.id;
        let (state, reason, remedy) = match (&self.task.course, self.task.asks.first()) {
            (Course::Done, _) => {
                return Some(Status { state: State::Done, reason: None, remedy: None });
            }
            (Course::Cancelled, _) => {
                (State::Cancelled, "It was cancelled.".to_owned(), format!("inspan retry {id}"))
            }
            (Course::Paused { reason }, _) => {
                (State::Paused, reason.clone(), format!("inspan resume {id}"))
            }
            (Course::Active, ask) => (State::NeedsYou, ask?.question.clone(), ask?.remedy(id)),
        };
        Some(Status { state, reason: Some(reason), remedy: Some(remedy) })
    }

    /// Why an idle task may not go on at all.
    fn held(&self) -> Option<Status> {
        self.by_course_or_ask().or_else(|| {
            if self.world.draining {
                let reason = "The daemon was stopped.";
                return Some(self.waiting(reason, Some("inspan daemon start".to_owned())));
            }
            let delay = self.task.delay.as_ref().filter(|delay| delay.until > self.now)?;
            Some(self.waiting(&delay.reason, self.delay_remedy()))
        })
    }

    fn delay_remedy(&self) -> Option<String> {
        let skippable = self.task.delay.as_ref()?.cause != DelayCause::BaseBusy;
        skippable.then(|| format!("inspan retry {}", self.task.id))
    }

    /// The next step in cleaning, restoring or setting up a workspace.
    fn upkeep(&self) -> Option<Action> {
        let workspace = self.task.workspace.as_ref().filter(|w| w.in_transit())?;
        let settings = &self.task.settings;
        // An active task has asked by now; a finished one cannot, and goes without.
        let trusted = self.world.untrusted(self.task).next().is_none();
        let script =
            |scripts: &[Script], done: usize| scripts.get(done).filter(|_| trusted).cloned();
        Some(match workspace.phase {
            Phase::Making if self.task.is_final() => Action::Phase(Phase::Removing),
            Phase::Making => Action::Job(Job::Make),
            Phase::SettingUp(done) => match script(&settings.setup, done) {
                Some(script) => Action::Script(Work::Setup(script)),
                None => Action::Phase(Phase::Ready),
            },
            Phase::TearingDown(done) => match script(&settings.teardown, done) {
                Some(script) => Action::Script(Work::Teardown(script)),
                None => Action::Phase(Phase::Saving),
            },
            Phase::Saving => Action::Job(Job::Save),
            Phase::Removing => Action::Job(Job::Remove),
            Phase::Restoring => Action::Job(Job::Restore),
            Phase::Ready | Phase::Removed => return None,
        })
    }

    fn next(&self) -> Decision {
        let task = self.task;
        if self.world.untrusted(task).next().is_some() && !task.is_landing() {
            return Decision::Act(Action::Ask(Cause::Trust));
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
        let step = &task.flow.steps[task.step];
        if step.kind != StepKind::Land && task.has_lane {
            return Decision::Act(Action::Lane(false));
        }
        match step.kind {
            StepKind::Work => self.work(),
            _ if task.in_hand || task.wants_turn() || task.evidence.uncommitted => {
                Decision::Act(Action::BackToWork)
            }
            StepKind::Check => self.check().unwrap_or(Decision::Act(Action::NextStep)),
            StepKind::Approve if task.is_approved() => Decision::Act(Action::NextStep),
            StepKind::Approve => {
                Decision::Act(Action::Ask(Cause::Approval { heads: task.heads() }))
            }
            StepKind::Land if task.settings.land == Landing::None => {
                Decision::Act(Action::NextStep)
            }
            StepKind::Land => self
                .lane()
                .or_else(|| self.check())
                .unwrap_or(Decision::Act(Action::Job(Job::Stage))),
        }
    }

    fn start(&self) -> Decision {
        for id in &self.task.order.after {
            match self.world.tasks.get(id).map(|other| &other.course) {
                Some(Course::Done) => {}
                Some(Course::Cancelled) => {
                    return Decision::Act(Action::Ask(Cause::DependencyCancelled(*id)));
                }
                _ => {
                    let reason = format!("It starts once task {id} is done.");
                    return Decision::Rest(
                        self.waiting(&reason, Some(format!("inspan show {id}"))),
                    );
                }
            }
        }
        self.slot().unwrap_or_else(|| {
            let taken_ports = self.claims.ports.iter().copied().collect();
            Decision::Act(Action::Job(Job::Resolve { taken_ports }))
        })
    }

    fn prepare(&self, workspace: &Workspace) -> Option<Decision> {
        if workspace.phase == Phase::Removed {
            return Some(Decision::Act(Action::Phase(Phase::Restoring)));
        }
        let action = self.upkeep()?;
        let takes_slot = matches!(action, Action::Job(Job::Make) | Action::Script(Work::Setup(_)));
        Some(takes_slot.then(|| self.slot()).flatten().unwrap_or(Decision::Act(action)))
    }

    fn work(&self) -> Decision {
        let task = self.task;
        if task.in_hand {
            return Decision::Act(Action::Turn);
        }
        if !task.wants_turn() {
            let uncommitted = task.evidence.uncommitted;
            return Decision::Act(if uncommitted {
                Action::Job(Job::Commit)
            } else {
                Action::NextStep
            });
        }
        if matches!(task.conversation.opening, Opening::Brief | Opening::BriefIfNeeded) {
            return Decision::Act(Action::Job(Job::Summarise));
        }
        self.slot().unwrap_or(Decision::Act(Action::Turn))
    }

    /// `None` once the heads, brought up to their bases, have passed every check.
    fn check(&self) -> Option<Decision> {
        if !self.task.evidence.compared {
            return Some(Decision::Act(Action::Job(Job::Compare)));
        }
        let check = self.task.next_check()?;
        let slots = self.world.policy.check_slots;
        Some(if self.claims.checks < slots {
            Decision::Act(Action::Script(Work::Check(check.clone())))
        } else {
            self.wait(&format!("It waits for a check slot (check_slots = {slots})."))
        })
    }

    /// `None` if an agent may start for this task.
    fn slot(&self) -> Option<Decision> {
        let (policy, agent) = (&self.world.policy, &self.task.settings.agent);
        if self.task.in_hand {
            return None;
        }
        if let Some(decision) = self.budget().or_else(|| self.limit()) {
            return Some(decision);
        }
        let own_slots = policy.agents.get(agent).and_then(|agent| agent.slots);
        if let Some(slots) = own_slots.filter(|slots| self.claims.agents.get(agent) >= Some(slots))
        {
            return Some(
                self.wait(&format!("It waits for a slot (the agent {agent} has {slots}).")),
            );
        }
        if let Some(other) = self.claims.agent_held_by(agent) {
            let reason = format!("The agent {agent} cannot work for now; task {other} says why.");
            return Some(Decision::Rest(
                self.waiting(&reason, Some(format!("inspan show {other}"))),
            ));
        }
        if self.claims.slots >= policy.slots {
            return Some(self.wait(&format!("It waits for a slot (slots = {}).", policy.slots)));
        }
        (self.claims.live >= policy.max_live).then(|| {
            let agents = text::count(policy.max_live, "agent");
            let reason =
                format!("It waits for a slot: max_live is {agents}, and some wait for you.");
            Decision::Rest(self.waiting(&reason, Some("inspan inbox".to_owned())))
        })
    }

    /// `None` if there is money for another turn.
    fn budget(&self) -> Option<Decision> {
        if self.is_over_budget() {
            return Some(Decision::Act(Action::Ask(Cause::OverBudget)));
        }
        self.is_over_daily_budget().then(|| match self.claims.daily_ask {
            // The ask is for a task that is being stopped.
            None if self.claims.live > 0 => self.wait("The daily budget is used up."),
            None => Decision::Act(Action::Ask(Cause::OverDailyBudget)),
            Some(other) => {
                let reason = format!("The daily budget is used up; task {other} asks about it.");
                Decision::Rest(self.waiting(&reason, Some("inspan inbox".to_owned())))
            }
        })
    }

    /// `None` unless its agent is at a usage limit.
    fn limit(&self) -> Option<Decision> {
        let (policy, settings) = (&self.world.policy, &self.task.settings);
        let until = self.world.limit_of(&settings.agent, self.now)?;
        let next = |agent: &&String| policy.agents.get(*agent)?.fallback.as_ref();
        // Fallbacks may form a ring.
        let mut fallbacks =
            std::iter::successors(Some(&settings.agent), next).take(policy.agents.len());
        let is_fit = |agent: &&String| {
            self.world.limit_of(agent, self.now).is_none()
                && policy.mode_for(agent, settings.mode).is_some()
                && policy.agents[*agent].can_be_held_to(settings.budget)
        };
        Some(fallbacks.find(is_fit).cloned().map(Action::MoveTo).map_or_else(
            || {
                let time = policy.time_zone.to_datetime(until).strftime("%F %H:%M");
                let reason = format!(
                    "The agent {} met a usage limit; it tries again at {time}.",
                    settings.agent
                );
                Decision::Rest(
                    self.waiting(&reason, Some(format!("inspan retry {}", self.task.id))),
                )
            },
            Decision::Act,
        ))
    }

    /// `None` if it is this task's turn to land.
    fn lane(&self) -> Option<Decision> {
        (!self.task.has_lane).then(|| match self.claims.lane_holder(self.task) {
            Some(_) => {
                self.wait(&format!("It waits for its turn to land on {}.", self.task.bases()))
            }
            None => Decision::Act(Action::Lane(true)),
        })
    }

    fn wait(&self, reason: &str) -> Decision {
        Decision::Rest(self.waiting(reason, None))
    }

    fn waiting(&self, reason: &str, remedy: Option<String>) -> Status {
        let state = if self.task.workspace.is_some() { State::Waiting } else { State::Queued };
        Status { state, reason: Some(reason.to_owned()), remedy }
    }
}
