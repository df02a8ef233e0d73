//! The git work that the planner orders, and its outcomes.
//!
//! A job is stored before it starts and is started again after a crash, so each must be repeatable.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::flow::Flow;
use crate::forge::MergeResult;
use crate::id::{CommitId, RunId, TaskId, Token};
use crate::landing::{BaseMove, BatchMember, Obstacle};
use crate::sandbox::Block;
use crate::script::Script;
use crate::spec::{Settings, TaskSpec};
use crate::workspace::{SnapshotCopy, WorktreeRecord};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    /// Read the bases as they are now, and find a free branch name and ports.
    Resolve {
        taken_ports: Vec<u16>,
    },
    /// Make every worktree, or none.
    Make,
    /// Copy in a snapshot of what an earlier task's setup made.
    CopySnapshot,
    /// Remove that copy again.
    RemoveCopy,
    /// Do what `RecordSetup` does, and keep what setup made on the untouched base for later tasks.
    TakeSnapshot,
    /// Note the files that setup made and that are not ignored, so that they do not land.
    RecordSetup,
    /// See whether a manifest has changed since setup ran.
    CompareManifests,
    /// See whether a rerun of setup has changed files.
    InspectSetup,
    /// Commit what was left uncommitted.
    Commit,
    /// See whether each worktree is as recorded, and whether its base has moved.
    Compare,
    /// See only whether each worktree is as recorded.
    Verify,
    /// Write the prompt of a step, from the work as it stands.
    Compose {
        step: usize,
    },
    /// Write the prompt of a fork, and give each attempt its private files.
    Fork {
        step: usize,
    },
    /// Move the worktrees to an attempt's commits.
    AdoptAttempt {
        attempt: TaskId,
        plans: Vec<Option<CatchUp>>,
    },
    /// Build these tasks' landings one on top of the other, leaving out those that do not fit.
    Assemble(Vec<TaskId>),
    /// Move the worktrees to the commits of the task's speculative check.
    CheckOutSpeculative,
    /// Bring the worktrees back to their recorded heads, and save whatever that would lose.
    Reset,
    /// Confirm that nobody has edited the worktrees of a batch that has passed, or anything in its
    /// way.
    Confirm,
    /// Bring worktrees up to their bases.
    CatchUp(Vec<Option<CatchUp>>),
    /// See what a check, or an agent that may only read, did to the worktrees.
    Inspect(RunId),
    /// Build the commits to land, and look for anything in their way.
    Stage,
    /// Move the bases. Once this job is stored, `cancel` is too late.
    Land(Vec<Option<BaseMove>>),
    /// Push each head, and make sure that it has a pull request.
    Publish,
    /// Bring a worktree up to what others have pushed to its pull request.
    MergeRemote(usize),
    /// Ask the forge to merge one repository's pull request. From here on, `cancel` is too late.
    Merge(usize),
    /// See whether the task has landed since the backup that the store was restored from.
    FindLanding,
    /// Describe the changes so far, for a brief.
    Summarise,
    Save,
    Remove,
    Restore,
}

impl Job {
    /// Whether a failure leaves things half done, so that the job must be repeated before anything
    /// else.
    pub(crate) fn must_finish(&self) -> bool {
        matches!(
            self,
            Self::CatchUp(_)
                | Self::Inspect(_)
                | Self::Land(_)
                | Self::AdoptAttempt { .. }
                | Self::Reset
                | Self::MergeRemote(_)
        )
    }

