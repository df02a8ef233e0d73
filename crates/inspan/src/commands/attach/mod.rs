//! `attach`, `takeover` and `chat`.

mod connect_terminal;
mod keyboard;

use std::io::{IsTerminal, stdin};
use std::time::Duration;

use inspan_core::run::RunEvent;
use inspan_core::task::State;
use inspan_core::{TaskId, UserError};
use inspan_host::repaint_and_detach;
use inspan_protocol::api::{Action, LogItem};
use inspan_protocol::host::ViewerRole;
use inspan_protocol::view::{RunView, TaskView};

use self::connect_terminal::AttachEnd;
use self::keyboard::Keyboard;
use super::add;
use super::log::LogFollower;
use crate::args::TaskArgs;
use crate::printer::{self, DIM, paint};
use crate::signals::Signals;
use crate::{Context, Exit, ExitResult, render};

/// Lines that arrive within this time of each other are a paste, and are sent as one message.
const PASTE_GAP: Duration = Duration::from_millis(20);

pub(super) async fn attach(id: TaskId, observe: bool, cx: &Context) -> ExitResult {
    let role = if observe { ViewerRole::Observer } else { ViewerRole::Controller };
    let mut signals = Signals::fatal()?;
    let mut log = LogFollower::new(id, true, cx);
    let mut keyboard = Keyboard::new();
    let mut line = Vec::new();
    let has_screen = printer::is_interactive() && !cx.out.json;
    let mut may_be_terminal = true;
    let mut has_shown_help = false;
    loop {
        if std::mem::take(&mut may_be_terminal)
            && let Some(run) = terminal_run(&cx.client.task(id).await?)
            && has_screen
        {
            cx.out.info(format!("{} detaches.", repaint_and_detach::DETACH_KEY_NAME));
            let attached =
                connect_terminal::attach(run, role, &mut keyboard, &mut signals, &cx.client);
            if attached.await? == AttachEnd::Detached {
                return detached(id, cx);
            }
        }
        if !std::mem::replace(&mut has_shown_help, true) {
            cx.out.info(if observe {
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
                    // The log reports the start before the daemon has stored the run.
                    cx.client.wait_for_task(id, |task| task.runs.iter().any(|stored| stored.id == run)).await?;
                    may_be_terminal = true;
                }
            }
            keys = keyboard.next() => {
                let is_terminal = stdin().is_terminal();
                let keys = match keys {
                    Some(keys) if is_terminal || !observe => keys,
                    None if is_terminal => return detached(id, cx),
                    _ => {
                        keyboard.is_ignored = true;
                        continue;
                    }
                };
                line.extend(keys);
                while let Ok(Some(more)) = tokio::time::timeout(PASTE_GAP, keyboard.next()).await {
                    line.extend(more);
                }
                if line.ends_with(b"\n") {
                    send_message(id, String::from_utf8_lossy(&line).trim(), observe, cx).await;
                    line.clear();
                }
            }
            () = signals.recv() => return detached(id, cx),
        }
    }
}

async fn send_message(id: TaskId, text: &str, observe: bool, cx: &Context) {
    if observe {
        printer::note(&paint(DIM, "Not sent: you are only observing."));
    } else if !text.is_empty()
        && let Err(user_error) =
            cx.client.act(Action::Send { task: id, text: text.to_owned(), urgent: false }).await
    {
        cx.out.error(&user_error);
    }
}

fn detached(id: TaskId, cx: &Context) -> ExitResult {
    cx.out.info(format!("\nDetached. Task {id} goes on; `inspan attach {id}` comes back to it."));
    Ok(Exit::Success)
}

pub(super) async fn takeover(id: TaskId, cx: &Context) -> ExitResult {
    require_terminal("takeover")?;
    cx.client.act(Action::Takeover { task: id }).await?;
    take_conversation(id, cx).await
}

pub(super) async fn chat(args: TaskArgs, cx: &Context) -> ExitResult {
    require_terminal("chat")?;
    take_conversation(add::submit("/v1/chats", args, cx).await?.row.id, cx).await
}

fn require_terminal(command: &str) -> Result<(), UserError> {
    if printer::is_interactive() {
        return Ok(());
    }
    Err(UserError::bad_input(
        format!("`{command}` needs a terminal"),
        "run it in one, or use `inspan send`",
    ))
}

/// Attaches to the agent's own interface, until the user exits the agent or detaches.
async fn take_conversation(id: TaskId, cx: &Context) -> ExitResult {
    cx.out.info(format!(
        "Leave the agent to let task {id} go on. {} only detaches.",
        repaint_and_detach::DETACH_KEY_NAME
    ));
    let is_ready =
        |task: &TaskView| task.row.state == State::Paused && terminal_run(task).is_some();
    let is_stuck = |task: &TaskView| !task.is_taken_over || task.row.state == State::NeedsYou;
    let mut task = cx.client.wait_for_task(id, |task| is_ready(task) || is_stuck(task)).await?;
    if is_ready(&task)
        && let Some(run) = terminal_run(&task).cloned()
    {
        let mut keyboard = Keyboard::new();
        let mut signals = Signals::fatal()?;
        let attached = connect_terminal::attach(
            &run,
            ViewerRole::Controller,
            &mut keyboard,
            &mut signals,
            &cx.client,
        );
        if attached.await? == AttachEnd::Detached {
            return detached(id, cx);
        }
        let has_ended = |stored: &RunView| stored.id == run.id && !stored.live;
        task = cx.client.wait_for_task(id, |task| task.runs.iter().any(has_ended)).await?;
    }
    cx.out.data(&task, render::task_list::status_report);
    Ok(match task.row.state {
        State::NeedsYou if task.is_taken_over => Exit::NeedsYou,
        State::Paused => Exit::Failure,
        _ => Exit::Success,
    })
}

fn terminal_run(task: &TaskView) -> Option<&RunView> {
    task.runs.last().filter(|run| run.live && run.terminal)
}
