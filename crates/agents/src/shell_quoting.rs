//! Shell quoting.

/// Quotes `text` as one word.
pub(crate) fn quoted(text: &str) -> String {
    // A NUL is the only thing that quoting can fail on.
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}
