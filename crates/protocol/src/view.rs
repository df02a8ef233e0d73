//! Tasks, asks, flows and schedules, as front ends see them. What is unknown is `null`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use inspan_core::agent::Mode;
use inspan_core::ask::AskKind;
use inspan_core::budget::Usage;
use inspan_core::evidence::{EvidenceLine, EvidenceSummary};
use inspan_core::flow::{Flow, Step, StepKind};
use inspan_core::forge::{Issue, IssueFilter, MergeMethod};
use inspan_core::goal::{Better, GoalTask, MetricValue, Round};
use inspan_core::landing::LandMethod;
use inspan_core::review::Finding;
use inspan_core::run::MessageDeliveryStatus;
use inspan_core::sandbox::Tier;
use inspan_core::spec::ImportSource;
use inspan_core::task::State;
use inspan_core::trace::TraceId;
use inspan_core::{AskId, CommitId, RunId, ScheduleId, TaskId, UserError};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::preview::Preview;

/// A task in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskRow {
    pub id: TaskId,
    pub title: String,
    pub state: State,
    pub step: Option<String>,
    /// The kind of `reason`, such as `slot` or `ask`. Unlike the sentence, it never changes.
    pub code: Option<String>,
    pub reason: Option<String>,
    /// The command that would unblock the task, if there is one.
    pub remedy: Option<String>,
    /// When the state or its reason last changed.
    pub since: Timestamp,
    pub parent: Option<TaskId>,
    pub agent: String,
    /// Where its runs are, if not on the daemon's machine.
    pub pool: Option<String>,
    pub worker: Option<String>,
    pub flow: String,
    pub labels: Vec<String>,
    pub priority: i32,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub repos: Vec<TaskRepoView>,
    pub usage: UsageView,
    /// The other unfinished tasks whose commits change some of the same files.
    #[serde(default)]
    pub overlaps: Vec<Overlap>,
    /// How many of its children and attempts are not finished.
    #[serde(default)]
    pub open_children: usize,
}

