//! `schedule` and `watch`.

use hyper::Method;
use inspan_core::forge::IssueFilter;
use inspan_core::{ScheduleId, UserError, text};
use inspan_protocol::api::ScheduleEdit;
use inspan_protocol::api::{ScheduleAction, ScheduleRequest, ScheduleResult};
use inspan_protocol::view::ScheduleView;
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde_json::json;

use super::add;
use crate::args::{ScheduleCommand, TaskArgs, WatchIssuesArgs};
use crate::printer::{self, ATTENTION, BOLD, DIM, PLAIN, paint};
use crate::render::table::{cell, with_heading};
use crate::{Context, Exit, ExitResult};

pub(super) async fn schedule(command: ScheduleCommand, cx: &Context) -> ExitResult {
    match command {
        ScheduleCommand::Add { cron, task, tz } => {
            add(cron, tz, None, *task, cx).await?;
        }
        ScheduleCommand::Edit { id, task, cron, tz } => {
            let task = cx.client.resolve_paths(add::request(*task)?).await?;
            let edit = ScheduleEdit { cron, zone: tz, task, ..ScheduleEdit::default() };
            let edited: ScheduleResult =
                cx.client.send(Method::PATCH, &format!("/v1/schedules/{id}"), edit).await?;
            edited.warnings.iter().for_each(printer::warn);
            print(edited, cx);
        }
        ScheduleCommand::List => {
            let schedules: Vec<ScheduleView> = cx.client.get("/v1/schedules").await?;
            if schedules.is_empty() {
                cx.out.info("No schedules. Add one: inspan schedule add @daily PROMPT");
            }
            cx.out.data(&schedules[..], list);
        }
        ScheduleCommand::Pause { id } => print(act(id, ScheduleAction::Pause, cx).await?, cx),
        ScheduleCommand::Resume { id } => print(act(id, ScheduleAction::Resume, cx).await?, cx),
        ScheduleCommand::Run { id } => {
            let task = act(id, ScheduleAction::Run, cx).await?.task;
            if task.is_none() {
                cx.out.info("There is no new issue.");
            }
            cx.out.data(&task, |task| {
                task.as_ref().map(|task| task.row.id.to_string()).unwrap_or_default()
            });
        }
        ScheduleCommand::Remove { id } => {
            act(id, ScheduleAction::Remove, cx).await?;
            let message = format!("Schedule {id} is removed. The tasks that it added stay.");
            cx.out.data(&json!({"id": id, "removed": true}), |_| message);
        }
    }
    Ok(Exit::Success)
}

pub(super) async fn watch(
    WatchIssuesArgs { terms, trackers, cron, setting }: WatchIssuesArgs,
    cx: &Context,
) -> ExitResult {
    let mut filter = IssueFilter { trackers: trackers.0, ..IssueFilter::default() };
    terms.iter().for_each(|term| filter.add(term));
    add(cron, None, Some(filter), TaskArgs { prompt: None, file: None, issue: None, setting }, cx)
        .await?;
    Ok(Exit::Success)
}

async fn add(
    cron: String,
    tz: Option<String>,
    filter: Option<IssueFilter>,
    task: TaskArgs,
    cx: &Context,
) -> Result<(), UserError> {
    let zone = zone_or_own(tz, cx)?;
    let request =
        ScheduleRequest { cron, zone, filter, goal: None, task: add::new_task(task, cx).await? };
    let added: ScheduleResult = cx.client.post("/v1/schedules", request).await?;
    added.warnings.iter().for_each(printer::warn);
    if let Some(schedule) = &added.schedule {
        cx.out.info(describe(schedule));
        cx.out.data(schedule, |schedule| schedule.id.to_string());
    }
    Ok(())
}

/// `--tz`, or else the zone of this shell.
pub(super) fn zone_or_own(tz: Option<String>, cx: &Context) -> Result<Option<String>, UserError> {
    let zone = tz.or_else(|| TimeZone::system().iana_name().map(str::to_owned));
    if zone.is_none() && cx.client.environment.get("TZ").is_some() {
        let remedy = "give --tz a name such as Europe/Lisbon or UTC";
        return Err(UserError::bad_input("this shell's TZ is not the name of a time zone", remedy));
    }
    Ok(zone)
}

async fn act(
    id: ScheduleId,
    verb: ScheduleAction,
    cx: &Context,
) -> Result<ScheduleResult, UserError> {
    cx.client.post(&verb.route(id), ()).await
}

fn print(ScheduleResult { schedule, .. }: ScheduleResult, cx: &Context) {
    if let Some(schedule) = schedule {
        cx.out.data(&schedule, |schedule| paint(PLAIN, describe(schedule)));
    }
}

fn describe(schedule: &ScheduleView) -> String {
    let rule = schedule.rule_in_words.as_ref().unwrap_or(&schedule.cron);
    let zone = zone(schedule);
    let next = match &schedule.next_in_words {
        Some(next) => format!("It next fires {next}"),
        None => "It is paused".to_owned(),
    };
    format!("Schedule {}: {rule} ({zone}). {next}.", schedule.id)
}

fn zone(schedule: &ScheduleView) -> &str {
    schedule.zone.as_deref().unwrap_or("local time")
}

fn list(schedules: &[ScheduleView]) -> String {
    let mut rows = Vec::new();
    let mut skips = Vec::new();
    for schedule in schedules {
        let last = match (&schedule.skipped, schedule.last_task) {
            (Some(why), _) => {
                let skip = format!("Schedule {} skipped its last firing: {why}.", schedule.id);
                skips.push(paint(DIM, skip));
                cell(ATTENTION, "skipped")
            }
            (None, task) => cell(PLAIN, task.map_or("-".to_owned(), |task| format!("task {task}"))),
        };
        rows.push(vec![
            cell(BOLD, schedule.id),
            cell(PLAIN, &schedule.cron),
            cell(PLAIN, zone(schedule)),
            cell(PLAIN, schedule.next_in_words.as_deref().unwrap_or("paused")),
            last,
            cell(PLAIN, text::subject(&schedule.title)),
        ]);
    }
    let table = with_heading(&["ID", "RULE", "ZONE", "NEXT", "LAST", "TITLE"], rows);
    [table].into_iter().chain(skips).join("\n")
}
