//! Putting messages into the form that an agent needs.

use inspan_protocol::host::Letter;

pub(crate) fn joined(letters: &[Letter]) -> String {
    letters.iter().map(|letter| letter.text.as_str()).collect::<Vec<_>>().join("\n\n")
}

/// For agents that take a leading `/`, `!` or `$` for an order, and cannot be told not to.
pub(crate) fn as_text(text: &str) -> String {
    let preface = if text.trim_start().starts_with(['/', '!', '$']) { "Message:\n" } else { "" };
    format!("{preface}{text}")
}
