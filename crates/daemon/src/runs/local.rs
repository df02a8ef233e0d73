//! Running on this machine.

use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use inspan_core::planner_input::RunUpdate;
use inspan_core::run::Run;
use inspan_core::{ProcessId, RunId, Task, UserError};
use inspan_git::{Git, Worktree};
use inspan_host::{HostAwaitingPermit, STOP_TIMEOUT};
use inspan_protocol::host;
use inspan_sys::process::{self, Signal};
use inspan_sys::{IoContext, faults, files};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep, timeout};

use super::launch_request::{TargetMachine, attachments_dir};
use super::monitor::is_stopping;
use super::require_sandbox::cannot_start;
use super::{LaunchRequestBuilder, RunMonitor, Runner};
use crate::blocking_calls::{RunBlocking, blocking};
use crate::forge_clients::remove_tokens;
use crate::live_config::LiveConfig;
use crate::log_errors::LogErrorExt;
use crate::process_env_markers;
use crate::sandbox::TaskSandboxFactory;
use crate::state_reader::TaskWatch;
use crate::task_env_and_attachments::TaskEnvAndAttachments;
use crate::workspace_paths::{check_dir, check_disk_not_full, workspace_of, worktrees};

/// How long a new host gets to claim its permit.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(30);
/// A host that has not answered for this long is reported as unreachable.
const UNREACHABLE_AFTER: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY_WHILE_STOPPING: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub(crate) struct LocalRunner {
    launch_builder: LaunchRequestBuilder,
    files: TaskEnvAndAttachments,
    config: LiveConfig,
    sandboxes: TaskSandboxFactory,
}

impl Runner for LocalRunner {
    fn accepts(&self, task: &Task) -> bool {
        task.runs_locally()
    }

    fn run<'a>(&'a self, monitor: &'a mut RunMonitor) -> BoxFuture<'a, Option<RunUpdate>> {
        self.supervise(monitor).boxed()
    }
}

impl LocalRunner {
    pub(crate) fn new(
        launch_builder: LaunchRequestBuilder,
        files: TaskEnvAndAttachments,
        config: LiveConfig,
        sandboxes: TaskSandboxFactory,
    ) -> Self {
        Self { launch_builder, files, config, sandboxes }
    }

    async fn supervise(&self, monitor: &mut RunMonitor) -> Option<RunUpdate> {
        let run = monitor.task.run()?;
        let socket = monitor.socket();
        // The child is reaped only at the end: an async wait would hold a descriptor for each run.
        let mut child = None;
        let mut host = run.host.clone();
        if host.is_none() && run.stop.is_none() {
            if let Some(update) = self.missing_sandbox(monitor).await {
                return Some(update);
            }
            let started = async { self.start_host(monitor, socket.clone()?, &mut child).await };
            match started.await {
                Ok(started) => host = started,
                Err(error) => return Some(cannot_start(&error)),
            }
        }
        // Without its socket, a host can still be signalled and proven dead.
        let socket = socket.or_log("find a host's socket").unwrap_or_default();
        if let Some(host) = &host {
            let stopper = stop_when_asked(monitor.watch.clone(), host);
            tokio::select! {
                () = follow_until_dead(monitor, &socket, host) => {}
                () = stopper => {}
            }
            clean_up_after(monitor, host).await;
        }
        if let Some(mut child) = child {
            tokio::task::spawn_blocking(move || child.wait().or_log("reap a host"));
        }
        let rebooted = blocking(move || {
            files::remove(&socket).or_log("remove a host's socket");
            Ok(host.is_some_and(|host| process::is_of_earlier_boot(&host)))
        });
        Some(RunUpdate::Ended { rebooted: rebooted.await.or_log("end a run").unwrap_or(false) })
    }

    async fn missing_sandbox(&self, monitor: &RunMonitor) -> Option<RunUpdate> {
        let task = monitor.task.clone();
        match self.sandboxes.offload(move |sandboxes| Ok(sandboxes.tier_of(&task))).await {
            Ok(tier) => self.launch_builder.missing_sandbox(&monitor.task, tier),
            Err(error) => Some(cannot_start(&error)),
        }
    }

    /// Returns the permit's holder. That is `None` if the host died before its claim, or if the
    /// permit was revoked.
    async fn start_host(
        &self,
        monitor: &RunMonitor,
        socket: PathBuf,
        unreaped: &mut Option<Child>,
    ) -> Result<Option<ProcessId>, UserError> {
        let task = monitor.task.clone();
        let place = monitor.place.clone();
        let id = monitor.id;
        let spawned = self.offload(move |runner| {
            check_disk_not_full(runner.files.home().dir())?;
            runner.relink_worktrees(&task)?;
            if task.run().and_then(Run::turn).is_some_and(|turn| turn.after.is_some()) {
                // The last turn's git may have been killed with it, and no job has run since.
                let git = Git::new(Default::default());
                worktrees(&git, &task).iter().try_for_each(Worktree::clear_locks)?;
            }
            let launch = runner.launch_builder.launch(&task, &runner.machine(&task, id)?)?;
            faults::point("permit-before-spawn");
            Ok((launch, HostAwaitingPermit::start(&place, &socket)?))
        });
        let (launch, HostAwaitingPermit { child, claim, permit }) = spawned.await?;
        *unreaped = Some(child);
        let mut permit = ChildStdin::from_std(permit).at("start a host for", &monitor.place.dir)?;
        let claim = ChildStdout::from_std(claim).at("start a host for", &monitor.place.dir)?;

        let claim = timeout(CLAIM_TIMEOUT, BufReader::new(claim).lines().next_line()).await;
        let Ok(Ok(Some(claim))) = claim else { return Ok(None) };
        let Ok(claimant) = serde_json::from_str::<ProcessId>(&claim) else { return Ok(None) };
        let holder = monitor.claim(&claimant).await;
        if holder == Some(claimant) {
            // If this fails the host has died, which is noticed in the usual way.
            permit.write_all(host::line(&launch).as_bytes()).await.or_log("send a host its permit");
            faults::point("permit-after-answer");
        }
        Ok(holder)
    }

