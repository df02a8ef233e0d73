//! Making short, safe text out of whatever people and agents write.

use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::id::{CommitId, TaskId};

const TITLE_CHARS: usize = 72;
const SLUG_BYTES: usize = 32;
/// The most that a prompt quotes of one output.
pub(crate) const QUOTE_BYTES: usize = 16 << 10;

/// The title of a task that was given none: its prompt's first line, without any Markdown marker.
pub fn title_of(prompt: &str) -> String {
    let line = prompt.lines().map(one_line).find(|line| line.chars().any(char::is_alphanumeric));
    let line = line.unwrap_or_else(|| one_line(prompt));
    let bare = match line.split_once(' ') {
        Some((marker, rest)) if marker.bytes().all(|byte| byte == b'#') => rest,
        _ => line.strip_prefix("- [ ] ").unwrap_or(&line),
    };
    if bare.is_empty() { "untitled".to_owned() } else { subject(bare) }
}

/// One line that fits a commit's subject, cut between words where it can be.
pub fn subject(text: &str) -> String {
    let line = one_line(text);
    if line.chars().count() <= TITLE_CHARS {
        return line;
    }
    let head: String = line.chars().take(TITLE_CHARS - 1).collect();
    let end = head.rfind(' ').filter(|space| *space > head.len() / 2).unwrap_or(head.len());
    format!("{}…", &head[..end])
}

/// A short piece of a title that is valid in a branch's name and a path. It may be empty.
pub fn slug(title: &str) -> String {
    let mut slug = String::new();
    for word in title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        if !slug.is_empty() {
            if slug.len() + 1 + word.len() > SLUG_BYTES {
                break;
            }
            slug.push('-');
        }
        slug.push_str(&word.to_ascii_lowercase());
    }
    slug.truncate(SLUG_BYTES);
    slug
}

/// `text` without escape sequences, control characters (but newline and tab), or the marks that
/// reorder text on screen.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            // Only colours are dropped whole. The rest of any other sequence stays as text, or a
            // command could hide its own tail from the person who is asked to allow it.
            '\x1b' if chars.peek() == Some(&'[') => {
                let mut ahead = chars.clone();
                ahead.next();
                if ahead
                    .find(|c| !c.is_ascii_digit() && *c != ';')
                    .is_some_and(|c| "mK".contains(c))
                {
                    chars = ahead;
                }
            }
            '\n' | '\t' => out.push(c),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            c if c.is_control() => {}
            c => out.push(c),
        }
    }
    out
}

/// `text` with what [`printable`] would drop spelled out instead, for where every byte matters.
pub fn visible(text: &str) -> String {
    let spell = |c: char| match c {
        '\0'..' ' if c != '\t' && c != '\n' => format!("^{}", char::from(c as u8 + b'@')),
        c if printable(c.encode_utf8(&mut [0; 4])).is_empty() => {
            format!("<U+{:04X}>", u32::from(c))
        }
        c => c.to_string(),
    };
    if printable(text) == text { text.to_owned() } else { text.chars().map(spell).collect() }
}

/// Printable text with each run of white space made one space.
pub fn one_line(text: &str) -> String {
    printable(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A time in a zone, followed by the zone's abbreviation, as the reader may be in another.
pub fn local_time(time: Timestamp, zone: &TimeZone, format: &str) -> String {
    let abbreviation = zone.to_offset_info(time).abbreviation().to_owned();
    format!("{} {abbreviation}", zone.to_datetime(time).strftime(format))
}

/// A command on one line. Its line breaks stay visible, so that no line can pass for part of a comment.
pub fn command_line(command: &str) -> String {
    one_line(&command.trim().replace('\n', " ⏎ "))
}

/// The shortest end of a path that none of `others` has: `api`, or else `shop/api`.
pub fn short_path<'a>(path: &Path, others: impl Iterator<Item = &'a Path> + Clone) -> String {
    let mut ends = path.ancestors().skip(1).filter_map(|above| path.strip_prefix(above).ok());
    let is_unique =
        |end: &&Path| others.clone().all(|other| other == path || !other.ends_with(end));
    one_line(&ends.find(is_unique).unwrap_or(path).to_string_lossy())
}

/// At most `bytes` of the start of `text`, with a mark where it was cut.
pub fn head(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(bytes)])
}

