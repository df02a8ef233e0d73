//! The evidence as people, scripts and reviewers are shown it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ChangeSize, Flake, InlineTests, LandingHold, NotableChange, NotableKind, TestResult,
    Verification,
};
use crate::check::TestCounts;
use crate::id::CommitId;
use crate::sandbox::Tier;
use crate::text;

/// All that is known about a task's work as it stands. What was not measured is `null`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct EvidenceSummary {
    pub commits: Vec<CommitId>,
    /// Why the work does not land by itself.
    pub holds: Vec<LandingHold>,
    pub checks: Vec<CheckEvidence>,
    pub size: Option<ChangeSize>,
    /// The base's tests on the new code. `null` if the work changes none.
    pub old_tests: Option<TestEvidence>,
    /// The work's tests on the base's code. `null` if it adds none.
    pub new_tests: Option<TestEvidence>,
    pub inline_tests: InlineTests,
    pub flakes: Vec<Flake>,
    /// What the agent asked for and was denied.
    pub denied: Vec<String>,
    pub notable: Vec<NotableChange>,
    /// Where the work adds something that is shaped like a credential.
    pub credentials: Vec<String>,
    pub verify: Vec<VerifyItem>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CheckEvidence {
    pub command: String,
    /// The repository that it is for, if the task has several.
    pub repo: Option<String>,
    /// The commits that it last passed on. `null` if it has not passed on this work.
    pub passed_on: Option<Vec<CommitId>>,
    pub sandbox: Option<Tier>,
    pub tests: Option<TestCounts>,
    pub base_tests: Option<TestCounts>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TestEvidence {
    pub result: TestResult,
    pub tests: Option<TestCounts>,
    pub files: Vec<String>,
    /// What limits the meaning of the result, or why there is none.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct VerifyItem {
    pub text: String,
    pub answer: Option<Verification>,
}

/// One fact of a summary, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvidenceLine {
    pub label: &'static str,
    pub text: String,
    /// Whether a person should look at it before approving.
    pub is_warning: bool,
}

impl EvidenceSummary {
    pub fn lines(&self) -> Vec<EvidenceLine> {
        let mut lines = Vec::new();
        let mut add = |label, text: String, is_warning| {
            lines.push(EvidenceLine { label, text: text::one_line(&text), is_warning });
        };
        for hold in &self.holds {
            add("Held", hold.text.clone(), true);
        }
        for (index, item) in self.verify.iter().enumerate() {
            let answer = item.answer.map(|answer| format!(" ({answer})")).unwrap_or_default();
            add("Verify", format!("{}. {}{answer}", index + 1, item.text), item.answer.is_none());
        }
        if self.checks.is_empty() {
            add("Check", "There is none, so nothing has tested the work.".to_owned(), true);
        }
        for check in &self.checks {
            add("Check", check.describe(), check.passed_on.is_none());
            if let Some(tests) = check.tests {
                let base = check.base_tests.map_or("not measured".into(), |base| base.to_string());
                let runs_fewer = check
                    .base_tests
                    .is_some_and(|base| tests.passed < base.passed || tests.skipped > base.skipped);
                add("Tests", format!("{tests}. On the base: {base}."), runs_fewer);
            }
        }
        if let Some(ChangeSize { files, lines_added, lines_removed }) = self.size {
            let files = text::count(files, "file");
            add("Size", format!("{files}, +{lines_added} -{lines_removed}"), false);
            match &self.old_tests {
                Some(old) => {
                    let text = old.describe("on the new code", "Changed");
                    add("Old tests", text, old.result != TestResult::Passed);
                }
                None if self.inline_tests.unmeasured_in.is_empty() => {
                    add("Old tests", "The work changes none.".to_owned(), false);
                }
                None => {}
            }
        }
        let InlineTests { removed, ignored, added_in, unmeasured_in } = &self.inline_tests;
        let inline = [
            ("Old tests", "Inline tests that were removed", removed, true),
            ("Old tests", "Inline tests that are now ignored", ignored, true),
            ("Old tests", "Not measured for the inline tests in", unmeasured_in, true),
            ("New tests", "Not measured for the inline tests in", added_in, false),
        ];
        for (label, what, names, is_warning) in inline {
            if !names.is_empty() {
                add(label, format!("{what}: {}.", text::listing(names)), is_warning);
            }
        }
        if let Some(new) = &self.new_tests {
            add("New tests", new.describe("on the base's code", "In"), false);
        }
        for Flake { check, commits, .. } in &self.flakes {
            let commits = text::commits(commits);
            add("Flake", format!("`{check}` failed on {commits}, and then passed."), true);
        }
        if !self.denied.is_empty() {
            add("Denied", text::listing(&self.denied), false);
        }
        for NotableChange { kind, files } in &self.notable {
            let what = match kind {
                NotableKind::Dependencies => "Dependencies",
                NotableKind::Ci => "CI and automation",
                NotableKind::Binary => "Binary files",
                NotableKind::FileMode => "File modes and links",
                NotableKind::Secret => "Possible secrets",
            };
            add("Look at", format!("{what}: {}", text::listing(files)), true);
        }
        if !self.credentials.is_empty() {
            let places = text::listing(&self.credentials);
            add("Look at", format!("Shaped like a credential: {places}"), true);
        }
        lines
    }

    /// The lines as plain text.
    pub fn to_text(&self) -> String {
        let lines = self.lines().into_iter().map(|line| format!("{}: {}", line.label, line.text));
        text::join(lines, "\n")
    }
}

impl CheckEvidence {
    fn describe(&self) -> String {
        let repo = self.repo.as_ref().map(|repo| format!(" in {repo}")).unwrap_or_default();
        let check = format!("`{}`{repo}", text::subject(&self.command));
        let Some(commits) = &self.passed_on else {
            return format!("{check} has not passed on this work.");
        };
        let place = match self.sandbox {
            Some(Tier::Off) => ", in a clean directory with no sandbox".to_owned(),
            Some(tier) => format!(", in a clean directory with the {tier} sandbox"),
            None => String::new(),
        };
        format!("{check} passed on {}{place}.", text::commits(commits))
    }
}

impl TestEvidence {
    fn describe(&self, place: &str, files_heading: &str) -> String {
        let counts = self.tests.map(|tests| format!(" ({tests})")).unwrap_or_default();
        let result = match self.result {
            TestResult::Passed => format!("They pass {place}{counts}."),
            TestResult::Failed => format!("They fail {place}{counts}."),
            TestResult::NotMeasured => "Not measured.".to_owned(),
        };
        let files = format!("{files_heading}: {}.", text::listing(&self.files));
        text::join([result, self.note.clone().unwrap_or_default(), files], " ")
    }
}
