//! The keys that act on a task, wherever it is shown.

use crate::{Control, can_be_edited, cancel_question, controls};
use inspan_core::TaskId;
use inspan_protocol::api::Action;
use inspan_protocol::api::TaskRequest;
use inspan_protocol::view::TaskRow;

use super::dialog::Prompt;
use crate::tui::key::{Hint, Key};
use crate::tui::screen::Next;
use crate::tui::{Effect, Program, Request, dialog};

const PROGRAMS: [(Hint, Program); 4] = [
    ((Key::Char('A'), "A", "attach"), Program::Attach),
    ((Key::Char('S'), "S", "shell"), Program::Shell),
    ((Key::Char('E'), "E", "editor"), Program::Editor),
    ((Key::Char('T'), "T", "take over"), Program::Takeover),
];

fn hint(control: Control) -> Hint {
    match control {
        Control::Start => (Key::Char('p'), "p", "start"),
        Control::Pause => (Key::Char('p'), "p", "pause"),
        Control::Resume => (Key::Char('p'), "p", "resume"),
        Control::Reopen => (Key::Char('R'), "R", "reopen"),
        Control::Retry => (Key::Char('R'), "R", "retry now"),
        Control::Recheck => (Key::Char('C'), "C", "check again"),
        Control::Cancel => (Key::Char('x'), "x", "cancel"),
    }
}

pub(crate) fn hints(task: &TaskRow) -> Vec<Hint> {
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
        controls(task).into_iter().filter(|control| *control != Control::Recheck).map(hint),
    );
    if has_worktree {
        hints.extend(PROGRAMS.map(|(hint, _)| hint));
    }
    hints
}

pub(crate) fn key(task: &TaskRow, key: Key) -> Next {
    let id = task.id;
    if let Some((_, program)) = PROGRAMS.into_iter().find(|(hint, _)| hint.0 == key) {
        return Next::Effect(Effect::Launch(program, id));
    }
    match (key, controls(task).into_iter().find(|control| hint(*control).0 == key)) {
        (_, Some(Control::Cancel)) => dialog::confirm(
            cancel_question(id, task.open_children),
            Request::Act(Control::Cancel.action(id)),
        ),
        (_, Some(control)) => Next::act(control.action(id)),
        (Key::Char('e'), _) if can_be_edited(task) => Next::EditTask(id),
        (Key::Char('e'), _) => Next::Notice(format!("Task {id} is finished; m follows it up.")),
        (Key::Char('m'), _) if task.state.is_final() => follow_up(id),
        (Key::Char('m'), _) => message(id),
        _ => Next::Unhandled,
    }
}

pub(crate) fn message(task: TaskId) -> Next {
    dialog::prompt(
        format!("message {task}"),
        format!("A message for the agent of task {task}"),
        move |text| (!text.is_empty()).then_some(Action::Send { task, text, urgent: false }),
    )
}

pub(crate) fn follow_up(task: TaskId) -> Next {
    let title = format!("A new task that continues the conversation of task {task}");
    Next::open(Prompt::new(format!("message {task}"), title, "", move |text| {
        if text.is_empty() {
            return Next::Handled;
        }
        let request =
            TaskRequest { prompt: Some(text), follow_up: Some(task), ..TaskRequest::default() };
        Next::request(Request::Add(request))
    }))
}
