//! Every reason for which a task can wait, with its stable code, its sentence and its remedy.

use jiff::Timestamp;

use crate::ask::{Ask, AskCause};
use crate::id::{CommitId, TaskId};
use crate::quota::QuotaWindow;
use crate::spec::TaskOrigin;
use crate::task::{Activity, Delay, DelayCause, Lifecycle, PauseReason, State, Status, Task};
use crate::text;
use crate::world::Policy;

pub(crate) enum WaitReason {
    Cancelled,
    Paused(PauseReason),
    Answer {
        question: String,
        remedy: String,
    },
    TakenOver,
    /// An imported task starts only once its old questions are answered.
    ImportedAsks,
    DaemonStopped,
    Delayed(Delay),

    StartTime(Timestamp),
    BlockingIssue {
        url: String,
    },
    Dependency(TaskId),
    /// This task installs the dependencies, which are then copied.
    Install(TaskId),

    Slot(SlotLimit),
    MaxLive,
    CheckSlot,
    /// This task asks about the agent.
    AgentUnavailable(TaskId),
    UsageLimit {
        agent: String,
        until: Timestamp,
    },
    QuotaReserve(QuotaWindow),
    ParentBudget(TaskId),
    GoalBudget(String),
    DailyBudget {
        asker: Option<TaskId>,
    },

    HostUnreachable,
    /// What the run waits for in its pool, as a sentence.
    Pool(String),
    /// The task is paused or cancelled, but a problem in its pool keeps its run from stopping.
    RunNotStopped {
        wait: Box<WaitReason>,
        problem: String,
    },

    ParentPaused(TaskId),
    ParentCommit(TaskId),
    /// A child lands on its parent's branch only between the parent's turns.
    ParentTurn(TaskId),
    ChildLanding(TaskId),
    /// With no children, the agent waits for a message or for `until`.
    Children {
        children: Vec<(TaskId, ChildState)>,
        need_you: bool,
        until: Option<Timestamp>,
    },
    Attempts(Vec<TaskId>),

    StackUnchecked(TaskId),
    StackUnlanded(TaskId),
    MergeLock,
    /// This task runs the check.
    BatchCheck(TaskId),
    BatchLanding(TaskId),
    /// This task runs the check on the base alone.
    BaseCheck(TaskId),
    BaseFailsAndAsked(TaskId),
    /// The work of this task may fix the base.
    BaseFailsUntil(TaskId),

    ForgeUnreachable(String),
    Pull {
        url: String,
        wait: PullRequestWaitReason,
    },
    PullsMerged,
}

/// Whose slots are all in use.
pub(crate) enum SlotLimit {
    Machine(usize),
    Agent(usize),
    Pool(usize),
}

pub(crate) enum ChildState {
    Working,
    Paused,
    NeedsYou,
}

pub(crate) enum PullRequestWaitReason {
    /// The forge does not show this head yet.
    Push(CommitId),
    ChecksRunning(Vec<String>),
    /// The checks that are expected, if any are known.
    ChecksToBegin(Vec<String>),
    /// These checks ended with no result.
    Inconclusive(Vec<String>),
    /// Its checks have passed, and slower ones may yet appear.
    Settling,
    /// Completes "it …".
    Hold(String),
    Mergeability,
    TeamToMerge,
    MergeRefused(String),
    MergeQueue,
}

impl WaitReason {
    /// Why a task waits for a person: it is cancelled, is paused or has an open ask.
    pub(crate) fn for_person(task: &Task) -> Option<Self> {
        match &task.lifecycle {
            Lifecycle::Done => None,
            Lifecycle::Cancelled => Some(Self::Cancelled),
            Lifecycle::Paused { reason } => Some(Self::Paused(reason.clone())),
            Lifecycle::Active => {
                // No other answer reaches a lost worker, and a question that blocks nothing can wait.
                let rank =
                    |ask: &&Ask| (ask.cause != AskCause::WorkerUnknown, !ask.cause.holds_task());
                let ask = task.asks.iter().min_by_key(rank)?;
                Some(Self::Answer { question: ask.question.clone(), remedy: ask.remedy(task.id) })
            }
        }
    }

    pub(crate) fn status(&self, task: &Task, policy: &Policy) -> Status {
        Status {
            state: self.state(task),
            code: Some(self.code().to_owned()),
            reason: Some(self.sentence(task, policy)),
            remedy: self.remedy(task),
        }
    }

