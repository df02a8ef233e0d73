//! Importing another tool's tasks, and undoing that.

use std::sync::Arc;

use super::schedule;
use crate::ask::{AskCause, AskKind};
use crate::error::UserError;
use crate::event::EventKind;
use crate::id::TaskId;
use crate::import::{
    ImportBatch, ImportedAsk, ImportedEvent, ImportedHistory, ImportedTask, ImportedTaskStatus,
};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::mutate_task::DraftPlan;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{asks, finish_and_cancel, queue_messages, review};
use crate::run::{Interruption, MessagePurpose, OpeningMessageState, RunRecord};
use crate::schedule::ScheduleCommand;
use crate::spec::{ImportTool, TaskOrigin, TaskSpec};
use crate::task::{ImportedTaskPauseState, Lifecycle, PauseReason, State, Status, Task};
use crate::text;
use crate::world::Policy;

pub(crate) fn apply(draft: &mut DraftPlan, batch: &ImportBatch) -> Result<(), UserError> {
    let mut import = batch.import.clone();
    draft.log.counters.import += 1;
    import.id = draft.log.counters.import;
    for imported_task in &batch.imported_tasks {
        // This bypasses `edit`: an import is not work on a task, so it has no span and no new time.
        let task = convert(&draft.world.policy, &mut draft.log, import.tool, imported_task);
        import.tasks.push(task.id);
        draft.world.tasks.add(task);
    }
    for imported in &batch.schedules {
        schedule::apply(draft, ScheduleCommand::Add(Box::new(imported.clone())))?;
        import.schedules.extend(draft.reply.schedule.take());
    }
    draft.reply.import = Some(import.id);
    Arc::make_mut(&mut draft.world.imports).push(import);
    Ok(())
}

fn convert(
    policy: &Policy,
    log: &mut PlanEventRecorder,
    tool: ImportTool,
    imported_task: &ImportedTask,
) -> Task {
    let history = &imported_task.history;
    let created_at = history.created_at.unwrap_or(log.now).min(log.now);
    let updated_at = history.updated_at.unwrap_or(created_at).clamp(created_at, log.now);
    let mut task = Task {
        workspace: imported_task.workspace.clone().map(Box::new),
        updated_at,
        status_since: updated_at,
        dormancy: ImportedTaskPauseState::Untouched,
        lifecycle: match history.stage {
            ImportedTaskStatus::Done => Lifecycle::Done,
            ImportedTaskStatus::Cancelled => Lifecycle::Cancelled,
            _ => Lifecycle::Paused { reason: PauseReason::Imported(tool) },
        },
        ..Task::new(log.next_task_id(), imported_task.task.clone(), created_at)
    };
    copy_history(&mut task, log, history);
    log.note(task.id, format!("It was imported from {}.", tool.name()));
    prepare_conversation(&mut task, history);
    ask_for_verdict(&mut task, log, tool.name(), history.stage);
    for decision in history.decisions.iter().cloned() {
        match decision {
            ImportedAsk::Question { text, detail, choices } => {
                asks::open_with_choices(
                    &mut task,
                    log,
                    AskCause::OpenQuestion,
                    text,
                    detail,
                    choices,
                );
            }
            ImportedAsk::Obstacle { text, detail } => {
                asks::open(&mut task, log, AskCause::Obstacle, text, &detail.unwrap_or_default());
            }
        }
    }
    task.status = match WaitReason::for_person(&task) {
        Some(wait) => wait.status(&task, policy),
        None => Status::without_reason(State::Done),
    };
    task
}

fn copy_history(task: &mut Task, log: &mut PlanEventRecorder, history: &ImportedHistory) {
    log.emit_at(task.created_at, task.id, EventKind::Added { title: task.spec.title.clone() });
    for ImportedEvent { at, kind, detail } in history.events.iter().cloned() {
        log.emit_at(at.unwrap_or(task.created_at), task.id, EventKind::Imported { kind, detail });
    }
    for attempt in &history.attempts {
        task.spending.usage += attempt.usage;
        task.runs.push(RunRecord { id: log.next_run_id(), ..attempt.clone() });
    }
    // The other tool's budget was for one attempt. Here it is for all that is yet to come.
    task.spending.at_renewal = task.spent(log.now);
    task.summary.clone_from(&history.summary);
    task.delegation.notes = history.notes.as_str().into();
    log.artifacts.extend(history.artifacts.iter().map(|artifact| (task.id, artifact.clone())));
}

fn prepare_conversation(task: &mut Task, history: &ImportedHistory) {
    let is_complete =
        matches!(history.stage, ImportedTaskStatus::Review | ImportedTaskStatus::Done);
    let conversation = &mut task.conversation;
    conversation.opening = match (&history.conversation, &task.workspace) {
        (Some(_), Some(_)) => OpeningMessageState::Given,
        (None, Some(_)) if is_complete => OpeningMessageState::BriefIfNeeded,
        (_, None) if !is_complete => OpeningMessageState::Prompt,
        _ => OpeningMessageState::Brief,
    };
    if conversation.opening == OpeningMessageState::Given {
        conversation.id.clone_from(&history.conversation);
        conversation.agent = Some(task.settings.agent.clone());
        conversation.interruption = (!is_complete).then_some(Interruption::Paused);
    }
    // A brief includes the notes already.
    if !history.notes.is_empty()
        && !is_complete
        && conversation.opening != OpeningMessageState::Brief
    {
        let notes = format!("The notes on this task:\n\n{}", text::fenced(&history.notes));
        queue_messages::post(task, MessagePurpose::Reminder, &notes);
    }
}

