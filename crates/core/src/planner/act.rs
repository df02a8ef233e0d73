//! Recording what `decide` chose.

use std::sync::Arc;

use super::decide::Action;
use super::editor::Editor;
use super::letters;
use crate::{
    Activity, AgentKind, Cast, Duty, Happening, Intent, Opening, Purpose, Run, RunId, RunRecord,
    Step, StepKind, TrialStage, Turn, Usage, Work,
};

impl Editor<'_> {
    pub(super) fn act(&mut self, action: Action) {
        match action {
            Action::Job(job) => self.start_job(job),
            Action::RepeatUnfinished => {
                if let Some(job) = self.task.unfinished.take() {
                    self.start_job(job);
                }
            }
            Action::Turn => self.start_turn(),
            Action::Stop(why) => self.stop_run(why),
            Action::MoveTo(agent) => self.fall_back(agent),
            Action::Script(work) => self.start_run(work, None),
            Action::Consult => self.start_consulting(),
            Action::Follow(footing) => self.follow(footing),
            Action::Pick(attempt) => self.pick(&attempt.as_attempt()),
            Action::Repair => {
                if let Some(failure) = self.task.evidence.failed.take() {
                    self.send_failure_back(failure, &[]);
                }
            }
            Action::TryBase => self.try_base(),
            Action::Visit => self.start_visit(),
            Action::DropTrial => self.task.trial = None,
            Action::HearOfEnd(child) => self.hear_of_end(child),
            Action::Forward(repo) => self.forward(repo),
            Action::Update(repo) => self.update_pull(repo),
            Action::Merged => self.pulls_merged(),
            Action::Closed => self.pull_closed(),
            Action::Doze => self.doze(),
            Action::LeaveWorker => self.leave_worker(),
            Action::Rouse => self.rouse(),
            Action::Remind => self.remind(),
            Action::Ask(cause) => self.ask_about(cause),
            Action::Withdraw(cause) => self.withdraw(|open| *open == cause),
            Action::Phase(phase) => self.set_phase(phase),
            Action::BackToWork => self.go_back_to_work(),
            Action::NextStep => self.advance(),
            Action::Lane(held) => {
                self.task.has_lane = held;
                self.task.evidence.compared = false;
            }
            Action::Finish => self.finish(),
        }
    }

    /// The task keeps its mode, unless the other agent's profile has a narrower one.
    fn fall_back(&mut self, agent: String) {
        let Some(other) = self.world.policy.agents.get(&agent).cloned() else { return };
        let limited = self.task.agent().to_owned();
        self.note(format!("The agent {limited} is at a usage limit, so {agent} takes over."));
        if self.task.guest().is_some() {
            return self.replace_guest(agent);
        }
        self.change_agent();
        let (settings, order) =
            (Arc::make_mut(&mut self.task.settings), Arc::make_mut(&mut self.task.order));
        settings.mode = other.mode.map_or(settings.mode, |mode| mode.min(settings.mode));
        settings.mode = other.mode_within(settings.mode).unwrap_or(settings.mode);
        (order.flags.agent, order.flags.model, order.flags.mode) =
            (Some(agent.clone()), None, Some(settings.mode));
        (settings.agent, settings.model) = (agent, other.model);
    }

    /// For this step alone.
    fn replace_guest(&mut self, agent: String) {
        let (is_forking, flow) = (self.task.is_forking(), Arc::make_mut(&mut self.task.flow));
        let assignment = match &mut flow.steps[self.task.step].kind {
            StepKind::Fork { judge, .. } if is_forking => judge.get_or_insert_default(),
            StepKind::Work { assignment, .. }
            | StepKind::Review { assignment }
            | StepKind::Choose { assignment, .. }
            | StepKind::Fork { assignment, .. } => assignment,
            StepKind::Check { .. } | StepKind::Approve | StepKind::Land => return,
        };
        (assignment.agent, assignment.model) = (Some(agent), None);
    }

    /// Gives the conversation the prompt of the step that it has come to.
    pub(super) fn assign(&mut self, prompt: &str) {
        let is_new = self.task.conversation.opening == Opening::Prompt;
        let lists_files = is_new && self.world.converses(self.task.agent());
        self.task.conversation.opening = Opening::Given;
        self.sign();
        let lessons = if lists_files { self.world.lessons(&self.task) } else { String::new() };
        self.post(Purpose::Opening, &(self.task.order.opening(prompt, lists_files) + &lessons));
    }

    pub(super) fn turn_of(&self, cast: &Cast, duty: Duty) -> Turn {
        let policy = &self.world.policy;
        // One that may only read is held to that by other means.
        let wanted = if duty == Duty::Write {
            self.world.mode_below_ancestors(&self.task, cast.mode)
        } else {
            cast.mode
        };
        Turn {
            agent: cast.agent.clone(),
            mode: policy.mode_for(&cast.agent, wanted).unwrap_or(wanted.min(policy.max_mode)),
            by_person: false,
            duty,
            resumes: None,
            after: None,
            conversing: false,
            offered: Vec::new(),
            answers: Vec::new(),
        }
    }

    fn start_turn(&mut self) {
        let (cast, by_person) = (self.task.cast(&self.world.policy), self.task.in_hand);
        let (agent, converses) = (cast.agent.clone(), self.world.converses(&cast.agent));
        if self.task.conversation.opening == Opening::Prompt {
            self.assign(&Arc::clone(&self.task.order).prompt);
        }
        self.sign();
        self.task.conversation.agent = Some(agent.clone());
        let resumes = self.task.conversation.id.clone().filter(|_| converses);
        let after = self.task.conversation.cut.take_if(|_| !by_person);
        // Always under a new id: the agent ignores one that it has seen, and would do nothing.
        if let Some(cut) = after.filter(|_| resumes.is_some() || self.task.mail.is_empty()) {
            self.task.mail.retain(|message| message.purpose != Purpose::Resumption);
            self.post(Purpose::Resumption, letters::resumption(cut));
        }
        self.task
            .mail
            .retain(|it| it.purpose != Purpose::Warning || resumes.is_some() && !by_person);
        let is_crowded = self.task.mail.iter().any(|it| it.purpose == Purpose::Warning);
        self.task.team.intent = Intent { is_crowded, ..Intent::default() };
        self.task.evidence.compared &= !self.task.is_lead();
        if !by_person {
            self.post_digest();
        }
        let batch = match by_person {
            true => usize::from(resumes.is_none()),
            false if converses || self.world.takes_more(&agent) => usize::MAX,
            false => 1,
        };
        let mail = self.task.mail.iter().filter(|message| message.purpose != Purpose::Relayed);
        let offered = mail.take(batch).map(|message| message.id).collect();
        let writes = by_person || self.task.may_write() || self.task.evidence.uncommitted;
        self.task.evidence.uncommitted = writes;
        let turn = self.turn_of(&cast, if writes { Duty::Write } else { Duty::Read });
        self.start_run(Work::Turn(Turn { by_person, resumes, after, offered, ..turn }), cast.model);
    }

    pub(super) fn start_run(&mut self, work: Work, model: Option<String>) {
        self.world.counters.run += 1;
        let id = RunId(self.world.counters.run);
        let (step, what) = match &work {
            Work::Turn(turn) => (self.task.current_step().map_or("work", |s| &s.name), &turn.agent),
            Work::Check(script) => match (&self.task.trial, self.task.current_step()) {
                (Some(trial), _) if trial.stage == TrialStage::UnderWay => (
                    if trial.batch.is_empty() { "check-base" } else { "check-batch" },
                    &script.command,
                ),
                (_, Some(Step { name, kind: StepKind::Check { .. }, .. })) => {
                    (name.as_str(), &script.command)
                }
                _ => ("check", &script.command),
            },
            Work::Setup(script) => ("setup", &script.command),
            Work::Teardown(script) => ("teardown", &script.command),
        };
        let (step, what) = (step.to_owned(), what.clone());
        let run = Run {
            id,
            work,
            started_at: self.now,
            host: None,
            process: None,
            cursor: 0,
            stop: None,
            unknown_since: None,
            hitch: None,
            turn: None,
            exit: None,
            tail: String::new(),
        };
        self.task.runs.push(RunRecord {
            id,
            step: step.clone(),
            started_at: self.now,
            ended_at: None,
            worker: None,
            host_pid: None,
            pid: None,
            conversation: run.turn().and_then(|turn| turn.resumes.clone()),
            outcome: None,
            agent: run.turn().map(|turn| turn.agent.clone()),
            model,
            in_terminal: run.turn().is_some_and(|turn| {
                turn.by_person
                    || self
                        .world
                        .policy
                        .agents
                        .get(&turn.agent)
                        .is_some_and(|it| it.kind == AgentKind::Terminal)
            }),
            usage: Usage::default(),
            imported: None,
        });
        self.emit(Happening::RunStarted { run: id, step, what });
        self.task.delay = None;
        self.task.activity = Activity::Run(Box::new(run));
    }
}
