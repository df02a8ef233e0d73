//! The command that an action stands for, which depends on who asks for it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::delegation::{NoteEdit, NotesOwner};
use inspan_core::planner_input::{AgentCall, Command, VerifyItemAnswers};
use inspan_core::trace::Actor;
use inspan_core::{Environment, RandomId, RunId, Task, TaskId, UserError};
use inspan_protocol::api::Action;
use inspan_sys::{files, random_token};

use super::Intake;
use crate::request_context::not_permitted;
use crate::workspace_paths::lost_saves;

/// A new environment that has been saved for some tasks, beside the one that each has. A retry or a
/// restore switches to it.
pub(crate) struct PendingEnvironment {
    name: RandomId,
    tasks: Vec<Arc<Task>>,
}

impl Intake {
    /// Once the command has succeeded or failed, pass the pending to [`Self::remove_unused_environments`].
    pub(crate) fn command_for(
        &self,
        who: Actor,
        action: Action,
    ) -> Result<(Command, PendingEnvironment), UserError> {
        self.record_presence(who);
        let mut pending = PendingEnvironment { name: random_token(), tasks: Vec::new() };
        let command = match (who, action) {
            (Actor::Person, action) => self.persons_command(action, &mut pending)?,
            (Actor::Run { task, run: Some(run) }, action) => agents_command(task, run, action)?,
            (Actor::Assistant, Action::Send { task, text, urgent }) => {
                Command::Relay { task, text, is_urgent: urgent }
            }
            _ => return Err(not_permitted(who)),
        };
        Ok((command, pending))
    }

    /// Removes whichever of its two environments each task does not use.
    pub(crate) fn remove_unused_environments(
        &self,
        PendingEnvironment { name, tasks }: PendingEnvironment,
    ) -> Result<(), UserError> {
        for before in tasks {
            let has_switched = self.state.task(before.id)?.environment == name;
            let unused = if has_switched { &before.environment } else { &name };
            files::remove(&self.files.home().environment(&before.token, unused))?;
        }
        Ok(())
    }

    fn renew(
        &self,
        pending: &mut PendingEnvironment,
        ids: &[TaskId],
        given: Option<Environment>,
    ) -> Result<(), UserError> {
        pending.tasks = ids.iter().map(|id| self.state.task(*id)).collect::<Result<_, _>>()?;
        for task in &pending.tasks {
            let environment = match &given {
                Some(given) => self.files.environment_for_request(Some(given.clone())),
                // A caller with no shell, such as a browser, leaves the task's environment as it is.
                None => self.files.environment_of(task)?,
            };
            self.files.save_environment(&task.token, &pending.name, &environment)?;
        }
        Ok(())
    }

    fn persons_command(
        &self,
        action: Action,
        pending: &mut PendingEnvironment,
    ) -> Result<Command, UserError> {
        let each = |tasks: Vec<TaskId>, command: &dyn Fn(TaskId) -> Command| {
            Command::All(BTreeSet::from_iter(tasks).into_iter().map(command).collect())
        };
        Ok(match action {
            Action::Answer { ask, choice, note } => Command::Answer { ask, choice, note },
            Action::Approve { tasks, message: Some(_), .. } if tasks.len() > 1 => {
                let remedy = "approve each task by itself";
                return Err(UserError::bad_input(
                    "one message cannot be for several tasks",
                    remedy,
                ));
            }
            Action::Resolve { task, finding, reason } => {
                let reason =
                    if reason.trim().is_empty() { "You resolved it.".to_owned() } else { reason };
                Command::Resolve { task, finding, reason }
            }
            Action::Rewind { task, turn, note } => Command::Rewind { task, turn, note },
            Action::Approve { tasks, commit, confirm, waive, message } => {
                let verify = VerifyItemAnswers { confirm, waive };
                each(tasks, &|task| Command::Approve {
                    task,
                    commit: commit.clone(),
                    verify: verify.clone(),
                    message: message.clone(),
                })
            }
            Action::Reject { task, note, comments, commit } => {
                let comments = self.remarks(&*self.state.task(task)?, comments)?;
                let note = Some(note).filter(|note| !note.trim().is_empty() || comments.is_empty());
                Command::Reject { task, note, comments, commit }
            }
            Action::Notes(edit) => Command::Write(edit),
            Action::Report { .. }
            | Action::Ask(_)
            | Action::Wait { .. }
            | Action::Refresh { .. }
            | Action::Finish { .. } => {
                return Err(UserError::bad_input(
                    "only an agent can do that, from inside its run",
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
                self.renew(pending, &tasks, environment)?;
                each(tasks, &|task| Command::Retry {
                    task,
                    fresh,
                    environment: pending.name.clone(),
                })
            }
            Action::Recheck { tasks } => each(tasks, &Command::Recheck),
            Action::Takeover { task } => Command::Takeover(task),
            Action::Move { task, before } => Command::Move { task, before },
            Action::Clean { tasks } => each(tasks, &Command::Clean),
            Action::Restore { task, environment } => {
                self.must_have_save(&*self.state.task(task)?)?;
                self.renew(pending, &[task], environment)?;
                Command::Restore { task, environment: pending.name.clone() }
            }
            Action::Grant { grants } => Command::Grant(grants),
            Action::Revoke { grants } => Command::Revoke(grants),
        })
    }

    /// Fails if a cleaned workspace's ref is gone. If git cannot say, the restore finds out why.
    fn must_have_save(&self, task: &Task) -> Result<(), UserError> {
        let Some(index) = lost_saves(task, self.files.daemon_environment()).first().copied() else {
            return Ok(());
        };
        let remedy = match task.trees().nth(index).and_then(|tree| tree.landed_commit()) {
            Some(commit) => format!("its work has landed: git show {}", commit.short()),
            None => "`git fsck --lost-found` may still find its commits".to_owned(),
        };
        Err(UserError::failure(
            format!("the saved ref of task {} has been deleted", task.id),
            remedy,
        ))
    }
}

fn agents_command(task: TaskId, run: RunId, action: Action) -> Result<Command, UserError> {
    let call = |verb| Command::Call { task, run, verb };
    Ok(call(match action {
        Action::Send { task, text, urgent } => {
            AgentCall::Send { to: Some(task), text, is_urgent: urgent }
        }
        Action::Report { text, urgent } => AgentCall::Send { to: None, text, is_urgent: urgent },
        Action::Ask(question) => AgentCall::Ask(question),
        Action::Answer { ask, choice, note } => AgentCall::Answer { ask, choice, note },
        Action::Wait { seconds } => AgentCall::Wait(seconds.map(Duration::from_secs)),
        Action::Notes(edit) => AgentCall::Write(edit),
        Action::Finish { summary } => AgentCall::Finish { summary },
        Action::Refresh { notes } => {
            let edit = |text| NoteEdit {
                notebook: NotesOwner::Task(task),
                text,
                append: false,
                was: None,
            };
            let verbs =
                notes.map(edit).map(AgentCall::Write).into_iter().chain([AgentCall::Refresh]);
            return Ok(Command::All(verbs.map(call).collect()));
        }
        _ => return Err(not_permitted(Actor::Run { task, run: Some(run) })),
    }))
}
