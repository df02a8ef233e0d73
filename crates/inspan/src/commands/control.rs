//! The commands that decide about tasks, or steer them.

use std::path::PathBuf;
use std::time::Duration;

use inspan_core::{Refusal, State, TaskId, text};
use inspan_protocol::api::{Action, Comment};
use inspan_protocol::view::TaskView;
use serde_json::json;

use super::input::text_of;
use crate::out::{self, PLAIN, paint};
use crate::{Context, Exit, Outcome, render};

/// An agent takes a message between two tool calls, which may be minutes apart.
const RECEIPT_PATIENCE: Duration = Duration::from_secs(1);

/// For a run to be stopped, and its worktrees put back.
const RETURN_PATIENCE: Duration = Duration::from_secs(20);

pub(super) async fn act(action: Action, cx: &Context) -> Outcome {
    let pauses = matches!(action, Action::Pause { .. } | Action::PauseAll);
    let tasks = cx.client.act(action).await?.tasks;
    // A person who pauses a task may be about to work in it.
    for id in tasks.iter().filter(|task| pauses && task.lent).map(|task| task.row.id) {
        let given_back =
            cx.client.task_when(id, |task| !task.lent || task.row.state != State::Paused);
        if tokio::time::timeout(RETURN_PATIENCE, given_back).await.is_err() {
            out::warn(format!(
                "the worktree of task {id} has yet to be put back; edits there would be set aside"
            ));
        }
    }
    if tasks.is_empty() {
        cx.out.remark("It applies to no task.");
    }
    cx.out.data(&tasks[..], render::task::standings);
    Ok(Exit::Success)
}

/// With `at`, the note is a comment on that line.
pub(super) fn rejection(
    task: TaskId,
    note: String,
    at: Option<String>,
    commit: Option<String>,
) -> Result<Action, Refusal> {
    let Some(at) = at else {
        return Ok(Action::Reject { task, note, comments: Vec::new(), commit });
    };
    let place =
        at.rsplit_once(':').and_then(|(file, line)| Some((file.to_owned(), line.parse().ok()?)));
    let (file, line) = place.ok_or_else(|| {
        Refusal::bad_input(
            format!("`{}` is not a line of a file", text::subject(&at)),
            "give --at FILE:LINE, as in src/main.rs:12",
        )
    })?;
    let comments = vec![Comment { file, line: Some(line), removed: false, text: note }];
    Ok(Action::Reject { task, note: String::new(), comments, commit })
}

/// Says "delivered" only once the agent has taken the message.
pub(super) async fn send(
    id: TaskId,
    text: Option<String>,
    file: Option<PathBuf>,
    urgent: bool,
    cx: &Context,
) -> Outcome {
    let text = text_of("message", text, file)?.unwrap_or_default();
    let message = cx.client.act(Action::Send { task: id, text, urgent }).await?.message;
    let delivery =
        |task: &TaskView| task.messages.iter().find(|it| Some(it.id) == message)?.delivery;
    let is_known = |task: &TaskView| {
        let in_plain_turn = task.mode.is_none() && task.runs.iter().any(|run| run.live);
        let waits_for_digest = !urgent && cx.client.own_task().is_some();
        delivery(task).is_some()
            || waits_for_digest
            || task.row.state != State::Running
            || in_plain_turn
    };
    let task = match tokio::time::timeout(RECEIPT_PATIENCE, cx.client.task_when(id, is_known)).await
    {
        Ok(task) => task?,
        Err(_) => cx.client.task(id).await?,
    };
    let (status, said) = match (delivery(&task), &task.row.reason) {
        (Some(delivery), _) => ("delivered", format!("Delivered, as a {delivery}.")),
        (None, _) if task.row.state.is_final() => {
            ("failed", format!("Not delivered: the task is {}.", task.row.state))
        }
        (None, Some(reason)) if task.runs.iter().all(|run| !run.live) => {
            ("queued", format!("Queued until the task goes on. {reason}"))
        }
        (None, _) => {
            ("queued", format!("Queued. `inspan show {id}` says when the agent has taken it."))
        }
    };
    let receipt =
        json!({"task": id, "message": message, "status": status, "delivery": delivery(&task)});
    cx.out.data(&receipt, |_| paint(PLAIN, said));
    Ok(if status == "failed" { Exit::Conflict } else { Exit::Success })
}