    fn state(&self, task: &Task) -> State {
        match self {
            Self::Cancelled => State::Cancelled,
            Self::Paused(_) | Self::TakenOver => State::Paused,
            Self::Answer { .. } => State::NeedsYou,
            Self::RunNotStopped { wait, .. } => wait.state(task),
            _ if task.workspace.is_some() => State::Waiting,
            _ => State::Queued,
        }
    }

    /// Scripts rely on these, so a code is never renamed.
    fn code(&self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Paused(_) => "paused",
            Self::Answer { .. } | Self::ImportedAsks => "ask",
            Self::TakenOver => "taken_over",
            Self::DaemonStopped => "daemon_stopped",
            Self::Delayed(Delay { cause: DelayCause::Backoff, .. }) => "backoff",
            Self::Delayed(Delay { cause: DelayCause::BaseBusy, .. }) => "busy",
            Self::StartTime(_) => "start_time",
            Self::BlockingIssue { .. } => "blocking_issue",
            Self::Dependency(_) => "dependency",
            Self::Install(_) => "install",
            Self::Slot(_) | Self::MaxLive => "slot",
            Self::CheckSlot => "check_slot",
            Self::AgentUnavailable(_) => "agent_unavailable",
            Self::UsageLimit { .. } => "usage_limit",
            Self::QuotaReserve(_) => "quota_reserve",
            Self::ParentBudget(_) => "parent_budget",
            Self::GoalBudget(_) => "goal_budget",
            Self::DailyBudget { .. } => "daily_budget",
            Self::HostUnreachable => "host_unreachable",
            Self::Pool(_) => "pool",
            Self::RunNotStopped { wait, .. } => wait.code(),
            Self::ParentPaused(_) => "parent_paused",
            Self::ParentCommit(_) | Self::ParentTurn(_) => "parent_turn",
            Self::ChildLanding(_) => "child_landing",
            Self::Children { children, .. } if children.is_empty() => "message",
            Self::Children { .. } => "children",
            Self::Attempts(_) => "attempts",
            Self::StackUnchecked(_) | Self::StackUnlanded(_) => "stack",
            Self::MergeLock => "merge_queue",
            Self::BatchCheck(_) | Self::BatchLanding(_) => "batch",
            Self::BaseCheck(_) => "base_check",
            Self::BaseFailsAndAsked(_) | Self::BaseFailsUntil(_) => "base_fails",
            Self::ForgeUnreachable(_) => "forge_unreachable",
            Self::Pull { .. } | Self::PullsMerged => "pull_request",
        }
    }

    pub(crate) fn sentence(&self, task: &Task, policy: &Policy) -> String {
        let local = |time: &Timestamp, format| text::local_time(*time, &policy.time_zone, format);
        match self {
            Self::Cancelled => match &task.forge.closed_pull {
                Some(url) => format!("{url} was closed unmerged."),
                None => "It was cancelled.".into(),
            },
            Self::Paused(reason) if task.spec.repos.is_empty() => {
                format!("{} It needs a repository.", pause_sentence(reason, task.id))
            }
            Self::Paused(reason) => pause_sentence(reason, task.id),
            Self::Answer { question, .. } => question.clone(),
            Self::TakenOver => {
                "You have its conversation; it goes on when you leave the agent.".into()
            }
            Self::ImportedAsks => "It waits for its answers.".into(),
            Self::DaemonStopped => "The daemon was stopped.".into(),
            Self::Delayed(delay) => delay.reason.clone(),

            Self::StartTime(time) => format!("It starts at {}.", local(time, "%F %H:%M:%S")),
            Self::BlockingIssue { url } => format!("It starts once the issue {url} is closed."),
            Self::Dependency(other) => format!("It starts once task {other} is done."),
            Self::Install(other) => {
                format!("It waits for task {other} to install the dependencies, to copy them.")
            }

            Self::Slot(SlotLimit::Machine(slots)) => {
                format!("It waits for a slot (slots = {slots}).")
            }
            Self::Slot(SlotLimit::Agent(slots)) => {
                format!("It waits for a slot (the agent {} has {slots}).", task.agent())
            }
            Self::Slot(SlotLimit::Pool(slots)) => {
                let pool = task.pool().unwrap_or_default();
                format!("It waits for a slot (the pool {pool} has {slots}).")
            }
            Self::MaxLive => {
                let agents = text::count(policy.max_live, "agent");
                format!("It waits for a slot: max_live is {agents}, and some wait for you.")
            }
            Self::CheckSlot => {
                format!("It waits for a check slot (check_slots = {}).", policy.check_slots)
            }
            Self::AgentUnavailable(other) => {
                format!("The agent {} cannot work for now; task {other} says why.", task.agent())
            }
            Self::UsageLimit { agent, until } => {
                let time = local(until, "%F %H:%M");
                format!("The agent {agent} met a usage limit; it tries again at {time}.")
            }
            Self::QuotaReserve(window) => format!(
                "The agent {} has used {}% of its {} quota, and quota_reserve keeps {}% for you; it starts at {}.",
                task.agent(),
                window.used_percent,
                window.name(),
                policy.quota_reserve_of(task.agent()),
                local(&window.resets_at, "%F %H:%M")
            ),
            Self::ParentBudget(parent) => {
                format!("It spends from the budget of task {parent}, which is used up.")
            }
            Self::GoalBudget(name) => {
                format!("The goal {name} has used up this week's budget; it continues next Monday.")
            }
            Self::DailyBudget { asker: None } => "The daily budget is used up.".into(),
            Self::DailyBudget { asker: Some(other) } => {
                format!("The daily budget is used up; task {other} asks about it.")
            }

            Self::HostUnreachable => {
                "Its run's host cannot be reached, and is not known to be dead.".into()
            }
            Self::Pool(problem) => problem.clone(),
            Self::RunNotStopped { wait, problem } => {
                format!("{} Its run has yet to stop. {problem}", wait.sentence(task, policy))
            }

            Self::ParentPaused(parent) if task.spec.origin == TaskOrigin::Attempt => {
                format!("It is an attempt for task {parent}, which is paused.")
            }
            Self::ParentPaused(parent) => format!("It is part of task {parent}, which is paused."),
            Self::ParentCommit(parent) => {
                format!("It starts from the work of task {parent}, once that turn has ended.")
            }
            Self::ParentTurn(parent) => {
                format!("It lands on the branch of task {parent}, between its turns.")
            }
            Self::ChildLanding(child) => {
                format!("Its child, task {child}, is landing on its branch.")
            }
            Self::Children { children, until, .. } => {
                let until = until
                    .as_ref()
                    .map(|time| format!("; it wakes by {}", local(time, "%F %H:%M:%S")));
                format!("It waits for {}{}.", awaited_children(children), until.unwrap_or_default())
            }
            Self::Attempts(attempts) => {
                format!("It waits for its attempts: {}.", text::ids(attempts.iter().copied()))
            }

            Self::StackUnchecked(below) => {
                format!("It starts once the work of task {below} has passed its check.")
            }
            Self::StackUnlanded(below) => {
                format!("It lands after task {below}, which it is stacked on.")
            }
            Self::MergeLock => format!("It waits for its turn to land on {}.", task.bases()),
            Self::BatchCheck(holder) => {
                format!("It is being checked in a batch with task {holder}.")
            }
            Self::BatchLanding(holder) => format!("It is landing, in a batch with task {holder}."),
            Self::BaseCheck(other) => {
                format!("Task {other} is running its check on the base alone, to compare.")
            }
            Self::BaseFailsAndAsked(other) => {
                format!("Its check fails on {} itself; task {other} asks about it.", task.bases())
            }
            Self::BaseFailsUntil(other) => format!(
                "Its check fails on {} itself; it waits to see whether task {other} fixes that.",
                task.bases()
            ),

            Self::ForgeUnreachable(why) => format!("It tries again to reach the forge: {why}."),
            Self::Pull { url, wait } => format!("{url} {}.", wait.describe()),
            Self::PullsMerged => "It has been merged.".into(),
        }
    }

    fn remedy(&self, task: &Task) -> Option<String> {
        let id = task.id;
        Some(match self {
            Self::Cancelled | Self::UsageLimit { .. } => format!("inspan retry {id}"),
            Self::Paused(_) if task.spec.repos.is_empty() => {
                format!("inspan edit {id} --repo PATH")
            }
            Self::Paused(_) => format!("inspan resume {id}"),
            Self::Answer { remedy, .. } => remedy.clone(),
            Self::TakenOver => format!("inspan attach {id}, or inspan resume {id}"),
            Self::DaemonStopped => "inspan daemon start".into(),
            Self::Delayed(Delay { cause: DelayCause::Backoff, .. })
                if task.activity == Activity::Idle =>
            {
                format!("inspan retry {id}")
            }
            Self::StartTime(_) => format!("inspan edit {id} --at now"),
            Self::BlockingIssue { .. } | Self::QuotaReserve(_) => {
                format!("inspan retry {id} starts it anyway")
            }
            Self::Install(other) | Self::BatchCheck(other) => format!("inspan log {other}"),
            Self::MaxLive | Self::ParentBudget(_) | Self::DailyBudget { asker: Some(_) } => {
                "inspan inbox".into()
            }
            Self::GoalBudget(name) => format!("inspan goal edit {name} --weekly-budget USD"),
            Self::Pool(_) => "inspan doctor".into(),
            Self::RunNotStopped { wait, .. } => return wait.remedy(task),
            Self::ParentPaused(parent) => format!("inspan resume {parent}"),
            Self::Children { need_you: true, .. } => "inspan inbox".into(),
            Self::Children { .. } => format!("inspan send {id} TEXT"),
            Self::Attempts(_) => "inspan list".into(),
            Self::Dependency(other)
            | Self::AgentUnavailable(other)
            | Self::ParentCommit(other)
            | Self::ParentTurn(other)
            | Self::ChildLanding(other)
            | Self::StackUnchecked(other)
            | Self::StackUnlanded(other)
            | Self::BatchLanding(other)
            | Self::BaseCheck(other)
            | Self::BaseFailsAndAsked(other)
            | Self::BaseFailsUntil(other) => format!("inspan show {other}"),
            Self::ImportedAsks
            | Self::Delayed(_)
            | Self::Slot(_)
            | Self::CheckSlot
            | Self::DailyBudget { asker: None }
            | Self::HostUnreachable
            | Self::MergeLock
            | Self::ForgeUnreachable(_)
            | Self::Pull { .. }
            | Self::PullsMerged => return None,
        })
    }
}

