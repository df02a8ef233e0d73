//! Finding what a patch adds that is shaped like a credential.

use std::collections::{BTreeSet, HashSet};

use inspan_core::secret_detection::is_secret_name;

use crate::test_file_patterns;

/// Each token's prefix, the minimum length after it, and its description.
const TOKENS: [(&str, usize, &str); 21] = [
    ("AIza", 35, "a Google API key"),
    ("AKIA", 16, "an AWS access key"),
    ("ASIA", 16, "an AWS access key"),
    ("gho_", 36, "a GitHub token"),
    ("ghp_", 36, "a GitHub token"),
    ("ghr_", 36, "a GitHub token"),
    ("ghs_", 36, "a GitHub token"),
    ("ghu_", 36, "a GitHub token"),
    ("github_pat_", 50, "a GitHub token"),
    ("glpat-", 20, "a GitLab token"),
    ("hf_", 34, "a Hugging Face token"),
    ("lin_api_", 32, "a Linear key"),
    ("npm_", 36, "an npm token"),
    ("pypi-", 80, "a PyPI token"),
    ("rk_live_", 20, "a Stripe key"),
    ("sk-", 32, "an API key"),
    ("sk_live_", 20, "a Stripe key"),
    ("xapp-", 30, "a Slack token"),
    ("xoxa-", 30, "a Slack token"),
    ("xoxb-", 30, "a Slack token"),
    ("xoxp-", 30, "a Slack token"),
];
const PLACEHOLDERS: [&str; 6] = ["dummy", "example", "fake", "placeholder", "xxxx", "your"];
const PLACES_KEPT: usize = 50;

/// Each is a place such as `src/a.py:3 (a GitHub token)`.
pub(crate) struct FoundCredentials {
    pub(crate) likely: Vec<String>,
    /// Random text under a name such as `password`. In tests that is seldom a real one.
    pub(crate) possible: Vec<String>,
    /// The values that the patch removes.
    pub(crate) removed: HashSet<String>,
}

struct CredentialMatch<'a> {
    value: &'a str,
    what: &'static str,
    is_likely: bool,
}

/// `secrets` are values that are known to be credentials. One that the base had already is left out:
/// those are `in_base`, or else the ones that the patch itself removes.
pub(crate) fn scan(
    patch: impl Iterator<Item = String>,
    secrets: &[&str],
    in_base: Option<&HashSet<String>>,
) -> FoundCredentials {
    let mut added = Vec::new();
    let mut removed = HashSet::new();
    let mut path = String::new();
    let mut number = 0;
    let mut is_in_header = false;
    let mut follows_key_header = false;
    for line in patch {
        if line.starts_with("diff --git ") {
            is_in_header = true;
        } else if let Some(range) = line.strip_prefix("@@ ") {
            is_in_header = false;
            let start = range.split(['+']).nth(1).and_then(|new| new.split([',', ' ']).next());
            number = start.and_then(|start| start.parse().ok()).unwrap_or(0_u64);
        } else if is_in_header {
            if let Some(name) = line.strip_prefix("+++ ") {
                let name = name.trim_end_matches('\t').trim_matches('"');
                path = name.strip_prefix("b/").unwrap_or(name).to_owned();
            }
        } else if let Some((sign @ ("+" | "-"), text)) = line.split_at_checked(1) {
            for found in matches(text, follows_key_header, secrets) {
                if sign == "-" {
                    removed.insert(found.value.to_owned());
                } else {
                    let place = format!("{path}:{number} ({})", found.what);
                    let is_likely = found.is_likely || is_real_secret(&path, text, found.value);
                    added.push((found.value.to_owned(), place, is_likely));
                }
            }
            follows_key_header = key_body(text).is_some();
            number += u64::from(sign == "+");
        }
    }
    added.retain(|(value, ..)| !in_base.unwrap_or(&removed).contains(value));
    let places = |wanted: bool| {
        let places = added.iter().filter(|(.., is_likely)| *is_likely == wanted);
        let places: BTreeSet<&String> = places.map(|(_, place, _)| place).collect();
        places.into_iter().take(PLACES_KEPT).cloned().collect()
    };
    FoundCredentials { likely: places(true), possible: places(false), removed }
}

pub fn in_message(message: &str, secrets: &[&str]) -> Option<String> {
    let mut found = message.lines().flat_map(|line| matches(line, false, secrets));
    Some(format!("the commit's message ({})", found.find(|found| found.is_likely)?.what))
}

/// What follows the header of a private key on this line.
fn key_body(line: &str) -> Option<&str> {
    let (before, rest) = line.split_once("PRIVATE KEY")?;
    before.contains("-----BEGIN").then_some(rest)
}

