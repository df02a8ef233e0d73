//! The planner: one pure function that makes every choice.
//!
//! An input first changes the tasks that it names (`command`, `answer`, `run_news`, `job_outcome`).
//! Then every task is taken as far as it can go: `decide` says what is next and `act` records it.
//! A subject such as `queue` or `fork` keeps its decisions and its changes together.

mod act;
mod answer;
mod baseline;
mod bugs;
mod checking;
mod claims;
mod command;
mod consult;
mod decide;
mod digest;
mod editor;
mod family;
mod findings;
mod forge_news;
mod fork;
mod hands;
mod import;
mod job_outcome;
mod landing;
mod letters;
mod order;
mod permissions;
mod pulls;
mod questions;
mod queue;
mod run_end;
mod run_news;
mod schedule;
mod setup;
mod slots;
mod spans;
mod stack;
mod travel;
mod turn;
mod verbs;
mod workers;
mod workspace;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use self::claims::Claims;
use self::decide::{Decision, decide};
use self::editor::Editor;
use crate::{
    Actor, Artifact, Event, Input, Observation, Refusal, Reply, Seat, Span, Status, Task, TaskId,
    TraceParent, World,
};

/// The next world. It takes effect only once it is stored, together with its events.
#[derive(Debug)]
pub struct Plan {
    pub world: World,
    pub events: Vec<Event>,
    /// A later one replaces an earlier one with its id.
    pub spans: Vec<Span>,
    pub artifacts: Vec<(TaskId, Artifact)>,
    pub reply: Reply,
    /// The tasks that the planner has failed on, and so has paused, each with what went wrong.
    pub bugs: Vec<(TaskId, String)>,
}

/// Only a command can be refused, and then nothing has changed.
pub fn plan(world: &World, input: Input, now: Timestamp) -> Result<Plan, Refusal> {
    let mut draft = Draft::new(world, now);
    match input {
        Input::Command(command) => {
            bugs::catch(|| draft.command(command)).map_err(|bug| bugs::refusal(&bug))??;
        }
        Input::Observation(task, observation) => {
            let observe = |editor: &mut Editor| match observation {
                Observation::Job { job, outcome } => editor.job_outcome(job, outcome),
                Observation::Run { run, news } => editor.run_news(run, news),
                Observation::Outside(news) => editor.outside_news(news),
            };
            if let Err(bug) = bugs::catch(|| draft.edit(task, observe)) {
                draft = Draft::new(world, now);
                draft.pause_for_bug(task, bug);
            }
        }
        Input::Wake => {}
    }
    draft.settle();
    let Record { events, spans, artifacts, .. } = draft.record;
    Ok(Plan { world: draft.world, events, spans, artifacts, reply: draft.reply, bugs: draft.bugs })
}

/// What is told of a plan's changes.
#[derive(Default)]
struct Record {
    events: Vec<Event>,
    spans: Vec<Span>,
    artifacts: Vec<(TaskId, Artifact)>,
    /// The span of the command that is being carried out, and whose it is.
    cause: Option<(TraceParent, Actor)>,
}

struct Draft {
    world: World,
    record: Record,
    reply: Reply,
    now: Timestamp,
    bugs: Vec<(TaskId, String)>,
}

impl Draft {
    fn new(world: &World, now: Timestamp) -> Self {
        Self {
            world: world.clone(),
            record: Record::default(),
            reply: Reply::default(),
            now,
            bugs: Vec::new(),
        }
    }

    /// Changes one task. `None` if the world does not have it.
    fn edit<T>(&mut self, id: TaskId, change: impl FnOnce(&mut Editor) -> T) -> Option<T> {
        editor::edit(&mut self.world, &mut self.record, self.now, id, change)
    }

    /// Acts until no task can go further, and then says of each why not.
    fn settle(&mut self) {
        let mut actions: BTreeMap<TaskId, usize> = BTreeMap::new();
        loop {
            let mut claims = Claims::of(&self.world);
            let mut resting = Vec::new();
            let mut acted = false;
            for id in self.by_precedence() {
                while self.bugs.iter().all(|(failed, _)| *failed != id) {
                    let before = Arc::clone(&self.world.tasks[&id]);
                    match bugs::catch(|| self.step(&before, &claims)) {
                        Ok(Some(status)) => {
                            resting.extend((status != before.status).then_some((id, status)));
                            break;
                        }
                        Ok(None) => {
                            let count = actions.entry(id).or_default();
                            *count += 1;
                            if *count > bugs::MOST_ACTIONS {
                                self.pause_for_bug(id, "its plan never settles".to_owned());
                            }
                        }
                        Err(bug) => self.pause_for_bug(id, bug),
                    }
                    claims.replace(&before, &self.world.tasks[&id]);
                    acted = true;
                }
            }
            if !acted {
                for (id, status) in resting {
                    if let Err(bug) =
                        bugs::catch(|| self.edit(id, |editor| editor.set_status(status)))
                    {
                        self.pause_for_bug(id, bug);
                    }
                }
                return;
            }
        }
    }

    /// Takes a task's next action, or returns its status if it has none.
    fn step(&mut self, task: &Task, claims: &Claims) -> Option<Status> {
        match decide(task, &self.world, claims, self.now) {
            Decision::Rest(status) => Some(status),
            Decision::Act(action) => {
                self.edit(task.id, |editor| editor.act(action));
                None
            }
        }
    }

    /// Who gets a free slot first: finishing work beats starting more.
    fn by_precedence(&self) -> Vec<TaskId> {
        let tasks = self.world.tasks.values();
        let mut keys: Vec<_> = tasks
            .map(|t| {
                let has_begun = t.workspace.is_some() || t.order.parent.is_some();
                (
                    !t.has_lane,
                    // Before its parent can begin another turn.
                    !(t.lands_on_parent() && self.world.is_cleared_to_land(t)),
                    t.seat != Seat::Suspect,
                    !has_begun,
                    t.workspace.is_none(),
                    Reverse(t.order.priority),
                    t.id,
                )
            })
            .collect();
        keys.sort_unstable();
        keys.into_iter().map(|(.., id)| id).collect()
    }
}
