//! The top of a task's page: its title, its steps and its tabs.

use super::{Tab, TaskPage};
use crate::tui::ask_panel;
use crate::tui::canvas::{Canvas, ClickTarget, Line, fit, highlight, pack, rule, wrap};
use crate::{ColourRole, is_draft, progress, status_note};
use inspan_core::task::State;
use inspan_core::text;
use inspan_protocol::view::{TaskRow, TaskView};
use ratatui::layout::Rect;

impl TaskPage {
    pub(super) fn heading(&self, canvas: &Canvas, task: &TaskView, area: Rect) -> Vec<Line> {
        let row = &task.row;
        let width = usize::from(area.width);
        let mut lines = vec![title(canvas, row, width)];
        lines.extend(steps(task, width).into_iter().take(2));
        if self.tab != Tab::Details
            && let Some(open_ask) = self.ask()
        {
            let height = usize::from(area.height) / 3;
            let body = ask_panel::lines(
                canvas.is_waiting,
                open_ask,
                width.saturating_sub(2),
                height,
                "v shows it all",
            );
            lines.push(Line::default());
            lines.extend(
                body.into_iter().map(|line| Line::of(ColourRole::Attention, "▌ ").then(line)),
            );
        } else if row.state != State::NeedsYou
            && let Some(note) = status_note(row)
        {
            lines.extend(wrap(ColourRole::Plain, &note, width).into_iter().take(2));
        }
        if let Some(preview) = &task.preview {
            let about = format!("Preview of {}: ", text::commits(&preview.heads));
            lines.push(
                Line::of(ColourRole::Dim, about).add(ColourRole::Active, preview.urls.join(" ")),
            );
        }
        let tabs = self.tabs().into_iter().enumerate().map(|(index, tab)| {
            let style = highlight(tab == self.tab);
            Line::default().styled(style, format!(" {tab:?} ")).link(1, ClickTarget::Tab(index))
        });
        lines.extend([Line::default(), rule(tabs.fold(Line::default(), Line::then), width)]);
        lines
    }
}

fn title(canvas: &Canvas, row: &TaskRow, width: usize) -> Line {
    let state =
        if is_draft(row) { "draft".to_owned() } else { row.state.as_str().replace('_', " ") };
    let cost =
        row.usage.cost_usd.map(|cost| format!(" · {}", text::dollars(cost))).unwrap_or_default();
    let facts = Line::of(ColourRole::of(row.state), state).add(
        ColourRole::Dim,
        format!(" {} · {}{cost}", canvas.age(row.since), crate::agent_label(row)),
    );
    let title = fit(&format!("{} {}", row.id, row.title), width.saturating_sub(facts.width() + 2));
    Line::of(ColourRole::Strong, title).spread(facts, width)
}

fn steps(task: &TaskView, width: usize) -> Vec<Line> {
    let (passed, current) = progress(task);
    let steps = task.steps.iter().enumerate().map(|(index, step)| match index {
        _ if index < passed => Line::of(ColourRole::Good, "✓ ").add(ColourRole::Dim, &step.name),
        _ if Some(index) == current => {
            Line::of(ColourRole::of(task.row.state), "● ").add(ColourRole::Strong, &step.name)
        }
        _ => Line::of(ColourRole::Dim, format!("○ {}", step.name)),
    });
    pack(steps, " ─ ", width)
}
