//! Firing schedules when their time comes.

use std::sync::Arc;
use std::time::Duration;

use inspan_core::planner_input::{Command, CommandReply};
use inspan_core::schedule::{DueAndNextTimes, Schedule, ScheduleCommand};
use inspan_core::trace::Actor;
use inspan_core::{RandomId, ScheduleId, UserError};
use inspan_protocol::api::ScheduleEdit;
use inspan_protocol::api::{ScheduleAction, ScheduleRequest};
use inspan_sys::{faults, random_token};
use jiff::Timestamp;

use crate::blocking_calls::RunBlocking;
use crate::cleanup::Cleaner;
use crate::cron::{CronSchedule, first_firing};
use crate::engine::EngineHandle;
use crate::intake::Intake;
use crate::log_errors::LogErrorExt;
use crate::request_context::RequestContext;
use crate::state_reader::StateReader;

/// Timers stop while the machine sleeps, so the wall clock is checked at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const RETRY_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct ScheduleRunner {
    engine: EngineHandle,
    state: StateReader,
    intake: Intake,
    cleaner: Cleaner,
}

impl ScheduleRunner {
    pub(crate) fn new(
        engine: EngineHandle,
        state: StateReader,
        intake: Intake,
        cleaner: Cleaner,
    ) -> Self {
        Self { engine, state, intake, cleaner }
    }

