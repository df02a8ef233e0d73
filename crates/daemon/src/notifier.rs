//! Notifying a person that a task needs them, or is done. Nothing waits for this.
//!
//! Each notice is a file in the outbox, for each channel, until that channel has taken it.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use inspan_config::Notify;
use inspan_core::{AskId, Dormancy, Environment, Event, EventKind, State, TaskId, text};
use inspan_sys::{At, files};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::cursor::CursorFile;
use crate::live_config::LiveConfig;
use crate::logging::LogError;
use crate::state::StateReader;
use crate::threads::{Offload, blocking};

const TIMEOUT: Duration = Duration::from_secs(15);
const CONCURRENT_NOTICES: usize = 128;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(5 * 60);
const RETRIED_FOR: Duration = Duration::from_secs(7 * 86_400);
/// The exit status with which a command asks to be run again: `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;

pub(crate) struct Notifier {
    pub(crate) state: StateReader,
    pub(crate) config: LiveConfig,
    pub(crate) environment: Arc<Environment>,
    pub(crate) cursor: CursorFile,
    pub(crate) outbox: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
struct Notice {
    task: TaskId,
    title: String,
    state: State,
    reason: String,
    ask: Option<AskId>,
    /// The whole notice, in one line.
    text: String,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Channel {
    Desktop,
    Command,
    Webhook,
    Ntfy,
}

/// A file of the outbox.
#[derive(Clone, Serialize, Deserialize)]
struct Delivery {
    channel: Channel,
    notice: Notice,
    since: Timestamp,
}

/// Why a channel did not take a notice.
enum Failure {
    Temporary(String),
    Permanent(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Permanent(error.to_string())
    }
}

impl Notifier {
    /// `newest` is the last event that was stored before this daemon started.
    pub(crate) async fn run(self, newest: u64) {
        let notifier = Arc::new(self);
        let slots = Arc::new(Semaphore::new(CONCURRENT_NOTICES));
        let start = |file, delivery| {
            tokio::spawn(Arc::clone(&notifier).deliver(file, delivery, Arc::clone(&slots)));
        };
        for (file, delivery) in notifier.undelivered().await {
            start(file, delivery);
        }
        let Self { state, cursor, .. } = &*notifier;
        let mut worlds = state.subscribe();
        let mut seq = cursor.load().await.unwrap_or(newest).min(newest);
        cursor.save(seq).await;
        loop {
            let mut events = Vec::new();
            if worlds.borrow_and_update().counters.event > seq {
                let read = state.read_async(move |store| store.events(seq, None)).await;
                events = read.or_log("read the events to notify of").unwrap_or_default();
            }
            if events.is_empty() && worlds.changed().await.is_err() {
                return;
            }
            for event in events {
                seq = event.seq;
                let Some(notice) = notifier.notice(event).await else { continue };
                for channel in channels(&notifier.config.cached().notify) {
                    let delivery =
                        Delivery { channel, notice: notice.clone(), since: Timestamp::now() };
                    start(notifier.store(seq, &delivery).await, delivery);
                }
                cursor.save(seq).await;
            }
        }
    }

    async fn undelivered(&self) -> Vec<(PathBuf, Delivery)> {
        let read = |file: PathBuf| {
            let delivery = serde_json::from_slice(&std::fs::read(&file).ok()?).ok()?;
            Some((file, delivery))
        };
        let all =
            self.outbox.offload(move |dir| Ok(files::children(dir).filter_map(read).collect()));
        all.await.unwrap_or_default()
    }

    /// Returns its file. It is still tried if that cannot be written.
    async fn store(&self, seq: u64, delivery: &Delivery) -> PathBuf {
        let file = self.outbox.join(format!("{seq}-{:?}.json", delivery.channel));
        // The desktop is never tried twice.
        if !matches!(delivery.channel, Channel::Desktop) {
            let text = serde_json::to_vec(delivery).unwrap_or_default();
            let written = file.offload(move |file| {
                files::private_dir(&file.with_file_name(""))?;
                Ok(std::fs::write(file, text).at("write", file)?)
            });
            written.await.or_log("store a notification");
        }
        file
    }

