//! Notifying a person that a task needs them, or is done. Nothing waits for this.

use std::io;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use inspan_config::Notify;
use inspan_core::{AskId, Dormancy, Environment, Event, EventKind, State, TaskId, text};
use inspan_sys::files;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::cursor::CursorFile;
use crate::live_config::LiveConfig;
use crate::logging::LogError;
use crate::state::StateReader;

const TIMEOUT: Duration = Duration::from_secs(15);
const CONCURRENT_NOTICES: usize = 32;

pub(crate) struct Notifier {
    pub(crate) state: StateReader,
    pub(crate) config: LiveConfig,
    pub(crate) environment: Arc<Environment>,
    pub(crate) cursor: CursorFile,
}

#[derive(Serialize)]
struct Notice {
    task: TaskId,
    title: String,
    state: State,
    reason: String,
    ask: Option<AskId>,
    /// The whole notice, in one line.
    text: String,
}

impl Notifier {
    /// `newest` is the last event that was stored before this daemon started.
    pub(crate) async fn run(self, newest: u64) {
        let mut worlds = self.state.subscribe();
        let mut seq = self.cursor.load().await.unwrap_or(newest).min(newest);
        self.cursor.save(seq).await;
        let slots = Arc::new(Semaphore::new(CONCURRENT_NOTICES));
        loop {
            let mut events = Vec::new();
            if worlds.borrow_and_update().counters.event > seq {
                let read = self.state.read_async(move |store| store.events(seq, None)).await;
                events = read.or_log("read the events to notify of").unwrap_or_default();
            }
            if events.is_empty() && worlds.changed().await.is_err() {
                return;
            }
            for event in events {
                seq = event.seq;
                let Some(notice) = self.notice(event).await else { continue };
                let Ok(slot) = Arc::clone(&slots).acquire_owned().await else { return };
                let config = self.config.cached();
                let environment = Arc::clone(&self.environment);
                tokio::spawn(async move {
                    send(&config.notify, &environment, &notice).await;
                    drop(slot);
                });
                self.cursor.save(seq).await;
            }
        }
    }

    async fn notice(&self, event: Event) -> Option<Notice> {
        let question = match event.kind {
            EventKind::AskOpened { ask, question, .. } => Some((ask, question)),
            EventKind::State { state: State::Done, .. } => None,
            _ => return None,
        };
        let task = self.state.task_async(event.task).await.or_log("read a task to notify of")?;
        let (state, reason, ask) = match question {
            // The import's report has already listed these.
            Some(_) if task.dormancy == Dormancy::Untouched => return None,
            Some((ask, question)) => (State::NeedsYou, question, Some(ask)),
            None if task.has_landed() => {
                (State::Done, format!("It landed on {}.", task.bases()), None)
            }
            None => (State::Done, "Nothing was landed.".to_owned(), None),
        };
        let title = text::subject(&task.spec.title);
        let reason = text::head(&text::one_line(&reason), 1_000);
        let what = if ask.is_some() { "needs you" } else { "is done" };
        let text = format!("Task {} ({title}) {what}: {reason}", task.id);
        Some(Notice { task: task.id, title, state, reason, ask, text })
    }
}

async fn send(notify: &Notify, environment: &Arc<Environment>, notice: &Notice) {
    let json = serde_json::to_string(notice).unwrap_or_default();
    let results = tokio::join!(
        async {
            let argv =
                if notify.desktop { desktop_command(environment, &notice.text) } else { None };
            run_command(&argv.unwrap_or_default(), environment, notice, "").await
        },
        run_command(&notify.command, environment, notice, &json),
        post(notify.webhook.as_deref(), environment, "application/json", json.clone()),
        post(notify.ntfy.as_deref(), environment, "text/plain; charset=utf-8", notice.text.clone()),
    );
    let names = ["desktop", "command", "webhook", "ntfy"];
    for (name, result) in names.into_iter().zip(<[_; 4]>::from(results)) {
        if let Err(error) = result {
            tracing::warn!(task = %notice.task, "the {name} notifier failed: {error}");
        }
    }
}

fn desktop_command(environment: &Environment, text: &str) -> Option<Vec<String>> {
    // Notification servers interpret markup.
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('\\', "\\\\");
    let script =
        "on run argv\ndisplay notification (item 1 of argv) with title \"inspan\"\nend run";
    let commands = [["notify-send", "--", "inspan", &escaped], ["osascript", "-e", script, text]];
    let found = commands
        .into_iter()
        .find(|argv| files::find_program(argv[0], environment.get("PATH")).is_some());
    found.map(|argv| argv.map(str::to_owned).into())
}

async fn run_command(
    argv: &[String],
    environment: &Environment,
    notice: &Notice,
    input: &str,
) -> io::Result<()> {
    let Some((program, args)) = argv.split_first() else { return Ok(()) };
    let mut command = tokio::process::Command::new(program);
    command
        .args(args)
        .env_clear()
        .envs(environment.iter())
        .env("INSPAN_TASK", notice.task.to_string())
        .env("INSPAN_STATE", notice.state.as_str())
        .env("INSPAN_TEXT", &notice.text)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .kill_on_drop(true);
    let mut child = spawn_blocking(move || command.spawn()).await??;
    if let Some(mut stdin) = child.stdin.take() {
        // The command does not have to read its input.
        let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
    }
    let status = tokio::time::timeout(TIMEOUT, child.wait()).await??;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}

async fn post(
    url: Option<&str>,
    environment: &Arc<Environment>,
    content_type: &str,
    body: String,
) -> io::Result<()> {
    let Some(url) = url else { return Ok(()) };
    let environment = Arc::clone(environment);
    // Making a client reads the CA store.
    let client =
        spawn_blocking(move || inspan_http::Network::new(&environment).client(TIMEOUT)).await?;
    let send = async {
        let request = client?.post(url).header("content-type", content_type).body(body);
        request.send().await?.error_for_status()
    };
    send.await.map_err(|error| io::Error::other(inspan_http::cause(&error)))?;
    Ok(())
}
