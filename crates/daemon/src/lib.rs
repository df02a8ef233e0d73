//! The daemon: the only writer of a home's store.
//!
//! The `engine` feeds the planner and stores what it decides. The `executor` makes each task's
//! activity happen, and reports back. The `api` turns requests into commands.

mod agent_files;
mod api;
mod awake;
mod base;
mod board;
mod catalog;
mod check_start;
mod children;
mod cron;
mod engine;
mod executor;
mod fitness;
mod forges;
mod import;
mod inputs;
mod intake;
mod issues;
mod janitor;
mod jobs;
mod live_config;
mod notifier;
mod outside;
mod overlaps;
mod pools;
mod ports;
mod report;
mod runs;
pub mod sandbox;
mod schedules;
mod scratch;
mod sources;
mod spares;
mod state;
mod strays;
mod trace;
pub mod trial;
mod views;
mod watcher;
mod web;

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inspan_core::{Environment, Refusal};
use inspan_store::Store;
use inspan_sys::{At, Home, Lock, files, memory};
use tokio::net::UnixListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

pub use self::base::Committed;
pub use self::pools::{Probed, probe};
use self::state::{Daemon, Stop};
pub use self::trace::otlp_client::OtlpClient;

/// For a daemon that is on its way out to let go of the lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(30);
/// For an idle thread to be given more work.
const THREAD_PATIENCE: Duration = Duration::from_millis(500);
/// For responses under way when the daemon stops.
const FAREWELL: Duration = Duration::from_secs(1);

/// How a daemon came to return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    AlreadyRunning,
}

/// Serves `home` until it is told to stop. `ready` is called once requests are taken. The caller
/// must exit when this returns: jobs may be under way, and the next daemon will repeat them.
pub fn run(home: Home, environment: Environment, ready: impl FnOnce()) -> Result<Ending, Refusal> {
    home.create()?;
    inspan_sys::process::allow_many_files();
    memory::use_one_heap();
    let Some(lock) = take_lock(&home)? else { return Ok(Ending::AlreadyRunning) };
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let store = Store::open(&home.database(), &lock)?;
    // Nothing of this process may still write once the next daemon can start.
    std::mem::forget(lock);

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().thread_keep_alive(THREAD_PATIENCE).on_thread_stop(memory::give_back);
    let runtime = runtime.build().at("start the daemon of", home.dir())?;
    let served = runtime.block_on(async {
        let (callers, relayed) = mpsc::unbounded_channel();
        serve(Daemon::start(home, environment, store, callers)?, relayed, ready).await
    });
    runtime.shutdown_background();
    served.map(|()| Ending::Stopped)
}

/// `None` if another daemon holds it and answers.
fn take_lock(home: &Home) -> Result<Option<Lock>, Refusal> {
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        if let Some(lock) = Lock::try_take(&home.daemon_lock())? {
            return Ok(Some(lock));
        }
        if UnixStream::connect(home.daemon_socket()?).is_ok() {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(Refusal::failure(
        format!("another process holds {}, and does not answer", home.daemon_lock().display()),
        "let `inspan db restore` finish, or stop the daemon of any other home that shares this database",
    ))
}

async fn serve(
    daemon: Arc<Daemon>,
    relayed: mpsc::UnboundedReceiver<api::Relayed>,
    ready: impl FnOnce(),
) -> Result<(), Refusal> {
    let socket = daemon.home.daemon_socket()?;
    files::remove(&socket)?;
    let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
    let mut terminate = signal(SignalKind::terminate()).at("handle signals for", &socket)?;
    let mut interrupt = signal(SignalKind::interrupt()).at("handle signals for", &socket)?;

    let _watcher = watcher::start(&daemon, socket.clone());
    let executor = tokio::spawn(executor::run(Arc::clone(&daemon)));
    tokio::spawn(spares::run(Arc::clone(&daemon)));
    tokio::spawn(awake::run(Arc::clone(&daemon)));
    let scheduler = tokio::spawn(schedules::run(Arc::clone(&daemon)));
    let server = tokio::spawn(api::serve(Arc::clone(&daemon), api::Callers { listener, relayed }));
    daemon.reopen_web().await;
    tracing::info!(pid = std::process::id(), version = daemon.version, "started");
    ready();

    let mut world = daemon.world.clone();
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = daemon.stopping() => {}
        _ = world.wait_for(|_| false) => tracing::error!("the engine has failed"),
    }
    daemon.stop(Stop::Daemon);
    executor.abort();
    scheduler.abort();
    // A landing holds locks in the user's checkout, and takes a moment.
    let _no_landing = daemon.landings.write().await;
    let _ = tokio::time::timeout(FAREWELL, server).await;
    files::remove(&socket)?;
    tracing::info!("stopped");
    Ok(())
}
