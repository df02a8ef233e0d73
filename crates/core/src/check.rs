//! A check, which runs in a clean directory that no agent has touched, and its result.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::id::CommitId;
use crate::sandbox::{SandboxBlock, Tier};
use crate::string_enum::word_enum;
use crate::workspace_script::{Exit, Script};

word_enum! {
    /// The tree that a check runs on. Each word is the step that its run is listed under.
    CheckTarget {
        Work = "check",
        /// The base without the task's work.
        Base = "check-base",
        /// The landings of a batch, each on top of the one before.
        Batch = "check-batch",
        /// The work, with the base's versions of the tests.
        OldTests = "check-old-tests",
        /// The base, with the work's versions of the tests.
        NewTests = "check-new-tests",
        /// The base, for a goal's metric in place of a check.
        Metric = "metric",
    }
}

/// A check that is under way. It holds its directory, and a check slot, until it has been inspected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckInProgress {
    pub target: CheckTarget,
    pub script: Script,
    /// One for each repository.
    pub commits: Vec<CommitId>,
    /// Which of its repositories' check directories it has.
    pub directory: u32,
    pub prepared: PreparedCheck,
    /// How many of the prepared setup scripts have run.
    pub setups_done: usize,
    /// Set if this is the second try. It is the output of the first.
    pub first_failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreparedCheck {
    /// The setup scripts that must run first, because no snapshot has what they would make.
    pub setup: Vec<Script>,
    /// `None` in a pool, where the worker decides.
    pub sandbox: Option<Tier>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub script: Script,
    /// The setup script that failed before the check could run. The rest is then about that script.
    pub failed_setup: Option<Script>,
    pub exit: Exit,
    pub output: String,
    pub blocks: Vec<SandboxBlock>,
}

impl CheckResult {
    pub fn has_passed(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

/// What is found once a check has ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CheckChangesAndCounts {
    /// The tracked files that it changed.
    pub changed: Vec<String>,
    /// The untracked files that it left, and the directory that they were moved to.
    pub leftovers: Option<(Vec<String>, String)>,
    pub counts: Option<TestCounts>,
    /// If it failed: the ignored files that were written in the task's own worktrees since setup.
    pub ignored_changes: Vec<String>,
}

/// The totals that a test runner printed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TestCounts {
    pub passed: u32,
    pub failed: u32,
    pub skipped: u32,
}

impl fmt::Display for TestCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, ", self.passed)?;
        if self.failed > 0 {
            write!(f, "{} failed, ", self.failed)?;
        }
        write!(f, "{} skipped", self.skipped)
    }
}
