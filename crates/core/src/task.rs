//! A task, and everything that is stored about it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::sandbox::Block;
use crate::{
    Ask, Cause, CommitId, Cut, Exit, Finding, Flow, Job, JobId, Landing, Message, Newcomer, Order,
    Origin, Outside, Phase, Placement, Progress, Purpose, Receipt, Refusal, Run, RunRecord, Script,
    Seat, Settings, Spent, TaskId, Team, Token, Trail, Tree, Trial, TrialStage, Turn, Usage,
    Workspace, text, words,
};

words! {
    State {
        Queued = "queued",
        Running = "running",
        Waiting = "waiting",
        NeedsYou = "needs_you",
        Paused = "paused",
        Done = "done",
        Cancelled = "cancelled",
    }
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

/// What people are told of a task. The planner derives it from everything else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub reason: Option<String>,
    /// What to type, if typing helps.
    pub remedy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Names its private files and refs, and marks its processes.
    pub token: Token,
    /// Names the file that holds its environment.
    pub environment: Token,
    /// Stored apart from the rest, as it is large and seldom changes.
    #[serde(skip)]
    pub order: Arc<Order>,
    pub settings: Arc<Settings>,
    pub flow: Arc<Flow>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub status: Status,
    pub status_since: Timestamp,

    pub course: Course,
    /// An index into the flow.
    pub step: usize,
    #[serde(default)]
    pub progress: Progress,
    pub activity: Activity,
    /// A job that stopped half way, and runs again before anything else does.
    pub unfinished: Option<Job>,
    pub delay: Option<Delay>,
    /// Whether it is this task's turn to land on its bases.
    pub has_lane: bool,
    #[serde(default)]
    pub seat: Seat,
    pub trial: Option<Trial>,
    /// Another task's commits, which stand in for its bases.
    pub footing: Option<Vec<CommitId>>,
    /// Whether a person has its conversation, or is about to.
    pub in_hand: bool,
    pub asks: Vec<Ask>,
    pub workspace: Option<Workspace>,
    pub evidence: Evidence,
    #[serde(default)]
    pub findings: Vec<Finding>,
    pub counts: Counts,

    pub conversation: Conversation,
    pub mail: Vec<Message>,
    pub last_message: u32,
    /// For the newest messages that it was sent.
    pub receipts: Vec<Receipt>,
    /// The agent's last words.
    pub summary: Option<String>,
    pub usage: Usage,
    /// How long it had been running when its status last changed.
    pub worked: Duration,
    /// What it had spent when a person last granted its budget anew.
    pub forgiven: Spent,
    /// Only ever appended to. Stored in a table of their own, as they grow without bound.
    #[serde(skip)]
    pub runs: Vec<RunRecord>,
    #[serde(default)]
    pub team: Team,
    #[serde(default)]
    pub trail: Trail,
    #[serde(default)]
    pub outside: Outside,
    #[serde(default)]
    pub newcomer: Newcomer,
    #[serde(default)]
    pub placement: Placement,
}

/// Whether a task is meant to go on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    Active,
    Paused { reason: String },
    Cancelled,
    Done,
}

