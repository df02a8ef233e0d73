//! The planner in a simulated world, where anything can crash, repeat or come late between any two
//! steps. `SEEDS=100000 cargo test --release -p inspan-core --test simulation` runs more of it.
#![allow(clippy::unwrap_used)]

mod agents;
mod checks;
mod executor;
mod flows;
mod forge;
mod hosts;
mod invariants;
mod landing;
mod machine;
mod person;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use inspan_core::agent::*;
use inspan_core::delegation::*;
use inspan_core::event::*;
use inspan_core::planner_input::*;
use inspan_core::task::*;
use inspan_core::trace::*;
use inspan_core::world::*;
use inspan_core::*;
use jiff::Timestamp;

use self::machine::Machine;

const REPOS: [&str; 2] = ["/a", "/b"];

/// What must happen in at least one seed in a hundred, as text that the events contain.
const EXPECTED: [&str; 36] = [
    "The metric `metric` is",
    "has met its target",
    "Rewound from turn",
    "check-old-tests",
    "check-new-tests",
    "fails with the base's versions",
    "looks like a credential",
    "so it is flaky",
    "cannot be done as asked",
    "to verify",
    "so it is reviewed again",
    "to install the dependencies",
    "so setup does not run",
    "so it runs without",
    "Setup changed files",
    "The setup `0` exited",
    "The pull request fails",
    "Someone else has pushed",
    "was reopened",
    "ended with no result",
    "may deploy or publish",
    "without its newest work",
    "is landing on its branch",
    "It waits for its children",
    "and is reminded",
    "starts from a brief",
    "Landed",
    "verdict: Changes",
    "is void",
    "Chose `task-",
    "Chose `a`",
    "drops out",
    "It is landing, in a batch",
    "failed, and is split",
    "the tasks that fail it are held",
    "It lands after task",
];

struct Sim {
    rng: Rng,
    now: Timestamp,
    /// With every task, as the store has it.
    world: World,
    /// The tasks that the daemon has in memory.
    loaded: BTreeSet<TaskId>,
    /// The truth about each task's workspace and processes, which outlives any daemon.
    machines: BTreeMap<TaskId, Machine>,
    /// The tip of each repository's base, as a number that only grows.
    bases: [u32; 2],
    /// For each check directory of each repository, the task that last prepared it and the commit.
    check_dirs: BTreeMap<(usize, u32), (TaskId, CommitId)>,
    /// Everything that the executor has reported, and may report again.
    observed: Vec<(TaskId, ExecutorReport)>,
    events: Vec<Event>,
    /// Whether each span has ended.
    spans: BTreeMap<SpanId, bool>,
    /// Whether things still go wrong.
    has_faults: bool,
    /// Whether the tasks share one repository and one check, and so meet in the merge queue.
    shares_queue: bool,
    /// How many different pieces of work there have been.
    works: u32,
}

