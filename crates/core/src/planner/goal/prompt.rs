//! What a goal's lead is told, besides the goal itself.

use crate::budget::to_dollars;
use crate::goal::{Better, Goal, GoalTask, Round};
use crate::id::TaskId;
use crate::text;

const ROUNDS_TOLD: usize = 30;

/// The sections that follow a lead's prompt. `tasks` are those of the goal's last rounds, and `spent`
/// is for this week.
pub fn describe_round(goal: &Goal, lead: TaskId, tasks: &[GoalTask], spent: u64) -> String {
    let settings = &goal.settings;
    let dollars = |micros| text::dollars(to_dollars(micros));
    let mut parts = vec![format!(
        "## This round\n\nThis is round {} of a standing goal, and a new lead takes the next. Add the \
         few tasks that would help most now: at most {} can be open. Once they have ended, write what \
         the next lead should know in your notes, and call `finish`: a round does not wait for the goal to be met. \
         Of this week's {}, {} is spent.",
        goal.round_of(lead).map_or(goal.next_round_number(), |round| round.number),
        settings.max_open,
        dollars(settings.weekly_budget),
        dollars(spent),
    )];
    if let Some(metric) = &settings.metric {
        let target = settings.describe_target().map(|target| format!(" The target is {target}."));
        let rounds = &goal.rounds[goal.rounds.len().saturating_sub(ROUNDS_TOLD)..];
        parts.push(format!(
            "## The metric\n\ninspan runs this on the base before each round. {} is better.{} Improve \
             what it measures, and do not change how it is measured.\n\n{}\n\n{}",
            if settings.better == Better::Lower { "Lower" } else { "Higher" },
            target.unwrap_or_default(),
            text::fenced(metric),
            text::bullets(rounds.iter().filter(|round| round.number >= goal.metric_since).filter_map(|round| history_line(round, lead))),
        ));
    }
    let memory =
        if goal.memory.is_empty() { "It is empty.".to_owned() } else { text::fenced(&goal.memory) };
    parts.push(format!(
        "## The goal's memory\n\nThese are your notes. Earlier leads wrote them, and the person may have edited them.\n\n{memory}"
    ));
    if !tasks.is_empty() {
        parts.push(format!(
            "## What became of earlier tasks\n\nDo not add again what was turned down, unless you change it as asked.\n\n{}",
            text::fenced(&text::bullets(tasks.iter().map(task_line)))
        ));
    }
    parts.join("\n\n")
}

fn history_line(round: &Round, lead: TaskId) -> Option<String> {
    let value = round.metric?;
    Some(if round.lead == lead {
        format!("Now: {value}")
    } else {
        let landed = text::count(round.landed as usize, "task");
        format!("Before round {}: {value}, and then {landed} landed", round.number)
    })
}

fn task_line(task: &GoalTask) -> String {
    let heading =
        format!("Round {}, task {} ({}): {}", task.round, task.id, task.outcome, task.title);
    text::join([&heading].into_iter().chain(&task.rejections), "\n")
}
