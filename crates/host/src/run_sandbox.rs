//! The run's sandbox: starting it before the process, and turning its network requests into asks.

use std::collections::BTreeMap;
use std::sync::mpsc::{SyncSender, sync_channel};

use inspan_core::allow_rules::ToolUse;
use inspan_core::run::{AgentRequest, RunEvent};
use inspan_core::sandbox::{SandboxBlock, Tier};
use inspan_core::workspace_script::Exit;
use inspan_protocol::host::{LaunchRequest, ProcessProtocol};
use inspan_sandbox::{Sandbox, SandboxDir};
use inspan_sys::files;
use tokio::sync::mpsc;

use crate::{git_stash_wrapper, nonblocking_io};

/// The prefix of the sandbox's request ids, which share a namespace with the agent's.
const REQUEST_PREFIX: &str = "inspan-host:";

/// A network host that a command wants to reach, and the channel for the answer.
type NetworkAccessRequest = (String, SyncSender<bool>);

pub(crate) struct RunSandbox {
    sandbox: Sandbox,
    ended: Option<nonblocking_io::Reader>,
    requests: mpsc::UnboundedReceiver<NetworkAccessRequest>,
    hosts: BTreeMap<String, NetworkDecision>,
}

enum NetworkDecision {
    Pending(Vec<SyncSender<bool>>),
    Made(bool),
}

pub(crate) enum SandboxEvent {
    Asked(RunEvent),
    /// The sandbox exited unexpectedly, so no more commands can run.
    Died,
}

impl RunSandbox {
    /// Changes `launch` so that a script runs inside. An agent stays outside, and has been told how
    /// to send its commands there. `Err` says how the run ends instead.
    pub(crate) fn start(
        launch: &mut LaunchRequest,
        dir: &SandboxDir,
    ) -> Result<Option<Self>, Exit> {
        let Some(spec) = launch.sandbox.take() else { return Ok(None) };
        if !launch.cwd.is_dir() {
            return Ok(None);
        }
        let unstartable = |error: &dyn std::fmt::Display| Exit::Unstartable(error.to_string());
        // Found now, as the worktree's own programs may come first on `PATH` from here on.
        if let Some(program) = launch.argv.first_mut().filter(|program| !program.contains('/')) {
            let found = files::find_program(program, launch.environment.get("PATH"));
            let found =
                found.ok_or_else(|| Exit::Unstartable(format!("`{program}` was not found")))?;
            *program = found.display().to_string();
        }
        if spec.tier == Tier::Off {
            let prepared =
                inspan_sandbox::prepare_unconfined(&spec, &mut launch.environment, &launch.cwd);
            prepared.map_err(|error| unstartable(&error))?;
            git_stash_wrapper::install(&mut launch.environment, &spec.workspace, &dir.bin())
                .map_err(|error| unstartable(&error))?;
            return Ok(None);
        }
        // A script cannot wait for a person. It is refused, and the ask comes if it then fails.
        let may_ask = !matches!(launch.driver, ProcessProtocol::Script);
        let (sender, requests) = mpsc::unbounded_channel();
        let ask = move |host: &str| {
            let (reply, answer) = sync_channel(1);
            may_ask
                && sender.send((host.to_owned(), reply)).is_ok()
                && answer.recv().unwrap_or(false)
        };
        let sandbox =
            Sandbox::start(&spec, &launch.environment, dir, ask).map_err(|error| match error {
                inspan_sandbox::Error::Killed => Exit::Signal(9),
                error => unstartable(&error),
            })?;
        if launch.driver.is_command() {
            launch.argv.splice(..0, Sandbox::prefix(dir).map_err(|error| unstartable(&error))?);
        } else {
            Sandbox::write_wrapper(dir).map_err(|error| unstartable(&error))?;
        }
        let ended = sandbox
            .watch()
            .and_then(nonblocking_io::reader)
            .map_err(|error| unstartable(&error))?;
        Ok(Some(Self { sandbox, ended: Some(ended), requests, hosts: BTreeMap::new() }))
    }

    /// Cancel safe.
    pub(crate) async fn next(&mut self) -> SandboxEvent {
        loop {
            let (host, reply) = tokio::select! {
                Some(request) = self.requests.recv() => request,
                Some(_) = async { Some(self.ended.as_ref()?.readable().await) } => {
                    self.ended = None;
                    return SandboxEvent::Died;
                }
                else => std::future::pending().await,
            };
            match self.hosts.get_mut(&host) {
                Some(NetworkDecision::Made(is_allowed)) => {
                    let _ = reply.send(*is_allowed);
                }
                Some(NetworkDecision::Pending(waiting)) => waiting.push(reply),
                None => {
                    self.hosts.insert(host.clone(), NetworkDecision::Pending(vec![reply]));
                    let request = format!("{REQUEST_PREFIX}{host}");
                    let about =
                        AgentRequest::Permission { tool_use: ToolUse::network(host), detail: None };
                    return SandboxEvent::Asked(RunEvent::Asked { request, about });
                }
            }
        }
    }

    /// Returns false if the request is not one of the sandbox's.
    pub(crate) fn answer(&mut self, request: &str, is_allowed: bool) -> bool {
        let decision =
            request.strip_prefix(REQUEST_PREFIX).and_then(|host| self.hosts.get_mut(host));
        let Some(decision) = decision else { return false };
        if let NetworkDecision::Pending(waiting) = decision {
            for reply in waiting.drain(..) {
                let _ = reply.send(is_allowed);
            }
            *decision = NetworkDecision::Made(is_allowed);
        }
        true
    }

    /// The blocks that made commands fail since the last call.
    pub(crate) fn take_blocks(&mut self) -> Vec<SandboxBlock> {
        self.sandbox.take_blocks()
    }

    pub(crate) fn begin_to_stop(&mut self) {
        self.ended = None;
        self.sandbox.begin_to_stop();
    }
}
