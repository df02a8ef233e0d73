//! Starting and stopping the daemon.

use std::process::Stdio;
use std::time::Duration;

use hyper::Method;
use inspan_core::Refusal;
use inspan_protocol::api::{DaemonStatus, Shutdown};
use inspan_relay::Target;
use inspan_sys::process::{self, Liveness};
use inspan_sys::{At, files};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Call, Client, read};

/// Past this size, the log is renamed when a daemon starts, in place of the one before.
const LOG_BYTES: u64 = 8 << 20;

impl Client {
    /// Returns once a daemon answers, this one or another that won the race; or once it has died,
    /// which the next request finds out.
    pub(super) async fn start(&self) -> Result<(), Refusal> {
        if let Some(ssh) = &self.ssh {
            let dialled = ssh.dial(&Target::Daemon { may_start: true }, self.is_board).await?;
            return dialled.transpose().map(drop);
        }
        self.home.create()?;
        let log = self.home.daemon_log();
        if log.metadata().is_ok_and(|log| log.len() > LOG_BYTES) {
            let _ = std::fs::rename(&log, files::with_suffix(&log, ".1"));
        }
        let mut command =
            tokio::process::Command::from(process::this_program().at("find", "inspan itself")?);
        command.args(["daemon", "run", "--detached"]).current_dir("/");
        command.env_clear().envs(self.home.hand_on(self.environment.clone()).iter());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(files::append(&log)?);
        let Some(news) = command.spawn().at("start the daemon of", self.home.dir())?.stdout else {
            return Ok(());
        };

        let line =
            BufReader::new(news).lines().next_line().await.ok().flatten().unwrap_or_default();
        match serde_json::from_str::<Refusal>(&line) {
            Ok(Refusal { kind, message, remedy }) => Err(Refusal::new(
                kind,
                format!("the daemon could not start: {message}"),
                format!("{remedy} (its log is {})", log.display()),
            )),
            Err(_) => Ok(()),
        }
    }

    /// For one that is older than this program. On another machine, only its own inspan can.
    pub(super) async fn replace_daemon(&self, attempts: u32) -> Result<(), Refusal> {
        match &self.ssh {
            None => self.stop(false).await.map(drop),
            Some(_) if attempts < 2 => self.start().await,
            Some(ssh) => Err(Refusal::failure(
                format!("the inspan on {} is older than this one", ssh.destination),
                format!("install inspan {} there", inspan_sys::version()),
            )),
        }
    }

    /// Starts nothing.
    pub(crate) async fn status(&self) -> Result<Option<DaemonStatus>, Refusal> {
        match self.try_once(&Call::get("/v1/daemon")).await? {
            Some(response) => read(response).await,
            None => Ok(None),
        }
    }

    /// Returns the pid of the daemon, if there was one, once it is dead.
    pub(crate) async fn stop(&self, all: bool) -> Result<Option<u32>, Refusal> {
        let Some(DaemonStatus { pid, .. }) = self.status().await? else { return Ok(None) };
        let daemon = process::identify(pid).ok().flatten();
        if let Some(response) =
            self.try_once(&Call::new(Method::POST, "/v1/daemon/stop", Shutdown { all })?).await?
        {
            read::<()>(response).await?;
        }
        while daemon.as_ref().is_some_and(|daemon| process::liveness(daemon) == Liveness::Live) {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(Some(pid))
    }
}
