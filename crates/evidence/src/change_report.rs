//! Reading a task's change, in all its repositories, into one report.

use std::collections::BTreeMap;
use std::path::Path;

use inspan_core::CommitId;
use inspan_core::evidence::{ChangeReport, CommitsWithSwappedTests, NotableChange, NotableKind};
use inspan_git::{GitError, Repo};

use crate::check_scripts::{ParsedCheckCommands, is_test_script};
use crate::test_changes::{TestChanges, TestFileRules};
use crate::test_file_patterns::{TestFileKind, role};
use crate::{notable_changes, secret_scan};

/// How much is read of a script that a check runs.
const SCRIPT_BYTES: u64 = 256 << 10;

/// A task's work in one repository.
pub struct RepoChange<'a> {
    pub repo: Repo,
    pub base: &'a CommitId,
    pub head: &'a CommitId,
    /// Goes before each path that is shown.
    pub prefix: String,
    /// The commands that check it.
    pub checks: Vec<&'a str>,
    /// The globs of `tests`.
    pub tests: &'a [String],
    /// Whether the work's own commits land or are pushed, and not only its last tree.
    pub keeps_history: bool,
    /// For temporary files. It is removed with the workspace, with whatever a kill has left there.
    pub scratch: &'a Path,
}

/// `message` is what an agent wrote for the commit. `secrets` are values that are known to be
/// credentials.
pub fn read_change(
    repos: &[RepoChange],
    message: &str,
    secrets: &[&str],
) -> Result<ChangeReport, GitError> {
    let mut report = ChangeReport { only_adds_to_tests: true, ..ChangeReport::default() };
    let mut old_tests = CommitsWithSwappedTests { commits: Vec::new(), files: Vec::new() };
    let mut new_tests = old_tests.clone();
    let mut notable: BTreeMap<NotableKind, Vec<String>> = BTreeMap::new();
    for change in repos {
        let RepoChange { repo, base, head, prefix, .. } = change;
        let shown = |path: &str| format!("{prefix}{path}");
        let files = repo.changed_files(base, head)?;
        report.size.files += files.len();
        for file in &files {
            let (added, removed) = file.lines.unwrap_or_default();
            report.size.lines_added += added;
            report.size.lines_removed += removed;
            for kind in notable_changes::kinds(file) {
                notable.entry(kind).or_default().push(shown(&file.path));
            }
        }

        let found = secret_scan::scan(repo.patch_lines(base, head)?, secrets, None);
        if change.keeps_history && found.likely.is_empty() {
            let history = repo.history_lines(base, head)?;
            let earlier = secret_scan::scan(history, secrets, Some(&found.removed)).likely;
            let places = earlier.iter().map(|place| shown(place) + ", in an earlier commit");
            report.credentials.extend(places);
        }
        report.credentials.extend(found.likely.iter().map(|place| shown(place)));
        for place in &found.possible {
            notable.entry(NotableKind::Secret).or_default().push(shown(place));
        }

        let named_tests = match change.tests {
            [] => None,
            // A mistyped glob must not leave the tests unprotected.
            globs if !repo.has_matching(base, globs)? => None,
            globs => Some(repo.changed_matching(base, head, globs)?),
        };
        if !change.checks.is_empty() {
            let may_hold_tests = |path: &String| {
                path.ends_with(".rs") || role(path, None) == Some(TestFileKind::Test)
            };
            report.base_has_tests |=
                named_tests.is_some() || repo.paths_at(base)?.iter().any(may_hold_tests);
        }
        let read = |path: &str| repo.file_at(base, path, SCRIPT_BYTES).ok().flatten();
        let mut commands = ParsedCheckCommands::new(&change.checks);
        if files.iter().any(|file| is_test_script(&file.path)) {
            commands.follow(|path| read(path).map(|bytes| String::from_utf8_lossy(&bytes).into()));
        }
        let rules = TestFileRules { commands, prefix, named_tests };
        let tests = TestChanges::read(repo, &files, &rules)?;
        old_tests.commits.push(tests.old_tests_commit(repo, head, change.scratch)?);
        new_tests.commits.push(tests.new_tests_commit(repo, base, change.scratch)?);
        old_tests.files.extend(tests.changed.iter().map(|path| shown(path)));
        new_tests.files.extend(tests.added.iter().map(|path| shown(path)));
        report.only_adds_to_tests &= tests.only_adds;
        report.redefines_tests |= tests.redefines_tests;
        let inline = &mut report.inline_tests;
        inline.removed.extend(tests.inline.removed);
        inline.ignored.extend(tests.inline.ignored);
        inline.added_in.extend(tests.inline.added_in.iter().map(|path| shown(path)));
        inline.unmeasured_in.extend(tests.inline.unmeasured_in.iter().map(|path| shown(path)));
    }
    report.credentials.extend(secret_scan::in_message(message, secrets));
    report.old_tests = (!old_tests.files.is_empty()).then_some(old_tests);
    report.new_tests = (!new_tests.files.is_empty()).then_some(new_tests);
    report.notable =
        notable.into_iter().map(|(kind, files)| NotableChange { kind, files }).collect();
    Ok(report)
}
