//! `daemon`.

use std::io::Write;
use std::time::Duration;

use inspan_core::{Environment, Refusal, text};
use inspan_daemon::Ending;
use inspan_protocol::api::DaemonStatus;
use inspan_protocol::host::line;
use inspan_sys::sweep::Sweep;
use inspan_sys::{At, Home, process};
use serde_json::json;

use super::{db, service, spans};
use crate::args::DaemonControl;
use crate::out::{PLAIN, paint};
use crate::{Context, Exit, Outcome};

/// A detached daemon tells its starter how it went, with one line: empty, or the refusal.
pub(crate) fn run(home: Home, environment: Environment, detached: bool) -> Outcome {
    if home.encloses(&environment) {
        return Err(Refusal::failure(
            "a caller inside a run cannot start the daemon",
            "start it from a shell of your own",
        ));
    }
    let tell = |news: &str| {
        // The starter may have gone.
        let _ = detached.then(|| std::io::stdout().write_all(news.as_bytes()));
    };
    if detached {
        process::leave_session();
    }
    match inspan_daemon::run(home, environment, || tell("\n"))
        .inspect_err(|refusal| tell(&line(refusal)))?
    {
        Ending::AlreadyRunning if !detached => {
            Err(Refusal::conflict("a daemon is running already", "`inspan daemon stop` stops it"))
        }
        Ending::AlreadyRunning | Ending::Stopped => Ok(Exit::Success),
    }
}

pub(crate) async fn control(command: DaemonControl, cx: &Context) -> Outcome {
    let client = &cx.client;
    match command {
        DaemonControl::Start => start(cx).await?,
        DaemonControl::Restart => {
            client.stop(false).await?;
            start(cx).await?;
        }
        DaemonControl::Stop { all } => stop(all, cx).await?,
        DaemonControl::Status => {
            let absent = || {
                Refusal::failure(
                    "the daemon is not running",
                    "any other command starts it, as does `inspan daemon start`",
                )
            };
            cx.out.data(&client.status().await?.ok_or_else(absent)?, describe);
        }
        DaemonControl::Log { lines } => log(lines, cx)?,
        DaemonControl::Install { print: true } => service::install(true, cx)?,
        DaemonControl::Install { print: false } => {
            let install = || service::install(false, cx).map(|()| Exit::Success);
            return spans::record("daemon install", install, cx);
        }
    }
    Ok(Exit::Success)
}

async fn start(cx: &Context) -> Result<(), Refusal> {
    // Unlike the status, this replaces a daemon that is older.
    cx.client.get::<serde::de::IgnoredAny>("/v1/inbox").await?;
    cx.out.data(&cx.client.get("/v1/daemon").await?, describe);
    Ok(())
}

async fn stop(all: bool, cx: &Context) -> Result<(), Refusal> {
    let client = &cx.client;
    // Only a daemon may stop a run, as it must first record why.
    if all && client.status().await?.is_none() && db::any_run_lives(&client.home)? {
        client.get::<DaemonStatus>("/v1/daemon").await?;
    }
    let pid = client.stop(all).await?;
    // What is left belongs to no task, as after a lost database.
    if all
        && !client.home.encloses(&client.environment)
        && !Sweep::of_home(&client.home).end(Duration::from_secs(3))
    {
        return Err(Refusal::failure("a run's process would not die", "see `inspan daemon log`"));
    }
    let said = match (pid, all) {
        (None, _) => "The daemon was not running.",
        (_, true) => "Stopped the daemon and every run. They go on when it starts again.",
        (_, false) => "Stopped the daemon. Agents and checks go on.",
    };
    cx.out.data(&json!({"stopped": pid}), |_| said.to_owned());
    Ok(())
}

fn log(lines: usize, cx: &Context) -> Result<(), Refusal> {
    let path = cx.client.home.daemon_log();
    let log = if path.exists() { std::fs::read(&path).at("read", &path)? } else { Vec::new() };
    let log = String::from_utf8_lossy(&log);
    let all: Vec<&str> = log.lines().collect();
    let last = &all[all.len().saturating_sub(lines)..];
    cx.out.data(&json!({"path": path, "lines": last}), |_| paint(PLAIN, last.join("\n")));
    Ok(())
}

fn describe(status: &DaemonStatus) -> String {
    let (tasks, runs) =
        (text::count(status.open_tasks, "open task"), text::count(status.live_runs, "live run"));
    let mut lines = vec![
        format!(
            "The daemon is running: pid {}, version {}, {tasks}, {runs}.",
            status.pid, status.version
        ),
        format!("Home: {}", status.home.display()),
    ];
    lines.extend(
        (status.spare_workspaces > 0)
            .then(|| format!("Spare workspaces: {}", status.spare_workspaces)),
    );
    let faults = [&status.config_error, &status.store_error];
    lines.extend(
        faults
            .into_iter()
            .flatten()
            .chain(&status.spare_errors)
            .map(|fault| format!("Fault: {fault}: {}", fault.remedy)),
    );
    paint(PLAIN, lines.join("\n"))
}
