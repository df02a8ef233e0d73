//! Reaching another machine's inspan through the user's own `ssh`.

use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::process::{Command, Stdio};
use std::sync::Arc;

use inspan_core::{UserError, text};
use inspan_remote::relay::{RelayConnection, StreamTarget};
use tokio::net::UnixStream;
use tokio::sync::Mutex;

/// The shell that ssh starts reads no profile, so its PATH may lack the usual directories.
const INSPAN: &str = r#"cd; PATH="$PATH:$HOME/.cargo/bin:$HOME/.local/bin"; exec inspan "$@""#;
const NOT_FOUND: i32 = 127;

#[derive(Clone)]
pub(crate) struct Ssh {
    pub(crate) destination: String,
    /// Shared by all of a command's requests, and reopened if it breaks.
    relay: Arc<Mutex<Option<RelayConnection>>>,
}

impl Ssh {
    pub(crate) fn new(destination: String) -> Self {
        Self { destination, relay: Arc::default() }
    }

    /// A command that runs a shell script of inspan's own on the other machine.
    pub(crate) fn shell(
        &self,
        script: &str,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        in_terminal: bool,
    ) -> Command {
        // Quoting fails only on a NUL, which no path or argument can contain.
        let quoted = |word: &OsStr| {
            shlex::bytes::try_quote(word.as_bytes()).unwrap_or_default().into_owned()
        };
        let mut words = Vec::from(["sh", "-c", script, "inspan"].map(|word| quoted(word.as_ref())));
        words.extend(args.into_iter().map(|arg| quoted(arg.as_ref())));
        let mut ssh = Command::new("ssh");
        ssh.args([if in_terminal { "-t" } else { "-T" }, "--", &self.destination]);
        ssh.arg(std::ffi::OsString::from_vec(words.join(&b' ')));
        ssh
    }

    pub(crate) fn inspan(
        &self,
        args: impl IntoIterator<Item = impl AsRef<OsStr>>,
        in_terminal: bool,
    ) -> Command {
        self.shell(INSPAN, args, in_terminal)
    }

    /// `None` if the connection broke on the way. `is_quiet` hides ssh's own messages.
    pub(crate) async fn dial(
        &self,
        target: &StreamTarget,
        is_quiet: bool,
    ) -> Result<Option<Result<UnixStream, UserError>>, UserError> {
        let mut shared = self.relay.lock().await;
        let relay = match shared.clone().filter(|relay| !relay.is_broken()) {
            Some(relay) => relay,
            None => shared.insert(self.connect(is_quiet).await?).clone(),
        };
        drop(shared);
        Ok(relay.dial(target).await.inspect_err(|_| relay.close()).ok())
    }

    async fn connect(&self, is_quiet: bool) -> Result<RelayConnection, UserError> {
        let mut ssh = tokio::process::Command::from(self.inspan(["relay"], false));
        ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        ssh.stderr(if is_quiet { Stdio::null() } else { Stdio::inherit() });
        let mut ssh = ssh.spawn().map_err(|error| cannot_run(&error))?;
        if let Some((input, output)) = ssh.stdout.take().zip(ssh.stdin.take())
            && let Ok(relay) = RelayConnection::open(tokio::io::join(input, output), drop).await
        {
            let watched = relay.clone();
            tokio::spawn(async move {
                watched.broken().await;
                ssh.kill().await
            });
            return Ok(relay);
        }
        let name = text::subject(&self.destination);
        Err(match ssh.wait().await.ok().and_then(|status| status.code()) {
            Some(NOT_FOUND) => UserError::failure(
                format!("{name} has no inspan"),
                "install it there, on the PATH that `ssh` gets or in ~/.cargo/bin",
            ),
            Some(code) if code == crate::Exit::BadInput as i32 => UserError::failure(
                format!("the inspan on {name} is too old for --host"),
                "upgrade it",
            ),
            _ => UserError::failure(
                format!("ssh could not reach {name}"),
                format!("see that `ssh {name} true` works"),
            ),
        })
    }
}

pub(crate) fn cannot_run(error: &std::io::Error) -> UserError {
    UserError::failure(format!("cannot run ssh: {error}"), "install an ssh client")
}
