//! The command that an action stands for, which depends on who asks for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::{
    Actor, Command, Environment, NoteEdit, Notebook, Refusal, RunId, Task, TaskId, Token, Verb,
};
use inspan_protocol::api::Action;

use super::guard::not_theirs;
use crate::state::Daemon;

impl Daemon {
    /// Also returns the tasks for which it has kept the caller's environment, under `name`.
    pub(super) fn command_for(
        &self,
        who: Actor,
        action: Action,
        name: &Token,
    ) -> Result<(Command, Vec<Arc<Task>>), Refusal> {
        let command = match (who, action) {
            (Actor::Person, action) => return self.persons_command(action, name),
            (Actor::Run { task, run: Some(run) }, action) => agents_command(task, run, action)?,
            (Actor::Assistant, Action::Send { task, text, urgent }) => {
                Command::Relay { task, text, is_urgent: urgent }
            }
            _ => return Err(not_theirs(who)),
        };
        Ok((command, Vec::new()))
    }

    fn persons_command(
        &self,
        action: Action,
        name: &Token,
    ) -> Result<(Command, Vec<Arc<Task>>), Refusal> {
        let each = |tasks: Vec<TaskId>, command: &dyn Fn(TaskId) -> Command| {
            Command::All(BTreeSet::from_iter(tasks).into_iter().map(command).collect())
        };
        let renew = |ids: &[TaskId], given: Option<Environment>| {
            let tasks: Vec<_> = ids.iter().map(|id| self.task(*id)).collect::<Result<_, _>>()?;
            let given = given.map(|given| self.inherit(Some(given)));
            for task in &tasks {
                // A caller with no shell, such as a browser, leaves a task the environment that it has.
                let environment = given.clone().map_or_else(|| self.environment_of(task), Ok)?;
                self.keep_environment(&task.token, name, &environment)?;
            }
            Ok::<_, Refusal>(tasks)
        };
        let mut renewed = Vec::new();
        let command = match action {
            Action::Answer { ask, choice, note } => Command::Answer { ask, choice, note },
            Action::Approve { tasks, commit } => {
                each(tasks, &|task| Command::Approve { task, commit: commit.clone() })
            }
            Action::Reject { task, note, comments, commit } => {
                let comments = self.remarks(&*self.task(task)?, comments)?;
                let note = Some(note).filter(|note| !note.trim().is_empty() || comments.is_empty());
                Command::Reject { task, note, comments, commit }
            }
            Action::Notes(edit) => Command::Write(edit),
            Action::Report { .. }
            | Action::Ask(_)
            | Action::Wait { .. }
            | Action::Refresh { .. }
            | Action::Finish { .. } => {
                return Err(Refusal::bad_input(
                    "that is for an agent, from inside its run",
                    "`inspan send ID TEXT` talks to one",
                ));
            }
            Action::Send { task, text, .. } => Command::Send { task, text },
            Action::Pause { tasks } => each(tasks, &Command::Pause),
            Action::Resume { tasks } => each(tasks, &Command::Resume),
            Action::PauseAll => Command::PauseAll,
            Action::ResumeAll => Command::ResumeAll,
            Action::Cancel { tasks } => each(tasks, &Command::Cancel),
            Action::Retry { tasks, fresh, environment } => {
                renewed = renew(&tasks, environment)?;
                each(tasks, &|task| Command::Retry { task, fresh, environment: name.clone() })
            }
            Action::Recheck { tasks } => each(tasks, &Command::Recheck),
            Action::Takeover { task } => Command::Takeover(task),
            Action::Move { task, before } => Command::Move { task, before },
            Action::Clean { tasks } => each(tasks, &Command::Clean),
            Action::Restore { task, environment } => {
                renewed = renew(&[task], environment)?;
                Command::Restore { task, environment: name.clone() }
            }
            Action::Grant { grants } => Command::Grant(grants),
            Action::Revoke { grants } => Command::Revoke(grants),
        };
        Ok((command, renewed))
    }
}

fn agents_command(task: TaskId, run: RunId, action: Action) -> Result<Command, Refusal> {
    let call = |verb| Command::Call { task, run, verb };
    Ok(call(match action {
        Action::Send { task, text, urgent } => {
            Verb::Send { to: Some(task), text, is_urgent: urgent }
        }
        Action::Report { text, urgent } => Verb::Send { to: None, text, is_urgent: urgent },
        Action::Ask(enquiry) => Verb::Ask(enquiry),
        Action::Answer { ask, choice, note } => Verb::Answer { ask, choice, note },
        Action::Wait { seconds } => Verb::Wait(seconds.map(Duration::from_secs)),
        Action::Notes(edit) => Verb::Write(edit),
        Action::Finish { summary } => Verb::Finish { summary },
        Action::Refresh { notes } => {
            let edit =
                |text| NoteEdit { notebook: Notebook::Task(task), text, append: false, was: None };
            let verbs = notes.map(edit).map(Verb::Write).into_iter().chain([Verb::Refresh]);
            return Ok(Command::All(verbs.map(call).collect()));
        }
        _ => return Err(not_theirs(Actor::Run { task, run: Some(run) })),
    }))
}