    pub(crate) async fn run(self) {
        let mut worlds = self.state.subscribe();
        loop {
            let world = Arc::clone(&worlds.borrow_and_update());
            let times =
                world.schedules.values().filter_map(|schedule| Some((schedule.next?, schedule.id)));
            let soonest = if world.draining { None } else { times.min() };
            let Some((due, id)) = soonest else {
                if worlds.changed().await.is_err() {
                    return;
                }
                continue;
            };
            if let Ok(wait) = Duration::try_from(due.duration_since(Timestamp::now())) {
                let _ = tokio::time::timeout(wait.min(LONGEST_WAIT), worlds.changed()).await;
                continue;
            }
            let call = RequestContext::internal("schedule fire", Actor::Schedule { schedule: id });
            let Err(failure) = self.fire(id, Some(due), &call).await else { continue };
            tracing::warn!(schedule = %id, "cannot fire: {failure}");
            // This fails only if the store cannot be written.
            if self.skip_firing(id, due, &failure).await.or_log("skip a firing").is_none() {
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
    }

    /// Also returns warnings. A goal's metric may take minutes to try, so nothing is added if the
    /// caller has left meanwhile.
    pub(crate) async fn add(
        &self,
        request: ScheduleRequest,
        call: &RequestContext,
        has_left: impl Fn() -> bool,
    ) -> Result<(CommandReply, Vec<String>), UserError> {
        let token = random_token();
        let added = async {
            let token = token.clone();
            let prepared =
                self.intake.offload(move |intake| intake.new_schedule(&token, request)).await?;
            if has_left() {
                return Err(UserError::failure("the request was given up", "send it again"));
            }
            Ok((call.submit(&self.engine, prepared.command).await?, prepared.warnings))
        };
        let added = added.await;
        self.cleaner.remove_unowned(vec![token]).await.and(added)
    }

    /// Also returns warnings.
    pub(crate) async fn edit(
        &self,
        id: ScheduleId,
        edit: ScheduleEdit,
        call: &RequestContext,
    ) -> Result<(CommandReply, Vec<String>), UserError> {
        let schedule = Arc::clone(self.state.world().schedule(id)?);
        let prepared =
            self.intake.offload(move |intake| intake.edit_schedule(&schedule, edit)).await?;
        Ok((call.submit(&self.engine, prepared.command).await?, prepared.warnings))
    }

    pub(crate) async fn act(
        &self,
        id: ScheduleId,
        verb: ScheduleAction,
        call: &RequestContext,
    ) -> Result<CommandReply, UserError> {
        let schedule = self.state.world().schedule(id).cloned();
        let command = match verb {
            ScheduleAction::Run => return self.fire(id, None, call).await,
            ScheduleAction::Pause => ScheduleCommand::SetNext(id, None),
            ScheduleAction::Resume => {
                ScheduleCommand::SetNext(id, Some(first_firing(&schedule.clone()?.rule)?))
            }
            ScheduleAction::Remove => ScheduleCommand::Remove(id),
        };
        let reply = call.submit(&self.engine, Command::Schedule(command)).await?;
        if let Ok(schedule) = schedule {
            self.cleaner.remove_unowned(vec![schedule.token.clone()]).await?;
        }
        Ok(reply)
    }

    /// `due` is the scheduled time that has come, or `None` if a person fires it by hand.
    async fn fire(
        &self,
        id: ScheduleId,
        due: Option<Timestamp>,
        call: &RequestContext,
    ) -> Result<CommandReply, UserError> {
        let schedule = Arc::clone(self.state.world().schedule(id)?);
        if schedule.filter.is_some() {
            return self.add_watched_issues(schedule, due, call.who()).await;
        }
        let token = random_token();
        let reply = self.add_task(schedule, due, token.clone(), call).await;
        faults::point("schedule-after-firing");
        self.cleaner.remove_unowned(vec![token]).await.and(reply)
    }

    async fn add_task(
        &self,
        schedule: Arc<Schedule>,
        due: Option<Timestamp>,
        token: RandomId,
        call: &RequestContext,
    ) -> Result<CommandReply, UserError> {
        let command = self.intake.offload(move |intake| {
            let attachments = intake.copy_schedule_files(&schedule, &token)?;
            let due_firing = due_firing(&schedule, due)?;
            Ok(ScheduleCommand::Fire { schedule: schedule.id, due_firing, token, attachments })
        });
        let command = Command::Schedule(command.await?);
        faults::point("schedule-before-firing");
        call.submit(&self.engine, command).await
    }

    /// Records why a firing failed, and moves on to the next one. The schedule is paused if its
    /// rule can no longer be read, as when its time zone is gone.
    async fn skip_firing(
        &self,
        id: ScheduleId,
        due: Timestamp,
        failure: &UserError,
    ) -> Result<(), UserError> {
        let Some(schedule) = self.state.world().schedules.get(&id).cloned() else { return Ok(()) };
        let skipped = ScheduleCommand::Record {
            schedule: id,
            due_firing: Some(DueAndNextTimes { due, next: first_firing(&schedule.rule).ok() }),
            added: Vec::new(),
            failure: Some(failure.to_string()),
        };
        self.engine.command(Command::Schedule(skipped), None).await?;
        Ok(())
    }

    /// This is safe to repeat after a crash, because an issue's key allows only one task.
    async fn add_watched_issues(
        &self,
        schedule: Arc<Schedule>,
        due: Option<Timestamp>,
        who: Actor,
    ) -> Result<CommandReply, UserError> {
        let watch = Arc::clone(&schedule);
        let issues = self.intake.offload(move |intake| intake.new_issues(&watch)).await;
        let mut failure = issues.as_ref().err().cloned();
        let mut added = Vec::new();
        for issue in issues.unwrap_or_default() {
            let token = random_token();
            let adding = async {
                let token = token.clone();
                let watch = Arc::clone(&schedule);
                let command =
                    self.intake.offload(move |intake| intake.new_issue_task(&token, &watch, issue));
                RequestContext::internal("add", who).submit(&self.engine, command.await?).await
            };
            match adding.await {
                Ok(reply) => added.extend(reply.tasks),
                Err(error) => failure = Some(error),
            }
            self.cleaner.remove_unowned(vec![token]).await?;
        }
        let record = ScheduleCommand::Record {
            schedule: schedule.id,
            due_firing: due_firing(&schedule, due)?,
            added,
            failure: failure.as_ref().map(UserError::to_string),
        };
        let reply = self.engine.command(Command::Schedule(record), None).await;
        match failure {
            Some(failure) if due.is_none() => Err(failure),
            _ => reply,
        }
    }
}

/// The next firing is always in the future, however many were missed since `due`.
fn due_firing(
    schedule: &Schedule,
    due: Option<Timestamp>,
) -> Result<Option<DueAndNextTimes>, UserError> {
    let next = CronSchedule::of(&schedule.rule)?.after(Timestamp::now());
    Ok(due.map(|due| DueAndNextTimes { due, next }))
}
