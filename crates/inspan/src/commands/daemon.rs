//! `daemon`.

use std::io::Write;
use std::time::Duration;

use inspan_core::{Environment, UserError, text};
use inspan_daemon::ExitReason;
use inspan_protocol::api::DaemonStatus;
use inspan_protocol::host::line;
use inspan_sys::run_processes::RunProcesses;
use inspan_sys::{Home, IoContext, Lock, process};
use serde_json::json;

use super::{daemon_install, db, record_local_spans};
use crate::args::DaemonControl;
use crate::printer::{PLAIN, paint};
use crate::{Context, Exit, ExitResult};

/// Runs the daemon. When detached, it writes one line to its parent: empty once it has started, or
/// else the error.
pub(crate) fn run(environment: Environment, detached: bool) -> ExitResult {
    let home = Home::find(&environment)?;
    if home.is_inside_run(&environment) {
        return Err(UserError::failure(
            "a caller inside a run cannot start the daemon",
            "start it from a shell of your own",
        ));
    }
    let notify_parent = |message: &str| {
        // The parent may have exited.
        if detached {
            let _ = std::io::stdout().write_all(message.as_bytes());
        }
    };
    if detached {
        process::leave_session();
    }
    match inspan_daemon::run(home, environment, &|| notify_parent("\n"))
        .inspect_err(|error| notify_parent(&line(error)))?
    {
        ExitReason::AlreadyRunning if !detached => {
            Err(UserError::conflict("a daemon is running already", "`inspan daemon stop` stops it"))
        }
        ExitReason::AlreadyRunning | ExitReason::Stopped => Ok(Exit::Success),
    }
}

pub(crate) async fn control(command: DaemonControl, cx: &Context) -> ExitResult {
    let client = &cx.client;
    match command {
        DaemonControl::Start => start(cx).await?,
        DaemonControl::Restart => {
            client.stop(false).await?;
            start(cx).await?;
        }
        DaemonControl::Stop { all } => stop(all, cx).await?,
        DaemonControl::Status => {
            let Some(status) = client.status().await? else {
                let remedy = "any other command starts it, as does `inspan daemon start`";
                return Err(UserError::failure("the daemon is not running", remedy));
            };
            cx.out.data(&status, describe);
        }
        DaemonControl::Log { lines } => log(lines, cx)?,
        DaemonControl::Install { print: true } => daemon_install::install(true, cx)?,
        DaemonControl::Install { print: false } => {
            let install = || daemon_install::install(false, cx).map(|()| Exit::Success);
            return record_local_spans::record("daemon install", install, cx);
        }
    }
    Ok(Exit::Success)
}

async fn start(cx: &Context) -> Result<(), UserError> {
    // Unlike a request for the status, this replaces a daemon of an older version.
    cx.client.get::<serde::de::IgnoredAny>("/v1/inbox").await?;
    cx.out.data(&cx.client.get("/v1/daemon").await?, describe);
    Ok(())
}

async fn stop(all: bool, cx: &Context) -> Result<(), UserError> {
    let client = &cx.client;
    // Only a daemon may stop a run, because it must record the reason first. So start one.
    if all && client.status().await?.is_none() && db::any_run_lives(&client.home)? {
        client.get::<DaemonStatus>("/v1/daemon").await?;
    }
    let pid = client.stop(all).await?;
    if all && !client.home.is_inside_run(&client.environment) {
        end_unowned_processes(&client.home)?;
    }
    let message = match (pid, all) {
        (None, true) => "Neither the daemon nor any run was running.",
        (None, false) => "The daemon was not running.",
        (_, true) => "Stopped the daemon and every run. They go on when it starts again.",
        (_, false) => "Stopped the daemon. Agents and checks go on.",
    };
    cx.out.data(&json!({"stopped": pid}), |_| message.to_owned());
    Ok(())
}

/// Ends the processes that belong to no task, such as after the database was lost.
fn end_unowned_processes(home: &Home) -> Result<(), UserError> {
    if !db::any_run_lives(home)? {
        return Ok(());
    }
    // A new daemon's processes carry the same mark, so none may start meanwhile. If one has
    // started already, they are its own to look after.
    let Some(_no_daemon) = Lock::try_take(&home.daemon_lock())? else { return Ok(()) };
    if !RunProcesses::of_home(home).end(Duration::from_secs(3)) {
        return Err(UserError::failure("a run's process would not die", "see `inspan daemon log`"));
    }
    Ok(())
}

fn log(lines: usize, cx: &Context) -> Result<(), UserError> {
    let path = cx.client.home.daemon_log();
    let log = if path.exists() { std::fs::read(&path).at("read", &path)? } else { Vec::new() };
    let log = String::from_utf8_lossy(&log);
    let all: Vec<&str> = log.lines().collect();
    let last = &all[all.len().saturating_sub(lines)..];
    cx.out.data(&json!({"path": path, "lines": last}), |_| paint(PLAIN, last.join("\n")));
    Ok(())
}

fn describe(status: &DaemonStatus) -> String {
    let tasks = text::count(status.open_tasks, "open task");
    let runs = text::count(status.live_runs, "live run");
    let mut lines = vec![
        format!(
            "The daemon is running: pid {}, version {}, {tasks}, {runs}.",
            status.pid, status.version
        ),
        format!("Home: {}", status.home.display()),
    ];
    if status.spare_workspaces > 0 {
        lines.push(format!("Spare workspaces: {}", status.spare_workspaces));
    }
    let errors = status.config_error.iter().chain(&status.store_error);
    for error in errors.chain(&status.spare_errors).chain(&status.notify_errors) {
        lines.push(format!("Fault: {error}; {}", error.remedy));
    }
    paint(PLAIN, lines.join("\n"))
}
