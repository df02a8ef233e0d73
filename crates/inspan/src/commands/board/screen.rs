//! The terminal, while the board has it.

use std::io::{Stdout, stdout};
use std::sync::Once;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use inspan_board::tui::App;
use inspan_sys::{At, IoError};
use jiff::Timestamp;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

/// Clicks and the wheel. The usual modes would also wake the board for every move of the pointer.
const MOUSE_ON: &str = "\x1b[?1000;1006h";
const MOUSE_OFF: &str = "\x1b[?1000;1006l";

/// Gives the terminal back when it is dropped, or on a panic.
pub(super) struct Screen(Terminal<CrosstermBackend<Stdout>>);

impl Screen {
    pub(super) fn enter() -> Result<Self, IoError> {
        static ON_PANIC: Once = Once::new();
        ON_PANIC.call_once(|| {
            // The message would otherwise go with the alternate screen.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let screen =
            Self(Terminal::new(CrosstermBackend::new(stdout())).at("use", "the terminal")?);
        let enter = || {
            execute!(
                stdout(),
                EnterAlternateScreen,
                Clear(ClearType::All),
                EnableBracketedPaste,
                Print(MOUSE_ON)
            )
        };
        enable_raw_mode().and_then(|()| enter()).at("use", "the terminal").map(|()| screen)
    }

    pub(super) fn draw(&mut self, app: &mut App) -> Result<(), IoError> {
        self.0
            .draw(|frame| app.draw(frame.buffer_mut(), Timestamp::now()))
            .map(drop)
            .at("draw on", "the terminal")
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // Or it would try again, and complain to a terminal that may be gone.
        let _ = self.0.show_cursor();
        if !std::thread::panicking() {
            restore();
        }
    }
}

fn restore() {
    let _ = execute!(
        stdout(),
        Print(MOUSE_OFF),
        DisableBracketedPaste,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = disable_raw_mode();
}
