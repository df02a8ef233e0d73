//! Makes invisible characters in a diff visible, so that lines that differ look different.

use std::collections::HashMap;

use inspan_core::text;

/// Escapes control and invisible characters in the hunks of `diff`. Where a removed and an added
/// line would still look alike, it also marks their tabs and trailing spaces.
pub fn show_invisibles(diff: &str) -> String {
    let lines: Vec<&str> = diff.split_terminator('\n').collect();
    let is_change = |line: &str| line.starts_with(['+', '-', '\\']);
    let mut output = String::with_capacity(diff.len());
    let mut in_hunk = false;
    for block in lines.chunk_by(|line, next| is_change(line) && is_change(next)) {
        in_hunk = block[0].starts_with("@@") || in_hunk && !block[0].starts_with("diff ");
        if in_hunk {
            write_block(block, &mut output);
        } else {
            output.extend(block.iter().flat_map(|line| [line, "\n"]));
        }
    }
    output
}

/// `block` is either one unchanged line or a run of changed lines.
fn write_block(block: &[&str], output: &mut String) {
    let lines: Vec<String> = block.iter().map(|line| escape_line(line)).collect();
    let without_spacing = |content: &str| content.replace(['\t', ' '], "");
    let index = |sign: char| -> HashMap<String, &str> {
        let contents = lines.iter().filter_map(|line| line.strip_prefix(sign));
        contents.map(|content| (without_spacing(content), content)).collect()
    };
    let removed = index('-');
    let added = index('+');
    for line in &lines {
        let (sign, content) = line.split_at_checked(1).unwrap_or(("", line));
        let counterpart = match sign {
            "+" => removed.get(&without_spacing(content)),
            "-" => added.get(&without_spacing(content)),
            _ => None,
        };
        *output += sign;
        if counterpart.is_some_and(|counterpart| *counterpart != content) {
            let kept = content.trim_end_matches(' ');
            *output += &kept.replace('\t', "→   ");
            *output += &"·".repeat(content.len() - kept.len());
        } else {
            *output += content;
        }
        output.push('\n');
    }
}

fn escape_line(line: &str) -> String {
    let line = text::visible(line);
    if !line.contains(is_invisible) {
        return line;
    }
    let escape = |c: char| {
        if is_invisible(c) { format!("<U+{:04X}>", u32::from(c)) } else { c.to_string() }
    };
    line.chars().map(escape).collect()
}

/// Whether a character is drawn as nothing, or looks like a plain space.
fn is_invisible(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii()
        || matches!(
            c,
            '\u{ad}'
                | '\u{34f}'
                | '\u{61c}'
                | '\u{115f}'
                | '\u{1160}'
                | '\u{180e}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2060}'..='\u{206f}'
                | '\u{3164}'
                | '\u{fe00}'..='\u{fe0f}'
                | '\u{feff}'
                | '\u{ffa0}'
                | '\u{e0000}'..='\u{e0fff}'
        )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_differ_look_different() {
        let cases = [
            ("-a\n+a\r\n", "-a\n+a^M\n"),
            ("-\ta\n+    a\n", "-→   a\n+    a\n"),
            ("-a\n+a  \n", "-a\n+a··\n"),
            ("-a b\n+\u{feff}a\u{a0}b\u{85}\n", "-a b\n+<U+FEFF>a<U+00A0>b<U+0085>\n"),
            (" \tsame\n-\ta\n+\tb\n", " \tsame\n-\ta\n+\tb\n"),
        ];
        let header = "diff --git a/x y b/x y\n--- a/x y\t\n+++ b/x y\t\n@@ -1 +1 @@\n";
        for (hunk, shown) in cases {
            assert_eq!(show_invisibles(&format!("{header}{hunk}")), format!("{header}{shown}"));
        }
    }
}
