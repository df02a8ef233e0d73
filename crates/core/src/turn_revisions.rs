//! The turns of a task's work, for showing one of them and for going back to one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::commit_message::CommitText;
use crate::error::UserError;
use crate::id::{CommitId, RunId, TaskId};

const TURNS_KEPT: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnHistory {
    /// The newest, oldest first.
    pub turns: Vec<FinishedTurn>,
    pub last_review: Option<LastRejectedRevision>,
    /// The last rewind, until another turn has ended.
    pub rewind: Option<Rewind>,
    /// The message that the work will land with, if anybody has written one.
    pub message: Option<CommitText>,
}

/// The commits of a task's work. Each list has one for each repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeadAndBaseCommits {
    pub heads: Vec<CommitId>,
    /// The newest commits of the bases that the heads contain.
    pub bases: Vec<CommitId>,
}

/// What was done from one commit of the work to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FinishedTurn {
    /// From 1.
    pub number: u32,
    /// The agent's last run in it. `None` for edits by hand.
    pub run: Option<RunId>,
    pub ended_at: Timestamp,
    pub before: HeadAndBaseCommits,
    pub after: HeadAndBaseCommits,
    pub summary: Option<String>,
    pub message: Option<CommitText>,
}

/// The work that a person last sent back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastRejectedRevision {
    pub revision: HeadAndBaseCommits,
    /// The same work, after any clean merges of the base.
    pub heads: Vec<CommitId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewind {
    pub from: u32,
    pub to: u32,
    /// Whether the agent has been told.
    pub is_announced: bool,
}

impl TurnHistory {
    /// The number of the turn whose files the worktrees have. It is 0 before the first.
    pub fn current(&self) -> u32 {
        self.rewind.map_or_else(|| self.newest(), |rewind| rewind.to)
    }

    pub(crate) fn newest(&self) -> u32 {
        self.turns.last().map_or(0, |turn| turn.number)
    }

    pub fn turn(&self, task: TaskId, number: u32) -> Result<&FinishedTurn, UserError> {
        self.turns.iter().find(|turn| turn.number == number).ok_or_else(|| {
            let remedy = match self.turns.first() {
                Some(first) => format!("choose one from {} to {}", first.number, self.newest()),
                None => "wait until its agent has finished one".to_owned(),
            };
            UserError::bad_input(format!("task {task} has no turn {number}"), remedy)
        })
    }

    pub(crate) fn push(&mut self, turn: FinishedTurn) {
        self.rewind = self.rewind.filter(|rewind| !rewind.is_announced && turn.run.is_none());
        if let Some(rewind) = &mut self.rewind {
            rewind.to = turn.number;
        }
        self.turns.push(turn);
        self.turns.drain(..self.turns.len().saturating_sub(TURNS_KEPT));
    }
}
