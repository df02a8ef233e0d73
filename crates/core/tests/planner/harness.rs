//! Feeds the planner, and plays an executor for which everything succeeds.

use std::sync::Arc;
use std::time::Duration;

use inspan_core::agent::*;
use inspan_core::ask::*;
use inspan_core::budget::*;
use inspan_core::check::*;
use inspan_core::event::*;
use inspan_core::evidence::*;
use inspan_core::flow::*;
use inspan_core::forge::*;
use inspan_core::job::*;
use inspan_core::landing::*;
use inspan_core::planner_input::*;
use inspan_core::run::*;
use inspan_core::spec::*;
use inspan_core::task::*;
use inspan_core::trace::*;
use inspan_core::workspace::*;
use inspan_core::workspace_script::*;
use inspan_core::world::*;
use inspan_core::*;
use jiff::Timestamp;

pub(crate) struct Planner {
    pub(crate) world: World,
    pub(crate) now: Timestamp,
    commits: u32,
    /// What the work is found to change.
    pub(crate) change: ChangeReport,
    /// What the agent ends its turns with.
    pub(crate) last_words: Option<String>,
    pub(crate) events: Vec<EventKind>,
    pub(crate) spans: Vec<Span>,
}

pub(crate) fn commit(name: &str) -> CommitId {
    CommitId(name.to_owned())
}

/// A task with the usual flow, one check, one round of repair and one retry after a crash.
pub(crate) fn new_task() -> NewTask {
    let repo = TaskRepo {
        path: "/repo".into(),
        git_dir: "/repo/.git".into(),
        base: "main".into(),
        trunk: None,
        remote: None,
        push_remote: None,
        added_from: None,
    };
    let check = Script {
        command: "make test".into(),
        repo: None,
        timeout: Duration::MAX,
        is_detected: false,
    };
    let settings = TaskSettings {
        agent: "agent".into(),
        reviewer: None,
        model: None,
        mode: Mode::Edit,
        allow: Vec::new(),
        checks: vec![check],
        setup: Vec::new(),
        teardown: Vec::new(),
        copy: Vec::new(),
        tests: Vec::new(),
        protects_tests: true,
        auto_land: false,
        land: LandMethod::Squash,
        pull: PullSettings::default(),
        branch_template: None,
        check_rounds: 1,
        review_rounds: 1,
        check_timeout: Duration::MAX,
        crash_retries: 1,
        budget: Budget::default(),
        sandbox: Default::default(),
        pool: None,
        needs: Vec::new(),
        dev: None,
    };
    let steps = vec![
        Step::new(
            "work",
            StepKind::Work { assignment: StepAgentAndPrompt::default(), is_fresh: false },
        ),
        Step::new("check", StepKind::Check { command: None }),
        Step::new("approve", StepKind::Approve),
        Step::new("land", StepKind::Land),
    ];
    NewTask {
        spec: TaskSpec {
            prompt: "Fix the parser.".into(),
            repos: vec![repo],
            ..TaskSpec::default()
        },
        settings,
        flow: Arc::new(Flow { name: "code".into(), steps, needs: Vec::new() }),
        token: RandomId("token".into()),
        environment: RandomId("environment".into()),
        paused: false,
    }
}

impl Default for Planner {
    fn default() -> Self {
        Self::with_policy(Policy::default())
    }
}

impl Planner {
    pub(crate) fn with_policy(mut policy: Policy) -> Self {
        policy.agents.insert("agent".into(), Agent::new(AgentKind::Command, None));
        let world = World { policy: Arc::new(policy), ..World::default() };
        Self {
            world,
            now: Timestamp::UNIX_EPOCH,
            commits: 0,
            change: ChangeReport::default(),
            last_words: None,
            events: Vec::new(),
            spans: Vec::new(),
        }
    }

    pub(crate) fn feed(&mut self, input: PlannerInput) -> Result<CommandReply, UserError> {
        let plan = plan(&self.world, input, self.now)?;
        assert_eq!(plan.bugs, []);
        self.world = plan.world;
        self.events.extend(plan.events.into_iter().map(|event| event.kind));
        self.spans.extend(plan.spans);
        Ok(plan.reply)
    }

    pub(crate) fn command(&mut self, command: Command) -> Result<CommandReply, UserError> {
        self.feed(PlannerInput::Command(command))
    }

    pub(crate) fn observe(&mut self, task: TaskId, observation: ExecutorReport) {
        self.feed(PlannerInput::Observation(task, observation)).unwrap();
    }

    pub(crate) fn add(&mut self, new: NewTask) -> TaskId {
        self.command(Command::Add(Box::new(new))).unwrap().tasks[0]
    }

    pub(crate) fn answer(&mut self, task: TaskId, choice: &str) {
        let ask = self.ask(task).id;
        self.command(Command::Answer { ask, choice: choice.into(), note: None }).unwrap();
    }

    /// Moves the clock, and does not tell the planner.
    pub(crate) fn skip_to_deadline(&mut self) {
        self.now = self.world.deadline(self.now).unwrap();
    }

    pub(crate) fn task(&self, id: TaskId) -> &Task {
        &self.world.tasks[&id]
    }

    pub(crate) fn ask(&self, task: TaskId) -> &Ask {
        &self.task(task).asks[0]
    }

    /// The state, and the code of its reason.
    pub(crate) fn status(&self, task: TaskId) -> (State, Option<&str>) {
        let status = &self.task(task).status;
        (status.state, status.code.as_deref())
    }

