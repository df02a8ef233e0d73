//! Decisions that wait for a person.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::allow_rules::ToolUse;
use crate::id::{AskId, CommitId, TaskId};
use crate::permission_grant::Grant;
use crate::sandbox::SandboxBlock;
use crate::string_enum::word_enum;

word_enum! {
    AskKind {
        Permission = "permission",
        Question = "question",
        Approval = "approval",
        Trust = "trust",
        Exhausted = "exhausted",
        Stuck = "stuck",
        Budget = "budget",
    }
}

word_enum! {
    /// The choices of every ask but a question, whose choices are the agent's own.
    Choice {
        Allow = "allow",
        Always = "always",
        Deny = "deny",
        Approve = "approve",
        Confirm = "confirm",
        Waive = "waive",
        Reject = "reject",
        Trust = "trust",
        Retry = "retry",
        Done = "done",
        Start = "start",
        Overrule = "overrule",
        Repair = "repair",
        Replace = "replace",
        Stop = "stop",
        Continue = "continue",
        Cancel = "cancel",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub id: AskId,
    pub cause: AskCause,
    /// One sentence or two.
    pub question: String,
    /// The evidence, such as a command's output, an edit or the agent's last message.
    pub detail: Option<String>,
    pub choices: Vec<String>,
    pub opened_at: Timestamp,
}

/// Why an ask is open, with what its answer needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AskCause {
    /// With no request, no process waits for the answer.
    Permission {
        request: Option<String>,
        tool_use: ToolUse,
    },
    Question {
        request: Option<String>,
    },
    /// A check, a setup or a hook failed after the sandbox blocked these. None of them is a host.
    Blocked(Vec<SandboxBlock>),
    /// This machine cannot confine a check.
    NoSandbox,
    /// A question that an agent has left for a person. It outlives the run, and blocks only the end
    /// of the step.
    OpenQuestion,
    /// A lead stopped without finishing, waiting or asking, and did so again when reminded.
    LeadIdle,
    /// A goal's metric has reached its target.
    GoalMet,
    /// A goal's last rounds have made no progress.
    GoalStalled,
    /// A goal's metric gave no number.
    NoMetric,
    Approval {
        heads: Vec<CommitId>,
    },
    /// Approval of a plan, or of anything else that more work will follow.
    Proceed,
    /// The reviewer leaves it to a person.
    Escalated,
    /// A blocking finding has survived round after round.
    Disputed,
    OutOfReviews,
    /// The rounds for a pull request's checks, or for its comments, are used up.
    OutOfPullRounds,
    /// The agent was sent a pull request's failures, and changed nothing.
    PullStillFails,
    /// The task's pull requests were merged without its newest work.
    MergedEarly,
    /// The forge or the tracker refuses inspan's requests.
    Unreachable,
    /// A wait on the forge has passed its deadline.
    Overdue,
    /// The wait for a blocking issue has passed its deadline.
    StillBlocked,
    /// The task was about to start, and its issue is closed or cannot be read.
    IssueNotOpen,
    /// Merging would start workflows that may deploy. These grants allow them.
    MayDeploy(Vec<Grant>),
    /// A `choose` step would go back more often than it may.
    OutOfLoops,
    /// A person must pick among a fork's attempts.
    Pick,
    NoAttemptPassed,
    /// One such ask stands for every task that fails a check which its base fails too.
    BaseFails,
    /// A terminal agent shows nothing new.
    Screen {
        request: String,
    },
    Trust,
    OverBudget,
    /// One such ask stands for every task.
    OverDailyBudget,
    OutOfRounds,
    OutOfRetries,
    NothingChanged,
    /// The agent says that the task cannot be done as asked.
    AgentStopped,
    /// The agent cannot work at all, so its other tasks wait as well.
    AgentUnavailable,
    /// An imported task ran on a CLI that inspan has no profile for.
    NoProfile,
    /// An imported task has no repository.
    NoRepo,
    DependencyCancelled(TaskId),
    /// The run's host is neither reachable nor known to be dead.
    HostUnknown,
    /// The run's worker is neither reachable nor known to be gone.
    WorkerUnknown,
    /// The landing may have happened and then been rewritten.
    MaybeLanded,
    /// A job or script failed, or something of the user's is in its way.
    Obstacle,
}

