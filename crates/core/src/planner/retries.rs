//! Trying again after a failure, and asking a person once the tries are used up.

use std::time::Duration;

use super::event_recorder::PlanEventRecorder;
use super::queue_messages::FixRequest;
use super::{asks, finish_and_cancel, queue_messages, start_and_stop_work};
use crate::ask::AskCause;
use crate::flow::{Step, StepKind};
use crate::spec::TaskOrigin;
use crate::task::{Delay, DelayCause, Task};
use crate::text;
use crate::time::later;
use crate::world::Policy;

pub(crate) const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

/// Sends the work back to the agent. Once the step's rounds are used up, a person is asked first,
/// and is shown `evidence`.
pub(crate) fn send_back(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    fix: &FixRequest,
    evidence: &str,
) {
    queue_messages::post_fix(task, fix);
    let steps = &task.flow.steps;
    // The task's check runs again at later steps, and failures there count against the check step.
    let is_usual_check = |step: &Step| step.kind == StepKind::Check { command: None };
    let counted = match steps[task.step].kind {
        StepKind::Approve | StepKind::Land => {
            steps[..task.step].iter().rposition(is_usual_check).unwrap_or(task.step)
        }
        _ => task.step,
    };
    let step = &steps[counted];
    let (rounds, cause) = match step.kind {
        StepKind::Review { .. } => {
            (step.rounds.unwrap_or(task.settings.review_rounds), AskCause::OutOfReviews)
        }
        StepKind::Check { .. } => {
            (step.rounds.unwrap_or(task.settings.check_rounds), AskCause::OutOfRounds)
        }
        _ => (task.settings.check_rounds, AskCause::OutOfRounds),
    };
    let round = task.progress.rounds.entry(counted).or_default();
    *round += 1;
    let round = FixAttemptCount { number: *round, limit: rounds };
    report_round(task, log, &fix.problem, round, cause, evidence);
}

pub(crate) struct FixAttemptCount {
    pub(crate) number: u32,
    pub(crate) limit: u32,
}

/// Notes a round of repair, or asks with `cause` if it is one too many.
pub(crate) fn report_round(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    problem: &str,
    round: FixAttemptCount,
    cause: AskCause,
    evidence: &str,
) {
    let FixAttemptCount { number, limit } = round;
    if number <= limit {
        log.note(
            task.id,
            format!("{problem}; sent back to the agent (round {number} of {limit})."),
        );
    } else {
        let rounds = text::count(limit as usize, "round");
        give_up(task, log, cause, format!("{problem}, after {rounds} of repair."), evidence);
    }
}

/// Counts a crash, and retries after a delay that doubles each time.
pub(crate) fn crashed(
    task: &mut Task,
    policy: &Policy,
    log: &mut PlanEventRecorder,
    what: &str,
    output: &str,
) {
    task.failures.crashes += 1;
    let crashes = task.failures.crashes;
    let retries = task.settings.crash_retries;
    if crashes <= retries {
        let doubled = policy.retry_delay.saturating_mul(2u32.saturating_pow(crashes - 1));
        let wait = doubled.min(LONGEST_BACKOFF.max(policy.retry_delay));
        let reason =
            format!("{what}; retry {crashes} of {retries} comes after {}.", text::duration(wait));
        return start_and_stop_work::delay(
            task,
            Delay { until: later(log.now, wait), cause: DelayCause::Backoff, reason },
        );
    }
    let attempts = text::count(crashes as usize, "attempt");
    let question = format!("{what}, and inspan gave up after {attempts}.");
    if task.is_final() {
        asks::stuck(task, log, question, "");
    } else {
        give_up(task, log, AskCause::OutOfRetries, question, output);
    }
}

/// Asks about a task that its agent says cannot be done as asked. No round is counted.
pub(crate) fn agent_stopped(task: &mut Task, log: &mut PlanEventRecorder, reason: &str) {
    let reason = text::head(&text::one_line(reason), 500);
    let question = format!("The agent says that the task cannot be done as asked: {reason}");
    let summary = task.summary.clone().unwrap_or_default();
    give_up(task, log, AskCause::AgentStopped, question, &summary);
}

/// Asks about work that has nothing to land.
pub(crate) fn nothing_changed(task: &mut Task, log: &mut PlanEventRecorder, question: String) {
    task.evidence.mark_uncommitted();
    let summary = task.summary.clone().unwrap_or_default();
    give_up(task, log, AskCause::NothingChanged, question, &summary);
}

pub(crate) fn already_on_base(task: &mut Task, log: &mut PlanEventRecorder) {
    let question = format!("{} already has all that the work changed.", task.bases());
    nothing_changed(task, log, question);
}

/// Asks a person what to do, except at a fork. There, an attempt that fails simply loses, and a
/// judge that fails leaves the pick to a person.
fn give_up(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    cause: AskCause,
    question: String,
    detail: &str,
) {
    if task.is_final() {
        return;
    }
    let is_own_failure = matches!(
        cause,
        AskCause::OutOfRounds
            | AskCause::OutOfRetries
            | AskCause::NothingChanged
            | AskCause::AgentStopped
    );
    if is_own_failure && task.spec.origin == TaskOrigin::Attempt {
        log.note(task.id, format!("{question} The attempt drops out."));
        task.summary = Some(question);
        finish_and_cancel::cancel(task, log);
    } else if cause == AskCause::OutOfRetries && task.is_forking() {
        log.note(task.id, format!("{question} The pick is left to you."));
        if let StepKind::Fork { judge, .. } = task.step_kind_mut() {
            *judge = None;
        }
    } else {
        asks::open(task, log, cause, question, detail);
    }
}