impl TaskRow {
    /// Its worker and its pool, for people; `None` for a task on the daemon's machine.
    pub fn place(&self) -> Option<String> {
        let pool = self.pool.as_ref()?;
        Some(match &self.worker {
            Some(worker) => format!("{worker}, in the pool {pool}"),
            None => format!("the pool {pool}"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Overlap {
    pub task: TaskId,
    pub files: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TaskView {
    #[serde(flatten)]
    pub row: TaskRow,
    pub prompt: String,
    #[schema(value_type = Option<String>)]
    pub workspace: Option<PathBuf>,
    pub summary: Option<String>,
    pub asks: Vec<AskView>,
    /// The asks of its descendants that only a person can answer.
    #[serde(default)]
    pub asks_below: Vec<AskView>,
    pub runs: Vec<RunView>,
    pub model: Option<String>,
    /// The mode after `max_mode` is applied. `None` for an agent that has no modes.
    pub mode: Option<Mode>,
    pub check: Option<String>,
    /// Its command; or the package managers of one that was detected, followed by `(detected)`.
    #[serde(default)]
    pub setup: Option<String>,
    pub land: LandMethod,
    #[serde(default)]
    pub draft: bool,
    /// How its pull request is merged, if inspan does that.
    pub merge: Option<MergeMethod>,
    pub issue: Option<Issue>,
    pub imported: Option<ImportSource>,
    pub auto_land: bool,
    pub budget_usd: Option<f64>,
    /// The cost at which it next asks: its budget, plus what it had cost when more was granted.
    pub cost_limit_usd: Option<f64>,
    pub token_budget: Option<u64>,
    pub time_limit_seconds: Option<f64>,
    pub sandbox: Tier,
    /// Whether the agent's commands run in the sandbox, as checks do.
    pub is_agent_confined: bool,
    /// How many times the task has moved off a worker.
    #[serde(default)]
    pub generation: u32,
    /// Whether a person has taken over its conversation.
    #[serde(rename = "in_hand")]
    pub is_taken_over: bool,
    /// Whether a review or a worker has its worktrees, so that an edit would be set aside.
    #[serde(default, rename = "lent")]
    pub edits_would_be_reset: bool,
    /// The refs and folders that hold such edits.
    #[serde(default)]
    pub set_aside: Vec<String>,
    #[serde(default)]
    pub steps: Vec<StepView>,
    pub reviewer: Option<String>,
    #[serde(default)]
    pub criteria: Vec<String>,
    /// `null` until it has committed work.
    pub evidence: Option<EvidenceSummary>,
    #[serde(default)]
    pub verify: Vec<String>,
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// The tasks that are trying its current fork.
    #[serde(default)]
    pub attempts: Vec<TaskId>,
    /// The tasks that its agent has added: the live ones, and the last hundred others.
    #[serde(default)]
    pub children: Vec<TaskId>,
    #[serde(default)]
    pub lead: bool,
    #[serde(default)]
    pub notes: String,
    pub trace: Option<TraceId>,
    pub after: Vec<TaskId>,
    pub stack_on: Option<TaskId>,
    pub not_before: Option<Timestamp>,
    pub schedule: Option<ScheduleId>,
    pub key: Option<String>,
    #[schema(value_type = Vec<String>)]
    pub attachments: Vec<PathBuf>,
    pub port: Option<u16>,
    /// The newest messages that it was sent.
    pub messages: Vec<MessageDeliveryStatus>,
    /// Why cleaning or restoring the workspace stopped.
    pub workspace_error: Option<String>,
    /// Why the daemon cannot store changes just now, which is why the task makes no progress.
    pub store_error: Option<UserError>,
    /// Whether the task is finished, its processes are dead, and no cleaning is in progress.
    pub settled: bool,
    /// Its newest turns, oldest first.
    #[serde(default)]
    pub turns: Vec<TurnView>,
    /// The turn that undoing its last rewind leads to.
    pub rewound_from: Option<u32>,
    /// Whether a person has sent it back, so that there is a diff since that review.
    #[serde(default)]
    pub was_sent_back: bool,
    /// The finished task that it follows up.
    pub follows: Option<TaskId>,
    /// The title and state of each of `children`.
    #[serde(default)]
    pub child_tasks: Vec<ChildView>,
    pub preview: Option<Preview>,
}

/// What was done from one commit of a task's work to the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TurnView {
    pub number: u32,
    /// `null` for edits by hand.
    pub run: Option<RunId>,
    pub ended_at: Timestamp,
    pub heads: Vec<CommitId>,
    pub summary: Option<String>,
    /// Whether the work as it is now comes from this turn.
    pub current: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ChildView {
    pub id: TaskId,
    pub title: String,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = RepoView)]
pub struct TaskRepoView {
    #[schema(value_type = String)]
    pub path: PathBuf,
    pub base: String,
    pub branch: Option<String>,
    #[schema(value_type = Option<String>)]
    pub worktree: Option<PathBuf>,
    pub head: Option<CommitId>,
    pub landed_commit: Option<CommitId>,
    pub pr_url: Option<String>,
    pub saved_ref: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunView {
    pub id: RunId,
    pub step: String,
    pub live: bool,
    pub agent: Option<String>,
    /// Whether it has a terminal to attach to.
    pub terminal: bool,
    /// The machine that these pids are of, if not the daemon's.
    pub worker: Option<String>,
    pub host_pid: Option<u32>,
    pub pid: Option<u32>,
    #[schema(value_type = Option<String>)]
    pub socket: Option<PathBuf>,
    pub conversation: Option<String>,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    pub outcome: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub usage: UsageView,
    /// Whether it was an attempt in another tool. Only such a run has limits of its own.
    #[serde(default)]
    pub imported: bool,
    pub budget_usd: Option<f64>,
    pub max_turns: Option<u64>,
    /// A script's command, and its repository if it is for only one.
    pub command: Option<String>,
    #[schema(value_type = Option<String>)]
    pub repo: Option<PathBuf>,
    pub exit_code: Option<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UsageView {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AskView {
    pub id: AskId,
    pub task: TaskId,
    /// The task's.
    pub title: String,
    pub kind: AskKind,
    pub question: String,
    pub detail: Option<String>,
    pub choices: Vec<String>,
    /// Whether free text is accepted as an answer.
    #[serde(default)]
    pub takes_text: bool,
    /// The commits that an approval applies to.
    #[serde(default)]
    pub heads: Vec<CommitId>,
    /// What is known about those commits.
    pub evidence: Option<EvidenceSummary>,
    /// The message that an approval would land the work with.
    pub commit_message: Option<String>,
    /// The task's repositories.
    #[serde(default)]
    #[schema(value_type = Vec<String>)]
    pub repos: Vec<PathBuf>,
    #[serde(default)]
    pub open_children: usize,
    /// Whether a person has sent the task back before.
    #[serde(default)]
    pub was_sent_back: bool,
    /// Whether it is about the daily budget, which no task's settings change.
    #[serde(default)]
    pub is_for_all_tasks: bool,
    pub remedy: String,
    pub opened_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct StepView {
    pub name: String,
    pub kind: String,
    /// What it does, in a few words.
    pub about: String,
    /// A step's name, or `end`. `None` for a step that has paths.
    pub next: Option<String>,
    pub paths: BTreeMap<String, String>,
    pub back_to: Option<String>,
    /// `None` where the config, or a person, sets the limit.
    pub rounds: Option<u32>,
    /// The step's last summary, when shown as part of a task.
    pub summary: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ScheduleView {
    pub id: ScheduleId,
    pub cron: String,
    pub zone: Option<String>,
    pub filter: Option<IssueFilter>,
    pub rule_in_words: Option<String>,
    pub paused: bool,
    pub next: Option<Timestamp>,
    pub next_in_words: Option<String>,
    pub title: String,
    pub prompt: String,
    #[schema(value_type = Vec<String>)]
    pub repos: Vec<PathBuf>,
    pub agent: String,
    pub check: Option<String>,
    pub flow: String,
    pub created_at: Timestamp,
    pub last_fired_at: Option<Timestamp>,
    /// The newest task that it added.
    pub last_task: Option<TaskId>,
    /// Why its last firing added no task.
    pub skipped: Option<String>,
    pub goal: Option<GoalView>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct GoalView {
    pub name: String,
    pub metric: Option<String>,
    pub better: Better,
    pub target: Option<MetricValue>,
    /// The metric's newest value.
    pub value: Option<MetricValue>,
    /// The rounds before this one were measured with another metric.
    pub metric_since: u32,
    pub weekly_budget_micro_usd: u64,
    pub spent_this_week_micro_usd: u64,
    pub max_open: usize,
    pub memory: String,
    /// Oldest first.
    pub rounds: Vec<Round>,
    /// The tasks of its last ten rounds.
    pub tasks: Vec<GoalTask>,
    /// The lead of the round that is under way.
    pub lead: Option<TaskId>,
    /// What that lead asks.
    pub question: Option<String>,
}

impl AskView {
    /// The evidence, without what the question says already.
    pub fn evidence_lines(&self) -> Vec<EvidenceLine> {
        let lines = self.evidence.iter().flat_map(EvidenceSummary::lines);
        lines.filter(|line| line.label != "Held" || !self.question.contains(&line.text)).collect()
    }
}

impl StepView {
    pub fn all(flow: &Flow) -> Vec<Self> {
        let name = |index: usize| flow.steps.get(index).map_or("end", |step| &step.name).to_owned();
        let view = |(index, step): (usize, &Step)| {
            let (next, paths) = match &step.kind {
                StepKind::Choose { paths, .. } => (None, &paths[..]),
                StepKind::Land => (Some(flow.steps.len()), &[][..]),
                _ => (Some(flow.after(index)), &[][..]),
            };
            let can_send_back = matches!(
                step.kind,
                StepKind::Check { .. } | StepKind::Review { .. } | StepKind::Approve
            );
            let back_to =
                if can_send_back { step.back_to.or(flow.work_before(index)) } else { None };
            Self {
                name: step.name.clone(),
                kind: step.kind.word().to_owned(),
                about: flow.describe(index),
                next: next.map(name),
                paths: paths.iter().map(|path| (path.name.clone(), name(path.to))).collect(),
                back_to: back_to.map(name),
                rounds: step.rounds,
                summary: None,
            }
        };
        flow.steps.iter().enumerate().map(view).collect()
    }
}

impl From<Usage> for UsageView {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cost_usd: usage.cost_usd(),
        }
    }
}

impl TaskView {
    pub fn all_asks(&self) -> impl Iterator<Item = &AskView> {
        self.asks.iter().chain(&self.asks_below)
    }

    /// Whether it waits for a person, or for a task below it that does.
    pub fn needs_you(&self) -> bool {
        self.row.state == State::NeedsYou
            || self.row.state == State::Waiting && !self.asks_below.is_empty()
    }
}
