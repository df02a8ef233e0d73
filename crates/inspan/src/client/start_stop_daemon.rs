//! Starting and stopping the daemon.

use std::process::Stdio;
use std::time::Duration;

use hyper::Method;
use inspan_core::UserError;
use inspan_protocol::api::{DaemonStatus, Shutdown};
use inspan_remote::relay::StreamTarget;
use inspan_sys::process::{self, Liveness};
use inspan_sys::{IoContext, files};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Client, IdempotentRequest, read_json};

/// The arguments of a daemon that leaves the terminal, and reports whether it has started.
pub(crate) const DETACHED_DAEMON: [&str; 3] = ["daemon", "run", "--detached"];
/// A larger log is rotated when a daemon starts.
const MAX_LOG_BYTES: u64 = 8 << 20;

impl Client {
    /// Returns once a daemon is ready, whether this one or one that won the race, or once this one
    /// has died. The next request finds out which.
    pub(super) async fn start(&self) -> Result<(), UserError> {
        if let Some(ssh) = &self.ssh {
            let dialled =
                ssh.dial(&StreamTarget::Daemon { may_start: true }, self.is_board).await?;
            dialled.transpose()?;
            return Ok(());
        }
        self.home.create()?;
        let log = self.home.daemon_log();
        if log.metadata().is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
            let _ = std::fs::rename(&log, files::with_suffix(&log, ".1"));
        }
        let mut command =
            tokio::process::Command::from(process::this_program().at("find", "inspan itself")?);
        command.args(DETACHED_DAEMON).current_dir("/");
        command.env_clear().envs(self.home.child_environment(self.environment.clone()).iter());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(files::append(&log)?);
        let Some(stdout) = command.spawn().at("start the daemon of", self.home.dir())?.stdout
        else {
            return Ok(());
        };

        let line =
            BufReader::new(stdout).lines().next_line().await.ok().flatten().unwrap_or_default();
        match serde_json::from_str::<UserError>(&line) {
            Ok(UserError { kind, message, remedy }) => Err(UserError::new(
                kind,
                format!("the daemon could not start: {message}"),
                format!("{remedy} (its log is {})", log.display()),
            )),
            Err(_) => Ok(()),
        }
    }

    /// Replaces a daemon that is older than this program. A remote one can only be replaced by the
    /// inspan on its machine.
    pub(super) async fn replace_daemon(&self, attempts: u32) -> Result<(), UserError> {
        match &self.ssh {
            None => {
                self.stop(false).await?;
                Ok(())
            }
            Some(_) if attempts < 2 => self.start().await,
            Some(ssh) => Err(UserError::failure(
                format!("the inspan on {} is older than this one", ssh.destination),
                format!("install inspan {} there", inspan_sys::version()),
            )),
        }
    }

    /// `None` if no daemon is running. It does not start one.
    pub(crate) async fn status(&self) -> Result<Option<DaemonStatus>, UserError> {
        match self.send_once(&IdempotentRequest::get("/v1/daemon")).await? {
            Some(response) => read_json(response).await,
            None => Ok(None),
        }
    }

    /// Waits for the daemon to exit, and returns its pid if there was one.
    pub(crate) async fn stop(&self, all: bool) -> Result<Option<u32>, UserError> {
        let Some(DaemonStatus { pid, .. }) = self.status().await? else { return Ok(None) };
        let daemon = process::identify(pid).ok().flatten();
        if let Some(response) = self
            .send_once(&IdempotentRequest::new(Method::POST, "/v1/daemon/stop", Shutdown { all })?)
            .await?
        {
            read_json::<()>(response).await?;
        }
        while daemon.as_ref().is_some_and(|daemon| process::liveness(daemon) == Liveness::Live) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(Some(pid))
    }
}
