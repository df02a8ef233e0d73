//! Draws the inbox and the list of tasks. A click's index refers to `HomeScreen::items`.

use crate::{ColourRole, is_draft, status_note};
use inspan_core::task::State;
use inspan_core::text;
use inspan_protocol::board::{Board, BoardRow};
use ratatui::layout::Rect;

use super::{HomeScreen, ListItem};
use crate::tui::ask_panel;
use crate::tui::canvas::{Canvas, ClickTarget, Line, fit, rule, top};
use crate::{RepoNames, ask_place};

impl HomeScreen {
    pub(super) fn draw_inbox(&mut self, canvas: &mut Canvas, area: &mut Rect, board: &Board) {
        let width = usize::from(area.width);
        let most = (usize::from(area.height) / 2).max(5);
        if board.open_asks == 0 {
            let all_clear =
                Line::of(ColourRole::Good, "✓ ").add(ColourRole::Strong, "Nothing needs you");
            return canvas.stack(area, [all_clear, Line::default()]);
        }
        let heading = Line::of(ColourRole::Attention, format!("Inbox {}", board.open_asks));
        canvas.stack(area, [rule(heading, width)]);
        let mut lines = Vec::new();
        let mut focus = None;
        let names = RepoNames::of_board(board);
        for (index, open_ask) in board.asks.iter().enumerate() {
            let is_selected = self.cursor == Some(ListItem::Ask(open_ask.id, open_ask.task));
            let place =
                format!(" {}{:>5}", ask_place(open_ask, &names), canvas.age(open_ask.opened_at));
            let place = Line::of(ColourRole::Dim, place);
            let room = width.saturating_sub(13 + place.width());
            let title = format!("{} {}", open_ask.task, open_ask.title);
            let line = Line::of(ColourRole::Attention, fit(open_ask.kind.as_str(), 11));
            let line = if is_selected || !open_ask.heads.is_empty() {
                line.add(ColourRole::Plain, fit(&title, room))
            } else {
                let question = fit(&format!("· {}", open_ask.question), room - room / 2);
                line.add(ColourRole::Plain, fit(&title, room / 2)).add(ColourRole::Dim, question)
            };
            let heading = line.then(place);
            let start = lines.len();
            lines.push(heading.marked(is_selected).target(ClickTarget::Item(index)));
            if is_selected {
                let height = most.saturating_sub(board.asks.len().min(3));
                let body = ask_panel::lines(
                    canvas.is_waiting,
                    open_ask,
                    width.saturating_sub(2),
                    height,
                    "enter opens the task",
                );
                lines.extend(body.into_iter().map(|line| line.marked(true)));
                focus = Some(start..lines.len());
            }
        }
        let height = lines.len().min(most.max(focus.as_ref().map_or(0, |focus| focus.len())));
        canvas.scrolled(top(area, height), lines, focus, &mut self.inbox_offset);
        top(area, 1);
    }

    pub(super) fn draw_tasks(&mut self, canvas: &mut Canvas, area: Rect, board: &Board) {
        let mut lines = Vec::new();
        let mut focus = None;
        let mut index = board.asks.len();
        let id_width = self.rows().map(|task| task.id.to_string().len()).max().unwrap_or(1);
        let width = usize::from(area.width).saturating_sub(2);
        for group in &board.groups {
            if self.listed(board, group).next().is_none() && !group.has_more {
                continue;
            }
            let mut heading = Line::of(ColourRole::Strong, group.section.title());
            if self.query.search.is_empty()
                && let Some(count) = board.counts.get(&group.section)
            {
                heading = heading.add(ColourRole::Dim, format!(" {count}"));
            }
            lines.push(rule(heading, area.width.into()));
            let rows =
                self.listed(board, group).map(|row| (ListItem::Task(row.task.id), Some(row)));
            for (item, row) in
                rows.chain(group.has_more.then_some((ListItem::More(group.section), None)))
            {
                let is_selected = self.cursor == Some(item);
                let line = match row {
                    Some(row) => task_line(canvas, row, id_width, width, is_selected),
                    None => Line::of(ColourRole::Dim, "… more"),
                };
                if is_selected {
                    focus = Some(lines.len() - 1..lines.len() + 1);
                }
                lines.push(line.marked(is_selected).target(ClickTarget::Item(index)));
                index += 1;
            }
        }
        canvas.scrolled(area, lines, focus, &mut self.tasks_offset);
    }
}

fn task_line(
    canvas: &Canvas,
    BoardRow { task, depth }: &BoardRow,
    id_width: usize,
    width: usize,
    is_selected: bool,
) -> Line {
    let mark = match task.state {
        State::NeedsYou => "!",
        State::Running => "●",
        State::Done => "✓",
        State::Cancelled => "×",
        State::Paused if !is_draft(task) => "‖",
        State::Queued | State::Waiting | State::Paused => "○",
    };
    let (step_width, agent_width) = if width > 110 { (13, 11) } else { (8, 7) };
    let agent_width = if task.pool.is_some() { 2 * agent_width } else { agent_width };
    let room = width.saturating_sub(id_width + step_width + agent_width + 19);
    let branch = if *depth > 0 { format!("{}└ ", "  ".repeat(depth - 1)) } else { String::new() };
    let overlap = task
        .overlaps
        .first()
        .map(|overlap| format!("Same files as {}. ", overlap.task))
        .unwrap_or_default();
    let note = overlap + &status_note(task).unwrap_or_default();
    // In a narrow terminal the title has priority. The line under the list shows the whole reason.
    let needed =
        Line::of(ColourRole::Plain, format!("{branch}{} ", text::subject(&task.title))).width();
    let title_room = match room {
        _ if note.is_empty() => room,
        70.. => (room / 2).min(60),
        _ if needed + 12 <= room => needed,
        _ => room,
    };
    let step = if task.state.is_final() { None } else { task.step.as_deref() };
    let title = fit(&task.title, title_room.saturating_sub(branch.chars().count()));
    let agent = fit(&crate::agent_label(task), agent_width);
    let cost = task.usage.cost_usd.map(text::dollars).unwrap_or_default();
    Line::of(ColourRole::of(task.state), mark)
        .add(ColourRole::Dim, format!(" {:>id_width$} {branch}", task.id.0))
        .add(if is_selected { ColourRole::Strong } else { ColourRole::Plain }, title)
        .add(ColourRole::Dim, format!(" {} ", fit(&note, room - title_room)))
        .add(ColourRole::Plain, fit(step.unwrap_or_default(), step_width))
        .add(ColourRole::Dim, format!(" {agent} {:>4}{cost:>8}", canvas.age(task.since)))
}
