//! `run`: adds a task, follows its log, and prompts for its asks in the terminal.

mod answer_asks;

use std::io::{IsTerminal, stdin};

use inspan_core::event::EventKind;
use inspan_core::{TaskId, UserError, text};
use inspan_protocol::api::LogItem;
use inspan_protocol::view::{AskView, TaskView};

use crate::signals::Signals;
use rustix::termios::{QueueSelector, tcflush};
use tokio::signal::unix::SignalKind;
use tokio::sync::mpsc;

use super::add;
use super::log::LogFollower;
use super::wait::exit_of;
use crate::args::TaskArgs;
use crate::printer::{self, BOLD, paint};
use crate::{Context, Exit, ExitResult, render};

pub(super) async fn run(args: TaskArgs, cx: &Context) -> ExitResult {
    if cx.client.own_task().is_some() {
        return Err(UserError::conflict(
            "a child may need your slot or your branch, so you cannot follow it",
            "use `inspan add`, and end your turn; you are woken when it ends",
        ));
    }
    let id = add::submit("/v1/tasks", args, cx).await?.row.id;
    let mut interrupt = Signals::watch([SignalKind::interrupt()])?;
    cx.out.line(&paint(BOLD, format!("Task {id}")));
    let task = tokio::select! {
        followed = follow(id, cx) => followed?,
        _ = interrupt.recv() => {
            printer::note(&format!("\nDetached. Task {id} goes on: inspan log -f {id}, inspan inbox"));
            return Ok(Exit::Detached);
        }
    };
    cx.out.data(&task, |task| {
        let evidence = task.asks.iter().flat_map(AskView::evidence_lines);
        let evidence = evidence.map(|line| render::ask::evidence_line(&line) + "\n");
        evidence.collect::<String>() + &render::task_list::status_report(task)
    });
    Ok(exit_of(&[&task]))
}

/// Returns the task once it has finished, or once it needs an answer and there is no terminal.
async fn follow(id: TaskId, cx: &Context) -> Result<TaskView, UserError> {
    let mut keyboard = (stdin().is_terminal() && !cx.out.json).then(keyboard);
    let mut log = LogFollower::new(id, true, cx);
    let mut shown: Option<AskView> = None;
    // Log items that arrive while a prompt is open are held until it is answered.
    let mut held: Vec<LogItem> = Vec::new();
    loop {
        let typed = async { keyboard.as_mut()?.recv().await };
        let item = tokio::select! {
            item = log.next() => item?,
            line = typed, if shown.is_some() => {
                let Some((line, ask)) = line.zip(shown.as_ref()) else {
                    printer::note("");
                    return cx.client.task(id).await;
                };
                if !answer_asks::answer(ask, line.trim(), cx).await? {
                    answer_asks::prompt(ask);
                }
                continue;
            }
        };
        let Some(item) = item else {
            held.iter().for_each(|item| log.print(item));
            return cx.client.task(id).await;
        };
        let what = match &item {
            LogItem::Task(event) => Some(&event.kind),
            _ => None,
        };
        let opens_ask = matches!(what, Some(EventKind::AskOpened { .. }));
        let changes_asks = opens_ask
            || matches!(what, Some(EventKind::State { .. } | EventKind::AskClosed { .. }));
        if let Some(EventKind::RunStarted { run, .. }) = what
            && cx
                .client
                .task(id)
                .await?
                .runs
                .iter()
                .any(|stored| stored.id == *run && stored.terminal)
        {
            cx.out.info(format!("The agent is in a terminal, which `inspan attach {id}` shows."));
        }
        let will_prompt = opens_ask && keyboard.is_some();
        if !cx.out.json && !will_prompt {
            held.push(item);
        }
        if shown.is_none() {
            held.drain(..).for_each(|item| log.print(&item));
        }
        if !changes_asks {
            continue;
        }

        let task = cx.client.task(id).await?;
        // Print everything that led up to the ask before prompting for it.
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
        if shown.is_none()
            && let Some(typed_lines) = &mut keyboard
            && let Some(ask) = task.all_asks().next()
        {
            log.end_line();
            if ask.task != id {
                let heading = format!("\nTask {}: {}", ask.task, text::subject(&ask.title));
                printer::note(&paint(BOLD, heading));
            }
            answer_asks::print(ask, cx).await?;
            // What was typed before the question cannot be its answer.
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            while typed_lines.try_recv().is_ok() {}
            answer_asks::prompt(shown.insert(ask.clone()));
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
