//! A task, and everything that is stored about it. The files beside this one answer questions about
//! a task, one subject each.

mod evidence;
mod flow_progress;
mod gather_evidence;
mod landing;
mod pull_requests;
mod related_tasks;
mod revision;
mod span_ids;
mod spending;
mod status;
mod workspace;

pub use self::evidence::*;
pub use self::flow_progress::*;
pub use self::spending::*;
pub use self::status::*;

use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ask::{Ask, AskCause};
use crate::check::CheckInProgress;
use crate::cow_arc::CowArc;
use crate::delegation::DelegationState;
use crate::flow::Flow;
use crate::forge::TaskForgeState;
use crate::id::{CommitId, JobId, RandomId, TaskId};
use crate::job::Job;
use crate::landing::{BatchEligibility, LandingBatch, MergeQueueStatus};
use crate::review::Finding;
use crate::run::{
    AgentMessageQueue, Conversation, MessagePurpose, OpeningMessageState, Run, RunRecord, Turn,
    WorkerPlacement,
};
use crate::sandbox::SandboxBlock;
use crate::spec::{NewTask, TaskOrigin, TaskSettings, TaskSpec};
use crate::text;
use crate::trace::TaskSpans;
use crate::turn_revisions::TurnHistory;
use crate::workspace::Workspace;

/// Its large parts are boxed or shared, because every open task is in memory, and is cloned for each
/// change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Names the task's private files and refs, and marks its processes.
    pub token: RandomId,
    /// Names the file that holds the task's environment.
    pub environment: RandomId,
    /// Stored apart from the rest, because it is large and seldom changes.
    #[serde(skip)]
    pub spec: Arc<TaskSpec>,
    pub settings: Arc<TaskSettings>,
    pub flow: Arc<Flow>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub status: Status,
    pub status_since: Timestamp,

    pub lifecycle: Lifecycle,
    pub dormancy: ImportedTaskPauseState,
    /// An index into the flow.
    pub step: usize,
    pub progress: CowArc<CrossStepState>,
    pub activity: Activity,
    /// A job that stopped half way, and runs again before anything else does.
    pub unfinished: Option<Job>,
    pub delay: Option<Delay>,
    pub failures: FailureCounts,
    pub asks: Vec<Ask>,

    pub workspace: Option<Box<Workspace>>,
    /// The commits of another task that this one is built on, in place of its bases.
    pub stack_base: Option<Vec<CommitId>>,
    pub check: Option<Box<CheckInProgress>>,
    pub evidence: CowArc<Evidence>,
    pub history: CowArc<TurnHistory>,
    pub findings: Vec<Finding>,
    pub queue: MergeQueueStatus,
    /// The batch that the task has built. It outlasts the merge lock while the base is busy, so that
    /// its check need not run again.
    pub batch: Option<Box<LandingBatch>>,
    pub forge: CowArc<TaskForgeState>,

    pub conversation: CowArc<Conversation>,
    pub control: ConversationOwner,
    pub inbox: CowArc<AgentMessageQueue>,
    /// The agent's last message.
    pub summary: Option<String>,
    /// Only ever appended to. Stored in a table of their own, because they grow without bound.
    #[serde(skip)]
    pub runs: Vec<RunRecord>,
    pub placement: CowArc<WorkerPlacement>,
    pub delegation: CowArc<DelegationState>,
    pub spending: CowArc<Spending>,
    pub spans: TaskSpans,
}

/// What must be under way for a task. The executor starts this, and nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Idle,
    Job { id: JobId, job: Job, abort: bool },
    Run(Box<Run>),
}

/// Who has a task's conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ConversationOwner {
    Agent,
    /// A person has taken it over, or is about to.
    Person,
}

/// Keeps an imported task from starting an agent before a person asks for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImportedTaskPauseState {
    /// Dormant, and unchanged since the import, which can therefore still be undone.
    Untouched,
    /// No agent starts until the task is resumed.
    Dormant,
    Awake,
}

/// Failures in a row, each kind with a limit of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FailureCounts {
    pub crashes: u32,
    pub failed_resumes: u32,
    /// Hosts that died before they had started anything.
    pub false_starts: u32,
}

