//! Sets the terminal up for the board, and restores it.

use std::io::{Stdout, stdout};
use std::sync::Once;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use inspan_board::tui::App;
use inspan_sys::{IoContext, IoError};
use jiff::Timestamp;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

/// Reports clicks and the wheel only. Crossterm's mouse capture would also wake the board on every
/// pointer move.
const MOUSE_ON: &str = "\x1b[?1000;1006h";
const MOUSE_OFF: &str = "\x1b[?1000;1006l";

/// Restores the terminal when dropped, or on a panic.
pub(super) struct TerminalGuard(Terminal<CrosstermBackend<Stdout>>);

impl TerminalGuard {
    pub(super) fn enter() -> Result<Self, IoError> {
        static ON_PANIC: Once = Once::new();
        ON_PANIC.call_once(|| {
            // Leave the alternate screen first, or the panic message would vanish with it.
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                restore();
                report(panic);
            }));
        });
        let screen =
            Self(Terminal::new(CrosstermBackend::new(stdout())).at("use", "the terminal")?);
        enable_raw_mode().at("use", "the terminal")?;
        execute!(stdout(), EnterAlternateScreen, Clear(ClearType::All), EnableBracketedPaste)
            .at("use", "the terminal")?;
        execute!(stdout(), Print(MOUSE_ON)).at("use", "the terminal")?;
        Ok(screen)
    }

    pub(super) fn draw(&mut self, app: &mut App) -> Result<(), IoError> {
        let drawn = self.0.draw(|frame| app.draw(frame.buffer_mut(), Timestamp::now()));
        drawn.at("draw on", "the terminal")?;
        Ok(())
    }
}

impl Drop for TerminalGuard {
    fn drop(&mut self) {
        // Otherwise ratatui shows the cursor on drop, and prints an error if the terminal is gone.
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
