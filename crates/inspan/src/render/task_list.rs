//! Formats lists of tasks and one-line statuses.

use anstyle::Style;
use inspan_core::task::State;
use inspan_core::text;
use inspan_core::text::dollars;
use inspan_protocol::view::{Overlap, TaskRow, TaskView, UsageView};
use itertools::Itertools;

use super::age;
use super::table::{cell, with_heading};
use crate::printer::{BOLD, DIM, PLAIN, paint};

const OVERLAPS_SHOWN: usize = 5;

pub(super) fn state_style(state: State) -> Style {
    super::style(inspan_board::ColourRole::of(state))
}

pub(crate) fn list<'a>(tasks: impl IntoIterator<Item = &'a TaskRow>) -> String {
    let rows = tasks.into_iter().map(|task| {
        let parent = task.parent.map(|parent| format!("(for {parent}) ")).unwrap_or_default();
        vec![
            cell(BOLD, task.id),
            cell(state_style(task.state), task.state),
            cell(PLAIN, task.step.as_deref().unwrap_or("-")),
            cell(PLAIN, age(task.since)),
            cell(PLAIN, task.usage.cost_usd.map_or("-".to_owned(), dollars)),
            cell(PLAIN, parent + &text::subject(&task.title)),
            cell(DIM, task.reason.as_deref().unwrap_or_default()),
        ]
    });
    with_heading(&["ID", "STATE", "STEP", "FOR", "COST", "TITLE", "REASON"], rows)
}

/// A warning for each of the first few pairs of tasks that change the same files.
pub(crate) fn overlaps(tasks: &[TaskRow]) -> Vec<String> {
    let is_listed = |id| tasks.iter().any(|task| task.id == id);
    let pairs =
        tasks.iter().flat_map(|task| task.overlaps.iter().map(move |other| (task.id, other)));
    let mut pairs = pairs.filter(|(id, other)| *id < other.task || !is_listed(other.task));
    let warning = |(id, other): (_, &Overlap)| {
        format!("tasks {id} and {} both change {}", other.task, text::listing(&other.files))
    };
    let mut warnings: Vec<String> = pairs.by_ref().take(OVERLAPS_SHOWN).map(warning).collect();
    if pairs.next().is_some() {
        warnings.push("more tasks overlap; `inspan show ID` lists a task's overlaps".to_owned());
    }
    warnings
}

/// A task's state, in one line.
pub(crate) fn status_line(task: &TaskRow) -> String {
    let state = paint(state_style(task.state), task.state);
    let more = match (task.state, &task.reason, &task.step) {
        (State::Running, _, Some(step)) => format!(" ({step})"),
        (State::Cancelled | State::Paused, ..) | (_, None, _) => String::new(),
        (_, Some(reason), _) => format!(". {}", text::one_line(reason)),
    };
    format!("Task {}: {state}{}", task.id, paint(PLAIN, more))
}

pub(crate) fn status_lines(tasks: &[TaskView]) -> String {
    tasks.iter().map(|task| status_line(&task.row)).join("\n")
}

/// A task's state, its total usage, and the command to run next.
pub(crate) fn status_report(task: &TaskView) -> String {
    let row = &task.row;
    let mut lines = vec![status_line(row)];
    let usage = usage(row.usage);
    if !usage.is_empty() {
        lines.push(paint(DIM, format!("In all: {usage}")));
    }
    if row.state == State::Paused
        && let Some(reason) = &row.reason
    {
        lines.push(paint(PLAIN, reason));
    }
    lines.extend(row.remedy.iter().map(|remedy| paint(PLAIN, format!("Type: {remedy}"))));
    lines.join("\n")
}

/// The parts of the usage that are known.
pub(super) fn usage(
    UsageView { cost_usd: cost, input_tokens: input, output_tokens: output }: UsageView,
) -> String {
    let parts = [
        cost.map(dollars),
        input.map(|n| format!("{n} tokens in")),
        output.map(|n| format!("{n} out")),
    ];
    parts.into_iter().flatten().join(", ")
}
