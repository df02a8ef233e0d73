//! The desktop, the user's command and the user's webhook.

use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use inspan_core::{Environment, text};
use inspan_sys::files;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::{ChannelFailure, TIMEOUT, client};

/// The exit status with which a command asks to be run again: `EX_TEMPFAIL`.
const TRY_AGAIN: i32 = 75;

/// `None` if this machine has no program that shows a notification.
pub(in crate::notifier) fn desktop_command(
    environment: &Environment,
    text: &str,
) -> Option<Vec<String>> {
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

/// The command gets `notice` on its standard input, and parts of it in its environment.
pub(in crate::notifier) async fn run(
    argv: &[String],
    environment: &Environment,
    notice: &Value,
) -> Result<(), ChannelFailure> {
    let Some((program, args)) = argv.split_first() else { return Ok(()) };
    let mut command = tokio::process::Command::new(program);
    command.args(args).env_clear().envs(environment.iter());
    for (name, key) in [("INSPAN_TASK", "task"), ("INSPAN_STATE", "state"), ("INSPAN_TEXT", "text")]
    {
        match &notice[key] {
            Value::Null => command.env(name, ""),
            Value::String(text) => command.env(name, text),
            other => command.env(name, other.to_string()),
        };
    }
    let program = text::subject(program);
    let remedy = "run it by hand to see why, or change it under [notify]";
    match status_of(command, format!("{notice}\n")).await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) if status.code() == Some(TRY_AGAIN) => Err(ChannelFailure::temporary(
            format!("`{program}` asks to be run again later"),
            remedy,
        )),
        Ok(status) => {
            Err(ChannelFailure::refused(format!("`{program}` failed ({status})"), remedy))
        }
        Err(error) => Err(ChannelFailure::refused(format!("`{program}` failed: {error}"), remedy)),
    }
}

async fn status_of(mut command: tokio::process::Command, input: String) -> io::Result<ExitStatus> {
    command.stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true);
    let mut child = spawn_blocking(move || command.spawn()).await??;
    let ended = async {
        if let Some(mut stdin) = child.stdin.take() {
            // The command does not have to read its input.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait().await
    };
    tokio::time::timeout(TIMEOUT, ended).await?
}

pub(in crate::notifier) async fn post(
    url: &str,
    environment: &Arc<Environment>,
    notice: &Value,
) -> Result<(), ChannelFailure> {
    const SERVER: &str = "the webhook";
    let sent = client(environment, TIMEOUT).await?.post(url).json(notice).send().await;
    let status =
        sent.map_err(|error| ChannelFailure::unreachable(SERVER, "webhook", &error))?.status();
    if status.is_success() {
        return Ok(());
    }
    Err(ChannelFailure::of_busy_server(SERVER, status).unwrap_or_else(|| {
        ChannelFailure::refused(
            format!("{SERVER} answered {status}"),
            "check `webhook` under [notify]",
        )
    }))
}
