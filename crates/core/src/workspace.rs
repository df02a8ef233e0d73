//! A task's directory and the worktrees in it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{CommitId, PullRequest, Setup};

/// Each workspace has this many ports, from `INSPAN_PORT` up.
pub const PORTS_PER_TASK: u16 = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    pub dir: PathBuf,
    pub branch: String,
    pub port: u16,
    /// One for each repository, in their order.
    pub trees: Vec<Tree>,
    pub phase: Phase,
    #[serde(default)]
    pub setup: Setup,
    /// Why cleaning or restoring stopped. A finished task opens no ask.
    pub halted: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Making,
    /// This many setup scripts have run.
    SettingUp(usize),
    Ready,
    /// This many teardown scripts have run.
    TearingDown(usize),
    Saving,
    /// The work is saved, and the directory may be partly gone.
    Removing,
    Removed,
    Restoring,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    pub worktree: PathBuf,
    /// The newest commit of the base that `head` contains.
    pub base_commit: CommitId,
    pub head: CommitId,
    /// Ignored files and folders copied in, which are never committed.
    pub copied: Vec<String>,
    /// The first of the files that its commits change.
    #[serde(default)]
    pub files: Vec<String>,
    pub landed: Option<Move>,
    /// The ref that holds the worktree as it was when last cleaned.
    pub saved: Option<String>,
    pub pull: Option<PullRequest>,
}

impl Tree {
    /// The most that `files` holds.
    pub const FILES_NAMED: usize = 500;

    pub fn new(worktree: PathBuf, base_commit: CommitId, head: CommitId) -> Self {
        let (copied, files) = (Vec::new(), Vec::new());
        Self { worktree, base_commit, head, copied, files, landed: None, saved: None, pull: None }
    }
}

/// A base branch's move from one commit to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub from: CommitId,
    pub to: CommitId,
}

impl Workspace {
    /// Where runs start: the worktree, or the workspace if it has several.
    pub fn cwd(&self) -> &Path {
        match self.trees.as_slice() {
            [only] => &only.worktree,
            _ => &self.dir,
        }
    }

    pub fn heads(&self) -> Vec<CommitId> {
        self.trees.iter().map(|tree| tree.head.clone()).collect()
    }

    /// Whether the worktrees are on disk and whole.
    pub fn exists(&self) -> bool {
        !matches!(self.phase, Phase::Making | Phase::Removing | Phase::Removed | Phase::Restoring)
    }

    /// Whether it is on its way to another phase.
    pub(crate) fn in_transit(&self) -> bool {
        self.halted.is_none() && !matches!(self.phase, Phase::Ready | Phase::Removed)
    }
}
