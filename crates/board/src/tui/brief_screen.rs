//! The Brief screen.

use inspan_core::TaskId;
use inspan_protocol::api::Brief;
use ratatui::layout::Rect;

use super::canvas::{Canvas, ClickTarget, Line, fit, rule, wrap};
use super::io_messages::{FetchedData, Subscription};
use super::key_event::{HELP, Key, KeyHint, move_index};
use super::screen::{EventResult, Screen};
use super::task::TaskPage;
use crate::{BriefSection, ColourRole, QuotaMeter, brief_sections, brief_summary};

#[derive(Default)]
pub(crate) struct BriefScreen {
    brief: Option<Brief>,
    sections: Vec<BriefSection>,
    cursor: usize,
    offset: usize,
}

impl BriefScreen {
    /// Each task, with whether its changes wait for review and whether it was sent back before.
    fn items(&self) -> Vec<(TaskId, bool, bool)> {
        let items = self.sections.iter().flat_map(|section| {
            section.entries.iter().map(|entry| (entry.task, section.is_review, entry.was_sent_back))
        });
        items.collect()
    }

    fn open(&self) -> EventResult {
        match self.items().get(self.cursor) {
            Some(&(task, true, was_sent_back)) => {
                EventResult::open(TaskPage::for_review(task, was_sent_back))
            }
            Some(&(task, ..)) => EventResult::open(TaskPage::new(task)),
            None => EventResult::Handled,
        }
    }
}

impl Screen for BriefScreen {
    fn subscriptions(&self) -> Vec<Subscription> {
        vec![Subscription::Brief]
    }

    fn on_data(&mut self, data: FetchedData) {
        if let FetchedData::Brief(brief) = data {
            self.sections = brief_sections(&brief);
            self.brief = Some(*brief);
            // The cursor stays on what waits, for as long as anything does.
            let waiting =
                self.sections.iter().filter(|section| section.colour == ColourRole::Attention);
            let waiting: usize = waiting.map(|section| section.entries.len()).sum();
            if self.cursor == waiting {
                self.cursor = 0;
            }
            self.cursor = move_index(self.cursor, 0, self.items().len());
        }
    }

    fn key(&mut self, key: Key) -> EventResult {
        match key.vertical() {
            Some(by) => self.cursor = move_index(self.cursor, by, self.items().len()),
            None if key == Key::Enter => return self.open(),
            None => return EventResult::Unhandled,
        }
        EventResult::Handled
    }

    fn click(&mut self, target: ClickTarget) -> EventResult {
        let ClickTarget::Item(index) = target else { return EventResult::Handled };
        self.cursor = index;
        self.open()
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let Some(brief) = &self.brief else { return };
        let width = usize::from(area.width);
        let mut heading = wrap(ColourRole::Strong, &brief_summary(brief, canvas.zone), width);
        for meter in brief.quotas.iter().map(|quota| QuotaMeter::new(quota, canvas.zone)) {
            heading.extend(wrap(meter.colour, &meter.sentence(), width));
        }
        heading.push(Line::default());
        canvas.stack(&mut area, heading);
        let mut lines = Vec::new();
        let mut focus = None;
        let mut index = 0;
        for section in &self.sections {
            lines.push(rule(Line::of(section.colour, section.title), width));
            for entry in &section.entries {
                let facts = Line::of(ColourRole::Dim, &entry.facts);
                let room = width.saturating_sub(facts.width() + 4);
                let title = Line::of(
                    ColourRole::Strong,
                    fit(&format!("{} {}", entry.task, entry.title), room),
                );
                let mut own = vec![title.spread(facts, width.saturating_sub(2))];
                for (colour, note) in &entry.notes {
                    own.extend(wrap(*colour, note, width.saturating_sub(2)));
                }
                let is_selected = index == self.cursor;
                if is_selected {
                    focus = Some(lines.len() - 1..lines.len() + own.len());
                }
                lines.extend(
                    own.into_iter()
                        .map(|line| line.marked(is_selected).target(ClickTarget::Item(index))),
                );
                index += 1;
            }
        }
        canvas.scrolled(area, lines, focus, &mut self.offset);
    }

    fn hints(&self) -> Vec<KeyHint> {
        vec![
            (Key::Enter, "enter", "open"),
            (Key::Esc, "esc", "board"),
            (Key::Char('q'), "q", "quit"),
            HELP,
        ]
    }
}
