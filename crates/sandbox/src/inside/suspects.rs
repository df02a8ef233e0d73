//! Reading a failed command's output for signs that the sandbox was the cause.
//!
//! The kernel does not report what it refuses, so this goes by the system's own error messages.
//! The client then confirms that the same thing would have worked outside.

use std::fs::File;
use std::path::Path;

use inspan_core::sandbox::{Block, Host};

use crate::layout::{Access, Layout};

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
/// An error's cause may come this many lines after the path that it is about.
const CONTEXT_LINES: usize = 4;
const MOST: usize = 20;

/// `secrets` are the names of the variables that the command did not get.
pub(super) fn suspects(output: &str, layout: &Layout, secrets: &[String]) -> Vec<Block> {
    let lines: Vec<&str> = output.lines().collect();
    let mut found = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let lower = line.to_ascii_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let context = lines[index.saturating_sub(CONTEXT_LINES)..=index].iter().rev();
        // The last on its line, as a line starts with the program or the script that complains.
        let subject = context.clone().find_map(|line| paths(line).next_back());
        let is_unreadable = |path: &&str| File::open(path).is_err();
        let is_read_only = |path: &&str| *layout.access_to(Path::new(path)) != Access::Write;
        if says(&READ_ONLY) {
            let path = context.flat_map(|line| paths(line).rev()).find(is_read_only);
            found.push(Block::Write(path.unwrap_or("a path outside the workspace").to_owned()));
        } else if says(&DENIED) {
            found.extend(subject.filter(is_unreadable).map(|path| Block::Read(path.to_owned())));
            found.extend(subject.filter(is_read_only).map(|path| Block::Write(path.to_owned())));
        } else if says(&MISSING) {
            found
                .extend(paths(line).filter(is_unreadable).map(|path| Block::Read(path.to_owned())));
        }
        found.extend(says(&NO_NETWORK).then_some(Block::Network));
        if says(&REFUSED) || says(&DENIED) && lower.contains("connect") {
            found.extend(
                local_ports(output).map(|port| Block::Host(format!("{}:{port}", Host::LOCAL))),
            );
        }
    }
    let words = || output.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let missed = secrets.iter().filter(|name| words().any(|word| word == *name));
    found.extend(missed.cloned().map(Block::Variable));
    found.sort();
    found.dedup();
    found.truncate(MOST);
    found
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

    fn found_in(output: &str) -> Vec<Block> {
        let mut layout = Layout::default();
        layout.entries.insert("/work".into(), Access::Write);
        suspects(output, &layout, &["API_KEY".to_owned()])
    }

    #[test]
    fn each_kind_of_refusal_is_found_as_tools_word_it() {
        let cases = [
            ("touch: cannot touch '/opt/x': Read-only file system", Block::Write("/opt/x".into())),
            (
                "error: failed to create `/opt/x`\n\nCaused by:\n  Read-only file system",
                Block::Write("/opt/x".into()),
            ),
            (
                "/work/t.sh: 1: cannot create /opt/x: Read-only file system",
                Block::Write("/opt/x".into()),
            ),
            ("cat: /hidden/key: No such file or directory", Block::Read("/hidden/key".into())),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", Block::Host("localhost:5432".into())),
            (
                "server at \"localhost\", port 5432 failed: Connection refused",
                Block::Host("localhost:5432".into()),
            ),
            ("KeyError: 'API_KEY'", Block::Variable("API_KEY".into())),
            ("getaddrinfo EAI_AGAIN example.com", Block::Network),
        ];
        for (output, block) in cases {
            assert_eq!(found_in(output), [block], "{output}");
        }
    }

    #[test]
    fn an_ordinary_failure_has_no_suspect() {
        assert_eq!(
            found_in("/work/a.py:22: AssertionError: MY_API_KEY_2 is on localhost:80\n1 failed"),
            []
        );
    }
}
