//! The previews that the daemon runs for the web page. Each is an `inspan try` of its own.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use inspan_core::{Environment, TaskId, UserError, text};
use inspan_protocol::api::ErrorBody;
use inspan_protocol::preview::Preview;
use inspan_sys::{IoContext, process};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::Command;
use tokio::sync::{oneshot, watch};

use crate::state_reader::StateReader;

/// It may have to install and build first.
const START_TIMEOUT: Duration = Duration::from_secs(5 * 60);
const LONGEST_LIFE: Duration = Duration::from_secs(2 * 60 * 60);
const OUTPUT_BYTES: usize = 1 << 10;

#[derive(Clone, Default)]
pub(crate) struct Previews(Arc<Mutex<BTreeMap<TaskId, RunningPreview>>>);

struct RunningPreview {
    /// `None` until it has opened a port. The sender is dropped when it has ended.
    preview: watch::Receiver<Option<Preview>>,
    /// Dropping this stops it.
    _stop: oneshot::Sender<()>,
}

impl Previews {
    fn all(&self) -> MutexGuard<'_, BTreeMap<TaskId, RunningPreview>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn of(&self, task: TaskId) -> Option<Preview> {
        let all = self.all();
        let preview = &all.get(&task)?.preview;
        preview.has_changed().ok().and(preview.borrow().clone())
    }

    pub(crate) fn stop(&self, task: TaskId) {
        self.all().remove(&task);
    }

    /// Replaces the task's preview, and waits until the new one has opened a port. It runs until it is
    /// stopped, the task or the daemon ends, or two hours have passed.
    pub(crate) async fn start(
        &self,
        state: StateReader,
        task: TaskId,
        environment: Environment,
    ) -> Result<Preview, UserError> {
        let mut command = Command::from(process::this_program().at("find", "inspan itself")?);
        command.args(["try", &task.to_string(), "--json", "--until-input-ends"]);
        command.env_clear().envs(environment.iter()).current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().at("run", "inspan itself")?;
        let (sender, mut preview) = watch::channel(None);
        let (stop, stopped) = oneshot::channel();
        let (refuse, mut refusals) = oneshot::channel();
        self.all().insert(task, RunningPreview { preview: preview.clone(), _stop: stop });

        let output = tokio::spawn(end_of(child.stderr.take()));
        tokio::spawn(async move {
            let mut worlds = state.subscribe();
            let is_open = |world: &Arc<inspan_core::World>| {
                world.tasks.if_loaded(task).is_some_and(|task| !task.is_final())
            };
            let was_open = is_open(&worlds.borrow());
            let announcements = async {
                let Some(stdout) = child.stdout.take() else { return };
                let mut lines = BufReader::new(stdout).lines();
                while let Ok(Some(line)) = lines.next_line().await {
                    if let Ok(ErrorBody { error }) = serde_json::from_str(&line) {
                        return drop(refuse.send(error));
                    }
                    sender.send_replace(serde_json::from_str(&line).ok());
                }
            };
            tokio::select! {
                () = announcements => {}
                _ = stopped => {}
                _ = worlds.wait_for(|world| was_open && !is_open(world)) => {}
                () = tokio::time::sleep(LONGEST_LIFE) => {}
            }
            // This closes its input, which ends it.
            let _ = child.wait().await;
        });

        let opened = tokio::time::timeout(START_TIMEOUT, preview.wait_for(Option::is_some)).await;
        let problem = match opened.map(|found| found.ok().and_then(|found| found.clone())) {
            Ok(Some(preview)) => return Ok(preview),
            Ok(None) => "ended before it opened a port",
            Err(_) => {
                self.stop(task);
                "opened no port in five minutes"
            }
        };
        let output = output.await.unwrap_or_default();
        if let Ok(error) = refusals.try_recv() {
            return Err(error);
        }
        Err(UserError::failure(
            format!("the preview of task {task} {problem}: {}", text::one_line(&output)),
            format!("`inspan try {task}` shows all its output"),
        ))
    }
}

/// Reads a stream to its end, and returns the last of it.
async fn end_of(stream: Option<impl AsyncRead + Unpin>) -> String {
    let Some(stream) = stream else { return String::new() };
    let mut reader = BufReader::new(stream);
    let mut end = String::new();
    while let Ok(bytes @ [_, ..]) = reader.fill_buf().await {
        let length = bytes.len();
        end = text::tail(&(end + &String::from_utf8_lossy(bytes)), OUTPUT_BYTES);
        reader.consume(length);
    }
    end
}
