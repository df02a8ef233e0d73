//! Making schedules, and firing them when their time comes.

use std::sync::Arc;
use std::time::Duration;

use inspan_core::{
    Actor, Command, NewTask, Order, Refusal, Reply, Rule, Schedule, ScheduleCommand, ScheduleId,
    Tick, Token,
};
use inspan_protocol::api::{ScheduleRequest, TaskRequest};
use inspan_protocol::view::ScheduleView;
use inspan_sys::{faults, random_token};
use jiff::Timestamp;

use crate::api::Call;
use crate::cron::Clock;
use crate::state::Daemon;

/// Timers stand still while the machine sleeps.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_secs(30);

pub(crate) async fn run(daemon: Arc<Daemon>) {
    let mut worlds = daemon.world.clone();
    loop {
        let world = Arc::clone(&worlds.borrow_and_update());
        let times = world.schedules.values().filter_map(|it| Some((it.next?, it.id)));
        let Some((due, id)) = times.min().filter(|_| !world.draining) else {
            if worlds.changed().await.is_err() {
                return;
            }
            continue;
        };
        match Duration::try_from(due.duration_since(Timestamp::now())) {
            Ok(wait) => _ = tokio::time::timeout(wait.min(LONGEST_WAIT), worlds.changed()).await,
            Err(_) => {
                let call = Call::unasked("schedule fire", Actor::Schedule { schedule: id });
                let Err(failure) = daemon.fire(id, Some(due), &call).await else { continue };
                tracing::warn!(schedule = %id, "cannot fire: {failure}");
                // Only a store that cannot be written keeps the failure from being recorded.
                if daemon.skip_firing(id, due, &failure).await.is_err() {
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }
}

impl Daemon {
    /// Also returns warnings. The files under `token` are for the caller to remove if it is refused.
    pub(crate) fn new_schedule(
        &self,
        token: &Token,
        ScheduleRequest { cron, zone, filter, mut task }: ScheduleRequest,
    ) -> Result<(Command, Vec<String>), Refusal> {
        let for_one_task = [
            ("--at", task.not_before.is_some()),
            ("--branch", task.branch.is_some()),
            ("--issue", task.issue.is_some()),
            ("--title", task.title.is_some() && filter.is_some()),
            ("--key", task.key.is_some()),
            ("--stack-on", task.stack_on.is_some()),
        ];
        if let Some((flag, _)) = for_one_task.iter().find(|(_, is_given)| *is_given) {
            let message = format!("{flag} is for one task, and a schedule adds many");
            return Err(Refusal::bad_input(message, format!("leave out {flag}")));
        }
        let rule = Rule { cron: cron.split_whitespace().collect::<Vec<_>>().join(" "), zone };
        let mut next = first_firing(&rule)?;
        if let Some((filter, dir)) = filter.as_ref().zip(task.repos.first()) {
            self.watched_tracker(filter, dir, &self.inherit(task.environment.clone()))?
                .issues(filter)?;
            (task.prompt, next) = (Some(filter.describe()), Timestamp::now());
        }
        let (new, warnings) = self.new_task(token, Order::default(), task)?;
        let next = (!new.paused).then_some(next);
        let schedule = Schedule { next, filter, ..paused_schedule(rule, new) };
        Ok((Command::Schedule(ScheduleCommand::Add(Box::new(schedule))), warnings))
    }

    /// With `due`, because that time has come. However many have passed since, the next is ahead.
    pub(crate) async fn fire(
        self: &Arc<Self>,
        id: ScheduleId,
        due: Option<Timestamp>,
        call: &Call,
    ) -> Result<Reply, Refusal> {
        let (schedule, token) = (Arc::clone(self.world().schedule(id)?), random_token());
        if schedule.filter.is_some() {
            return self.look_for_issues(schedule, due, call.who()).await;
        }
        let prepare = {
            let token = token.clone();
            move |daemon: &Self| {
                let environment =
                    daemon.kept_environment(&schedule.token, &schedule.environment)?;
                daemon.keep_environment(&token, &schedule.environment, &environment)?;
                let attachments = daemon.attach(&token, &schedule.order.attachments)?;
                let next = Clock::of(&schedule.rule)?.after(Timestamp::now());
                let tick = due.map(|due| Tick { due, next });
                Ok(Command::Schedule(ScheduleCommand::Fire {
                    schedule: id,
                    tick,
                    token,
                    attachments,
                }))
            }
        };
        let fired = async {
            let command = self.offload(prepare).await?;
            faults::point("schedule-before-firing");
            call.make(self, command).await
        };
        let reply = fired.await;
        faults::point("schedule-after-firing");
        self.keep_last_task_id();
        self.forget_unless_owned(&token)?;
        reply
    }

    /// Records why a firing failed, and moves on to the next. A rule that can no longer be read, as
    /// when its zone is gone, is paused.
    async fn skip_firing(
        &self,
        id: ScheduleId,
        due: Timestamp,
        failure: &Refusal,
    ) -> Result<(), Refusal> {
        let Some(schedule) = self.world().schedules.get(&id).cloned() else { return Ok(()) };
        let next = Clock::of(&schedule.rule).ok().and_then(|it| it.after(Timestamp::now()));
        let skipped = ScheduleCommand::Record {
            schedule: id,
            tick: Some(Tick { due, next }),
            added: Vec::new(),
            failure: Some(failure.to_string()),
        };
        self.engine.command(Command::Schedule(skipped), None).await.map(drop)
    }

    /// Each issue's key keeps it from a second task, whatever is cut short here.
    async fn look_for_issues(
        self: &Arc<Self>,
        watch: Arc<Schedule>,
        due: Option<Timestamp>,
        who: Actor,
    ) -> Result<Reply, Refusal> {
        let environment = self.kept_environment(&watch.token, &watch.environment)?;
        let (known, given) = (Arc::clone(&watch), environment.clone());
        let tickets = self
            .offload(move |it| {
                it.new_issues(&known, &known.filter.clone().unwrap_or_default(), &given)
            })
            .await;
        let (mut added, mut failure) = (Vec::new(), tickets.as_ref().err().cloned());
        for ticket in tickets.unwrap_or_default() {
            let token = random_token();
            let (own, mut start) =
                (token.clone(), Order { schedule: Some(watch.id), ..watch.order.clone() });
            let mut request = TaskRequest {
                after: start.after.clone(),
                attachments: start.attachments.clone(),
                environment: Some(environment.clone()),
                ..TaskRequest::default()
            };
            let prepare = move |daemon: &Self| {
                daemon.take_up(ticket, &mut start, &mut request)?;
                Ok(Command::Add(Box::new(daemon.new_task(&own, start, request)?.0)))
            };
            let call = Call::unasked("add", who);
            let adding = async { call.make(self, self.offload(prepare).await?).await };
            match adding.await {
                Ok(reply) => added.extend(reply.tasks),
                Err(refusal) => failure = Some(refusal),
            }
            self.keep_last_task_id();
            self.forget_unless_owned(&token)?;
        }
        let tick = due
            .map(|due| {
                Clock::of(&watch.rule).map(|it| Tick { due, next: it.after(Timestamp::now()) })
            })
            .transpose()?;
        let looked = ScheduleCommand::Record {
            schedule: watch.id,
            tick,
            added,
            failure: failure.as_ref().map(Refusal::to_string),
        };
        let reply = self.engine.command(Command::Schedule(looked), None).await;
        failure.filter(|_| due.is_none()).map_or(reply, Err)
    }
}

/// One that adds the like of this task. The planner gives it its id.
pub(crate) fn paused_schedule(rule: Rule, task: NewTask) -> Schedule {
    let NewTask { order, settings, flow, token, environment, .. } = task;
    Schedule {
        id: ScheduleId(0),
        rule,
        token,
        environment,
        order,
        settings,
        flow,
        created_at: Timestamp::now(),
        next: None,
        task: None,
        last: None,
        filter: None,
    }
}

pub(crate) fn first_firing(rule: &Rule) -> Result<Timestamp, Refusal> {
    Clock::of(rule)?.after(Timestamp::now()).ok_or_else(|| {
        Refusal::bad_input(
            format!("`{}` can never fire", rule.cron),
            "give it a day that its months have",
        )
    })
}

pub(crate) fn view(schedule: &Schedule) -> ScheduleView {
    let (clock, order) = (Clock::of(&schedule.rule).ok(), &schedule.order);
    let in_words = |(next, clock): (Timestamp, &Clock)| {
        let wait = next.duration_since(Timestamp::now()).as_secs().max(0).unsigned_abs();
        let (day, today) =
            (clock.zone.to_datetime(next), clock.zone.to_datetime(Timestamp::now()).date());
        let on = match day.date() {
            date if date == today => "today".to_owned(),
            date if today.tomorrow().is_ok_and(|it| it == date) => "tomorrow".to_owned(),
            date if date.year() == today.year() => day.strftime("%a %-d %b").to_string(),
            _ => day.strftime("%a %-d %b %Y").to_string(),
        };
        let wait = inspan_core::text::span(Duration::from_secs(wait));
        format!("{on} at {}, in {wait}", day.strftime("%H:%M"))
    };
    ScheduleView {
        id: schedule.id,
        cron: schedule.rule.cron.clone(),
        zone: schedule.rule.zone.clone(),
        filter: schedule.filter.clone(),
        rule_in_words: clock.as_ref().map(Clock::describe),
        paused: schedule.next.is_none(),
        next: schedule.next,
        next_in_words: schedule.next.zip(clock.as_ref()).map(in_words),
        title: order.title.clone(),
        prompt: order.prompt.clone(),
        repos: order.repos.iter().map(|repo| repo.path.clone()).collect(),
        agent: schedule.settings.agent.clone(),
        flow: schedule.flow.name.clone(),
        created_at: schedule.created_at,
        last_fired_at: schedule.last.as_ref().map(|firing| firing.at),
        last_task: schedule.task,
        skipped: schedule.last.as_ref().and_then(|firing| firing.skipped.clone()),
    }
}
