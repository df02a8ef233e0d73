//! Recording what `decide` chose.

use super::decide::Action;
use super::editor::Editor;
use crate::{
    Activity, AgentKind, CheckResult, Happening, Run, RunId, RunRecord, Step, StepKind, TrialStage,
    Usage, Work, text,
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
            Action::AllowByRule(ask) => self.allow_by_rule(ask),
            Action::StopAndKeepAsks => self.stop_and_keep_asks(),
            Action::AskAboutBlocks => {
                if let Some(CheckResult { script, output, blocks, .. }) =
                    self.task.evidence.failed.clone()
                {
                    let what = format!("The check `{}`", text::subject(&script.command));
                    self.ask_about_blocks(&what, &blocks, &output);
                }
            }
            Action::Phase(phase) => self.set_phase(phase),
            Action::Setup(setup) => self.set_setup(setup),
            Action::EndSetup => self.end_setup(),
            Action::BackToWork => self.go_back_to_work(),
            Action::NextStep => self.advance(),
            Action::Lane(held) => {
                self.task.has_lane = held;
                self.task.evidence.compared = false;
            }
            Action::Finish => self.finish(),
        }
    }

    pub(super) fn start_run(&mut self, work: Work, model: Option<String>) {
        self.world.counters.run += 1;
        let id = RunId(self.world.counters.run);
        let (step, what) = match &work {
            Work::Turn(turn) => {
                (self.task.current_step().map_or("work", |s| &s.name), turn.agent.as_str())
            }
            Work::Check(script) => match (&self.task.trial, self.task.current_step()) {
                (Some(trial), _) if trial.stage == TrialStage::UnderWay => (
                    if trial.batch.is_empty() { "check-base" } else { "check-batch" },
                    script.summary(),
                ),
                (_, Some(Step { name, kind: StepKind::Check { .. }, .. })) => {
                    (name.as_str(), script.summary())
                }
                _ => ("check", script.summary()),
            },
            Work::Setup(script) => ("setup", script.summary()),
            Work::Teardown(script) => ("teardown", script.summary()),
        };
        let (step, what) = (step.to_owned(), what.to_owned());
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
            turn_end: None,
            exit: None,
            tail: String::new(),
            blocks: Vec::new(),
        };
        let in_terminal = run.turn().is_some_and(|turn| {
            let profile = self.world.policy.agents.get(&turn.agent);
            turn.by_person || profile.is_some_and(|it| it.kind == AgentKind::Terminal)
        });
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
            in_terminal,
            usage: Usage::default(),
            imported: None,
        });
        self.emit(Happening::RunStarted { run: id, step, what });
        self.task.delay = None;
        self.task.activity = Activity::Run(Box::new(run));
    }
}
