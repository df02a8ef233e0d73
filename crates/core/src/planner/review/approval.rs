//! Asking a person to approve work, and acting on the answer.

use super::findings;
use crate::ask::{AskCause, Choice};
use crate::commit_message::{CommitText, MessageAuthor};
use crate::error::UserError;
use crate::evidence::Verification;
use crate::id::CommitId;
use crate::input_limits;
use crate::landing::LandMethod;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::{asks, queue_messages, step_transitions};
use crate::planner_input::VerifyItemAnswers;
use crate::review::ReviewComment;
use crate::task::Approval;
use crate::task::Task;
use crate::text;
use crate::workspace::WorktreeRecord;
use crate::world::Policy;

pub(crate) fn ask(task: &mut Task, log: &mut PlanEventRecorder, heads: Vec<CommitId>) {
    let check = match task.settings.check_line().map(|check| text::subject(&check)) {
        Some(check) if task.next_check().is_some() => format!("`{check}` has yet to run on it."),
        Some(check) => format!("`{check}` passed."),
        None => "There is no check, so nothing has tested it.".to_owned(),
    };
    let review = match task.evidence.reviews.values().rfind(|review| review.heads == heads) {
        Some(review) if review.is_overruled => " You overruled the reviewer.",
        Some(_) => " The reviewer approves.",
        None => "",
    };
    let holds: String = task.holds().iter().map(|hold| format!(" {}", hold.text)).collect();
    let is_unchanged = task.history.last_review.as_ref().is_some_and(|last| last.heads == heads);
    let unchanged = if is_unchanged { " Nothing has changed since you sent it back." } else { "" };
    let question = format!("{} {check}{review}{unchanged}{holds}", proposal(task));
    let cause = AskCause::Approval { heads };
    let choices = if task.spec.verify.is_empty() {
        cause.choices()
    } else {
        &[Choice::Confirm, Choice::Waive, Choice::Reject, Choice::Cancel]
    };
    let choices = choices.iter().map(ToString::to_string).collect();
    let summary = task.summary.as_deref().unwrap_or_default().trim_end().to_owned();
    asks::open_with_choices(task, log, cause, question, text::non_empty(summary), choices);
}

/// What an approval of the task's heads leads to, as a question.
pub(crate) fn proposal(task: &Task) -> String {
    let heads = text::commits(&task.heads());
    let bases = task.bases();
    match task.settings.land {
        LandMethod::None => format!("Accept {heads}, and keep it on its branch?"),
        LandMethod::Pr => {
            let merging =
                task.settings.pull.merge.map_or("", |_| ", to be merged once it is green");
            match task.open_pulls().next() {
                Some((_, pull)) if task.trees().any(WorktreeRecord::needs_push) => {
                    format!("Push {heads} to {}{merging}?", pull.url)
                }
                Some((_, pull)) => format!("Go on with {heads} in {}{merging}?", pull.url),
                None => format!("Push {heads}, and open a pull request on {bases}{merging}?"),
            }
        }
        LandMethod::Squash | LandMethod::Merge | LandMethod::Rebase => {
            format!("Land {heads} on {bases}?")
        }
    }
}

/// A person has answered for the reviewer. That also counts as their approval, if they were shown
/// all the evidence.
pub(crate) fn approve_escalated(task: &mut Task) {
    if task.is_fully_assessed() && task.spec.verify.is_empty() {
        approve(task, task.heads(), Vec::new());
    }
    findings::pass(task);
}

/// The answer to each thing that a person was to verify, or an error that names those with none.
pub(crate) fn verifications(
    task: &Task,
    answers: &VerifyItemAnswers,
) -> Result<Vec<Verification>, UserError> {
    let id = task.id;
    let items = &task.spec.verify;
    if let Some(number) = answers.waive.iter().find(|number| !(1..=items.len()).contains(number)) {
        return Err(UserError::bad_input(
            format!("task {id} has no item {number} to verify"),
            format!("`inspan show {id}` lists them"),
        ));
    }
    let answer = |(index, item): (usize, &String)| {
        let number = index + 1;
        if answers.waive.contains(&number) {
            Ok(Verification::Waived)
        } else if answers.confirm {
            Ok(Verification::Confirmed)
        } else {
            Err(UserError::bad_input(
                format!("task {id} has something to verify: {}", text::subject(item)),
                format!("add --confirm once you have done so, or --waive {number}"),
            ))
        }
    };
    items.iter().enumerate().map(answer).collect()
}

pub(crate) fn approve(task: &mut Task, heads: Vec<CommitId>, verified: Vec<Verification>) {
    task.evidence.approval = Some(Approval { heads, verified });
    task.evidence.incomplete = None;
    for finding in &mut task.findings {
        finding.resolve("You approved the work.");
    }
}

pub(crate) fn set_message(task: &mut Task, message: &str) -> Result<(), UserError> {
    if message.len() > input_limits::TEXT_BYTES {
        return Err(input_limits::oversized_text("commit message"));
    }
    let message = CommitText::read(message, MessageAuthor::Person).ok_or_else(|| {
        UserError::bad_input("the commit message is empty", "give it at least a subject line")
    })?;
    task.history.message = Some(message);
    Ok(())
}

pub(crate) fn reject(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    note: Option<&str>,
    comments: Vec<ReviewComment>,
) {
    let listed = text::bullets(comments.iter().map(ReviewComment::describe));
    let mut prompt = "Your work was reviewed and sent back".to_owned();
    prompt += &match (note, listed.as_str()) {
        (None, "") => ". Compare it with the task, and improve it.".to_owned(),
        (None, _) => format!(" with these comments:\n\n{listed}"),
        (Some(note), "") => format!(" with this note:\n\n{note}"),
        (Some(note), _) => format!(" with this note:\n\n{note}\n\nAnd these comments:\n\n{listed}"),
    };
    // Only the agent's last message is kept of a plan or a report.
    if !task.has_changes() && comments.is_empty() {
        prompt += "\n\nThen give the whole of it again, as it should now be.";
    }
    if task.has_changes() {
        task.record_review();
    }
    for comment in comments {
        findings::add(task, log.now, None, comment);
    }
    queue_messages::post_from_person(task, policy, log, &prompt);
}

/// Asks about a plan, or anything else that more work will follow.
pub(crate) fn ask_to_proceed(task: &mut Task, log: &mut PlanEventRecorder) {
    let (question, summary) = match task.progress.summaries.last().cloned() {
        Some((step, summary)) => {
            (format!("Go on with the result of `{}`?", task.flow.steps[step].name), summary)
        }
        None => ("Go on with the work so far?".to_owned(), String::new()),
    };
    asks::open(task, log, AskCause::Proceed, question, &summary);
}

pub(crate) fn proceed(task: &mut Task, note: Option<String>) {
    let note = note.map(|note| format!(" They add: {note}")).unwrap_or_default();
    step_transitions::record_summary(
        task,
        Some(format!("A person has approved this. Go on with it.{note}")),
    );
    step_transitions::advance(task);
}
