//! The daemon: the only writer of a home's store.
//!
//! The `engine` feeds the planner and stores what it decides. The `executor` makes each task's
//! activity happen through `jobs`, `runs` and `forge_sync`, which report back. The `api` turns
//! requests into commands through `intake`, and answers reads through `queries`.
//!
//! Each part is a cheap handle that holds only the handles it needs; `startup` builds them all.
//! `blocking_calls` has the rule for blocking calls.

mod api;
mod base_branch_config;
mod blocking_calls;
mod cleanup;
mod config_watcher;
mod cron;
mod cursor_file;
mod engine;
mod executor;
mod forge_clients;
mod forge_sync;
mod goal_task_results;
mod http_responses;
mod import;
mod intake;
mod jobs;
mod keep_awake;
mod last_visit;
mod live_config;
mod log_errors;
mod notifier;
mod orphaned_worktrees;
mod pools;
mod preview_processes;
mod process_env_markers;
mod queries;
mod request_context;
mod runs;
mod sandbox;
mod save_ignored_files;
mod schedule_runner;
mod scratch_workspace;
pub mod setup_trial;
mod shutdown;
mod spares;
mod startup;
mod state_reader;
mod step_prompts;
mod task_env_and_attachments;
mod trace;
mod web;
mod web_pages;
mod workspace_paths;
mod workspace_ports;

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use inspan_core::{Environment, UserError};
use inspan_store::Store;
use inspan_sys::{Home, IoContext, Lock, allocator_tuning};

pub use self::base_branch_config::CommittedFiles;
pub use self::pools::{WorkerProbeResult, probe};
pub use self::trace::OtlpClient;

/// How long a daemon that is stopping gets to release the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an idle blocking thread is kept.
const THREAD_KEEP_ALIVE: Duration = Duration::from_millis(500);

/// Why [`run`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitReason {
    Stopped,
    AlreadyRunning,
}

/// Serves `home` until it is told to stop. `ready` is called once requests are taken. The caller
/// must exit when this returns: jobs may be under way, and the next daemon will repeat them.
pub fn run(
    home: Home,
    environment: Environment,
    // Not generic, or much of this crate would be compiled again in its caller.
    ready: &dyn Fn(),
) -> Result<ExitReason, UserError> {
    home.create()?;
    inspan_sys::process::allow_many_files();
    allocator_tuning::use_one_heap();
    let Some(lock) = take_lock(&home)? else { return Ok(ExitReason::AlreadyRunning) };
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    let store = Store::open(&home.database(), &lock)?;
    // The lock is held until the process exits, so that no thread still writes once the next daemon
    // can start.
    std::mem::forget(lock);

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .thread_keep_alive(THREAD_KEEP_ALIVE)
        .on_thread_stop(allocator_tuning::trim);
    let runtime = runtime.build().at("start the daemon of", home.dir())?;
    let served = runtime.block_on(startup::serve(home, environment, store, ready));
    runtime.shutdown_background();
    served.map(|()| ExitReason::Stopped)
}

/// `None` if another daemon holds it and answers.
fn take_lock(home: &Home) -> Result<Option<Lock>, UserError> {
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while Instant::now() < deadline {
        if let Some(lock) = Lock::try_take(&home.daemon_lock())? {
            return Ok(Some(lock));
        }
        if UnixStream::connect(home.daemon_socket()?).is_ok() {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(UserError::failure(
        format!("another process holds {}, and does not answer", home.daemon_lock().display()),
        "let `inspan db restore` finish, or stop the daemon of any other home that shares this database",
    ))
}
