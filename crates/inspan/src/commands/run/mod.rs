//! `run`: add a task, follow it, and put its asks to the person at the terminal.

mod asks;

use std::io::{IsTerminal, stdin};

use inspan_core::{Happening, Refusal, TaskId, text};
use inspan_protocol::api::LogItem;
use inspan_protocol::view::{AskView, TaskView};
use inspan_sys::At;
use rustix::termios::{QueueSelector, tcflush};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::add;
use super::log::Follower;
use super::wait::exit_of;
use crate::args::TaskArgs;
use crate::out::{self, BOLD, paint};
use crate::{Context, Exit, Outcome, render};

pub(super) async fn run(args: TaskArgs, cx: &Context) -> Outcome {
    if cx.client.own_task().is_some() {
        return Err(Refusal::conflict(
            "a child may need your slot or your branch, so you cannot follow it",
            "use `inspan add`, and end your turn; you are woken when it ends",
        ));
    }
    let id = add::submit("/v1/tasks", args, cx).await?.row.id;
    let mut interrupt = signal(SignalKind::interrupt()).at("handle Ctrl-C in", "inspan")?;
    if !cx.out.json {
        cx.out.write(&format!("{}\n", paint(BOLD, format!("Task {id}"))));
    }
    let task = tokio::select! {
        followed = follow(id, cx) => followed?,
        _ = interrupt.recv() => {
            out::note(&format!("\nDetached. Task {id} goes on: inspan log -f {id}, inspan inbox"));
            return Ok(Exit::Detached);
        }
    };
    cx.out.data(&task, render::task::outlook);
    Ok(exit_of(&[&task]))
}

/// Returns the task once it is finished, or needs a person and none is there.
async fn follow(id: TaskId, cx: &Context) -> Result<TaskView, Refusal> {
    let mut keyboard = (stdin().is_terminal() && !cx.out.json).then(keyboard);
    let mut log = Follower::new(id, true, cx);
    let mut shown: Option<AskView> = None;
    // What comes while a question is open waits for its answer.
    let mut held: Vec<LogItem> = Vec::new();
    loop {
        let typed = async { keyboard.as_mut()?.recv().await };
        let item = tokio::select! {
            item = log.next() => item?,
            line = typed, if shown.is_some() => {
                let Some((line, ask)) = line.zip(shown.as_ref()) else {
                    out::note("");
                    return cx.client.task(id).await;
                };
                if !asks::answer(ask, line.trim(), cx).await? {
                    asks::offer(ask);
                }
                continue;
            }
        };
        let Some(item) = item else {
            held.iter().for_each(|item| log.print(item));
            return cx.client.task(id).await;
        };
        let what = match &item {
            LogItem::Task(event) => Some(&event.what),
            _ => None,
        };
        let opens_ask = matches!(what, Some(Happening::AskOpened { .. }));
        let changes_asks = opens_ask
            || matches!(what, Some(Happening::State { .. } | Happening::AskClosed { .. }));
        if let Some(Happening::RunStarted { run, .. }) = what
            && cx.client.task(id).await?.runs.iter().any(|it| it.id == *run && it.terminal)
        {
            cx.out.remark(format!("The agent is in a terminal, which `inspan attach {id}` shows."));
        }
        let is_put = opens_ask && keyboard.is_some();
        if !cx.out.json && !is_put {
            held.push(item);
        }
        if shown.is_none() {
            held.drain(..).for_each(|item| log.print(&item));
        }
        if !changes_asks {
            continue;
        }

        let task = cx.client.task(id).await?;
        // The ask comes after all that led up to it.
        if !log.has_reached(&task) {
            continue;
        }
        if shown.take_if(|shown| !task.all_asks().any(|ask| ask.id == shown.id)).is_some() {
            held.drain(..).for_each(|item| log.print(&item));
        }
        if task.needs_you() && keyboard.is_none() {
            log.end_line();
            return Ok(task);
        }
        if let Some(ask) = task.all_asks().next().filter(|_| shown.is_none() && keyboard.is_some())
        {
            log.end_line();
            if ask.task != id {
                out::note(&paint(
                    BOLD,
                    format!("\nTask {}: {}", ask.task, text::subject(&ask.title)),
                ));
            }
            asks::put(ask, cx).await?;
            // What was typed before the question cannot be its answer.
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            keyboard.iter_mut().for_each(|lines| while lines.try_recv().is_ok() {});
            asks::offer(shown.insert(ask.clone()));
        }
    }
}

fn keyboard() -> mpsc::UnboundedReceiver<String> {
    let (sender, lines) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    lines
}
