//! The front matter of Claude Code's skills, commands and subagents.
//!
//! Claude Code accepts front matter that is not valid YAML, so this parses line by line. It
//! rewrites the front matter from the keys that it knows, which drops a key in any other spelling.

use super::repo_config::SettingsContext;
use crate::repo_config::{LeftOutSettings, RepoAgentSettings};

/// Keys that only describe or restrict, and so need no trust.
const PLAIN_KEYS: [&str; 22] = [
    "agent",
    "argument-hint",
    "arguments",
    "background",
    "color",
    "context",
    "description",
    "disable-model-invocation",
    "disallowed-tools",
    "disallowedTools",
    "effort",
    "initialPrompt",
    "keep-coding-instructions",
    "maxTurns",
    "model",
    "name",
    "paths",
    "skills",
    "tools",
    "user-invocable",
    "version",
    "when_to_use",
];
const TRUSTED_KEYS: [&str; 3] = ["allowed-tools", "hooks", "mcpServers"];
/// The values of `permissionMode` that widen no mode.
const STRICT_MODES: [&str; 3] = ["default", "dontAsk", "plan"];
const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// A key, and its lines.
struct FrontMatterEntry<'a> {
    key: &'a str,
    lines: String,
}

/// The file, with only the front matter that may apply.
pub(super) fn filter(
    project: &RepoAgentSettings,
    path: &str,
    text: &str,
    context: &SettingsContext,
    left_out: &mut LeftOutSettings,
) -> String {
    let text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let Some(rest) = text.strip_prefix("---") else { return text.to_owned() };
    let (front, body) = rest.split_once("\n---").unwrap_or(("", rest));
    let entries = entries(front);
    let guarded = entries.iter().filter(|entry| TRUSTED_KEYS.contains(&entry.key));
    let guarded: String = guarded.map(|entry| entry.lines.as_str()).collect();
    let is_trusted = !guarded.is_empty()
        && left_out.allows(project, &format!("{path} (front matter)"), &guarded);

    let mut kept = String::new();
    for FrontMatterEntry { key, lines } in entries {
        // Claude Code starts these by itself, and so they would be outside the sandbox.
        let starts_outside = match key {
            "hooks" => lines.contains("args"),
            "mcpServers" => lines.contains("command"),
            _ => false,
        };
        let applies = match key {
            "permissionMode" => STRICT_MODES.iter().any(|mode| lines == format!("{key}: {mode}\n")),
            _ if PLAIN_KEYS.contains(&key) => true,
            _ if !is_trusted || !TRUSTED_KEYS.contains(&key) => false,
            "allowed-tools" => !context.is_read_only,
            _ if context.is_confined && starts_outside => {
                left_out.note_unsupported(format!(
                    "{path} ({key}, which would run outside the sandbox)"
                ));
                false
            }
            _ => true,
        };
        if applies {
            kept += &lines;
        }
    }
    format!("---\n{kept}---{body}")
}

fn entries(front: &str) -> Vec<FrontMatterEntry<'_>> {
    let mut entries: Vec<FrontMatterEntry> = Vec::new();
    for line in front.split(LINE_ENDS).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let continues = line.starts_with([' ', '\t']) || line.starts_with("- ");
        match entries.last_mut() {
            Some(entry) if continues => entry.lines += &format!("{line}\n"),
            _ => {
                let key = line.split_once(':').map_or("", |(key, _)| key);
                entries.push(FrontMatterEntry { key, lines: format!("{line}\n") });
            }
        }
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(project: &RepoAgentSettings, text: &str) -> (String, Vec<String>) {
        let mut left_out = LeftOutSettings::default();
        let confined = SettingsContext { is_confined: true, ..SettingsContext::default() };
        (filter(project, "a.md", text, &confined, &mut left_out), left_out.into_missing())
    }

    #[test]
    fn what_runs_or_allows_is_kept_only_once_trusted() {
        let text =
            "---\nname: a\nallowed-tools:\n- Bash\ndescription: Use: now\n  or later\n---\nBody";
        let mut project = RepoAgentSettings::with(&[]);
        let (untrusted, missing) = filtered(&project, text);
        assert_eq!(untrusted, "---\nname: a\ndescription: Use: now\n  or later\n---\nBody");

        project.trusted.extend(missing);
        assert_eq!(filtered(&project, text), (text.to_owned(), Vec::new()));
        assert!(!filtered(&project, &text.replace("Bash", "Edit")).0.contains("Edit"));
    }

    #[test]
    fn a_key_in_another_spelling_is_dropped() {
        for text in [
            "---\n\"hooks\": x\n---\n",
            "---\n  hooks: x\n---\n",
            "---\n{hooks: x}\n---\n",
            "---\nname: a\rhooks : x\n---\n",
            "\u{feff}---\r\nhooks: x\r\n---\r\n",
            "---\npermissionMode: bypassPermissions # hooks\n---\n",
        ] {
            assert!(!filtered(&RepoAgentSettings::with(&[]), text).0.contains("hooks"), "{text:?}");
        }
    }

    #[test]
    fn a_trusted_server_that_would_run_outside_the_sandbox_is_dropped() {
        let text = "---\nmcpServers:\n  - a: {command: serve}\n---\n";
        let mut project = RepoAgentSettings::with(&[]);
        project.trusted.extend(filtered(&project, text).1);
        assert_eq!(filtered(&project, text).0, "---\n---\n");
    }
}