    /// Nothing can run in a worktree whose repository is gone, or was cloned again and has forgotten it.
    fn relink_worktrees(&self, task: &Task) -> Result<(), UserError> {
        if worktrees(&Git::new(Default::default()), task).iter().any(Worktree::is_orphaned) {
            for worktree in worktrees(&self.sandboxes.git(task)?, task) {
                if worktree.is_orphaned() {
                    worktree.repair()?;
                }
            }
        }
        Ok(())
    }

    fn machine(&self, task: &Task, run: RunId) -> Result<TargetMachine, UserError> {
        let mut environment =
            self.files.marked_environment(task, &process_env_markers::of_run(task, run))?;
        remove_tokens(&self.config.in_force(), task, &mut environment);
        let mut machine = TargetMachine {
            workspace: workspace_of(task)?.clone(),
            repos: task.spec.repos.iter().map(|source| source.path.clone()).collect(),
            place: self.files.home().run(&task.token, run),
            attachments: attachments_dir(task).map(Path::to_owned),
            environment,
            program: process::installed_program().ok(),
            sandbox: self.sandboxes.spec_of(task)?,
            sandbox_overrides: inspan_host::sandbox_overrides(),
        };
        if let Some(dir) = check_dir(self.files.home(), task) {
            machine.use_check_dir(&dir);
        }
        Ok(machine)
    }
}

async fn follow_until_dead(monitor: &mut RunMonitor, socket: &Path, host: &ProcessId) {
    let mut last_contact = Instant::now();
    loop {
        if monitor.follow(socket, None).await {
            last_contact = Instant::now();
            if monitor.has_ended {
                let _ = timeout(UNREACHABLE_AFTER, exit_of(host)).await;
            }
        }
        let place = monitor.place.clone();
        let is_dead = host.offload(move |host| Ok(inspan_host::is_dead(&place, host))).await;
        if is_dead.or_log("check on a host") == Some(true) {
            return;
        }
        let silence = last_contact.elapsed();
        if silence > UNREACHABLE_AFTER {
            monitor.set_unreachable(true).await;
        }
        let is_stopping = is_stopping(&monitor.watch.borrow_and_update());
        let longest = if is_stopping { LONGEST_RETRY_WHILE_STOPPING } else { LONGEST_RETRY };
        let pause = (silence / 2).clamp(Duration::from_millis(2), longest);
        let _ = timeout(pause, monitor.watch.changed()).await;
    }
}

/// Saves polling while a host removes its files. Returns at once if the system cannot report an exit.
async fn exit_of(host: &ProcessId) {
    // tokio's safe way to wait for any descriptor is to take it for a pipe.
    let watch = |pidfd| Receiver::from_owned_fd_unchecked(pidfd).ok();
    if let Some(pidfd) = process::pidfd(host.pid).and_then(watch) {
        let _ = pidfd.readable().await;
    }
}

/// Reads the rest of a dead host's journal, and ends any process that the host left running.
async fn clean_up_after(monitor: &mut RunMonitor, host: &ProcessId) {
    while !monitor.has_ended {
        match monitor.read_journal().await {
            Ok(()) if monitor.has_ended || end_leftovers(monitor, host).await => return,
            Ok(()) => {}
            Err(error) => tracing::error!(run = %monitor.id, "{error}"),
        }
        monitor.set_unreachable(true).await;
        let _ = timeout(LONGEST_RETRY, monitor.watch.changed()).await;
    }
}

/// Returns whether they are all proven dead.
async fn end_leftovers(monitor: &RunMonitor, host: &ProcessId) -> bool {
    let RunMonitor { task, place, .. } = monitor;
    let own_dir = task.workspace.as_ref().map_or(&place.dir, |workspace| &workspace.dir);
    let dir = check_dir(&monitor.home, task).map_or_else(|| own_dir.clone(), |dir| dir.path);
    let mark = process_env_markers::of_run(task, monitor.id);
    let process = monitor.process.clone();
    let ended = host
        .offload(move |host| Ok(inspan_host::end_leftovers(&mark, host, process.as_ref(), dir)));
    ended.await.or_log("end a run's processes").unwrap_or(false)
}

/// Stops the run when the planner says so, and never returns. A signal reaches even a host whose
/// socket is gone, and a host that ignores it is killed.
async fn stop_when_asked(mut watch: TaskWatch, host: &ProcessId) {
    let send = |signal| {
        let host = host.clone();
        tokio::task::spawn_blocking(move || process::signal(&host, signal));
    };
    if watch.wait_for(is_stopping).await.is_ok() {
        send(Signal::TERM);
        sleep(STOP_TIMEOUT).await;
        send(Signal::KILL);
    }
    std::future::pending().await
}
