//! Shell quoting.

/// Quotes `text` as one word, always in single quotes.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
