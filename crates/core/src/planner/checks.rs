//! Running a task's checks, and what follows from their results.

use super::decision::{Action, Decision, View};
use super::log::Log;
use super::messages::FixRequest;
use super::{asks, retries, slots, workspace};
use crate::job::Job;
use crate::landing::CheckStage;
use crate::run::RunKind;
use crate::script::{CheckResult, Script};
use crate::task::{CheckState, Checked, Task};
use crate::text;

/// How much output of a passed check is kept, for a reviewer to read.
const OUTPUT_BYTES: usize = 2 << 10;

/// `None` once the heads, brought up to their bases, have passed every check.
pub(crate) fn decide(view: View) -> Option<Decision> {
    if !view.task.evidence.is_compared() {
        return Some(Decision::job(Job::Compare));
    }
    let check = Action::StartScript(RunKind::Check(view.task.next_check()?));
    Some(workspace::setup::rerun(view).unwrap_or_else(|| slots::with_check_slot(view, check)))
}

/// Keeps the result of a check until the worktrees have been inspected.
pub(crate) fn record_unverified(task: &mut Task, result: CheckResult) {
    match &mut task.speculative_check {
        Some(trial) if trial.is_under_way() => trial.stage = CheckStage::Unverified(result),
        _ => task.evidence.check = CheckState::Unverified(result),
    }
}

pub(crate) fn drop_unverified(task: &mut Task) {
    match &mut task.speculative_check {
        Some(trial) if trial.is_under_way() => trial.stage = CheckStage::CheckedOut,
        _ => {
            take_unverified(task);
        }
    }
}

/// The result of the task's own check, unless the check was changed while it ran.
pub(crate) fn take_unverified(task: &mut Task) -> Option<CheckResult> {
    let CheckState::Unverified(result) = task.evidence.check.clone() else { return None };
    task.evidence.check = CheckState::NoResult;
    task.checks().contains(&result.script).then_some(result)
}

/// Acts on the result of the task's own check. `changed` are the tracked files that it changed.
pub(crate) fn verified(task: &mut Task, log: &mut Log, result: CheckResult, changed: &[String]) {
    let has_open_blocks = task.open_blocks(&result.blocks).next().is_some();
    if result.has_passed() && changed.is_empty() {
        record_pass(task, result);
    } else if result.has_passed() {
        let check = text::subject(&result.script.command);
        let problem = format!("The check `{check}` changed {}", text::listing(changed));
        retries::send_back(
            task,
            log,
            &FixRequest { problem, prompt: changed_files_prompt(changed) },
            "",
        );
    } else if !changed.is_empty() && !has_open_blocks {
        send_failure_back(task, log, &result, changed);
    } else if changed.is_empty()
        && let Some(program) = result.script.missing_program(&result.exit, &result.output)
    {
        let question = format!("The check needs `{program}`, which is not on the task's PATH.");
        let hint = format!("Install it, or have `setup` do so. Then: inspan retry {}", task.id);
        asks::stuck(task, log, question, &format!("{}\n{hint}", result.output.trim_end()));
    } else {
        task.evidence.check = CheckState::Failed(result);
    }
}

fn record_pass(task: &mut Task, result: CheckResult) {
    let heads = task.heads();
    let earlier = task.evidence.checked.take().filter(|checked| checked.heads == heads);
    let mut passed = earlier.map(|checked| checked.passed).unwrap_or_default();
    passed.push(result.script);
    let output = text::tail(&result.output, OUTPUT_BYTES);
    task.evidence.checked = Some(Checked { heads, passed, output });
}

pub(crate) fn send_failure_back(
    task: &mut Task,
    log: &mut Log,
    result: &CheckResult,
    changed: &[String],
) {
    let CheckResult { script: Script { command, .. }, exit, output, .. } = result;
    let ending = exit.describe();
    let mut prompt = format!(
        "The check `{command}` {ending}. Fix the code. Do not weaken or skip the check. Its output:\n\n{}",
        text::fenced_tail(output)
    );
    if !changed.is_empty() {
        prompt = format!("{prompt}\n\n{}", changed_files_prompt(changed));
    }
    let problem = format!("The check `{}` {ending}", text::subject(command));
    retries::send_back(task, log, &FixRequest { problem, prompt }, output);
}

fn changed_files_prompt(files: &[String]) -> String {
    format!(
        "Running the check changed tracked files: {}. A check must leave them alone. The changes \
         are still in the worktree: keep them if they are right, or undo them and stop them from \
         happening.",
        text::listing(files)
    )
}
