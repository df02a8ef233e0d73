//! Reading a failed command's output for signs that the sandbox was the cause.
//!
//! The kernel does not report what it refuses, so this goes by the system's own error messages.
//! The client then confirms that the same thing would have worked outside.

use std::fs::File;
use std::path::Path;

use inspan_core::sandbox::{NetworkHost, SandboxBlock, Tier};

use crate::path_rules::{Access, PathRules};

const READ_ONLY: [&str; 2] = ["read-only file system", "erofs"];
const DENIED: [&str; 4] = ["permission denied", "operation not permitted", "eacces", "eperm"];
const MISSING: [&str; 7] = [
    "no such file",
    "enoent",
    "not found",
    "cannot open",
    "can't open",
    "does not exist",
    "connect",
];
const NO_NETWORK: [&str; 5] = [
    "network is unreachable",
    "enetunreach",
    "temporary failure in name resolution",
    "eai_again",
    "could not resolve host",
];
const REFUSED: [&str; 5] =
    ["connection refused", "econnrefused", "failed to connect", "connect eacces", "[errno 13]"];
const UNSET: [&str; 16] = [
    "set ",
    "not set",
    "unset",
    "unbound",
    "keyerror",
    "missing",
    "requir",
    "must",
    "need",
    "defined",
    "empty",
    "found",
    "present",
    "provide",
    "replace env",
    "variable",
];
/// An error's cause may come this many lines after the path that it is about.
const CONTEXT_LINES: usize = 4;
const MOST: usize = 20;

/// What is known of a command that has ended.
pub(super) struct FailedCommand<'a> {
    pub(super) command: &'a str,
    pub(super) output: &'a str,
    /// The names of the variables that it did not get.
    pub(super) secrets: &'a [String],
    /// The ports that refused it a connection.
    pub(super) refused: &'a [u16],
}

pub(super) fn suspects(
    evidence: &FailedCommand,
    path_rules: &PathRules,
    tier: Tier,
) -> Vec<SandboxBlock> {
    let FailedCommand { command, output, secrets, refused } = *evidence;
    let lines: Vec<&str> = output.lines().collect();
    let mut found = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let lower = line.to_ascii_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let context = lines[index.saturating_sub(CONTEXT_LINES)..=index].iter().rev();
        let context = context.filter(|line| !is_stack_frame(line));
        // The last on its line, as a line starts with the program or the script that complains.
        let subject = context.clone().find_map(|line| paths(line).next_back());
        let is_unreadable = |path: &&str| File::open(path).is_err();
        let is_read_only = |path: &&str| *path_rules.access_to(Path::new(path)) != Access::Write;
        if says(&READ_ONLY) {
            let path = context.flat_map(|line| paths(line).rev()).find(is_read_only);
            found.push(SandboxBlock::Write(
                path.unwrap_or("a path outside the workspace").to_owned(),
            ));
        } else if says(&DENIED) {
            found.extend(
                subject.filter(is_unreadable).map(|path| SandboxBlock::Read(path.to_owned())),
            );
            // A mount refuses a write in other words.
            let written = subject.filter(is_read_only).filter(|_| tier != Tier::Full);
            found.extend(written.map(|path| SandboxBlock::Write(path.to_owned())));
        } else if says(&MISSING) {
            found.extend(
                paths(line).filter(is_unreadable).map(|path| SandboxBlock::Read(path.to_owned())),
            );
        }
        found.extend(says(&NO_NETWORK).then_some(SandboxBlock::Network));
        if says(&REFUSED) || says(&DENIED) && lower.contains("connect") {
            let ports = local_ports(output).chain(refused.iter().copied());
            found.extend(
                ports.map(|port| SandboxBlock::Host(format!("{}:{port}", NetworkHost::LOCAL))),
            );
        }
        if says(&UNSET) && !says(&["skip"]) {
            let missed = secrets.iter().filter(|name| words(line).any(|word| word == *name));
            found.extend(missed.cloned().map(SandboxBlock::Variable));
        }
    }
    let is_expanded = |name: &&String| {
        let mut uses = command.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
        uses.any(|rest| words(rest).next() == Some(name.as_str()))
    };
    found.extend(secrets.iter().filter(is_expanded).cloned().map(SandboxBlock::Variable));
    found.sort();
    found.dedup();
    found.truncate(MOST);
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

/// It names the code that failed, and not what that code was refused.
fn is_stack_frame(line: &str) -> bool {
    ["File \"", "at ", "from /"].iter().any(|start| line.trim_start().starts_with(start))
}

fn paths(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’()[],".contains(c));
    let words =
        words.map(|word| word.trim_start_matches("unix://").trim_end_matches([':', '.', '?']));
    words.filter(|word| word.len() > 1 && word.starts_with('/') && !word.starts_with("//"))
}

/// The numbers that follow a name for this machine, as in `localhost:80` or `"127.0.0.1", port 80`.
fn local_ports(output: &str) -> impl Iterator<Item = u16> {
    let names = ["localhost", "127.0.0.1", "::1"].into_iter();
    names.flat_map(|name| output.split(name).skip(1)).filter_map(|rest| {
        let start = rest.find(|c: char| c.is_ascii_digit()).filter(|start| *start < 12)?;
        rest[start..].split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found_in(output: &str) -> Vec<SandboxBlock> {
        let mut path_rules = PathRules::default();
        path_rules.entries.insert("/work".into(), Access::Write);
        let secrets = ["API_KEY".to_owned()];
        let evidence = FailedCommand {
            command: "make $API_KEYS",
            output,
            secrets: &secrets,
            refused: &[6379],
        };
        suspects(&evidence, &path_rules, Tier::Partial)
    }

    #[test]
    fn each_kind_of_refusal_is_found_as_tools_word_it() {
        let cases = [
            (
                "touch: cannot touch '/opt/x': Read-only file system",
                SandboxBlock::Write("/opt/x".into()),
            ),
            (
                "error: failed to create `/opt/x`\n\nCaused by:\n  Read-only file system",
                SandboxBlock::Write("/opt/x".into()),
            ),
            (
                "/work/t.sh: 1: cannot create /opt/x: Read-only file system",
                SandboxBlock::Write("/opt/x".into()),
            ),
            (
                "cat: /hidden/key: No such file or directory",
                SandboxBlock::Read("/hidden/key".into()),
            ),
            (
                "Error: connect ECONNREFUSED 127.0.0.1:5432",
                SandboxBlock::Host("localhost:5432".into()),
            ),
            (
                "server at \"localhost\", port 5432 failed: Connection refused",
                SandboxBlock::Host("localhost:5432".into()),
            ),
            ("KeyError: 'API_KEY'", SandboxBlock::Variable("API_KEY".into())),
            ("getaddrinfo EAI_AGAIN example.com", SandboxBlock::Network),
        ];
        let refused = SandboxBlock::Host("localhost:6379".into());
        assert_eq!(found_in("[Errno 111] Connection refused"), std::slice::from_ref(&refused));
        for (output, block) in cases {
            let mut found = found_in(output);
            found.retain(|block| *block != refused);
            assert_eq!(found, [block], "{output}");
        }
    }

    #[test]
    fn an_ordinary_failure_has_no_suspect() {
        for output in [
            "/work/a.py:22: AssertionError: MY_API_KEY_2 is not set on localhost:80\n1 failed",
            "using the API_KEY fixture\n1 failed",
            "API_KEY is not set, so the live tests are skipped\n1 failed",
            "  File \"/usr/lib/subprocess.py\", line 19\nPermissionError: Permission denied: './run'",
        ] {
            assert_eq!(found_in(output), [], "{output}");
        }
    }
}
