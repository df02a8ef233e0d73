//! The keys that act on a task, wherever it is shown.

use crate::{Control, can_be_edited, cancel_question, controls};
use inspan_core::TaskId;
use inspan_protocol::api::Action;
use inspan_protocol::view::TaskRow;

use crate::tui::form::Form;
use crate::tui::key::{Hint, Key};
use crate::tui::screen::Next;
use crate::tui::{Effect, Program, Request};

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
        Control::Recheck => (Key::Char('C'), "C", "check again"),
        Control::Cancel => (Key::Char('x'), "x", "cancel"),
    }
}

pub(crate) fn hints(task: &TaskRow) -> Vec<Hint> {
    let mut hints = Vec::from_iter(can_be_edited(task).then_some((Key::Char('e'), "e", "edit")));
    let has_worktree = task.repos.iter().any(|repo| repo.worktree.is_some());
    hints.extend((has_worktree && !task.state.is_final()).then_some((
        Key::Char('m'),
        "m",
        "message",
    )));
    hints.extend(controls(task).into_iter().filter(|it| *it != Control::Recheck).map(hint));
    hints.extend(PROGRAMS.into_iter().map(|(hint, _)| hint).filter(|_| has_worktree));
    hints
}

pub(crate) fn key(task: &TaskRow, key: Key) -> Next {
    let id = task.id;
    if let Some((_, program)) = PROGRAMS.into_iter().find(|(hint, _)| hint.0 == key) {
        return Next::Do(Effect::Launch(program, id));
    }
    match (key, controls(task).into_iter().find(|it| hint(*it).0 == key)) {
        (_, Some(Control::Cancel)) => {
            Next::confirm(cancel_question(id), Request::Act(Control::Cancel.action(id)))
        }
        (_, Some(control)) => Next::act(control.action(id)),
        (Key::Char('e'), _) if can_be_edited(task) => Next::open(Form::editing(id)),
        (Key::Char('e'), _) => {
            Next::Say(format!("Task {id} has started; m gives its agent a message."))
        }
        (Key::Char('m'), _) => message(id),
        _ => Next::Pass,
    }
}

pub(crate) fn message(task: TaskId) -> Next {
    Next::prompt(format!("A message for the agent of task {task}"), move |text| {
        (!text.is_empty()).then_some(Action::Send { task, text, urgent: false })
    })
}
