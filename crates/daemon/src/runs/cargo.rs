//! What goes to a worker before a run, and what comes back after it.

use std::path::PathBuf;
use std::sync::Arc;

use inspan_core::{PoolNews, Refusal, RunNews, Task};
use inspan_host::journal::Replica;
use inspan_sys::sweep::Sweep;
use inspan_sys::{At, RunPlace, faults, files};
use inspan_worker::{Cargo, Errand, Pair, Wire};
use serde::{Deserialize, Serialize};

use super::Supervisor;
use crate::jobs::outlive_orphans;
use crate::pools::{Setback, Station, pairs};
use crate::state::Daemon;

/// Written once all that a run left is on this machine. From then on its worker is not needed.
#[derive(Serialize, Deserialize)]
pub(super) struct Receipt {
    rebooted: bool,
    /// One for each repository.
    cargo: Vec<Cargo>,
}

impl Receipt {
    fn path(place: &RunPlace) -> PathBuf {
        place.dir.join("receipt.json")
    }

    pub(super) fn read(place: &RunPlace) -> Result<Option<Self>, Refusal> {
        let path = Self::path(place);
        let read = || serde_json::from_slice(&std::fs::read(&path)?).map_err(std::io::Error::from);
        Ok(path.exists().then(read).transpose().at("read", &path)?)
    }
}

impl Daemon {
    /// In one of a task's repositories, as of its last run.
    pub(crate) fn ignored_on_worker(&self, task: &Task, repo: usize) -> Vec<String> {
        let mut runs = task.runs.iter().rev().filter(|_| task.placement.worker.is_some());
        let receipt =
            runs.find_map(|run| Receipt::read(&self.home.run(&task.token, run.id)).ok()?);
        receipt.and_then(|it| it.cargo.into_iter().nth(repo)).map_or(Vec::new(), |it| it.ignored)
    }
}

impl Supervisor {
    pub(super) async fn furnish(&mut self, station: &Station) -> Result<(), Setback> {
        let home = self.daemon.home.dir().to_owned();
        for pair in self.pairs().await? {
            let (home, scratch) = (home.clone(), self.place.dir.clone());
            let send = move |wire: &mut Wire| {
                let names = format!("{home:?} {:?} {}", pair.repo.git_dir, pair.repo.shallow());
                pair.send(wire, inspan_sys::digest(names.as_bytes()), &scratch)
            };
            station.errand(send).await?;
        }
        for path in self.task.order.attachments.clone() {
            let send = move |wire: &mut Wire| {
                let name = path.file_name().unwrap_or_default().display().to_string();
                if wire.ask(&Errand::Attach(name))? {
                    wire.send_file(Some(&path))?;
                }
                wire.receive::<()>()
            };
            station.errand(send).await?;
        }
        faults::point("checkpoint-after-sending");
        Ok(())
    }

    /// Gets the rest of the journal, and a checkpoint of each worktree.
    pub(super) async fn collect(
        &mut self,
        station: &Station,
        rebooted: bool,
    ) -> Result<Receipt, Setback> {
        let replica =
            self.replica.take().map_or_else(|| Replica::open(&self.place.journal()), Ok)?;
        station.copy_journal(replica).await?;
        self.read_journal().await?;
        let mut receipt = Receipt { rebooted, cargo: Vec::new() };
        for pair in self.pairs().await? {
            let scratch = self.place.dir.clone();
            receipt.cargo.push(station.errand(move |wire| pair.fetch(wire, true, &scratch)).await?);
        }
        faults::point("checkpoint-after-fetching");
        let path = Receipt::path(&self.place);
        let text = serde_json::to_vec(&receipt).at("write", &path)?;
        self.daemon.offload(move |_| Ok(files::replace(&path, &text)?)).await?;
        Ok(receipt)
    }

    /// Makes the worktrees here as the run left their copies. Returns whether a reboot ended it.
    pub(super) async fn take_on(&mut self, receipt: Receipt) -> Result<bool, Setback> {
        // Nobody may give the run up while its work is half here.
        self.tell(RunNews::Reachable(true)).await;
        if self.current().is_none() {
            return Err(Setback::broken());
        }
        let (pairs, cargo) = (self.pairs().await?, receipt.cargo.clone());
        let take_on = move |_: &_| {
            let each =
                pairs.iter().zip(&cargo).map(|(pair, it)| pair.worktree.take_on(&it.checkpoint));
            Ok(each.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        };
        let displaced = self.daemon.offload(take_on).await?;
        let remarks = receipt.cargo.into_iter().flat_map(|cargo| cargo.remarks).collect();
        self.tell(RunNews::Pool(PoolNews::Returned { displaced, remarks })).await;
        Ok(receipt.rebooted)
    }

    /// Once any git that an earlier daemon started for them has ended.
    async fn pairs(&mut self) -> Result<Vec<Pair>, Refusal> {
        let mark = format!("{}-cargo-{}", self.task.token, self.id);
        if std::mem::take(&mut self.is_inherited) {
            outlive_orphans(Sweep::marked(&mark), true).await;
        }
        let task = Arc::clone(&self.watched.borrow());
        Ok(pairs(&self.daemon.git_for(&task, self.daemon.marked_environment(&task, &mark)?), &task))
    }
}