/// At most `bytes` of the end of `text`, with a mark where it was cut.
pub fn tail(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("…{}", &text[text.ceil_char_boundary(text.len() - bytes)..])
}

/// `a, b, c and 4 more`.
pub fn listing<S: AsRef<str>>(items: &[S]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<&str> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A Markdown list. An item's later lines are indented, so that they stay part of it.
pub fn bullets(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let item = |text: &str| format!("- {}", text.trim().replace('\n', "\n  "));
    items.into_iter().map(|text| item(text.as_ref())).collect::<Vec<_>>().join("\n")
}

/// Quotes text behind a fence that it cannot close.
pub fn fenced(text: &str) -> String {
    let text = printable(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Quotes the end of a command's output.
pub(crate) fn fenced_tail(output: &str) -> String {
    fenced(&tail(printable(output).trim_end(), QUOTE_BYTES))
}

/// Joins the parts that are not empty.
pub fn join(parts: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    let mut joined = String::new();
    for part in parts.into_iter().filter(|part| !part.as_ref().is_empty()) {
        if !joined.is_empty() {
            joined += separator;
        }
        joined += part.as_ref();
    }
    joined
}

pub fn non_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

/// `3, 4, 7`.
pub fn ids(ids: impl IntoIterator<Item = TaskId>) -> String {
    join(ids.into_iter().map(|id| id.to_string()), ", ")
}

/// At most about `bytes` of `text`, from its start and its end.
pub fn ends(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}\n{}", head(text, bytes / 2), tail(text, bytes / 2))
}

/// The short ids, for a sentence.
pub fn commits(commits: &[CommitId]) -> String {
    commits.iter().map(CommitId::short).collect::<Vec<_>>().join(", ")
}

/// `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// With enough digits that a small amount does not look like none.
pub fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.1 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// A length of time in its largest unit: `45s`, `3m`, `2h`, `9d`.
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 if !duration.is_zero() => format!("{}ms", duration.as_millis()),
        s @ ..120 if s != 60 => format!("{s}s"),
        s @ ..7_200 => format!("{}m", s / 60),
        s @ ..172_800 => format!("{}h", s / 3_600),
        s => format!("{}d", s / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_title_is_the_first_line_with_words() {
        assert_eq!(title_of("\n---\n## Fix the parser\n\nIt drops commas."), "Fix the parser");
        assert_eq!(title_of("- [ ] fix"), "fix");
        assert_eq!(title_of("--help"), "--help");
        assert_eq!(title_of("#12 is wrong"), "#12 is wrong");
        assert_eq!(title_of("🔥🔥"), "🔥🔥");
        assert_eq!(title_of("\u{7}"), "untitled");
    }

    #[test]
    fn a_long_subject_is_cut_between_words() {
        assert_eq!(subject(&"word ".repeat(40)), format!("{}word…", "word ".repeat(13)));
    }

    #[test]
    fn colours_vanish_and_other_sequences_hide_nothing() {
        assert_eq!(printable("\x1b[1;31mred\x1b[0m\r\n"), "red\n");
        assert_eq!(printable("ls \x1b]0; rm x\x07"), "ls ]0; rm x");
    }

    proptest! {
        #[test]
        fn any_text_gives_a_safe_slug_and_title(text in any::<String>(), bytes in 0..20usize) {
            let slug = slug(&text);
            prop_assert!(slug.len() <= SLUG_BYTES && !slug.ends_with('-'));
            prop_assert!(slug.bytes().all(|b| b == b'-' || b.is_ascii_alphanumeric()));
            let title = title_of(&text);
            prop_assert!(!title.is_empty() && !title.chars().any(char::is_control));
            prop_assert!(head(&text, bytes).len().max(tail(&text, bytes).len()) <= bytes + 3);
        }
    }
}
