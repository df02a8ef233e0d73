//! What a change does to the tests of one repository, and the two commits that test that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use inspan_core::CommitId;
use inspan_core::evidence::InlineTests;
use inspan_git::{ChangedFile, FileVersion, GitError, Repo};

use crate::check_scripts::ParsedCheckCommands;
use crate::test_file_patterns::{self, TestFileKind};
use crate::{inline_tests, manifest_test_config};

const REPO_CONFIG: &str = ".inspan/config.toml";

pub(crate) struct TestFileRules<'a> {
    pub(crate) commands: ParsedCheckCommands,
    /// The prefix of each path, for a check that runs in a parent directory.
    pub(crate) prefix: &'a str,
    /// The changed paths that the `tests` key matches, if it is set.
    pub(crate) named_tests: Option<Vec<String>>,
}

/// A file's text before and after. A side that does not exist is empty.
#[derive(Default)]
struct OldAndNewText {
    old: String,
    new: String,
}

/// What a path is to be, in the commit that has the old tests.
enum RestoredFile {
    Version(Option<FileVersion>),
    Text(String),
}

#[derive(Default)]
pub(crate) struct TestChanges<'a> {
    /// The files in which existing tests, or what decides which tests run, have changed.
    pub(crate) changed: Vec<&'a str>,
    /// Whether those changes only add lines to test files.
    pub(crate) only_adds: bool,
    /// The files that have new tests.
    pub(crate) added: Vec<&'a str>,
    pub(crate) inline: InlineTests,
    pub(crate) redefines_tests: bool,
    /// What to change in the work, to give it the base's tests.
    old_tests: Vec<(&'a str, RestoredFile)>,
    /// What to change in the base, to give it the work's tests.
    new_tests: Vec<(&'a str, Option<FileVersion>)>,
}

impl<'a> TestChanges<'a> {
    pub(crate) fn read(
        repo: &Repo,
        files: &'a [ChangedFile],
        rules: &TestFileRules,
    ) -> Result<Self, GitError> {
        let role_of = |path: &str| test_file_patterns::role(path, rules.named_tests.as_deref());
        let needs_text = |file: &&ChangedFile| {
            role_of(&file.path) == Some(TestFileKind::Test)
                || file.path.ends_with(".rs")
                || file.path == REPO_CONFIG
                || manifest_test_config::has_test_settings(&file.path)
        };
        let texts = read_texts(repo, files.iter().filter(needs_text))?;
        let commands = &rules.commands;
        let nothing = OldAndNewText::default();
        let mut changes = Self { only_adds: true, ..Self::default() };
        for file in files {
            let text = texts.get(file.path.as_str()).unwrap_or(&nothing);
            let is_checks_own = commands.runs(&file.path)
                || commands.runs(&format!("{}{}", rules.prefix, file.path));
            if file.path == REPO_CONFIG {
                changes.redefines_tests =
                    manifest_test_config::key_differs(&text.old, &text.new, "tests");
            }
            match role_of(&file.path) {
                Some(TestFileKind::Test) if is_checks_own && file.old.is_none() => {
                    changes.add_config(file)
                }
                Some(TestFileKind::Test) => changes.add_test(file, text),
                Some(TestFileKind::RunnerConfig) => changes.add_config(file),
                _ if is_checks_own => changes.add_config(file),
                Some(TestFileKind::TestData) => changes.add_test_data(file),
                None if file.path.ends_with(".rs") => changes.add_rust_source(file, text),
                None => changes.add_manifest(file, text, commands),
            }
        }
        let rust = texts.iter().filter(|(path, _)| is_inline(path));
        let (old, new): (Vec<&str>, Vec<&str>) =
            rust.map(|(_, text)| (text.old.as_str(), text.new.as_str())).unzip();
        (changes.inline.removed, changes.inline.ignored) = inline_tests::lost(&old, &new);
        Ok(changes)
    }

    fn swap(&mut self, file: &'a ChangedFile) {
        self.old_tests.push((&file.path, RestoredFile::Version(file.old.clone())));
        self.new_tests.push((&file.path, file.new.clone()));
    }

    fn add_config(&mut self, file: &'a ChangedFile) {
        self.swap(file);
        self.changed.push(&file.path);
        self.only_adds = false;
    }

    fn add_test_data(&mut self, file: &'a ChangedFile) {
        self.swap(file);
        if file.old.is_some() {
            self.changed.push(&file.path);
            self.only_adds &= removes_nothing(file);
        }
    }

    fn add_test(&mut self, file: &'a ChangedFile, OldAndNewText { old, new }: &OldAndNewText) {
        let runs_before_tests = file.path.ends_with("__init__.py") && !new.trim().is_empty();
        if file.old.is_none()
            && (runs_before_tests || test_file_patterns::can_stop_other_tests(new))
        {
            self.add_config(file);
        } else {
            self.add_test_data(file);
        }
        let old_tests: BTreeSet<&str> = test_file_patterns::test_declarations(old).collect();
        let has_new_tests = !new.is_empty() && removes_nothing(file) && !old.contains(new.trim())
            || test_file_patterns::test_declarations(new).any(|test| !old_tests.contains(test));
        if is_inline(&file.path) {
            // A module of the crate runs only where the work's code declares it.
            self.new_tests.pop();
            self.inline.added_in.extend(has_new_tests.then(|| file.path.clone()));
        } else if has_new_tests {
            self.added.push(&file.path);
        }
    }

    fn add_rust_source(
        &mut self,
        file: &'a ChangedFile,
        OldAndNewText { old, new }: &OldAndNewText,
    ) {
        let old_parts = inline_tests::split(old);
        let new_parts = inline_tests::split(new);
        if inline_tests::adds_tests(old, new) {
            self.inline.added_in.push(file.path.clone());
        }
        let is_deleted = file.new.is_none();
        if inline_tests::has_tests(if is_deleted { old } else { &old_parts.code }) {
            self.inline.unmeasured_in.push(file.path.clone());
        }
        if is_deleted || old_parts.tests == new_parts.tests {
            return;
        }
        let restored = format!("{}{}", new_parts.code, old_parts.tests);
        self.old_tests.push((&file.path, RestoredFile::Text(restored)));
        if !old_parts.tests.is_empty() {
            self.changed.push(&file.path);
            let mut new_lines = new_parts.tests.lines();
            self.only_adds &= old_parts.tests.lines().all(|old| new_lines.any(|new| new == old));
        }
    }

    fn add_manifest(
        &mut self,
        file: &'a ChangedFile,
        text: &OldAndNewText,
        commands: &ParsedCheckCommands,
    ) {
        if let Some(restored) =
            manifest_test_config::restore(&file.path, &text.old, &text.new, commands)
        {
            self.old_tests.push((&file.path, RestoredFile::Text(restored)));
            self.changed.push(&file.path);
            self.only_adds = false;
        }
    }

    /// The work, with the base's tests.
    pub(crate) fn old_tests_commit(
        &self,
        repo: &Repo,
        head: &CommitId,
        scratch: &Path,
    ) -> Result<CommitId, GitError> {
        let mut versions = Vec::new();
        for (path, restored) in self.old_tests.iter().filter(|_| !self.changed.is_empty()) {
            let version = match restored {
                RestoredFile::Version(version) => version.clone(),
                RestoredFile::Text(text) => Some(repo.store_text(text)?),
            };
            versions.push((*path, version));
        }
        repo.commit_with(head, &versions, "The work, with the base's tests", scratch)
    }

    /// The base, with the work's tests.
    pub(crate) fn new_tests_commit(
        &self,
        repo: &Repo,
        base: &CommitId,
        scratch: &Path,
    ) -> Result<CommitId, GitError> {
        let versions = if self.added.is_empty() { &[] } else { &self.new_tests[..] };
        repo.commit_with(base, versions, "The base, with the work's tests", scratch)
    }
}

/// Whether a file is a module of a Rust crate, and not one of its integration tests.
fn is_inline(path: &str) -> bool {
    let mut dirs = path.split('/');
    path.ends_with(".rs") && dirs.find(|dir| ["src", "tests"].contains(dir)) != Some("tests")
}

fn removes_nothing(file: &ChangedFile) -> bool {
    file.new.is_some() && file.lines.is_some_and(|(_, removed)| removed == 0)
}

fn read_texts<'a>(
    repo: &Repo,
    files: impl Iterator<Item = &'a ChangedFile>,
) -> Result<BTreeMap<&'a str, OldAndNewText>, GitError> {
    let files: Vec<_> = files.collect();
    let plain = |version: &'a Option<FileVersion>| version.as_ref().filter(|found| found.is_file());
    let versions = files.iter().flat_map(|file| [plain(&file.old), plain(&file.new)]).flatten();
    let mut read = repo.texts(versions)?.into_iter();
    let mut next = |version| plain(version).and_then(|_| read.next()).unwrap_or_default();
    let texts = |file: &&'a ChangedFile| {
        (file.path.as_str(), OldAndNewText { old: next(&file.old), new: next(&file.new) })
    };
    Ok(files.iter().map(texts).collect())
}
