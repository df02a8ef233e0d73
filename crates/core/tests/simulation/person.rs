//! What people do.

use std::sync::Arc;
use std::time::Duration;

use inspan_core::agent::*;
use inspan_core::ask::*;
use inspan_core::budget::*;
use inspan_core::flow::*;
use inspan_core::forge::*;
use inspan_core::goal::*;
use inspan_core::landing::*;
use inspan_core::permission_grant::*;
use inspan_core::planner_input::*;
use inspan_core::schedule::*;
use inspan_core::spec::*;
use inspan_core::workspace_script::*;
use inspan_core::*;

use crate::{REPOS, Sim};

impl Sim {
    pub(crate) fn add_task(&mut self) {
        let new = self.new_task();
        self.feed(PlannerInput::Command(Command::Add(Box::new(new))));
    }

    /// Adds a schedule that comes after some task, or fires the one that there is.
    pub(crate) fn use_a_schedule(&mut self) {
        let NewTask { spec, settings, flow, token, environment, .. } = self.new_task();
        if let Some(schedule) = self.world.schedules.values().next() {
            let mut earlier = schedule.spec.after.iter().map(|id| &self.world.tasks[id]);
            let is_sound = earlier.all(|task| task.settings.land != LandMethod::None);
            let due_firing = schedule.next.map(|due| DueAndNextTimes { due, next: Some(self.now) });
            let attachments = Vec::new();
            let fire =
                ScheduleCommand::Fire { schedule: schedule.id, due_firing, token, attachments };
            let reply = self.feed(PlannerInput::Command(Command::Schedule(fire)));
            return assert!(reply.is_some() || !is_sound, "a firing was refused");
        }
        let mut schedule = Schedule {
            id: ScheduleId(0),
            rule: CronRule { cron: "* * * * *".into(), zone: None },
            token,
            environment,
            spec: TaskSpec { after: Vec::from_iter(self.some_task()), stack_on: None, ..spec },
            settings,
            flow,
            created_at: self.now,
            next: Some(self.now),
            task: None,
            last: None,
            filter: None,
            goal: None,
        };
        if !self.shares_queue && self.rng.bool() {
            let settings = GoalSettings {
                metric: Some("metric".into()),
                target: "0".parse().ok(),
                ..GoalSettings::default()
            };
            schedule.goal = Some(Goal::new("goal".into(), settings));
            schedule.spec.origin = TaskOrigin::Lead { answers_permissions: false };
            schedule.flow = Arc::new(Flow::for_lead(&[]));
            schedule.settings = self.some_settings(&schedule.flow);
        }
        self.feed(PlannerInput::Command(Command::Schedule(ScheduleCommand::Add(Box::new(
            schedule,
        )))));
    }

    fn new_task(&mut self) -> NewTask {
        let repos = [&REPOS[..1], &REPOS[..1], &REPOS[1..], &REPOS[..]]
            [self.rng.usize(..if self.shares_queue { 1 } else { 4 })];
        let source = |path: &&str| TaskRepo {
            path: path.into(),
            git_dir: path.into(),
            base: "main".into(),
            trunk: None,
            remote: None,
            push_remote: None,
            added_from: None,
        };
        let mut spec = TaskSpec {
            prompt: "prompt".into(),
            verify: Vec::from_iter((self.rng.u32(..8) == 0).then(|| "it works".to_owned())),
            repos: repos.iter().map(source).collect(),
            after: self.some_task().filter(|_| self.rng.u32(..4) == 0).into_iter().collect(),
            stack_on: self.some_task().filter(|_| self.rng.u32(..6) == 0),
            priority: self.rng.i32(0..3),
            ..TaskSpec::default()
        };
        let token = RandomId(self.machines.len().to_string());
        let paused = self.fault(6);
        let mut flow = self.some_flow();
        if !self.shares_queue && spec.stack_on.is_none() && self.rng.u32(..10) == 0 {
            spec.origin = TaskOrigin::Lead { answers_permissions: true };
            flow = Arc::new(Flow::for_lead(&[]));
        }
        let settings = self.some_settings(&flow);
        NewTask { spec, settings, flow, environment: token.clone(), token, paused }
    }

    pub(crate) fn some_task(&mut self) -> Option<TaskId> {
        self.rng.choice(self.machines.keys().copied())
    }

