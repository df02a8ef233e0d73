//! Sending a workspace to a worker before a run, and fetching the results after it.

use std::sync::Arc;

use inspan_core::UserError;
use inspan_core::planner_input::RunUpdate;
use inspan_core::run::PoolRunUpdate;
use inspan_remote::worker::{CheckWorktree, MirroredWorktree, WorkerRequest, WorkerSocket};
use inspan_sys::faults;

use super::PoolRunner;
use crate::blocking_calls::{RunBlocking, blocking};
use crate::pools::{PoolError, ResultsReceivedMarker, WorkerConnection, worktree_pairs};
use crate::process_env_markers::{ORPHAN_TIMEOUT, wait_for_orphans};
use crate::runs::RunMonitor;

impl PoolRunner {
    pub(super) async fn send_workspace(
        &self,
        monitor: &mut RunMonitor,
        worker: &WorkerConnection,
    ) -> Result<(), PoolError> {
        for (index, mirrored) in self.pairs(monitor).await?.into_iter().enumerate() {
            let pools = self.pools.clone();
            let scratch = monitor.place.dir.clone();
            let check = monitor.task.check.as_ref().map(|check| CheckWorktree {
                commit: check.commits[index].clone(),
                is_first_run: check.setups_done == 0,
            });
            let mirrored = Arc::new(mirrored);
            let sent = Arc::clone(&mirrored);
            let dir = scratch.clone();
            worker
                .exchange(move |worker_socket| {
                    sent.send(worker_socket, pools.mirror_name(&sent), &dir)
                })
                .await?;
            if let Some(check) = check {
                worker
                    .exchange(move |worker_socket| {
                        mirrored.prepare_check(worker_socket, check, &scratch)
                    })
                    .await?;
            }
        }
        for path in monitor.task.spec.attachments.clone() {
            let send = move |worker_socket: &mut WorkerSocket| {
                let name = path.file_name().unwrap_or_default().display().to_string();
                if worker_socket.ask(&WorkerRequest::SendAttachment(name))? {
                    worker_socket.send_file(Some(&path))?;
                }
                worker_socket.receive::<()>()
            };
            worker.exchange(send).await?;
        }
        faults::point("checkpoint-after-sending");
        Ok(())
    }

    /// Fetches a checkpoint of each worktree, and records that the results were received.
    pub(super) async fn fetch_results(
        &self,
        monitor: &mut RunMonitor,
        worker: &WorkerConnection,
        rebooted: bool,
    ) -> Result<ResultsReceivedMarker, PoolError> {
        let mut receipt =
            ResultsReceivedMarker { rebooted, results: Vec::new(), changed_by_check: Vec::new() };
        for (index, mirrored) in self.pairs(monitor).await?.into_iter().enumerate() {
            if let Some(check) = &monitor.task.check {
                let commit = check.commits[index].clone();
                let request = WorkerRequest::InspectCheck { copy: mirrored.copy.clone(), commit };
                receipt.changed_by_check.push(worker.request(request).await?);
            }
            let scratch = monitor.place.dir.clone();
            receipt.results.push(
                worker
                    .exchange(move |worker_socket| mirrored.fetch(worker_socket, true, &scratch))
                    .await?,
            );
        }
        faults::point("checkpoint-after-fetching");
        Ok(monitor.place.offload(|place| receipt.write(place).map(|()| receipt)).await?)
    }

    /// Makes the local worktrees match the worker's. Returns whether a reboot ended the run.
    pub(super) async fn apply_results(
        &self,
        monitor: &mut RunMonitor,
        ResultsReceivedMarker { rebooted, results, .. }: ResultsReceivedMarker,
    ) -> Result<bool, PoolError> {
        // An unreachable run can be abandoned, which must not happen while its work is half applied.
        monitor.report(RunUpdate::Reachable(true)).await;
        if monitor.current().is_none() {
            return Err(PoolError::disconnected());
        }
        let pairs = self.pairs(monitor).await?;
        let returned = blocking(move || {
            let mut displaced = Vec::new();
            for (mirrored, result) in pairs.iter().zip(&results) {
                displaced.extend(mirrored.worktree.apply_checkpoint(&result.checkpoint)?);
            }
            let remarks = results.into_iter().flat_map(|result| result.remarks).collect();
            Ok(PoolRunUpdate::Returned { displaced, remarks })
        });
        monitor.report(RunUpdate::Pool(returned.await?)).await;
        Ok(rebooted)
    }

    /// First waits for any git process that an earlier daemon started for these worktrees.
    async fn pairs(&self, monitor: &mut RunMonitor) -> Result<Vec<MirroredWorktree>, UserError> {
        // The mark must stay as it is, to find the processes of a daemon of an earlier version.
        let mark = format!("{}-cargo-{}", monitor.task.token, monitor.id);
        if std::mem::take(&mut monitor.is_inherited) {
            wait_for_orphans(&mark, ORPHAN_TIMEOUT).await;
        }
        let task = Arc::clone(&monitor.watch.borrow());
        self.sandboxes
            .offload(move |sandboxes| {
                Ok(worktree_pairs(&sandboxes.marked_git(&task, &mark)?, &task))
            })
            .await
    }
}
