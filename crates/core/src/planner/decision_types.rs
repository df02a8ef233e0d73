//! What a task can do next.

use jiff::Timestamp;

use super::resource_claims::ResourceClaims;
use super::wait_reasons::WaitReason;
use crate::ask::AskCause;
use crate::check::CheckInProgress;
use crate::evidence::TestRunResult;
use crate::id::{AskId, CommitId, TaskId};
use crate::job::Job;
use crate::run::{Interruption, RunKind};
use crate::task::{Lifecycle, Task};
use crate::workspace::{SetupState, WorkspacePhase};
use crate::world::World;

/// What the decision about one task is made from.
#[derive(Clone, Copy)]
pub(crate) struct TaskContext<'a> {
    pub(crate) task: &'a Task,
    pub(crate) world: &'a World,
    pub(crate) claims: &'a ResourceClaims,
    pub(crate) now: Timestamp,
}

pub(crate) enum TaskDecision {
    Act(PlannerAction),
    Wait(WaitReason),
    /// A job or a run is under way.
    Running,
    Done,
}

pub(crate) enum PlannerAction {
    StartJob(Job),
    RepeatUnfinishedJob,
    StartScript(RunKind),
    StartTurn,
    StartReviewTurn,
    StopRun(Interruption),
    /// Stop an agent that waits for a person, to make room for others.
    StopAndKeepAsks,
    /// Give the work to this agent, because the task's own is at a usage limit.
    FallBackTo(String),
    LeaveWorker,

    OpenAsk(AskCause),
    WithdrawAsk(AskCause),
    AllowByRule(AskId),
    /// Ask about what the sandbox blocked for a check that failed.
    AskAboutBlocks,

    SetPhase(WorkspacePhase),
    SetSetup(SetupState),
    EndSetup,

    NextStep,
    BackToWork,
    /// Go to this review step, and then come back.
    ReviewAgain(usize),
    StartCheck(Box<CheckInProgress>),
    DropCheck,
    RecordMeasurement(TestRunResult),
    CompleteAssessment,
    SendFailureToAgent,
    PickAttempt(TaskId),
    /// Pause an imported task that would otherwise start an agent.
    PauseDormant,
    Finish,

    TakeMergeLock,
    ReleaseMergeLock,
    /// Build on these commits of the task below in the stack, or else on the bases.
    SetStackBase(Option<Vec<CommitId>>),
    DropBatch,

    ReportChildEnded(TaskId),
    /// The time that the agent chose to wait is over.
    WakeAgent,
    RemindLead,
    /// Begin a round of a goal that has no metric.
    BeginRound,

    /// Send the failures and comments of one repository's pull request to the agent.
    ForwardFeedback(usize),
    /// Merge the base into one repository's pull request.
    UpdatePull(usize),
    FinishMerged,
    CancelClosed,
    /// Stop polling the closed pull requests of a cancelled task.
    ForgetClosed,
}

impl TaskDecision {
    pub(crate) fn job(job: Job) -> Self {
        Self::Act(PlannerAction::StartJob(job))
    }

    pub(crate) fn ask(cause: AskCause) -> Self {
        Self::Act(PlannerAction::OpenAsk(cause))
    }

    /// The status of a task that has finished, is paused or has an open ask. This hides any other
    /// reason that it may have to wait.
    pub(crate) fn from_lifecycle(task: &Task) -> Option<Self> {
        if task.lifecycle == Lifecycle::Done {
            Some(Self::Done)
        } else {
            WaitReason::for_person(task).map(Self::Wait)
        }
    }
}
