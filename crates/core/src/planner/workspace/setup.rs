//! Running `setup`: from a snapshot where there is one, and again when a manifest has changed.

use std::sync::Arc;

use crate::job::Job;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::queue_messages::FixRequest;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{asks, retries, slots_and_limits};
use crate::run::RunKind;
use crate::task::{Lifecycle, Task};
use crate::text;
use crate::workspace::{SetupState, SnapshotCopyOutcome, WorkspacePhase};
use crate::workspace_script::{Exit, Script};

/// The next step of the first setup, once `done` scripts have run.
pub(crate) fn next_action(task: &Task, done: usize) -> PlannerAction {
    match (task.setup(), task.settings.setup.get(done)) {
        (Some(SetupState::New), _) if task.uses_snapshots() => {
            PlannerAction::StartJob(Job::CopySnapshot)
        }
        (Some(SetupState::New), Some(_)) => PlannerAction::SetSetup(SetupState::Cold),
        (Some(SetupState::FailedWarm), _) => PlannerAction::StartJob(Job::RemoveCopy),
        (_, Some(script)) => PlannerAction::StartScript(RunKind::Setup(script.clone())),
        (_, None) if task.uses_snapshots() && task.sets_up_untouched_base() => {
            PlannerAction::StartJob(Job::TakeSnapshot)
        }
        // Only in a new workspace is it known that nothing but setup has written there.
        (Some(SetupState::Cold | SetupState::Warm), None)
            if done > 0 && !task.spec.origin.has_found_work() =>
        {
            PlannerAction::StartJob(Job::RecordSetup)
        }
        (_, None) => PlannerAction::EndSetup,
    }
}

/// `None` unless another task is installing the same dependencies, which this one can then copy.
pub(crate) fn share_install(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, claims, .. } = context;
    if task.is_taken_over() || !task.uses_snapshots() {
        return None;
    }
    let installer = claims.installers.iter().find(|id| share_snapshots(task, &world.tasks[*id]))?;
    match (task.phase(), task.setup()) {
        (Some(WorkspacePhase::SettingUp(0)), Some(SetupState::Cold)) => {
            Some(TaskDecision::Act(PlannerAction::SetSetup(SetupState::New)))
        }
        (None, _) | (Some(WorkspacePhase::SettingUp(_)), Some(SetupState::New)) => {
            Some(TaskDecision::Wait(WaitReason::Install(*installer)))
        }
        _ => None,
    }
}

fn share_snapshots(one: &Task, other: &Task) -> bool {
    let git_dirs = one.spec.repos.iter().map(|source| &source.git_dir);
    one.settings.setup == other.settings.setup
        && git_dirs.eq(other.spec.repos.iter().map(|source| &source.git_dir))
}

/// What must happen before a check. `None` if setup has run for the current manifests.
pub(crate) fn rerun(context: TaskContext) -> Option<TaskDecision> {
    let scripts = &context.task.settings.setup;
    if scripts.is_empty() {
        return None;
    }
    let current = context.task.heads();
    match context.task.setup()? {
        SetupState::Done { heads } if *heads == current => None,
        SetupState::Rerun { heads, done } if *heads == current => Some(match scripts.get(*done) {
            Some(script) => slots_and_limits::with_check_slot(
                context,
                PlannerAction::StartScript(RunKind::Setup(script.clone())),
            ),
            None => TaskDecision::job(Job::InspectSetup),
        }),
        _ => Some(TaskDecision::job(Job::CompareManifests)),
    }
}

pub(crate) fn end(task: &mut Task) {
    task.set_setup(SetupState::Done { heads: task.heads() });
    if matches!(task.phase(), Some(WorkspacePhase::SettingUp(_))) {
        task.set_phase(WorkspacePhase::Ready);
    }
}

pub(crate) fn copied_snapshot(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    copied: SnapshotCopyOutcome,
) {
    task.delay = None;
    match copied {
        SnapshotCopyOutcome::Nothing => task.set_setup(SetupState::Cold),
        SnapshotCopyOutcome::Partial => task.set_setup(SetupState::Warm),
        SnapshotCopyOutcome::Complete => {
            log.note(
                task.id,
                "It has a copy of what an earlier setup made, so setup does not run.",
            );
            end(task);
        }
    }
}

pub(crate) fn outdated(task: &mut Task, log: &mut PlanEventRecorder, scripts: Vec<Script>) {
    if !scripts.is_empty() {
        log.note(task.id, "A manifest or lock file has changed, so setup runs again.");
    }
    Arc::make_mut(&mut task.settings).setup = scripts;
    task.set_setup(SetupState::Rerun { heads: task.heads(), done: 0 });
}

pub(crate) fn changed_files(task: &mut Task, log: &mut PlanEventRecorder) {
    log.note(task.id, "Setup changed files, which become part of the work.");
    task.set_setup(SetupState::Uncommitted);
    task.evidence.mark_uncommitted();
}

pub(crate) fn script_ended(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    script: &Script,
    exit: &Exit,
    output: &str,
) {
    let has_passed = *exit == Exit::Code(0);
    match (task.phase(), task.setup().cloned()) {
        (Some(WorkspacePhase::SettingUp(done)), _) if has_passed => {
            task.set_phase(WorkspacePhase::SettingUp(done + 1))
        }
        (Some(WorkspacePhase::SettingUp(_)), Some(SetupState::Warm))
            if task.lifecycle == Lifecycle::Active =>
        {
            log.note(
                task.id,
                "Setup failed on a copy of an earlier one's files, so it runs without.",
            );
            task.set_setup(SetupState::FailedWarm);
            task.set_phase(WorkspacePhase::SettingUp(0));
        }
        (Some(WorkspacePhase::SettingUp(_)), _) => ask(task, log, script, exit, output),
        (Some(WorkspacePhase::Ready), Some(SetupState::Rerun { heads, done })) => {
            let lacks_program = matches!(exit, Exit::Unstartable(_))
                || script.is_detected && *exit == Exit::NOT_FOUND;
            if has_passed {
                task.set_setup(SetupState::Rerun { heads, done: done + 1 });
            } else if lacks_program {
                // The agent cannot install a program on this machine.
                ask(task, log, script, exit, output);
            } else {
                task.set_setup(SetupState::Failed);
                retries::send_back(task, log, &fix_request(script, exit, output), output);
            }
        }
        _ => {}
    }
}

fn fix_request(script: &Script, exit: &Exit, output: &str) -> FixRequest {
    let ending = exit.describe();
    FixRequest {
        problem: format!("The setup `{}` {ending}", script.subject()),
        prompt: format!(
            "A manifest or lock file has changed, so the dependencies were installed again (`{}`). That \
             {ending}. Fix the manifest or the lock file. The output:\n\n{}",
            script.summary(),
            text::fenced_tail(output)
        ),
    }
}

fn ask(task: &mut Task, log: &mut PlanEventRecorder, script: &Script, exit: &Exit, output: &str) {
    let subject = script.subject();
    let ending = exit.describe();
    let (question, hint) = if script.is_detected {
        (
            format!("The detected setup ({subject}) {ending}."),
            "To run another command, set `setup` in the config; `setup = \"\"` runs none. Then",
        )
    } else {
        (format!("The setup script `{subject}` {ending}."), "If you change `setup`,")
    };
    let detail = format!(
        "{}\n{hint} `inspan edit {}` makes the task read it again.",
        output.trim_end(),
        task.id
    );
    asks::stuck(task, log, question, &detail);
}