    /// Tries until the channel takes the notice or refuses it, or its ask has been answered.
    async fn deliver(self: Arc<Self>, file: PathBuf, delivery: Delivery, slots: Arc<Semaphore>) {
        let Delivery { channel, notice, since } = &delivery;
        let mut pause = FIRST_RETRY;
        loop {
            let slot = slots.acquire().await;
            let sent =
                send(*channel, &self.config.cached().notify, &self.environment, notice).await;
            drop(slot);
            let Err(failure) = sent else { break };
            let (Failure::Temporary(why) | Failure::Permanent(why)) = &failure;
            let name = format!("{channel:?}").to_lowercase();
            tracing::warn!(task = %notice.task, "the {name} notifier failed: {why}");
            let age = Timestamp::now().duration_since(*since).unsigned_abs();
            if matches!(failure, Failure::Permanent(_)) || age > RETRIED_FOR {
                break;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_RETRY);
            let world = self.state.world();
            let mut open = world.tasks.get(&notice.task).into_iter().flat_map(|task| &task.asks);
            if notice.ask.is_some_and(|id| open.all(|ask| ask.id != id)) {
                break;
            }
        }
        blocking(move || Ok(files::remove(&file)?)).await.or_log("remove a notification");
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

fn channels(notify: &Notify) -> impl Iterator<Item = Channel> + use<> {
    let all = [
        (Channel::Desktop, notify.desktop),
        (Channel::Command, !notify.command.is_empty()),
        (Channel::Webhook, notify.webhook.is_some()),
        (Channel::Ntfy, notify.ntfy.is_some()),
    ];
    all.into_iter().filter_map(|(channel, is_on)| is_on.then_some(channel))
}

async fn send(
    channel: Channel,
    notify: &Notify,
    environment: &Arc<Environment>,
    notice: &Notice,
) -> Result<(), Failure> {
    let json = serde_json::to_string(notice).unwrap_or_default();
    match channel {
        Channel::Desktop => {
            let argv = desktop_command(environment, &notice.text).unwrap_or_default();
            run_command(&argv, environment, notice, "").await
        }
        Channel::Command => run_command(&notify.command, environment, notice, &json).await,
        Channel::Webhook => {
            post(notify.webhook.as_deref(), environment, "application/json", json).await
        }
        Channel::Ntfy => {
            let text = notice.text.clone();
            post(notify.ntfy.as_deref(), environment, "text/plain; charset=utf-8", text).await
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
) -> Result<(), Failure> {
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
    let mut child = spawn_blocking(move || command.spawn()).await.map_err(io::Error::from)??;
    if let Some(mut stdin) = child.stdin.take() {
        // The command does not have to read its input.
        let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
    }
    let status = tokio::time::timeout(TIMEOUT, child.wait()).await.map_err(io::Error::from)??;
    match status.code() {
        Some(0) => Ok(()),
        Some(TRY_AGAIN) => Err(Failure::Temporary(status.to_string())),
        _ => Err(Failure::Permanent(status.to_string())),
    }
}

async fn post(
    url: Option<&str>,
    environment: &Arc<Environment>,
    content_type: &str,
    body: String,
) -> Result<(), Failure> {
    let Some(url) = url else { return Ok(()) };
    let environment = Arc::clone(environment);
    // Making a client reads the CA store.
    let client = spawn_blocking(move || inspan_http::Network::new(&environment).client(TIMEOUT))
        .await
        .map_err(io::Error::from)?;
    let send = async {
        let request = client?.post(url).header("content-type", content_type).body(body);
        request.send().await?.error_for_status()
    };
    let Err(error) = send.await else { return Ok(()) };
    let is_refusal =
        error.status().is_some_and(|status| status.is_client_error() && status.as_u16() != 429);
    let why = inspan_http::cause(&error);
    Err(if is_refusal { Failure::Permanent(why) } else { Failure::Temporary(why) })
}
