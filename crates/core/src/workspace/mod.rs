//! A task's directory and the worktrees in it.

mod setup;

pub use self::setup::*;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::forge::{PullRequest, PullState};
use crate::id::CommitId;
use crate::landing::BaseBranchUpdate;

/// Each workspace has this many ports, from `INSPAN_PORT` up.
pub const PORTS_PER_TASK: u16 = 10;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    pub dir: PathBuf,
    pub branch: String,
    pub port: u16,
    /// One for each repository, in their order.
    pub trees: Vec<WorktreeRecord>,
    pub phase: WorkspacePhase,
    pub setup: SetupState,
    /// Why cleaning or restoring stopped. A finished task opens no ask.
    pub halted: Option<String>,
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
        !matches!(
            self.phase,
            WorkspacePhase::Making
                | WorkspacePhase::Removing
                | WorkspacePhase::Removed
                | WorkspacePhase::Restoring
        )
    }

    /// Whether the workspace is being made, set up, cleaned or restored.
    pub(crate) fn is_changing(&self) -> bool {
        self.halted.is_none()
            && !matches!(self.phase, WorkspacePhase::Ready | WorkspacePhase::Removed)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkspacePhase {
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

/// The worktree of one repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorktreeRecord {
    pub worktree: PathBuf,
    /// The newest commit of the base that `head` contains.
    pub base_commit: CommitId,
    pub head: CommitId,
    /// Ignored files and folders copied in, which are never committed.
    pub copied: Vec<String>,
    /// The first few files that the task's commits change.
    pub files: Vec<String>,
    pub landed: Option<BaseBranchUpdate>,
    /// The ref that holds the worktree as it was when last cleaned.
    pub saved: Option<String>,
    pub pull: Option<PullRequest>,
}

impl WorktreeRecord {
    /// The most paths that `files` holds.
    pub const FILES_NAMED: usize = 500;

    pub fn new(worktree: PathBuf, base_commit: CommitId, head: CommitId) -> Self {
        Self {
            worktree,
            base_commit,
            head,
            copied: Vec::new(),
            files: Vec::new(),
            landed: None,
            saved: None,
            pull: None,
        }
    }

    /// Whether the task's commits may change what setup installs.
    pub fn changes_manifest(&self) -> bool {
        self.files.len() >= Self::FILES_NAMED
            || self.files.iter().any(|file| is_manifest(Path::new(file)))
    }

    /// The commit that landed on the base.
    pub fn landed_commit(&self) -> Option<&CommitId> {
        self.merge_commit().or(self.landed.as_ref().map(|landing| &landing.to))
    }

    pub(crate) fn merge_commit(&self) -> Option<&CommitId> {
        match self.pull.as_ref()?.state() {
            PullState::Merged(commit) => commit.as_ref(),
            PullState::Open | PullState::Closed => None,
        }
    }

    pub fn needs_push(&self) -> bool {
        self.pull.as_ref().map_or(!self.files.is_empty(), |pull| pull.pushed != self.head)
    }
}
