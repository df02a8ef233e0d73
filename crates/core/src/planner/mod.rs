//! The planner: one pure function that makes every choice.
//!
//! An input first changes the tasks that it names (`commands`, `outcomes`, `runs`, `forge`). Then
//! every task is taken as far as it can go: `decide` says what is next, and `act` records it.
//!
//! Each subject is a set of functions that take only what they need. One that decides reads a task
//! and the world. One that changes something takes the task and the plan's [`Log`], and takes the
//! world mutably only if it changes other tasks or shared state.

// Dispatch.
mod act;
mod commands;
mod decide;
mod outcomes;

// Subjects.
mod checks;
mod delegation;
mod forge;
mod goal;
mod history;
mod landing;
mod permissions;
mod review;
mod runs;
mod slots;
mod workspace;

// What the subjects share.
mod activity;
mod asks;
mod bugs;
mod claims;
mod decision;
mod edit;
mod lifecycle;
mod log;
mod messages;
mod retries;
mod spans;
mod steps;
mod wait;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use self::claims::Claims;
use self::decision::{Decision, View};
use self::edit::Draft;
pub use self::goal::prompt::describe_round;
use self::log::Log;
use crate::error::UserError;
use crate::event::Event;
use crate::id::TaskId;
use crate::import::Artifact;
use crate::input::{Input, Observation, Reply, RunUpdate};
use crate::run::RunEvent;
use crate::task::{State, Status, Task};
use crate::trace::Span;
use crate::world::World;

/// The next world. It takes effect only once it is stored, together with its events.
#[derive(Debug)]
pub struct Plan {
    pub world: World,
    pub events: Vec<Event>,
    /// A later span replaces an earlier one with the same id.
    pub spans: Vec<Span>,
    pub artifacts: Vec<(TaskId, Artifact)>,
    pub reply: Reply,
    /// The tasks that the planner failed on, and therefore paused, each with what went wrong.
    pub bugs: Vec<(TaskId, String)>,
}

/// Only a command can be refused, and then nothing has changed.
pub fn plan(world: &World, input: Input, now: Timestamp) -> Result<Plan, UserError> {
    let mut draft = Draft::new(world, now);
    let mut is_planned = false;
    match input {
        Input::Command(command) => {
            bugs::catch(|| commands::apply(&mut draft, command))
                .map_err(|bug| bugs::user_error(&bug))??;
        }
        Input::Observation(id, observation) => {
            is_planned = world.is_planned_at(now) && is_bookkeeping(world, id, &observation);
            if let Err(bug) = bugs::catch(|| observe(&mut draft, id, observation)) {
                draft = Draft::new(world, now);
                bugs::pause(&mut draft, id, bug);
                is_planned = false;
            }
        }
        Input::Wake => {}
    }
    if !is_planned {
        draft.world.last_full_plan = None;
        settle(&mut draft);
        if draft.log.bugs.is_empty() {
            draft.world.record_full_plan(now);
        }
    }
    let Draft { world, log, reply } = draft;
    let Log { counters, events, spans, artifacts, bugs, .. } = log;
    Ok(Plan { world: World { counters, ..world }, events, spans, artifacts, reply, bugs })
}

/// Whether an observation records only facts that no decision reads until its run has ended. Most of
/// a run's journal is like that, and then no task needs to be planned again.
fn is_bookkeeping(world: &World, id: TaskId, observation: &Observation) -> bool {
    let Observation::Run { news, .. } = observation else { return false };
    match news {
        RunUpdate::Claimed(_) => true,
        // A message that begins another turn makes the run one that a budget or a pause can stop.
        RunUpdate::Journal { event: RunEvent::Message { .. }, .. } => world
            .tasks
            .get(&id)
            .and_then(|task| task.run())
            .is_some_and(|run| run.turn_end.is_none()),
        RunUpdate::Journal { event, .. } => matches!(
            event,
            RunEvent::Starting { .. }
                | RunEvent::Started { .. }
                | RunEvent::Conversation { .. }
                | RunEvent::Model { .. }
                | RunEvent::Blocked { .. }
                | RunEvent::Ended { .. }
        ),
        _ => false,
    }
}

fn observe(draft: &mut Draft, id: TaskId, observation: Observation) {
    draft.edit(id, |task, world, log| match observation {
        Observation::Job { job, result } => outcomes::apply(task, world, log, job, result),
        Observation::Run { run, news } => runs::journal::apply(task, world, log, run, news),
        Observation::Forge(news) => forge::updates::apply(task, log, news),
    });
}

/// Acts until no task can go further, and then records the status of each.
fn settle(draft: &mut Draft) {
    let mut actions: BTreeMap<TaskId, usize> = BTreeMap::new();
    loop {
        let mut claims = Claims::of(&draft.world);
        let mut new_statuses = Vec::new();
        let mut has_acted = false;
        for id in by_precedence(&draft.world) {
            while draft.log.bugs.iter().all(|(failed, _)| *failed != id) {
                let before = Arc::clone(&draft.world.tasks[&id]);
                match bugs::catch(|| step(draft, &before, &claims)) {
                    Ok(Some(status)) => {
                        if status != before.status {
                            new_statuses.push((id, status));
                        }
                        break;
                    }
                    Ok(None) => {
                        let count = actions.entry(id).or_default();
                        *count += 1;
                        if *count > bugs::MOST_ACTIONS {
                            bugs::pause(draft, id, "its plan never settles".to_owned());
                        }
                    }
                    Err(bug) => bugs::pause(draft, id, bug),
                }
                claims.replace(&before, &draft.world.tasks[&id]);
                has_acted = true;
            }
        }
        if !has_acted {
            for (id, status) in new_statuses {
                let set_status =
                    || draft.edit(id, |task, _, log| lifecycle::set_status(task, log, status));
                if let Err(bug) = bugs::catch(set_status) {
                    bugs::pause(draft, id, bug);
                }
            }
            return;
        }
    }
}

/// Takes a task's next action, or returns its status if it has none.
fn step(draft: &mut Draft, task: &Task, claims: &Claims) -> Option<Status> {
    match decide::decide(View { task, world: &draft.world, claims, now: draft.log.now }) {
        Decision::Act(action) => {
            draft.edit(task.id, |task, world, log| act::act(task, world, log, action));
            None
        }
        Decision::Wait(wait) => Some(wait.status(task, &draft.world.policy)),
        Decision::Running => Some(Status::without_reason(State::Running)),
        Decision::Done => Some(Status::without_reason(State::Done)),
    }
}

/// The order in which tasks get free slots: finishing work beats starting more.
fn by_precedence(world: &World) -> Vec<TaskId> {
    let key = |task: &Arc<Task>| {
        let has_begun = task.workspace.is_some() || task.spec.parent.is_some();
        (
            !task.queue.has_lock(),
            // A child lands before its parent can begin another turn.
            !(task.lands_on_parent() && world.is_cleared_to_land(task)),
            !task.queue.is_suspect(),
            !has_begun,
            task.workspace.is_none(),
            Reverse(task.spec.priority),
            task.id,
        )
    };
    let mut keys: Vec<_> = world.tasks.values().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(.., id)| id).collect()
}
