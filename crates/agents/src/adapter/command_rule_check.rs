//! Checking commands against a repository's rules, for an agent that does not load them itself.

use inspan_core::run::RequestAnswer;
use inspan_protocol::host::CommandRule;

pub(crate) const FORBIDDEN: &str = "The repository's rules forbid this command.";

/// The strictest rule that matches a command line. A rule's words may be anywhere in the line.
pub(crate) fn matching<'a>(rules: &'a [CommandRule], line: &str) -> Option<&'a CommandRule> {
    let bare = line.replace(['"', '\'', '\\'], "");
    let matches = |rule: &&CommandRule| {
        bare.split([';', '&', '|', '\n', '(', ')', '`']).any(|command| {
            let words: Vec<&str> = command.split_whitespace().collect();
            !rule.words.is_empty()
                && words.windows(rule.words.len()).any(|words| starts(rule, words))
        })
    };
    rules.iter().filter(matches).max_by_key(|rule| rule.is_forbidden)
}

fn starts(rule: &CommandRule, words: &[&str]) -> bool {
    rule.words.iter().zip(words).enumerate().all(|(index, (choices, word))| {
        let file_name = word.rsplit('/').next().unwrap_or(word);
        choices.iter().any(|choice| choice == word || index == 0 && choice == file_name)
    })
}

/// Whether Codex is asking about a command because of one of the user's own rules.
pub(crate) fn is_users_rule(reason: &str) -> bool {
    reason.contains("requires approval")
}

pub(crate) fn denial() -> RequestAnswer {
    RequestAnswer::Deny { note: Some(FORBIDDEN.to_owned()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_any_part_of_a_line() {
        let words = vec![vec!["git".to_owned()], vec!["push".to_owned(), "pull".to_owned()]];
        let rules = [CommandRule { words, is_forbidden: true }];
        for line in ["git push", "ls && /usr/bin/git 'pull' x", "A=1 git push", "echo $(git push)"]
        {
            assert!(matching(&rules, line).is_some(), "{line}");
        }
        for line in ["git status", "git; push", "legit push"] {
            assert!(matching(&rules, line).is_none(), "{line}");
        }
    }
}