impl Sim {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let agents = [
            (
                "claude".to_owned(),
                Agent {
                    fallback: rng.bool().then(|| "command".into()),
                    ..Agent::new(
                        AgentKind::Native,
                        Some(ProgramCapabilities {
                            name: "claude",
                            modes: &[
                                Mode::ReadOnly,
                                Mode::Ask,
                                Mode::Edit,
                                Mode::Auto,
                                Mode::Bypass,
                            ],
                            has_interface: true,
                            reports: UsageReporting::TokensAndCost,
                            can_be_confined: true,
                        }),
                    )
                },
            ),
            (
                "command".to_owned(),
                Agent { slots: Some(2), ..Agent::new(AgentKind::Command, None) },
            ),
        ];
        let slots = rng.usize(1..4);
        let policy = Policy {
            slots,
            max_live: slots + 1,
            check_slots: rng.usize(1..3),
            daily_budget: rng.bool().then_some(25),
            quota_reserve: 20,
            agents: agents.into(),
            delegation: DelegationLimits { max_descendants: 3, ..DelegationLimits::default() },
            ..Policy::default()
        };
        Self {
            rng,
            now: Timestamp::UNIX_EPOCH,
            world: World { policy: Arc::new(policy), ..World::default() },
            loaded: BTreeSet::new(),
            machines: BTreeMap::new(),
            bases: [0; 2],
            check_dirs: BTreeMap::new(),
            observed: Vec::new(),
            events: Vec::new(),
            spans: BTreeMap::new(),
            has_faults: true,
            shares_queue: seed.is_multiple_of(3),
            works: 0,
        }
    }

    /// Whether a fault with one chance in `n` happens.
    fn fault(&mut self, n: u32) -> bool {
        self.has_faults && self.rng.u32(..n) == 0
    }

    /// What the daemon has in memory, with what it loads for the tasks of `ids`.
    fn view(&self, ids: impl FnOnce(&World) -> Vec<TaskId>) -> World {
        let mut view = self.world.clone();
        for id in
            self.world.tasks.loaded().map(|task| task.id).filter(|id| !self.loaded.contains(id))
        {
            view.tasks.remove(id);
        }
        let stored = |id| Ok::<_, ()>(self.world.tasks.if_loaded(id).map(|task| Task::clone(task)));
        view.load(ids(&view), stored).unwrap();
        view
    }

    fn feed(&mut self, input: PlannerInput) -> Option<CommandReply> {
        let is_command = matches!(input, PlannerInput::Command(_));
        let is_wake = matches!(input, PlannerInput::Wake);
        let named =
            if let PlannerInput::Command(command) = &input { command.names() } else { Vec::new() };
        let view = self.view(|_| named);
        let planned = plan(&view, input, self.now);
        assert!(!planned.as_ref().is_err_and(|error| error.message.contains("has a bug")));
        assert!(planned.is_ok() || is_command, "only a command can be refused");
        let Plan { mut world, events, spans, artifacts: _, reply, bugs } = planned.ok()?;
        assert_eq!(bugs, []);
        let mut tasks = self.world.tasks.clone();
        // Only these are stored, so a change that is missing here would be lost.
        for id in world.tasks.changed_since(&view.tasks) {
            tasks.insert(Arc::clone(&world.tasks[&id]));
        }
        assert!(world.tasks.loaded().all(|task| tasks[&task.id] == *task), "a change was lost");
        assert!(world.awaited().iter().all(|id| world.tasks.is_loaded(*id)), "a task is missing");
        if !is_wake {
            // The planner may have skipped the other tasks. Planning them all must change nothing.
            let full = plan(&world, PlannerInput::Wake, self.now).unwrap();
            assert!(
                full.events.is_empty() && full.world.tasks == world.tasks,
                "a task was skipped"
            );
        }
        world.evict_settled();
        self.loaded = world.tasks.loaded().map(|task| task.id).collect();
        let before = std::mem::replace(&mut self.world, World { tasks, ..world });
        for event in events {
            assert_eq!(event.seq, self.events.len() as u64 + 1);
            self.events.push(event);
        }
        for span in spans {
            assert!(span.parent.iter().all(|parent| self.spans.contains_key(parent)));
            let earlier = self.spans.insert(span.id, span.ended_at.is_some());
            assert_eq!(earlier, span.ended_at.map(|_| false), "a span opens once, and ends once");
        }
        for id in
            self.world.tasks.loaded().map(|task| task.id).filter(|id| !before.tasks.is_loaded(*id))
        {
            self.machines.insert(id, Machine::default());
        }
        self.check_invariants(&before);
        Some(reply)
    }

    fn observe(&mut self, task: TaskId, observation: ExecutorReport) {
        self.observed.push((task, observation.clone()));
        self.feed(PlannerInput::Observation(task, observation));
    }

    /// Nothing survives a daemon but what it stored.
    fn restart_daemon(&mut self) {
        for task in self.world.tasks.loaded() {
            let stored: Task =
                serde_json::from_str(&serde_json::to_string(&**task).unwrap()).unwrap();
            let stored = Task { spec: Arc::clone(&task.spec), runs: task.runs.clone(), ..stored };
            assert_eq!(stored, **task);
        }
        self.world.draining = false;
        self.loaded.retain(|id| self.world.tasks[id].must_stay_loaded());
        self.loaded = self.view(World::awaited).tasks.loaded().map(|task| task.id).collect();
        self.machines.values_mut().for_each(Machine::forget_outcome);
        self.feed(PlannerInput::Wake);
    }

    fn repeat_an_observation(&mut self) {
        let Some((task, observation)) = self.rng.choice(&self.observed).cloned() else { return };
        // Whether a host can be reached counts each time that it is said.
        if !matches!(observation, ExecutorReport::Run { update: RunUpdate::Reachable(_), .. }) {
            self.feed(PlannerInput::Wake);
            let before = self.world.tasks.clone();
            self.feed(PlannerInput::Observation(task, observation));
            assert_eq!(before, self.world.tasks, "a repeat changed something");
        }
    }

    fn busy_task(&mut self) -> Option<Arc<Task>> {
        let busy: Vec<_> =
            self.world.tasks.loaded().filter(|task| task.activity != Activity::Idle).collect();
        self.rng.choice(busy).cloned()
    }

    fn random_step(&mut self) {
        match self.rng.u32(..100) {
            0..3 if self.machines.len() < 7 => self.add_task(),
            42 if !self.shares_queue && self.machines.len() < 7 => self.use_a_schedule(),
            3..8 if !self.shares_queue || self.rng.u32(..4) == 0 => self.send_any_command(),
            8..14 => self.answer_an_ask(),
            14..16 => self.restart_daemon(),
            16..20 => self.repeat_an_observation(),
            20 => self.bases[self.rng.usize(..2)] += 1,
            21 if self.rng.u32(..4) == 0 => {
                self.machines.values_mut().for_each(Machine::reboot);
                self.restart_daemon();
            }
            26..34 if !self.shares_queue => self.delegate(),
            34..42 if !self.shares_queue => {
                let tasks = self.world.tasks.loaded();
                let published = tasks.filter(|task| task.needs_forge_sync());
                if let Some(id) = self.rng.choice(published.map(|task| task.id).collect::<Vec<_>>())
                {
                    self.change_forge(id);
                }
            }
            22..26 => {
                self.now += Duration::from_secs(self.rng.u64(..120));
                self.feed(PlannerInput::Wake);
            }
            _ => self.busy_task().into_iter().for_each(|task| self.execute(&task)),
        }
    }

    /// Lets everything run until only a person could take it further.
    fn come_to_rest(&mut self) {
        for _ in 0..10_000 {
            let is_followed = |task: &&Arc<Task>| {
                task.status.state == State::Waiting && task.open_pulls().next().is_some()
            };
            let followed = self
                .rng
                .choice(self.world.tasks.loaded().filter(is_followed).collect::<Vec<_>>())
                .map(|task| task.id);
            let before = self.world.tasks.clone();
            followed.into_iter().for_each(|id| self.change_forge(id));
            match (self.busy_task(), self.world.deadline(self.now)) {
                (Some(task), _) => self.execute(&task),
                (None, _) if before != self.world.tasks => {}
                (None, Some(deadline)) => {
                    self.now = deadline;
                    self.feed(PlannerInput::Wake);
                }
                (None, None) => return,
            }
        }
        panic!("it never comes to rest");
    }

    fn run(&mut self) {
        (0..if self.shares_queue { 6 } else { 1 }).for_each(|_| self.add_task());
        (0..if self.shares_queue { 2_500 } else { 1_000 }).for_each(|_| self.random_step());

        self.has_faults = false;
        self.restart_daemon();
        self.come_to_rest();
        let is_held =
            |task: &Arc<Task>| matches!(task.status.state, State::NeedsYou | State::Paused);
        let some_are_held = self.world.tasks.loaded().any(is_held);
        assert!(
            some_are_held || self.world.tasks.loaded().all(|task| task.is_settled()),
            "every task ends or asks"
        );

        for _ in 0..90 {
            self.feed(PlannerInput::Command(Command::ResumeAll));
            // Answers that come together make tasks that are ready together.
            (0..3).for_each(|_| self.answer_an_ask());
            self.come_to_rest();
        }
        for task in self.world.tasks.loaded() {
            assert!(
                task.is_settled(),
                "task {} does not end, even with help: {:?}",
                task.id,
                task.status
            );
            self.machines[&task.id].assert_ended_well(task);
        }
        assert!(self.spans.values().all(|has_ended| *has_ended), "a span is left open");
    }
}

