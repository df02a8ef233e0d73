//! What a person can do to a task, or say to an ask, as things stand.

use inspan_core::{AskKind, Choice, ScheduleId, State, TaskId};
use inspan_protocol::api::Action;
use inspan_protocol::view::{AskView, TaskRow};

use crate::is_draft;

/// Asked before an approval of a diff that was too long to show whole.
pub const CUT_DIFF_QUESTION: &str =
    "Approve it? The diff is cut at 16 MiB, so some changes are not shown.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Start,
    Pause,
    Resume,
    Reopen,
    Recheck,
    Cancel,
}

/// One of an ask's choices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub choice: String,
    pub label: String,
    /// It means little without words for the agent.
    pub needs_note: bool,
    /// It gives the task up, and so is asked about once more.
    pub is_grave: bool,
}

pub fn cancel_question(task: TaskId) -> String {
    format!("Cancel task {task}? Its work is kept, and it can be reopened.")
}

pub fn controls(task: &TaskRow) -> Vec<Control> {
    match task.state {
        State::Paused if is_draft(task) => vec![Control::Start, Control::Cancel],
        State::Paused => vec![Control::Resume, Control::Recheck, Control::Cancel],
        State::NeedsYou if task.step.is_some() => {
            vec![Control::Pause, Control::Recheck, Control::Cancel]
        }
        State::NeedsYou | State::Queued | State::Running | State::Waiting => {
            vec![Control::Pause, Control::Cancel]
        }
        State::Cancelled => vec![Control::Reopen],
        State::Done => Vec::new(),
    }
}

impl Control {
    pub fn label(self) -> &'static str {
        match self {
            Self::Start => "Start",
            Self::Pause => "Pause",
            Self::Resume => "Resume",
            Self::Reopen => "Reopen",
            Self::Recheck => "Check again",
            Self::Cancel => "Cancel task",
        }
    }

    pub fn action(self, task: TaskId) -> Action {
        let tasks = vec![task];
        match self {
            Self::Start | Self::Resume => Action::Resume { tasks },
            Self::Pause => Action::Pause { tasks },
            Self::Reopen => Action::Retry { tasks, fresh: false, environment: None },
            Self::Recheck => Action::Recheck { tasks },
            Self::Cancel => Action::Cancel { tasks },
        }
    }
}

pub fn replies(ask: &AskView) -> Vec<Reply> {
    let reply = |choice: &String| {
        // An agent's own options are its own words, whatever they spell.
        let known = choice.parse().ok().filter(|_| !ask.takes_text);
        let label = match known {
            Some(Choice::Approve) if !ask.heads.is_empty() => {
                format!("Approve {}", inspan_core::text::commits(&ask.heads))
            }
            Some(Choice::Reject) => "Send back".to_owned(),
            Some(Choice::Always) => "Always allow".to_owned(),
            Some(Choice::Cancel) => "Cancel task".to_owned(),
            Some(Choice::Start) => "Go on without it".to_owned(),
            Some(_) => choice[..1].to_uppercase() + &choice[1..],
            None => inspan_core::text::one_line(choice),
        };
        Reply {
            choice: choice.clone(),
            label,
            needs_note: known == Some(Choice::Reject) && ask.kind == AskKind::Approval,
            is_grave: known == Some(Choice::Cancel),
        }
    };
    ask.choices.iter().map(reply).collect()
}

pub fn removal_question(schedule: ScheduleId) -> String {
    format!("Remove schedule {schedule}? The tasks that it added stay.")
}
