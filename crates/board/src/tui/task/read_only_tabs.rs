//! The read-only tabs of a task's page.

use crate::{ColourRole, describe_event, is_redundant};
use inspan_core::event::Event;
use inspan_core::text;
use inspan_protocol::host::{Cells, Colour, StyledText};
use inspan_protocol::view::TaskView;
use inspan_protocol::view::TurnView;
use itertools::Itertools;
use jiff::tz::TimeZone;
use ratatui::style::{Color, Modifier, Style};

use crate::describe_turn;
use crate::tui::ask_panel;
use crate::tui::canvas::{ClickTarget, markdown};
use crate::tui::canvas::{Line, fit, labelled, wrap};

pub(crate) fn findings(task: &TaskView, width: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for finding in crate::sorted_findings(task) {
        let (colour, status) = crate::finding_status(finding);
        let place = finding.comment.place().unwrap_or_default();
        let about = format!("{place}  from {}", crate::finding_author(finding));
        lines.push(Line::of(colour, fit(status, 12)).add(ColourRole::Dim, about.trim_start()));
        let mut title = markdown(&finding.comment.title, width.saturating_sub(12));
        title.extend(
            finding
                .resolution
                .iter()
                .flat_map(|reason| wrap(ColourRole::Dim, reason, width.saturating_sub(12))),
        );
        lines.extend(labelled("", 12, title));
    }
    lines
}

pub(crate) fn timeline(events: &[Event], zone: &TimeZone, width: usize) -> Vec<Line> {
    let event = |event: &Event| {
        let time = zone.to_datetime(event.at).strftime("%d %b %H:%M:%S").to_string();
        let (colour, description) = describe_event(&event.kind);
        labelled(&time, 17, wrap(colour, &description, width.saturating_sub(17)))
    };
    events.iter().rev().filter(|event| !is_redundant(&event.kind)).flat_map(event).collect()
}

pub(crate) fn details(task: &TaskView, width: usize, is_waiting: bool) -> Vec<Line> {
    let mut lines = Vec::new();
    for open_ask in &task.asks {
        lines.extend(ask_panel::lines(is_waiting, open_ask, width, usize::MAX, ""));
        lines.push(Line::default());
    }
    if let Some(evidence) = &task.evidence
        && task.asks.iter().all(|ask| ask.evidence.is_none())
    {
        lines.extend(ask_panel::evidence_lines(&evidence.lines(), width));
        lines.push(Line::default());
    }
    let worktrees = task.row.repos.iter().flat_map(|repo| &repo.worktree);
    let mut details = vec![
        ("Prompt", text::head(&task.prompt, 64 << 10)),
        ("Criteria", text::bullets(&task.criteria)),
        ("Base", crate::bases(&task.row).join("\n")),
        ("Worktree", worktrees.map(|path| path.display()).join("\n")),
        ("Attached", task.attachments.iter().map(|path| path.display()).join("\n")),
        ("Check", task.check.clone().unwrap_or_else(|| "none".to_owned())),
        ("Landing", crate::landing(task)),
    ];
    details.extend(crate::related_tasks(task).map(|(label, ids)| (label, ids.iter().join(", "))));
    details.extend([
        ("Same files", task.row.overlaps.iter().map(|overlap| overlap.task).join(", ")),
        ("Set aside", task.set_aside.join("\n")),
        (
            "Children",
            task.child_tasks
                .iter()
                .map(|child| {
                    format!("{} {} ({})", child.id, text::subject(&child.title), child.state)
                })
                .join("\n"),
        ),
        ("Budget", task.cost_limit_usd.map(text::dollars).unwrap_or_default()),
    ]);
    for (label, value) in details.into_iter().filter(|(_, value)| !value.is_empty()) {
        lines.extend(labelled(
            label,
            12,
            wrap(ColourRole::Plain, &value, width.saturating_sub(12)),
        ));
    }
    if let Some(summary) = &task.summary {
        lines.extend(labelled("Summary", 12, markdown(summary, width.saturating_sub(12))));
    }
    lines
}

/// The newest first. `cursor` is an index into these lines.
pub(crate) fn turns(task: &TaskView, cursor: usize, width: usize) -> Vec<Line> {
    let line = |(index, turn): (usize, &TurnView)| {
        let words = fit(&describe_turn(turn), width.saturating_sub(12));
        let line = Line::of(ColourRole::Strong, format!("Turn {:<4} ", turn.number))
            .add(ColourRole::Plain, words);
        line.marked(index == cursor).target(ClickTarget::Item(index))
    };
    task.turns.iter().rev().enumerate().map(line).collect()
}

pub(crate) fn terminal(cells: &Cells) -> Vec<Line> {
    let colour = |colour: Option<Colour>| match colour {
        Some(Colour::Indexed(index)) => Color::Indexed(index),
        Some(Colour::Rgb { r, g, b }) => Color::Rgb(r, g, b),
        None => Color::Reset,
    };
    let add = |line: Line, run: &StyledText| {
        let modifiers = [
            (run.bold, Modifier::BOLD),
            (run.faint, Modifier::DIM),
            (run.italic, Modifier::ITALIC),
            (run.underline, Modifier::UNDERLINED),
            (run.inverse, Modifier::REVERSED),
        ];
        let modifiers = modifiers
            .into_iter()
            .filter_map(|(is_set, modifier)| is_set.then_some(modifier))
            .collect();
        let style = Style::new().fg(colour(run.foreground)).bg(colour(run.background));
        line.styled(style.add_modifier(modifiers), &run.text)
    };
    let is_used =
        |line: &Vec<StyledText>| line.iter().any(|run| run.inverse || !run.text.trim().is_empty());
    let used = cells.lines.iter().rposition(is_used).map_or(0, |last| last + 1);
    let screen = cells.lines[..used].iter().map(|line| line.iter().fold(Line::default(), add));
    cells.scrollback.iter().map(|line| Line::of(ColourRole::Plain, line)).chain(screen).collect()
}
