//! What is measured about a task's work besides its check, and what keeps it from landing by itself.

mod detect_giving_up;
mod summary;

pub(crate) use self::detect_giving_up::*;
pub use self::summary::*;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::check::{CheckTarget, TestCounts};
use crate::id::{CommitId, RunId};
use crate::string_enum::word_enum;
use crate::workspace_script::Script;

/// What was found out about one state of the work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeAndTestFindings {
    /// The heads that it holds for. Once it is complete, it follows clean merges of the base.
    pub heads: Vec<CommitId>,
    pub change: ChangeReport,
    pub measurements: Vec<TestRunResult>,
    /// `None` until everything has been measured.
    pub holds: Option<Vec<LandingHold>>,
}

impl ChangeAndTestFindings {
    /// Whether a failure of the old tests says nothing against the work. Without the tests that the
    /// work adds, a coverage threshold fails, though the runner says that no test did.
    pub(crate) fn excuses(&self, old_tests: &TestRunResult) -> bool {
        self.change.only_adds_to_tests
            && old_tests.counts.is_some_and(|counts| counts.failed == 0 && counts.passed > 0)
    }

    pub(crate) fn measured(&self, target: CheckTarget, script: &Script) -> Option<&TestRunResult> {
        self.measurements.iter().find(|found| found.target == target && found.script == *script)
    }

    pub(crate) fn all_of(&self, target: CheckTarget) -> impl Iterator<Item = &TestRunResult> {
        self.measurements.iter().filter(move |found| found.target == target)
    }
}

/// What the diff of the work shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangeReport {
    pub size: ChangeSize,
    /// Whether there is a check, and the base has files that are tests or may hold inline ones.
    pub base_has_tests: bool,
    /// Set if the work changes existing tests, or what decides which tests run.
    pub old_tests: Option<CommitsWithSwappedTests>,
    /// Whether it does so only by adding lines to test files.
    pub only_adds_to_tests: bool,
    /// Whether it changes the `tests` key of the repository's config.
    pub redefines_tests: bool,
    /// Set if the work adds tests.
    pub new_tests: Option<CommitsWithSwappedTests>,
    pub inline_tests: InlineTests,
    pub notable: Vec<NotableChange>,
    /// Where the work adds something that is shaped like a credential. Never the value itself.
    pub credentials: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ChangeSize {
    pub files: usize,
    pub lines_added: u64,
    pub lines_removed: u64,
}

/// Commits that have the code of one side of a change, and the tests of the other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitsWithSwappedTests {
    /// One for each repository.
    pub commits: Vec<CommitId>,
    /// The files that were taken from the other side.
    pub files: Vec<String>,
}

/// Changes to tests that are in the same file as the code, as Rust's unit tests are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InlineTests {
    /// The names of the tests that were removed.
    pub removed: Vec<String>,
    /// The names of the tests that are now ignored.
    pub ignored: Vec<String>,
    /// The files that have new tests, which cannot be run on the base's code.
    pub added_in: Vec<String>,
    /// The changed files whose old tests cannot be told apart from their code.
    pub unmeasured_in: Vec<String>,
}

word_enum! {
    NotableKind {
        Dependencies = "dependencies",
        Ci = "ci",
        Binary = "binary",
        FileMode = "file_mode",
        /// Random text under a name such as `password`.
        Secret = "secret",
    }
}

/// Files of a kind that deserves a look.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NotableChange {
    pub kind: NotableKind,
    pub files: Vec<String>,
}

/// The result of one check on one tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestRunResult {
    pub target: CheckTarget,
    pub script: Script,
    pub result: TestResult,
    pub counts: Option<TestCounts>,
}

word_enum! {
    TestResult {
        Passed = "passed",
        Failed = "failed",
        NotMeasured = "not_measured",
    }
}

word_enum! {
    HoldCode {
        OldTestsFail = "old_tests_fail",
        OldTestsNotMeasured = "old_tests_not_measured",
        FewerTestsPass = "fewer_tests_pass",
        Credential = "credential",
        Incomplete = "incomplete",
        Verify = "verify",
    }
}

/// A reason why only a person can let the work land.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Hold)]
pub struct LandingHold {
    pub code: HoldCode,
    pub text: String,
}

/// A check that failed and then passed, on the same commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Flake {
    /// The run that passed.
    pub run: RunId,
    pub check: String,
    pub commits: Vec<CommitId>,
    /// The end of the output of the failure.
    pub output: String,
}

word_enum! {
    /// A person's answer to one `--verify`.
    Verification {
        Confirmed = "confirmed",
        Waived = "waived",
    }
}
