//! The partial tier on macOS. It has never been run there.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use inspan_sys::{IoContext, IoError};

use crate::path_rules::{Access, PathRules};

/// The rules that every sandbox shares. The last matching rule wins.
const PREAMBLE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix* pseudo-tty user-preference-read)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name-prefix "com.apple.system.") (global-name "com.apple.trustd.agent"))
(allow file-read*)
(allow file-write* file-ioctl (regex #"^/dev/(null|zero|tty|ptmx|ttys[0-9]+|fd/[0-9]+|dtracehelper)$"))
(allow network-bind network-inbound (local ip "localhost:*"))
"#;
/// macOS gives out ports from here up. Seatbelt cannot tell a test's own server from the user's.
const FIRST_FREE_PORT: u16 = 49_152;

/// The file in a git directory that names the directory with its config and objects.
const COMMON_DIR: &str = "commondir";

/// Has git refuse a private repository, with a file that the profile hides from a git inside.
pub(crate) fn close_to_outside_git(git_dir: &Path) -> Result<(), IoError> {
    let file = git_dir.join(COMMON_DIR);
    if file.exists() {
        return Ok(());
    }
    fs::write(&file, "/dev/null/an agent is at work here; use inspan diff\n").at("write", &file)
}

/// `ports` and `sockets` are what commands may connect to, besides sockets that they can write to.
pub(crate) fn profile(path_rules: &PathRules, ports: &[u16], sockets: &[PathBuf]) -> String {
    let mut profile = PREAMBLE.to_owned();
    let quoted = |path: &Path| path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
    let mut rule = |verdict: &str, operations: &str, path: &Path| {
        let _ = writeln!(profile, "({verdict} {operations} (subpath \"{}\"))", quoted(path));
    };
    for (path, access) in &path_rules.entries {
        match access {
            Access::Write => rule("allow", "file-read-data file-write* network*", path),
            Access::Read => {
                rule("allow", "file-read-data", path);
                rule("deny", "file-write* network*", path);
            }
            // git has to read this one, to find the private repository.
            Access::Replaced { .. } if path.ends_with(".git") => rule("deny", "file-write*", path),
            Access::Hidden | Access::Replaced { .. } => {
                rule("deny", "file-read-data file-write* network*", path)
            }
            Access::Link(_) => {}
        }
    }
    let private = path_rules.dot_gits.iter().filter(|(link, git_dir)| *git_dir != link.real);
    let private = Vec::from_iter(private.map(|(_, git_dir)| git_dir.as_path()));
    private.iter().for_each(|dir| rule("deny", "file-read* file-write*", &dir.join(COMMON_DIR)));
    sockets.iter().for_each(|path| rule("allow", "network*", path));
    for dir in private.into_iter().chain(path_rules.dirs_above_dot_gits()) {
        let _ = writeln!(profile, "(deny file-write-unlink (literal \"{}\"))", quoted(dir));
    }
    // Bun does not start unless it can open each directory above its project.
    let writable = path_rules.entries.iter().filter(|(_, access)| **access == Access::Write);
    for parent in BTreeSet::from_iter(writable.flat_map(|(path, _)| path.ancestors().skip(1))) {
        let _ = writeln!(profile, "(allow file-read-data (literal \"{}\"))", quoted(parent));
    }
    for port in ports.iter().copied().chain(FIRST_FREE_PORT..=u16::MAX) {
        let _ = writeln!(profile, "(allow network-outbound (remote ip \"localhost:{port}\"))");
    }
    profile
}

/// Confines this process, and all that it starts.
#[cfg(target_os = "macos")]
pub(crate) fn apply(profile: &str) -> Result<(), crate::Error> {
    inspan_sys::seatbelt::apply(profile)
        .map_err(|why| crate::Error::Unsupported(format!("Seatbelt refused the sandbox: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_that_sees_the_hidden_file_refuses_the_private_repository() {
        let root = tempfile::tempdir().unwrap();
        let git = |verb| {
            let mut git = std::process::Command::new("git");
            git.arg(verb).current_dir(root.path()).env_clear().env("PATH", "/usr/bin:/bin");
            git.output().unwrap().status.success()
        };
        assert!(git("init") && git("status"));
        close_to_outside_git(&root.path().join(".git")).unwrap();
        assert!(!git("status"));
    }

    #[test]
    fn a_deeper_entry_comes_later_and_so_wins_and_paths_stay_quoted() {
        let mut path_rules = PathRules::default();
        path_rules.entries.insert("/h/in\"span/work".into(), Access::Write);
        path_rules.entries.insert("/h/in\"span".into(), Access::Hidden);
        let profile = profile(&path_rules, &[5432], &[]);
        let rules: Vec<&str> =
            profile.strip_prefix(PREAMBLE).unwrap_or_default().lines().take(6).collect();
        assert_eq!(
            rules,
            [
                r#"(deny file-read-data file-write* network* (subpath "/h/in\"span"))"#,
                r#"(allow file-read-data file-write* network* (subpath "/h/in\"span/work"))"#,
                r#"(allow file-read-data (literal "/"))"#,
                r#"(allow file-read-data (literal "/h"))"#,
                r#"(allow file-read-data (literal "/h/in\"span"))"#,
                r#"(allow network-outbound (remote ip "localhost:5432"))"#,
            ]
        );
    }
}
