//! Telling a person that a task needs them, or is done. Nothing waits for this.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use inspan_config::Notify;
use inspan_core::{AskId, Environment, Event, Happening, State, Task, TaskId, text};
use inspan_sys::files;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::state::Daemon;

const PATIENCE: Duration = Duration::from_secs(15);
const AT_ONCE: usize = 32;

#[derive(Clone, Serialize)]
struct Notice {
    task: TaskId,
    title: String,
    state: State,
    reason: String,
    ask: Option<AskId>,
    /// All of it, in a line.
    text: String,
}

/// Keeps its place in a file, so that what a dying daemon had yet to tell is told by the next.
pub(crate) async fn run(daemon: Arc<Daemon>, newest: u64) {
    let (path, mut worlds) = (daemon.home.last_notified(), daemon.world.clone());
    let kept = std::fs::read_to_string(&path).ok().and_then(|seq| seq.parse().ok());
    let (mut seq, slots) = (kept.unwrap_or(newest).min(newest), Arc::new(Semaphore::new(AT_ONCE)));
    let keep = |seq: u64| {
        std::fs::write(&path, seq.to_string())
            .unwrap_or_else(|it| tracing::warn!("{}: {it}", path.display()))
    };
    keep(seq);
    loop {
        worlds.mark_unchanged();
        let events = daemon.read(|store| store.events(seq, None)).unwrap_or_default();
        if events.is_empty() && worlds.changed().await.is_err() {
            return;
        }
        for event in events {
            seq = event.seq;
            let Some(notice) = daemon.notice(event) else { continue };
            let Ok(slot) = Arc::clone(&slots).acquire_owned().await else { return };
            let (config, daemon) = (daemon.config.in_force(), Arc::clone(&daemon));
            tokio::spawn(async move {
                tell(&config.notify, &daemon.environment, &notice).await;
                drop(slot);
            });
            keep(seq);
        }
    }
}

impl Daemon {
    fn notice(&self, event: Event) -> Option<Notice> {
        let task = || self.task(event.task).ok();
        let (task, state, reason, ask) = match event.what {
            Happening::AskOpened { ask, question, .. } => {
                // Whoever imports is told of these all at once.
                let task = task().filter(|it| !it.newcomer.is_untouched)?;
                (task, State::NeedsYou, question, Some(ask))
            }
            Happening::State { state: State::Done, .. } => {
                let task = task()?;
                let reason = ending(&task);
                (task, State::Done, reason, None)
            }
            _ => return None,
        };
        let (title, reason) =
            (text::subject(&task.order.title), text::head(&text::one_line(&reason), 1_000));
        let text = format!(
            "Task {} ({title}) {}: {reason}",
            task.id,
            if ask.is_some() { "needs you" } else { "is done" }
        );
        Some(Notice { task: task.id, title, state, reason, ask, text })
    }
}

fn ending(task: &Task) -> String {
    if task.has_landed() {
        format!("It landed on {}.", task.bases())
    } else {
        "Nothing was landed.".to_owned()
    }
}

async fn tell(notify: &Notify, environment: &Environment, notice: &Notice) {
    let json = serde_json::to_string(notice).unwrap_or_default();
    let desktop = desktop(environment, &notice.text).filter(|_| notify.desktop).unwrap_or_default();
    let outcomes = tokio::join!(
        command(&desktop, environment, notice, ""),
        command(&notify.command, environment, notice, &json),
        post(notify.webhook.as_deref(), environment, "application/json", json.clone()),
        post(notify.ntfy.as_deref(), environment, "text/plain; charset=utf-8", notice.text.clone()),
    );
    for (name, outcome) in
        ["desktop", "command", "webhook", "ntfy"].into_iter().zip(<[_; 4]>::from(outcomes))
    {
        outcome.unwrap_or_else(
            |error| tracing::warn!(task = %notice.task, "the {name} notifier failed: {error}"),
        );
    }
}

fn desktop(environment: &Environment, text: &str) -> Option<Vec<String>> {
    // Notification servers read markup.
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('\\', "\\\\");
    let script =
        "on run argv\ndisplay notification (item 1 of argv) with title \"inspan\"\nend run";
    let ways = [["notify-send", "--", "inspan", &escaped], ["osascript", "-e", script, text]];
    let found = ways
        .into_iter()
        .find(|argv| files::find_program(argv[0], environment.get("PATH")).is_some());
    found.map(|argv| argv.map(str::to_owned).into())
}

async fn command(
    argv: &[String],
    environment: &Environment,
    notice: &Notice,
    input: &str,
) -> std::io::Result<()> {
    let Some((program, args)) = argv.split_first() else { return Ok(()) };
    let mut command = tokio::process::Command::new(program);
    command
        .args(args)
        .env_clear()
        .envs(environment.iter())
        .env("INSPAN_TASK", notice.task.to_string());
    command.env("INSPAN_STATE", notice.state.as_str()).env("INSPAN_TEXT", &notice.text);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true).spawn()?;
    if let Some(mut stdin) = child.stdin.take() {
        // It need not read this.
        let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
    }
    let status = tokio::time::timeout(PATIENCE, child.wait()).await??;
    status.success().then_some(()).ok_or_else(|| std::io::Error::other(status.to_string()))
}

async fn post(
    url: Option<&str>,
    environment: &Environment,
    content_type: &str,
    body: String,
) -> std::io::Result<()> {
    let Some(url) = url else { return Ok(()) };
    let send = async {
        let request = inspan_http::Network::new(environment).client(PATIENCE)?.post(url);
        request.header("content-type", content_type).body(body).send().await?.error_for_status()
    };
    send.await.map_err(|error| std::io::Error::other(inspan_http::cause(&error)))?;
    Ok(())
}
