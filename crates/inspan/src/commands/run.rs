//! `run`: add a task, follow it, and put its asks to the person at the terminal.

use std::io::{IsTerminal, stdin};

use inspan_core::{AskKind, Choice, Happening, Refusal, RefusalKind, TaskId, text};
use inspan_protocol::api::{Action, Diff, LogItem};
use inspan_protocol::view::{AskView, TaskView};
use inspan_sys::At;
use rustix::termios::{QueueSelector, tcflush};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::add;
use super::log::Follower;
use super::wait::exit_of;
use crate::args::TaskArgs;
use crate::out::{self, BOLD, DIM, paint};
use crate::{Context, Exit, Outcome, render};

/// A longer diff is shown on request.
const DIFF_LINES: usize = 400;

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
    let (mut shown, mut held): (Option<AskView>, Vec<LogItem>) = (None, Vec::new());
    loop {
        let typed = async { keyboard.as_mut()?.recv().await };
        let look = tokio::select! {
                    item = log.next() => match item? {
                        None => {
         held.iter().for_each(|item| log.print(item));
         return cx.client.task(id).await;
        }
                        Some(item) => {
                            let what = match &item {
                                LogItem::Task(event) => Some(&event.what),
                                _ => None,
                            };
                            let is_put = keyboard.is_some() && matches!(what, Some(Happening::AskOpened { .. }));
                            // What comes while a question is open waits for its answer.
                            if !cx.out.json && !is_put {
                                held.push(item.clone());
                            }
                            if shown.is_none() {
                                held.drain(..).for_each(|item| log.print(&item));
                            }
                            matches!(what, Some(Happening::State { .. } | Happening::AskOpened { .. } | Happening::AskClosed { .. }))
                        }
                    },
                    line = typed, if shown.is_some() => {
                        let Some((line, ask)) = line.zip(shown.as_ref()) else {
                            out::note("");
                            return cx.client.task(id).await;
                        };
                        if !answer(ask, line.trim(), cx).await? {
                            offer(ask);
                        }
                        false
                    }
                };
        if !look {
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
            put(ask, cx).await?;
            // What was typed before the question cannot be its answer.
            let _ = tcflush(stdin(), QueueSelector::IFlush);
            keyboard.iter_mut().for_each(|lines| while lines.try_recv().is_ok() {});
            offer(shown.insert(ask.clone()));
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

async fn diff(task: TaskId, cx: &Context) -> Result<Diff, Refusal> {
    cx.client.get(&format!("/v1/tasks/{task}/diff")).await
}

async fn put(ask: &AskView, cx: &Context) -> Result<(), Refusal> {
    let mut ask = ask.clone();
    if ask.kind == AskKind::Approval {
        cx.out.write(&format!(
            "\n{}\n",
            render::diff::for_approval(&diff(ask.task, cx).await?, DIFF_LINES)
        ));
        // The agent's last words have just been printed.
        ask.detail = None;
    }
    ask.choices.clear();
    out::note(&format!("\n{}", render::ask::question(&ask, usize::MAX)));
    Ok(())
}

fn offer(ask: &AskView) {
    let numbered =
        ask.choices.iter().enumerate().map(|(index, choice)| format!("[{}] {choice}", index + 1));
    let more = match ask.kind {
        AskKind::Question => "or your own words",
        AskKind::Trust => "",
        AskKind::Approval => "(reject takes a note)",
        _ => "(a note may follow)",
    };
    out::prompt(&format!(
        "{} {} > ",
        paint(BOLD, numbered.collect::<Vec<_>>().join("  ")),
        paint(DIM, more)
    ));
}

/// Whether the ask is done with.
async fn answer(ask: &AskView, line: &str, cx: &Context) -> Result<bool, Refusal> {
    if ask.kind == AskKind::Approval && line == "diff" {
        cx.out.write(&format!("{}\n", render::diff::patch(&diff(ask.task, cx).await?.diff)));
        return Ok(false);
    }
    let Some((choice, note)) = understand(ask, line) else {
        out::note("Type a choice's number or word.");
        return Ok(false);
    };
    if choice == Choice::Approve.as_str() && note.is_some() {
        out::note(
            "Nothing was approved: no agent would see that note. To ask for a change, reject.",
        );
        return Ok(false);
    }
    if ask.kind == AskKind::Approval && choice == Choice::Reject.as_str() && note.is_none() {
        out::note("Say what should change, as in: reject use a shorter name");
        return Ok(false);
    }
    match cx.client.act(Action::Answer { ask: ask.id, choice, note }).await {
        Err(refusal) if matches!(refusal.kind, RefusalKind::BadInput | RefusalKind::Conflict) => {
            cx.out.refusal(&refusal);
            Ok(refusal.kind == RefusalKind::Conflict)
        }
        answered => answered.map(|_| true),
    }
}

/// The choice and note that a typed line stands for. A choice is given by its number or the start
/// of its word, or as yes or no.
fn understand(ask: &AskView, line: &str) -> Option<(String, Option<String>)> {
    let numbered = |word: &str| ask.choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
    if ask.kind == AskKind::Question {
        let is_literal = ask.choices.iter().any(|choice| choice == line);
        let several: Option<Vec<&str>> =
            line.split(',').map(|it| Some(numbered(it.trim())?.as_str())).collect();
        let choice =
            several.filter(|_| !is_literal).map_or(line.to_owned(), |choices| choices.join(", "));
        return (!choice.is_empty()).then_some((choice, None));
    }
    let (word, note) = line.split_once(' ').unwrap_or((line, ""));
    let word = word.trim_end_matches([',', ':']).to_lowercase();
    let is_no = |choice: &&String| {
        [Choice::Deny.as_str(), Choice::Reject.as_str()].contains(&choice.as_str())
    };
    let choice = match word.as_str() {
        "" => None,
        "y" | "yes" => ask.choices.first(),
        "n" | "no" => ask.choices.iter().find(is_no),
        // Only a whole word takes a note, so that a sentence such as "a bit long" approves nothing.
        start => {
            numbered(start).or(ask.choices.iter().find(|choice| *choice == start)).or_else(|| {
                let mut matching = ask.choices.iter().filter(|choice| choice.starts_with(start));
                matching.next().filter(|_| matching.next().is_none() && note.is_empty())
            })
        }
    };
    Some((choice?.clone(), Some(note.trim().to_owned()).filter(|note| !note.is_empty())))
}
