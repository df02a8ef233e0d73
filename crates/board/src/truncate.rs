//! Cutting text to a number of terminal columns.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Splits `text` into as much as fits in `width` columns, and the rest.
pub fn split_at_width(text: &str, width: usize) -> (&str, &str) {
    let mut used = 0;
    for (at, c) in text.char_indices() {
        used += c.width().unwrap_or(0);
        if used > width {
            return text.split_at(at);
        }
    }
    (text, "")
}

/// At most `width` columns of `text`, ending in `…` if it was cut.
pub fn truncate(text: &str, width: usize) -> String {
    match width {
        0 => String::new(),
        _ if text.width() <= width => text.to_owned(),
        _ => format!("{}…", split_at_width(text, width - 1).0),
    }
}
