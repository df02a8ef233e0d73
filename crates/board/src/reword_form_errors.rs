//! Rewording an error about a form, which names the CLI's flags, with the names of its fields.

/// Each flag, and the label of its field on both boards.
pub(crate) const FIELDS: [(&str, &str); 14] = [
    ("--agent", "Agent"),
    ("--attach", "Attachments"),
    ("--base", "Base"),
    ("--budget", "Budget"),
    ("--check", "Check"),
    ("--file", "Attachments"),
    ("--flow", "Flow"),
    ("--land", "Landing"),
    ("--on", "Runs on"),
    ("--repo", "Repositories"),
    ("--time-limit", "Time limit"),
    ("--title", "Title"),
    ("--token-budget", "Token budget"),
    ("--tz", "Time zone"),
];

pub(crate) fn with_field_names(message: &str) -> String {
    let reword = |word: &str| {
        let flag = word.trim_end_matches(|c: char| !c.is_ascii_alphabetic());
        match FIELDS.iter().find(|(known, _)| *known == flag) {
            Some((_, label)) => format!("“{label}”{}", &word[flag.len()..]),
            None => word.to_owned(),
        }
    };
    // What is in backticks is a command to run, or the user's own text.
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => part.split_inclusive(' ').map(reword).collect(),
        _ => part.to_owned(),
    };
    message.split('`').enumerate().map(part).collect::<Vec<String>>().join("`")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_flag_becomes_its_field_except_in_a_command() {
        let reworded =
            super::with_field_names("name one with --repo, or run `inspan add --repo x`");
        assert_eq!(reworded, "name one with “Repositories”, or run `inspan add --repo x`");
    }
}
