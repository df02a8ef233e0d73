//! Keeping the machine from idle sleep while runs are at work.

use std::process::Stdio;
use std::sync::Arc;

use inspan_core::State;
use inspan_sys::files;
use tokio::process::{Child, Command};

use crate::state::Daemon;

/// Each holds sleep off until `cat` ends, which it does when the daemon lets go or dies.
const INHIBITORS: [&[&str]; 2] = [
    &["systemd-inhibit", "--what=idle", "--who=inspan", "--why=Agents are at work", "cat"],
    &["caffeinate", "-i", "cat"],
];

pub(crate) async fn run(daemon: Arc<Daemon>) {
    let mut worlds = daemon.world.clone();
    // `Some(None)` if the machine has no way to be kept awake.
    let mut inhibitor: Option<Option<Child>> = None;
    loop {
        let world = Arc::clone(&worlds.borrow_and_update());
        let at_work = world.tasks.values().any(|task| task.status.state == State::Running);
        if at_work && world.policy.keep_awake {
            inhibitor.get_or_insert_with(|| inhibit(&daemon));
        } else {
            inhibitor = None;
        }
        if worlds.changed().await.is_err() {
            return;
        }
    }
}

fn inhibit(daemon: &Daemon) -> Option<Child> {
    INHIBITORS.iter().find_map(|argv| {
        let mut command =
            Command::new(files::find_program(argv[0], daemon.environment.get("PATH"))?);
        command.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().inspect_err(|error| tracing::warn!("cannot run {}: {error}", argv[0])).ok()
    })
}