    /// The name of a job, the step of a script, `turn` or `idle`.
    pub(crate) fn activity(&self, task: TaskId) -> String {
        match &self.task(task).activity {
            Activity::Job { job, .. } => {
                format!("{job:?}").chars().take_while(char::is_ascii_alphabetic).collect()
            }
            Activity::Run(run) if run.turn().is_some() => "turn".into(),
            Activity::Run(_) => self.task(task).runs.last().unwrap().step.clone(),
            Activity::Idle => "idle".into(),
        }
    }

    /// Lets a task's activities succeed until it is idle, and returns them.
    pub(crate) fn run(&mut self, task: TaskId) -> Vec<String> {
        self.run_until(task, "idle")
    }

    /// Stops before the activity `last`. The jobs before and after every check are not listed.
    pub(crate) fn run_until(&mut self, task: TaskId, last: &str) -> Vec<String> {
        let mut done = Vec::new();
        while self.activity(task) != last {
            done.push(self.activity(task));
            match self.task(task).activity.clone() {
                Activity::Job { job, .. } => {
                    let outcome = self.success(task, job);
                    self.end_job(task, outcome);
                }
                Activity::Run(_) => self.end_run(task, Exit::Code(0)),
                Activity::Idle => panic!("idle before {last}, after {done:?}"),
            }
        }
        done.retain(|activity| !activity.ends_with("Check"));
        done
    }

    pub(crate) fn end_job(&mut self, task: TaskId, outcome: JobOutcome) {
        self.end_job_with(task, Ok(outcome));
    }

    pub(crate) fn end_job_with(&mut self, task: TaskId, result: JobResult<JobOutcome>) {
        let Activity::Job { id: job, .. } = self.task(task).activity else { panic!("no job") };
        self.observe(task, ExecutorReport::Job { job, result });
    }

    /// Plays a run's whole journal. An agent takes its messages, and finishes if it exits with 0.
    pub(crate) fn end_run(&mut self, task: TaskId, exit: Exit) {
        let run = self.task(task).run().unwrap().clone();
        let mut journal = vec![RunEvent::Starting { version: 1 }];
        if let Some(turn) = run.turn() {
            for id in &turn.offered {
                journal.push(RunEvent::Message {
                    id: id.on_wire(),
                    text: String::new(),
                    delivery: Delivery::Prompt,
                });
            }
            if exit == Exit::Code(0) {
                let summary = self.last_words.clone();
                journal.push(RunEvent::TurnEnded { end: TurnEnd::Finished { summary } });
            }
        }
        journal.push(RunEvent::Ended { exit, tail: String::new() });
        let entries = (1..).zip(journal).map(|(seq, event)| RunUpdate::Journal { seq, event });
        for update in entries.chain([RunUpdate::Ended { rebooted: false }]) {
            self.observe(task, ExecutorReport::Run { run: run.id, update });
        }
    }

    fn success(&mut self, id: TaskId, job: Job) -> JobOutcome {
        let task = Arc::clone(&self.world.tasks[&id]);
        let landing =
            |task: &Task| BaseBranchUpdate { from: commit("base"), to: task.heads().remove(0) };
        match job {
            Job::Resolve { taken_ports } => {
                let tree =
                    WorktreeRecord::new("/workspace/repo".into(), commit("base"), commit("base"));
                let plan = WorkspacePlan {
                    spec: Arc::clone(&task.spec),
                    settings: TaskSettings::clone(&task.settings),
                    flow: Arc::clone(&task.flow),
                    dir: "/workspace".into(),
                    branch: task.name(),
                    port: id.0 as u16,
                    trees: vec![tree],
                };
                JobOutcome::Resolve(Box::new(plan), taken_ports)
            }
            Job::Make => {
                JobOutcome::Make(CreatedWorkspace { copied: vec![Vec::new()], is_set_up: false })
            }
            Job::Commit => {
                self.commits += 1;
                JobOutcome::Commit(Ok(vec![CommitResult {
                    head: commit(&format!("work-{}", self.commits)),
                    base_commit: commit("base"),
                    files: vec!["parser.rs".into()],
                    left_out: Vec::new(),
                    stashed: Vec::new(),
                    own_message: None,
                }]))
            }
            Job::Summarise => JobOutcome::Summarise(Default::default()),
            Job::Compare => JobOutcome::Compare(vec![None]),
            Job::CatchUp { plans } => JobOutcome::CatchUp(Conflicts::default(), plans),
            Job::PrepareCheck => JobOutcome::PrepareCheck(PreparedCheck::default()),
            Job::InspectCheck { run, result } => {
                JobOutcome::InspectCheck(CheckChangesAndCounts::default(), run, result)
            }
            Job::Assess => JobOutcome::Assess(Box::new(self.change.clone())),
            Job::Assemble { tasks } => {
                let member = |id: &TaskId| BatchMember {
                    task: *id,
                    inputs: self.task(*id).landing_inputs(),
                    landing: landing(self.task(*id)),
                };
                let members = tasks.iter().map(member).collect();
                JobOutcome::Assemble(BuiltBatch { members, left_out: Vec::new() }, tasks)
            }
            Job::Confirm => JobOutcome::Confirm(Vec::new()),
            Job::Stage => JobOutcome::Stage(vec![Some(landing(&task))]),
            Job::Land { moves } => {
                JobOutcome::Land(LandingResult { moved: vec![true], obstacle: None }, moves)
            }
            Job::Publish => JobOutcome::Publish(PushResult::Pushed(vec![Some((1, "URL".into()))])),
            Job::Save => JobOutcome::Save(vec!["refs/inspan/saved".into()]),
            Job::Remove => JobOutcome::Remove(()),
            job => panic!("no example needs {job:?}"),
        }
    }
}
