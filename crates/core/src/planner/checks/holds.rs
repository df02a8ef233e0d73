//! Which measurements keep work from landing by itself.

use crate::check::CheckTarget;
use crate::evidence::{Assessment, Hold, HoldCode, InlineTests, TestResult};
use crate::text;

pub(super) fn of(assessment: &Assessment, protects_tests: bool) -> Vec<Hold> {
    let mut holds = Vec::new();
    if protects_tests {
        holds.extend(old_tests(assessment).or_else(|| fewer_tests(assessment)));
        holds.extend(inline_tests(&assessment.change.inline_tests));
    }
    if !assessment.change.credentials.is_empty() {
        let places = text::listing(&assessment.change.credentials);
        let text = format!("The work adds what looks like a credential: {places}.");
        holds.push(Hold { code: HoldCode::Credential, text });
    }
    holds
}

fn old_tests(assessment: &Assessment) -> Option<Hold> {
    let files = text::listing(&assessment.change.old_tests.as_ref()?.files);
    let mut runs = assessment.all_of(CheckTarget::OldTests);
    let run = runs.find(|run| run.result != TestResult::Passed && !assessment.excuses(run))?;
    let (code, what) = match run.result {
        TestResult::NotMeasured => (HoldCode::OldTestsNotMeasured, "could not run"),
        _ => (HoldCode::OldTestsFail, "fails"),
    };
    let text = format!("The check {what} with the base's versions of: {files}.");
    Some(Hold { code, text })
}

/// Code can skip tests too. This compares the base's tests on the base with those on the new code.
fn fewer_tests(assessment: &Assessment) -> Option<Hold> {
    if !assessment.change.inline_tests.unmeasured_in.is_empty() {
        return None;
    }
    assessment.all_of(CheckTarget::Base).find_map(|base| {
        let measured = |target| assessment.measured(target, &base.script);
        let new = measured(CheckTarget::OldTests).or(measured(CheckTarget::Work))?.counts;
        let old = base.counts?;
        let shown = new.map_or("none reported".to_owned(), |new| new.to_string());
        (new.unwrap_or_default().passed < old.passed).then(|| Hold {
            code: HoldCode::FewerTestsPass,
            text: format!(
                "Fewer of the base's tests pass on the new code: {shown}, against {old}."
            ),
        })
    })
}

/// Inline tests that are gone, where the old ones could not be put back and run.
fn inline_tests(inline: &InlineTests) -> Option<Hold> {
    let gone = [&inline.removed[..], &inline.ignored].concat();
    (!gone.is_empty() && !inline.unmeasured_in.is_empty()).then(|| Hold {
        code: HoldCode::OldTestsNotMeasured,
        text: format!("Inline tests were removed or ignored: {}.", text::listing(&gone)),
    })
}
