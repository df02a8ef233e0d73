//! The ends of a task, and the status that it shows.

use super::event_recorder::PlanEventRecorder;
use super::{asks, queue_messages, start_and_stop_work};
use crate::ask::AskCause;
use crate::event::EventKind;
use crate::run::{Interruption, MessagePurpose};
use crate::spec::TaskOrigin;
use crate::task::{Activity, ConversationOwner, Lifecycle, Status, Task};
use crate::workspace::WorkspacePhase;
use crate::world::Policy;

const CANCELLED_WITH_QUESTION: &str = "The task was cancelled while a question was open, and has \
    been reopened. Ask again if you still need the answer.";

pub(crate) fn set_status(task: &mut Task, log: &mut PlanEventRecorder, status: Status) {
    let step = task.step_name().map(str::to_owned);
    log.emit(
        task.id,
        EventKind::State { state: status.state, step, reason: status.reason.clone() },
    );
    start_and_stop_work::count_waiting(task, log);
    task.spending.worked = task.spent(log.now).time;
    task.status = status;
    task.status_since = log.now;
}

pub(crate) fn finish(task: &mut Task, policy: &Policy, log: &mut PlanEventRecorder) {
    asks::withdraw(task, log, |_| true);
    task.lifecycle = Lifecycle::Done;
    task.delay = None;
    let keeps_workspace = task.keeps_branch()
        || matches!(task.spec.origin, TaskOrigin::FoundBranch { .. } | TaskOrigin::Attempt);
    if policy.auto_clean && !keeps_workspace {
        task.set_phase(WorkspacePhase::TearingDown(0));
    }
}

pub(crate) fn cancel(task: &mut Task, log: &mut PlanEventRecorder) {
    task.lifecycle = Lifecycle::Cancelled;
    task.control = ConversationOwner::Agent;
    task.delay = None;
    // Without this, a reopened task would continue with work that was waiting for an answer.
    if task.asks_about(&AskCause::OpenQuestion) {
        queue_messages::post(task, MessagePurpose::Reminder, CANCELLED_WITH_QUESTION);
    }
    asks::withdraw(task, log, |_| true);
    start_and_stop_work::stop_run(task, log, Interruption::Cancelled);
    if let Activity::Job { job, abort, .. } = &mut task.activity {
        *abort = job.can_be_aborted();
    }
    // The setup of a finished task continues only after `restore`.
    if let Some(workspace) = &mut task.workspace
        && matches!(workspace.phase, WorkspacePhase::SettingUp(_))
    {
        workspace.halted = Some("It was cancelled before its setup had finished.".to_owned());
    }
}
