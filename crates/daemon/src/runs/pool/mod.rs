//! Running on a worker of a pool.
//!
//! While a run is followed, its host's socket is relayed to the path that a local host's would
//! have, and its journal is copied likewise. So no other part of the daemon needs to know where a
//! run is.

mod transfer;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use inspan_core::planner_input::RunUpdate;
use inspan_core::run::PoolRunUpdate;
use inspan_core::sandbox::{SandboxSetting, Tier};
use inspan_core::trace::Actor;
use inspan_core::{Environment, ProcessId, RunId, Task, UserError, UserErrorKind};
use inspan_host::journal::JournalReplica;
use inspan_remote::relay::{StreamTarget, splice};
use inspan_remote::worker::{WorkerInfo, WorkerRequest};
use inspan_sys::{IoContext, faults, files};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, timeout};

use super::launch_request::{TargetMachine, attachments_dir};
use super::monitor::is_stopping;
use super::require_sandbox::cannot_start;
use super::{LaunchRequestBuilder, RunMonitor, Runner};
use crate::blocking_calls::{RunBlocking, blocking};
use crate::log_errors::LogErrorExt;
use crate::pools::{
    FIRST_RETRY, LONGEST_RETRY, PoolError, Pools, ResultsReceivedMarker, WorkerConnection,
    WorkerJob,
};
use crate::process_env_markers;
use crate::sandbox::TaskSandboxFactory;
use crate::state_reader::TaskWatch;
use crate::workspace_paths::workspace_of;

/// How long a rejected token is retried. A Nomad server that has just started knows no token until
/// it has read its log.
const FORBIDDEN_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct PoolRunner {
    launch_builder: LaunchRequestBuilder,
    pools: Pools,
    sandboxes: TaskSandboxFactory,
    /// Hands the API each connection that a run makes to its daemon.
    api: UnboundedSender<(UnixStream, Actor)>,
}

impl Runner for PoolRunner {
    fn accepts(&self, task: &Task) -> bool {
        task.pool().is_some()
    }

    fn run<'a>(&'a self, monitor: &'a mut RunMonitor) -> BoxFuture<'a, Option<RunUpdate>> {
        self.supervise(monitor).boxed()
    }
}

impl PoolRunner {
    pub(crate) fn new(
        launch_builder: LaunchRequestBuilder,
        pools: Pools,
        sandboxes: TaskSandboxFactory,
        api: UnboundedSender<(UnixStream, Actor)>,
    ) -> Self {
        Self { launch_builder, pools, sandboxes, api }
    }

    /// `None` once the planner has abandoned the run. It is then a leftover.
    async fn supervise(&self, monitor: &mut RunMonitor) -> Option<RunUpdate> {
        let task = Arc::clone(&monitor.task);
        let pool = task.pool()?;
        let mut job = WorkerJob::for_run(&task, monitor.id);
        let mut pause = FIRST_RETRY;
        let mut forbidden_since = None;
        let ending = loop {
            let attempt = self.attempt(monitor, pool, &mut job).await;
            self.pools.unregister(monitor.id);
            let run = monitor.current()?.run()?.clone();
            let error = match attempt {
                Ok(rebooted) => break RunUpdate::Ended { rebooted },
                Err(error) => error,
            };
            let is_forbidden = matches!(&error, PoolError::Refused(user_error) if user_error.kind == UserErrorKind::Forbidden);
            forbidden_since = is_forbidden.then(|| forbidden_since.unwrap_or_else(Instant::now));
            let may_recover =
                forbidden_since.is_some_and(|since| since.elapsed() < FORBIDDEN_TIMEOUT);
            if run.host.is_none() {
                if run.stop.is_some() {
                    break RunUpdate::Ended { rebooted: false };
                }
                if let Some(update) = self.missing_sandbox(monitor) {
                    break update;
                }
                if let PoolError::Refused(user_error) = &error
                    && !may_recover
                {
                    break cannot_start(user_error);
                }
            }
            let update = match error {
                PoolError::Refused(user_error) => {
                    PoolRunUpdate::Obstructed(format!("{user_error}; {}", user_error.remedy))
                }
                PoolError::Unreachable(why) => PoolRunUpdate::Unreachable(why),
            };
            pause =
                if monitor.is_unreachable { (pause * 2).min(LONGEST_RETRY) } else { FIRST_RETRY };
            monitor.is_unreachable = true;
            monitor.report(RunUpdate::Pool(update)).await;
            monitor.watch.mark_unchanged();
            let _ = timeout(pause, monitor.watch.changed()).await;
        };
        faults::point("job-before-purge");
        let purged = self.pools.purge(monitor.current()?, pool, &job).await;
        if purged.or_log("remove a run's job").is_none() {
            monitor.report(RunUpdate::Pool(PoolRunUpdate::JobLeft)).await;
        }
        Some(ending)
    }

