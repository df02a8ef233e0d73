//! What a task does about its pull requests. It acts only on a complete observation, and on checks
//! only if that observation is of the head that it pushed.

pub(crate) mod apply_updates;
pub(crate) mod deadlines;
pub(crate) mod deploy_risk;

use jiff::Timestamp;

use crate::ask::AskCause;
use crate::forge::{PullRequest, PullSettings, PullState};
use crate::job::Job;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::{PullRequestWaitReason, WaitReason};
use crate::planner::{asks, checks};
use crate::run::MessagePurpose;
use crate::task::{Lifecycle, Task};
use crate::text;
use crate::time::later;
use crate::workspace::WorktreeRecord;
use crate::world::Policy;

/// What follows, at whatever step, once someone has merged or closed the task's pull requests.
pub(crate) fn after_merge_or_close(task: &Task, now: Timestamp) -> Option<PlannerAction> {
    if task.closed_pulls_deadline().is_some_and(|deadline| deadline <= now) {
        return Some(PlannerAction::ForgetClosed);
    }
    if task.is_final() || task.unfinished.is_some() || task.pulls().next().is_none() {
        return None;
    }
    if task.pulls().any(|pull| *pull.state() == PullState::Closed) {
        return Some(PlannerAction::CancelClosed);
    }
    // The pull request of another repository was closed, and a new one is still to be opened.
    let needs_new_pull = !task.forge.former_pulls.is_empty()
        && task.trees().any(|tree| tree.pull.is_none() && tree.needs_push());
    if task.open_pulls().next().is_some() || needs_new_pull {
        None
    } else if !has_unmerged_work(task) {
        Some(PlannerAction::FinishMerged)
    } else if task.lifecycle == Lifecycle::Active && !task.asks_about(&AskCause::MergedEarly) {
        Some(PlannerAction::OpenAsk(AskCause::MergedEarly))
    } else {
        None
    }
}

/// Whether the task has, or is about to have, work that its merged pull requests lack.
fn has_unmerged_work(task: &Task) -> bool {
    let merged_old_head = |pull: &PullRequest| {
        pull.observed
            .as_ref()
            .is_some_and(|seen| seen.head != pull.pushed && pull.earlier.contains(&seen.head))
    };
    task.evidence.is_uncommitted()
        || task.is_taken_over()
        || !task.delegation.children.is_empty()
        || task.has_message(MessagePurpose::Person)
        || task.trees().any(WorktreeRecord::needs_push)
        || task.pulls().any(merged_old_head)
}

/// What an approved task that lands by pull request does at its `land` step.
pub(crate) fn decide(context: TaskContext) -> TaskDecision {
    let TaskContext { task, now, .. } = context;
    let must_publish = task.trees().any(WorktreeRecord::needs_push)
        || task.pulls().next().is_none()
        || task.pulls().any(|pull| pull.update.is_some())
        || task.next_check().is_some();
    if must_publish {
        return checks::decide(context).unwrap_or(TaskDecision::job(Job::Publish));
    }
    if is_overdue(task, now) { TaskDecision::ask(AskCause::Overdue) } else { follow(task, now) }
}

/// What a task does while an issue blocks it.
pub(crate) fn before_start(task: &Task, now: Timestamp) -> Option<TaskDecision> {
    let blocked = while_blocked(task)?;
    Some(if is_overdue(task, now) { TaskDecision::ask(AskCause::StillBlocked) } else { blocked })
}

fn while_blocked(task: &Task) -> Option<TaskDecision> {
    let url = task.spec.blockers.first()?.url.clone();
    Some(after_problem(task).unwrap_or(TaskDecision::Wait(WaitReason::BlockingIssue { url })))
}

fn after_problem(task: &Task) -> Option<TaskDecision> {
    let problem = task.forge.problem.as_ref()?;
    Some(if problem.needs_person {
        TaskDecision::ask(AskCause::Unreachable)
    } else {
        TaskDecision::Wait(WaitReason::ForgeUnreachable(problem.message.clone()))
    })
}

pub(crate) fn is_overdue(task: &Task, now: Timestamp) -> bool {
    overdue_wait(task, now).is_some()
}

/// What the task waits for on a forge or a tracker, if that has passed its deadline.
fn overdue_wait(task: &Task, now: Timestamp) -> Option<WaitReason> {
    let decision = if task.workspace.is_some() { follow(task, now) } else { while_blocked(task)? };
    let wait = match decision {
        TaskDecision::Wait(wait) => wait,
        // Trying the merge again must not close the ask about it.
        TaskDecision::Act(PlannerAction::StartJob(Job::Merge { .. })) => {
            after_attempt(task.open_pulls().next()?.1)?
        }
        _ => return None,
    };
    (deadlines::of(task, &wait)? <= now).then_some(wait)
}

/// What follows from the last observations, whatever the deadlines.
fn follow(task: &Task, now: Timestamp) -> TaskDecision {
    if let Some(decision) = after_problem(task) {
        return decision;
    }
    if let Some(action) = task.open_pulls().find_map(|(repo, pull)| react(task, repo, pull, now)) {
        return TaskDecision::Act(action);
    }
    // With several pull requests, none is merged until all are green.
    for (_, pull) in task.open_pulls() {
        if let Some(reason) = why_not_green(pull, &task.settings.pull, now) {
            return TaskDecision::Wait(wait_for(pull, reason));
        }
    }
    let Some((repo, pull)) = task.open_pulls().next() else {
        return TaskDecision::Wait(WaitReason::PullsMerged);
    };
    if task.settings.pull.merge.is_none() {
        return TaskDecision::Wait(wait_for(pull, PullRequestWaitReason::TeamToMerge));
    }
    let is_too_soon = pull.attempt.as_ref().is_some_and(|attempt| attempt.next > now);
    match after_attempt(pull) {
        Some(wait) if is_too_soon => TaskDecision::Wait(wait),
        _ => TaskDecision::job(Job::Merge { repo }),
    }
}

