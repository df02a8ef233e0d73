//! `goal`. A goal is a schedule, which these commands find by its name.

use hyper::Method;
use inspan_core::{UserError, UserErrorKind, text};
use inspan_protocol::api::{
    GoalRequest, ScheduleAction, ScheduleEdit, ScheduleRequest, ScheduleResult,
};
use inspan_protocol::view::{GoalView, ScheduleView};
use serde_json::json;

use super::{add, schedule};
use crate::args::{GoalArgs, GoalCommand};
use crate::client::Client;
use crate::{Context, Exit, ExitResult, printer, render};

const USUAL_RULE: &str = "@daily";

pub(super) async fn goal(command: GoalCommand, cx: &Context) -> ExitResult {
    match command {
        GoalCommand::Add(args) => {
            let goal = Some(request(&args, cx));
            let cron = args.cron.unwrap_or(USUAL_RULE.to_owned());
            let zone = schedule::zone_or_own(args.tz, cx)?;
            let task = add::new_task(args.task, cx).await?;
            let request = ScheduleRequest { cron, zone, filter: None, goal, task };
            print(cx.client.post("/v1/schedules", request).await?, cx);
            cx.out.info(format!("`inspan goal run {}` starts a round now.", args.name));
        }
        GoalCommand::Edit(args) => {
            let route = format!("/v1/schedules/{}", find(&args.name, &cx.client).await?.0.id);
            let goal = request(&args, cx);
            let task = cx.client.resolve_paths(add::request(args.task)?).await?;
            let edit = ScheduleEdit { cron: args.cron, zone: args.tz, goal, task };
            print(cx.client.send(Method::PATCH, &route, edit).await?, cx);
        }
        GoalCommand::List => {
            let goals = all(&cx.client).await?;
            if goals.is_empty() {
                cx.out.info("No goals. Add one: inspan goal add NAME --file GOAL.md");
            }
            let schedules = Vec::from_iter(goals.iter().map(|(schedule, _)| schedule));
            cx.out.data(&schedules, |_| render::goal::list(&goals));
        }
        GoalCommand::Show { name } => {
            let (schedule, goal) = find(&name, &cx.client).await?;
            cx.out.data(&schedule, |schedule| render::goal::details(schedule, &goal));
        }
        GoalCommand::Pause { name } => print(act(&name, ScheduleAction::Pause, cx).await?, cx),
        GoalCommand::Resume { name } => print(act(&name, ScheduleAction::Resume, cx).await?, cx),
        GoalCommand::Run { name } => {
            if let Some(lead) = act(&name, ScheduleAction::Run, cx).await?.task {
                cx.out.data(&lead, |lead| lead.row.id.to_string());
            }
        }
        GoalCommand::Remove { name } => {
            if let Some(lead) = act(&name, ScheduleAction::Remove, cx).await?.task {
                let id = lead.row.id;
                cx.out.info(format!("Its round, task {id}, is paused. Resume it with no weekly budget, or cancel it."));
            }
            let message = format!("The goal {name} is removed. Its tasks stay.");
            cx.out.data(&json!({"name": name, "removed": true}), |_| message);
        }
    }
    Ok(Exit::Success)
}

fn request(args: &GoalArgs, cx: &Context) -> GoalRequest {
    if args.metric.as_ref().is_some_and(|metric| !metric.is_empty()) {
        cx.out.info("Trying the metric on the base, after its setup…");
    }
    GoalRequest {
        name: Some(args.name.clone()),
        metric: args.metric.clone(),
        better: args.better,
        target: args.target,
        no_target: args.no_target,
        weekly_budget_micro_usd: args.weekly_budget,
        max_open: args.max_open,
    }
}

pub(super) async fn all(client: &Client) -> Result<Vec<(ScheduleView, GoalView)>, UserError> {
    let schedules: Vec<ScheduleView> = client.get("/v1/schedules").await?;
    let with_goal = |schedule: ScheduleView| schedule.goal.clone().map(|goal| (schedule, goal));
    Ok(schedules.into_iter().filter_map(with_goal).collect())
}

pub(super) async fn find(
    name: &str,
    client: &Client,
) -> Result<(ScheduleView, GoalView), UserError> {
    all(client).await?.into_iter().find(|(_, goal)| goal.name == name).ok_or_else(|| {
        let message = format!("there is no goal `{}`", text::subject(name));
        UserError::new(UserErrorKind::NotFound, message, "`inspan goal list` shows them all")
    })
}

async fn act(name: &str, verb: ScheduleAction, cx: &Context) -> Result<ScheduleResult, UserError> {
    cx.client.post(&verb.route(find(name, &cx.client).await?.0.id), ()).await
}

fn print(ScheduleResult { schedule, warnings, .. }: ScheduleResult, cx: &Context) {
    warnings.iter().for_each(printer::warn);
    if let Some(schedule @ ScheduleView { goal: Some(goal), .. }) = &schedule {
        cx.out.data(schedule, |schedule| render::goal::summary(schedule, goal));
    }
}
