//! The flags in a profile's command line. Permission flags are removed and read as a mode, which
//! `max_mode` then limits like any other.
//!
//! Flag names here are normalized: lower case, without hyphens.

use inspan_core::agent::Mode;

/// What inspan knows of one program's flags.
pub struct KnownFlags {
    /// The names of the flags that do not affect permissions, separated by spaces.
    pub(crate) harmless: &'static str,
    /// Recognises the permission flags that only this program has.
    pub(crate) permission: fn(&Flag) -> Option<PermissionFlag>,
    /// The names of the flag that takes any setting as `KEY=VALUE`, if there is one.
    pub(crate) setting: &'static [&'static str],
    /// The prefixes of that flag's keys that do not affect permissions.
    pub(crate) harmless_keys: &'static [&'static str],
}

/// One word of a command line, read as a flag.
pub(crate) struct Flag<'a> {
    pub(crate) word: &'a str,
    /// Empty if the word is not a flag.
    pub(crate) name: String,
    /// The value if it is in the same word, as in `--name=value` and `-nvalue`.
    attached: Option<&'a str>,
    /// The attached value, or else the next word.
    pub(crate) value: &'a str,
}

pub(crate) struct PermissionFlag {
    /// The mode that it asks for.
    pub(crate) mode: Option<Mode>,
    pub(crate) takes_value: bool,
    /// The other flags in the same word, which stay on the command line.
    pub(crate) remainder: Option<String>,
}

impl KnownFlags {
    /// For a program with no special flags, or an unknown one.
    pub const DEFAULT: Self =
        Self { harmless: "", permission: |_| None, setting: &[], harmless_keys: &[] };

    /// The first flag that brings permission rules of its own, which no mode can represent.
    pub fn find_with_own_rules<'a>(words: impl IntoIterator<Item = &'a String>) -> Option<&'a str> {
        const NAMES: [&str; 6] = [
            "adminpolicy",
            "allowedtools",
            "permissionprompttool",
            "policy",
            "settings",
            "settingsources",
        ];
        let word = words
            .into_iter()
            .find(|word| NAMES.contains(&Flag::parse(word, None).name.as_str()))?;
        word.split('=').next()
    }

    /// The first flag or setting key that is not known to be harmless. `declared` are those that the
    /// user has declared harmless.
    pub fn find_unknown(&self, words: &[&String], declared: &[String]) -> Option<String> {
        for (index, word) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
            let flag = Flag::parse(word, words.get(index + 1).copied());
            let (shown, is_harmless) = if self.setting.contains(&flag.name.as_str()) {
                let key = flag.value.split('=').next().unwrap_or_default().trim();
                (key, self.harmless_keys.iter().any(|prefix| key.starts_with(prefix)))
            } else {
                let spelled = word.split('=').next().unwrap_or_default();
                // Short flags may be combined, and then the first says nothing about the others.
                let is_single = spelled.starts_with("--") || spelled.len() == 2;
                (
                    spelled,
                    is_single && self.harmless.split_whitespace().any(|name| name == flag.name),
                )
            };
            if !is_harmless && !declared.iter().any(|name| name == shown) {
                return Some(shown.to_owned());
            }
        }
        None
    }

    /// Removes the permission flags from `words`, and returns the widest mode that they ask for.
    pub fn take_mode(&self, words: &mut Vec<String>) -> Option<Mode> {
        let given = std::mem::take(words);
        let mut rest = given.iter().peekable();
        let mut widest = None;
        while let Some(word) = rest.next() {
            let flag = Flag::parse(word, rest.peek().copied());
            let Some(permission) = common_permission(&flag).or_else(|| (self.permission)(&flag))
            else {
                words.push(word.clone());
                continue;
            };
            words.extend(permission.remainder);
            if flag.attached != Some("false") {
                widest = widest.max(permission.mode);
            }
            if permission.takes_value && flag.attached.is_none() {
                rest.next();
            }
        }
        widest
    }
}

impl<'a> Flag<'a> {
    fn parse(word: &'a str, next: Option<&'a String>) -> Self {
        let (name, attached) = if let Some(long) = word.strip_prefix("--") {
            match long.split_once('=') {
                Some((name, value)) => (normalize(name), Some(value)),
                None => (normalize(long), None),
            }
        } else if let Some((name, rest)) =
            word.strip_prefix('-').and_then(|short| short.split_at_checked(1))
        {
            (name.to_owned(), Some(rest.trim_start_matches('=')).filter(|value| !value.is_empty()))
        } else {
            (String::new(), None)
        };
        let value = attached.or(next.map(String::as_str)).unwrap_or_default();
        Self { word, name, attached, value }
    }
}

impl PermissionFlag {
    pub(crate) fn switch(mode: Option<Mode>) -> Self {
        Self { mode, takes_value: false, remainder: None }
    }

    pub(crate) fn with_value(mode: Option<Mode>) -> Self {
        Self { mode, takes_value: true, remainder: None }
    }
}

/// These mean the same to every program that has them, so they are removed for unknown ones too.
fn common_permission(flag: &Flag) -> Option<PermissionFlag> {
    Some(match flag.name.as_str() {
        "yolo" | "dangerouslyskippermissions" | "dangerouslybypassapprovalsandsandbox" => {
            PermissionFlag::switch(Some(Mode::Bypass))
        }
        "approveforme" => PermissionFlag::switch(Some(Mode::Auto)),
        "fullauto" => PermissionFlag::switch(Some(Mode::Edit)),
        "allowdangerouslyskippermissions" | "enableautomode" => PermissionFlag::switch(None),
        "permissionmode" | "approvalmode" => PermissionFlag::with_value(mode_of(flag.value)),
        _ => return None,
    })
}

pub(crate) fn normalize(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}

/// The mode that a flag's value asks for. An unknown value asks for none.
pub(crate) fn mode_of(value: &str) -> Option<Mode> {
    match normalize(value).as_str() {
        "plan" | "readonly" => Some(Mode::ReadOnly),
        "default" | "manual" | "dontask" => Some(Mode::Ask),
        "acceptedits" | "autoedit" | "workspacewrite" => Some(Mode::Edit),
        "auto" => Some(Mode::Auto),
        "bypasspermissions" | "yolo" | "dangerfullaccess" => Some(Mode::Bypass),
        _ => None,
    }
}
