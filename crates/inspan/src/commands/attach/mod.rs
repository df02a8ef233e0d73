//! `attach`, `takeover` and `chat`.

mod ending;
mod keyboard;
mod terminal;

use std::io::{IsTerminal, stdin, stdout};
use std::time::Duration;

use inspan_core::{Refusal, RunEvent, State, TaskId};
use inspan_host::console;
use inspan_protocol::api::{Action, LogItem};
use inspan_protocol::host::Role;
use inspan_protocol::view::{RunView, TaskView};

use self::ending::Ending;
use self::keyboard::Keyboard;
use self::terminal::Leaving;
use super::add;
use super::log::Follower;
use crate::args::TaskArgs;
use crate::out::{self, DIM, paint};
use crate::{Context, Exit, Outcome, render};

/// The lines of a paste come closer together than this, and are one message.
const PASTE_GAP: Duration = Duration::from_millis(20);

pub(super) async fn attach(id: TaskId, observe: bool, cx: &Context) -> Outcome {
    let role = if observe { Role::Observer } else { Role::Controller };
    let mut ending = Ending::watch()?;
    let (mut log, mut keyboard, mut line) =
        (Follower::new(id, true, cx), Keyboard::new(), Vec::new());
    let has_screen = stdin().is_terminal() && stdout().is_terminal() && !cx.out.json;
    let mut may_be_terminal = true;
    let mut is_explained = false;
    loop {
        if std::mem::take(&mut may_be_terminal)
            && let Some(run) = terminal_run(&cx.client.task(id).await?).filter(|_| has_screen)
        {
            cx.out.remark(format!("{} detaches.", console::DETACH_KEY_NAME));
            let leaving = terminal::attach(run, role, &mut keyboard, &mut ending, &cx.client);
            if leaving.await? == Leaving::Detached {
                return detached(id, cx);
            }
        }
        if !std::mem::replace(&mut is_explained, true) {
            cx.out.remark(if observe {
                "Ctrl-C detaches."
            } else {
                "A line that you type goes to the agent. Ctrl-C detaches."
            });
        }
        tokio::select! {
            item = log.next() => {
                let Some(item) = item? else { return Ok(Exit::Success) };
                log.print(&item);
                if let LogItem::Run { run, entry } = item
                    && matches!(entry.event, RunEvent::Started { .. })
                {
                    // The host says so before the daemon has stored it.
                    cx.client.task_when(id, |task| task.runs.iter().any(|it| it.id == run)).await?;
                    may_be_terminal = true;
                }
            }
            keys = keyboard.next() => {
                let Some(keys) = keys.filter(|_| !observe || stdin().is_terminal()) else {
                    if stdin().is_terminal() {
                        return detached(id, cx);
                    }
                    keyboard.is_ignored = true;
                    continue;
                };
                line.extend(keys);
                while let Ok(Some(more)) = tokio::time::timeout(PASTE_GAP, keyboard.next()).await {
                    line.extend(more);
                }
                if line.ends_with(b"\n") {
                    say(id, String::from_utf8_lossy(&line).trim(), observe, cx).await;
                    line.clear();
                }
            }
            () = ending.comes() => return detached(id, cx),
        }
    }
}

async fn say(id: TaskId, text: &str, observe: bool, cx: &Context) {
    if observe {
        out::note(&paint(DIM, "Not sent: you are only observing."));
    } else if !text.is_empty()
        && let Err(refusal) =
            cx.client.act(Action::Send { task: id, text: text.to_owned(), urgent: false }).await
    {
        cx.out.refusal(&refusal);
    }
}

fn detached(id: TaskId, cx: &Context) -> Outcome {
    cx.out.remark(format!("\nDetached. Task {id} goes on; `inspan attach {id}` comes back to it."));
    Ok(Exit::Success)
}

pub(super) async fn takeover(id: TaskId, cx: &Context) -> Outcome {
    need_terminal("takeover")?;
    cx.client.act(Action::Takeover { task: id }).await?;
    converse(id, cx).await
}

pub(super) async fn chat(args: TaskArgs, cx: &Context) -> Outcome {
    need_terminal("chat")?;
    converse(add::submit("/v1/chats", args, cx).await?.row.id, cx).await
}

fn need_terminal(command: &str) -> Result<(), Refusal> {
    (stdin().is_terminal() && stdout().is_terminal()).then_some(()).ok_or_else(|| {
        Refusal::bad_input(
            format!("`{command}` needs a terminal"),
            "run it at one; `inspan send` needs none",
        )
    })
}

/// Gives the person the task's conversation, until they leave the agent or detach.
async fn converse(id: TaskId, cx: &Context) -> Outcome {
    cx.out.remark(format!(
        "Leave the agent to let task {id} go on. {} only detaches.",
        console::DETACH_KEY_NAME
    ));
    let is_theirs =
        |task: &TaskView| task.row.state == State::Paused && terminal_run(task).is_some();
    let is_stuck = |task: &TaskView| !task.in_hand || task.row.state == State::NeedsYou;
    let mut task = cx.client.task_when(id, |task| is_theirs(task) || is_stuck(task)).await?;
    if let Some(run) = terminal_run(&task).filter(|_| is_theirs(&task)).cloned() {
        let (mut keyboard, mut ending) = (Keyboard::new(), Ending::watch()?);
        let leaving =
            terminal::attach(&run, Role::Controller, &mut keyboard, &mut ending, &cx.client);
        if leaving.await? == Leaving::Detached {
            return detached(id, cx);
        }
        task = cx
            .client
            .task_when(id, |task| task.runs.iter().any(|it| it.id == run.id && !it.live))
            .await?;
    }
    cx.out.data(&task, render::task::outlook);
    Ok(match task.row.state {
        State::NeedsYou if task.in_hand => Exit::NeedsYou,
        State::Paused => Exit::Failure,
        _ => Exit::Success,
    })
}

fn terminal_run(task: &TaskView) -> Option<&RunView> {
    task.runs.last().filter(|run| run.live && run.terminal)
}
