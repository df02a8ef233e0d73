//! A workspace's phases: making it, cleaning it and restoring it.

pub(crate) mod commit;
pub(crate) mod setup;

use std::sync::Arc;

use crate::error::UserError;
use crate::event::EventKind;
use crate::id::RandomId;
use crate::job::{CreatedWorkspace, Job, WorkspacePlan};
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::{finish_and_cancel, slots_and_limits, start_and_stop_work};
use crate::run::{Interruption, RunKind};
use crate::spec::TaskOrigin;
use crate::task::{Lifecycle, Task};
use crate::workspace::{SetupState, Workspace, WorkspacePhase};
use crate::workspace_script::{Exit, Script};
use crate::world::World;

/// The next step in making, setting up, cleaning or restoring a workspace.
pub(crate) fn next_action(task: &Task, world: &World) -> Option<PlannerAction> {
    let workspace = task.workspace.as_ref().filter(|workspace| workspace.is_changing())?;
    // An active task has asked for trust by now. A finished one cannot ask, and skips the scripts.
    let is_trusted = world.untrusted(task).next().is_none();
    Some(match workspace.phase {
        WorkspacePhase::Making if task.is_final() => {
            PlannerAction::SetPhase(WorkspacePhase::Removing)
        }
        WorkspacePhase::Making => PlannerAction::StartJob(Job::Make),
        WorkspacePhase::SettingUp(done) if is_trusted => setup::next_action(task, done),
        WorkspacePhase::SettingUp(_) => PlannerAction::EndSetup,
        WorkspacePhase::TearingDown(done) => match task.settings.teardown.get(done) {
            Some(script) if is_trusted => {
                PlannerAction::StartScript(RunKind::Teardown(script.clone()))
            }
            _ => PlannerAction::SetPhase(WorkspacePhase::Saving),
        },
        WorkspacePhase::Saving => PlannerAction::StartJob(Job::Save),
        WorkspacePhase::Removing => PlannerAction::StartJob(Job::Remove),
        WorkspacePhase::Restoring => PlannerAction::StartJob(Job::Restore),
        WorkspacePhase::Ready | WorkspacePhase::Removed => return None,
    })
}

/// `None` once the workspace of an active task is ready for work.
pub(crate) fn prepare(context: TaskContext) -> Option<TaskDecision> {
    let task = context.task;
    if task.phase() == Some(WorkspacePhase::Removed) {
        return Some(TaskDecision::Act(PlannerAction::SetPhase(WorkspacePhase::Restoring)));
    }
    let action = next_action(task, context.world)?;
    if let Some(decision) = setup::share_install(context) {
        return Some(decision);
    }
    let is_heavy = matches!(
        action,
        PlannerAction::StartJob(Job::Make | Job::CopySnapshot)
            | PlannerAction::StartScript(RunKind::Setup(_))
    );
    if is_heavy && task.spec.origin != TaskOrigin::ImportedWorkspace {
        return Some(slots_and_limits::with_agent_slot(context, action));
    }
    Some(TaskDecision::Act(action))
}

pub(crate) fn resolved(task: &mut Task, world: &World, resolution: WorkspacePlan) {
    let WorkspacePlan { spec, settings, flow, dir, branch, port, trees } = resolution;
    task.delay = None;
    if spec != task.spec {
        return;
    }
    // They have seldom changed since the task was added, and those are shared with other tasks.
    if *task.settings != settings {
        task.settings = Arc::new(settings);
    }
    if task.flow != flow {
        task.flow = flow;
    }
    let mut others = world.tasks.outside_backlog().filter_map(|other| other.workspace.as_ref());
    let is_usable = task.lifecycle == Lifecycle::Active
        && world.untrusted(task).next().is_none()
        && others.all(|other| other.port != port);
    if is_usable {
        task.workspace = Some(Box::new(Workspace {
            dir,
            branch,
            port,
            trees,
            phase: WorkspacePhase::Making,
            setup: SetupState::New,
            halted: None,
        }));
    }
}

