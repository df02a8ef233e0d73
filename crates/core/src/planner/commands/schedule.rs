//! Adding, pausing and firing schedules.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::{add, pause_cancel_retry};
use crate::error::UserError;
use crate::id::{RandomId, ScheduleId, TaskId};
use crate::input_limits;
use crate::planner::goal;
use crate::planner::mutate_task::DraftPlan;
use crate::schedule::{Firing, Schedule, ScheduleCommand};
use crate::spec::{NewTask, TaskSpec};
use crate::world::World;

pub(crate) fn apply(draft: &mut DraftPlan, command: ScheduleCommand) -> Result<(), UserError> {
    let find = |id| draft.world.schedule(id).map(|schedule| Schedule::clone(schedule));
    let schedule = match command {
        ScheduleCommand::Add(schedule) => {
            check_new(&draft.world, &schedule)?;
            draft.log.counters.schedule += 1;
            Schedule { id: ScheduleId(draft.log.counters.schedule), ..*schedule }
        }
        ScheduleCommand::Replace(edited) => {
            let Schedule { next, task, last, rule, goal, .. } = find(edited.id)?;
            let next = if rule == edited.rule { next } else { next.and(edited.next) };
            let goal = goal
                .zip(edited.goal.clone())
                .map(|(goal, edited)| goal::edit(goal, edited, &draft.world));
            Schedule { next, task, last, goal, ..*edited }
        }
        ScheduleCommand::SetNext(id, next) => {
            let schedule = find(id)?;
            // Resuming a schedule that is not paused must not skip a firing that is due.
            Schedule { next: next.map(|next| schedule.next.unwrap_or(next)), ..schedule }
        }
        ScheduleCommand::Remove(id) => {
            let Schedule { task, goal, .. } = find(id)?;
            draft.world.schedules.remove(&id);
            // Nothing limits what a goal's round spends once the goal is gone.
            let is_open =
                |id: &TaskId| draft.world.tasks.if_loaded(*id).is_some_and(|lead| !lead.is_final());
            if let Some(lead) = task.filter(|id| goal.is_some() && is_open(id)) {
                draft.command(lead, |lead, _, log| pause_cancel_retry::pause(lead, log))?;
            }
            return Ok(());
        }
        ScheduleCommand::Record { schedule, due_firing, added, failure } => {
            let mut schedule = find(schedule)?;
            if let Some(due_firing) =
                due_firing.filter(|due_firing| schedule.next == Some(due_firing.due))
            {
                schedule.next = due_firing.next;
            }
            schedule.task = added.last().copied().or(schedule.task);
            schedule.last = Some(Firing { at: draft.log.now, skipped: failure });
            draft.reply.tasks = added;
            schedule
        }
        ScheduleCommand::Fire { schedule, due_firing, token, attachments } => {
            let mut schedule = find(schedule)?;
            // The task and the next time are stored together, so nothing fires twice.
            match due_firing {
                Some(due_firing) if schedule.next != Some(due_firing.due) => return Ok(()),
                Some(due_firing) => schedule.next = due_firing.next,
                None => {}
            }
            let skipped = why_skipped(&draft.world, &schedule, draft.log.now);
            match &skipped {
                Some(error) if due_firing.is_none() => return Err(error.clone()),
                Some(_) => {}
                None => {
                    add::task(draft, new_task(&schedule, token, attachments))?;
                    schedule.task = draft.reply.tasks.last().copied();
                    if let Some((lead, goal)) = schedule.task.zip(schedule.goal.as_mut()) {
                        goal.unread_lines.clear();
                        draft.edit(lead, |lead, _, _| {
                            lead.delegation.notes = Arc::clone(&goal.memory)
                        });
                    }
                }
            }
            let skipped = skipped.map(|error| error.message);
            Schedule { last: Some(Firing { at: draft.log.now, skipped }), ..schedule }
        }
    };
    draft.reply.schedule = Some(schedule.id);
    draft.world.schedules.insert(schedule.id, Arc::new(schedule));
    Ok(())
}

fn check_new(world: &World, schedule: &Schedule) -> Result<(), UserError> {
    if world.schedules.len() >= input_limits::SCHEDULES {
        return Err(UserError::bad_input(
            format!("there are {} schedules, which is the limit", input_limits::SCHEDULES),
            "remove one first",
        ));
    }
    if let Some(new) = &schedule.goal
        && world.goals().any(|goal| goal.name == new.name)
    {
        return Err(UserError::conflict(
            format!("there is a goal {} already", new.name),
            format!("choose another name, or change it with `inspan goal edit {}`", new.name),
        ));
    }
    match schedule.spec.after.iter().find(|id| !world.tasks.is_loaded(**id)) {
        Some(missing) => Err(UserError::no_task(*missing)),
        None => Ok(()),
    }
}

fn why_skipped(world: &World, schedule: &Schedule, now: Timestamp) -> Option<UserError> {
    let earlier = schedule.task.and_then(|id| world.tasks.if_loaded(id));
    if let Some(earlier) = earlier.filter(|task| !task.is_final()) {
        let why = format!("task {}, from the firing before, is not finished", earlier.id);
        return Some(UserError::conflict(why, "let it finish, or cancel it"));
    }
    let goal = schedule.goal.as_ref().filter(|goal| world.left_this_week(goal, now) == 0)?;
    let remedy =
        format!("wait until Monday, or run `inspan goal edit {} --weekly-budget USD`", goal.name);
    Some(UserError::conflict("this week's budget is used up", remedy))
}

fn new_task(schedule: &Schedule, token: RandomId, attachments: Vec<PathBuf>) -> NewTask {
    let mut spec = TaskSpec { schedule: Some(schedule.id), attachments, ..schedule.spec.clone() };
    if let Some(goal) = &schedule.goal {
        spec.title += &format!(", round {}", goal.next_round_number());
    }
    NewTask {
        spec,
        settings: schedule.settings.clone(),
        flow: Arc::clone(&schedule.flow),
        token,
        environment: schedule.environment.clone(),
        paused: false,
    }
}

/// For a restored backup: whatever was due in it may have fired since it was made.
pub(crate) fn pause_all(world: &mut World) {
    for schedule in world.schedules.values_mut() {
        Arc::make_mut(schedule).next = None;
    }
}
