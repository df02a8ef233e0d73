//! The tabs of a task's page that only show what they are given.

use crate::{Tone, happening, is_implied};
use inspan_core::{Event, Finding, TaskId, text};
use inspan_protocol::host::{Cells, Colour, Stretch};
use inspan_protocol::view::TaskView;
use jiff::tz::TimeZone;
use ratatui::style::{Color, Modifier, Style};

use crate::tui::ask;
use crate::tui::canvas::{Line, fit, wrap};

/// With the label before the first, in a column of `width`.
fn labelled(label: &str, width: usize, lines: Vec<Line>) -> Vec<Line> {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels
        .zip(lines)
        .map(|(label, line)| Line::of(Tone::Dim, fit(label, width)).then(line))
        .collect()
}

pub(crate) fn findings(task: &TaskView, width: usize) -> Vec<Line> {
    let mut all: Vec<&Finding> = task.findings.iter().collect();
    all.sort_by_key(|finding| finding.resolved);
    let finding = |it: &Finding| {
        let (tone, state) = crate::finding_standing(it);
        let about = format!(
            "{}  from {}",
            it.remark.place().unwrap_or_default(),
            it.step.as_deref().unwrap_or("you")
        );
        let heading = Line::of(tone, fit(state, 12)).add(Tone::Dim, about.trim_start());
        [heading].into_iter().chain(labelled(
            "",
            12,
            wrap(Tone::Plain, &it.remark.title, width.saturating_sub(12)),
        ))
    };
    all.into_iter().flat_map(finding).collect()
}

pub(crate) fn timeline(events: &[Event], zone: &TimeZone, width: usize) -> Vec<Line> {
    let event = |event: &Event| {
        let time = zone.to_datetime(event.at).strftime("%d %b %H:%M:%S").to_string();
        let (tone, said) = happening(&event.what);
        labelled(&time, 17, wrap(tone, &said, width.saturating_sub(17)))
    };
    events.iter().rev().filter(|event| !is_implied(&event.what)).flat_map(event).collect()
}

pub(crate) fn details(task: &TaskView, width: usize, is_waiting: bool) -> Vec<Line> {
    let asks = task.asks.iter().flat_map(|it| {
        ask::lines(is_waiting, it, width, usize::MAX, "").into_iter().chain([Line::default()])
    });
    let repos = task.row.repos.iter().map(|it| format!("{} in {}", it.base, it.path.display()));
    let ids = |ids: Vec<TaskId>| ids.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", ");
    let paths = |paths: Vec<&std::path::PathBuf>| {
        paths.iter().map(|it| it.display().to_string()).collect::<Vec<_>>().join("\n")
    };
    let facts = [
        ("Prompt", text::head(&task.prompt, 64 << 10)),
        ("Criteria", text::bullets(&task.criteria)),
        ("Base", repos.collect::<Vec<_>>().join("\n")),
        ("Worktree", paths(task.row.repos.iter().flat_map(|repo| &repo.worktree).collect())),
        ("Attached", paths(task.attachments.iter().collect())),
        ("Check", task.check.clone().unwrap_or_else(|| "none".to_owned())),
        (
            "Landing",
            format!(
                "{}, {}",
                task.land,
                if task.auto_land { "without asking" } else { "after your approval" }
            ),
        ),
        ("After", ids(task.after.clone())),
        ("Stacked on", ids(task.stack_on.into_iter().collect())),
        ("Attempts", ids(task.attempts.clone())),
        ("Same files", ids(task.row.overlaps.iter().map(|it| it.task).collect())),
        ("Set aside", task.set_aside.join("\n")),
        ("Summary", task.summary.clone().unwrap_or_default()),
    ];
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    asks.chain(known.flat_map(|(name, value)| {
        labelled(name, 12, wrap(Tone::Plain, &value, width.saturating_sub(12)))
    }))
    .collect()
}

pub(crate) fn terminal(cells: &Cells) -> Vec<Line> {
    let colour = |colour: Option<Colour>| match colour {
        Some(Colour::Indexed(index)) => Color::Indexed(index),
        Some(Colour::Rgb { r, g, b }) => Color::Rgb(r, g, b),
        None => Color::Reset,
    };
    let add = |line: Line, it: &Stretch| {
        let looks = [
            (it.bold, Modifier::BOLD),
            (it.faint, Modifier::DIM),
            (it.italic, Modifier::ITALIC),
            (it.underline, Modifier::UNDERLINED),
            (it.inverse, Modifier::REVERSED),
        ];
        let looks = looks.into_iter().filter_map(|(is_set, look)| is_set.then_some(look)).collect();
        line.styled(
            Style::new().fg(colour(it.foreground)).bg(colour(it.background)).add_modifier(looks),
            &it.text,
        )
    };
    let is_used =
        |line: &Vec<Stretch>| line.iter().any(|it| it.inverse || !it.text.trim().is_empty());
    let used = cells.lines.iter().rposition(is_used).map_or(0, |last| last + 1);
    cells.lines[..used].iter().map(|line| line.iter().fold(Line::default(), add)).collect()
}