/// What must be under way for a task. The executor makes it so, and starts nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Idle,
    Job { id: JobId, job: Job, abort: bool },
    Run(Box<Run>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delay {
    pub until: Timestamp,
    pub cause: DelayCause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DelayCause {
    Backoff,
    /// The base is being rebased, the disk is nearly full, or the like.
    BaseBusy,
}

/// What is known about the work as it stands.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// The worktrees may hold work that the recorded heads do not.
    pub uncommitted: bool,
    /// The worktrees were compared with their bases since the task last waited or changed step.
    pub compared: bool,
    /// The task comes from a backup, and may have landed since.
    pub outdated: bool,
    /// A person has had the work checked again as it is, with whatever is in its stash left there.
    #[serde(default)]
    pub ignores_stash: bool,
    pub checked: Option<Checked>,
    /// A check's result, which counts only once the worktrees prove unchanged.
    pub unverified: Option<CheckResult>,
    /// A failure that has yet to be laid at the door of the work, or of its base.
    pub failed: Option<CheckResult>,
    /// The heads that each review step last passed.
    #[serde(default)]
    pub reviewed: BTreeMap<usize, Vec<CommitId>>,
    /// Whether the last of those was a person's doing, against the reviewer.
    #[serde(default)]
    pub is_overruled: bool,
    pub approved: Option<Vec<CommitId>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checked {
    pub heads: Vec<CommitId>,
    pub passed: Vec<Script>,
    /// The end of the last one's.
    #[serde(default)]
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckResult {
    pub script: Script,
    pub exit: Exit,
    pub output: String,
    #[serde(default)]
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub crashes: u32,
    pub failed_resumes: u32,
    /// Hosts that died before they had started anything.
    pub false_starts: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: Option<String>,
    /// Whose it is, once it has begun.
    pub agent: Option<String>,
    /// The steps that have worked in it.
    #[serde(default)]
    pub steps: BTreeSet<usize>,
    pub opening: Opening,
    /// Why the last turn did not finish, until the agent has been told.
    pub cut: Option<Cut>,
    /// Conversations that were given up.
    pub earlier: Vec<String>,
}

/// What the agent must be told before anything else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Opening {
    #[default]
    Prompt,
    /// The conversation goes on at another step, whose prompt it has yet to hear.
    Assignment,
    Brief,
    /// The work began without an agent, so it gets a brief only if it is needed.
    BriefIfNeeded,
    Given,
}

impl Task {
    /// The step to show: none before the task starts, or once it is done.
    pub fn step_name(&self) -> Option<&str> {
        let step =
            self.current_step().filter(|_| self.has_started() && self.course != Course::Done);
        step.map(|step| step.name.as_str())
    }

    pub fn run(&self) -> Option<&Run> {
        match &self.activity {
            Activity::Run(run) => Some(run),
            _ => None,
        }
    }

    /// Its run, if that is an agent's.
    pub(crate) fn turn(&self) -> Option<&Turn> {
        self.run()?.turn()
    }

    pub fn job(&self) -> Option<&Job> {
        match &self.activity {
            Activity::Job { job, .. } => Some(job),
            _ => None,
        }
    }

    pub(crate) fn asks_about(&self, cause: &Cause) -> bool {
        self.asks.iter().any(|ask| ask.cause == *cause)
    }

    pub(crate) fn has_started(&self) -> bool {
        self.workspace.is_some() || self.activity != Activity::Idle
    }

    pub fn is_final(&self) -> bool {
        matches!(self.course, Course::Cancelled | Course::Done)
    }

    pub fn must_be_final(&self) -> Result<(), Refusal> {
        self.is_final().then_some(()).ok_or_else(|| {
            Refusal::conflict(
                format!("task {} is not finished: its state is {}", self.id, self.status.state),
                format!("`inspan cancel {}` first", self.id),
            )
        })
    }

    /// Whether the planner has nothing more to do for it unless a person asks.
    pub fn is_settled(&self) -> bool {
        self.is_still() && self.tidings().next().is_none()
    }

    /// The same, but for what its issue has yet to be told.
    pub fn is_still(&self) -> bool {
        self.is_final()
            && self.activity == Activity::Idle
            && !self.workspace.as_ref().is_some_and(Workspace::in_transit)
    }

    pub(crate) fn phase(&self) -> Option<Phase> {
        self.workspace.as_ref().map(|workspace| workspace.phase)
    }

    pub fn heads(&self) -> Vec<CommitId> {
        self.workspace.as_ref().map(Workspace::heads).unwrap_or_default()
    }

    pub fn trees(&self) -> impl Iterator<Item = &Tree> {
        self.workspace.iter().flat_map(|workspace| &workspace.trees)
    }

    pub(crate) fn trees_mut(&mut self) -> impl Iterator<Item = &mut Tree> {
        self.workspace.iter_mut().flat_map(|workspace| &mut workspace.trees)
    }

    pub fn base_commits(&self) -> Vec<CommitId> {
        self.trees().map(|tree| tree.base_commit.clone()).collect()
    }

    pub fn has_landed(&self) -> bool {
        self.trees().any(|tree| tree.landed.is_some())
    }

    /// Whether a landing is on record and not yet complete.
    pub fn is_landing(&self) -> bool {
        matches!(self.seat, Seat::CarriedBy(_))
            || self
                .job()
                .into_iter()
                .chain(&self.unfinished)
                .any(|job| matches!(job, Job::Land(_) | Job::Merge(_)))
    }

    /// Whether its branch is another tool's, or is its result in place of a landing or a summary.
    pub fn keeps_branch(&self) -> bool {
        self.has_imported_work()
            || self.course == Course::Done
                && self.settings.land == Landing::None
                && self.order.origin != Origin::Attempt
                && (self.flow.writes() || self.has_changes())
    }

    /// Whether its conversation has something yet to hear or to finish.
    pub(crate) fn has_news(&self) -> bool {
        self.conversation.opening == Opening::Brief
            || self.conversation.cut.is_some()
            || self
                .mail
                .iter()
                .any(|message| !matches!(message.purpose, Purpose::Consultation | Purpose::Warning))
    }

    /// The same, counting the prompt of a work step that has just begun.
    pub(crate) fn wants_turn(&self) -> bool {
        let is_new = matches!(self.conversation.opening, Opening::Prompt | Opening::Assignment);
        self.has_news() || is_new && self.is_working()
    }

    /// Whether it must go back to a work step before it can go on.
    pub(crate) fn is_sent_back(&self) -> bool {
        self.author().is_some() && (self.in_hand || self.has_news() || self.evidence.uncommitted)
    }

    /// The tasks that must be in the world for this one to be planned.
    pub fn related(&self) -> impl Iterator<Item = TaskId> {
        self.order.awaited().chain(self.order.parent).chain(self.dependants())
    }

    /// An answer to another task's ask can reopen any task that is not done.
    pub(crate) fn needed_if_reopened(&self) -> Vec<TaskId> {
        match self.status.state {
            State::Done => self.dependants().collect(),
            _ => self.related().collect(),
        }
    }

    /// The attempts and children that it waits for.
    pub fn dependants(&self) -> impl Iterator<Item = TaskId> {
        self.progress.attempts.iter().chain(&self.team.children).copied()
    }

    pub(crate) fn is_approved(&self) -> bool {
        self.settings.auto_land || self.evidence.approved == Some(self.heads())
    }

    pub fn works_on(&self, repo: &Path) -> bool {
        self.order.repos.iter().any(|source| source.path == repo)
    }

    /// `7-fix-the-parser`: the name of its workspace and, after `inspan/`, of its branch.
    pub fn name(&self) -> String {
        match text::slug(&self.order.title).as_str() {
            "" => format!("{}-task", self.id),
            slug => format!("{}-{slug}", self.id),
        }
    }

    pub fn trial_under_way(&self) -> Option<&Trial> {
        self.trial.as_ref().filter(|trial| trial.stage == TrialStage::UnderWay)
    }

    /// Its bases, for a sentence.
    pub fn bases(&self) -> String {
        let mut bases: Vec<&str> = Vec::new();
        for repo in &self.order.repos {
            if !bases.contains(&repo.base.as_str()) {
                bases.push(&repo.base);
            }
        }
        bases.join(", ")
    }
}
