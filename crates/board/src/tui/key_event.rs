//! Keys, simplified from the terminal's events.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Char(char),
    Ctrl(char),
    Enter,
    Esc,
    Tab,
    BackTab,
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Other,
}

/// An entry of the footer: a key, its name, and what it does.
pub(crate) type KeyHint = (Key, &'static str, &'static str);

/// The footer always has room for this hint if a screen lists it last.
pub(crate) const HELP: KeyHint = (Key::Char('?'), "?", "help");

impl Key {
    pub(crate) fn of(event: KeyEvent) -> Self {
        match event.code {
            _ if event.modifiers.contains(KeyModifiers::ALT) => Self::Other,
            KeyCode::Char(c) if event.modifiers.contains(KeyModifiers::CONTROL) => Self::Ctrl(c),
            KeyCode::Char(c) => Self::Char(c),
            KeyCode::Enter => Self::Enter,
            KeyCode::Esc => Self::Esc,
            KeyCode::Tab => Self::Tab,
            KeyCode::BackTab => Self::BackTab,
            KeyCode::Up => Self::Up,
            KeyCode::Down => Self::Down,
            KeyCode::Left => Self::Left,
            KeyCode::Right => Self::Right,
            KeyCode::PageUp => Self::PageUp,
            KeyCode::PageDown => Self::PageDown,
            KeyCode::Home => Self::Home,
            KeyCode::End => Self::End,
            _ => Self::Other,
        }
    }

    /// How many rows down the key moves in a list.
    pub(crate) fn vertical(self) -> Option<isize> {
        const PAGE: isize = 15;
        Some(match self {
            Self::Down | Self::Char('j') => 1,
            Self::Up | Self::Char('k') => -1,
            Self::PageDown | Self::Ctrl('d' | 'f') => PAGE,
            Self::PageUp | Self::Ctrl('u' | 'b') => -PAGE,
            Self::End | Self::Char('G') => isize::MAX,
            Self::Home | Self::Char('g') => -isize::MAX,
            _ => return None,
        })
    }

    /// Which way the key moves among tabs or options.
    pub(crate) fn horizontal(self) -> Option<isize> {
        match self {
            Self::Tab | Self::Right | Self::Char('l') => Some(1),
            Self::BackTab | Self::Left | Self::Char('h') => Some(-1),
            _ => None,
        }
    }
}

/// Moves an index in a list of `count` items, stopping at the ends.
pub(crate) fn move_index(index: usize, by: isize, count: usize) -> usize {
    index.saturating_add_signed(by).min(count.saturating_sub(1))
}

/// Moves an index in a list of `count` items, wrapping around at the ends.
pub(crate) fn cycle_index(index: usize, by: isize, count: usize) -> usize {
    (index + count).saturating_add_signed(by) % count.max(1)
}
