//! A host: the process that owns one run, and outlives the daemon.
//!
//! It takes the run's lock, says who it is on standard output, and starts nothing until the
//! daemon, having stored that identity, sends a [`LaunchRequest`] on standard input.

mod agent_launch_files;
mod child_process;
pub mod client;
mod codex_sandbox_relay;
mod find_sandbox_bypass_settings;
mod git_stash_wrapper;
pub mod journal;
mod nonblocking_io;
mod publish_events;
pub mod repaint_and_detach;
mod run_limits;
mod run_pty;
mod run_sandbox;
mod scrollback;
mod spawn_and_liveness;
mod supervise;
mod terminal_emulator;
mod viewers;

use std::io::{self, BufRead, Write};
use std::os::unix::net::UnixListener;
use std::path::Path;

use inspan_core::UserError;
use inspan_protocol::host::{self, AGENT_DIR, LaunchRequest};
use inspan_sys::{IoContext, Lock, RunDir, faults, files, process};

pub use self::find_sandbox_bypass_settings::sandbox_overrides;
use self::journal::Journal;
pub use self::spawn_and_liveness::{
    HostAwaitingPermit, STOP_TIMEOUT, end_leftovers, grant, is_dead,
};
use self::supervise::Host;
pub use self::terminal_emulator::Screen;

pub fn run(place: &RunDir, socket: &Path) -> Result<(), UserError> {
    process::leave_session();
    process::adopt_orphans().at("become the reaper of", &place.dir)?;
    files::private_dir(&place.dir)?;
    // This may wait for an earlier host that is exiting because its daemon died before answering.
    let _lock = Lock::take(&place.lock())?;
    files::remove(socket)?;
    let listener = UnixListener::bind(socket).at("listen on", socket)?;
    let hosted = host(place, socket, listener);
    files::remove(socket)?;
    files::remove(&place.scratch())?;
    files::remove(&place.dir.join(AGENT_DIR))?;
    hosted
}

fn host(place: &RunDir, socket: &Path, listener: UnixListener) -> Result<(), UserError> {
    let Some(mut launch) = claim_permit().at("claim the permit for", &place.dir)? else {
        return Ok(());
    };
    faults::point("host-after-permit");
    files::private_dir(&place.scratch())?;
    agent_launch_files::write(&place.dir.join(AGENT_DIR), &std::mem::take(&mut launch.files))?;
    if launch.driver.in_terminal() {
        launch.environment.set("INSPAN_RUN_SOCKET", socket);
        launch.environment.set(
            "INSPAN_RUN_PROGRAM",
            process::this_program_for_others().at("find", "inspan itself")?,
        );
    }
    let journal = Journal::create(&place.journal(), launch.log_limit)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let hosted =
        runtime.and_then(|runtime| runtime.block_on(Host::run(place, launch, journal, listener)));
    Ok(hosted.at("host", &place.dir)?)
}

/// `None` if another host got the permit, or the daemon died first.
fn claim_permit() -> io::Result<Option<LaunchRequest>> {
    let me = process::identify(std::process::id())?;
    let mut answer = String::new();
    let mut claim = io::stdout();
    if claim.write_all(host::line(&me).as_bytes()).and_then(|()| claim.flush()).is_ok() {
        io::stdin().lock().read_line(&mut answer)?;
    }
    Ok(serde_json::from_str(&answer).ok())
}
