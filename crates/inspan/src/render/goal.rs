//! Formats goals.

use inspan_board::{goal_spending, goal_standing, goal_status, metric_scale, plotted};
use inspan_core::budget::to_dollars;
use inspan_core::goal::{GoalTask, MetricValue};
use inspan_core::text;
use inspan_protocol::view::{GoalView, ScheduleView};
use itertools::Itertools;
use jiff::tz::TimeZone;

use super::table::{cell, with_heading};
use crate::printer::{ACTIVE, ATTENTION, BOLD, DIM, PLAIN, paint};

const BAR_WIDTH: f64 = 24.0;
const ROUNDS_SHOWN: usize = 30;

pub(crate) fn list(goals: &[(ScheduleView, GoalView)]) -> String {
    let row = |(schedule, goal): &(ScheduleView, GoalView)| {
        vec![
            cell(BOLD, &goal.name),
            cell(PLAIN, goal_standing(goal)),
            cell(PLAIN, goal.rounds.last().map_or(0, |round| round.number)),
            cell(PLAIN, goal_spending(goal)),
            cell(
                if goal.question.is_some() { ATTENTION } else { PLAIN },
                goal_status(schedule, goal),
            ),
        ]
    };
    with_heading(&["NAME", "METRIC", "ROUNDS", "THIS WEEK", "STATUS"], goals.iter().map(row))
}

pub(crate) fn summary(schedule: &ScheduleView, goal: &GoalView) -> String {
    let rule = schedule.rule_in_words.as_ref().unwrap_or(&schedule.cron);
    let paused = if schedule.paused { ", but it is paused" } else { "" };
    let facts = [
        ("Metric", Some(goal_standing(goal))),
        ("Command", goal.metric.as_deref().map(text::command_line)),
        (
            "Rounds",
            Some(format!("{rule}{paused}; at most {} open", text::count(goal.max_open, "task"))),
        ),
        ("This week", Some(goal_spending(goal))),
        ("Skipped", schedule.skipped.clone()),
        ("Asks", goal.question.clone()),
    ];
    let heading =
        format!("{}: {}", paint(BOLD, format!("Goal {}", goal.name)), goal_status(schedule, goal));
    let lines = facts.into_iter().filter_map(|(name, value)| {
        Some(format!("  {} {}", paint(DIM, format!("{name:10}")), paint(PLAIN, value?)))
    });
    [heading].into_iter().chain(lines).join("\n")
}

pub(crate) fn details(schedule: &ScheduleView, goal: &GoalView) -> String {
    let mut parts = vec![summary(schedule, goal), paint(PLAIN, schedule.prompt.trim())];
    if !goal.rounds.is_empty() {
        parts.push(rounds(goal));
    }
    let sections =
        [("Tasks", goal.tasks.iter().map(task).join("\n")), ("Memory", paint(PLAIN, &goal.memory))];
    for (heading, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        parts.push(format!("{}\n{body}", paint(BOLD, heading)));
    }
    parts.join("\n\n")
}

/// A bar shows the metric before each round, beside what the round then landed and cost.
fn rounds(goal: &GoalView) -> String {
    let (low, high) = metric_scale(goal);
    let bar = |value: MetricValue| {
        "█".repeat((BAR_WIDTH * (value.get() - low) / (high - low)).round() as usize)
    };
    let zone = TimeZone::system();
    let shown = &goal.rounds[goal.rounds.len().saturating_sub(ROUNDS_SHOWN)..];
    let rows = shown.iter().map(|round| {
        vec![
            cell(BOLD, round.number),
            cell(PLAIN, zone.to_datetime(round.started_at).strftime("%a %-d %b %H:%M")),
            cell(PLAIN, round.lead),
            cell(PLAIN, round.metric.map_or("-".to_owned(), |value| value.to_string())),
            cell(
                ACTIVE,
                match (round.metric, plotted(goal, round)) {
                    (Some(_), None) => "of an earlier metric".to_owned(),
                    (_, value) => value.map(bar).unwrap_or_default(),
                },
            ),
            cell(PLAIN, round.landed),
            cell(
                PLAIN,
                round.cost_micro_usd.map_or("-".to_owned(), |cost| text::dollars(to_dollars(cost))),
            ),
        ]
    });
    with_heading(&["ROUND", "STARTED", "LEAD", "METRIC", "", "LANDED", "COST"], rows)
}

fn task(task: &GoalTask) -> String {
    let facts = paint(DIM, format!("round {}, {}", task.round, task.outcome));
    let line = format!(
        "{}  {}  {facts}",
        paint(BOLD, format!("{:>4}", task.id.0)),
        paint(PLAIN, &task.title)
    );
    let rejections = task.rejections.iter().map(|why| format!("      {}", paint(ATTENTION, why)));
    [line].into_iter().chain(rejections).join("\n")
}
