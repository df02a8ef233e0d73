//! The `inspan` program: the CLI, and also the daemon, the host and the sandbox's helpers.
//!
//! It is a library because cargo can then compile it beside the daemon's crate, and not after it.

mod args;
mod client;
mod commands;
mod context;
mod exit;
mod internal_commands;
mod mcp;
mod parse_time;
mod printer;
mod render;
mod runtime;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use inspan_core::{Environment, UserError};

use self::args::{Args, Command, DaemonCommand};
use self::client::ssh::Ssh;
use self::commands::demo::DemoInterface;
use self::context::Context;
use self::exit::{Exit, ExitResult};
use self::internal_commands::InternalCommand;
use self::printer::Printer;
use self::runtime::block_on;

pub fn main() -> ExitCode {
    let mut out = Printer { json: false };
    let result = match InternalCommand::of_this_process() {
        Some(command) => command.run(out),
        None => match Args::try_parse() {
            Ok(Args { command, host, json }) => {
                out.json = json;
                run(command, host.map(Ssh::new), out)
            }
            Err(error) => {
                let mut args = std::env::args_os().take_while(|arg| arg != "--");
                out.json = args.any(|arg| arg == "--json");
                usage_error(&error, out.json)
            }
        }
        .map(ExitCode::from),
    };
    result.unwrap_or_else(|error| {
        out.error(&error);
        Exit::from(error.kind).into()
    })
}

fn run(command: Option<Command>, ssh: Option<Ssh>, out: Printer) -> ExitResult {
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
        Command::Mcp { answers } => {
            block_on(mcp::serve(Context::new(environment, ssh, out)?.client, answers))
        }
        Command::Completions { shell } => {
            Ok(commands::man_and_completions::completions(shell, out))
        }
        Command::Man { dir } => commands::man_and_completions::man(&dir, out),
        Command::Demo { board, web } => {
            let audience =
                if board { Some(DemoInterface::Board) } else { web.then_some(DemoInterface::Web) };
            block_on(commands::demo::demo(environment, audience, out))
        }
        Command::Daemon(DaemonCommand::Run) => commands::daemon::run(environment, false),
        Command::Client(command) => {
            block_on(commands::dispatch(command, &Context::new(environment, ssh, out)?))
        }
        Command::Daemon(DaemonCommand::Control(command)) => {
            block_on(commands::daemon::control(command, &Context::new(environment, ssh, out)?))
        }
    }
}

/// clap reports `--help` and `--version` as errors too.
fn usage_error(error: &clap::Error, json: bool) -> ExitResult {
    if json && !matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        return Err(UserError::bad_input(args::error_summary(error), "see `inspan help`"));
    }
    let _ = error.print();
    Ok(if error.use_stderr() { Exit::BadInput } else { Exit::Success })
}
