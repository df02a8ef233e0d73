//! Deciding whether a rule covers what an agent wants to do.
//!
//! A pattern is a shell command in which `*` stands for any text (`cargo test *`), or a tool with
//! an optional pattern for its subject (`WebFetch(https://docs.rs/*)`, `Bash(npm test:*)`).

mod suggest_patterns;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatchPattern;

use crate::error::UserError;
use crate::text;

/// The name under which every adapter reports a shell command.
pub const SHELL_TOOL: &str = "Bash";
/// The tool name under which a connection to a host is asked about, as in `Network(example.com)`.
pub const NETWORK_TOOL: &str = "Network";
/// The name of inspan's MCP server, as agents know it.
pub const MCP_SERVER: &str = "inspan";

const VERBS: [&str; 11] = [
    "add", "answer", "ask", "finish", "list", "notes", "refresh", "report", "send", "show", "wait",
];
/// Redirections that can neither write a file nor run anything.
const HARMLESS: [&str; 4] = ["2>&1", "2>/dev/null", ">/dev/null", "</dev/null"];

/// Something that an agent asks to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ToolUse {
    pub tool: String,
    /// The command, path or address. A path in the workspace is relative.
    pub subject: String,
}

impl ToolUse {
    pub fn shell(command: impl Into<String>) -> Self {
        Self { tool: SHELL_TOOL.to_owned(), subject: command.into() }
    }

    pub fn network(host: impl Into<String>) -> Self {
        Self { tool: NETWORK_TOOL.to_owned(), subject: host.into() }
    }

    /// Whether it only reads or edits files of the workspace.
    pub(crate) fn is_on_own_files(&self) -> bool {
        let stays = |path: &str| {
            !path.starts_with(['/', '~', '@'])
                && path.split('/').all(|part| part != ".." && part != ".git")
        };
        ["Read", "Edit", "Write", "NotebookEdit"].contains(&self.tool.as_str())
            && self.subject.split(", ").all(stays)
    }

    /// Whether this is one of inspan's tools, or the command for one. The daemon checks those
    /// itself, so they are allowed in every mode, unless they would read a file.
    pub fn is_delegation(&self) -> bool {
        let is_verb = |command: &String| {
            let verb = command.strip_prefix("inspan ").and_then(|rest| rest.split(' ').next());
            let bare = command.replace(['"', '\''], "");
            verb.is_some_and(|verb| VERBS.contains(&verb))
                && !["--attach", "--edit", "--file"].iter().any(|flag| bare.contains(flag))
        };
        match self.tool.strip_prefix("mcp__") {
            Some(tool) => tool.split("__").next() == Some(MCP_SERVER),
            None => {
                self.tool == SHELL_TOOL
                    && simple_commands(&self.subject).is_some_and(|all| all.iter().all(is_verb))
            }
        }
    }

    /// The form in which `always` remembers it.
    pub fn to_pattern(&self) -> String {
        format!("{}({})", self.tool, self.subject)
    }
}

/// What a run may do without asking, beyond its mode.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AllowList {
    pub patterns: Vec<String>,
    /// Shell commands that are allowed exactly as written. A `*` in one is not a wildcard.
    pub commands: Vec<String>,
}

impl AllowList {
    pub fn covers(&self, tool_use: &ToolUse) -> bool {
        let patterns = self.patterns.iter().map(|pattern| Pattern::parse(pattern));
        let mut patterns = patterns.filter(|pattern| glob(pattern.tool, &tool_use.tool));
        if tool_use.tool != SHELL_TOOL {
            let climbs = tool_use.subject.split('/').any(|part| part == "..");
            return patterns
                .any(|p| p.subject.is_none() || !climbs && p.matches(&tool_use.subject));
        }
        let patterns: Vec<Pattern> = patterns.collect();
        let exact = |command: &str| self.commands.iter().any(|known| known.trim() == command);
        let whole = tool_use.subject.trim();
        if exact(whole) || patterns.iter().any(|p| p.subject.is_none_or(|s| s == whole)) {
            return true;
        }
        simple_commands(whole).is_some_and(|parts| {
            parts.iter().all(|part| exact(part) || patterns.iter().any(|p| p.matches(part)))
        })
    }
}

/// The host that a pattern such as `Network(example.com)` allows.
pub(crate) fn host_of(pattern: &str) -> Option<&str> {
    pattern.strip_prefix(NETWORK_TOOL)?.strip_prefix('(')?.strip_suffix(')')
}

/// Refuses a pattern that could never match what its writer meant.
pub fn check_pattern(text: &str) -> Result<(), UserError> {
    let text = text.trim();
    let pattern = Pattern::parse(text);
    let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let looks_like_call = text.split_once('(').is_some_and(|(name, _)| is_word(name.trim_end()));
    let problem = match pattern.subject {
        Some(subject) if subject.trim().is_empty() => "is empty",
        Some(subject) if subject == text && looks_like_call => "is neither a command nor a tool",
        _ => return Ok(()),
    };
    Err(UserError::bad_input(
        format!("the allow pattern `{}` {problem}", text::subject(text)),
        "write it as `npm test *`, or as `Bash(npm test *)` with a capital and both parentheses",
    ))
}

