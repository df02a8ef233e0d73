//! Running checks, and what follows from their results.
//!
//! Every check runs in a clean directory (`run_one_check`). Once the work has passed, more checks show
//! whether its tests can be trusted (`assess_tests`).

pub(crate) mod assess_tests;
pub(crate) mod failure;
mod holds;
pub(crate) mod run_one_check;

use crate::check::{CheckChangesAndCounts, CheckInProgress, CheckResult, CheckTarget};
use crate::evidence::Flake;
use crate::job::Job;
use crate::planner::decision_types::{TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::workspace;
use crate::task::{PassedCheck, PassedChecks, Task};
use crate::text;

/// How much output of a passed check is kept for a reviewer, and of a flake for a person.
const OUTPUT_BYTES: usize = 2 << 10;
const FLAKES_KEPT: usize = 20;

/// `None` once the heads, brought up to their bases, have passed every check.
pub(crate) fn decide(context: TaskContext) -> Option<TaskDecision> {
    let task = context.task;
    if !task.evidence.is_compared() {
        return Some(TaskDecision::job(Job::Compare));
    }
    let script = task.next_check()?;
    let check = || run_one_check::start(context, CheckTarget::Work, script, task.heads());
    Some(workspace::setup::rerun(context).unwrap_or_else(check))
}

/// Acts on the result of a check of the task's own work.
pub(crate) fn work_checked(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    check: &CheckInProgress,
    result: CheckResult,
    inspection: CheckChangesAndCounts,
) {
    if !result.has_passed() || !inspection.changed.is_empty() {
        return failure::record(task, log, result, inspection);
    }
    let heads = task.heads();
    let earlier = task.evidence.passes.take().filter(|passes| passes.heads == heads);
    let mut checks = earlier.map(|passes| passes.checks).unwrap_or_default();
    checks.retain(|pass| pass.script != result.script);
    checks.push(PassedCheck {
        script: result.script,
        commits: heads.clone(),
        sandbox: check.prepared.sandbox.or(task.placement.sandbox),
        counts: inspection.counts,
        output: text::tail(&result.output, OUTPUT_BYTES),
    });
    task.evidence.passes = Some(PassedChecks { heads, checks });
}

/// Records a flake if `check`, which has passed, was a second try.
pub(crate) fn record_flake(task: &mut Task, log: &mut PlanEventRecorder, check: &CheckInProgress) {
    let (Some(output), Some(run)) = (&check.first_failure, task.runs.last()) else { return };
    let command = check.script.subject();
    log.note(task.id, format!("The check `{command}` passed on its second try, so it is flaky."));
    let flakes = &mut task.evidence.flakes;
    flakes.push(Flake {
        run: run.id,
        check: command,
        commits: check.commits.clone(),
        output: text::tail(output, OUTPUT_BYTES),
    });
    flakes.drain(..flakes.len().saturating_sub(FLAKES_KEPT));
}
