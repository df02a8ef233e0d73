//! The git work that the planner asks for, and the outcome of each kind.
//!
//! A job is stored before it starts and is started again after a crash, so each must be repeatable.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::check::{CheckChangesAndCounts, CheckResult, PreparedCheck};
use crate::error::UserError;
use crate::evidence::ChangeReport;
use crate::flow::Flow;
use crate::forge::MergeResult;
use crate::id::{CommitId, RandomId, RunId, TaskId};
use crate::landing::{BaseBranchUpdate, BatchMember, LandingObstacle};
use crate::sandbox::SandboxBlock;
use crate::spec::{TaskSettings, TaskSpec};
use crate::workspace::{SnapshotCopyOutcome, WorktreeRecord};
use crate::workspace_script::Script;

/// Declares each job once, as `Variant { inputs } => method -> Outcome;`. That gives it a variant of
/// [`Job`], a variant of [`JobOutcome`], and a method in its group's trait, all with the same types.
macro_rules! jobs {
    ($(
        $(#[$group_doc:meta])*
        trait $Group:ident {$(
            $(#[$doc:meta])*
            $Job:ident $({ $($input:ident: $Input:ty),* })? => $method:ident -> $Outcome:ty;
        )*}
    )*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Job {
            $($( $(#[$doc])* $Job $({ $($input: $Input),* })?, )*)*
        }

        /// What a job returned, followed by the job's inputs.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum JobOutcome {
            $($( $Job($Outcome $($(, $Input)*)?), )*)*
        }

        $(
            $(#[$group_doc])*
            pub trait $Group {$(
                $(#[$doc])*
                fn $method(&mut self $($(, $input: $Input)*)?) -> JobResult<$Outcome>;
            )*}
        )*

        impl Job {
            pub fn run<E: Sized $(+ $Group)*>(self, executor: &mut E) -> JobResult<JobOutcome> {
                Ok(match self {$($(
                    Self::$Job $({ $($input),* })? => JobOutcome::$Job(
                        executor.$method($($($input.clone()),*)?)?
                        $($(, $input)*)?
                    ),
                )*)*})
            }
        }
    };
}

jobs! {
    /// Making a workspace, removing it and bringing it back.
    trait WorkspaceJobs {
        /// Read the bases as they are now, and find a free branch name and ports.
        Resolve { taken_ports: Vec<u16> } => resolve -> Box<WorkspacePlan>;
        /// Make every worktree, or none.
        Make => make -> CreatedWorkspace;
        /// Save each worktree under a ref, and return the refs.
        Save => save -> Vec<String>;
        Remove => remove -> ();
        Restore => restore -> CreatedWorkspace;
    }

    /// The work before and after `setup` runs.
    trait SetupJobs {
        /// Copy in a snapshot of what an earlier task's setup made.
        CopySnapshot => copy_snapshot -> SnapshotCopyOutcome;
        /// Remove that copy again.
        RemoveCopy => remove_copy -> ();
        /// Record what setup made, so that it does not land and so that checks get it too.
        RecordSetup => record_setup -> ();
        /// Do the same on the untouched base, and keep a snapshot for later tasks.
        TakeSnapshot => take_snapshot -> ();
        /// If a manifest has changed since setup ran, return the scripts to run now.
        CompareManifests => compare_manifests -> Option<Vec<Script>>;
        /// Return whether a rerun of setup has changed files.
        InspectSetup => inspect_setup -> bool;
    }

    /// Keeping the worktrees and the recorded heads in step.
    trait WorktreeJobs {
        /// Commit what was left uncommitted.
        Commit => commit -> Result<Vec<CommitResult>, CommitProblem>;
        /// See whether each worktree is as recorded.
        Verify => verify -> ();
        /// Do the same, and return a plan for each repository whose base has moved.
        Compare => compare -> Vec<Option<MergeWithBase>>;
        /// Bring worktrees up to their bases.
        CatchUp { plans: Vec<Option<MergeWithBase>> } => catch_up -> Conflicts;
        /// Move the worktrees to an attempt's commits.
        AdoptAttempt { attempt: TaskId, plans: Vec<Option<MergeWithBase>> } => adopt_attempt -> ();
        /// See what an agent that may only read did to the worktrees.
        Inspect { run: RunId } => inspect -> ReadOnlyViolations;
        /// Bring the worktrees back to their recorded heads. Returns the refs that hold whatever
        /// that would have lost.
        Reset => reset -> Vec<String>;
    }

    /// Writing prompts from the work as it stands.
    trait PromptJobs {
        Compose { step: usize } => compose -> String;
        /// Write the prompt of a fork, and give each attempt its private files.
        Fork { step: usize } => fork -> ForkPromptAndTokens;
        /// Describe the changes so far, for a brief.
        Summarise => summarise -> PromptWithChanges;
    }

    /// Gathering the evidence on which work lands.
    trait CheckJobs {
        /// Give the directory of the task's check its commits, and what setup and `copy` add.
        PrepareCheck => prepare_check -> PreparedCheck;
        /// Record what setup changed there, so that it does not count as the check's doing.
        RecordCheckSetup => record_check_setup -> ();
        /// See what the check did there, and what it printed.
        InspectCheck { run: RunId, result: Box<CheckResult> } => inspect_check -> CheckChangesAndCounts;
        /// Read the task's changes, and build the commits that test its tests.
        Assess => assess -> Box<ChangeReport>;
    }

    /// Moving the bases to the work.
    trait LandingJobs {
        /// Build the commits to land, and look for anything in their way. Returns `None` for a
        /// repository with nothing to land.
        Stage => stage -> Vec<Option<BaseBranchUpdate>>;
        /// Build these tasks' landings one on top of the other, leaving out those that do not fit.
        Assemble { tasks: Vec<TaskId> } => assemble -> BuiltBatch;
        /// Return the tasks of a passed batch that were edited, or have something in their way.
        Confirm => confirm -> Vec<TaskId>;
        /// Move the bases. Once this job is stored, `cancel` is too late.
        Land { moves: Vec<Option<BaseBranchUpdate>> } => land -> LandingResult;
        /// See whether the task has landed since the backup that the store was restored from.
        FindLanding => find_landing -> Vec<Option<BaseBranchUpdate>>;
    }

    /// Pushing, opening and merging pull requests.
    trait ForgeJobs {
        /// Push each head, and make sure that it has a pull request.
        Publish => publish -> PushResult;
        /// Bring a worktree up to what others have pushed to its pull request.
        MergeRemote { repo: usize } => merge_remote -> RemoteBranchMergeResult;
        /// Ask the forge to merge one repository's pull request. From here on, `cancel` is too late.
        Merge { repo: usize } => merge -> MergeResult;
    }
}

impl Job {
    /// Whether a failure leaves things half done, so that the job must be repeated before anything
    /// else.
    pub(crate) fn must_finish(&self) -> bool {
        matches!(
            self,
            Self::CatchUp { .. }
                | Self::Inspect { .. }
                | Self::Land { .. }
                | Self::AdoptAttempt { .. }
                | Self::Reset
                | Self::MergeRemote { .. }
        )
    }

    /// Whether the job runs the repository's hooks, which `cancel` should not have to wait for.
    pub(crate) fn can_be_aborted(&self) -> bool {
        matches!(
            self,
            Self::Make
                | Self::Commit
                | Self::PrepareCheck
                | Self::Stage
                | Self::Assemble { .. }
                | Self::Publish
        )
    }
}

pub type JobResult<T> = Result<T, JobError>;

/// Why a job has no outcome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobError {
    /// A worktree no longer matches its recorded head: somebody has worked in it.
    Edited,
    Obstructed(LandingObstacle),
    /// A git hook has failed on these. `output` is what it printed.
    Blocked {
        blocks: Vec<SandboxBlock>,
        output: String,
    },
    Failed(String),
}

impl From<LandingObstacle> for JobError {
    fn from(obstacle: LandingObstacle) -> Self {
        Self::Obstructed(obstacle)
    }
}

impl From<UserError> for JobError {
    fn from(error: UserError) -> Self {
        Self::Failed(error.message)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspacePlan {
    /// What was resolved. If the task has been edited since, the rest is stale.
    pub spec: Arc<TaskSpec>,
    pub settings: TaskSettings,
    pub flow: Arc<Flow>,
    pub dir: PathBuf,
    pub branch: String,
    pub port: u16,
    pub trees: Vec<WorktreeRecord>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreatedWorkspace {
    /// For each repository, the ignored files that were copied in.
    pub copied: Vec<Vec<String>>,
    /// Whether it is a spare workspace whose setup stands.
    pub is_set_up: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeWithBase {
    pub base: CommitId,
    /// The head with `base` merged in; `None` if they conflict.
    pub merged: Option<CommitId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Conflicts {
    pub files: Vec<String>,
    /// Those of `files` that have no conflict markers.
    pub unmarked: Vec<String>,
}

/// What a run that should have changed nothing did to the worktrees.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOnlyViolations {
    pub changed: Vec<String>,
    /// The files that the run left, which have been moved to `aside`.
    pub untracked: Vec<String>,
    pub aside: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForkPromptAndTokens {
    pub prompt: String,
    /// A token for each attempt. Its environment and attachments have already been copied.
    pub tokens: Vec<RandomId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PromptWithChanges {
    /// The current step's.
    pub prompt: String,
    pub changes: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuiltBatch {
    pub members: Vec<BatchMember>,
    /// The tasks whose landings could not be built on top of the others.
    pub left_out: Vec<TaskId>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LandingResult {
    /// Which bases now hold the work.
    pub moved: Vec<bool>,
    /// What stopped the others.
    pub obstacle: Option<LandingObstacle>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PushResult {
    /// For each repository that has anything to land, the number and address of its pull request.
    Pushed(Vec<Option<(u64, String)>>),
    /// Someone else has pushed to this repository's pull request, so nothing was pushed.
    RemoteMoved(usize),
    /// The history contains a copied file, and must be squashed by these plans first.
    NeedsSquash(Vec<Option<MergeWithBase>>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteBranchMergeResult {
    pub theirs: CommitId,
    pub conflicts: Vec<String>,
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
    /// The messages of the commits that the agent made itself, as one message.
    pub own_message: Option<String>,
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
