//! The permission flags that Agent 007 stored for an agent. Those on its allowlist are read as a
//! mode, and no flag itself ever reaches a command line.

use inspan_core::agent::Mode;

pub(super) fn claude_mode(name: &str) -> Option<Mode> {
    match name {
        "plan" => Some(Mode::ReadOnly),
        "manual" | "dontAsk" => Some(Mode::Ask),
        "acceptEdits" => Some(Mode::Edit),
        "auto" => Some(Mode::Auto),
        "bypassPermissions" => Some(Mode::Bypass),
        _ => None,
    }
}

fn sandbox_mode(name: &str) -> Option<Mode> {
    match name {
        "read-only" => Some(Mode::ReadOnly),
        "workspace-write" => Some(Mode::Edit),
        "danger-full-access" => Some(Mode::Bypass),
        _ => None,
    }
}

/// The last of a repeated flag counts, and nothing after `--`.
pub(super) fn mode(cli: &str, words: &[&str]) -> Option<Mode> {
    let mut words = words.iter().copied().take_while(|word| *word != "--").peekable();
    let mut named = None;
    let mut switched = None;
    while let Some(word) = words.next() {
        let (flag, attached) = split(word);
        let mut value = || attached.or_else(|| words.next_if(|next| !next.starts_with('-')));
        match (cli, flag, attached) {
            ("claude", "--permission-mode", _) => named = value().and_then(claude_mode).or(named),
            ("codex", "--sandbox" | "-s", _) => named = value().and_then(sandbox_mode).or(named),
            ("claude", "--dangerously-skip-permissions", None)
            | ("codex", "--dangerously-bypass-approvals-and-sandbox" | "--yolo", None) => {
                switched = Some(Mode::Bypass);
            }
            ("codex", "--approve-for-me", None) => switched = switched.max(Some(Mode::Auto)),
            _ => {}
        }
    }
    match (named, switched) {
        (Some(Mode::ReadOnly), Some(Mode::Auto)) => named,
        _ => named.max(switched),
    }
}

fn split(word: &str) -> (&str, Option<&str>) {
    match word.split_at_checked(2) {
        Some(("-s", value)) if !value.is_empty() => ("-s", value.strip_prefix('=').or(Some(value))),
        _ => word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_on_the_allowlist_counts() {
        let cases = [
            ("claude", "--permission-mode=plan", Some(Mode::ReadOnly)),
            ("claude", "--permission-mode auto --permission-mode plan", Some(Mode::ReadOnly)),
            ("claude", "--permission-mode --dangerously-skip-permissions", Some(Mode::Bypass)),
            ("claude", "--dangerously-skip-permissions=true --allowedTools Bash --yolo", None),
            ("claude", "-- --dangerously-skip-permissions", None),
            ("codex", "-sread-only -a never --approve-for-me", Some(Mode::ReadOnly)),
            ("codex", "-s=workspace-write --approve-for-me", Some(Mode::Auto)),
            ("codex", "--sandbox danger-full-access", Some(Mode::Bypass)),
            ("codex", "-c sandbox_mode=danger-full-access", None),
            ("", "--yolo --dangerously-skip-permissions", None),
        ];
        for (cli, flags, expected) in cases {
            assert_eq!(mode(cli, &flags.split(' ').collect::<Vec<_>>()), expected, "{cli} {flags}");
        }
    }
}