impl PullRequestWaitReason {
    /// Follows the pull request's address in a sentence.
    fn describe(&self) -> String {
        match self {
            Self::Push(head) => format!("waits for the forge to show {}", head.short()),
            Self::ChecksRunning(checks) => {
                format!("waits for its checks: {}", text::listing(checks))
            }
            Self::ChecksToBegin(checks) if checks.is_empty() => {
                "waits for its checks to begin".into()
            }
            Self::ChecksToBegin(checks) => {
                format!("waits for its checks to begin: {}", text::listing(checks))
            }
            Self::Inconclusive(checks) => {
                format!("has checks that ended with no result: {}", text::listing(checks))
            }
            Self::Settling => "waits a moment, in case more checks appear".into(),
            Self::Hold(hold) => format!("waits for the team, as it {hold}"),
            Self::Mergeability => "waits for the forge to find that it can be merged".into(),
            Self::TeamToMerge => "waits for the team to merge it".into(),
            Self::MergeRefused(why) => format!("cannot be merged yet: {why}"),
            Self::MergeQueue => "is in the forge's merge queue".into(),
        }
    }
}

fn pause_sentence(reason: &PauseReason, id: TaskId) -> String {
    match reason {
        PauseReason::Requested => "It was paused.".into(),
        PauseReason::AddedPaused => "It was added paused.".into(),
        PauseReason::RestoredFromBackup => RESTORED.into(),
        PauseReason::TakeoverEnded { outcome } => {
            format!("Your conversation {outcome}; `inspan takeover {id}` opens it again.")
        }
        PauseReason::Imported(tool) => format!("It was imported from {}.", tool.name()),
        PauseReason::BranchFound => {
            "Its branch was found, and goes through its flow once it is resumed.".into()
        }
        PauseReason::Bug(bug) => {
            format!("inspan has a bug, and cannot go on with this task: {bug}.")
        }
        PauseReason::NeedsAgent { problem } => {
            let problem =
                problem.as_ref().map(|problem| format!("{problem}. ")).unwrap_or_default();
            format!("{problem}It needs its agent, which starts only once the task is resumed.")
        }
    }
}

pub(crate) const RESTORED: &str = "The database was restored from a backup.";

fn awaited_children(children: &[(TaskId, ChildState)]) -> String {
    if children.is_empty() {
        return "a message".into();
    }
    let names = children.iter().map(|(id, state)| match state {
        ChildState::Working => id.to_string(),
        ChildState::Paused => format!("{id} (paused)"),
        ChildState::NeedsYou => format!("{id} (needs you)"),
    });
    format!("its children: {}", names.collect::<Vec<_>>().join(", "))
}
