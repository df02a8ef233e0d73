//! Opening and withdrawing asks.

use super::event_recorder::PlanEventRecorder;
use crate::ask::{Ask, AskCause};
use crate::event::EventKind;
use crate::id::{AskId, TaskId};
use crate::task::Task;
use crate::text;

/// Enough for a whole plan.
const DETAIL_BYTES: usize = 68 << 10;

/// Opens an ask with the choices of its cause. Only the end of a long detail is kept.
pub(crate) fn open(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    cause: AskCause,
    question: impl Into<String>,
    detail: &str,
) {
    let detail = text::tail(detail.trim_end(), DETAIL_BYTES);
    open_uncut(task, log, cause, question.into(), text::non_empty(detail));
}

/// Keeps all of the detail, because nobody should allow or trust what they were not shown.
pub(crate) fn open_uncut(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    cause: AskCause,
    question: String,
    detail: Option<String>,
) {
    let choices = cause.choices().iter().map(ToString::to_string).collect();
    open_with_choices(task, log, cause, question, detail, choices);
}

/// A finished task opens no ask.
pub(crate) fn open_with_choices(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    cause: AskCause,
    question: String,
    detail: Option<String>,
    choices: Vec<String>,
) {
    if task.is_final() {
        return;
    }
    log.counters.ask += 1;
    let id = AskId(log.counters.ask);
    log.emit(
        task.id,
        EventKind::AskOpened { ask: id, kind: cause.kind(), question: question.clone() },
    );
    task.asks.push(Ask { id, cause, question, detail, choices, opened_at: log.now });
}

/// A job does not know its task's id, and writes `ID` in the commands that it suggests.
pub(crate) fn with_task_id(message: &str, id: TaskId) -> String {
    let message = message.replace("`inspan edit ID ", &format!("`inspan edit {id} "));
    message.replace("`inspan retry ID`", &format!("`inspan retry {id}`"))
}

/// Closes the asks that no longer need an answer.
pub(crate) fn withdraw(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    is_obsolete: impl Fn(&AskCause) -> bool,
) {
    for ask in task.asks.extract_if(.., |ask| is_obsolete(&ask.cause)) {
        log.emit(task.id, EventKind::AskClosed { ask: ask.id, choice: None, note: None });
    }
}

/// Reports a failure that inspan cannot fix. A finished task cannot ask, so the cleaning or
/// restoring of its workspace halts instead.
pub(crate) fn stuck(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    question: impl Into<String>,
    detail: &str,
) {
    if !task.is_final() {
        open(task, log, AskCause::Obstacle, question, detail);
    } else if let Some(workspace) = &mut task.workspace
        && workspace.is_changing()
    {
        let why = text::join([question.into().as_str(), detail], "\n");
        workspace.halted = Some(why.clone());
        log.note(task.id, why);
    }
}
