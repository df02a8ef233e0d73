//! The buttons that a board offers for a task or an ask.

use inspan_core::ask::{AskKind, Choice};
use inspan_core::task::State;
use inspan_core::{CommitId, TaskId};
use inspan_protocol::api::Action;
use inspan_protocol::view::{AskView, ScheduleView, TaskRow, TaskView};
use itertools::Itertools;

use crate::is_draft;

/// Asked before approving a diff that is too long to show in full.
pub const TRUNCATED_DIFF_QUESTION: &str =
    "Approve it? The diff is cut at 16 MiB, so some changes are not shown.";

/// The codes of the waits that `retry` cuts short.
const RETRIED: [&str; 4] = ["backoff", "blocking_issue", "quota_reserve", "usage_limit"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskButton {
    Start,
    Pause,
    Resume,
    Reopen,
    Retry,
    Recheck,
    Cancel,
}

/// One of an ask's choices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AnswerButton {
    pub choice: String,
    pub label: String,
    /// The choice must come with a note for the agent.
    pub needs_note: bool,
    /// The choice cancels the task, so it needs a confirmation.
    pub cancels_task: bool,
}

pub fn cancel_question(task: TaskId, open_children: usize) -> String {
    match open_children {
        0 => format!("Cancel task {task}? Its work is kept, and it can be reopened."),
        count => format!(
            "Cancel task {task}, and the {} under it? Their work is kept, and they can be reopened.",
            inspan_core::text::count(count, "unfinished task")
        ),
    }
}

/// What a person must be asked before an Approve button counts as their confirmation.
pub fn verify_question(task: &TaskView) -> Option<String> {
    let items = task.verify.iter().map(|item| inspan_core::text::one_line(item)).join("; ");
    (!items.is_empty()).then(|| format!("Have you verified this? {items}"))
}

pub fn controls(task: &TaskRow) -> Vec<TaskButton> {
    match task.state {
        State::Paused if is_draft(task) => vec![TaskButton::Start, TaskButton::Cancel],
        State::Paused => vec![TaskButton::Resume, TaskButton::Recheck, TaskButton::Cancel],
        State::NeedsYou if task.step.is_some() => {
            vec![TaskButton::Pause, TaskButton::Recheck, TaskButton::Cancel]
        }
        State::Queued | State::Waiting
            if RETRIED.contains(&task.code.as_deref().unwrap_or_default()) =>
        {
            vec![TaskButton::Retry, TaskButton::Pause, TaskButton::Cancel]
        }
        State::NeedsYou | State::Queued | State::Running | State::Waiting => {
            vec![TaskButton::Pause, TaskButton::Cancel]
        }
        State::Cancelled => vec![TaskButton::Reopen],
        State::Done => Vec::new(),
    }
}

impl TaskButton {
    pub fn label(self) -> &'static str {
        match self {
            Self::Start => "Start",
            Self::Pause => "Pause",
            Self::Resume => "Resume",
            Self::Reopen => "Reopen",
            Self::Retry => "Retry now",
            Self::Recheck => "Check again",
            Self::Cancel => "Cancel task",
        }
    }

    pub fn action(self, task: TaskId) -> Action {
        let tasks = vec![task];
        match self {
            Self::Start | Self::Resume => Action::Resume { tasks },
            Self::Pause => Action::Pause { tasks },
            Self::Reopen | Self::Retry => Action::Retry { tasks, fresh: false, environment: None },
            Self::Recheck => Action::Recheck { tasks },
            Self::Cancel => Action::Cancel { tasks },
        }
    }
}

pub fn answer_buttons(ask: &AskView) -> Vec<AnswerButton> {
    let button = |choice: &String| {
        // Options that an agent made up are shown as written, even if one is called "approve".
        let known = if ask.takes_text { None } else { choice.parse().ok() };
        let label = match known {
            Some(Choice::Approve) if !ask.heads.is_empty() => {
                format!("Approve {}", inspan_core::text::commits(&ask.heads))
            }
            Some(Choice::Confirm) => "Verified: approve".to_owned(),
            Some(Choice::Waive) => "Approve without verifying".to_owned(),
            Some(Choice::Reject) => "Send back".to_owned(),
            Some(Choice::Always) => "Always allow".to_owned(),
            Some(Choice::Cancel) => "Cancel task".to_owned(),
            Some(Choice::Start) => "Go on without it".to_owned(),
            Some(_) => choice[..1].to_uppercase() + &choice[1..],
            None => inspan_core::text::one_line(choice),
        };
        AnswerButton {
            choice: choice.clone(),
            label,
            needs_note: known == Some(Choice::Reject) && ask.kind == AskKind::Approval,
            cancels_task: known == Some(Choice::Cancel),
        }
    };
    ask.choices.iter().map(button).collect()
}

/// Commits in the form that an approval or a rejection names them.
pub fn join_commits<'a>(heads: impl IntoIterator<Item = &'a CommitId>) -> String {
    heads.into_iter().map(CommitId::as_str).join(",")
}

pub fn removal_question(schedule: &ScheduleView) -> String {
    match &schedule.goal {
        Some(goal) => format!(
            "Remove the goal {}, with its memory and its history? Its tasks stay.",
            goal.name
        ),
        None => format!("Remove schedule {}? The tasks that it added stay.", schedule.id),
    }
}