    pub(crate) fn some_settings(&mut self, flow: &Flow) -> TaskSettings {
        let is_detected = self.rng.bool();
        let mut scripts = |least: usize, most: usize| -> Vec<Script> {
            let script = |n: usize| Script {
                command: n.to_string(),
                repo: None,
                timeout: Duration::MAX,
                is_detected: false,
            };
            (0..self.rng.usize(least..=most)).map(script).collect()
        };
        let need = Grant { repo: REPOS[0].into(), kind: GrantKind::Check, text: "0".into() };
        TaskSettings {
            pool: None,
            checks: if self.shares_queue { scripts(1, 1) } else { scripts(0, 2) },
            setup: scripts(0, 1)
                .into_iter()
                .map(|script| Script { is_detected, ..script })
                .collect(),
            teardown: scripts(0, 1),
            agent: if self.rng.bool() { "claude" } else { "command" }.into(),
            reviewer: self.rng.bool().then(|| "claude".into()),
            review_rounds: self.rng.u32(..5),
            check_timeout: Duration::MAX,
            model: None,
            mode: if self.rng.bool() { Mode::Edit } else { Mode::Bypass },
            allow: Vec::new(),
            copy: Vec::new(),
            tests: Vec::new(),
            protects_tests: true,
            auto_land: !self.shares_queue && self.rng.bool(),
            land: if !flow.lands() || self.rng.u32(..8) == 0 {
                LandMethod::None
            } else if !self.shares_queue && self.rng.u32(..3) == 0 {
                LandMethod::Pr
            } else {
                LandMethod::Squash
            },
            pull: PullSettings {
                merge: self.rng.bool().then_some(MergeMethod::Squash),
                ci_rounds: 1,
                ..PullSettings::default()
            },
            branch_template: None,
            check_rounds: self.rng.u32(..3),
            crash_retries: self.rng.u32(..3),
            budget: Budget {
                micro_usd: self.fault(3).then_some(4),
                tokens: None,
                time: self.fault(5).then_some(Duration::from_secs(600)),
            },
            sandbox: Default::default(),
            needs: self.fault(4).then_some(need).into_iter().collect(),
            dev: None,
        }
    }

    /// Any command, whether or not it makes sense just now.
    pub(crate) fn send_any_command(&mut self) {
        let Some(task) = self.some_task() else { return };
        let environment = RandomId("later".into());
        let command = match self.rng.u32(..17) {
            0 => Command::Pause(task),
            1..3 => Command::Resume(task),
            3 => Command::Cancel(task),
            4..7 => Command::Retry { task, fresh: self.rng.u32(..4) == 0, environment },
            7..9 => Command::Send { task, text: "message".into() },
            9 if self.rng.bool() => {
                let turn = self.rng.choice([None, Some(1), Some(2)]).unwrap();
                Command::Rewind { task, turn, note: self.rng.bool().then(|| "note".into()) }
            }
            9 => Command::Recheck(task),
            10..12 => Command::Clean(task),
            12 => Command::Restore { task, environment },
            13 => Command::Drain,
            14 => Command::Revoke(self.world.grants.iter().cloned().collect()),
            15 => Command::Takeover(task),
            _ => {
                let Task { spec, flow, .. } = Task::clone(&self.world.tasks[&task]);
                Command::Edit {
                    task,
                    was: Arc::clone(&spec),
                    spec,
                    settings: Arc::new(self.some_settings(&flow)),
                    flow,
                }
            }
        };
        self.feed(PlannerInput::Command(command));
    }

    /// Once faults have stopped, the answer is always the choice that lets the task go on.
    pub(crate) fn answer_an_ask(&mut self) {
        let asks = self
            .world
            .tasks
            .loaded()
            .flat_map(|task| task.asks.iter().map(|ask| (task.id, ask.clone())));
        let mut asks: Vec<(TaskId, Ask)> = asks.collect();
        // When tasks share a queue, approvals are saved up and given together.
        let is_saved = |(_, ask): &mut (TaskId, Ask)| {
            self.shares_queue && self.has_faults && matches!(ask.cause, AskCause::Approval { .. })
        };
        let saved: Vec<_> = asks.extract_if(.., is_saved).collect();
        let due = if saved.len() > 2 { saved } else { self.rng.choice(asks).into_iter().collect() };
        for (task, ask) in due {
            if self.world.tasks[&task].asks.contains(&ask) {
                self.answer(task, &ask);
            }
        }
    }

    fn answer(&mut self, task: TaskId, ask: &Ask) {
        let usual = usize::from(
            matches!(
                ask.cause,
                AskCause::DependencyCancelled(_) | AskCause::LeadIdle | AskCause::GoalMet
            ) && self.rng.bool(),
        );
        let choice = ask.choices
            [if self.fault(4) { self.rng.usize(..ask.choices.len()) } else { usual }]
        .clone();
        let machine = self.machines.get_mut(&task).unwrap();
        let work = machine.files.map(|(work, _)| work);
        machine.approved.extend(work.filter(|_| {
            ["approve", "confirm", "waive"].contains(&choice.as_str())
                && ask.cause != AskCause::Proceed
        }));
        machine.reviewed.extend(work.filter(|_| {
            choice == "overrule" || choice == "approve" && ask.cause == AskCause::Escalated
        }));
        machine.is_waived |= choice == "done" || choice == "stop";
        let answer = || {
            PlannerInput::Command(Command::Answer {
                ask: ask.id,
                choice: choice.clone(),
                note: None,
            })
        };
        assert!(self.feed(answer()).is_some(), "a choice of {ask:?} was refused");
        assert!(self.feed(answer()).is_none(), "an ask was answered twice");
    }
}
