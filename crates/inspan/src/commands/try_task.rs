//! `try`.

use std::ffi::OsString;
use std::io::{IsTerminal, stderr, stdin};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use inspan_core::{Environment, TaskId, UserError, text};
use inspan_protocol::preview::{Preview, PreviewLaunch};
use inspan_sandbox::PreviewSandbox;
use inspan_setup::CheckDir;
use inspan_sys::process::Process;
use inspan_sys::{IoContext, process};
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::signal::unix::SignalKind;

use crate::printer::{self, BOLD, paint};
use crate::signals::Signals;
use crate::{Context, Exit, ExitResult};

/// The kernel reports no event when a port is opened.
const PORT_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// With `until_input_ends`, it runs for the daemon, and ends when that closes its input.
pub(super) async fn run(
    id: TaskId,
    command: Vec<OsString>,
    until_input_ends: bool,
    cx: &Context,
) -> ExitResult {
    let launch: PreviewLaunch = cx.client.post(&format!("/v1/tasks/{id}/try"), ()).await?;
    let dir = CheckDir { path: launch.sandbox.workspace.clone() };
    let _lock = dir.lock()?;
    let outcome = run_in_copy(id, launch, command, until_input_ends, cx).await;
    dir.discard()?;
    outcome
}

async fn run_in_copy(
    id: TaskId,
    launch: PreviewLaunch,
    given: Vec<OsString>,
    until_input_ends: bool,
    cx: &Context,
) -> ExitResult {
    let environment = environment(id, &launch, cx);
    let is_shell = given.is_empty() && launch.dev.is_none();
    let command = match (&given[..], &launch.dev) {
        ([script], _) => shell(script),
        ([_, ..], _) => given,
        ([], Some(dev)) => shell(dev),
        ([], None) if stdin().is_terminal() => {
            vec![environment.get("SHELL").unwrap_or("sh".as_ref()).to_owned()]
        }
        ([], None) => {
            return Err(UserError::bad_input(
                "the repository has no `dev` command",
                format!(
                    "set `dev` in its config and run `inspan edit {id}`, or use `inspan try {id} -- CMD`"
                ),
            ));
        }
    };
    let commits = text::commits(&launch.heads);
    cx.out
        .info(format!("This is a copy of task {id} at {commits}. Changes to it are thrown away."));

    let mut session = TrySession {
        sandbox: PreviewSandbox::start(launch.sandbox, environment)?,
        preview: Preview { urls: Vec::new(), heads: launch.heads },
        signals: Signals::fatal()?,
        until_input_ends,
        cx,
    };
    for (script, dir) in &launch.setup {
        match session.run(&shell(script), dir).await? {
            Some(status) if status.success() => {}
            Some(_) => {
                return Err(UserError::failure(
                    "the setup failed on the work",
                    "see its output above",
                ));
            }
            None => return Ok(Exit::Success),
        }
    }
    if is_shell {
        // Ctrl-C is for the shell's own commands.
        session.signals = Signals::watch([SignalKind::hangup(), SignalKind::terminate()])?;
    }
    let status = session.run(&command, &launch.cwd).await?;
    Ok(if status.is_none_or(|status| status.success()) { Exit::Success } else { Exit::Failure })
}

fn shell(script: &(impl AsRef<std::ffi::OsStr> + ?Sized)) -> Vec<OsString> {
    vec!["sh".into(), "-c".into(), script.as_ref().to_owned()]
}

fn environment(id: TaskId, launch: &PreviewLaunch, cx: &Context) -> Environment {
    let mut environment = cx.client.environment.clone();
    let port = launch.sandbox.port.to_string();
    environment.set("PORT", &port);
    environment.set("INSPAN_PORT", port);
    environment.set("INSPAN_TASK", id.to_string());
    environment.set("INSPAN_WORKSPACE", &launch.sandbox.workspace);
    environment
}

struct TrySession<'a> {
    sandbox: PreviewSandbox,
    preview: Preview,
    signals: Signals,
    until_input_ends: bool,
    cx: &'a Context,
}

impl TrySession<'_> {
    /// Returns `None` if the session was stopped before the command ended.
    async fn run(
        &mut self,
        argv: &[OsString],
        dir: &Path,
    ) -> Result<Option<ExitStatus>, UserError> {
        let mut command = Command::from(self.sandbox.command(argv, dir)?);
        if self.cx.out.json {
            command.stdout(stderr());
        }
        if self.until_input_ends {
            command.stdin(Stdio::null());
        }
        let mut child = command.kill_on_drop(true).spawn().at("run", &argv[0])?;
        let mut input = self.until_input_ends.then(tokio::io::stdin);
        let mut ticks = tokio::time::interval(PORT_POLL_INTERVAL);
        loop {
            let input_ended = async { input.as_mut()?.read_u8().await.err() };
            tokio::select! {
                status = child.wait() => return Ok(Some(status.at("wait for", &argv[0])?)),
                () = self.signals.recv() => break,
                Some(_) = input_ended => break,
                _ = ticks.tick() => self.announce_ports()?,
            }
        }
        // With the sandbox off, nothing else ends what the command has started.
        descendants(child.id()).iter().for_each(|process| process.signal(process::Signal::KILL));
        Ok(None)
    }

    fn announce_ports(&mut self) -> Result<(), UserError> {
        for port in self.sandbox.new_ports()? {
            let url = format!("http://127.0.0.1:{port}/");
            self.preview.urls.push(url.clone());
            if self.cx.out.json {
                self.cx.out.json_only(&self.preview);
            } else {
                self.cx.out.line(&paint(BOLD, url));
                printer::note("That address leads to the work, for as long as this command runs.");
            }
        }
        Ok(())
    }
}

fn descendants(pid: Option<u32>) -> Vec<Process> {
    let is_below =
        |process: &Process| process::lineage(process.pid).any(|above| Some(above.pid) == pid);
    process::all().unwrap_or_default().into_iter().filter(is_below).collect()
}