impl AskCause {
    pub fn kind(&self) -> AskKind {
        match self {
            Self::Permission { .. } => AskKind::Permission,
            Self::Question { .. } | Self::OpenQuestion | Self::Pick | Self::GoalMet => {
                AskKind::Question
            }
            Self::Approval { .. } | Self::Proceed | Self::Escalated => AskKind::Approval,
            Self::Trust | Self::NoSandbox | Self::MayDeploy(_) => AskKind::Trust,
            Self::OutOfRounds
            | Self::OutOfRetries
            | Self::OutOfReviews
            | Self::OutOfLoops
            | Self::GoalStalled
            | Self::OutOfPullRounds => AskKind::Exhausted,
            Self::OverBudget | Self::OverDailyBudget => AskKind::Budget,
            _ => AskKind::Stuck,
        }
    }

    pub fn choices(&self) -> &'static [Choice] {
        use Choice::*;
        match self {
            Self::Permission { .. } => &[Allow, Always, Deny],
            Self::Question { .. } | Self::OpenQuestion | Self::Pick => &[],
            Self::Disputed | Self::OutOfReviews => &[Retry, Overrule, Cancel],
            Self::BaseFails | Self::Blocked(_) => &[Retry, Repair, Cancel],
            Self::WorkerUnknown => &[Retry, Replace, Cancel],
            Self::GoalMet | Self::GoalStalled => &[Stop, Continue],
            Self::Approval { .. } | Self::Proceed | Self::Escalated => &[Approve, Reject, Cancel],
            Self::Trust | Self::NoSandbox => &[Trust, Cancel],
            Self::NothingChanged
            | Self::LeadIdle
            | Self::MergedEarly
            | Self::MaybeLanded
            | Self::Screen { .. } => &[Retry, Done, Cancel],
            Self::MayDeploy(_) => &[Trust, Deny, Cancel],
            Self::DependencyCancelled(_) | Self::StillBlocked | Self::IssueNotOpen => {
                &[Retry, Start, Cancel]
            }
            _ => &[Retry, Cancel],
        }
    }

    /// The agent's own id for what it asked, if it was the agent that asked.
    pub fn request(&self) -> Option<&str> {
        match self {
            Self::Permission { request, .. } | Self::Question { request } => request.as_deref(),
            Self::Screen { request } => Some(request),
            _ => None,
        }
    }

    /// Whether the answer is free text.
    pub fn takes_text(&self) -> bool {
        matches!(self, Self::Question { .. } | Self::OpenQuestion)
    }

    /// Whether the task stops until the ask is answered.
    pub(crate) fn holds_task(&self) -> bool {
        *self != Self::OpenQuestion
    }

    pub fn belongs_to_run(&self) -> bool {
        self.request().is_some() || matches!(self, Self::HostUnknown | Self::WorkerUnknown)
    }

    /// Whether the ask is about the current work, so that more work makes it obsolete.
    pub(crate) fn is_about_the_work(&self) -> bool {
        !self.belongs_to_run()
            && !matches!(
                self,
                Self::Trust
                    | Self::OpenQuestion
                    | Self::DependencyCancelled(_)
                    | Self::MaybeLanded
                    | Self::MergedEarly
                    | Self::Pick
                    | Self::NoAttemptPassed
            )
    }
}

impl Ask {
    pub(crate) fn offers(&self, choice: Choice) -> bool {
        self.choices.iter().any(|offered| offered == choice.as_str())
    }

    /// What to type to answer it.
    pub fn remedy(&self, task: TaskId) -> String {
        match self.cause {
            AskCause::Proceed => format!("inspan approve {task} or inspan reject {task} NOTE"),
            AskCause::Approval { .. } if self.offers(Choice::Confirm) => format!(
                "inspan diff {task}, then inspan approve {task} --confirm (or --waive N) or inspan reject {task} NOTE"
            ),
            AskCause::AgentStopped => format!(
                "inspan answer {} retry --note TEXT|cancel; or inspan recheck {task} to go on with the work as it is",
                self.id
            ),
            AskCause::Approval { .. } | AskCause::Escalated => format!(
                "inspan diff {task}, then inspan approve {task} or inspan reject {task} NOTE"
            ),
            AskCause::Screen { .. } => format!(
                "inspan attach {task}, or inspan answer {} {}",
                self.id,
                self.choices.join("|")
            ),
            AskCause::OutOfRounds => format!(
                "inspan answer {} retry|cancel; or fix the work, or `inspan edit {task} --check CMD`, then inspan recheck {task}",
                self.id
            ),
            AskCause::NoRepo => format!("inspan edit {task} --repo PATH"),
            AskCause::NoProfile => format!("inspan edit {task} --agent NAME"),
            _ if self.cause.takes_text() => format!("inspan answer {} ANSWER", self.id),
            _ => format!("inspan answer {} {}", self.id, self.choices.join("|")),
        }
    }
}
