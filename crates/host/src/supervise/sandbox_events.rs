//! What the main loop does for the run's sandbox.

use std::io;

use inspan_core::run::{RequestAnswer, RunEvent};
use inspan_core::sandbox::SandboxSpec;
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{AGENT_DIR, LaunchRequest, PATH_DIR, ProcessProtocol};
use inspan_sandbox::{GuardedAgentSpawner, SandboxDir};
use inspan_sys::RunDir;
use rustix::process::Signal;

use super::Host;
use crate::codex_sandbox_relay;
use crate::run_sandbox::SandboxEvent;

/// Routes a confined agent's commands into the sandbox. Call this after the sandbox has started, so
/// that the sandbox's own git does not find the wrapper scripts on `PATH`.
pub(super) fn route_commands(launch: &mut LaunchRequest, place: &RunDir) -> Result<(), Exit> {
    let unstartable = |error: &dyn std::fmt::Display| Exit::Unstartable(error.to_string());
    codex_sandbox_relay::listen(launch, &SandboxDir(place.scratch()))
        .map_err(|error| unstartable(&error))?;
    let scripts = place.dir.join(AGENT_DIR).join(PATH_DIR);
    if scripts.is_dir() {
        let rest = launch.environment.get("PATH").into_iter().flat_map(std::env::split_paths);
        // A relative entry would find the worktree's programs.
        let path =
            std::env::join_paths([scripts].into_iter().chain(rest.filter(|dir| dir.is_absolute())));
        launch.environment.set("PATH", path.map_err(|error| unstartable(&error))?);
    }
    Ok(())
}

/// Where this machine does not allow the guard, the agent's commands are asked about instead, so that
/// nobody starts one unseen that could mislead its file tools.
pub(super) fn guard_file_tools(
    launch: &mut LaunchRequest,
    spec: &SandboxSpec,
    place: &RunDir,
) -> Option<GuardedAgentSpawner> {
    let request = launch.file_guard.take()?;
    let error =
        match GuardedAgentSpawner::new(spec, &SandboxDir(place.scratch()), request.hidden_names) {
            Ok(guard) => return Some(guard),
            Err(error) => error,
        };
    for argument in &mut launch.argv {
        if let Some(fallback) = request.fallback_arguments.get(argument) {
            argument.clone_from(fallback);
        }
    }
    if let ProcessProtocol::Acp(session) | ProcessProtocol::Native { session, .. } =
        &mut launch.driver
        && std::mem::take(&mut session.runs_unasked)
    {
        launch.notices.push(format!(
            "Commands are asked about, because the agent's file tools could follow a symlink out of \
             the workspace: {error}. To accept that, set `max_mode` and `mode` to `bypass`. \
             Commands then stay confined."
        ));
    }
    None
}

impl Host {
    pub(super) fn sandbox_event(&mut self, event: SandboxEvent) {
        match event {
            SandboxEvent::Asked(event) => self.event(event),
            // It counts as killed, so the run is tried again with a new one.
            SandboxEvent::Died => self.stop(Exit::Signal(Signal::KILL.as_raw())),
        }
    }

    /// Gives an answer to whoever asked: the sandbox, or else the agent.
    pub(super) fn answer(&mut self, request: &str, verdict: RequestAnswer) {
        let is_allowed = verdict == RequestAnswer::Allow;
        if self.confinement.as_mut().is_some_and(|sandbox| sandbox.answer(request, is_allowed)) {
            return self.event(RunEvent::Settled { request: request.to_owned() });
        }
        self.adapt(|adapter, out| adapter.answer(request, verdict, out));
    }

    /// Records what the sandbox blocked: as an event for the planner if this is a script, whose
    /// output already explains it, and as notices in the log for an agent.
    pub(super) fn record_blocks(&mut self) {
        let Some(sandbox) = &mut self.confinement else { return };
        let blocks = sandbox.take_blocks();
        if !self.is_script {
            for block in blocks {
                self.log.record(RunEvent::Notice { text: block.to_string() });
            }
        } else if !blocks.is_empty() {
            self.log.record(RunEvent::Blocked { blocks });
        }
    }

    /// Returns once the sandbox, and whatever its commands left running, has ended.
    pub(super) async fn end_sandbox(&mut self) -> io::Result<()> {
        self.record_blocks();
        let Some(sandbox) = self.confinement.take() else { return Ok(()) };
        let mut ending = tokio::task::spawn_blocking(move || drop(sandbox));
        loop {
            tokio::select! {
                ended = &mut ending => return Ok(ended?),
                request = self.log.viewers.next_request() => self.viewer_request(request),
            }
        }
    }
}
