//! Sending a failed check of the task's own work back to its agent.

use crate::check::{CheckChangesAndCounts, CheckResult};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::queue_messages::FixRequest;
use crate::planner::{asks, retries};
use crate::task::{FailedCheck, Task};
use crate::text;
use crate::workspace_script::Exit;

/// The check has failed, or has changed tracked files. If the base may be at fault, the failure is
/// only recorded.
pub(super) fn record(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    result: CheckResult,
    inspection: CheckChangesAndCounts,
) {
    let CheckChangesAndCounts { changed, ignored_changes, .. } = inspection;
    let is_blocked = task.open_blocks(&result.blocks).next().is_some();
    if !changed.is_empty() && result.failed_setup.is_none() {
        // The changes have been copied to the task's worktrees.
        task.evidence.mark_uncommitted();
    }
    if result.has_passed() {
        let check = result.script.subject();
        let problem = format!("The check `{check}` changed {}", text::listing(&changed));
        let fix = FixRequest { problem, prompt: changed_files_prompt(&changed) };
        retries::send_back(task, log, &fix, "");
    } else if let Some(question) = missing_program(&result) {
        let hint = format!("Install it, or have `setup` do so. Then: inspan retry {}", task.id);
        asks::stuck(task, log, question, &format!("{}\n{hint}", result.output.trim_end()));
    } else if !changed.is_empty() && !is_blocked && result.failed_setup.is_none() {
        send_back(task, log, &FailedCheck { result, ignored_changes }, &changed);
    } else {
        task.evidence.failure = Some(FailedCheck { result, ignored_changes });
    }
}

/// The question to ask if a program is missing, which the agent cannot install on this machine.
fn missing_program(result: &CheckResult) -> Option<String> {
    match &result.failed_setup {
        Some(setup) => (setup.is_detected && result.exit == Exit::NOT_FOUND).then(|| {
            format!("The setup ({}) needs a program that is not on PATH.", setup.subject())
        }),
        None => {
            let program = result.script.missing_program(&result.exit, &result.output)?;
            Some(format!("The check needs `{program}`, which is not on the task's PATH."))
        }
    }
}

/// `changed` are the tracked files that the check changed.
pub(crate) fn send_back(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    failure: &FailedCheck,
    changed: &[String],
) {
    let CheckResult { script, failed_setup, exit, output, .. } = &failure.result;
    let ending = exit.describe();
    let (problem, opening) = match failed_setup {
        Some(setup) => (
            format!("The setup `{}` {ending} before the check", setup.subject()),
            format!(
                "Before the check, the setup `{}` ran on a clean copy of your commits, and {ending}. \
                 Fix the cause.",
                setup.summary()
            ),
        ),
        None => (
            format!(
                "The check `{}`{} {ending}",
                script.subject(),
                task.repo_of(script).map(|repo| format!(" in {repo}")).unwrap_or_default()
            ),
            format!(
                "The check `{}`{} {ending}. Fix the code. Do not weaken or skip the check.",
                script.command,
                task.place_of(script)
            ),
        ),
    };
    let mut prompt = format!("{opening} Its output:\n\n{}", text::fenced_tail(output));
    let mut evidence = output.clone();
    if !changed.is_empty() {
        prompt += &format!("\n\n{}", changed_files_prompt(changed));
    }
    if !failure.ignored_changes.is_empty() {
        let files = text::listing(&failure.ignored_changes);
        prompt += &format!(
            "\n\nThe check runs on a clean copy of your commits, with only the ignored files that \
             setup makes. These ignored files differ in your worktree, and the check did not see \
             that: {files}. If it passes for you, they are why. Work must not depend on them, as \
             they do not land."
        );
        evidence += &format!(
            "\nThe check does not get these ignored files of the worktree: {files}. If it needs \
             them, have `setup` or `copy` put them there."
        );
    }
    retries::send_back(task, log, &FixRequest { problem, prompt }, &evidence);
}

fn changed_files_prompt(files: &[String]) -> String {
    format!(
        "Running the check changed tracked files: {}. A check must leave them alone. If the changes \
         are not in your worktree, run it yourself. Keep them if they are right, or undo them and \
         stop them from happening.",
        text::listing(files)
    )
}
