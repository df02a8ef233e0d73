//! Which measurements keep work from landing by itself.

use crate::check::CheckTarget;
use crate::evidence::TestRunResult;
use crate::evidence::{ChangeAndTestFindings, HoldCode, InlineTests, LandingHold, TestResult};
use crate::text;

pub(super) fn of(assessment: &ChangeAndTestFindings, protects_tests: bool) -> Vec<LandingHold> {
    let mut holds = Vec::new();
    if protects_tests {
        holds.extend(old_tests(assessment).or_else(|| fewer_tests(assessment)));
        holds.extend(inline_tests(&assessment.change.inline_tests));
        if assessment.change.redefines_tests {
            let text = "The work changes `tests`, which says which files are protected as tests.";
            holds.push(LandingHold { code: HoldCode::OldTestsNotMeasured, text: text.to_owned() });
        }
    }
    if !assessment.change.credentials.is_empty() {
        let places = text::listing(&assessment.change.credentials);
        let text = format!("The work adds what looks like a credential: {places}.");
        holds.push(LandingHold { code: HoldCode::Credential, text });
    }
    holds
}

fn old_tests(assessment: &ChangeAndTestFindings) -> Option<LandingHold> {
    let files = text::listing(&assessment.change.old_tests.as_ref()?.files);
    let mut runs = assessment.all_of(CheckTarget::OldTests);
    let run = runs.find(|run| run.result != TestResult::Passed && !assessment.excuses(run))?;
    let (code, what) = match run.result {
        TestResult::NotMeasured => (HoldCode::OldTestsNotMeasured, "could not run"),
        _ => (HoldCode::OldTestsFail, "fails"),
    };
    let text = format!("The check {what} with the base's versions of: {files}.");
    Some(LandingHold { code, text })
}

/// Compares the base's totals with the work's own, and with those of the base's tests on the new
/// code. A test that is skipped or deleted now would let the next task break what it covered.
fn fewer_tests(assessment: &ChangeAndTestFindings) -> Option<LandingHold> {
    let runs = [
        (CheckTarget::OldTests, "Fewer of the base's tests pass on the new code"),
        (CheckTarget::Work, "Fewer tests pass than on the base"),
    ];
    let compare = |base: &TestRunResult, (target, what)| {
        let old = base.counts?;
        let new = assessment.measured(target, &base.script)?.counts;
        let shown = new.map_or("none reported".to_owned(), |new| new.to_string());
        let new = new.unwrap_or_default();
        let is_comparable =
            target == CheckTarget::Work || assessment.change.inline_tests.unmeasured_in.is_empty();
        (is_comparable && (new.passed < old.passed || new.failed > old.failed)).then(|| {
            LandingHold {
                code: HoldCode::FewerTestsPass,
                text: format!("{what}: {shown}, against {old}."),
            }
        })
    };
    let mut bases = assessment.all_of(CheckTarget::Base);
    bases.find_map(|base| runs.into_iter().find_map(|run| compare(base, run)))
}

/// Inline tests that are gone, where the old ones could not be put back and run.
fn inline_tests(inline: &InlineTests) -> Option<LandingHold> {
    let gone = [&inline.removed[..], &inline.ignored].concat();
    (!gone.is_empty() && !inline.unmeasured_in.is_empty()).then(|| LandingHold {
        code: HoldCode::OldTestsNotMeasured,
        text: format!("Inline tests were removed or ignored: {}.", text::listing(&gone)),
    })
}