    /// Whether the job runs the repository's hooks, which `cancel` should not have to wait for.
    pub(crate) fn can_be_aborted(&self) -> bool {
        matches!(self, Self::Make | Self::Commit | Self::Stage | Self::Assemble(_) | Self::Publish)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatchUp {
    pub base: CommitId,
    /// The head with `base` merged in; `None` if they conflict.
    pub merged: Option<CommitId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Resolved(Box<WorkspacePlan>),
    /// For each repository, what was copied in. Also the outcome of restoring.
    Made(Vec<Vec<String>>),
    /// The same, from a spare workspace whose setup stands.
    MadeAndSetUp(Vec<Vec<String>>),
    SnapshotCopied(SnapshotCopy),
    /// The workspace has what setup makes for its heads.
    SetUp,
    /// The scripts to run, as detected anew from the heads.
    SetupOutdated(Vec<Script>),
    Committed(Vec<CommitResult>),
    /// The work cannot be committed until the agent fixes this.
    Unfinished(CommitProblem),
    Compared(Vec<Option<CatchUp>>),
    /// A worktree no longer matches its recorded head: somebody has worked in it.
    Edited,
    /// `unmarked` are those of the conflicts that have no markers.
    CaughtUp {
        conflicts: Vec<String>,
        unmarked: Vec<String>,
    },
    /// `untracked` are the files that the run left, which have been moved to `aside`.
    Inspected {
        changed: Vec<String>,
        untracked: Vec<String>,
        aside: PathBuf,
    },
    Composed(String),
    Forked {
        prompt: String,
        tokens: Vec<Token>,
    },
    Assembled {
        batch: Vec<BatchMember>,
        misfits: Vec<TaskId>,
    },
    CheckedOut,
    /// The refs that hold what was in the way.
    Reset(Vec<String>),
    /// The tasks that no longer fit their batch.
    Confirmed(Vec<TaskId>),
    /// `None` for a repository with nothing to land.
    Staged(Vec<Option<BaseMove>>),
    /// `moved` tells which bases now hold the work, and `obstacle` what stopped the others.
    Landed {
        moved: Vec<bool>,
        obstacle: Option<Obstacle>,
    },
    /// For each repository that has anything to land, the number and address of its pull request.
    Published(Vec<Option<(u64, String)>>),
    /// Someone else has pushed to this repository's, so nothing was.
    RemoteMoved(usize),
    MergedRemote {
        theirs: CommitId,
        conflicts: Vec<String>,
    },
    Merging(MergeResult),
    Obstructed(Obstacle),
    FoundLanding(Vec<Option<BaseMove>>),
    /// `prompt` is the current step's.
    Summarised {
        prompt: String,
        changes: String,
    },
    /// For each repository, the ref.
    Saved(Vec<Option<String>>),
    Removed,
    /// A git hook has failed on these. `output` is what it printed.
    Blocked {
        blocks: Vec<Block>,
        output: String,
    },
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspacePlan {
    /// What was resolved. If the task has been edited since, the rest is stale.
    pub spec: Arc<TaskSpec>,
    pub settings: Settings,
    pub flow: Arc<Flow>,
    pub dir: PathBuf,
    pub branch: String,
    pub port: u16,
    pub trees: Vec<WorktreeRecord>,
}

/// Where a worktree stands after a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommitResult {
    pub head: CommitId,
    pub base_commit: CommitId,
    /// The first few files in which the two commits differ.
    pub files: Vec<String>,
    /// Files that a check can see and no commit holds.
    pub left_out: Vec<String>,
    /// The entries of the task's stash, each a commit and its message.
    pub stashed: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CommitProblem {
    HookRefused {
        /// The hook's name, if that is known.
        hook: Option<&'static str>,
        output: String,
    },
    /// `core.safecrlf` has refused a file. This is what git printed.
    LineEndings {
        output: String,
    },
    ConflictMarkers {
        files: Vec<String>,
    },
    /// Conflicts that have no markers, and that the agent has not touched.
    Undecided {
        files: Vec<String>,
    },
    /// A rebase or the like is half done.
    InProgress {
        operation: String,
    },
    /// The worktree has left its branch for commits that were not made in it.
    OffBranch {
        branch: String,
    },
    DirtySubmodules {
        paths: Vec<String>,
    },
    Stashed {
        entries: Vec<String>,
    },
    /// The worktree was deleted, and has been made again from its branch.
    WorktreeRemade,
}
