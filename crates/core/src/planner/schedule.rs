//! Adding, pausing and firing schedules.

use std::path::PathBuf;
use std::sync::Arc;

use super::Draft;
use crate::{
    Firing, NewTask, Order, Refusal, Schedule, ScheduleCommand, ScheduleId, Tick, Token, limits,
};

impl Draft {
    pub(super) fn schedule(&mut self, command: ScheduleCommand) -> Result<(), Refusal> {
        match command {
            ScheduleCommand::Add(schedule) => {
                if self.world.schedules.len() >= limits::SCHEDULES {
                    return Err(Refusal::bad_input(
                        format!("there are {} schedules, which is the limit", limits::SCHEDULES),
                        "remove one first",
                    ));
                }
                let mut after = schedule.order.after.iter();
                if let Some(missing) = after.find(|id| !self.world.tasks.contains_key(id)) {
                    return Err(Refusal::no_task(*missing));
                }
                self.world.counters.schedule += 1;
                self.keep(Schedule { id: ScheduleId(self.world.counters.schedule), ..*schedule });
            }
            ScheduleCommand::SetNext(id, next) => {
                let schedule = self.find_schedule(id)?;
                // Resuming one that is not paused must not pass over a firing that is due.
                self.keep(Schedule {
                    next: next.map(|next| schedule.next.unwrap_or(next)),
                    ..schedule
                });
            }
            ScheduleCommand::Remove(id) => {
                self.find_schedule(id)?;
                self.world.schedules.remove(&id);
            }
            ScheduleCommand::Record { schedule, tick, added, failure } => {
                let mut schedule = self.find_schedule(schedule)?;
                if let Some(Tick { next, .. }) = tick.filter(|it| schedule.next == Some(it.due)) {
                    schedule.next = next;
                }
                schedule.task = added.last().copied().or(schedule.task);
                self.keep(Schedule {
                    last: Some(Firing { at: self.now, skipped: failure }),
                    ..schedule
                });
                self.reply.tasks = added;
            }
            ScheduleCommand::Fire { schedule, tick, token, attachments } => {
                self.fire(schedule, tick, token, attachments)?;
            }
        }
        Ok(())
    }

    fn fire(
        &mut self,
        id: ScheduleId,
        tick: Option<Tick>,
        token: Token,
        attachments: Vec<PathBuf>,
    ) -> Result<(), Refusal> {
        let mut schedule = self.find_schedule(id)?;
        if let Some(Tick { due, next }) = tick {
            // The task and the next time are stored together, so none fires twice.
            if schedule.next != Some(due) {
                return Ok(());
            }
            schedule.next = next;
        }
        let earlier = schedule.task.and_then(|task| self.world.tasks.get(&task));
        let skipped = earlier
            .filter(|task| !task.is_final())
            .map(|task| format!("task {}, from the firing before, is not finished", task.id));
        match &skipped {
            Some(why) if tick.is_none() => {
                return Err(Refusal::conflict(why, "let it finish, or cancel it"));
            }
            Some(_) => {}
            None => {
                self.add(NewTask {
                    order: Order { schedule: Some(id), attachments, ..schedule.order.clone() },
                    settings: schedule.settings.clone(),
                    flow: Arc::clone(&schedule.flow),
                    token,
                    environment: schedule.environment.clone(),
                    paused: false,
                })?;
                schedule.task = self.reply.tasks.last().copied();
            }
        }
        self.keep(Schedule { last: Some(Firing { at: self.now, skipped }), ..schedule });
        Ok(())
    }

    /// What a backup had due may have fired since it was made.
    pub(super) fn pause_schedules(&mut self) {
        for schedule in self.world.schedules.values_mut() {
            Arc::make_mut(schedule).next = None;
        }
    }

    fn find_schedule(&self, id: ScheduleId) -> Result<Schedule, Refusal> {
        self.world.schedule(id).map(|schedule| Schedule::clone(schedule))
    }

    fn keep(&mut self, schedule: Schedule) {
        self.reply.schedule = Some(schedule.id);
        self.world.schedules.insert(schedule.id, Arc::new(schedule));
    }
}
