//! What follows from a review, whether an agent's or a person's.

use jiff::Timestamp;

use crate::ask::AskCause;
use crate::error::UserError;
use crate::event::EventKind;
use crate::input_limits;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::queue_messages::FixRequest;
use crate::planner::{asks, queue_messages, retries, step_transitions};
use crate::review::{Finding, ParsedReview, ReviewComment, ReviewVerdict};
use crate::run::MessagePurpose;
use crate::task::{PassedReview, Task};
use crate::text;

/// A person is asked once this many reviews in a row have named the same blocking finding.
const DISPUTED_AFTER: u32 = 3;
const FINDINGS_KEPT: usize = 300;
const COMMENT_BYTES: usize = 8 << 10;

pub(crate) fn reviewed(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    ParsedReview { verdict: ruling, comments: remarks, text: words }: ParsedReview,
) {
    log.emit(
        task.id,
        EventKind::Reviewed { verdict: ruling, heads: task.heads(), findings: remarks.len() },
    );
    let listed = text::bullets(remarks.iter().map(ReviewComment::describe));
    let report = text::join([text::head(&words, COMMENT_BYTES).trim(), &listed], "\n\n");
    record(task, log.now, remarks);
    match ruling {
        ReviewVerdict::Approve => {
            step_transitions::record_summary(task, Some(report));
            pass(task);
        }
        // More work is coming, and will be reviewed in its turn.
        ReviewVerdict::Escalate if task.is_sent_back() => {}
        ReviewVerdict::Escalate => {
            let heads = text::commits(&task.heads());
            let question = format!("The reviewer leaves {heads} to you. Approve it?");
            asks::open(task, log, AskCause::Escalated, question, &report);
        }
        ReviewVerdict::Changes => request_changes(task, log, &report),
    }
}

fn request_changes(task: &mut Task, log: &mut PlanEventRecorder, report: &str) {
    let prompt = format!(
        "A reviewer has read your work and asks for changes. Fix the findings that are right. If \
         one is wrong, say why in your summary, which the reviewer will read.\n\n{}",
        text::fenced(report)
    );
    let fix = FixRequest { problem: "The reviewer asks for changes".to_owned(), prompt };
    let is_disputed = |finding: &&Finding| {
        !finding.resolved && finding.comment.blocking && finding.rounds >= DISPUTED_AFTER
    };
    let Some(disputed) = task.findings.iter().find(is_disputed) else {
        return retries::send_back(task, log, &fix, report);
    };
    let question = format!(
        "The reviewer has now asked {} times for this: {}",
        disputed.rounds,
        text::head(&text::one_line(&disputed.comment.describe()), 300)
    );
    queue_messages::post_fix(task, &fix);
    asks::open(task, log, AskCause::Disputed, question, report);
}

pub(crate) fn pass(task: &mut Task) {
    let review = PassedReview { heads: task.heads(), is_overruled: false };
    task.evidence.reviews.insert(task.step, review);
}

/// A person lets the work past a reviewer that wants changes.
pub(crate) fn overrule(task: &mut Task) {
    task.inbox.messages.retain(|message| message.purpose != MessagePurpose::Repair);
    let review = PassedReview { heads: task.heads(), is_overruled: true };
    task.evidence.reviews.insert(task.step, review);
}

/// A review resolves those of its own earlier findings that it no longer names. A person's comment
/// stays as it was written, and stays open until a person approves.
fn record(task: &mut Task, now: Timestamp, remarks: Vec<ReviewComment>) {
    let step = task.step_name().map(str::to_owned);
    let heads = task.heads();
    let mut named = Vec::new();
    for remark in remarks {
        let is_same = |earlier: &&mut Finding| {
            !earlier.resolved && !named.contains(&earlier.id) && earlier.comment.is_same_as(&remark)
        };
        let id = match task.findings.iter_mut().find(is_same) {
            Some(finding) => {
                if finding.step.is_some() {
                    finding.comment = remark;
                    finding.heads.clone_from(&heads);
                }
                finding.rounds += 1;
                finding.id
            }
            None => add(task, now, step.clone(), remark),
        };
        named.push(id);
    }
    for finding in task.findings.iter_mut().filter(|finding| !named.contains(&finding.id)) {
        if finding.step.is_none() {
            finding.rounds = 0;
        } else if finding.step == step {
            finding.resolve("The next review no longer named it.");
        }
    }
}

/// Returns the new finding's id. At the limit, a resolved finding is dropped before an open one.
pub(crate) fn add(
    task: &mut Task,
    raised_at: Timestamp,
    step: Option<String>,
    remark: ReviewComment,
) -> u32 {
    let heads = task.heads();
    let findings = &mut task.findings;
    let id = findings.last().map_or(1, |last| last.id + 1);
    if findings.len() >= FINDINGS_KEPT {
        findings.remove(findings.iter().position(|finding| finding.resolved).unwrap_or(0));
    }
    findings.push(Finding {
        id,
        comment: remark,
        step,
        heads,
        raised_at,
        rounds: 1,
        resolved: false,
        resolution: None,
    });
    id
}

/// A person closes a finding.
pub(crate) fn resolve(task: &mut Task, id: u32, reason: &str) -> Result<(), UserError> {
    input_limits::check_word("the reason", reason)?;
    let task_id = task.id;
    let finding = task.findings.iter_mut().find(|finding| finding.id == id).ok_or_else(|| {
        UserError::bad_input(
            format!("task {task_id} has no finding {id}"),
            format!("`inspan show {task_id}` lists them"),
        )
    })?;
    finding.resolve(reason);
    Ok(())
}
