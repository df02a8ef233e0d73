//! The `inspan` program: the CLI, and also the daemon, the host and the sandbox's helpers.
//!
//! It is a library because cargo can then compile it beside the daemon's crate, and not after it.

mod args;
mod client;
mod commands;
mod context;
mod exit;
mod mcp;
mod parse_time;
mod printer;
mod render;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use inspan_core::{Environment, UserError};
use inspan_sandbox::SandboxDir;
use inspan_sys::{Home, IoContext, RunDir};

use self::args::{Args, Command, DaemonCommand, WrapperCommand};
use self::client::ssh::Ssh;
use self::commands::demo::DemoBoard;
use self::context::Context;
use self::exit::{Exit, Outcome};
use self::printer::Printer;

pub fn main() -> ExitCode {
    let args = Args::try_parse();
    let json = match &args {
        Ok(args) => args.json,
        Err(_) => std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json"),
    };
    let out = Printer { json };
    let result = match args {
        Ok(Args { command: Some(Command::Wrapper(command)), .. }) => run_wrapper(command),
        Ok(Args { command, host, .. }) => run(command, host.map(Ssh::new), out).map(ExitCode::from),
        Err(error) => usage_error(&error, json).map(ExitCode::from),
    };
    result.unwrap_or_else(|error| {
        out.error(&error);
        Exit::from(error.kind).into()
    })
}

fn run_wrapper(command: WrapperCommand) -> Result<ExitCode, UserError> {
    let environment: Environment = std::env::vars_os().collect();
    Ok(match command {
        WrapperCommand::Confined { dir, command } => {
            inspan_sandbox::run_inside(&SandboxDir(dir), command, environment)
        }
        WrapperCommand::Confine { command } => {
            inspan_sys::inherit_nothing();
            inspan_sandbox::run_once(command, environment)
        }
        WrapperCommand::OwnStash { workspace, args } => {
            let status = inspan_git::Git::new(environment).run_with_own_stash(&workspace, &args)?;
            ExitCode::from(status.code().unwrap_or(1) as u8)
        }
    })
}

fn run(command: Option<Command>, ssh: Option<Ssh>, out: Printer) -> Outcome {
    inspan_sys::inherit_nothing();
    let environment: Environment = std::env::vars_os().collect();
    let Some(command) = command else {
        if out.json || !commands::board::has_terminal() {
            return Err(UserError::bad_input(
                "the board needs a terminal",
                "see `inspan list`, `inspan web` or `inspan help`",
            ));
        }
        return block_on(commands::board::board(&Context::new(environment, ssh, out)?));
    };
    if let Some(ssh) = &ssh
        && commands::over_ssh::needs_remote_files(&command)
    {
        return Err(commands::over_ssh::exec_remotely(ssh));
    }
    match command {
        Command::Keep { task, run, briefly } => {
            block_on(commands::remote_helpers::run_worker_agent(&task, &run, briefly, environment))
        }
        Command::Relay { task, run } => block_on(commands::remote_helpers::relay(
            task.zip(run),
            Context::new(environment, None, out)?.client,
        )),
        Command::Host { dir, socket } => {
            inspan_host::run(&RunDir { dir }, &socket).map(|()| Exit::Success)
        }
        Command::RemoveTrial { token } => {
            commands::remove_trial(&token, &Context::new(environment, None, out)?)
        }
        Command::Sandbox => {
            inspan_sandbox::serve().at("serve", "the sandbox")?;
            Ok(Exit::Success)
        }
        Command::TryDecoys { dir, pid, port, udp_port } => {
            inspan_sandbox::try_decoys(&dir, pid, port, udp_port);
            Ok(Exit::Success)
        }
        Command::Wrapper(_) => unreachable!("`main` runs these"),
        Command::Hook => {
            commands::agent_hook::hook(&environment);
            Ok(Exit::Success)
        }
        Command::Mcp { answers } => {
            block_on(mcp::serve(Context::new(environment, ssh, out)?.client, answers))
        }
        Command::Completions { shell } => {
            Ok(commands::man_and_completions::completions(shell, out))
        }
        Command::Man { dir } => commands::man_and_completions::man(&dir, out),
        Command::Demo { board, web } => {
            let audience =
                if board { Some(DemoBoard::Board) } else { web.then_some(DemoBoard::Web) };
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
    // Do not wait for a thread that is blocked reading standard input.
    runtime.shutdown_background();
    outcome
}

/// clap reports `--help` and `--version` as errors too.
fn usage_error(error: &clap::Error, json: bool) -> Outcome {
    if json && !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        return Err(UserError::bad_input(args::error_summary(error), "see `inspan help`"));
    }
    let _ = error.print();
    Ok(if error.use_stderr() { Exit::BadInput } else { Exit::Success })
}
