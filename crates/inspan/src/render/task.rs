//! Tasks, in a line or a few each.

use anstyle::Style;
use inspan_core::text::dollars;
use inspan_core::{State, text};
use inspan_protocol::view::{Overlap, TaskRow, TaskView, UsageView};

use super::age;
use super::table::{cell, headed};
use crate::out::{BOLD, DIM, PLAIN, paint};

const OVERLAPS_SHOWN: usize = 5;

pub(super) fn state_style(state: State) -> Style {
    super::style(inspan_board::Tone::of(state))
}

pub(crate) fn list<'a>(tasks: impl IntoIterator<Item = &'a TaskRow>) -> String {
    let rows = tasks.into_iter().map(|task| {
        vec![
            cell(BOLD, task.id),
            cell(state_style(task.state), task.state),
            cell(PLAIN, task.step.as_deref().unwrap_or("-")),
            cell(PLAIN, age(task.since)),
            cell(PLAIN, task.usage.cost_usd.map_or("-".to_owned(), dollars)),
            cell(
                PLAIN,
                task.parent.map(|it| format!("(for {it}) ")).unwrap_or_default()
                    + &text::subject(&task.title),
            ),
            cell(DIM, task.reason.as_deref().unwrap_or_default()),
        ]
    });
    headed(&["ID", "STATE", "STEP", "FOR", "COST", "TITLE", "REASON"], rows)
}

/// A warning for each of the first few pairs of tasks that change the same files.
pub(crate) fn overlaps(tasks: &[TaskRow]) -> Vec<String> {
    let is_listed = |id| tasks.iter().any(|task| task.id == id);
    let pairs =
        tasks.iter().flat_map(|task| task.overlaps.iter().map(move |other| (task.id, other)));
    let mut pairs = pairs.filter(|(id, other)| *id < other.task || !is_listed(other.task));
    let said = |(id, other): (_, &Overlap)| {
        format!("tasks {id} and {} both change {}", other.task, text::listing(&other.files))
    };
    let mut warnings: Vec<String> = pairs.by_ref().take(OVERLAPS_SHOWN).map(said).collect();
    warnings.extend(
        pairs.next().map(|_| "more tasks overlap; `inspan show ID` names each one's".to_owned()),
    );
    warnings
}

/// Where a task stands, in a line.
pub(crate) fn standing(task: &TaskRow) -> String {
    let state = paint(state_style(task.state), task.state);
    let more = match (task.state, &task.reason, &task.step) {
        (State::Running, _, Some(step)) => format!(" ({step})"),
        (State::Cancelled | State::Paused, ..) | (_, None, _) => String::new(),
        (_, Some(reason), _) => format!(". {}", text::one_line(reason)),
    };
    format!("Task {}: {state}{}", task.id, paint(PLAIN, more))
}

pub(crate) fn standings(tasks: &[TaskView]) -> String {
    tasks.iter().map(|task| standing(&task.row)).collect::<Vec<_>>().join("\n")
}

/// Where a task stands, what it has used, and what to type.
pub(crate) fn outlook(task: &TaskView) -> String {
    let (row, mut lines) = (&task.row, vec![standing(&task.row)]);
    let usage = usage(row.usage);
    lines.extend(Some(paint(DIM, format!("In all: {usage}"))).filter(|_| !usage.is_empty()));
    lines.extend(
        row.reason.iter().filter(|_| row.state == State::Paused).map(|reason| paint(PLAIN, reason)),
    );
    lines.extend(row.remedy.iter().map(|remedy| paint(PLAIN, format!("Type: {remedy}"))));
    lines.join("\n")
}

/// As much as is known.
pub(super) fn usage(
    UsageView { cost_usd: cost, input_tokens: input, output_tokens: output }: UsageView,
) -> String {
    let parts = [
        cost.map(dollars),
        input.map(|n| format!("{n} tokens in")),
        output.map(|n| format!("{n} out")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
