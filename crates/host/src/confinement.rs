//! The run's sandbox: starting it before the process, and putting its questions to a person.

use std::collections::BTreeMap;
use std::sync::mpsc::{SyncSender, sync_channel};

use inspan_core::allow::ToolUse;
use inspan_core::sandbox::{Block, Tier};
use inspan_core::{Exit, Request, RunEvent};
use inspan_protocol::host::{Driver, Launch};
use inspan_sandbox::{Sandbox, SandboxDir};
use inspan_sys::files;
use tokio::sync::mpsc;

use crate::{git_wrapper, wire};

/// Of the ids of its requests, which share a namespace with the agent's.
const REQUEST_PREFIX: &str = "inspan-host:";

/// A host that a command wants, and the connection that waits for the answer.
type Wanted = (String, SyncSender<bool>);

pub(crate) struct Confinement {
    sandbox: Sandbox,
    ended: Option<wire::Reader>,
    wanted: mpsc::UnboundedReceiver<Wanted>,
    hosts: BTreeMap<String, Decision>,
}

enum Decision {
    Awaited(Vec<SyncSender<bool>>),
    Made(bool),
}

pub(crate) enum News {
    Asked(RunEvent),
    /// Nobody told it to. No command can run any more.
    Died,
}

impl Confinement {
    /// Changes `launch` so that a script runs inside. An agent stays outside, and has been told how
    /// to send its commands there. `Err` says how the run ends instead.
    pub(crate) fn start(launch: &mut Launch, dir: &SandboxDir) -> Result<Option<Self>, Exit> {
        let Some(spec) = launch.sandbox.take().filter(|_| launch.cwd.is_dir()) else {
            return Ok(None);
        };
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
            git_wrapper::install(&mut launch.environment, &spec.workspace, &dir.bin())
                .map_err(|error| unstartable(&error))?;
            return Ok(None);
        }
        // A script cannot wait for a person. It is refused, and the ask comes if it then fails.
        let may_ask = !matches!(launch.driver, Driver::Script);
        let (sender, wanted) = mpsc::unbounded_channel();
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
        if matches!(launch.driver, Driver::Script | Driver::Command) {
            launch.argv.splice(..0, Sandbox::prefix(dir).map_err(|error| unstartable(&error))?);
        } else {
            Sandbox::write_wrapper(dir).map_err(|error| unstartable(&error))?;
        }
        let ended = sandbox.watch().and_then(wire::reader).map_err(|error| unstartable(&error))?;
        Ok(Some(Self { sandbox, ended: Some(ended), wanted, hosts: BTreeMap::new() }))
    }

    /// It loses nothing if it is cancelled.
    pub(crate) async fn next(&mut self) -> News {
        loop {
            let (host, reply) = tokio::select! {
                Some(wanted) = self.wanted.recv() => wanted,
                Some(_) = async { Some(self.ended.as_ref()?.readable().await) } => {
                    self.ended = None;
                    return News::Died;
                }
                else => std::future::pending().await,
            };
            match self.hosts.get_mut(&host) {
                Some(Decision::Made(is_allowed)) => drop(reply.send(*is_allowed)),
                Some(Decision::Awaited(waiting)) => waiting.push(reply),
                None => {
                    self.hosts.insert(host.clone(), Decision::Awaited(vec![reply]));
                    let request = format!("{REQUEST_PREFIX}{host}");
                    let about = Request::Permission { wish: ToolUse::network(host), detail: None };
                    return News::Asked(RunEvent::Asked { request, about });
                }
            }
        }
    }

    /// Whether the request was its own.
    pub(crate) fn answer(&mut self, request: &str, is_allowed: bool) -> bool {
        let decision =
            request.strip_prefix(REQUEST_PREFIX).and_then(|host| self.hosts.get_mut(host));
        let Some(decision) = decision else { return false };
        if let Decision::Awaited(waiting) = decision {
            waiting.drain(..).for_each(|reply| _ = reply.send(is_allowed));
            *decision = Decision::Made(is_allowed);
        }
        true
    }

    /// Those that commands have failed on since the last call.
    pub(crate) fn take_blocks(&mut self) -> Vec<Block> {
        self.sandbox.take_blocks()
    }

    pub(crate) fn begin_to_stop(&mut self) {
        self.ended = None;
        self.sandbox.begin_to_stop();
    }
}
