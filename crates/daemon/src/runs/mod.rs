//! Supervising runs: giving a host its permit, following it, and proving it dead.
//!
//! A [`Runner`] is one way to run: on this machine (`local`) or on a worker (`pool`). To add
//! another, implement the trait in a new module and list it where `startup.rs` builds the
//! [`RunSupervisor`]. `launch_request` says what a host runs, and `monitor` follows a host wherever it is.

mod launch_request;
mod local;
mod monitor;
mod pool;
mod require_sandbox;
mod secret_paths;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use inspan_core::planner_input::RunUpdate;
use inspan_core::{RunId, Task};
use inspan_sys::Home;

pub(crate) use self::launch_request::LaunchRequestBuilder;
pub(crate) use self::local::LocalRunner;
pub(crate) use self::monitor::{HostConnectionCounter, RunMonitor};
pub(crate) use self::pool::PoolRunner;
use crate::engine::EngineHandle;
use crate::state_reader::{StateReader, TaskWatch};

pub(crate) trait Runner: Send + Sync {
    /// Whether this runner takes the task's runs. The answer must be the same after a restart.
    fn accepts(&self, task: &Task) -> bool;

    /// Starts the run unless it already has a host, and follows it until all its processes are
    /// dead. Returns how it ended, or `None` if the planner has abandoned it.
    ///
    /// The next daemon calls this again after a crash, so every step must be safe to repeat.
    fn run<'a>(&'a self, monitor: &'a mut RunMonitor) -> BoxFuture<'a, Option<RunUpdate>>;
}

#[derive(Clone)]
pub(crate) struct RunSupervisor {
    home: Arc<Home>,
    engine: EngineHandle,
    state: StateReader,
    connections: HostConnectionCounter,
    runners: Arc<[Box<dyn Runner>]>,
}

impl RunSupervisor {
    /// A run goes to the first of `runners` that accepts its task.
    pub(crate) fn new(
        home: Arc<Home>,
        engine: EngineHandle,
        state: StateReader,
        connections: HostConnectionCounter,
        runners: Vec<Box<dyn Runner>>,
    ) -> Self {
        Self { home, engine, state, connections, runners: runners.into() }
    }

    /// `is_inherited` says that an earlier daemon may have begun the run.
    pub(crate) async fn run(self, watch: TaskWatch, id: RunId, is_inherited: bool) {
        let Some(mut monitor) = RunMonitor::new(&self, watch, id, is_inherited) else { return };
        let Some(runner) = self.runners.iter().find(|runner| runner.accepts(&monitor.task)) else {
            return monitor
                .report(RunUpdate::HostFailed("no runner accepts this task".into()))
                .await;
        };
        if let Some(ending) = runner.run(&mut monitor).await {
            monitor.report(ending).await;
        }
    }
}
