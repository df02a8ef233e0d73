//! What inspan tells agents about other tasks and about their own delegation.

use crate::allow_rules::ToolUse;
use crate::id::{AskId, TaskId};
use crate::task::{Lifecycle, Task};
use crate::text;

pub(crate) const TIME_IS_UP: &str = "The time that you chose to wait is up.";

pub(crate) const LEAD_IDLE: &str = "Your turn ended with no task at work, and you did not finish, wait \
    or ask. If the goal is met, call `finish`. Otherwise `add` a task, `wait`, or `ask` the person.";

pub(crate) const CONTEXT_FULL: &str = "Your context is nearly full. If you have more to do, call inspan's \
    `refresh` (or run `inspan refresh NOTES`) with notes on all that a fresh start would need, and end \
    your turn: you go on in a new conversation. If you have finished, give your last message again.";

/// Labels and quotes a message. With no `from`, it is from the person's assistant.
pub(crate) fn relayed(from: Option<&Task>, to: &Task, message: &str) -> String {
    let sender = match from {
        Some(from) if from.spec.parent == Some(to.id) => format!("your child, task {}", from.id),
        Some(from) if to.spec.parent == Some(from.id) => format!("your parent, task {}", from.id),
        Some(from) => format!("task {}", from.id),
        None => "the person's assistant".to_owned(),
    };
    format!("From {sender}:\n\n{}", text::fenced(message))
}

/// Completes "Task 7 …".
pub(crate) fn ending(child: &Task) -> String {
    if child.lifecycle == Lifecycle::Cancelled {
        "was cancelled".to_owned()
    } else if child.has_landed() && child.lands_on_parent() {
        "has landed on your branch".to_owned()
    } else if child.has_landed() {
        format!("has landed on {}", child.bases())
    } else if let Some(workspace) = &child.workspace
        && child.keeps_branch()
    {
        format!("is done, on the branch {}", workspace.branch)
    } else {
        "is done, and landed nothing".to_owned()
    }
}

pub(crate) fn child_ended(child: &Task) -> String {
    let report = text::join([&child.spec.title].into_iter().chain(&child.summary), "\n\n");
    format!(
        "Your child, task {}, {}. Its title and last words:\n\n{}",
        child.id,
        ending(child),
        text::fenced(&report)
    )
}

pub(crate) fn child_asks(child: TaskId, ask: AskId, tool_use: &ToolUse) -> String {
    format!(
        "Task {child} waits for permission, as the ask {ask}. `answer` it with allow or deny, or \
         leave it to the person. It wants:\n\n{}",
        text::fenced(&text::visible(&text::head(&tool_use.to_pattern(), text::QUOTE_BYTES)))
    )
}