fn matches<'a>(
    line: &'a str,
    follows_key_header: bool,
    secrets: &[&'a str],
) -> Vec<CredentialMatch<'a>> {
    let likely = |value, what| CredentialMatch { value, what, is_likely: true };
    let mut found = Vec::new();
    let known = secrets.iter().filter(|secret| line.contains(**secret));
    found.extend(known.map(|secret| likely(*secret, "a secret from the task's environment")));
    if let Some(body) = key_body(line).or(follows_key_header.then_some(line)) {
        let mut runs = body.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
        found.extend(runs.find(|run| run.len() >= 40).map(|run| likely(run, "a private key")));
    }
    for word in line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)) {
        let issuer = TOKENS.iter().find(|(prefix, length, _)| {
            let rest = word.strip_prefix(prefix).unwrap_or_default();
            let is_aws = prefix.starts_with(['A']) && *length == 16;
            let has_length = if is_aws { rest.len() == *length } else { rest.len() >= *length };
            has_length && (is_random(rest) || is_aws && is_key_id(rest))
        });
        found.extend(issuer.map(|(.., what)| likely(word, what)));
    }
    for address in line.split("://").skip(1) {
        let authority = address.split(['/', ' ', '"', '\'']).next().unwrap_or_default();
        let password = authority.rsplit_once('@').and_then(|(login, _)| login.split_once(':'));
        if let Some((_, password)) = password.filter(|(_, password)| password.len() >= 12) {
            found.extend(is_random(password).then(|| likely(password, "a password in a URL")));
        }
    }
    if found.is_empty() {
        let what = "a value that is named like a secret";
        found.extend(named_secret(line).map(|value| CredentialMatch {
            value,
            what,
            is_likely: false,
        }));
    }
    found
}

/// The value of `API_KEY = "…"` or the like.
fn named_secret(line: &str) -> Option<&str> {
    let (name, value) = line.split_once(['=', ':'])?;
    let value = value.trim_matches(|c: char| c.is_whitespace() || "\"',;`".contains(c));
    let is_one_word = !value.contains([' ', '(', '[']);
    (value.len() >= 20 && is_one_word && is_secret_name(name) && is_random(value)).then_some(value)
}

/// Outside tests, a long random value under one of these names is seldom anything else.
fn is_real_secret(path: &str, line: &str, value: &str) -> bool {
    let name = line.split(['=', ':']).next().unwrap_or_default().to_ascii_lowercase();
    value.len() >= 32
        && ["api_key", "apikey", "password", "secret", "token"]
            .iter()
            .any(|word| name.contains(word))
        && test_file_patterns::role(path, None).is_none()
}

fn is_key_id(text: &str) -> bool {
    let distinct: HashSet<char> = text.chars().collect();
    distinct.len() >= 8 && !text.contains("EXAMPLE") && !text.contains(char::is_lowercase)
}

/// Whether it could have been generated, unlike a name, a placeholder or a variable.
fn is_random(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let distinct: HashSet<char> = text.chars().collect();
    // Words change between letters, capitals and digits much less often than random text does.
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = text.as_bytes().windows(2).filter(|pair| class(&pair[0]) != class(&pair[1]));
    distinct.len() >= 10
        && changes.count() * 5 >= text.len()
        && !text.contains(['$', '{', '<', '%'])
        && !PLACEHOLDERS.iter().any(|word| lower.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANDOM: &str = "q7Zr2LmX9vBn4KtY8wCd3HsJ6fGp1AeU5oRi";

    fn scanned(lines: &str) -> FoundCredentials {
        let patch = format!("diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +7,2 @@\n{lines}");
        scan(patch.lines().map(str::to_owned), &["hunter2-hunter2"], None)
    }

    #[test]
    fn a_likely_credential_is_named_by_its_place_and_kind() {
        let cases = [
            (format!("+\n+token = 'ghp_{RANDOM}'"), "a:8 (a GitHub token)"),
            (format!("+db://me:{RANDOM}@host/x"), "a:7 (a password in a URL)"),
            (format!("+-----BEGIN RSA PRIVATE KEY-----\n+{RANDOM}{RANDOM}"), "a:8 (a private key)"),
            ("+use hunter2-hunter2".to_owned(), "a:7 (a secret from the task's environment)"),
        ];
        for (lines, expected) in cases {
            assert_eq!(scanned(&lines).likely, [expected]);
        }
    }

    #[test]
    fn placeholders_and_what_the_base_had_are_not_credentials() {
        let lines = format!(
            "+AKIAIOSFODNN7EXAMPLE ghp_{}\n+sk-learn-is-a-library-for-machine-learning\n\
             +db://me:${{DATABASE_PASSWORD_1}}@host\n+if text.starts_with('-----BEGIN PRIVATE KEY'):\n\
             +    npm_config_registry_for_the_tests_of_this_package\n-ghp_{RANDOM}\n+  ghp_{RANDOM}",
            "x".repeat(36)
        );
        assert_eq!(scanned(&lines).likely, [""; 0]);
        assert_eq!(scanned(&format!("+AWS_SECRET_ACCESS_KEY=\"{RANDOM}\"")).likely.len(), 1);
        let named = scanned(&format!("+password = \"{}\"", &RANDOM[..24]));
        assert!(named.likely.is_empty() && named.possible.len() == 1);
    }
}
