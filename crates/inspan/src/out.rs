//! Printing: data to standard output, and all else to standard error.

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use inspan_core::{Refusal, text};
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
pub(crate) struct Out {
    pub(crate) json: bool,
}

/// Text from anywhere, made safe for a terminal and given a style.
pub(crate) fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{}{style:#}", text::printable(&text.to_string()))
}

impl Out {
    /// Prints `data`, or with no `--json` the lines that `human` makes of it.
    pub(crate) fn data<T: Serialize + ?Sized>(self, data: &T, human: impl FnOnce(&T) -> String) {
        let text =
            if self.json { serde_json::to_string(data).unwrap_or_default() } else { human(data) };
        if !text.is_empty() {
            self.write(&format!("{text}\n"));
        }
    }

    /// Styles are dropped where they are not wanted.
    pub(crate) fn write(self, text: &str) {
        let mut stdout = anstream::stdout().lock();
        match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
            Ok(()) => {}
            // The reader has had enough, as `head` does.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(0),
            Err(error) => {
                note(&format!("inspan: cannot write the output: {error}"));
                std::process::exit(1);
            }
        }
    }

    /// For a person, and so left out with `--json`.
    pub(crate) fn remark(self, text: impl Display) {
        if !self.json {
            note(&paint(PLAIN, text));
        }
    }

    pub(crate) fn refusal(self, refusal: &Refusal) {
        complain(refusal);
        if self.json {
            self.data(&ErrorBody { error: refusal.clone() }, |_| String::new());
        }
    }
}

pub(crate) fn complain(refusal: &Refusal) {
    let (error, hint) = (paint(BAD.bold(), "error:"), paint(DIM, "  help:"));
    let (message, remedy) = (paint(PLAIN, &refusal.message), paint(PLAIN, &refusal.remedy));
    note(&format!("{error} {message}\n{hint} {remedy}"));
}

pub(crate) fn warn(text: impl Display) {
    note(&format!("{} {}", paint(ATTENTION, "warning:"), paint(PLAIN, text)));
}

/// Prints text that has been painted. Nothing can be done if standard error is gone.
pub(crate) fn note(painted: &str) {
    let _ = writeln!(anstream::stderr(), "{painted}");
}

pub(crate) fn prompt(painted: &str) {
    let _ = write!(anstream::stderr(), "{painted}");
}

/// The columns of the terminal; `None` in a pipe, where nothing is cut.
pub(crate) fn width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(usize::from(size.ws_col)).filter(|columns| *columns > 0)
}
