//! What front ends show of a schedule.

use std::time::Duration;

use inspan_core::goal::Goal;
use inspan_core::planner_input::CommandReply;
use inspan_core::schedule::Schedule;
use inspan_core::{TaskId, UserError, text};
use inspan_protocol::api::ScheduleResult;
use inspan_protocol::view::{GoalView, ScheduleView};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Queries;
use crate::cron::CronSchedule;
use crate::goal_task_results;
use crate::log_errors::LogErrorExt;

impl Queries {
    pub(crate) fn schedules(&self) -> Vec<ScheduleView> {
        self.state.world().schedules.values().map(|schedule| self.schedule_view(schedule)).collect()
    }

    /// The response to a command on a schedule.
    pub(crate) fn scheduled(
        &self,
        reply: CommandReply,
        warnings: Vec<String>,
    ) -> Result<ScheduleResult, UserError> {
        let world = self.state.world();
        let schedule = reply.schedule.and_then(|id| world.schedules.get(&id));
        let task = reply.tasks.first().map(|id| self.show(*id)).transpose()?;
        Ok(ScheduleResult {
            schedule: schedule.map(|schedule| self.schedule_view(schedule)),
            task,
            warnings,
        })
    }

    fn schedule_view(&self, schedule: &Schedule) -> ScheduleView {
        let goal = schedule.goal.as_ref().map(|goal| self.goal_view(goal, schedule.task));
        ScheduleView { goal, ..view(schedule) }
    }

    fn goal_view(&self, goal: &Goal, newest_lead: Option<TaskId>) -> GoalView {
        let world = self.state.world();
        let lead =
            newest_lead.and_then(|id| world.tasks.if_loaded(id)).filter(|lead| !lead.is_final());
        let settings = &goal.settings;
        GoalView {
            name: goal.name.clone(),
            metric: settings.metric.clone(),
            better: settings.better,
            target: settings.target,
            value: goal.value,
            metric_since: goal.metric_since,
            weekly_budget_micro_usd: settings.weekly_budget,
            spent_this_week_micro_usd: goal.spent_in(world.monday(Timestamp::now())),
            max_open: settings.max_open,
            memory: goal.memory.to_string(),
            rounds: goal.rounds.clone(),
            tasks: goal_task_results::of(goal, &self.state)
                .or_log("read a goal's tasks")
                .unwrap_or_default(),
            lead: lead.map(|lead| lead.id),
            question: lead.and_then(|lead| lead.asks.first()).map(|ask| ask.question.clone()),
        }
    }
}

fn view(schedule: &Schedule) -> ScheduleView {
    let recurrence = CronSchedule::of(&schedule.rule).ok();
    let zone = recurrence.as_ref().map(|recurrence| &recurrence.zone);
    let spec = &schedule.spec;
    ScheduleView {
        id: schedule.id,
        cron: schedule.rule.cron.clone(),
        zone: schedule.rule.zone.clone(),
        filter: schedule.filter.clone(),
        rule_in_words: recurrence.as_ref().map(CronSchedule::describe),
        paused: schedule.next.is_none(),
        next: schedule.next,
        next_in_words: schedule.next.zip(zone).map(|(next, zone)| in_words(next, zone)),
        title: spec.title.clone(),
        prompt: spec.prompt.clone(),
        repos: spec.repos.iter().map(|repo| repo.path.clone()).collect(),
        agent: schedule.settings.agent.clone(),
        check: schedule.settings.check_line(),
        flow: schedule.flow.name.clone(),
        created_at: schedule.created_at,
        last_fired_at: schedule.last.as_ref().map(|firing| firing.at),
        last_task: schedule.task,
        skipped: schedule.last.as_ref().and_then(|firing| firing.skipped.clone()),
        goal: None,
    }
}

fn in_words(next: Timestamp, zone: &TimeZone) -> String {
    let now = Timestamp::now();
    let today = zone.to_datetime(now).date();
    let then = zone.to_datetime(next);
    let day = match then.date() {
        date if date == today => "today".to_owned(),
        date if today.tomorrow().is_ok_and(|tomorrow| tomorrow == date) => "tomorrow".to_owned(),
        date if date.year() == today.year() => then.strftime("%a %-d %b").to_string(),
        _ => then.strftime("%a %-d %b %Y").to_string(),
    };
    let wait = Duration::from_secs(next.duration_since(now).as_secs().max(0).unsigned_abs());
    format!("{day} at {}, in {}", then.strftime("%H:%M"), text::duration(wait))
}