fn wait_for(pull: &PullRequest, wait: PullRequestWaitReason) -> WaitReason {
    WaitReason::Pull { url: pull.url.clone(), wait }
}

/// The wait that follows a request to merge.
fn after_attempt(pull: &PullRequest) -> Option<WaitReason> {
    let error = pull.attempt.as_ref()?.error.clone();
    Some(wait_for(
        pull,
        error.map_or(PullRequestWaitReason::MergeQueue, PullRequestWaitReason::MergeRefused),
    ))
}

/// What to do about a push by someone else, a conflict, a failed check or a comment.
fn react(task: &Task, repo: usize, pull: &PullRequest, now: Timestamp) -> Option<PlannerAction> {
    let head = &pull.observed.as_ref()?.head;
    if *head != pull.pushed {
        let is_lag = !pull.has_shown_push && pull.earlier.contains(head) && now < pull.lag_ends();
        if is_lag {
            return None;
        }
        Some(PlannerAction::StartJob(if task.evidence.is_compared() {
            Job::MergeRemote { repo }
        } else {
            Job::Verify
        }))
    } else if pull.new_conflict().is_some() {
        Some(PlannerAction::UpdatePull(repo))
    } else if pull.has_feedback() {
        Some(PlannerAction::ForwardFeedback(repo))
    } else {
        pull.is_still_failing().then_some(PlannerAction::OpenAsk(AskCause::PullStillFails))
    }
}

fn why_not_green(
    pull: &PullRequest,
    terms: &PullSettings,
    now: Timestamp,
) -> Option<PullRequestWaitReason> {
    let Some(seen) = pull.current() else {
        return Some(PullRequestWaitReason::Push(pull.pushed.clone()));
    };
    if !seen.pending.is_empty() {
        return Some(PullRequestWaitReason::ChecksRunning(seen.pending.clone()));
    }
    if !seen.inconclusive.is_empty() {
        return Some(PullRequestWaitReason::Inconclusive(seen.inconclusive.clone()));
    }
    let is_early = terms.merge.is_some() && later(pull.pushed_at, terms.ci_wait) > now;
    if seen.passed.is_empty() && (is_early || !pull.checks.is_empty()) {
        return Some(PullRequestWaitReason::ChecksToBegin(Vec::new()));
    }
    // A check that has ever failed must pass. Any other may not run on every head.
    let expected = pull.checks.iter().filter(|(_, has_failed)| **has_failed || is_early);
    let missing: Vec<String> = expected
        .map(|(name, _)| name)
        .filter(|name| !seen.passed.contains(name))
        .cloned()
        .collect();
    if !missing.is_empty() {
        Some(PullRequestWaitReason::ChecksToBegin(missing))
    } else if let Some(hold) = &seen.hold {
        Some(PullRequestWaitReason::Hold(hold.clone()))
    } else if terms.merge.is_none() {
        None
    } else if !seen.is_green(&pull.pushed) {
        Some(PullRequestWaitReason::Mergeability)
    } else {
        (later(pull.progress_at, terms.ci_settle) > now).then_some(PullRequestWaitReason::Settling)
    }
}

/// `cause` is what [`before_start`] or [`decide`] has just given.
pub(crate) fn ask_about_deadline(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    cause: AskCause,
) {
    if let Some(wait) = overdue_wait(task, log.now) {
        deadlines::ask(task, policy, log, cause, &wait);
    }
}

pub(crate) fn ask_about_failures(task: &mut Task, log: &mut PlanEventRecorder) {
    let failed =
        task.open_pulls().flat_map(|(_, pull)| &pull.observed).flat_map(|seen| &seen.failed);
    let question =
        format!("{}, and the agent changed nothing.", apply_updates::describe_failures(failed));
    let advice = "`retry` sends the failures to the agent again. If the check passes when you rerun it \
                  on the forge, this ask closes by itself.";
    let detail =
        text::join([task.summary.as_deref().unwrap_or_default().trim_start(), advice], "\n");
    asks::open(task, log, AskCause::PullStillFails, question, &detail);
}

pub(crate) fn ask_about_early_merge(task: &mut Task, log: &mut PlanEventRecorder) {
    asks::withdraw(task, log, |cause| matches!(cause, AskCause::Approval { .. }));
    let question = "Its pull request was merged without its newest work.";
    let detail = "`retry` goes on, and opens another pull request for the rest; `done` leaves that in \
                  the saved workspace.";
    asks::open(task, log, AskCause::MergedEarly, question, detail);
}

pub(crate) fn ask_about_access(task: &mut Task, log: &mut PlanEventRecorder) {
    let why = task.forge.problem.as_ref().map_or("", |problem| &problem.message);
    let question = format!("inspan cannot read from the forge or the tracker: {why}.");
    let detail = format!("With another token in your shell: inspan retry {}", task.id);
    asks::open(task, log, AskCause::Unreachable, question, &detail);
}
