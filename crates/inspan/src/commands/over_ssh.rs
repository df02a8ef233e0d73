//! With `--host`, commands that need the remote machine's files are run there over ssh.

use std::os::unix::process::CommandExt;

use inspan_core::UserError;

use crate::args::{ClientCommand, Command, ListArgs, NotesArgs};
use crate::client::ssh::{self, Ssh};

/// Whether a command needs more than the daemon's API.
pub(crate) fn needs_remote_files(command: &Command) -> bool {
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
                    | Try { .. }
                    | List(ListArgs { repo: Some(_), .. })
                    | Notes(NotesArgs { id: None, .. })
            )
    )
}

/// Replaces this process with ssh, running the same command line remotely. Returns only on failure.
pub(crate) fn exec_remotely(ssh: &Ssh) -> UserError {
    let mut args: Vec<_> = std::env::args_os().skip(1).collect();
    if let Some(at) = args.iter().position(|arg| arg.as_encoded_bytes().starts_with(b"--host")) {
        args.drain(at..=at + usize::from(args[at] == "--host"));
    }
    ssh::cannot_run(&ssh.inspan(args, crate::printer::is_interactive()).exec())
}