fn ask_for_verdict(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    tool: &str,
    stage: ImportedTaskStatus,
) {
    let id = task.id;
    let question = match (stage, &task.workspace, &task.spec.branch) {
        (ImportedTaskStatus::Review, Some(_), _) => format!(
            "It was in review in {tool}. {} Any check runs first, and work that is not committed yet \
             is asked about again.",
            review::approval::proposal(task)
        ),
        (ImportedTaskStatus::Review, None, Some(branch)) => format!(
            "It was in review in {tool}, but its branch {} was not found, so nothing would land. \
             Accept it as done all the same? If its repository has moved: inspan edit {id} --repo PATH",
            text::subject(branch)
        ),
        (ImportedTaskStatus::Review, None, None) => {
            format!("It was in review in {tool}, and has no branch to land. Accept it as done?")
        }
        (ImportedTaskStatus::Failed, ..) => {
            format!("It failed in {tool}. After `retry`, `inspan resume {id}` starts it.")
        }
        _ => return,
    };
    let cause = match stage {
        ImportedTaskStatus::Review => AskCause::Approval { heads: task.heads() },
        _ => AskCause::OutOfRetries,
    };
    let detail =
        text::join([task.summary.as_deref().unwrap_or_default(), &task.delegation.notes], "\n\n");
    asks::open(task, log, cause, question, detail.trim_start());
}

/// Once approved, an imported task goes on to its landing, as far as it can without an agent.
pub(crate) fn approved(task: &mut Task, policy: &Policy, log: &mut PlanEventRecorder) {
    match task.workspace {
        None if task.spec.imported.is_some() => finish_and_cancel::finish(task, policy, log),
        Some(_) if task.is_dormant() => task.lifecycle = Lifecycle::Active,
        _ => {}
    }
}

/// An imported task that had no workspace has been given other repositories.
pub(crate) fn relinked(task: &mut Task, log: &mut PlanEventRecorder, was: &TaskSpec) {
    asks::withdraw(task, log, |cause| *cause == AskCause::Obstacle);
    let has_found_branch = was.origin == TaskOrigin::Prompt && !task.spec.origin.is_by_agent();
    if !has_found_branch {
        return;
    }
    let is_approval = |cause: &AskCause| cause.kind() == AskKind::Approval;
    let was_in_review = task.asks.iter().any(|ask| is_approval(&ask.cause));
    asks::withdraw(task, log, is_approval);
    task.evidence.mark_uncommitted();
    task.conversation.opening =
        if was_in_review { OpeningMessageState::BriefIfNeeded } else { OpeningMessageState::Brief };
    if let Lifecycle::Paused { reason } = &mut task.lifecycle {
        *reason = PauseReason::BranchFound;
    }
}

/// The import's tasks must be loaded, and so must every task that waits for one of them.
pub(crate) fn undo(draft: &mut DraftPlan, id: u32) -> Result<(), UserError> {
    let world = &mut draft.world;
    let Some(index) = world.imports.iter().position(|import| import.id == id) else {
        return Err(UserError::conflict(
            "that import has been undone already",
            "see `inspan list --all`",
        ));
    };
    let import = Arc::make_mut(&mut world.imports).remove(index);
    let is_imported = |id: &TaskId| import.tasks.binary_search(id).is_ok();
    let mut in_use = Vec::new();
    for task in world.tasks.loaded() {
        if !is_imported(&task.id) {
            let needed = task.related().find(is_imported);
            in_use.extend(needed.map(|needed| format!("task {needed} (by {})", task.id)));
        } else if task.dormancy != ImportedTaskPauseState::Untouched {
            in_use.push(format!("task {}", task.id));
        }
    }
    for schedule in world.schedules.values() {
        let is_in_use = if import.schedules.contains(&schedule.id) {
            schedule.next.is_some() || schedule.last.is_some()
        } else {
            schedule.spec.after.iter().any(is_imported)
        };
        if is_in_use {
            in_use.push(format!("schedule {}", schedule.id));
        }
    }
    if !in_use.is_empty() {
        let tool = import.tool.name();
        return Err(UserError::conflict(
            format!(
                "the import from {tool} has been worked on or built on: {}",
                text::listing(&in_use)
            ),
            "nothing was removed; keep the import, and `inspan cancel` what you do not want of it",
        ));
    }
    for id in &import.tasks {
        world.tasks.remove(*id);
    }
    world.schedules.retain(|id, _| !import.schedules.contains(id));
    draft.reply.undone = Some(Box::new(import));
    Ok(())
}
