//! Recognising keys and passwords, to keep them out of the trace and the sandbox.

use crate::environment::Environment;
use crate::text;

const MASK: &str = "[hidden]";
/// A shorter value is more likely a setting, such as `true`.
const SHORTEST: usize = 6;
const SECRET_WORDS: [&str; 7] = ["auth", "credential", "key", "pass", "pwd", "secret", "token"];
const SECRET_PREFIXES: [&str; 11] = [
    "AIza",
    "AKIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "lin_api_",
    "sk-",
    "xox",
];

/// `PWD` and `OLDPWD` name directories, and `GIT_AUTHOR_NAME` has nothing to do with `auth`.
fn suggests_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace("author_", "");
    !name.ends_with("pwd") && SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.ends_with("_pwd")
}

/// Whether a variable or a config key is named like a secret. It goes by whole words where it can,
/// since what it matches is taken away from commands that may need it.
pub fn is_secret_name(name: &str) -> bool {
    const WORDS: [&str; 13] = [
        "auth",
        "authorization",
        "cookie",
        "creds",
        "dsn",
        "headers",
        "jwt",
        "key",
        "keys",
        "pass",
        "pat",
        "session",
        "webhook",
    ];
    const PARTS: [&str; 10] = [
        "accesskey",
        "apikey",
        "authident",
        "credential",
        "extraheader",
        "passphrase",
        "passwd",
        "password",
        "privatekey",
        "secret",
    ];
    let name = name.to_ascii_lowercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphanumeric());
    PARTS.iter().any(|part| name.contains(part))
        || name.ends_with("_pwd")
        || words.any(|word| WORDS.contains(&word) || word.ends_with("token"))
}

/// Whether a value looks like a secret, whatever it is called.
pub fn is_secret_value(value: &str) -> bool {
    value.len() >= 16 && SECRET_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
        || value.contains("PRIVATE KEY-----")
        || value.to_ascii_lowercase().contains("password=")
}

/// `text` without the `user:password@` of any URL in it. The user of an SSH address is no secret.
pub fn without_logins(text: &str) -> String {
    let mut result = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("://") {
        let end =
            after.find(|c: char| c.is_whitespace() || "/\"'".contains(c)).unwrap_or(after.len());
        let login = after[..end]
            .rfind('@')
            .filter(|at| !before.ends_with("ssh") || after[..*at].contains(':'));
        result = result + before + "://";
        rest = &after[login.map_or(0, |at| at + 1)..];
    }
    result + rest
}

/// The values of the variables that are named like secrets.
pub(crate) fn values_in(environment: &Environment) -> Vec<&str> {
    let secrets = environment.iter().filter(|(name, _)| suggests_secret(name));
    let values = secrets.filter_map(|(_, value)| value.to_str());
    values.filter(|value| value.len() >= SHORTEST).collect()
}

/// `path` without the slugs of `secrets`. A workspace is named after its task's title.
pub(crate) fn hide_slugs(path: &str, secrets: &[&str]) -> String {
    let slugs =
        secrets.iter().map(|secret| text::slug(secret)).filter(|slug| slug.len() >= SHORTEST);
    slugs.fold(path.to_owned(), |path, slug| path.replace(&slug, MASK))
}

/// `text` without `secrets`, and without what looks like one.
pub fn hidden(text: &str, secrets: &[&str]) -> String {
    let text = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MASK));
    let ends_word = |c: char| c.is_whitespace() || "\"'`&;,()".contains(c);
    let mut is_announced = false;
    let piece = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        if word.is_empty() {
            return piece.to_owned();
        }
        let announces = ["bearer", "basic"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
            || (word.starts_with("--") || word.ends_with([':', '=']))
                && suggests_secret(word)
                && !word.trim_end_matches('=').contains('=');
        let shown = if is_announced && !announces { MASK.to_owned() } else { hidden_word(word) };
        is_announced = announces;
        shown + &piece[word.len()..]
    };
    text.split_inclusive(ends_word).map(piece).collect()
}

fn hidden_word(word: &str) -> String {
    if let Some((scheme, rest)) = word.split_once("://")
        && let Some((_, host)) = rest.split_once('@').filter(|(user, _)| !user.contains('/'))
    {
        return format!("{scheme}://{MASK}@{host}");
    }
    match word.split_once('=') {
        Some((name, value)) if suggests_secret(name) && !value.is_empty() => {
            format!("{name}={MASK}")
        }
        Some((name, value)) if !value.contains('=') => format!("{name}={}", hidden_word(value)),
        _ if word.len() >= 16 && SECRET_PREFIXES.iter().any(|prefix| word.starts_with(prefix)) => {
            MASK.to_owned()
        }
        _ => word.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_hidden_and_the_rest_is_kept() {
        let cases = [
            ("API_TOKEN=abc make test N=1", "API_TOKEN=[hidden] make test N=1"),
            ("PASSWORD='abc' ls", "PASSWORD='[hidden]' ls"),
            ("x --password abc -v", "x --password [hidden] -v"),
            ("-H 'Authorization: Bearer abc' x", "-H 'Authorization: Bearer [hidden]' x"),
            ("git fetch https://me:abc@host/a@b", "git fetch https://[hidden]@host/a@b"),
            ("use sk-0123456789abcdef, not sk-1", "use [hidden], not sk-1"),
            ("it is hunter22.", "it is [hidden]."),
            ("fix the token parser", "fix the token parser"),
        ];
        for (text, expected) in cases {
            assert_eq!(hidden(text, &["hunter22"]), expected);
        }
    }
}
