//! With `--host`: the commands that work on a machine's own files, and so are run there.

use std::io::{IsTerminal, stdin, stdout};
use std::os::unix::process::CommandExt;

use inspan_core::Refusal;

use crate::args::{ClientCommand, Command, ListArgs, NotesArgs};
use crate::client::ssh::{self, Ssh};

/// Whether it needs more than the daemon's API.
pub(crate) fn needs_files(command: &Command) -> bool {
    use ClientCommand::*;
    matches!(
        command,
        Command::Daemon(_)
            | Command::Demo { .. }
            | Command::Mcp { .. }
            | Command::Client(
                Init(_)
                    | Trust(_)
                    | Flow { .. }
                    | Doctor { .. }
                    | Db(_)
                    | Import(_)
                    | List(ListArgs { repo: Some(_), .. })
                    | Notes(NotesArgs { id: None, .. })
            )
    )
}

/// Becomes ssh, running this very command line there. It returns only if it cannot.
pub(crate) fn run_there(ssh: &Ssh) -> Refusal {
    let mut args: Vec<_> = std::env::args_os().skip(1).collect();
    if let Some(at) = args.iter().position(|arg| arg.as_encoded_bytes().starts_with(b"--host")) {
        args.drain(at..=at + usize::from(args[at] == "--host"));
    }
    ssh::cannot_run(&ssh.inspan(args, stdin().is_terminal() && stdout().is_terminal()).exec())
}
