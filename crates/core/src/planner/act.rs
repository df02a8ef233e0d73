//! Recording what `decide` chose.

use std::sync::Arc;

use super::decide::Action;
use super::editor::Editor;
use super::letters;
use crate::{
    Activity, AgentKind, Budget, Cause, Happening, Landing, Opening, Purpose, Run, RunId,
    RunRecord, Spent, StepKind, Turn, Usage, Work, text,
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
            Action::Script(work) => self.start_run(work),
            Action::Ask(cause) => self.ask_about(cause),
            Action::Withdraw(cause) => self.withdraw(|open| *open == cause),
            Action::Phase(phase) => self.set_phase(phase),
            Action::BackToWork => self.go_back_to_work(),
            Action::NextStep => {
                if self.task.current_step().is_some_and(|step| step.kind == StepKind::Check) {
                    self.task.counts.check_rounds = 0;
                }
                self.go_to(self.task.step + 1);
            }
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
        self.note(format!(
            "The agent {} is at a usage limit, so {agent} takes over.",
            self.task.settings.agent
        ));
        let (settings, order) =
            (Arc::make_mut(&mut self.task.settings), Arc::make_mut(&mut self.task.order));
        settings.mode = other.mode.map_or(settings.mode, |mode| mode.min(settings.mode));
        settings.mode = other.mode_within(settings.mode).unwrap_or(settings.mode);
        (order.flags.agent, order.flags.model, order.flags.mode) =
            (Some(agent.clone()), None, Some(settings.mode));
        (settings.agent, settings.model) = (agent, other.model);
        self.change_agent();
    }

    fn start_turn(&mut self) {
        let (agent, by_person) = (self.task.settings.agent.clone(), self.task.in_hand);
        let converses = self.world.converses(&agent);
        if self.task.conversation.opening == Opening::Prompt {
            self.task.conversation.opening = Opening::Given;
            self.post(Purpose::Opening, &letters::prompt(&self.task.order, converses));
        }
        let resumes = self.task.conversation.id.clone().filter(|_| converses);
        let after = self.task.conversation.cut.take_if(|_| !by_person);
        // Always under a new id: the agent ignores one that it has seen, and would do nothing.
        if let Some(cut) = after.filter(|_| resumes.is_some() || self.task.mail.is_empty()) {
            self.task.mail.retain(|message| message.purpose != Purpose::Resumption);
            self.post(Purpose::Resumption, letters::resumption(cut));
        }
        let batch = match by_person {
            true => usize::from(resumes.is_none()),
            false if converses || self.world.takes_more(&agent) => usize::MAX,
            false => 1,
        };
        let offered = self.task.mail.iter().take(batch).map(|message| message.id).collect();
        let (policy, wanted) = (&self.world.policy, self.task.settings.mode);
        let mode = policy.mode_for(&agent, wanted).unwrap_or(wanted.min(policy.max_mode));
        self.task.evidence.uncommitted = true;
        let (conversing, answers) = (false, Vec::new());
        self.start_run(Work::Turn(Turn {
            agent,
            mode,
            by_person,
            resumes,
            after,
            conversing,
            offered,
            answers,
        }));
    }

    fn start_run(&mut self, work: Work) {
        self.world.counters.run += 1;
        let id = RunId(self.world.counters.run);
        let (step, what) = match &work {
            Work::Turn(turn) => (self.task.current_step().map_or("work", |s| &s.name), &turn.agent),
            Work::Check(script) => ("check", &script.command),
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
            turn: None,
            exit: None,
            tail: String::new(),
        };
        self.task.runs.push(RunRecord {
            id,
            step: step.clone(),
            started_at: self.now,
            ended_at: None,
            host_pid: None,
            pid: None,
            conversation: run.turn().and_then(|turn| turn.resumes.clone()),
            outcome: None,
            agent: run.turn().map(|turn| turn.agent.clone()),
            model: run.turn().and(self.task.settings.model.clone()),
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
        });
        self.emit(Happening::RunStarted { run: id, step, what });
        self.task.delay = None;
        self.task.activity = Activity::Run(Box::new(run));
    }

    fn ask_about(&mut self, cause: Cause) {
        let task = &self.task;
        let (question, detail) = match &cause {
            Cause::Approval { heads } => {
                let heads: Vec<&str> = heads.iter().map(|head| head.short()).collect();
                let heads = heads.join(", ");
                let proposal = match task.settings.land {
                    Landing::None => format!("Accept {heads}, and keep it on its branch?"),
                    _ => format!("Land {heads} on {}?", task.bases()),
                };
                let evidence = match task.settings.check_line() {
                    Some(check) => format!("`{}` passed.", text::subject(&check)),
                    None => "There is no check, so nothing has tested it.".to_owned(),
                };
                (format!("{proposal} {evidence}"), task.summary.clone())
            }
            Cause::Trust => {
                let needs = self.world.untrusted(task);
                let lines: Vec<String> = needs
                    .map(|need| format!("{} in {}: {}", need.kind, need.repo.display(), need.text))
                    .collect();
                let commands = text::count(lines.len(), "command");
                let question =
                    format!("Trust {commands} from the repository's .inspan/config.toml?");
                let choices = cause.choices().iter().map(ToString::to_string).collect();
                // In full: nobody should trust what they were not shown.
                return self.ask_among(cause, question, Some(lines.join("\n")), choices);
            }
            Cause::OverBudget => {
                let (budget, spent) = (task.settings.budget, task.spent(self.now));
                let used = Budget {
                    micro_usd: budget.micro_usd.and(Some(spent.micro_usd)),
                    tokens: budget.tokens.and(Some(spent.tokens)),
                    time: budget.time.and(Some(spent.time)),
                };
                let again = if task.forgiven == Spent::default() {
                    ""
                } else {
                    ", granted more than once,"
                };
                let question = format!(
                    "Its budget of {}{again} is used up: it has spent {}.",
                    budget.describe(),
                    used.describe()
                );
                (
                    question,
                    Some(format!(
                        "`retry` grants as much again; `inspan edit {}` with --budget, --token-budget or --time-limit sets another.",
                        task.id
                    )),
                )
            }
            Cause::OverDailyBudget => {
                let budget =
                    Budget { micro_usd: self.world.policy.daily_budget, ..Budget::default() };
                let detail =
                    "`retry` grants as much again today. Otherwise every task goes on at midnight.";
                (
                    format!("The daily budget of {} is used up.", budget.describe()),
                    Some(detail.to_owned()),
                )
            }
            Cause::DependencyCancelled(other) => {
                let question = format!("Task {other}, which this one comes after, was cancelled.");
                let detail = format!("`retry` reopens task {other}; `start` goes on without it.");
                (question, Some(detail))
            }
            _ => {
                let host = task.run().and_then(|run| run.host.as_ref());
                let pid = host.map_or_else(String::new, |host| format!(" (pid {})", host.pid));
                let question =
                    format!("The run's host{pid} neither answers nor is known to be dead.");
                let detail =
                    "`retry` ends it if it can, and resumes the task once it is proven dead.";
                (question, Some(detail.to_owned()))
            }
        };
        self.ask(cause, question, detail);
    }
}
