//! Running git-crypt's filters for the git in a sandbox, so that their keys stay outside.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::thread;

use inspan_core::Environment;
use inspan_git::{CryptFilter, Git, PrivateRepo};
use inspan_sys::{IoContext, long_socket_paths, process};

use crate::runtime_dir::write_script;
use crate::{Error, SandboxDir, ipc_protocol};

/// The filter's errors go to the client, and then this if it has worked. A host reaps every child of
/// its own, so the exit status cannot be had by waiting.
const SUCCEEDED: &str = "succeeded";

/// Serves the filters of these repositories, if they have any, for as long as this process lives.
pub(crate) fn serve(
    repos: &[PrivateRepo],
    environment: &Environment,
    dir: &SandboxDir,
) -> Result<(), Error> {
    let git = Git::new(environment.clone());
    let mut filters = BTreeMap::new();
    for repo in repos {
        filters.extend(repo.crypt_filters(&git)?);
    }
    if filters.is_empty() {
        return Ok(());
    }
    let socket = dir.git_crypt_socket();
    let listener = long_socket_paths::bind(&socket).at("listen on", &socket)?;
    let program = process::installed_program().at("find", "inspan itself")?;
    let words = [program.display().to_string(), "git-crypt".into(), socket.display().to_string()];
    write_script(&dir.git_crypt(), &words)?;
    let server = Arc::new(FilterServer { filters, environment: environment.clone() });
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = Arc::clone(&server);
            // If it fails, the client does.
            thread::spawn(move || server.run(client));
        }
    });
    Ok(())
}

struct FilterServer {
    filters: BTreeMap<String, CryptFilter>,
    environment: Environment,
}

impl FilterServer {
    /// A client chooses only among the user's own commands, and what they read and write.
    fn run(&self, client: UnixStream) -> io::Result<()> {
        let (name, streams): (String, _) = ipc_protocol::receive(&client)?;
        let (Some(filter), Ok([input, output])) =
            (self.filters.get(&name), <[OwnedFd; 2]>::try_from(streams))
        else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let mut command = Command::new("/bin/sh");
        command.arg("-c").arg(format!("({}) && printf {SUCCEEDED} >&2", filter.command));
        command.env_clear().envs(self.environment.iter()).env("GIT_DIR", &filter.git_dir);
        command.current_dir(&filter.git_dir);
        command.stdin(input).stdout(output).stderr(OwnedFd::from(client)).status().map(drop)
    }
}

/// `inspan git-crypt`: has the filter run on this process's input and output.
pub fn run_crypt_filter(socket: &Path, name: &str) -> io::Result<ExitCode> {
    let mut server = long_socket_paths::connect(socket)?;
    ipc_protocol::send(&server, &name, &[io::stdin().as_fd(), io::stdout().as_fd()])?;
    let mut said = String::new();
    server.read_to_string(&mut said)?;
    let warnings = said.strip_suffix(SUCCEEDED);
    eprint!("{}", warnings.unwrap_or(&said));
    Ok(if warnings.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