    /// Takes the run as far as one connection lasts. Returns whether a reboot ended it.
    async fn attempt(
        &self,
        monitor: &mut RunMonitor,
        pool: &str,
        job: &mut WorkerJob,
    ) -> Result<bool, PoolError> {
        let saved = monitor.place.offload(|place| {
            files::private_dir(&place.dir)?;
            ResultsReceivedMarker::read(place)
        });
        let receipt = match saved.await? {
            Some(receipt) => receipt,
            None => {
                let worker = tokio::select! {
                    biased;
                    () = cancelled(monitor.watch.clone()) => return Err(PoolError::disconnected()),
                    worker = self.connect(monitor, pool, job) => worker?,
                };
                // Git may be running for this future, so it is ended by closing the link and is
                // never dropped.
                let relay = worker.relay.clone();
                let closer =
                    tokio::spawn(cancelled(monitor.watch.clone()).map(move |()| relay.close()));
                let receipt = self.run_on(monitor, &worker).await;
                closer.abort();
                worker.relay.close();
                receipt?
            }
        };
        self.apply_results(monitor, receipt).await
    }

    async fn connect(
        &self,
        monitor: &RunMonitor,
        pool: &str,
        job: &mut WorkerJob,
    ) -> Result<WorkerConnection, PoolError> {
        let task = monitor.current().ok_or_else(PoolError::disconnected)?;
        let nomad = || self.pools.nomad(Arc::clone(&monitor.watch.borrow()), pool);
        let on_wait = |why| monitor.report(RunUpdate::Pool(PoolRunUpdate::Unplaced(why)));
        let (nomad, allocation) = job.place(nomad, on_wait).await?;
        faults::point("job-after-placing");
        let api = self.api.clone();
        let who = Actor::Run { task: task.id, run: Some(monitor.id) };
        let on_call = move |socket| {
            api.send((socket, who)).or_log("pass a run's request to the API");
        };
        let worker = job.connect(&nomad, &allocation, on_call).await?;
        if task.run().is_some_and(|run| run.host.is_none())
            && let Err(error) = worker.check_versions()
        {
            // The task may never come back to this worker.
            if !worker.worker_info.has_workspace {
                worker
                    .request::<()>(WorkerRequest::RemoveTask)
                    .await
                    .or_log("clean up on a worker");
            }
            return Err(error.into());
        }
        job.worker = Some(worker.worker.clone());
        Ok(worker)
    }

    async fn run_on(
        &self,
        monitor: &mut RunMonitor,
        worker: &WorkerConnection,
    ) -> Result<ResultsReceivedMarker, PoolError> {
        let placed = PoolRunUpdate::Placed(worker.worker.clone(), worker.worker_info.sandbox);
        monitor.report(RunUpdate::Pool(placed)).await;
        monitor.is_unreachable = false;
        let task = monitor.current().ok_or_else(PoolError::disconnected)?;
        let host = task.run().and_then(|run| run.host.clone());
        let has_been_here = host.is_some() || monitor.task.placement.worker.is_some();
        if has_been_here && !worker.worker_info.has_workspace {
            monitor.report(RunUpdate::Pool(PoolRunUpdate::Wiped)).await;
            return Err(PoolError::disconnected());
        }
        if host.is_none() && self.missing_sandbox(monitor).is_some() {
            return Err(PoolError::disconnected());
        }
        let socket = monitor.socket()?;
        let listener = socket.offload(|socket| {
            files::remove(socket)?;
            Ok(UnixListener::bind(socket).at("listen on", socket)?)
        });
        let relay = tokio::spawn(relay(listener.await?, worker.clone()));
        let ended = async {
            let host = match host {
                Some(host) => host,
                None => self.start_host(monitor, worker, &task).await?,
            };
            self.pools.register(task.id, monitor.id, worker.clone());
            let stopper = stop_when_asked(monitor.watch.clone(), worker, host.clone());
            tokio::select! {
                ended = follow_until_dead(monitor, worker, &socket, &host) => ended,
                never = stopper => never,
            }
        };
        let ended = ended.await;
        relay.abort();
        blocking(move || Ok(files::remove(&socket)?)).await?;
        let (replica, rebooted) = ended?;
        worker.copy_journal(replica).await?;
        monitor.read_journal().await?;
        self.fetch_results(monitor, worker, rebooted).await
    }

    /// `None` also while the worker is not known.
    fn missing_sandbox(&self, monitor: &RunMonitor) -> Option<RunUpdate> {
        let task = monitor.current()?;
        self.launch_builder.missing_sandbox(&task, task.placement.sandbox?)
    }