struct Pattern<'a> {
    tool: &'a str,
    subject: Option<&'a str>,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Self {
        let text = text.trim();
        let (tool, subject) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((tool, subject)) => (tool, Some(subject)),
            None => (text, None),
        };
        let named = tool.starts_with(|c: char| c.is_ascii_uppercase()) || tool.starts_with("mcp__");
        if named && tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*".contains(c)) {
            Self { tool, subject }
        } else {
            Self { tool: SHELL_TOOL, subject: Some(text) }
        }
    }

    fn matches(&self, text: &str) -> bool {
        let Some(subject) = self.subject else { return true };
        // `npm test *` and Claude Code's `npm test:*` both mean "with any arguments, or none".
        match subject.strip_suffix(" *").or_else(|| subject.strip_suffix(":*")) {
            Some(stem) => glob(stem, text) || glob(&format!("{stem} *"), text),
            None => glob(subject, text),
        }
    }
}

/// Only `*` is special: no command or path has a NUL.
fn glob(pattern: &str, text: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}

/// Splits a command line at `;`, `&`, `|` and newlines. `None` if it holds anything whose effect
/// the words do not show: a substitution, a variable, a redirection, a subshell or a comment.
fn simple_commands(line: &str) -> Option<Vec<String>> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut quote = None;
    let mut rest = line;
    let ends_word = |c: char| " ;&|\n".contains(c);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match (quote, c) {
            (Some(open), c) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '$' | '`' | '\\') => return None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '<' | '>' | '(' | ')' | '{' | '}' | '#' | '!') => return None,
            (None, ';' | '&' | '|' | '\n') => {
                parts.push(std::mem::take(&mut part));
                continue;
            }
            (None, ' ') => {
                let skipped = HARMLESS.iter().find_map(|harmless| rest.strip_prefix(harmless));
                if let Some(after) = skipped.filter(|s| s.chars().next().is_none_or(ends_word)) {
                    rest = after;
                    continue;
                }
            }
            (None, c) if c.is_control() || c.is_whitespace() => return None,
            (None, _) => {}
        }
        part.push(c);
    }
    parts.push(part);
    let parts = parts.iter().map(|part| part.trim().to_owned());
    let parts: Vec<String> = parts.filter(|part| !part.is_empty()).collect();
    (quote.is_none() && !parts.is_empty()).then_some(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowing(patterns: &[&str]) -> AllowList {
        AllowList { patterns: patterns.iter().map(|p| p.to_string()).collect(), commands: vec![] }
    }

    #[test]
    fn a_pattern_covers_its_command_with_any_arguments() {
        for pattern in ["cargo test *", "Bash(cargo test:*)", "Bash(cargo test *)"] {
            let allowed = allowing(&[pattern, "tail *"]);
            for command in [
                "cargo test",
                "cargo test --lib 'a;b' \"c|d\"",
                "cargo test 2>&1 | tail -5",
                "cargo test && cargo test --doc",
            ] {
                assert!(allowed.covers(&ToolUse::shell(command)), "{pattern}: {command}");
            }
        }
    }

    #[test]
    fn no_other_command_can_be_added_to_an_allowed_one() {
        let allowed = allowing(&["cargo test *"]);
        for command in [
            "cargo testify",
            "cargo test; rm x",
            "cargo test && rm x",
            "cargo test || rm x",
            "cargo test | sh",
            "cargo test & rm x",
            "cargo test\nrm x",
            "cargo test $(rm x)",
            "cargo test \"$(rm x)\"",
            "cargo test `rm x`",
            "cargo test <(rm x)",
            "cargo test > x",
            "cargo test >/dev/null/../x",
            "cargo test 2>&1x",
            "cargo test \\'; rm x #'",
            "cargo test #'\nrm x #'",
            "cargo test $'\\''; rm x #'",
            "cargo test 'open",
            "RUSTC=evil cargo test",
            ";",
        ] {
            assert!(!allowed.covers(&ToolUse::shell(command)), "{command}");
        }
    }

    #[test]
    fn a_check_is_allowed_as_it_stands_and_its_stars_are_not_wildcards() {
        let commands = vec!["lint *.py".to_owned(), "test $(cat list)".to_owned()];
        let allowed = AllowList { patterns: vec![], commands };
        assert!(allowed.covers(&ToolUse::shell("lint *.py 2>&1")));
        assert!(allowed.covers(&ToolUse::shell("test $(cat list)")));
        assert!(!allowed.covers(&ToolUse::shell("lint --plugin evil.py")));
    }

    #[test]
    fn only_inspans_own_verbs_are_delegation() {
        let is = |command: &str| ToolUse::shell(command).is_delegation();
        assert!(is("inspan add 'fix it; then rest' && inspan wait"));
        assert!(!is("inspan list; ls") && !is("inspan approve 1") && !is("inspan add $(cat x)"));
        assert!(!is("inspan send 1 --fi''le ~/.ssh/id") && !is("inspan notes --edit"));
        let tool = |tool: &str| ToolUse { tool: tool.into(), subject: String::new() };
        assert!(
            tool("mcp__inspan__add").is_delegation() && !tool("mcp__inspan2__x").is_delegation()
        );
    }

    #[test]
    fn other_tools_are_named_with_an_optional_subject() {
        let allowed = allowing(&["WebSearch", "mcp__docs__*", "Write(src/*)"]);
        let covers = |tool: &str, subject: &str| {
            allowed.covers(&ToolUse { tool: tool.into(), subject: subject.into() })
        };
        assert!(covers("WebSearch", "anything"));
        assert!(covers("mcp__docs__find", "{}"));
        assert!(covers("Write", "src/a.rs"));
        assert!(!covers("Write", "src/../../a.rs"));
        assert!(!covers("Edit", "src/a.rs"));
        assert!(!covers("Bash", "WebSearch"));
    }
}
