//! Adding, pausing and firing schedules.

use std::path::PathBuf;
use std::sync::Arc;

use super::add;
use crate::error::UserError;
use crate::id::{ScheduleId, Token};
use crate::limits;
use crate::planner::edit::Draft;
use crate::schedule::{Firing, Schedule, ScheduleCommand};
use crate::spec::{NewTask, TaskSpec};
use crate::world::World;

pub(crate) fn apply(draft: &mut Draft, command: ScheduleCommand) -> Result<(), UserError> {
    let find = |id| draft.world.schedule(id).map(|schedule| Schedule::clone(schedule));
    let schedule = match command {
        ScheduleCommand::Add(schedule) => {
            check_new(&draft.world, &schedule)?;
            draft.log.counters.schedule += 1;
            Schedule { id: ScheduleId(draft.log.counters.schedule), ..*schedule }
        }
        ScheduleCommand::Replace(edited) => {
            let Schedule { next, task, last, rule, .. } = find(edited.id)?;
            let next = if rule == edited.rule { next } else { next.and(edited.next) };
            Schedule { next, task, last, ..*edited }
        }
        ScheduleCommand::SetNext(id, next) => {
            let schedule = find(id)?;
            // Resuming a schedule that is not paused must not skip a firing that is due.
            Schedule { next: next.map(|next| schedule.next.unwrap_or(next)), ..schedule }
        }
        ScheduleCommand::Remove(id) => {
            find(id)?;
            draft.world.schedules.remove(&id);
            return Ok(());
        }
        ScheduleCommand::Record { schedule, tick, added, failure } => {
            let mut schedule = find(schedule)?;
            if let Some(tick) = tick.filter(|tick| schedule.next == Some(tick.due)) {
                schedule.next = tick.next;
            }
            schedule.task = added.last().copied().or(schedule.task);
            schedule.last = Some(Firing { at: draft.log.now, skipped: failure });
            draft.reply.tasks = added;
            schedule
        }
        ScheduleCommand::Fire { schedule, tick, token, attachments } => {
            let mut schedule = find(schedule)?;
            // The task and the next time are stored together, so no tick fires twice.
            match tick {
                Some(tick) if schedule.next != Some(tick.due) => return Ok(()),
                Some(tick) => schedule.next = tick.next,
                None => {}
            }
            let skipped = why_skipped(&draft.world, &schedule);
            match &skipped {
                Some(why) if tick.is_none() => {
                    return Err(UserError::conflict(why, "let it finish, or cancel it"));
                }
                Some(_) => {}
                None => {
                    add::task(draft, new_task(&schedule, token, attachments))?;
                    schedule.task = draft.reply.tasks.last().copied();
                }
            }
            Schedule { last: Some(Firing { at: draft.log.now, skipped }), ..schedule }
        }
    };
    draft.reply.schedule = Some(schedule.id);
    draft.world.schedules.insert(schedule.id, Arc::new(schedule));
    Ok(())
}

fn check_new(world: &World, schedule: &Schedule) -> Result<(), UserError> {
    if world.schedules.len() >= limits::SCHEDULES {
        return Err(UserError::bad_input(
            format!("there are {} schedules, which is the limit", limits::SCHEDULES),
            "remove one first",
        ));
    }
    match schedule.spec.after.iter().find(|id| !world.tasks.contains_key(id)) {
        Some(missing) => Err(UserError::no_task(*missing)),
        None => Ok(()),
    }
}

fn why_skipped(world: &World, schedule: &Schedule) -> Option<String> {
    let earlier = world.tasks.get(&schedule.task?).filter(|task| !task.is_final())?;
    Some(format!("task {}, from the firing before, is not finished", earlier.id))
}

fn new_task(schedule: &Schedule, token: Token, attachments: Vec<PathBuf>) -> NewTask {
    NewTask {
        spec: TaskSpec { schedule: Some(schedule.id), attachments, ..schedule.spec.clone() },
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