/// The worktrees were made or restored.
pub(crate) fn made(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    job: &Job,
    made: CreatedWorkspace,
) {
    let CreatedWorkspace { copied, is_set_up } = made;
    for (tree, copied) in task.trees_mut().zip(copied) {
        tree.copied = copied;
    }
    if !matches!(task.phase(), Some(WorkspacePhase::Making | WorkspacePhase::Restoring)) {
        return;
    }
    task.set_phase(WorkspacePhase::SettingUp(0));
    if is_set_up {
        setup::end(task);
    }
    if *job == Job::Restore {
        task.set_setup(SetupState::default());
        log.emit(task.id, EventKind::Restored);
    } else if task.is_final() {
        // The task was cancelled meanwhile, and its setup must not start.
        finish_and_cancel::cancel(task, log);
    }
}

/// A broken teardown script must not make a workspace impossible to remove.
pub(crate) fn teardown_ended(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    script: &Script,
    exit: &Exit,
) {
    let Some(WorkspacePhase::TearingDown(done)) = task.phase() else { return };
    if *exit != Exit::Code(0) {
        log.note(
            task.id,
            format!("The teardown script `{}` {}.", script.subject(), exit.describe()),
        );
    }
    task.set_phase(WorkspacePhase::TearingDown(done + 1));
}

pub(crate) fn clean(task: &mut Task, log: &mut PlanEventRecorder) -> Result<(), UserError> {
    task.must_be_final()?;
    if task.run().is_some_and(|run| matches!(run.work, RunKind::Setup(_))) {
        start_and_stop_work::stop_run(task, log, Interruption::Stopped);
    }
    match task.phase() {
        Some(WorkspacePhase::SettingUp(_) | WorkspacePhase::Ready) => {
            task.set_phase(WorkspacePhase::TearingDown(0))
        }
        // A half-restored workspace is not saved. The earlier save still has the work.
        Some(WorkspacePhase::Restoring) => task.set_phase(WorkspacePhase::Removing),
        Some(phase) => task.set_phase(phase),
        None => {}
    }
    Ok(())
}

pub(crate) fn saved(task: &mut Task, refs: Vec<String>) {
    for (tree, saved) in task.trees_mut().zip(refs) {
        tree.saved = Some(saved);
    }
    // A task that was reopened meanwhile keeps its workspace.
    if task.phase() == Some(WorkspacePhase::Saving) {
        task.set_phase(WorkspacePhase::Removing);
    }
}

pub(crate) fn removed(task: &mut Task, log: &mut PlanEventRecorder) {
    task.set_phase(WorkspacePhase::Removed);
    let saved: Vec<String> = task.trees().filter_map(|tree| tree.saved.clone()).collect();
    // A workspace that was never complete has nothing to restore, so a retry makes a new one.
    if saved.is_empty() && task.runs.is_empty() && task.spec.origin != TaskOrigin::ImportedWorkspace
    {
        task.workspace = None;
    }
    log.emit(task.id, EventKind::Cleaned { saved });
}

pub(crate) fn restore(task: &mut Task, environment: RandomId) -> Result<(), UserError> {
    let id = task.id;
    let refuse =
        |why: &str, remedy: String| Err(UserError::conflict(format!("task {id} {why}"), remedy));
    match &task.workspace {
        None => refuse("never had a workspace", format!("`inspan show {id}` says why")),
        Some(workspace) if workspace.is_changing() => {
            refuse("has a workspace that is being made or cleaned", "try again shortly".into())
        }
        Some(workspace) if workspace.exists() => {
            refuse("still has its workspace", format!("`inspan path {id}` prints where"))
        }
        Some(_) => {
            task.environment = environment;
            task.set_phase(WorkspacePhase::Restoring);
            Ok(())
        }
    }
}