    async fn start_host(
        &self,
        monitor: &mut RunMonitor,
        worker: &WorkerConnection,
        task: &Arc<Task>,
    ) -> Result<ProcessId, PoolError> {
        self.send_workspace(monitor, worker).await?;
        // Messages may have arrived during the transfer.
        let task = monitor.current().unwrap_or_else(|| Arc::clone(task));
        let worker_info = Arc::clone(&worker.worker_info);
        let id = monitor.id;
        let launch = self.offload(move |runner| {
            runner.launch_builder.launch(&task, &runner.machine(&task, id, &worker_info)?)
        });
        let launch = launch.await?;
        let mut worker_socket = worker.worker_socket().await?;
        let claim = move || {
            worker_socket
                .ask(&WorkerRequest::StartHost)
                .map(|claimant: ProcessId| (claimant, worker_socket))
        };
        let (claimant, mut worker_socket) =
            tokio::task::spawn_blocking(claim).await.map_err(|_| PoolError::disconnected())??;
        if monitor.claim(&claimant).await.as_ref() != Some(&claimant) {
            return Err(PoolError::disconnected());
        }
        // If this fails the host exits, which is noticed in the usual way.
        let sent = blocking(move || {
            worker_socket.ask::<()>(&launch).map_err(|error| PoolError::from(error).into())
        });
        sent.await.or_log("send a host its permit");
        faults::point("permit-after-answer");
        Ok(claimant)
    }

    /// Nothing from the environment that the task was added with is sent to a worker.
    fn machine(
        &self,
        task: &Task,
        run: RunId,
        worker_info: &WorkerInfo,
    ) -> Result<TargetMachine, UserError> {
        let paths = &worker_info.paths;
        let mut workspace = workspace_of(task)?.clone();
        workspace.dir = paths.workspace();
        let mut repos = Vec::new();
        for tree in &mut workspace.trees {
            let name = tree.worktree.file_name().unwrap_or_default();
            repos.push(paths.repos().join(name));
            tree.worktree = workspace.dir.join(name);
        }
        let worktrees = workspace.trees.iter().map(|tree| tree.worktree.as_path());
        let mut sandbox =
            paths.sandbox(worker_info.sandbox, Some(&self.sandboxes.spec_of(task)?), worktrees);
        if task.settings.sandbox == SandboxSetting::Off {
            sandbox.tier = Tier::Off;
        }
        let mut environment = Environment::default();
        process_env_markers::set(
            &mut environment,
            task,
            &process_env_markers::of_run(task, run),
            &paths.run,
        );
        environment.set("INSPAN_HOME", &paths.run);
        let mut machine = TargetMachine {
            workspace,
            repos,
            place: paths.place(),
            attachments: attachments_dir(task).map(|_| paths.attachments()),
            environment,
            program: Some(worker_info.program.clone()),
            sandbox,
            sandbox_overrides: worker_info.sandbox_overrides.clone(),
        };
        if task.check.is_some() {
            machine.use_check_dir(&paths.check_dir());
        }
        Ok(machine)
    }
}

/// Returns once the worker has proven that the host and all that it started are dead. The result
/// is the copy of the journal so far, and whether a reboot ended the run.
async fn follow_until_dead(
    monitor: &mut RunMonitor,
    worker: &WorkerConnection,
    socket: &Path,
    host: &ProcessId,
) -> Result<(JournalReplica, bool), PoolError> {
    let mut replica =
        monitor.place.offload(|place| Ok(JournalReplica::open(&place.journal())?)).await?;
    let mut pause = Duration::from_millis(5);
    loop {
        monitor.follow(socket, Some(&mut replica)).await;
        let settle = WorkerRequest::ConfirmDead {
            host: host.clone(),
            process: monitor.process.clone(),
            mark: process_env_markers::of_run(&monitor.task, monitor.id),
        };
        if let Some(rebooted) = worker.request(settle).await? {
            return Ok((replica, rebooted));
        }
        if pause >= LONGEST_RETRY {
            return Err(PoolError::Unreachable("the run's host there does not answer".to_owned()));
        }
        sleep(pause).await;
        pause *= 2;
    }
}

/// Returns if the run is abandoned, or is stopped before it has a host.
async fn cancelled(mut watch: TaskWatch) {
    let _ = watch
        .wait_for(|task| task.run().is_some_and(|run| run.stop.is_some() && run.host.is_none()))
        .await;
}

/// Never returns.
async fn stop_when_asked<T>(mut watch: TaskWatch, worker: &WorkerConnection, host: ProcessId) -> T {
    if watch.wait_for(is_stopping).await.is_ok() {
        worker.request::<()>(WorkerRequest::Stop(host)).await.or_log("stop a run on a worker");
    }
    std::future::pending().await
}

/// Forwards each connection to the host's socket on the worker.
async fn relay(listener: UnixListener, worker: WorkerConnection) {
    while let Some((client, _)) = listener.accept().await.or_log("relay a host's socket") {
        let relay = worker.relay.clone();
        let target = StreamTarget::Host { socket: worker.worker_info.host_socket.clone() };
        tokio::spawn(async move {
            // The host may have ended. The client then sees its connection close.
            if let Ok(Ok(host)) = relay.dial(&target).await {
                splice(client, host).await;
            }
        });
    }
}
