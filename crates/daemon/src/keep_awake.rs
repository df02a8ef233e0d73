//! Keeping the machine from idle sleep while tasks are running.

use std::process::Stdio;
use std::sync::Arc;

use inspan_core::Environment;
use inspan_core::task::State;
use inspan_sys::files;
use tokio::process::{Child, Command};

use crate::blocking_calls::RunBlocking;
use crate::log_errors::LogErrorExt;
use crate::state_reader::StateReader;

/// Each prevents sleep until `cat` ends, which happens when the daemon closes its stdin or dies.
const INHIBITORS: [&[&str]; 2] = [
    &["systemd-inhibit", "--what=idle", "--who=inspan", "--why=Agents are at work", "cat"],
    &["caffeinate", "-i", "cat"],
];

pub(crate) async fn run(state: StateReader, environment: Arc<Environment>) {
    let mut worlds = state.subscribe();
    // `Some(None)` if no inhibitor could be started.
    let mut inhibitor: Option<Option<Child>> = None;
    loop {
        let world = Arc::clone(&worlds.borrow_and_update());
        let is_busy = world.tasks.outside_backlog().any(|task| task.status.state == State::Running);
        if !is_busy || !world.policy.keep_awake {
            inhibitor = None;
        } else if inhibitor.is_none() {
            let started = environment.offload(|environment| Ok(inhibit(environment))).await;
            inhibitor = started.or_log("keep the machine awake");
        }
        if worlds.changed().await.is_err() {
            return;
        }
    }
}

fn inhibit(environment: &Environment) -> Option<Child> {
    INHIBITORS.iter().find_map(|argv| {
        let mut command = Command::new(files::find_program(argv[0], environment.get("PATH"))?);
        command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().or_log(&format!("run {}", argv[0]))
    })
}
