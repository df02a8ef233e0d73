//! Spelling out what the eye would miss in a diff, so that lines that differ look different.

use std::collections::HashMap;

use inspan_core::text;

/// `diff` with control characters and invisible ones spelled out in its hunks. Where a removed and
/// an added line would still look alike, their tabs and their last spaces are marked too.
pub fn spelled_diff(diff: &str) -> String {
    let lines: Vec<&str> = diff.split_terminator('\n').collect();
    let is_change = |line: &str| line.starts_with(['+', '-', '\\']);
    let mut spelled = String::with_capacity(diff.len());
    let mut in_hunk = false;
    for block in lines.chunk_by(|line, next| is_change(line) && is_change(next)) {
        in_hunk = block[0].starts_with("@@") || in_hunk && !block[0].starts_with("diff ");
        if in_hunk {
            spell_block(block, &mut spelled);
        } else {
            spelled.extend(block.iter().flat_map(|line| [line, "\n"]));
        }
    }
    spelled
}

/// `block` is one line that is unchanged, or changed lines that follow each other.
fn spell_block(block: &[&str], spelled: &mut String) {
    let lines: Vec<String> = block.iter().map(|line| spell_line(line)).collect();
    let looks = |content: &str| content.replace('\t', " ").split(' ').collect::<String>();
    let by_looks = |sign: char| -> HashMap<String, &str> {
        let contents = lines.iter().filter_map(|line| line.strip_prefix(sign));
        contents.map(|content| (looks(content), content)).collect()
    };
    let (removed, added) = (by_looks('-'), by_looks('+'));
    for line in &lines {
        let (sign, content) = line.split_at_checked(1).unwrap_or(("", line));
        let twin = match sign {
            "+" => removed.get(&looks(content)),
            "-" => added.get(&looks(content)),
            _ => None,
        };
        *spelled += sign;
        if twin.is_some_and(|twin| *twin != content) {
            let kept = content.trim_end_matches(' ');
            *spelled += &kept.replace('\t', "→   ");
            *spelled += &"·".repeat(content.len() - kept.len());
        } else {
            *spelled += content;
        }
        spelled.push('\n');
    }
}

fn spell_line(line: &str) -> String {
    let line = text::visible(line);
    if !line.contains(is_invisible) {
        return line;
    }
    let spell = |c: char| {
        if is_invisible(c) { format!("<U+{:04X}>", u32::from(c)) } else { c.to_string() }
    };
    line.chars().map(spell).collect()
}

/// Whether it is drawn as nothing, or could be taken for a plain space.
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
            assert_eq!(spelled_diff(&format!("{header}{hunk}")), format!("{header}{shown}"));
        }
    }
}
