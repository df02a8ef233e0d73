//! One module for each command, or for a few that belong together.

mod add;
pub(crate) mod agent;
mod attach;
mod batch;
pub(crate) mod board;
mod clean;
mod control;
pub(crate) mod daemon;
mod db;
pub(crate) mod demo;
mod doctor;
pub(crate) mod elsewhere;
mod flow;
pub(crate) mod hook;
mod import;
mod init;
mod log;
mod look;
pub(crate) mod manual;
pub(crate) mod notes;
pub(crate) mod relay;
mod report;
mod run;
mod schedule;
mod service;
mod trace;
mod trust;
mod wait;
mod web;

use std::path::{Path, PathBuf};

use inspan_core::{Refusal, RefusalKind};
use inspan_git::{Git, Repo};
use inspan_protocol::api::Action;
use inspan_sys::At;

use crate::args::{ClientCommand, DbCommand, Ids, ReportArgs, Selection};
use crate::{Context, Outcome};

pub(crate) async fn dispatch(command: ClientCommand, cx: &Context) -> Outcome {
    use ClientCommand::*;
    let action = match command {
        Add { task, batch: None } => return add::add(*task, cx).await,
        Add { task, batch: Some(file) } => return batch::batch(&file, *task, cx).await,
        Import(args) => return import::import(args, cx).await,
        Artifacts { id, number } => return import::artifacts(id, number, cx).await,
        Run(task) => return run::run(*task, cx).await,
        Lead(args) => return add::lead(args, cx).await,
        Trace(args) => return trace::trace(args, cx).await,
        Notes(args) => return notes::notes(args, cx).await,
        Agent(command) => return agent::command(command, cx).await,
        Edit { id, task } => return add::edit(id, *task, cx).await,
        Revert { id, options } => return add::revert(id, *options, cx).await,
        List(args) => return look::list(args, cx).await,
        Show { id } => return look::show(id, cx).await,
        Diff { id, stat } => return look::diff(id, stat, cx).await,
        Path { id } => return look::path(id, cx).await,
        Inbox => return look::inbox(cx).await,
        Log { id, follow } => return log::log(id, follow, cx).await,
        Events(args) => return log::events(args, cx).await,
        Wait(args) => return wait::wait(args, cx).await,
        Send { id, text, file, urgent } => return control::send(id, text, file, urgent, cx).await,
        Attach { id, observe } => return attach::attach(id, observe, cx).await,
        Takeover { id } => return attach::takeover(id, cx).await,
        Chat(task) => return attach::chat(*task, cx).await,
        Flow { command, repo } => return flow::flow(command, repo, cx).await,
        Schedule(command) => return schedule::schedule(command, cx).await,
        Watch(args) => return schedule::watch(*args, cx).await,
        Web(args) => return web::web(args, cx).await,
        Report(ReportArgs { text: Some(text), urgent, .. }) => {
            return agent::act(Action::Report { text: not_a_flag(text)?, urgent }, cx).await;
        }
        Report(args) => return report::report(args, cx).await,
        Clean { ids, dry_run } => return clean::clean(ids, dry_run, cx).await,
        Restore { id } => return clean::restore(id, cx).await,
        Init(args) => return trace::record("init", || init::init(args, cx), cx),
        Trust(args) => return trust::trust(args, cx).await,
        Doctor { adopt } => return doctor::doctor(adopt, cx).await,
        Db(command @ DbCommand::Restore { .. }) => {
            return trace::record("db restore", || db::db(command, cx), cx);
        }
        Db(command) => return db::db(command, cx),

        Answer { ask, choice, note } => Action::Answer { ask, choice: not_a_flag(choice)?, note },
        Approve { ids, commit } => Action::Approve { tasks: ids, commit },
        Reject { id, note, at, commit } => control::rejection(id, not_a_flag(note)?, at, commit)?,
        Pause(Selection { all: true, .. }) => Action::PauseAll,
        Pause(Selection { ids, .. }) => Action::Pause { tasks: ids },
        Resume(Selection { all: true, .. }) => Action::ResumeAll,
        Resume(Selection { ids, .. }) => Action::Resume { tasks: ids },
        Cancel(Ids { ids }) => Action::Cancel { tasks: ids },
        Retry { tasks, fresh } => {
            Action::Retry { tasks: tasks.ids, fresh, environment: cx.client.environment_to_give() }
        }
        Recheck(Ids { ids }) => Action::Recheck { tasks: ids },
    };
    control::act(action, cx).await
}

/// Text may start with a hyphen, as `- [ ] fix` does. A mistyped flag must not pass for text.
fn not_a_flag(text: String) -> Result<String, Refusal> {
    let name = text.split('=').next().unwrap_or_default().trim_start_matches('-');
    let looks_like_one = text.starts_with('-')
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if looks_like_one && !std::env::args_os().any(|arg| arg == "--") {
        let message = format!("there is no flag `{}` here", inspan_core::text::subject(&text));
        return Err(Refusal::new(
            RefusalKind::BadInput,
            message,
            "see --help; if it is text, put -- before it",
        ));
    }
    Ok(text)
}

/// The person's editor, on a file or a directory. The variable may hold arguments too, as git allows.
fn editor(path: &Path) -> std::process::Command {
    let mut command = std::process::Command::new("/bin/sh");
    command.args(["-c", r#"eval "exec ${VISUAL:-${EDITOR:-vi}} \"\$0\"""#]).arg(path);
    command
}

/// The daemon does not share this process's directory.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Refusal> {
    let found = std::path::absolute(path).at("find", path);
    found.map_err(|error| {
        Refusal::bad_input(error.to_string(), "check the path, and the current directory")
    })
}

impl Context {
    fn git(&self) -> Git {
        Git::new(self.client.environment.clone().inheritable())
    }

    /// The repository at `dir`, or the current one; and the directory that named it.
    fn repo(&self, dir: Option<&Path>) -> Result<(Repo, PathBuf), Refusal> {
        let dir = absolute(dir.unwrap_or(Path::new(".")))?;
        Ok((self.git().discover(&dir)?, dir))
    }
}
