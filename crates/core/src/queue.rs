//! The merge queue's records: batches, and what is known of bases.

use serde::{Deserialize, Serialize};

use crate::{CommitId, Landing, Ledger, Move, Script, Task, TaskId};

const BASES_KEPT: usize = 32;

/// A task's standing among those that wait to land on its base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seat {
    #[default]
    Ordinary,
    /// It was in a batch that failed, and has not been cleared.
    Suspect,
    /// It fits no batch, and finds out why by itself.
    Alone,
    /// Its commit is on record as part of that task's landing.
    CarriedBy(TaskId),
}

/// A check of commits that are not the task's own. It runs in the task's worktree, which has been
/// set up for it, and which is put back afterwards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// One for each repository.
    pub commits: Vec<CommitId>,
    pub script: Script,
    /// The tasks whose landings lead up to the commit, in order. With none, it is of the base.
    pub batch: Vec<Passenger>,
    pub stage: TrialStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialStage {
    Due,
    UnderWay,
    Passed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passenger {
    pub task: TaskId,
    /// What its landing was built from. If any of it changes, the batch is void.
    pub ticket: Ticket,
    pub landing: Move,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub heads: Vec<CommitId>,
    pub title: String,
    pub land: Landing,
}

/// How a check fares on the base alone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Baseline {
    pub commits: Vec<CommitId>,
    pub script: Script,
    pub health: Health,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Passes,
    Fails {
        output: String,
    },
    /// It fails, and a person has said that the agents should mend it.
    Tolerated,
}

impl Task {
    pub fn ticket(&self) -> Ticket {
        Ticket { heads: self.heads(), title: self.order.title.clone(), land: self.settings.land }
    }
}

impl Trial {
    /// The base's one move, over all of the batch.
    pub fn landing(&self) -> Option<Move> {
        let (first, last) = self.batch.first().zip(self.batch.last())?;
        Some(Move { from: first.landing.from.clone(), to: last.landing.to.clone() })
    }
}

impl Ledger {
    pub fn health(&self, commits: &[CommitId], script: &Script) -> Option<&Health> {
        let mut known = self.baselines.iter();
        known.find(|it| it.commits == commits && it.script == *script).map(|it| &it.health)
    }

    /// `None` forgets it.
    pub(crate) fn set_health(&mut self, commits: &[CommitId], script: &Script, to: Option<Health>) {
        self.baselines.retain(|it| it.commits != commits || it.script != *script);
        let baseline =
            |health| Baseline { commits: commits.to_vec(), script: script.clone(), health };
        self.baselines.extend(to.map(baseline));
        self.baselines.drain(..self.baselines.len().saturating_sub(BASES_KEPT));
    }
}
