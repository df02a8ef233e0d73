//! Reads prompts and messages from arguments, files and standard input.

use std::fs::File;
use std::path::{Path, PathBuf};

use inspan_core::{UserError, input_limits, text};
use inspan_sys::files::{self, TextError};

/// A prompt or message, from the command line or from `--file`.
pub(super) fn text_of(
    what: &str,
    given: Option<String>,
    file: Option<PathBuf>,
) -> Result<Option<String>, UserError> {
    let text = match file {
        Some(path) => Some(read(what, &path)?),
        None => given.map(not_a_flag).transpose()?,
    };
    text.iter().try_for_each(|text| input_limits::check_text(what, text))?;
    Ok(text)
}

/// The text of a file, or of standard input for `-`. Errors refer to it as `what`.
pub(super) fn read(what: &str, path: &Path) -> Result<String, UserError> {
    let text = if path == "-" {
        files::read_text(std::io::stdin(), input_limits::TEXT_BYTES)
    } else {
        let file = File::open(path).map_err(TextError::from);
        file.and_then(|file| files::read_text(file, input_limits::TEXT_BYTES))
    };
    let path = path.display();
    text.map_err(|error| match error {
        TextError::TooLarge => input_limits::oversized_text(what),
        TextError::NotText { line } => UserError::bad_input(
            format!("{path}:{line}: the {what} is not UTF-8 text"),
            "save it as UTF-8; other files can go with --attach",
        ),
        TextError::Unreadable(error) => {
            UserError::bad_input(format!("cannot read {path}: {error}"), "check the path")
        }
    })
}

/// Text may start with a hyphen, as `- [ ] fix` does, but a mistyped flag must not be taken for
/// text.
pub(super) fn not_a_flag(text: String) -> Result<String, UserError> {
    let name = text.split('=').next().unwrap_or_default().trim_start_matches('-');
    let looks_like_one = text.starts_with('-')
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if looks_like_one && !std::env::args_os().any(|arg| arg == "--") {
        let message = format!("there is no flag `{}` here", text::subject(&text));
        return Err(UserError::bad_input(message, "see --help; if it is text, put -- before it"));
    }
    Ok(text)
}
