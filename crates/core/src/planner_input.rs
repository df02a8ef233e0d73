//! The planner's inputs, and its reply to a command.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::delegation::{AgentQuestion, NoteEdit, NotesOwner};
use crate::flow::Flow;
use crate::forge::ForgeUpdate;
use crate::id::{AskId, JobId, MessageId, ProcessId, RandomId, RunId, ScheduleId, TaskId};
use crate::import::{ImportBatch, ImportRecord};
use crate::job::{JobOutcome, JobResult};
use crate::permission_grant::Grant;
use crate::review::ReviewComment;
use crate::run::{PendingWorkerCleanup, PoolRunUpdate, RunEvent, WorkerCleanupResult};
use crate::schedule::ScheduleCommand;
use crate::spec::{NewTask, TaskSettings, TaskSpec};
use crate::trace::Span;

#[derive(Clone, Debug)]
pub enum PlannerInput {
    /// From a person. It may be refused.
    Command(Command),
    /// From the executor. A stale or repeated one changes nothing.
    Observation(TaskId, ExecutorReport),
    /// Time has passed, or the policy has changed.
    Wake,
}

#[derive(Clone, Debug)]
pub enum Command {
    Add(Box<NewTask>),
    Batch(Vec<BatchAddItem>),
    Import(Arc<ImportBatch>),
    /// `tasks` are the import's own, and those that wait for any of them.
    UndoImport {
        import: u32,
        tasks: Vec<TaskId>,
    },
    /// `was` is the spec that the edit was made from. If that has changed since, the edit is
    /// refused.
    Edit {
        task: TaskId,
        was: Arc<TaskSpec>,
        spec: Arc<TaskSpec>,
        settings: Arc<TaskSettings>,
        flow: Arc<Flow>,
    },
    Answer {
        ask: AskId,
        choice: String,
        note: Option<String>,
    },
    /// With `commit`, only if that is what the approval is about.
    Approve {
        task: TaskId,
        commit: Option<String>,
        verify: VerifyItemAnswers,
        /// Replaces the message of the commit.
        message: Option<String>,
    },
    /// Closes a finding.
    Resolve {
        task: TaskId,
        finding: u32,
        reason: String,
    },
    /// With no turn, undoes the last rewind.
    Rewind {
        task: TaskId,
        turn: Option<u32>,
        note: Option<String>,
    },
    Reject {
        task: TaskId,
        note: Option<String>,
        comments: Vec<ReviewComment>,
        commit: Option<String>,
    },
    Send {
        task: TaskId,
        text: String,
    },
    /// From a person's own assistant.
    Relay {
        task: TaskId,
        text: String,
        is_urgent: bool,
    },
    /// From the agent of a task, in this run.
    Call {
        task: TaskId,
        run: RunId,
        verb: AgentCall,
    },
    Write(NoteEdit),
    Pause(TaskId),
    Resume(TaskId),
    PauseAll,
    ResumeAll,
    Cancel(TaskId),
    Retry {
        task: TaskId,
        fresh: bool,
        environment: RandomId,
    },
    Recheck(TaskId),
    /// The pull requests whose closing cancelled the task are open again, or merged. It is not an
    /// observation, because the tasks below it must be loaded.
    PullsReopened(TaskId),
    Takeover(TaskId),
    /// Puts a draft before another.
    Move {
        task: TaskId,
        before: TaskId,
    },
    Clean(TaskId),
    Restore {
        task: TaskId,
        environment: RandomId,
    },
    /// What a task left on a worker has been saved and removed, or given up.
    LeftoverCleared {
        leftover: PendingWorkerCleanup,
        result: WorkerCleanupResult,
    },
    Schedule(ScheduleCommand),
    Grant(Vec<Grant>),
    Revoke(Vec<Grant>),
    /// Stop every run, and start nothing until the next daemon.
    Drain,
    /// The store was put back from a backup, so every unfinished task waits for a person.
    Restored,
    /// Do all of these, or none.
    All(Vec<Command>),
    /// A command with its span, which ends with it. One that `may_join` was given no trace.
    Traced {
        span: Box<Span>,
        may_join: bool,
        command: Box<Command>,
    },
    /// Stores the spans of commands that changed nothing.
    Record(Vec<Span>),
}

/// What a person says, with an approval, about the things that they were to verify.
#[derive(Clone, Debug, Default)]
pub struct VerifyItemAnswers {
    /// Confirms all that are not waived.
    pub confirm: bool,
    /// Numbered from 1.
    pub waive: Vec<usize>,
}

#[derive(Clone, Debug)]
pub struct BatchAddItem {
    pub task: NewTask,
    /// The earlier items that it comes after.
    pub after: Vec<usize>,
    /// Identifies the item in an error message.
    pub place: String,
}