/// Which of `EXPECTED` happened with this seed.
fn simulate(seed: u64) -> [bool; EXPECTED.len()] {
    let mut sim = Sim::new(seed);
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| sim.run())).is_err() {
        sim.events.iter().for_each(|event| eprintln!("{}: {:?}", event.task, event.kind));
        panic!("seed {seed} broke an invariant");
    }
    let events = format!("{:?}", sim.events);
    EXPECTED.map(|text| events.contains(text))
}

#[test]
fn whatever_happens_the_invariants_hold_and_every_task_ends_or_asks() {
    let count = std::env::var("SEEDS").map_or(300, |seeds| seeds.parse().unwrap());
    let first = std::env::var("FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let cores = std::thread::available_parallelism().unwrap().get();
    let runs: Vec<_> = std::thread::scope(|scope| {
        let share = move |core| (first..first + count).skip(core).step_by(cores).map(simulate);
        let threads =
            Vec::from_iter((0..cores).map(|core| scope.spawn(move || Vec::from_iter(share(core)))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let times = |index: usize| runs.iter().filter(|run| run[index]).count();
    let seen = Vec::from_iter((0..EXPECTED.len()).map(|index| (EXPECTED[index], times(index))));
    assert!(
        seen.iter().all(|(_, times)| *times >= runs.len() / 100),
        "too rare to prove anything: {seen:?}"
    );
    println!("{seen:?}");
}
