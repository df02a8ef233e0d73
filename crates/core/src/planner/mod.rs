//! The planner: one pure function that makes every choice.
//!
//! An input first changes the tasks that it names (`commands`, `job_outcomes`, `runs`, `forge`). Then
//! every task that it can affect goes as far as it can: `decide` says what is next, and `apply_action` records it.
//!
//! Each subject is a set of functions that take only what they need. One that decides reads a task
//! and the world. One that changes something takes the task and the plan's [`PlanEventRecorder`], and takes the
//! world mutably only if it changes other tasks or shared state.

// Dispatch.
mod advance_tasks;
mod affected_backlog;
mod apply_action;
mod commands;
mod decide;
mod job_outcomes;

// Subjects.
mod checks;
mod delegation;
mod forge;
mod goal;
mod landing;
mod permissions;
mod review;
mod rewind_and_follow_up;
mod runs;
mod slots_and_limits;
mod workspace;

// What the subjects share.
mod asks;
mod decision_types;
mod event_recorder;
mod finish_and_cancel;
mod mutate_task;
mod panic_isolation;
mod queue_messages;
mod resource_claims;
mod retries;
mod start_and_stop_work;
mod step_transitions;
mod trace_spans;
mod wait_reasons;

use jiff::Timestamp;

use self::affected_backlog::LastBacklogPlan;
use self::event_recorder::PlanEventRecorder;
pub use self::goal::prompt::describe_round;
use self::mutate_task::DraftPlan;
use crate::error::UserError;
use crate::event::Event;
use crate::id::TaskId;
use crate::import::Artifact;
use crate::planner_input::{CommandReply, ExecutorReport, PlannerInput, RunUpdate};
use crate::run::RunEvent;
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
    pub reply: CommandReply,
    /// The tasks that the planner failed on, and therefore paused, each with what went wrong.
    pub bugs: Vec<(TaskId, String)>,
}

/// Only a command can be refused, and then nothing has changed.
pub fn plan(world: &World, input: PlannerInput, now: Timestamp) -> Result<Plan, UserError> {
    let mut draft = DraftPlan::new(world, now);
    let was_planned = world.is_planned_at(now) && !matches!(input, PlannerInput::Wake);
    let mut is_planned = false;
    match input {
        PlannerInput::Command(command) => {
            panic_isolation::catch(|| commands::apply(&mut draft, command))
                .map_err(|bug| panic_isolation::user_error(&bug))??;
        }
        PlannerInput::Observation(id, observation) => {
            is_planned = was_planned && is_bookkeeping(world, id, &observation);
            if let Err(bug) = panic_isolation::catch(|| observe(&mut draft, id, observation)) {
                draft = DraftPlan::new(world, now);
                panic_isolation::pause(&mut draft, id, bug);
                is_planned = false;
            }
        }
        PlannerInput::Wake => {}
    }
    if !is_planned {
        draft.world.last_full_plan = None;
        let backlog = if was_planned {
            LastBacklogPlan::planned_in(world)
        } else {
            LastBacklogPlan::Unplanned
        };
        advance_tasks::settle(&mut draft, &backlog);
        if draft.log.bugs.is_empty() {
            draft.world.record_full_plan(now);
        }
    }
    let DraftPlan { world, log, reply } = draft;
    let PlanEventRecorder { counters, events, spans, artifacts, bugs, .. } = log;
    Ok(Plan { world: World { counters, ..world }, events, spans, artifacts, reply, bugs })
}

/// Whether an observation records only facts that no decision reads until its run has ended. Most of
/// a run's journal is like that, and then no task needs to be planned again.
fn is_bookkeeping(world: &World, id: TaskId, observation: &ExecutorReport) -> bool {
    let ExecutorReport::Run { update, .. } = observation else { return false };
    match update {
        RunUpdate::Claimed(_) => true,
        // A message that begins another turn makes the run one that a budget or a pause can stop.
        RunUpdate::Journal { event: RunEvent::Message { .. }, .. } => world
            .tasks
            .if_loaded(id)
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

fn observe(draft: &mut DraftPlan, id: TaskId, observation: ExecutorReport) {
    draft.edit(id, |task, world, log| match observation {
        ExecutorReport::Job { job, result } => job_outcomes::apply(task, world, log, job, result),
        ExecutorReport::Run { run, update } => runs::journal::apply(task, world, log, run, update),
        ExecutorReport::Forge(update) => forge::apply_updates::apply(task, log, update),
    });
}
