//! Turning a request into a schedule, and a schedule's files into a task's.

use std::path::PathBuf;

use inspan_core::planner_input::Command;
use inspan_core::schedule::{CronRule, Schedule, ScheduleCommand};
use inspan_core::spec::{NewTask, TaskOrigin, TaskSpec};
use inspan_core::{RandomId, ScheduleId, UserError, text};
use inspan_git::Git;
use inspan_protocol::api::ScheduleRequest;
use inspan_protocol::api::{ScheduleEdit, TaskRequest};
use jiff::Timestamp;

use super::{AmendedTask, Intake, PreparedCommand, goals};
use crate::cron::first_firing;

impl Intake {
    pub(crate) fn new_schedule(
        &self,
        token: &RandomId,
        ScheduleRequest { cron, zone, filter, goal, mut task }: ScheduleRequest,
    ) -> Result<PreparedCommand, UserError> {
        must_suit_a_schedule(&task, filter.is_some())?;
        let filter = filter.map(inspan_forge::complete_filter).transpose()?;
        let rule = CronRule { cron: cron.split_whitespace().collect::<Vec<_>>().join(" "), zone };
        let mut next = first_firing(&rule)?;
        if let Some((filter, dir)) = filter.as_ref().zip(task.repos.first()) {
            // One query now, so that a bad filter or token is reported to the user.
            let environment = self.files.environment_for_request(task.environment.clone());
            self.watched_tracker(filter, dir, &environment)?.issues(filter)?;
            task.prompt = Some(inspan_forge::describe_filter(filter)?);
            next = Timestamp::now();
        }
        let mut start = TaskSpec::default();
        let new_goal = goal.as_ref().filter(|_| filter.is_none()).map(goals::named).transpose()?;
        if let Some(goal) = &new_goal {
            start.origin = TaskOrigin::Lead { answers_permissions: false };
            task.title.get_or_insert_with(|| format!("Goal {}", goal.name));
        }
        let (new, mut warnings) = self.new_task(token, start, task)?;
        let next = (!new.paused).then_some(next);
        let environment = self.files.load_environment(token, &new.environment)?;
        let mut schedule =
            Box::new(Schedule { next, filter, goal: new_goal, ..paused_schedule(rule, new) });
        warnings.extend(self.amend_goal(&mut schedule, goal.unwrap_or_default(), &environment)?);
        Ok(PreparedCommand { command: Command::Schedule(ScheduleCommand::Add(schedule)), warnings })
    }

    pub(crate) fn edit_schedule(
        &self,
        schedule: &Schedule,
        ScheduleEdit { cron, zone, goal, task }: ScheduleEdit,
    ) -> Result<PreparedCommand, UserError> {
        must_suit_a_schedule(&task, schedule.filter.is_some())?;
        let rule = CronRule {
            cron: cron.map_or_else(|| schedule.rule.cron.clone(), |cron| text::one_line(&cron)),
            zone: zone.or_else(|| schedule.rule.zone.clone()),
        };
        let next = Some(first_firing(&rule)?);
        let git = Git::new(self.files.load_environment(&schedule.token, &schedule.environment)?);
        let AmendedTask { spec, settings, flow, mut warnings } =
            self.amend(&schedule.token, schedule.spec.clone(), task, None, &git)?;
        let mut edited =
            Box::new(Schedule { rule, spec, settings, flow, next, ..schedule.clone() });
        warnings.extend(self.amend_goal(&mut edited, goal, git.environment())?);
        Ok(PreparedCommand {
            command: Command::Schedule(ScheduleCommand::Replace(edited)),
            warnings,
        })
    }

    /// Copies a schedule's environment and attachments for a new task. Returns the attachments.
    pub(crate) fn copy_schedule_files(
        &self,
        schedule: &Schedule,
        task: &RandomId,
    ) -> Result<Vec<PathBuf>, UserError> {
        let environment = self.files.load_environment(&schedule.token, &schedule.environment)?;
        self.files.save_environment(task, &schedule.environment, &environment)?;
        self.files.attach(task, &schedule.spec.attachments)
    }
}

/// A schedule that adds tasks like this one. The planner assigns its id.
pub(crate) fn paused_schedule(rule: CronRule, task: NewTask) -> Schedule {
    let NewTask { spec, settings, flow, token, environment, .. } = task;
    Schedule {
        id: ScheduleId(0),
        rule,
        token,
        environment,
        spec,
        settings,
        flow,
        created_at: Timestamp::now(),
        next: None,
        task: None,
        last: None,
        filter: None,
        goal: None,
    }
}

fn must_suit_a_schedule(task: &TaskRequest, is_watch: bool) -> Result<(), UserError> {
    let for_one_task = [
        ("--at", task.not_before.is_some()),
        ("--branch", task.branch.is_some()),
        ("--issue", task.issue.is_some()),
        ("--title", task.title.is_some() && is_watch),
        ("--follow-up", task.follow_up.is_some()),
        ("--key", task.key.is_some()),
        ("--stack-on", task.stack_on.is_some()),
    ];
    if let Some((flag, _)) = for_one_task.iter().find(|(_, is_given)| *is_given) {
        let message = format!("{flag} is for one task, and a schedule adds many");
        return Err(UserError::bad_input(message, format!("leave out {flag}")));
    }
    Ok(())
}
