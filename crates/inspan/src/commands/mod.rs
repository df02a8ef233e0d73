//! One module for each command, or for a few that belong together.

mod add;
pub(crate) mod agent_hook;
mod attach;
mod batch;
pub(crate) mod board;
mod clean;
pub(crate) mod daemon;
mod daemon_install;
mod db;
pub(crate) mod demo;
mod disk_usage;
mod doctor;
mod flow;
mod goal;
mod import_and_artifacts;
pub(crate) mod in_run_actions;
mod init;
mod log;
pub(crate) mod man_and_completions;
pub(crate) mod notes;
mod notify;
pub(crate) mod over_ssh;
mod read_prompt;
mod record_local_spans;
pub(crate) mod relay_and_worker;
mod report;
mod run;
mod schedule;
mod task_actions;
mod trace;
mod trust;
mod try_task;
mod view_tasks;
mod wait;
mod web;

use inspan_protocol::api::Action;
use inspan_protocol::api::DiffQuery;

pub(crate) use self::init::remove_trial;
use self::read_prompt::not_a_flag;
use crate::args::{ClientCommand, DbCommand, ReportArgs, TaskIds, TaskSelection};
use crate::{Context, ExitResult};

/// Commands with their own module return early. The rest are a single action, sent at the end.
pub(crate) async fn dispatch(command: ClientCommand, cx: &Context) -> ExitResult {
    use ClientCommand::*;
    let action = match command {
        Add { task, batch: None, follow_up } => return add::add(*task, follow_up, cx).await,
        Add { task, batch: Some(file), .. } => return batch::batch(&file, *task, cx).await,
        Import(args) => return import_and_artifacts::import(args, cx).await,
        Artifacts { id, number } => return import_and_artifacts::artifacts(id, number, cx).await,
        Run(task) => return run::run(*task, cx).await,
        Lead(args) => return add::lead(args, cx).await,
        Trace(args) => return trace::trace(args, cx).await,
        Notes(args) => return notes::notes(args, cx).await,
        Agent(command) => return in_run_actions::command(command, cx).await,
        Edit { id, task, detach } => return add::edit(id, *task, detach, cx).await,
        Revert { id, options } => return add::revert(id, *options, cx).await,
        List(args) => return view_tasks::list(args, cx).await,
        Show { id } => return view_tasks::show(id, cx).await,
        Brief { since } => return view_tasks::brief(since, cx).await,
        Diff { id, stat, since_review, turn } => {
            return view_tasks::diff(id, DiffQuery { since_review, turn }, stat, cx).await;
        }
        Try { id, command, until_input_ends } => {
            return try_task::run(id, command, until_input_ends, cx).await;
        }
        Rewind { id, note, turn, .. } => {
            return task_actions::rewind(id, turn, note.map(not_a_flag).transpose()?, cx).await;
        }
        Path { id } => return view_tasks::path(id, cx).await,
        Inbox => return view_tasks::inbox(cx).await,
        Log { id, follow } => return log::log(id, follow, cx).await,
        Events(args) => return log::events(args, cx).await,
        Wait(args) => return wait::wait(args, cx).await,
        Send { id, text, file, urgent } => {
            return task_actions::send(id, text, file, urgent, cx).await;
        }
        Attach { id, observe } => return attach::attach(id, observe, cx).await,
        Takeover { id } => return attach::takeover(id, cx).await,
        Chat(task) => return attach::chat(*task, cx).await,
        Flow { command, repo } => return flow::flow(command, repo, cx).await,
        Schedule(command) => return schedule::schedule(command, cx).await,
        Goal(command) => return goal::goal(command, cx).await,
        Watch(args) => return schedule::watch(*args, cx).await,
        Web(args) => return web::web(args, cx).await,
        Notify(command) => return notify::notify(command, cx).await,
        Report(ReportArgs { text: Some(text), urgent, .. }) => {
            return in_run_actions::act(Action::Report { text: not_a_flag(text)?, urgent }, cx)
                .await;
        }
        Report(args) => return report::report(args, cx).await,
        Clean { ids, dry_run } => return clean::clean(ids, dry_run, cx).await,
        Restore { id } => return clean::restore(id, cx).await,
        Init(args) => return record_local_spans::record("init", || init::init(args, cx), cx),
        Trust(args) => return trust::trust(args, cx).await,
        Doctor { adopt } => return doctor::doctor(adopt, cx).await,
        Db(command @ DbCommand::Restore { .. }) => {
            return record_local_spans::record("db restore", || db::db(command, cx), cx);
        }
        Db(command) => return db::db(command, cx),

        Answer { ask, choice, note } => Action::Answer { ask, choice: not_a_flag(choice)?, note },
        Approve { ids, commit, confirm, waive, message } => {
            Action::Approve { tasks: ids, commit, confirm, waive, message }
        }
        Resolve { id, finding, reason } => {
            Action::Resolve { task: id, finding, reason: reason.unwrap_or_default() }
        }
        Reject { id, note, at, removed, commit } => {
            task_actions::rejection(id, not_a_flag(note)?, at, removed, commit)?
        }
        Pause(TaskSelection { all: true, .. }) => Action::PauseAll,
        Pause(TaskSelection { ids, .. }) => Action::Pause { tasks: ids },
        Resume(TaskSelection { all: true, .. }) => Action::ResumeAll,
        Resume(TaskSelection { ids, .. }) => Action::Resume { tasks: ids },
        Cancel(TaskIds { ids }) => Action::Cancel { tasks: ids },
        Retry { tasks, fresh } => {
            Action::Retry { tasks: tasks.ids, fresh, environment: cx.client.task_environment() }
        }
        Recheck(TaskIds { ids }) => Action::Recheck { tasks: ids },
    };
    task_actions::act(action, cx).await
}
