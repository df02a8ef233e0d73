//! An agent's own permission flags. They are taken off its command line and read as a mode, which
//! is then held to the ceiling like any other.

use inspan_core::{Mode, Program};

/// The first flag that would allow things by rules of its own, which no mode can stand for.
pub(crate) fn find_unbounded<'a>(words: impl IntoIterator<Item = &'a String>) -> Option<&'a str> {
    const NAMES: [&str; 6] = [
        "adminpolicy",
        "allowedtools",
        "permissionprompttool",
        "policy",
        "settings",
        "settingsources",
    ];
    words.into_iter().find(|word| NAMES.contains(&split(word).0.as_str()))?.split('=').next()
}

/// The first flag that is not known to leave the agent's permissions alone. `vouched` are the flags
/// and Codex config keys that the user says do.
pub(crate) fn find_unknown(
    program: Program,
    words: &[&String],
    vouched: &[String],
) -> Option<String> {
    let harmless = match program {
        Program::Claude => {
            "adddir agent appendsystemprompt appendsystempromptfile betas debug debugfile \
             disableslashcommands disallowedtools effort fallbackmodel maxbudgetusd maxturns mcpconfig \
             model nochrome strictmcpconfig systemprompt systempromptfile tools verbose"
        }
        Program::Codex => "adddir localprovider m model noaltscreen oss search",
        Program::Gemini => "acp d debug e experimentalacp extensions includedirectories m model",
        Program::OpenCode => "loglevel m model printlogs pure",
        Program::Pi => {
            "apikey appendsystemprompt e extension model models noskills offline provider skill \
             systemprompt thinking verbose"
        }
    };
    const HARMLESS_KEYS: [&str; 6] =
        ["analytics", "history", "mcp_servers", "model", "service_tier", "web_search"];
    let is_vouched = |name: &str| vouched.iter().any(|word| word == name);
    for (index, word) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
        let (name, attached) = split(word);
        if program == Program::Codex && ["c", "config"].contains(&name.as_str()) {
            let setting = attached.or(words.get(index + 1).map(|word| word.as_str()));
            let key = setting.unwrap_or_default().split('=').next().unwrap_or_default().trim();
            if !HARMLESS_KEYS.iter().any(|start| key.starts_with(start)) && !is_vouched(key) {
                return Some(key.to_owned());
            }
        } else {
            let flag = word.split('=').next().unwrap_or_default();
            // Short flags may be run together, and then the first says nothing of the others.
            let is_single = flag.starts_with("--") || flag.len() == 2;
            let is_harmless = is_single && harmless.split_whitespace().any(|known| known == name);
            if !is_harmless && !is_vouched(flag) {
                return Some(flag.to_owned());
            }
        }
    }
    None
}

/// Removes them from `words`, and returns the widest mode that they ask for.
pub(crate) fn remove(program: Option<Program>, words: &mut Vec<String>) -> Option<Mode> {
    let is_codex = program == Some(Program::Codex);
    let mut rest = std::mem::take(words).into_iter().peekable();
    let mut widest = None;
    while let Some(word) = rest.next() {
        let (name, attached) = split(&word);
        let value = attached.or(rest.peek().map(String::as_str)).unwrap_or_default();
        let (asked, takes_value) = match name.as_str() {
            "yolo" | "dangerouslyskippermissions" | "dangerouslybypassapprovalsandsandbox" => {
                (Some(Mode::Bypass), false)
            }
            "auto" if program == Some(Program::OpenCode) => (Some(Mode::Bypass), false),
            "approveforme" => (Some(Mode::Auto), false),
            "fullauto" => (Some(Mode::Edit), false),
            "allowdangerouslyskippermissions" | "enableautomode" => (None, false),
            "permissionmode" | "approvalmode" => (mode_of(value), true),
            "s" | "sandbox" if is_codex => (mode_of(value), true),
            "a" | "askforapproval" if is_codex => (None, true),
            "c" | "config" if is_codex => {
                match value.split_once('=').map(|(key, value)| (squeeze(key), value)) {
                    Some((key, value)) if key.ends_with("sandboxmode") => (mode_of(value), true),
                    Some((key, _))
                        if key.ends_with("approvalpolicy")
                            || key.ends_with("approvalsreviewer") =>
                    {
                        (None, true)
                    }
                    _ => {
                        words.push(word);
                        continue;
                    }
                }
            }
            // Short flags may be run together, as in `-dy`.
            _ if program == Some(Program::Gemini) && is_cluster_with_y(&word) => {
                words.extend(Some(word.replace('y', "")).filter(|others| others != "-"));
                (Some(Mode::Bypass), false)
            }
            _ => {
                words.push(word);
                continue;
            }
        };
        widest = widest.max(asked.filter(|_| attached != Some("false")));
        rest.next_if(|_| takes_value && attached.is_none());
    }
    widest
}

/// A flag's name, whatever its case and hyphens, and the value that is attached to it.
fn split(word: &str) -> (String, Option<&str>) {
    match (
        word.strip_prefix("--"),
        word.strip_prefix('-').and_then(|short| short.split_at_checked(1)),
    ) {
        (Some(long), _) => long
            .split_once('=')
            .map_or((squeeze(long), None), |(name, value)| (squeeze(name), Some(value))),
        (_, Some((name, value))) => {
            (name.to_owned(), Some(value.trim_start_matches('=')).filter(|it| !it.is_empty()))
        }
        _ => (String::new(), None),
    }
}

fn squeeze(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

fn is_cluster_with_y(word: &str) -> bool {
    let letters = word.strip_prefix('-').unwrap_or_default().trim_end_matches("=true");
    letters.contains('y') && letters.chars().all(|letter| "dsy".contains(letter))
}

/// A value that is not known asks for nothing.
fn mode_of(value: &str) -> Option<Mode> {
    match squeeze(value).as_str() {
        "plan" | "readonly" => Some(Mode::ReadOnly),
        "default" | "manual" | "dontask" => Some(Mode::Ask),
        "acceptedits" | "autoedit" | "workspacewrite" => Some(Mode::Edit),
        "auto" => Some(Mode::Auto),
        "bypasspermissions" | "yolo" | "dangerfullaccess" => Some(Mode::Bypass),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_is_read_and_removed() {
        let cases: [(Program, &[&str]); 4] = [
            (
                Program::Claude,
                &[
                    "--dangerously-skip-permissions",
                    "--permission-mode bypassPermissions",
                    "--permission-mode=bypassPermissions",
                ],
            ),
            (
                Program::Codex,
                &[
                    "--yolo",
                    "--dangerously-bypass-approvals-and-sandbox",
                    "-s danger-full-access -a never",
                    "-sdanger-full-access",
                    "--sandbox=danger-full-access",
                    "-c sandbox_mode=\"danger-full-access\" --config approval_policy=never",
                    "--config=profiles.x.sandbox_mode='danger-full-access'",
                ],
            ),
            (
                Program::Gemini,
                &["-y", "--yolo=true", "--approval-mode yolo", "--approvalMode=yolo"],
            ),
            (Program::OpenCode, &["--auto"]),
        ];
        for (program, spellings) in cases {
            for spelling in spellings {
                let mut words =
                    format!("agent {spelling} -c model=x").split(' ').map(str::to_owned).collect();
                assert_eq!(remove(Some(program), &mut words), Some(Mode::Bypass), "{spelling}");
                assert_eq!(words, ["agent", "-c", "model=x"], "{spelling}");
            }
        }
    }
}
