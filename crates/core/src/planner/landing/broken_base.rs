//! Telling a task's own failure from its base's, so that many tasks do not each pay to fix one fault.
//!
//! If no other task has the same check, a failure always goes back to the agent, because fixing the
//! base may be what the task is for.

use std::sync::Arc;

use crate::ask::{AskCause, Choice};
use crate::check::{CheckChangesAndCounts, CheckInProgress, CheckResult, CheckTarget};
use crate::id::TaskId;
use crate::landing::{BaseCheck, BaseHealth, LandMethod};
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::wait_reasons::WaitReason;
use crate::planner::{asks, checks, mutate_task};
use crate::task::{Activity, Lifecycle, Task};
use crate::text;
use crate::workspace_script::Script;
use crate::world::{CrossTaskState, World};

/// The other tasks that must pass the same check on the same base.
fn peers<'a>(
    task: &'a Task,
    world: &'a World,
    script: &'a Script,
) -> impl Iterator<Item = &'a Task> {
    let must_pass = move |task: &Task| {
        task.lifecycle == Lifecycle::Active
            && task.settings.land != LandMethod::None
            && task.stack_base.is_none()
            && task.settings.checks.contains(script)
    };
    let others =
        world.tasks.outside_backlog().map(AsRef::as_ref).filter(|other| other.id != task.id);
    others.filter(move |other| must_pass(task) && must_pass(other) && other.shares_queue_with(task))
}

fn has_failed(task: &Task, script: &Script) -> bool {
    task.evidence.failure().is_some_and(|failure| failure.script == *script)
}

/// What to do about a check that has failed.
pub(crate) fn triage(context: TaskContext, failure: &CheckResult) -> TaskDecision {
    let TaskContext { task, world, .. } = context;
    let script = &failure.script;
    let failed = || peers(task, world, script).filter(|peer| has_failed(peer, script));
    let working = || {
        peers(task, world, script)
            .filter(|peer| peer.activity != Activity::Idle && peer.asks.is_empty())
    };
    let send_to_agent = TaskDecision::Act(PlannerAction::SendFailureToAgent);
    let is_current = task.checks().contains(script);
    if task.is_sent_back() || !is_current || failed().chain(working()).next().is_none() {
        return send_to_agent;
    }
    let bases = task.base_commits();
    match world.shared.base_check(&bases, script).map(|known| &known.health) {
        Some(BaseHealth::Passes | BaseHealth::Tolerated) => send_to_agent,
        None | Some(BaseHealth::PassedToLand) => match world.base_checker(&bases, script) {
            Some(other) => TaskDecision::Wait(WaitReason::BaseCheck(other)),
            None => checks::run_one_check::start(context, CheckTarget::Base, script.clone(), bases),
        },
        Some(BaseHealth::Fails { .. }) => {
            if let Some(peer) = failed().find(|peer| peer.asks_about(&AskCause::BaseFails)) {
                TaskDecision::Wait(WaitReason::BaseFailsAndAsked(peer.id))
            } else if let (None, Some(peer)) = (failed().next(), working().next()) {
                TaskDecision::Wait(WaitReason::BaseFailsUntil(peer.id))
            } else {
                TaskDecision::ask(AskCause::BaseFails)
            }
        }
    }
}

pub(crate) fn record_result(
    task: &Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    check: &CheckInProgress,
    result: &CheckResult,
    inspection: &CheckChangesAndCounts,
) {
    let health = if result.has_passed() {
        log.note(task.id, "On the base alone, the check passes.");
        BaseHealth::Passes
    } else if task.evidence.failure().is_some() {
        log.note(task.id, "On the base alone, the check fails too.");
        BaseHealth::Fails { output: result.output.clone() }
    } else {
        log.note(task.id, "On the base alone, the check fails.");
        BaseHealth::Fails { output: result.output.clone() }
    };
    Arc::make_mut(&mut world.shared).record_base_check(BaseCheck {
        commits: check.commits.clone(),
        script: check.script.clone(),
        health,
        counts: inspection.counts,
    });
}

pub(crate) fn ask(task: &mut Task, shared: &CrossTaskState, log: &mut PlanEventRecorder) {
    let Some(CheckResult { script, .. }) = task.evidence.failure() else { return };
    let commits = task.base_commits();
    let question = format!(
        "The check `{}` fails on {} itself, at {}, so the tasks that fail it are held.",
        text::subject(&script.command),
        task.bases(),
        text::commits(&commits)
    );
    let output = match shared.base_check(&commits, script).map(|known| &known.health) {
        Some(BaseHealth::Fails { output }) => output.trim(),
        _ => "",
    };
    let advice =
        "Fix the base, and `retry` checks them all again; `repair` sends each to its agent.";
    asks::open(task, log, AskCause::BaseFails, question, &text::join([output, advice], "\n"));
}

/// Applies a person's answer to this task and to all that wait with it.
pub(crate) fn answer(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    choice: Choice,
) {
    let Some(script) = task.evidence.failure().map(|failure| failure.script.clone()) else {
        return;
    };
    let held = peers(task, world, &script).filter(|peer| has_failed(peer, &script));
    let held: Vec<TaskId> = held.map(|peer| peer.id).chain([task.id]).collect();
    mutate_task::each(task, world, log, held, |task, world, log| {
        let shared = Arc::make_mut(&mut world.shared);
        let commits = task.base_commits();
        if choice == Choice::Repair {
            let counts = shared.base_check(&commits, &script).and_then(|known| known.counts);
            let health = BaseHealth::Tolerated;
            shared.record_base_check(BaseCheck { commits, script: script.clone(), health, counts });
        } else {
            shared.forget_base_check(&commits, &script);
            check_again(task, log);
        }
    });
}

/// A task has landed, and may have fixed the base for the others.
pub(crate) fn base_moved(landed: &Task, world: &mut World, log: &mut PlanEventRecorder) {
    let held = world.tasks.outside_backlog().filter(|other| {
        other.id != landed.id
            && other.evidence.failure().is_some()
            && other.shares_queue_with(landed)
    });
    for id in held.map(|task| task.id).collect::<Vec<_>>() {
        mutate_task::task(world, log, id, |task, _, log| check_again(task, log));
    }
}

fn check_again(task: &mut Task, log: &mut PlanEventRecorder) {
    task.evidence.failure = None;
    task.evidence.expire_comparison();
    asks::withdraw(task, log, |cause| *cause == AskCause::BaseFails);
}
