//! A run on this machine.

use std::process::Child;
use std::sync::Arc;
use std::time::Duration;

use inspan_core::{ProcessId, Refusal, Run, RunNews, Task};
use inspan_git::{Git, Worktree};
use inspan_host::{PendingHost, STOP_TIMEOUT};
use inspan_protocol::host;
use inspan_sys::process::{self, Signal};
use inspan_sys::{At, faults, files};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::{Instant, sleep, timeout};

use super::ground::Ground;
use super::launch;
use super::{Supervisor, is_stopping, mark};
use crate::executor::Watched;
use crate::jobs;
use crate::state::Daemon;

const CLAIM_PATIENCE: Duration = Duration::from_secs(30);
/// Before a host that cannot be reached is reported.
const DOUBT: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Supervisor {
    pub(super) async fn see_through_here(&mut self, task: &Task, run: &Run) -> RunNews {
        // Waiting for it all along would take a descriptor for each run.
        let mut child = None;
        let host = match &run.host {
            Some(host) => Some(host.clone()),
            None if run.stop.is_some() => None,
            None if let Some(news) = self.objection(task, run, self.daemon.tier_of(task)) => {
                return news;
            }
            None => match self.start_host(task, run, &mut child).await {
                Ok(host) => host,
                Err(refusal) => return super::unhosted(&refusal),
            },
        };
        if let Some(host) = &host {
            let stopper = stopper(self.watched.clone(), host);
            tokio::select! {
                () = self.outlive(host) => {}
                () = stopper => {}
            }
            self.account_for(host).await;
        }
        drop(child.map(|mut child| tokio::task::spawn_blocking(move || child.wait())));
        let _ = self.socket().map(|socket| files::remove(&socket));
        RunNews::Over { rebooted: host.is_some_and(|it| process::is_of_earlier_boot(&it)) }
    }

    /// Returns the permit's holder; `None` if the host died before claiming it, or it was revoked.
    async fn start_host(
        &self,
        task: &Task,
        run: &Run,
        unreaped: &mut Option<Child>,
    ) -> Result<Option<ProcessId>, Refusal> {
        self.relink_orphans().await?;
        let launch =
            launch::launch(&self.daemon, task, run, Ground::here(&self.daemon, task, run.id)?)
                .await?;
        faults::point("permit-before-spawn");
        let PendingHost { child, claim, permit } =
            PendingHost::start(&self.place, &self.socket()?)?;
        *unreaped = Some(child);
        // This thread answers requests too, so neither pipe may block it.
        let pipes =
            ChildStdin::from_std(permit).and_then(|it| Ok((it, ChildStdout::from_std(claim)?)));
        let (mut permit, claim) = pipes.at("start a host for", &self.place.dir)?;

        let claim = timeout(CLAIM_PATIENCE, BufReader::new(claim).lines().next_line()).await;
        let claim = claim.ok().and_then(Result::ok).flatten();
        let Some(claimant) = claim.and_then(|line| serde_json::from_str::<ProcessId>(&line).ok())
        else {
            return Ok(None);
        };
        let holder = self.claim(&claimant).await;
        if holder == Some(claimant) {
            // A host that has died since is found out like any other.
            let _ = permit.write_all(host::line(&launch).as_bytes()).await;
            faults::point("permit-after-answer");
        }
        Ok(holder)
    }

    /// Nothing runs in a worktree whose repository is gone, or has been cloned again and forgotten it.
    async fn relink_orphans(&self) -> Result<(), Refusal> {
        let trees = jobs::worktrees(&Git::new(Default::default()), &self.task);
        if !trees.iter().any(Worktree::is_orphaned) {
            return Ok(());
        }
        let task = Arc::clone(&self.task);
        let relink = move |daemon: &Daemon| {
            for tree in jobs::worktrees(&daemon.git_of(&task)?, &task) {
                if tree.is_orphaned() {
                    tree.mend()?;
                }
            }
            Ok(())
        };
        self.daemon.offload(relink).await
    }

    /// Returns once the host is proven dead.
    async fn outlive(&mut self, host: &ProcessId) {
        let mut last_contact = Instant::now();
        loop {
            if self.follow().await {
                last_contact = Instant::now();
            }
            if inspan_host::is_dead(&self.place, host) {
                return;
            }
            let silence = last_contact.elapsed();
            if silence > DOUBT {
                self.set_doubted(true).await;
            }
            let longest = if is_stopping(&self.watched.borrow_and_update()) {
                DOUBT / 10
            } else {
                LONGEST_PAUSE
            };
            let pause = (silence / 2).clamp(Duration::from_millis(2), longest);
            let _ = timeout(pause, self.watched.changed()).await;
        }
    }

    /// Reads what a dead host had yet to tell, and ends whatever it left running.
    async fn account_for(&mut self, host: &ProcessId) {
        while !self.ended {
            match self.read_journal().await {
                Ok(()) if self.ended || self.end_leftovers(host).await => return,
                Ok(()) => {}
                Err(error) => tracing::error!(run = %self.id, "{error}"),
            }
            self.set_doubted(true).await;
            let _ = timeout(LONGEST_PAUSE, self.watched.changed()).await;
        }
    }

    async fn end_leftovers(&self, host: &ProcessId) -> bool {
        let workspace = self.task.workspace.as_ref().map_or(&self.place.dir, |it| &it.dir).clone();
        let (mark, host, process) = (mark(&self.task, self.id), host.clone(), self.process.clone());
        let end = move || inspan_host::end_leftovers(&mark, &host, process.as_ref(), workspace);
        tokio::task::spawn_blocking(end).await.unwrap_or(false)
    }
}

/// Stops the run when the planner says so. A signal reaches even a host whose socket is gone, and
/// one that does not obey is killed. Never returns.
async fn stopper(mut watched: Watched, host: &ProcessId) {
    if watched.wait_for(is_stopping).await.is_ok() {
        process::signal(host, Signal::TERM);
        sleep(STOP_TIMEOUT).await;
        process::signal(host, Signal::KILL);
    }
    std::future::pending().await
}
