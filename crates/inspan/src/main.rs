//! The `inspan` command: a client of the daemon, and the daemon and the host as well.

mod args;
mod client;
mod commands;
mod context;
mod mcp;
mod out;
mod render;
mod signals;
mod start_time;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use inspan_core::{Environment, Refusal, RefusalKind};
use inspan_sandbox::SandboxDir;
use inspan_sys::{At, Home, RunPlace};

use self::args::{Args, Command, DaemonCommand};
use self::client::ssh::Ssh;
use self::commands::demo::Interface;
use self::context::Context;
use self::out::Out;

/// The exit codes of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Success = 0,
    Failure = 1,
    BadInput = 2,
    NeedsYou = 3,
    Cancelled = 4,
    Conflict = 5,
    TimedOut = 124,
    Detached = 130,
}

type Outcome = Result<Exit, Refusal>;

fn main() -> ExitCode {
    let (out, outcome) = match Args::try_parse() {
        // These end as the command that they run does.
        Ok(Args { command: Some(Command::Confined { dir, command }), .. }) => {
            return inspan_sandbox::run_inside(
                &SandboxDir(dir),
                command,
                std::env::vars_os().collect(),
            );
        }
        Ok(Args { command: Some(Command::Confine { command }), .. }) => {
            inspan_sys::inherit_nothing();
            return inspan_sandbox::run_once(command, std::env::vars_os().collect());
        }
        Ok(Args { command: Some(Command::OwnStash { workspace, args }), .. }) => {
            let git = inspan_git::Git::new(std::env::vars_os().collect());
            match git.run_with_own_stash(&workspace, &args) {
                Ok(status) => return ExitCode::from(status.code().unwrap_or(1) as u8),
                Err(error) => (Out { json: false }, Err(error.into())),
            }
        }
        Ok(Args { command, host, json }) => {
            (Out { json }, run(command, host.map(Ssh::new), Out { json }))
        }
        Err(error) => {
            let json = std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json");
            (Out { json }, misuse(&error, json))
        }
    };
    let exit = outcome.unwrap_or_else(|refusal| {
        out.error(&refusal);
        match refusal.kind {
            RefusalKind::Failure | RefusalKind::Forbidden => Exit::Failure,
            RefusalKind::BadInput | RefusalKind::NotFound => Exit::BadInput,
            RefusalKind::Conflict => Exit::Conflict,
        }
    });
    ExitCode::from(exit as u8)
}

fn run(command: Option<Command>, ssh: Option<Ssh>, out: Out) -> Outcome {
    inspan_sys::inherit_nothing();
    let environment: Environment = std::env::vars_os().collect();
    let Some(command) = command else {
        if out.json || !commands::board::has_terminal() {
            return Err(Refusal::bad_input(
                "the board needs a terminal",
                "see `inspan list`, `inspan web` or `inspan help`",
            ));
        }
        return block_on(commands::board::board(&Context::new(environment, ssh, out)?));
    };
    if let Some(ssh) = ssh.as_ref().filter(|_| commands::over_ssh::needs_remote_files(&command)) {
        return Err(commands::over_ssh::exec_remotely(ssh));
    }
    match command {
        Command::Keep { task, run, briefly } => {
            block_on(commands::relay::keep(&task, &run, briefly, environment))
        }
        Command::Relay { task, run } => block_on(commands::relay::relay(
            task.zip(run),
            Context::new(environment, None, out)?.client,
        )),
        Command::Host { dir, socket } => {
            inspan_host::run(&RunPlace { dir }, &socket).map(|()| Exit::Success)
        }
        Command::RemoveTrial { token } => {
            commands::remove_trial(&token, &Context::new(environment, None, out)?)
        }
        Command::Sandbox => {
            Ok(inspan_sandbox::serve().at("serve", "the sandbox").map(|()| Exit::Success)?)
        }
        Command::TryDecoys { dir, pid, port } => {
            inspan_sandbox::try_decoys(&dir, pid, port);
            Ok(Exit::Success)
        }
        Command::Confined { .. } | Command::Confine { .. } | Command::OwnStash { .. } => {
            unreachable!("`main` runs these")
        }
        Command::Hook => {
            commands::hook::hook(&environment);
            Ok(Exit::Success)
        }
        Command::Mcp { answers } => {
            block_on(mcp::serve(Context::new(environment, ssh, out)?.client, answers))
        }
        Command::Completions { shell } => Ok(commands::manual::completions(shell, out)),
        Command::Man { dir } => commands::manual::man(&dir, out),
        Command::Demo { board, web } => {
            let audience =
                if board { Some(Interface::Board) } else { web.then_some(Interface::Web) };
            block_on(commands::demo::demo(environment, audience, out))
        }
        Command::Daemon(DaemonCommand::Run { detached }) => {
            commands::daemon::run(Home::find(&environment)?, environment, detached)
        }
        Command::Client(command) => {
            block_on(commands::dispatch(command, &Context::new(environment, ssh, out)?))
        }
        Command::Daemon(DaemonCommand::Control(command)) => {
            block_on(commands::daemon::control(command, &Context::new(environment, ssh, out)?))
        }
    }
}

fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.at("start", "inspan")?;
    let outcome = runtime.block_on(command);
    // A thread may still be waiting for a line that nobody will type.
    runtime.shutdown_background();
    outcome
}

/// Help and the version arrive as errors too.
fn misuse(error: &clap::Error, json: bool) -> Outcome {
    if json && !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        return Err(Refusal::bad_input(args::complaint(error), "see `inspan help`"));
    }
    let _ = error.print();
    Ok(if error.use_stderr() { Exit::BadInput } else { Exit::Success })
}
