//! The boxes that ask for words, or for a yes.

use crate::Tone;
use inspan_core::TaskId;
use ratatui::crossterm::event::Event;
use ratatui::layout::Rect;

use crate::tui::Request;
use crate::tui::canvas::{Canvas, bottom, wrap};
use crate::tui::field::Field;
use crate::tui::key::{Hint, Key};
use crate::tui::screen::{Next, Screen};
use crate::tui::steady::Decision;

pub(crate) struct Prompt {
    title: String,
    field: Field,
    then: Box<dyn Fn(String) -> Next>,
}

impl Prompt {
    pub(crate) fn new(title: String, words: &str, then: impl Fn(String) -> Next + 'static) -> Self {
        Self { title, field: Field::new(words, "", true), then: Box::new(then) }
    }
}

impl Screen for Prompt {
    fn has_unsent_words(&self) -> bool {
        !self.field.text().is_empty()
    }

    fn typed(&mut self, event: &Event) -> bool {
        self.field.typed(event, &[])
    }

    fn key(&mut self, key: Key) -> Next {
        match key {
            Key::Enter => (self.then)(self.field.text().trim().to_owned()),
            Key::Esc => Next::Close,
            _ => Next::Stay,
        }
    }

    fn granted(&mut self, _: &Request, _: Option<TaskId>) -> Next {
        Next::Close
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let rows =
            wrap(Tone::Plain, &self.field.text(), usize::from(area.width).saturating_sub(5)).len();
        let inside = canvas.boxed(bottom(&mut area, rows.min(8) + 2), &self.title, Tone::Active);
        self.field.draw(canvas, inside, true);
    }

    fn hints(&self) -> Vec<Hint> {
        vec![
            (Key::Enter, "enter", "done"),
            (Key::Other, "ctrl-j", "new line"),
            (Key::Esc, "esc", "never mind"),
        ]
    }

    fn is_overlay(&self) -> bool {
        true
    }
}

pub(crate) struct Confirm {
    question: String,
    then: Box<dyn Fn() -> Next>,
}

impl Confirm {
    pub(crate) fn new(question: String, then: impl Fn() -> Next + 'static) -> Self {
        Self { question, then: Box::new(then) }
    }
}

impl Screen for Confirm {
    fn decision(&self) -> Option<Decision> {
        Some(Decision::Confirmation(self.question.clone()))
    }

    fn key(&mut self, key: Key) -> Next {
        match key {
            Key::Char('y') => (self.then)(),
            Key::Char('n' | 'q') | Key::Esc => Next::Close,
            _ => Next::Stay,
        }
    }

    fn granted(&mut self, _: &Request, _: Option<TaskId>) -> Next {
        Next::Close
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let lines = wrap(Tone::Strong, &self.question, usize::from(area.width).saturating_sub(4));
        let inside = canvas.boxed(bottom(&mut area, lines.len() + 2), "", Tone::Attention);
        canvas.lines(inside, lines);
    }

    fn hints(&self) -> Vec<Hint> {
        vec![(Key::Char('y'), "y", "yes"), (Key::Char('n'), "n", "no")]
    }

    fn is_overlay(&self) -> bool {
        true
    }
}
