//! The Schedules screen.

use crate::ColourRole;
use inspan_core::{ScheduleId, text};
use inspan_protocol::api::ScheduleAction;
use inspan_protocol::view::ScheduleView;
use ratatui::layout::Rect;

use super::canvas::wrap;
use crate::tui::canvas::{Canvas, ClickTarget, Line, fit};
use crate::tui::key_event::{HELP, Key, KeyHint, move_index};
use crate::tui::screen::{EventResult, Screen};
use crate::tui::task::TaskPage;
use crate::tui::{ApiRequest, FetchedData, Subscription, dialog};
use crate::{goal_spending, goal_standing, goal_status};

#[derive(Default)]
pub(crate) struct SchedulesScreen {
    all: Option<Vec<ScheduleView>>,
    cursor: Option<ScheduleId>,
    offset: usize,
}

impl SchedulesScreen {
    fn all(&self) -> &[ScheduleView] {
        self.all.as_deref().unwrap_or_default()
    }

    fn selected(&self) -> usize {
        self.all().iter().position(|schedule| Some(schedule.id) == self.cursor).unwrap_or(0)
    }
}

fn lines(schedule: &ScheduleView, width: usize) -> Vec<Line> {
    let next = match &schedule.next_in_words {
        Some(next) => Line::of(ColourRole::Active, next),
        None => Line::of(ColourRole::Plain, "paused"),
    };
    let title =
        fit(&format!("{} {}", schedule.id, schedule.title), width.saturating_sub(next.width() + 2));
    let zone = schedule.zone.as_ref().map(|zone| format!(" ({zone})")).unwrap_or_default();
    let last = schedule.last_task.map(|task| format!(" · last task {task}")).unwrap_or_default();
    let in_words = schedule.rule_in_words.as_deref().unwrap_or_default();
    let rule = format!("{} · {in_words}{zone}{last}", schedule.cron);
    let mut lines = vec![
        Line::of(ColourRole::Strong, title).spread(next, width),
        Line::of(ColourRole::Dim, fit(&rule, width)),
    ];
    if let Some(goal) = &schedule.goal {
        let standing = goal_standing(goal);
        let spending = goal_spending(goal);
        let facts =
            format!("Metric: {standing} · {spending} this week · {}", goal_status(schedule, goal));
        lines.extend(wrap(ColourRole::Active, &facts, width));
    }
    if schedule.prompt.trim() != schedule.title {
        lines.extend(
            wrap(ColourRole::Plain, &text::head(&schedule.prompt, 1 << 10), width)
                .into_iter()
                .take(4),
        );
    }
    if let Some(why) = &schedule.skipped {
        lines.push(Line::of(ColourRole::Attention, fit(&format!("Skipped: {why}."), width)));
    }
    lines
}

impl Screen for SchedulesScreen {
    fn subscriptions(&self) -> Vec<Subscription> {
        vec![Subscription::Schedules]
    }

    fn on_data(&mut self, data: FetchedData) {
        if let FetchedData::Schedules(all) = data {
            self.all = Some(all);
        }
    }

    fn key(&mut self, key: Key) -> EventResult {
        if key == Key::Char('a') {
            return EventResult::NewSchedule;
        }
        let Some(schedule) = self.all().get(self.selected()) else { return EventResult::Unhandled };
        let request = |verb| ApiRequest::Schedule(schedule.id, verb);
        match key {
            Key::Char('p') if schedule.paused => {
                EventResult::request(request(ScheduleAction::Resume))
            }
            Key::Char('p') => EventResult::request(request(ScheduleAction::Pause)),
            Key::Char('r') => EventResult::request(request(ScheduleAction::Run)),
            Key::Char('e') => EventResult::EditSchedule(Box::new(schedule.clone())),
            Key::Char('x') => {
                dialog::confirm(crate::removal_question(schedule), request(ScheduleAction::Remove))
            }
            Key::Enter => schedule
                .last_task
                .map_or(EventResult::Handled, |id| EventResult::open(TaskPage::new(id))),
            _ if let Some(by) = key.vertical() => {
                self.click(ClickTarget::Item(move_index(self.selected(), by, self.all().len())))
            }
            _ => EventResult::Unhandled,
        }
    }

    fn click(&mut self, target: ClickTarget) -> EventResult {
        if let ClickTarget::Item(index) = target {
            self.cursor = self.all().get(index).map(|schedule| schedule.id);
        }
        EventResult::Handled
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        if self.all.as_ref().is_some_and(Vec::is_empty) {
            return canvas.placeholder(
                area,
                "No schedules",
                "A schedule adds a task again and again. Press a, and give it a rule under Repeat.",
            );
        }
        let mut all = Vec::new();
        let mut focus = None;
        for (index, schedule) in self.all().iter().enumerate() {
            let own = lines(schedule, usize::from(area.width).saturating_sub(2));
            let is_selected = index == self.selected();
            if is_selected {
                focus = Some(all.len()..all.len() + own.len());
            }
            all.extend(
                own.into_iter()
                    .map(|line| line.marked(is_selected).target(ClickTarget::Item(index))),
            );
            all.push(Line::default());
        }
        canvas.scrolled(area, all, focus, &mut self.offset);
    }

    fn hints(&self) -> Vec<KeyHint> {
        let own = self.all().get(self.selected()).into_iter().flat_map(|schedule| {
            let pause = (Key::Char('p'), "p", if schedule.paused { "resume" } else { "pause" });
            [
                (Key::Char('r'), "r", "run now"),
                pause,
                (Key::Char('e'), "e", "edit"),
                (Key::Char('x'), "x", "remove"),
                (Key::Enter, "enter", "last task"),
            ]
        });
        own.chain([(Key::Char('a'), "a", "add"), (Key::Tab, "tab", "agents"), HELP]).collect()
    }
}
