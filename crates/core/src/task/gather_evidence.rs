//! Gathering a task's evidence into one summary.

use super::Task;
use crate::check::CheckTarget;
use crate::evidence::{
    ChangeAndTestFindings, CheckEvidence, CommitsWithSwappedTests, EvidenceSummary, HoldCode,
    LandingHold, TestEvidence, TestResult, TestRunResult, VerifyItem,
};
use crate::text;
use crate::workspace_script::Script;

impl Task {
    /// `None` while the task has no committed work.
    pub fn evidence_summary(&self) -> Option<EvidenceSummary> {
        if !self.has_changes() && self.spec.verify.is_empty() || self.workspace.is_none() {
            return None;
        }
        let assessment = self.assessment();
        let change = assessment.map(|found| found.change.clone()).unwrap_or_default();
        let answers = self.approval().map_or(&[][..], |approval| &approval.verified);
        let verify_item = |(index, text): (usize, &String)| VerifyItem {
            text: text.clone(),
            answer: answers.get(index).copied(),
        };
        Some(EvidenceSummary {
            commits: self.heads(),
            holds: if self.approval().is_some() { Vec::new() } else { self.holds() },
            checks: self.all_checks().iter().map(|check| self.check_evidence(check)).collect(),
            size: assessment.map(|found| found.change.size),
            old_tests: assessment
                .zip(change.old_tests)
                .map(|(all, tree)| self.old_tests(all, tree)),
            new_tests: assessment
                .zip(change.new_tests)
                .map(|(all, tree)| self.new_tests(all, tree)),
            inline_tests: change.inline_tests,
            flakes: self.evidence.flakes.clone(),
            denied: self.evidence.denied.clone(),
            notable: change.notable,
            credentials: change.credentials,
            verify: self.spec.verify.iter().enumerate().map(verify_item).collect(),
        })
    }

    /// The reasons that are known so far why only a person can let the work land.
    pub(crate) fn holds(&self) -> Vec<LandingHold> {
        let mut holds = self.assessment().and_then(|found| found.holds.clone()).unwrap_or_default();
        if let Some(words) = &self.evidence.incomplete {
            let words = text::head(&text::one_line(words), 300);
            let text = format!("The agent reported the work as incomplete: \"{words}\"");
            holds.push(LandingHold { code: HoldCode::Incomplete, text });
        }
        if !self.spec.verify.is_empty() {
            let things = text::count(self.spec.verify.len(), "thing");
            let text = format!("You have {things} to verify.");
            holds.push(LandingHold { code: HoldCode::Verify, text });
        }
        holds
    }

    fn check_evidence(&self, script: &Script) -> CheckEvidence {
        let passes = self.evidence.passes.as_ref().filter(|passes| passes.heads == self.heads());
        let pass = passes.and_then(|passes| passes.of(script));
        let measured = |target| self.assessment()?.measured(target, script)?.counts;
        CheckEvidence {
            command: script.command.clone(),
            repo: self.repo_of(script),
            passed_on: pass.map(|pass| match script.repo {
                Some(index) => Vec::from_iter(pass.commits.get(index).cloned()),
                None => pass.commits.clone(),
            }),
            sandbox: pass.and_then(|pass| pass.sandbox),
            // The base may have been merged in since, and the two counts must be comparable.
            tests: measured(CheckTarget::Work).or(pass.and_then(|pass| pass.counts)),
            base_tests: measured(CheckTarget::Base),
        }
    }

    fn old_tests(
        &self,
        assessment: &ChangeAndTestFindings,
        tree: CommitsWithSwappedTests,
    ) -> TestEvidence {
        let mut evidence = self.test_evidence(assessment, CheckTarget::OldTests, tree);
        if !self.settings.protects_tests {
            evidence.note = Some("`protect_tests` is off.".to_owned());
        } else if evidence.result == TestResult::Failed {
            let mut failures = assessment.all_of(CheckTarget::OldTests).filter(has_failed);
            if failures.all(|failure| assessment.excuses(failure)) {
                evidence.result = TestResult::Passed;
                let note = "The check fails there for another reason, such as coverage.";
                evidence.note = Some(note.to_owned());
            }
        }
        evidence
    }

    fn new_tests(
        &self,
        assessment: &ChangeAndTestFindings,
        tree: CommitsWithSwappedTests,
    ) -> TestEvidence {
        let mut evidence = self.test_evidence(assessment, CheckTarget::NewTests, tree);
        let base_passes = |failure: &TestRunResult| {
            let base = assessment.measured(CheckTarget::Base, &failure.script);
            base.is_some_and(|base| base.result == TestResult::Passed)
        };
        let passes_more = |run: &TestRunResult| {
            let base = assessment.measured(CheckTarget::Base, &run.script);
            let counts = run.counts.zip(base.and_then(|base| base.counts));
            counts.is_some_and(|(new, old)| new.passed > old.passed && new.failed <= old.failed)
        };
        let mut failures = assessment.all_of(CheckTarget::NewTests).filter(has_failed);
        let note = match evidence.result {
            TestResult::Passed if evidence.tests.is_none() => {
                "The runner gives no totals, so they may not have run."
            }
            TestResult::Passed if assessment.all_of(CheckTarget::NewTests).any(passes_more) => {
                "So they do not show that the change was needed."
            }
            TestResult::Passed => {
                evidence.result = TestResult::NotMeasured;
                "No more tests pass on the base with them than without, so they may not have run."
            }
            TestResult::Failed if failures.any(base_passes) => return evidence,
            TestResult::Failed => {
                evidence.result = TestResult::NotMeasured;
                "The check fails with them on the base's code, but it does not pass without them."
            }
            TestResult::NotMeasured => return evidence,
        };
        evidence.note = Some(note.to_owned());
        evidence
    }

    /// Of several checks, the worst result counts.
    fn test_evidence(
        &self,
        assessment: &ChangeAndTestFindings,
        target: CheckTarget,
        tree: CommitsWithSwappedTests,
    ) -> TestEvidence {
        let with = |result| assessment.all_of(target).find(|found| found.result == result);
        let worst =
            with(TestResult::Failed).or(with(TestResult::NotMeasured)).or(with(TestResult::Passed));
        let note = match worst.map(|found| found.result) {
            Some(TestResult::NotMeasured) => Some("The check could not run there."),
            Some(_) => None,
            None if self.all_checks().is_empty() => Some("There is no check."),
            None => Some("The check has not run there."),
        };
        TestEvidence {
            result: worst.map_or(TestResult::NotMeasured, |found| found.result),
            tests: worst.and_then(|found| found.counts),
            files: tree.files,
            note: note.map(str::to_owned),
        }
    }
}

fn has_failed(measurement: &&TestRunResult) -> bool {
    measurement.result == TestResult::Failed
}
