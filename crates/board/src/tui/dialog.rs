//! Dialogs that ask for text or for a confirmation.

use crate::ColourRole;
use inspan_core::TaskId;
use inspan_protocol::api::Action;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use crate::tui::ApiRequest;
use crate::tui::accidental_answer_guard::DisplayedQuestion;
use crate::tui::canvas::{Canvas, bottom, wrap};
use crate::tui::key_event::{Key, KeyHint};
use crate::tui::screen::{EventResult, Screen};
use crate::tui::text_field::TextField;

/// Sends `request` if the answer is yes.
pub(crate) fn confirm(question: String, request: ApiRequest) -> EventResult {
    EventResult::open(ConfirmDialog {
        question,
        on_submit: Box::new(move || EventResult::request(request.clone())),
    })
}

/// Closes the current screen if the answer is yes.
pub(crate) fn confirm_leaving(question: &str) -> EventResult {
    EventResult::open(ConfirmDialog {
        question: question.to_owned(),
        on_submit: Box::new(|| EventResult::CloseTwo),
    })
}

/// Asks for text, and sends the action that it makes. The dialog stays open if there is none.
pub(crate) fn prompt(
    key: String,
    title: String,
    action: impl Fn(String) -> Option<Action> + 'static,
) -> EventResult {
    EventResult::open(TextDialog::new(key, title, "", move |text| {
        action(text).map_or(EventResult::Handled, EventResult::act)
    }))
}

pub(crate) struct TextDialog {
    /// Names its draft.
    key: String,
    initial: String,
    title: String,
    field: TextField,
    on_submit: Box<dyn Fn(String) -> EventResult>,
}

impl TextDialog {
    pub(crate) fn new(
        key: String,
        title: String,
        initial: &str,
        on_submit: impl Fn(String) -> EventResult + 'static,
    ) -> Self {
        let field = TextField::new(initial, "", true);
        Self { key, initial: field.text(), title, field, on_submit: Box::new(on_submit) }
    }
}

impl Screen for TextDialog {
    fn has_unsent_text(&self) -> bool {
        !self.field.text().is_empty()
    }

    fn draft(&self) -> Option<(String, Option<String>)> {
        Some((self.key.clone(), Some(self.field.text()).filter(|text| *text != self.initial)))
    }

    fn restore(&mut self, text: &str) {
        self.field = TextField::new(text, "", true);
    }

    fn on_text_input(&mut self, event: &Event) -> bool {
        self.field.on_text_input(event, &[])
    }

    fn key(&mut self, key: Key) -> EventResult {
        match key {
            Key::Enter => (self.on_submit)(self.field.text().trim().to_owned()),
            Key::Esc => EventResult::Leave,
            _ => EventResult::Handled,
        }
    }

    fn on_success(&mut self, _: &ApiRequest, _: Option<TaskId>) -> EventResult {
        EventResult::Close
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let rows =
            wrap(ColourRole::Plain, &self.field.text(), usize::from(area.width).saturating_sub(5))
                .len();
        let inside =
            canvas.boxed(bottom(&mut area, rows.min(8) + 2), &self.title, ColourRole::Active);
        self.field.draw(canvas, inside, true);
    }

    fn hints(&self) -> Vec<KeyHint> {
        vec![
            (Key::Enter, "enter", "done"),
            (Key::Other, "ctrl-j", "new line"),
            (Key::Esc, "esc", "later"),
        ]
    }

    fn is_overlay(&self) -> bool {
        true
    }
}

struct ConfirmDialog {
    question: String,
    on_submit: Box<dyn Fn() -> EventResult>,
}

impl Screen for ConfirmDialog {
    fn decision(&self) -> Option<DisplayedQuestion> {
        Some(DisplayedQuestion::Confirmation(self.question.clone()))
    }

    fn key(&mut self, key: Key) -> EventResult {
        match key {
            Key::Char('y') => (self.on_submit)(),
            Key::Char('n' | 'q') | Key::Esc => EventResult::Close,
            _ => EventResult::Handled,
        }
    }

    fn on_success(&mut self, _: &ApiRequest, _: Option<TaskId>) -> EventResult {
        EventResult::Close
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let lines =
            wrap(ColourRole::Strong, &self.question, usize::from(area.width).saturating_sub(4));
        let inside = canvas.boxed(bottom(&mut area, lines.len() + 2), "", ColourRole::Attention);
        canvas.lines(inside, lines);
    }

    fn hints(&self) -> Vec<KeyHint> {
        vec![(Key::Char('y'), "y", "yes"), (Key::Char('n'), "n", "no")]
    }

    fn is_overlay(&self) -> bool {
        true
    }
}
