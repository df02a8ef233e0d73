//! The boxes that ask for words, or for a yes.

use inspan_board::Tone;
use inspan_core::{TaskId, text};
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use ratatui_textarea::{TextArea, WrapMode};

use crate::Request;
use crate::app::{Next, Screen};
use crate::canvas::{Canvas, bottom, fit, style, wrap};
use crate::key::{Hint, Key};

/// Somewhere to type.
pub(crate) struct Field {
    area: TextArea<'static>,
    has_lines: bool,
}

impl Field {
    pub(crate) fn new(words: &str, placeholder: &str, has_lines: bool) -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        area.set_placeholder_text(placeholder);
        area.set_placeholder_style(style(Tone::Dim));
        area.set_wrap_mode(if has_lines { WrapMode::WordOrGlyph } else { WrapMode::None });
        area.insert_str(text::printable(words));
        Self { area, has_lines }
    }

    pub(crate) fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    /// Whether it has taken the event. Enter, Tab, Esc and the keys in `spared` are for its owner.
    pub(crate) fn typed(&mut self, event: &Event, spared: &[Key]) -> bool {
        match event {
            Event::Paste(words) => {
                let words = text::printable(&words.replace("\r\n", "\n").replace('\r', "\n"));
                self.area.insert_str(if self.has_lines { words } else { words.replace('\n', " ") });
            }
            Event::Key(key) => match Key::of(*key) {
                _ if key.code == KeyCode::Enter && key.modifiers.contains(KeyModifiers::ALT) => {
                    self.break_line()
                }
                Key::Ctrl('j' | 'm') => self.break_line(),
                // As in a shell. The text area would take it for "undo".
                Key::Ctrl('u') => _ = self.area.delete_line_by_head(),
                Key::Enter | Key::Tab | Key::BackTab | Key::Esc => return false,
                own if spared.contains(&own) => return false,
                _ => _ = self.area.input(*key),
            },
            _ => return false,
        }
        true
    }

    pub(crate) fn break_line(&mut self) {
        if self.has_lines {
            self.area.insert_newline();
        }
    }

    pub(crate) fn draw(&mut self, canvas: &mut Canvas, area: Rect, has_focus: bool) {
        self.area.set_cursor_style(if has_focus { Style::new().reversed() } else { Style::new() });
        if area.width > 1 && area.height > 0 {
            self.area.render(area, canvas.buffer);
        }
    }
}

/// Draws a box, and returns its inside.
pub(crate) fn boxed(canvas: &mut Canvas, area: Rect, title: &str, tone: Tone) -> Rect {
    let title = fit(title, usize::from(area.width).saturating_sub(6));
    let title =
        if title.trim().is_empty() { String::new() } else { format!(" {} ", title.trim_end()) };
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(style(tone));
    let block = block.title(title).padding(ratatui::widgets::Padding::horizontal(1));
    let inside = block.inner(area);
    Clear.render(area, canvas.buffer);
    block.render(area, canvas.buffer);
    inside.intersection(area)
}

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

    fn granted(&mut self, _: Option<TaskId>) -> Next {
        Next::Close
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let rows =
            wrap(Tone::Plain, &self.field.text(), usize::from(area.width).saturating_sub(5)).len();
        let inside = boxed(canvas, bottom(&mut area, rows.min(8) + 2), &self.title, Tone::Active);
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
    /// Without one, a yes goes to the screen under it as an empty text.
    request: Option<Request>,
}

impl Confirm {
    pub(crate) fn new(question: String, request: Option<Request>) -> Self {
        Self { question, request }
    }
}

impl Screen for Confirm {
    fn key(&mut self, key: Key) -> Next {
        match key {
            Key::Char('y') => {
                self.request.clone().map_or(Next::Write(String::new()), Next::request)
            }
            Key::Char('n' | 'q') | Key::Esc => Next::Close,
            _ => Next::Stay,
        }
    }

    fn granted(&mut self, _: Option<TaskId>) -> Next {
        Next::Close
    }

    fn draw(&mut self, canvas: &mut Canvas, mut area: Rect) {
        let lines = wrap(Tone::Strong, &self.question, usize::from(area.width).saturating_sub(4));
        let inside = boxed(canvas, bottom(&mut area, lines.len() + 2), "", Tone::Attention);
        canvas.lines(inside, lines);
    }

    fn hints(&self) -> Vec<Hint> {
        vec![(Key::Char('y'), "y", "yes"), (Key::Char('n'), "n", "no")]
    }

    fn is_overlay(&self) -> bool {
        true
    }
}
