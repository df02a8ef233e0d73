//! The programs that the board can hand the terminal to.

use inspan_board::tui::ExternalProgram;
use inspan_core::{TaskId, UserError};
use inspan_sys::{IoContext, process};
use tokio::process::Command;

use crate::client::Client;
use crate::commands::view_tasks::directory;
use crate::printer::{self, DIM, paint};

pub(super) async fn launch(
    program: ExternalProgram,
    id: TaskId,
    client: &Client,
) -> Result<(), UserError> {
    let script = match program {
        ExternalProgram::Attach => return run_inspan("attach", id, client).await,
        ExternalProgram::Takeover => return run_inspan("takeover", id, client).await,
        ExternalProgram::Shell => {
            let note = format!(
                "This shell is in the workspace of task {id}. Leave it to go back to the board."
            );
            printer::note(&paint(DIM, note));
            r#"cd "$1" && exec "${SHELL:-/bin/sh}""#
        }
        ExternalProgram::Editor => r#"cd "$1" && eval "exec ${VISUAL:-${EDITOR:-vi}} .""#,
    };
    let dir = directory(&client.task(id).await?)?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "inspan"]).arg(&dir);
    if let Some(ssh) = &client.ssh {
        command = ssh.shell(script, [&dir], true).into();
    }
    match command.status().await.at("run a shell in", &dir)?.code() {
        Some(126 | 127) if program == ExternalProgram::Editor => Err(UserError::failure(
            "the editor could not be run",
            "set EDITOR to one that is installed",
        )),
        _ => Ok(()),
    }
}

/// Runs an inspan subcommand. Likely errors are checked here first, because the board would redraw
/// over its message.
async fn run_inspan(subcommand: &str, id: TaskId, client: &Client) -> Result<(), UserError> {
    let task = client.task(id).await?;
    if task.row.state.is_final() {
        return Err(UserError::conflict(
            format!("task {id} is {}", task.row.state),
            "open the task to read its conversation",
        ));
    }
    if subcommand == "takeover" {
        client.act(inspan_protocol::api::Action::Takeover { task: id }).await?;
    }
    let mut command = Command::from(process::this_program().at("find", "inspan itself")?);
    command.args(client.ssh.iter().map(|ssh| format!("--host={}", ssh.destination)));
    command.args([subcommand, &id.to_string()]);
    command.envs(client.home.child_environment(client.environment.clone()).iter());
    command.status().await.at("run", "inspan itself")?;
    Ok(())
}

/// Stops the process, as Ctrl-Z does. Returns once the shell resumes it.
pub(super) fn suspend() {
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TSTP);
}