impl Task {
    pub(crate) fn new(id: TaskId, new: NewTask, now: Timestamp) -> Self {
        let NewTask { spec, settings, flow, token, environment, paused } = new;
        let opening = match spec.origin {
            TaskOrigin::Chat { has_prompt: false } => OpeningMessageState::Given,
            TaskOrigin::Revert { .. } | TaskOrigin::FoundBranch { .. } => {
                OpeningMessageState::BriefIfNeeded
            }
            _ => OpeningMessageState::Prompt,
        };
        let is_chat = matches!(spec.origin, TaskOrigin::Chat { .. });
        let mut evidence = Evidence::default();
        if !spec.origin.is_by_agent() {
            evidence.mark_uncommitted();
        }
        Self {
            id,
            token,
            environment,
            spec: Arc::new(spec),
            settings: Arc::new(settings),
            flow,
            created_at: now,
            updated_at: now,
            status: Status::without_reason(State::Queued),
            status_since: now,
            lifecycle: if paused {
                Lifecycle::Paused { reason: PauseReason::AddedPaused }
            } else {
                Lifecycle::Active
            },
            dormancy: ImportedTaskPauseState::Awake,
            step: 0,
            progress: CowArc::default(),
            activity: Activity::Idle,
            unfinished: None,
            delay: None,
            failures: FailureCounts::default(),
            asks: Vec::new(),
            workspace: None,
            stack_base: None,
            evidence: evidence.into(),
            history: CowArc::default(),
            findings: Vec::new(),
            queue: MergeQueueStatus::Unlocked(BatchEligibility::Any),
            batch: None,
            check: None,
            forge: CowArc::default(),
            conversation: Conversation { opening, ..Conversation::default() }.into(),
            control: if is_chat { ConversationOwner::Person } else { ConversationOwner::Agent },
            inbox: CowArc::default(),
            summary: None,
            runs: Vec::new(),
            placement: CowArc::default(),
            delegation: CowArc::default(),
            spending: CowArc::default(),
            spans: TaskSpans::default(),
        }
    }

    /// Frees each part of which `other` has an equal copy.
    pub(crate) fn share_with(&mut self, other: &Self) {
        if self.settings == other.settings {
            self.settings = Arc::clone(&other.settings);
        }
        if self.flow == other.flow {
            self.flow = Arc::clone(&other.flow);
        }
        self.progress.share_with(&other.progress);
        self.evidence.share_with(&other.evidence);
        self.history.share_with(&other.history);
        self.forge.share_with(&other.forge);
        self.conversation.share_with(&other.conversation);
        self.inbox.share_with(&other.inbox);
        self.placement.share_with(&other.placement);
        self.delegation.share_with(&other.delegation);
        self.spending.share_with(&other.spending);
    }

    /// `7-fix-the-parser`: the name of its workspace and, after `inspan/`, of its branch.
    pub fn name(&self) -> String {
        match text::slug(&self.spec.title).as_str() {
            "" => format!("{}-task", self.id),
            slug => format!("{}-{slug}", self.id),
        }
    }

    pub fn works_on(&self, repo: &Path) -> bool {
        self.spec.repos.iter().any(|source| source.path == repo)
    }

    pub fn pool(&self) -> Option<&str> {
        self.settings.pool.as_deref()
    }

    /// Whether its runs are on the daemon's machine, in the task's own worktrees.
    pub fn runs_locally(&self) -> bool {
        self.pool().is_none()
    }

    pub fn job(&self) -> Option<&Job> {
        match &self.activity {
            Activity::Job { job, .. } => Some(job),
            _ => None,
        }
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.activity {
            Activity::Run(run) => Some(run),
            _ => None,
        }
    }

    pub(crate) fn run_mut(&mut self) -> Option<&mut Run> {
        match &mut self.activity {
            Activity::Run(run) => Some(run),
            _ => None,
        }
    }

    /// The task's run, if that is an agent's.
    pub(crate) fn turn(&self) -> Option<&Turn> {
        self.run()?.turn()
    }

    pub(crate) fn turn_mut(&mut self) -> Option<&mut Turn> {
        self.run_mut()?.turn_mut()
    }

    /// Whether the newest run, live or not, is an agent's and not a script's.
    pub(crate) fn last_run_is_agents(&self) -> bool {
        self.runs.last().is_some_and(|run| run.agent.is_some())
    }

    pub fn is_taken_over(&self) -> bool {
        self.control == ConversationOwner::Person
    }

    pub fn is_dormant(&self) -> bool {
        self.dormancy != ImportedTaskPauseState::Awake
    }

    /// Whether the task was imported, and nothing has run for it since.
    pub fn is_newly_imported(&self) -> bool {
        self.spec.imported.is_some() && self.runs.iter().all(|run| run.imported.is_some())
    }

    pub(crate) fn asks_about(&self, cause: &AskCause) -> bool {
        self.asks.iter().any(|ask| ask.cause == *cause)
    }

    pub(crate) fn has_message(&self, purpose: MessagePurpose) -> bool {
        self.inbox.messages.iter().any(|message| message.purpose == purpose)
    }

    /// What the agent was last asked to fix, until it has finished a turn on that.
    pub(crate) fn problem_to_fix(&self) -> Option<&str> {
        self.inbox.messages.iter().rev().find_map(|message| message.problem.as_deref())
    }

    /// Those of `blocks` that a person has not refused to allow.
    pub(crate) fn open_blocks<'a>(
        &'a self,
        blocks: &'a [SandboxBlock],
    ) -> impl Iterator<Item = &'a SandboxBlock> {
        blocks.iter().filter(|block| self.progress.answers.get(&block.answer_key()) != Some(&false))
    }

    /// Gives the task all its tries again, of every kind.
    pub(crate) fn reset_retries(&mut self) {
        self.failures.crashes = 0;
        self.failures.false_starts = 0;
        self.progress.rounds.clear();
        self.findings.iter_mut().for_each(|finding| finding.rounds = 0);
        self.delegation.was_reminded = false;
        self.forge.ci_rounds = 0;
        self.forge.comment_rounds = 0;
    }
}
