//! The keys that act on a task, wherever it is shown.

use crate::{TaskButton, can_be_edited, cancel_question, controls};
use inspan_core::TaskId;
use inspan_protocol::api::Action;
use inspan_protocol::api::TaskRequest;
use inspan_protocol::view::TaskRow;

use super::dialog::TextDialog;
use crate::tui::key_event::{Key, KeyHint};
use crate::tui::screen::EventResult;
use crate::tui::{ApiRequest, ExternalProgram, IoAction, dialog};

const PROGRAMS: [(KeyHint, ExternalProgram); 4] = [
    ((Key::Char('A'), "A", "attach"), ExternalProgram::Attach),
    ((Key::Char('S'), "S", "shell"), ExternalProgram::Shell),
    ((Key::Char('E'), "E", "editor"), ExternalProgram::Editor),
    ((Key::Char('T'), "T", "take over"), ExternalProgram::Takeover),
];

fn hint(control: TaskButton) -> KeyHint {
    match control {
        TaskButton::Start => (Key::Char('p'), "p", "start"),
        TaskButton::Pause => (Key::Char('p'), "p", "pause"),
        TaskButton::Resume => (Key::Char('p'), "p", "resume"),
        TaskButton::Reopen => (Key::Char('R'), "R", "reopen"),
        TaskButton::Retry => (Key::Char('R'), "R", "retry now"),
        TaskButton::Recheck => (Key::Char('C'), "C", "check again"),
        TaskButton::Cancel => (Key::Char('x'), "x", "cancel"),
    }
}

pub(crate) fn hints(task: &TaskRow) -> Vec<KeyHint> {
    let has_worktree = task.repos.iter().any(|repo| repo.worktree.is_some());
    let mut hints = Vec::new();
    if can_be_edited(task) {
        hints.push((Key::Char('e'), "e", "edit"));
    }
    if has_worktree && !task.state.is_final() {
        hints.push((Key::Char('m'), "m", "message"));
    } else if task.state.is_final() {
        hints.push((Key::Char('m'), "m", "follow up"));
    }
    hints.extend(
        controls(task).into_iter().filter(|control| *control != TaskButton::Recheck).map(hint),
    );
    if has_worktree {
        hints.extend(PROGRAMS.map(|(hint, _)| hint));
    }
    hints
}

pub(crate) fn key(task: &TaskRow, key: Key) -> EventResult {
    let id = task.id;
    if let Some((_, program)) = PROGRAMS.into_iter().find(|(hint, _)| hint.0 == key) {
        return EventResult::Effect(IoAction::Launch(program, id));
    }
    match (key, controls(task).into_iter().find(|control| hint(*control).0 == key)) {
        (_, Some(TaskButton::Cancel)) => dialog::confirm(
            cancel_question(id, task.open_children),
            ApiRequest::Act(TaskButton::Cancel.action(id)),
        ),
        (_, Some(control)) => EventResult::act(control.action(id)),
        (Key::Char('e'), _) if can_be_edited(task) => EventResult::EditTask(id),
        (Key::Char('e'), _) => {
            EventResult::Notice(format!("Task {id} is finished; m follows it up."))
        }
        (Key::Char('m'), _) if task.state.is_final() => follow_up(id),
        (Key::Char('m'), _) => message(id),
        _ => EventResult::Unhandled,
    }
}

pub(crate) fn message(task: TaskId) -> EventResult {
    dialog::prompt(
        format!("message {task}"),
        format!("A message for the agent of task {task}"),
        move |text| (!text.is_empty()).then_some(Action::Send { task, text, urgent: false }),
    )
}

pub(crate) fn follow_up(task: TaskId) -> EventResult {
    let title = format!("A new task that continues the conversation of task {task}");
    EventResult::open(TextDialog::new(format!("message {task}"), title, "", move |text| {
        if text.is_empty() {
            return EventResult::Handled;
        }
        let request =
            TaskRequest { prompt: Some(text), follow_up: Some(task), ..TaskRequest::default() };
        EventResult::request(ApiRequest::Add(request))
    }))
}