/// All that an agent may do from inside its run, besides reading.
#[derive(Clone, Debug)]
pub enum AgentCall {
    Add {
        child: Box<NewTask>,
        awaits_commit: bool,
    },
    /// With no task named, it is a report to the parent.
    Send {
        to: Option<TaskId>,
        text: String,
        is_urgent: bool,
    },
    Ask(AgentQuestion),
    Answer {
        ask: AskId,
        choice: String,
        note: Option<String>,
    },
    Wait(Option<Duration>),
    Write(NoteEdit),
    Refresh,
    Finish {
        summary: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub enum ExecutorReport {
    Job { job: JobId, result: JobResult<JobOutcome> },
    Run { run: RunId, update: RunUpdate },
    Forge(ForgeUpdate),
}

#[derive(Clone, Debug)]
pub enum RunUpdate {
    /// A host asks for the permit.
    Claimed(ProcessId),
    Journal {
        seq: u64,
        event: RunEvent,
    },
    /// Whether the host can be reached, or else neither reached nor proven dead.
    Reachable(bool),
    /// The host and all that it started are dead, and the journal has been read to its end.
    Ended {
        rebooted: bool,
    },
    /// No host could be started, for this reason.
    HostFailed(String),
    /// The run was not started, because it would run an agent's code and nothing here can confine
    /// that.
    NoSandbox,
    Pool(PoolRunUpdate),
}

/// What a command did. It is stored with the request's id, so that a retry gets the same answer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandReply {
    pub tasks: Vec<TaskId>,
    pub message: Option<MessageId>,
    pub schedule: Option<ScheduleId>,
    pub import: Option<u32>,
    /// The import that was undone. This is its only remaining record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone: Option<Box<ImportRecord>>,
}

impl Command {
    /// The tasks that have these keys must be in the world too.
    pub fn keys(&self) -> Vec<&str> {
        match self {
            Self::Add(new) | Self::Call { verb: AgentCall::Add { child: new, .. }, .. } => {
                Vec::from_iter(new.spec.key.as_deref())
            }
            Self::Batch(items) => {
                items.iter().filter_map(|item| item.task.spec.key.as_deref()).collect()
            }
            Self::Traced { command, .. } => command.keys(),
            Self::Edit { spec, .. } => Vec::from_iter(spec.key.as_deref()),
            Self::All(commands) => commands.iter().flat_map(Self::keys).collect(),
            _ => Vec::new(),
        }
    }

    /// The tasks that must be in the world, if they exist, for it to be planned.
    pub fn names(&self) -> Vec<TaskId> {
        match self {
            Self::Add(new) | Self::Call { verb: AgentCall::Add { child: new, .. }, .. } => new
                .spec
                .awaited()
                .chain(new.spec.follows.as_ref().map(|earlier| earlier.task))
                .collect(),
            Self::Call { task, verb: AgentCall::Send { to: Some(to), .. }, .. } => vec![*task, *to],
            Self::Batch(items) => items.iter().flat_map(|item| item.task.spec.awaited()).collect(),
            Self::UndoImport { tasks, .. } => tasks.clone(),
            Self::Traced { command, .. } => command.names(),
            Self::Schedule(ScheduleCommand::Add(schedule) | ScheduleCommand::Replace(schedule)) => {
                schedule.spec.after.clone()
            }
            Self::Edit { task, spec, .. } => spec.awaited().chain([*task]).collect(),
            Self::Move { task, before } => vec![*task, *before],
            Self::Approve { task, .. }
            | Self::Reject { task, .. }
            | Self::Resolve { task, .. }
            | Self::Rewind { task, .. }
            | Self::Send { task, .. }
            | Self::Relay { task, .. }
            | Self::Call { task, .. }
            | Self::Write(NoteEdit { notebook: NotesOwner::Task(task), .. })
            | Self::Retry { task, .. }
            | Self::Restore { task, .. }
            | Self::LeftoverCleared { leftover: PendingWorkerCleanup { task, .. }, .. }
            | Self::Pause(task)
            | Self::Resume(task)
            | Self::Cancel(task)
            | Self::Recheck(task)
            | Self::PullsReopened(task)
            | Self::Takeover(task)
            | Self::Clean(task) => vec![*task],
            Self::All(commands) => commands.iter().flat_map(Self::names).collect(),
            Self::Answer { .. }
            | Self::Import(_)
            | Self::PauseAll
            | Self::ResumeAll
            | Self::Schedule(_)
            | Self::Grant(_)
            | Self::Revoke(_)
            | Self::Write(_)
            | Self::Record(_)
            | Self::Drain
            | Self::Restored => Vec::new(),
        }
    }
}
