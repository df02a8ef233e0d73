//! When each wait on a forge or a tracker ends in an ask.
//!
//! The planner runs at these times only if `Task::forge_deadlines` lists them.

use jiff::Timestamp;

use crate::ask::AskCause;
use crate::planner::asks;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::{PullRequestWaitReason, WaitReason};
use crate::task::Task;
use crate::text;
use crate::time::later;
use crate::world::Policy;

/// `None` for a wait that ends by itself.
pub(super) fn of(task: &Task, wait: &WaitReason) -> Option<Timestamp> {
    let terms = &task.settings.pull;
    let forge = |since| task.forge_deadline(since, terms.forge_timeout);
    let team = |since| task.forge_deadline(since, terms.team_timeout);
    let (url, wait) = match wait {
        WaitReason::BlockingIssue { .. } => return Some(team(task.created_at)),
        WaitReason::ForgeUnreachable(_) => return task.forge.problem_since.map(forge),
        WaitReason::Pull { url, wait } => (url, wait),
        _ => return None,
    };
    let pull = task.pulls().find(|pull| pull.url == *url)?;
    let since = pull.progress_at;
    Some(match wait {
        PullRequestWaitReason::Settling => return None,
        // Only a newer run changes this, and that appears soon or not at all.
        PullRequestWaitReason::Inconclusive(_)
            if task.forge.extended_at.is_none_or(|at| at < since) =>
        {
            later(since, terms.ci_settle)
        }
        PullRequestWaitReason::Push(_)
        | PullRequestWaitReason::ChecksRunning(_)
        | PullRequestWaitReason::ChecksToBegin(_)
        | PullRequestWaitReason::Inconclusive(_) => forge(since),
        // A forge works this out again each time that the base moves.
        PullRequestWaitReason::Mergeability => forge(pull.observed_at).min(team(since)),
        PullRequestWaitReason::MergeQueue => forge(pull.attempt.as_ref()?.since),
        PullRequestWaitReason::Hold(_)
        | PullRequestWaitReason::TeamToMerge
        | PullRequestWaitReason::MergeRefused(_) => team(since),
    })
}

pub(super) fn ask(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    cause: AskCause,
    wait: &WaitReason,
) {
    let sentence = wait.sentence(task, policy);
    let (question, advice) = match wait {
        WaitReason::Pull { wait: PullRequestWaitReason::Inconclusive(_), .. } => {
            (sentence, "Run or approve them on the forge, and this ask closes by itself.")
        }
        _ => (
            format!("It has waited too long. {sentence}"),
            "This ask closes by itself once that changes.",
        ),
    };
    let start = if cause == AskCause::StillBlocked { " `start` starts it anyway." } else { "" };
    asks::open(task, log, cause, question, &format!("{advice} `retry` waits longer.{start}"));
}

/// Records that a job has met an outage. Returns whether that has lasted so long that it asks.
pub(crate) fn ask_about_long_outage(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    why: &str,
) -> bool {
    let since = *task.forge.outage_since.get_or_insert(log.now);
    let timeout = task.settings.pull.forge_timeout;
    if task.is_final() || later(since, timeout) > log.now {
        return false;
    }
    task.forge.outage_since = None;
    let question = format!("It has tried for {}, and {why}.", text::duration(timeout));
    asks::open(task, log, AskCause::Obstacle, question, "`retry` goes on trying.");
    true
}
