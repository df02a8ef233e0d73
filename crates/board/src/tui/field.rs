//! Somewhere to type.

use crate::Tone;
use inspan_core::text;
use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::Widget;
use ratatui_textarea::{TextArea, WrapMode};

use crate::tui::canvas::{Canvas, highlight, style};
use crate::tui::key::Key;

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

    /// `None` if it holds only white space.
    pub(crate) fn trimmed(&self) -> Option<String> {
        Some(self.text().trim().to_owned()).filter(|words| !words.is_empty())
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
        self.area.set_cursor_style(highlight(has_focus));
        if area.width > 1 && area.height > 0 {
            self.area.render(area, canvas.buffer);
        }
    }
}
