//! A text input.

use crate::ColourRole;
use inspan_core::text;
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::{TextArea, WrapMode};

use crate::tui::canvas::{Canvas, highlight, style};
use crate::tui::key_event::Key;

pub(crate) struct TextField {
    area: TextArea<'static>,
    is_multiline: bool,
}

impl TextField {
    pub(crate) fn new(content: &str, placeholder: &str, is_multiline: bool) -> Self {
        let mut area = TextArea::default();
        area.set_cursor_line_style(Style::new());
        area.set_placeholder_text(placeholder);
        area.set_placeholder_style(style(ColourRole::Dim));
        area.set_wrap_mode(if is_multiline { WrapMode::WordOrGlyph } else { WrapMode::None });
        area.insert_str(text::printable(content));
        Self { area, is_multiline }
    }

    pub(crate) fn text(&self) -> String {
        self.area.lines().join("\n")
    }

    /// `None` if it holds only white space.
    pub(crate) fn trimmed(&self) -> Option<String> {
        Some(self.text().trim().to_owned()).filter(|content| !content.is_empty())
    }

    /// Returns whether the field consumed the event. It leaves Enter, Tab, Esc and the keys in
    /// `reserved` to the screen.
    pub(crate) fn on_text_input(&mut self, event: &Event, reserved: &[Key]) -> bool {
        match event {
            Event::Paste(content) => {
                let content = text::printable(&content.replace("\r\n", "\n").replace('\r', "\n"));
                self.area.insert_str(if self.is_multiline {
                    content
                } else {
                    content.replace('\n', " ")
                });
            }
            Event::Key(key) => match Key::of(*key) {
                _ if key.code == KeyCode::Enter && key.modifiers.contains(KeyModifiers::ALT) => {
                    self.break_line()
                }
                Key::Ctrl('j' | 'm') => self.break_line(),
                // Delete to the start of the line, as a shell does. The text area's default is
                // undo.
                Key::Ctrl('u') => {
                    self.area.delete_line_by_head();
                }
                Key::Enter | Key::Tab | Key::BackTab | Key::Esc => return false,
                pressed if reserved.contains(&pressed) => return false,
                _ => {
                    self.area.input(*key);
                }
            },
            _ => return false,
        }
        true
    }

    pub(crate) fn break_line(&mut self) {
        if self.is_multiline {
            self.area.insert_newline();
        }
    }

    pub(crate) fn draw(&mut self, canvas: &mut Canvas, area: Rect, has_focus: bool) {
        self.area.set_cursor_style(highlight(has_focus));
        if area.width > 1 && area.height > 0 {
            self.area.render(area, canvas.buffer);
        }
    }
}
