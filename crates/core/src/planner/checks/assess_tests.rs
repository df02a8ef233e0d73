//! Finding out whether a passed check can be trusted: the base's tests are run on the new code, and
//! the new tests on the base's code.

use super::{holds, run_one_check};
use crate::check::{CheckChangesAndCounts, CheckInProgress, CheckResult, CheckTarget};
use crate::evidence::{ChangeAndTestFindings, ChangeReport, TestResult, TestRunResult};
use crate::job::Job;
use crate::landing::BaseHealth;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::wait_reasons::WaitReason;
use crate::task::Task;
use crate::workspace_script::Script;

/// `None` once the change has been read.
pub(crate) fn read_change(task: &Task) -> Option<TaskDecision> {
    (task.needs_assessment() && task.assessment().is_none()).then(|| TaskDecision::job(Job::Assess))
}

/// `None` once everything has been measured with those of this step's checks that have passed.
pub(crate) fn measure(context: TaskContext) -> Option<TaskDecision> {
    let task = context.task;
    if task.is_fully_assessed() || task.checks().is_empty() {
        return None;
    }
    let Some(assessment) = task.assessment() else { return read_change(task) };
    task.checks().iter().find_map(|script| measure_with(context, assessment, script))
}

/// `None` once the work has all the evidence that an approval or a landing needs.
pub(crate) fn complete(context: TaskContext) -> Option<TaskDecision> {
    let task = context.task;
    if task.is_fully_assessed() || task.approval().is_some() {
        return None;
    }
    let Some(assessment) = task.assessment() else { return read_change(task) };
    // A flow may ask for approval before its check. Then only changed tests bring that forward.
    let needs_check = task.settings.auto_land || touches_tests(&assessment.change);
    if needs_check && task.next_check().is_some() {
        return super::decide(context);
    }
    Some(measure(context).unwrap_or(TaskDecision::Act(PlannerAction::CompleteAssessment)))
}

fn touches_tests(change: &ChangeReport) -> bool {
    change.old_tests.is_some() || change.new_tests.is_some()
}

fn measure_with(
    context: TaskContext,
    assessment: &ChangeAndTestFindings,
    script: &Script,
) -> Option<TaskDecision> {
    let TaskContext { task, world, .. } = context;
    let pass = task.pass_of(script)?;
    let result_of = |target| assessment.measured(target, script).map(|found| found.result);
    let record = |target, result, counts| {
        let measurement = TestRunResult { target, script: script.clone(), result, counts };
        Some(TaskDecision::Act(PlannerAction::RecordMeasurement(measurement)))
    };
    if result_of(CheckTarget::Work).is_none() {
        return record(CheckTarget::Work, TestResult::Passed, pass.counts);
    }
    let change = &assessment.change;
    let old_tests = change.old_tests.as_ref().filter(|_| task.settings.protects_tests);
    let trees =
        [(CheckTarget::OldTests, old_tests), (CheckTarget::NewTests, change.new_tests.as_ref())];
    for (target, tree) in trees {
        if let (Some(tree), None) = (tree, result_of(target)) {
            return Some(run_one_check::start(
                context,
                target,
                script.clone(),
                tree.commits.clone(),
            ));
        }
    }
    if result_of(CheckTarget::Base).is_some() {
        return None;
    }
    let bases = task.base_commits();
    if let Some(known) = world.shared.base_check(&bases, script) {
        let result = match known.health {
            BaseHealth::Passes | BaseHealth::PassedToLand => TestResult::Passed,
            BaseHealth::Fails { .. } | BaseHealth::Tolerated => TestResult::Failed,
        };
        return record(CheckTarget::Base, result, known.counts);
    }
    // Work that lands by itself and leaves the tests alone does not wait for the base's counts,
    // unless its own are suspect. It has none if its code ended the run before the tests.
    let needs_counts = pass.counts.map_or(change.base_has_tests, |counts| {
        let is_suspect = counts.passed == 0 || counts.failed > 0 || counts.skipped > 0;
        touches_tests(change) || !task.settings.auto_land || is_suspect
    });
    if !needs_counts && result_of(CheckTarget::NewTests) != Some(TestResult::Failed) {
        return None;
    }
    Some(match world.base_checker(&bases, script) {
        Some(other) => TaskDecision::Wait(WaitReason::BaseCheck(other)),
        None => run_one_check::start(context, CheckTarget::Base, script.clone(), bases),
    })
}

pub(crate) fn change_read(task: &mut Task, change: ChangeReport) {
    let heads = task.heads();
    task.evidence.assessment =
        Some(ChangeAndTestFindings { heads, change, measurements: Vec::new(), holds: None });
}

pub(crate) fn checked(
    task: &mut Task,
    check: &CheckInProgress,
    result: &CheckResult,
    inspection: &CheckChangesAndCounts,
) {
    let outcome = if result.has_passed() {
        TestResult::Passed
    } else if result.failed_setup.is_some() || task.open_blocks(&result.blocks).next().is_some() {
        TestResult::NotMeasured
    } else {
        TestResult::Failed
    };
    let measurement = TestRunResult {
        target: check.target,
        script: check.script.clone(),
        result: outcome,
        counts: inspection.counts,
    };
    record(task, measurement);
}

pub(crate) fn record(task: &mut Task, measurement: TestRunResult) {
    let heads = task.heads();
    if let Some(assessment) = &mut task.evidence.assessment
        && assessment.heads == heads
        && assessment.holds.is_none()
    {
        assessment.measurements.push(measurement);
    }
}

pub(crate) fn finish(task: &mut Task) {
    let protects_tests = task.settings.protects_tests;
    if let Some(assessment) = &mut task.evidence.assessment {
        assessment.holds = Some(holds::of(assessment, protects_tests));
    }
}
