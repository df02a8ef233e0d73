//! The wording about a goal that the CLI and the boards share.

use inspan_core::budget::to_dollars;
use inspan_core::goal::{MetricValue, Round};
use inspan_core::text;
use inspan_protocol::view::{GoalView, ScheduleView};

/// Whether it is at work, asks, is paused or waits for its next round.
pub fn goal_status(schedule: &ScheduleView, goal: &GoalView) -> String {
    match (goal.lead, &schedule.next_in_words) {
        (Some(lead), _) if goal.question.is_some() => format!("needs you, in task {lead}"),
        (_, Some(_)) if goal.spent_this_week_micro_usd >= goal.weekly_budget_micro_usd => {
            "waits for Monday, as its budget is used up".to_owned()
        }
        (Some(lead), _) => format!("at work, in task {lead}"),
        (None, Some(next)) => format!("next round {next}"),
        (None, None) => "paused".to_owned(),
    }
}

/// `12 (target 0 or lower)`.
pub fn goal_standing(goal: &GoalView) -> String {
    let value = goal.value.map_or("not measured".to_owned(), |value| value.to_string());
    match (&goal.metric, goal.target) {
        (None, _) => "none".to_owned(),
        (Some(_), Some(target)) => format!("{value} (target {target} or {})", goal.better),
        (Some(_), None) => format!("{value} ({} is better)", goal.better),
    }
}

/// `$3.10 of $25.00`.
pub fn goal_spending(goal: &GoalView) -> String {
    let [spent, budget] = [goal.spent_this_week_micro_usd, goal.weekly_budget_micro_usd]
        .map(|micros| text::dollars(to_dollars(micros)));
    format!("{spent} of {budget}")
}

/// The bottom and the top of a scale that has 0, the target and every value of the metric.
pub fn metric_scale(goal: &GoalView) -> (f64, f64) {
    let values = goal.rounds.iter().filter_map(|round| plotted(goal, round)).chain(goal.target);
    let (low, high) = values.fold((0.0, 0.0), |(low, high): (f64, f64), value| {
        (low.min(value.get()), high.max(value.get()))
    });
    (low, if high > low { high } else { low + 1.0 })
}

/// A round's value, unless that is of an earlier metric.
pub fn plotted(goal: &GoalView, round: &Round) -> Option<MetricValue> {
    round.metric.filter(|_| round.number >= goal.metric_since)
}
