//! `brief`, `list`, `show`, `diff`, `path` and `inbox`.

use std::path::PathBuf;

use inspan_core::{TaskId, UserError};
use inspan_protocol::api::ListQuery;
use inspan_protocol::api::{Brief, BriefQuery, DiffQuery};
use inspan_protocol::view::{AskView, TaskRow, TaskView};
use inspan_sys::files;
use jiff::Timestamp;
use serde_json::json;

use crate::args::ListArgs;
use crate::client::url;
use crate::printer::{self, PLAIN, paint};
use crate::{Context, Exit, ExitResult, render};

pub(super) async fn list(
    ListArgs { all, repo, state, label }: ListArgs,
    cx: &Context,
) -> ExitResult {
    // A repository that has been deleted still has its tasks.
    let repo_path = |dir: PathBuf| {
        if dir.exists() {
            return cx.repo(Some(&dir)).map(|(repo, _)| repo.path);
        }
        printer::warn(format!("{} does not exist", dir.display()));
        Ok(files::resolve(&dir))
    };
    let query = ListQuery { all, repo: repo.map(repo_path).transpose()?, state, label };
    let tasks: Vec<TaskRow> = cx.client.get(&url("/v1/tasks", query)).await?;
    if tasks.is_empty() {
        cx.out.info(if all || state.is_some() {
            "No tasks."
        } else {
            "No open tasks. --all shows finished ones."
        });
    }
    cx.out.data(&tasks, |tasks| render::task_list::list(tasks));
    if !cx.out.json {
        render::task_list::overlaps(&tasks).into_iter().for_each(printer::warn);
    }
    Ok(Exit::Success)
}

pub(super) async fn brief(since: Option<Timestamp>, cx: &Context) -> ExitResult {
    let brief: Brief = cx.client.get(&url("/v1/brief", BriefQuery { since })).await?;
    cx.out.data(&brief, render::brief::brief);
    Ok(Exit::Success)
}

pub(super) async fn show(id: TaskId, cx: &Context) -> ExitResult {
    cx.out.data(&cx.client.task(id).await?, render::task_details::show);
    Ok(Exit::Success)
}

pub(super) async fn diff(id: TaskId, part: DiffQuery, stat: bool, cx: &Context) -> ExitResult {
    let diff = cx.client.diff(id, part).await?;
    cx.out.data(&diff, |diff| {
        if stat { render::diff::stat(diff) } else { render::diff::patch(&diff.diff) }
    });
    if diff.files.is_empty() {
        cx.out.info("No changes.");
    } else if diff.heads.is_empty() && part.turn.is_none() {
        cx.out.info("This includes work that has yet to be committed and checked.");
    }
    if !stat && !cx.out.json && render::diff::hides_line_endings(&diff.diff) {
        printer::warn(
            "some lines change between LF and CRLF; on a terminal, this shows each CR as ^M",
        );
    }
    if !part.is_whole() && !cx.out.json {
        diff.findings
            .iter()
            .for_each(|finding| printer::note(&render::task_details::finding(finding)));
    }
    if diff.behind {
        printer::warn(
            "its worker could not be read, so this lacks what the run under way has done",
        );
    }
    if diff.truncated && !stat {
        printer::warn(format!(
            "the diff was cut at 16 MiB; git shows the rest, in `inspan path {id}`"
        ));
    }
    Ok(Exit::Success)
}

pub(super) async fn path(id: TaskId, cx: &Context) -> ExitResult {
    let path = directory(&cx.client.task(id).await?)?;
    cx.out.data(&json!({"path": path}), |_| paint(PLAIN, path.display()));
    Ok(Exit::Success)
}

/// The directory that a task's agent works in.
pub(super) fn directory(task: &TaskView) -> Result<PathBuf, UserError> {
    let id = task.row.id;
    let path = match task.row.repos.as_slice() {
        [only] => only.worktree.as_ref(),
        _ => task.workspace.as_ref(),
    };
    if let Some(path) = path {
        return Ok(path.clone());
    }
    Err(if task.row.repos.iter().any(|repo| repo.saved_ref.is_some()) {
        let message = format!("the workspace of task {id} has been cleaned");
        UserError::failure(message, format!("`inspan restore {id}` brings it back"))
    } else if task.row.state.is_final() {
        let message = format!("task {id} has no workspace");
        UserError::failure(message, format!("`inspan diff {id}` shows any work that it did"))
    } else {
        let message = format!("task {id} has no workspace yet");
        UserError::failure(message, format!("`inspan show {id}` says what it waits for"))
    })
}

pub(super) async fn inbox(cx: &Context) -> ExitResult {
    let asks: Vec<AskView> = cx.client.get("/v1/inbox").await?;
    if asks.is_empty() {
        cx.out.info("Nothing needs you.");
    }
    cx.out.data(&asks[..], render::ask::inbox);
    Ok(Exit::Success)
}
