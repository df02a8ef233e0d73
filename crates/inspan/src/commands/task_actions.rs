//! `send`, `reject`, and the commands that send a single action, such as `pause`.

use std::path::PathBuf;
use std::time::Duration;

use inspan_core::task::State;
use inspan_core::{TaskId, UserError, text};
use inspan_protocol::api::{Action, Comment};
use inspan_protocol::view::TaskView;
use serde_json::json;

use super::read_prompt::text_of;
use crate::printer::{self, PLAIN, paint};
use crate::{Context, Exit, ExitResult, render};

/// How long `send` waits for delivery. An agent reads messages between tool calls, which may be
/// minutes apart.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(1);

/// How long `pause` waits for a run to stop and its worktrees to be restored.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) async fn act(action: Action, cx: &Context) -> ExitResult {
    let pauses = matches!(action, Action::Pause { .. } | Action::PauseAll);
    if let Action::Cancel { tasks } = &action {
        for id in tasks {
            let count = cx.client.task(*id).await?.row.open_children;
            if count > 0 {
                cx.out.info(format!(
                    "Cancelling task {id} also cancels the {} under it.",
                    text::count(count, "unfinished task")
                ));
            }
        }
    }
    let tasks = cx.client.act(action).await?.tasks;
    // The user may be about to edit a paused task's files, so wait until that is safe.
    for id in
        tasks.iter().filter(|task| pauses && task.edits_would_be_reset).map(|task| task.row.id)
    {
        let restored = cx.client.wait_for_task(id, |task| {
            !task.edits_would_be_reset || task.row.state != State::Paused
        });
        if tokio::time::timeout(PAUSE_TIMEOUT, restored).await.is_err() {
            printer::warn(format!(
                "the worktree of task {id} is still in use; any edits there now will be set aside"
            ));
        }
    }
    if tasks.is_empty() {
        cx.out.info("No task was affected.");
    }
    cx.out.data(&tasks[..], render::task_list::status_lines);
    Ok(Exit::Success)
}

/// Returns once the files have been put back.
pub(super) async fn rewind(
    id: TaskId,
    turn: Option<u32>,
    note: Option<String>,
    cx: &Context,
) -> ExitResult {
    let earlier = cx.client.task(id).await?.set_aside;
    cx.client.act(Action::Rewind { task: id, turn, note }).await?;
    let is_reset = |task: &TaskView| !task.edits_would_be_reset || task.row.state != State::Running;
    let task = cx.client.wait_for_task(id, is_reset).await?;
    for saved in task.set_aside.iter().filter(|saved| !earlier.contains(saved)) {
        cx.out.info(format!("What was not committed is saved as {saved}."));
    }
    if let Some(from) = task.rewound_from {
        cx.out.info(format!(
            "`inspan rewind {id} --turn {from}` goes back to the commits that it had."
        ));
    }
    cx.out.data(&[task][..], render::task_list::status_lines);
    Ok(Exit::Success)
}

/// With `at`, the note is a comment on that file, line or range.
pub(super) fn rejection(
    task: TaskId,
    note: String,
    at: Option<String>,
    removed: bool,
    commit: Option<String>,
) -> Result<Action, UserError> {
    let Some(at) = at else {
        return Ok(Action::Reject { task, note, comments: Vec::new(), commit });
    };
    let lines = at
        .rsplit_once(':')
        .filter(|(_, lines)| lines.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-'));
    let number = |text: &str| {
        text.parse().map_err(|_| {
            UserError::bad_input(
                format!("`{}` is not a line of a file", text::subject(&at)),
                "give --at FILE, FILE:LINE or FILE:FIRST-LAST, as in src/main.rs:12",
            )
        })
    };
    let (file, line, end_line) = match lines
        .map(|(file, lines)| (file, lines, lines.split_once('-')))
    {
        Some((file, _, Some((first, last)))) => (file, Some(number(first)?), Some(number(last)?)),
        Some((file, line, None)) => (file, Some(number(line)?), None),
        None => (at.as_str(), None, None),
    };
    let comments = vec![Comment { file: file.to_owned(), line, end_line, removed, text: note }];
    Ok(Action::Reject { task, note: String::new(), comments, commit })
}

/// Reports "delivered" only once the agent has received the message.
pub(super) async fn send(
    id: TaskId,
    text: Option<String>,
    file: Option<PathBuf>,
    urgent: bool,
    cx: &Context,
) -> ExitResult {
    let text = text_of("message", text, file)?.unwrap_or_default();
    let message = cx.client.act(Action::Send { task: id, text, urgent }).await?.message;
    let delivery = |task: &TaskView| {
        task.messages.iter().find(|receipt| Some(receipt.id) == message)?.delivery
    };
    let is_known = |task: &TaskView| {
        let in_plain_turn = task.mode.is_none() && task.runs.iter().any(|run| run.live);
        let waits_for_digest = !urgent && cx.client.own_task().is_some();
        delivery(task).is_some()
            || waits_for_digest
            || task.row.state != State::Running
            || in_plain_turn
    };
    let task =
        match tokio::time::timeout(DELIVERY_TIMEOUT, cx.client.wait_for_task(id, is_known)).await {
            Ok(task) => task?,
            Err(_) => cx.client.task(id).await?,
        };
    let (status, description) = match (delivery(&task), &task.row.reason) {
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
    cx.out.data(&receipt, |_| paint(PLAIN, description));
    Ok(if status == "failed" { Exit::Conflict } else { Exit::Success })
}
