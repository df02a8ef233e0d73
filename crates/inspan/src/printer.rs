//! Prints data to standard output, and everything else to standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use inspan_core::{UserError, text};
use inspan_protocol::api::ErrorBody;
use serde::Serialize;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const ATTENTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const ACTIVE: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, Debug)]
pub(crate) struct Printer {
    pub(crate) json: bool,
}

/// Strips control sequences from untrusted text, and styles it.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", text::printable(&text.to_string()))
}

impl Printer {
    /// Prints `data` as JSON with `--json`, and otherwise the text that `human` makes of it.
    pub(crate) fn data<T: Serialize + ?Sized>(self, data: &T, human: impl FnOnce(&T) -> String) {
        let text =
            if self.json { serde_json::to_string(data).unwrap_or_default() } else { human(data) };
        if !text.is_empty() {
            self.write(&format!("{text}\n"));
        }
    }

    /// Prints `data` with `--json`, and otherwise nothing.
    pub(crate) fn json_only<T: Serialize + ?Sized>(self, data: &T) {
        self.data(data, |_| String::new());
    }

    /// Prints a line of painted text, unless `--json` is set.
    pub(crate) fn line(self, painted: &str) {
        if !self.json {
            self.write(&format!("{painted}\n"));
        }
    }

    /// Writes to standard output. Styles are stripped in a pipe and under `NO_COLOR`.
    pub(crate) fn write(self, text: &str) {
        let mut stdout = anstream::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Ok(()) => {}
            // The reader has closed the pipe, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
            Err(error) => {
                note(&format!("inspan: cannot write the output: {error}"));
                std::process::exit(1);
            }
        }
    }

    /// Prints a message to standard error, unless `--json` is set.
    pub(crate) fn info(self, text: impl Display) {
        if !self.json {
            note(&paint(PLAIN, text));
        }
    }

    pub(crate) fn error(self, user_error: &UserError) {
        print_error(user_error);
        self.json_only(&ErrorBody { error: user_error.clone() });
    }
}

pub(crate) fn print_error(user_error: &UserError) {
    let error = paint(BAD.bold(), "error:");
    let hint = paint(DIM, "  help:");
    let message = paint(PLAIN, &user_error.message);
    let remedy = paint(PLAIN, &user_error.remedy);
    note(&format!("{error} {message}\n{hint} {remedy}"));
}

pub(crate) fn warn(text: impl Display) {
    note(&format!("{} {}", paint(ATTENTION, "warning:"), paint(PLAIN, text)));
}

/// Prints already painted text to standard error. A write error has nowhere to be reported.
pub(crate) fn note(painted: &str) {
    let _ = writeln!(anstream::stderr(), "{painted}");
}

pub(crate) fn prompt(painted: &str) {
    let _ = write!(anstream::stderr(), "{painted}");
}

/// Whether both standard input and standard output are terminals.
pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// The terminal's width; `None` in a pipe, where lines are not truncated.
pub(crate) fn width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|columns| *columns > 0)
}
