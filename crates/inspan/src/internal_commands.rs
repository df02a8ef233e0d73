//! The commands that inspan runs itself, or sets up other programs to. Each run starts several, so
//! they are parsed without building the rest of the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use inspan_core::{Environment, UserError};
use inspan_sandbox::SandboxDir;
use inspan_sys::{IoContext, RunDir};

use crate::client::DETACHED_DAEMON;
use crate::commands::{self, agent_hook, relay_and_worker};
use crate::context::Context;
use crate::exit::Exit;
use crate::printer::Printer;
use crate::runtime::block_on;

#[derive(Parser)]
#[command(name = "inspan", disable_help_subcommand = true)]
pub(crate) enum InternalCommand {
    /// Runs the daemon, for a command that found none
    #[command(skip)]
    DetachedDaemon,
    /// Passes a call of an agent's hook to its host
    Hook,
    /// Supervises one run
    Host { dir: PathBuf, socket: PathBuf },
    /// Removes the workspace of `init` once that has ended
    RemoveTrial { token: String },
    /// Sets up a sandbox, and starts the commands that are sent to it
    Sandbox,
    /// Runs a command in a run's sandbox
    #[command(name = "confined")]
    InRunsSandbox {
        dir: PathBuf,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Runs a command in a sandbox of its own
    #[command(name = "confine")]
    InNewSandbox {
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
    /// Has one of git-crypt's filters run outside the sandbox
    GitCrypt { socket: PathBuf, filter: String },
    /// Runs git with a stash that is the task's own
    OwnStash {
        workspace: PathBuf,
        #[arg(last = true)]
        args: Vec<OsString>,
    },
    /// Tries to reach the decoys of `doctor`
    TryDecoys { dir: PathBuf, pid: i32, port: u16, udp_port: u16 },
    /// Connects another machine to this one's daemon or worker service
    Relay { task: Option<String>, run: Option<String> },
    /// Serves a task on a worker
    #[command(name = "keep")]
    WorkerAgent {
        task: String,
        run: String,
        #[arg(long)]
        briefly: bool,
    },
}

impl InternalCommand {
    /// `None` if this process was given any other command.
    pub(crate) fn of_this_process() -> Option<Self> {
        if std::env::args_os().skip(1).eq(DETACHED_DAEMON) {
            return Some(Self::DetachedDaemon);
        }
        let name = std::env::args_os().nth(1)?;
        Self::has_subcommand(name.to_str()?).then(Self::parse)
    }

    pub(crate) fn run(self, out: Printer) -> Result<ExitCode, UserError> {
        // These two stand in for the program that they run.
        if !matches!(self, Self::InRunsSandbox { .. } | Self::OwnStash { .. }) {
            inspan_sys::inherit_nothing();
        }
        let environment: Environment = std::env::vars_os().collect();
        let exit = match self {
            Self::InRunsSandbox { dir, command } => {
                return Ok(inspan_sandbox::run_inside(&SandboxDir(dir), command, environment));
            }
            Self::InNewSandbox { command } => {
                return Ok(inspan_sandbox::run_once(command, environment));
            }
            Self::GitCrypt { socket, filter } => {
                return Ok(inspan_sandbox::run_crypt_filter(&socket, &filter).at("use", &socket)?);
            }
            Self::OwnStash { workspace, args } => {
                let git = inspan_git::Git::new(environment);
                let status = git.run_with_own_stash(&workspace, &args)?;
                return Ok(ExitCode::from(status.code().unwrap_or(1) as u8));
            }
            Self::DetachedDaemon => commands::daemon::run(environment, true)?,
            Self::Hook => {
                agent_hook::hook(&environment);
                Exit::Success
            }
            Self::Host { dir, socket } => {
                inspan_host::run(&RunDir { dir }, &socket)?;
                Exit::Success
            }
            Self::RemoveTrial { token } => {
                commands::remove_trial(&token, &Context::new(environment, None, out)?)?
            }
            Self::Sandbox => {
                inspan_sandbox::serve().at("serve", "the sandbox")?;
                Exit::Success
            }
            Self::TryDecoys { dir, pid, port, udp_port } => {
                inspan_sandbox::try_decoys(&dir, pid, port, udp_port);
                Exit::Success
            }
            Self::Relay { task, run } => {
                let client = Context::new(environment, None, out)?.client;
                block_on(relay_and_worker::relay(task.zip(run), client))?
            }
            Self::WorkerAgent { task, run, briefly } => {
                block_on(relay_and_worker::run_worker_agent(&task, &run, briefly, environment))?
            }
        };
        Ok(exit.into())
    }
}
