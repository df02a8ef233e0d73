//! What one task does next, or why it waits. The first rule that applies wins.

use super::decision_types::{PlannerAction, TaskContext, TaskDecision};
use super::wait_reasons::WaitReason;
use super::{
    checks, delegation, forge, goal, landing, permissions, review, runs, slots_and_limits,
    workspace,
};
use crate::ask::AskCause;
use crate::check::CheckTarget;
use crate::flow::StepKind;
use crate::job::Job;
use crate::landing::{LandMethod, MergeQueueStatus};
use crate::permission_grant::GrantKind;
use crate::run::{Interruption, Run};
use crate::sandbox::{SandboxSetting, UNCONFINED_CHECKS};
use crate::task::{Activity, Lifecycle};

pub(crate) fn decide(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, .. } = context;
    if let Some(ask) = task.asks.iter().find(|ask| is_obsolete(context, &ask.cause)) {
        return TaskDecision::Act(PlannerAction::WithdrawAsk(ask.cause.clone()));
    }
    if let Some(ask) = permissions::covered_ask(task, world) {
        return TaskDecision::Act(PlannerAction::AllowByRule(ask));
    }
    if let Some(child) = delegation::ended_child(task, world) {
        return TaskDecision::Act(PlannerAction::ReportChildEnded(child));
    }
    if task.activity != Activity::Idle {
        return while_busy(context);
    }
    let decision = match delegation::landing_child(task, world) {
        Some(child) => TaskDecision::Wait(WaitReason::ChildLanding(child)),
        None => while_idle(context),
    };
    match decision {
        TaskDecision::Act(_) => decision,
        _ => TaskDecision::from_lifecycle(task).unwrap_or(decision),
    }
}

/// Whether something outside the task has settled an ask.
fn is_obsolete(context: TaskContext, cause: &AskCause) -> bool {
    let TaskContext { task, world, now, .. } = context;
    match cause {
        AskCause::Trust => world.untrusted(task).next().is_none(),
        AskCause::NoSandbox => {
            task.settings.sandbox != SandboxSetting::Auto
                || world.has_grant(task, GrantKind::Unconfined, UNCONFINED_CHECKS)
        }
        AskCause::PullStillFails => !task.open_pulls().any(|(_, pull)| pull.is_still_failing()),
        AskCause::OutOfPullRounds => !task.open_pulls().any(|(_, pull)| pull.has_feedback()),
        AskCause::Unreachable => task.forge.problem.is_none(),
        AskCause::Overdue | AskCause::StillBlocked => !forge::is_overdue(task, now),
        AskCause::MayDeploy(grants) => forge::deploy_risk::is_obsolete(task, world, grants),
        AskCause::GoalMet | AskCause::GoalStalled => goal::is_obsolete(task, world, cause),
        AskCause::NoRepo => !task.spec.repos.is_empty(),
        AskCause::NoProfile => !slots_and_limits::lacks_profile(task, &world.policy),
        AskCause::OverBudget => !task.is_over_budget(now),
        AskCause::OverDailyBudget => !world.is_over_daily_budget(now),
        AskCause::DependencyCancelled(id) => {
            let is_lost = world
                .tasks
                .if_loaded(*id)
                .is_some_and(|other| landing::stacked_tasks::is_lost(task, other));
            !is_lost || task.spec.awaited().all(|awaited| awaited != *id)
        }
        AskCause::NoAttemptPassed => {
            world.attempts(task).any(|attempt| attempt.lifecycle != Lifecycle::Cancelled)
        }
        _ => false,
    }
}

fn while_busy(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, now, .. } = context;
    let run = task.run().filter(|run| run.stop.is_none() && run.turn_end.is_none());
    let turn = run.and_then(Run::turn);
    if turn.is_some_and(|turn| !turn.by_person) {
        if world.budget_left(task, now).is_used_up() {
            return TaskDecision::Act(PlannerAction::StopRun(Interruption::Budget));
        }
        if delegation::paused_by(task, world).is_some() {
            return TaskDecision::Act(PlannerAction::StopRun(Interruption::Paused));
        }
        if slots_and_limits::must_make_room(context) {
            return TaskDecision::Act(PlannerAction::StopAndKeepAsks);
        }
    }
    if let Some(decision) =
        runs::remote_workers::decide(context).or_else(|| TaskDecision::from_lifecycle(task))
    {
        return decision;
    }
    match world.unreachable_deadline(task) {
        Some(deadline) if deadline <= now => return TaskDecision::ask(AskCause::HostUnknown),
        Some(_) => return TaskDecision::Wait(WaitReason::HostUnreachable),
        None => {}
    }
    if task.is_taken_over() && turn.is_some_and(|turn| turn.by_person) {
        return TaskDecision::Wait(WaitReason::TakenOver);
    }
    match &task.delay {
        Some(delay) => TaskDecision::Wait(WaitReason::Delayed(delay.clone())),
        None => TaskDecision::Running,
    }
}

fn while_idle(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, .. } = context;
    if let Some(check) = &task.check {
        // A lead reads its messages only once its goal's metric is known.
        let goes_on = held(context).is_none()
            && (check.target == CheckTarget::Metric || !task.is_sent_back())
            && world.untrusted(task).next().is_none()
            && checks::run_one_check::is_wanted(task, check);
        let next_run = PlannerAction::StartScript(checks::run_one_check::next_run(check));
        return TaskDecision::Act(if goes_on { next_run } else { PlannerAction::DropCheck });
    }
    if task.evidence.may_have_landed {
        return TaskDecision::job(Job::FindLanding);
    }
    // Nothing may hold a task that has landed, or it could be given more to do.
    if task.current_step().is_none() && !task.is_final() {
        return TaskDecision::Act(PlannerAction::Finish);
    }
    if let Some(action) = forge::after_merge_or_close(task, context.now)
        .or_else(|| landing::stacked_tasks::restack(task, world))
    {
        return TaskDecision::Act(action);
    }
    let Some(held) = held(context) else { return next(context) };
    if task.queue.has_lock() && (task.is_final() || !task.is_landing()) {
        return TaskDecision::Act(PlannerAction::ReleaseMergeLock);
    }
    if task.is_final()
        && !world.draining
        && let Some(action) = workspace::next_action(task, world)
    {
        return TaskDecision::Act(action);
    }
    held
}

/// Why an idle task may not continue at all.
fn held(context: TaskContext) -> Option<TaskDecision> {
    let TaskContext { task, world, now, .. } = context;
    if task.lifecycle != Lifecycle::Active || task.asks.iter().any(|ask| ask.cause.holds_task()) {
        return TaskDecision::from_lifecycle(task);
    }
    let wait = if let Some(ancestor) = delegation::paused_by(task, world) {
        WaitReason::ParentPaused(ancestor)
    } else if let MergeQueueStatus::CarriedBy(holder) = task.queue {
        WaitReason::BatchLanding(holder)
    } else if world.draining {
        WaitReason::DaemonStopped
    } else {
        WaitReason::Delayed(task.delay.clone().filter(|delay| delay.until > now)?)
    };
    Some(TaskDecision::Wait(wait))
}

fn next(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, .. } = context;
    if !task.is_landing() {
        if world.untrusted(task).next().is_some() {
            return TaskDecision::ask(AskCause::Trust);
        }
        if let Some(below) = landing::stacked_tasks::lost_base(task, world) {
            return TaskDecision::ask(AskCause::DependencyCancelled(below));
        }
    }
    if task.workspace.is_none() {
        return start(context);
    }
    if let Some(decision) = workspace::prepare(context) {
        return decision;
    }
    if task.is_landing()
        && let Some(decision) = landing::queue::take_lock(context)
    {
        return decision;
    }
    if task.unfinished.is_some() {
        return TaskDecision::Act(PlannerAction::RepeatUnfinishedJob);
    }
    let failure = task.evidence.failure();
    let is_ready_to_land = task.is_at_land_step()
        && task.is_approved()
        && task.outdated_review().is_none()
        && failure.is_none()
        && task.stack_base.is_none();
    if task.queue.has_lock() && !is_ready_to_land {
        return TaskDecision::Act(PlannerAction::ReleaseMergeLock);
    }
    let Some(failure) = failure else { return at_step(context) };
    if !task.has_pending_input() && task.open_blocks(&failure.blocks).next().is_some() {
        return TaskDecision::Act(PlannerAction::AskAboutBlocks);
    }
    landing::broken_base::triage(context, failure)
}

fn at_step(context: TaskContext) -> TaskDecision {
    let task = context.task;
    let next_step = TaskDecision::Act(PlannerAction::NextStep);
    let ask_approval = || TaskDecision::ask(AskCause::Approval { heads: task.heads() });
    match &task.flow.steps[task.step].kind {
        StepKind::Fork { judge, .. } if task.is_forking() => {
            review::parallel_attempts::decide(context, judge.is_some())
        }
        StepKind::Work { .. } | StepKind::Fork { .. } => runs::start_turn::decide(context),
        _ if task.is_sent_back() => TaskDecision::Act(PlannerAction::BackToWork),
        _ if task.evidence.is_uncommitted() => TaskDecision::job(Job::Commit),
        StepKind::Check { .. } => checks::decide(context)
            .or_else(|| checks::assess_tests::measure(context))
            .unwrap_or(next_step),
        StepKind::Review { .. } if task.is_reviewed() => next_step,
        StepKind::Review { .. } => {
            checks::assess_tests::read_change(task).unwrap_or_else(|| review::decide(context))
        }
        StepKind::Choose { .. } => review::decide(context),
        StepKind::Approve if !task.flow.is_complete_at(task.step) => {
            TaskDecision::ask(AskCause::Proceed)
        }
        _ if let Some(step) = task.outdated_review() => {
            TaskDecision::Act(PlannerAction::ReviewAgain(step))
        }
        // The task below it in the stack may have changed since its check.
        StepKind::Approve
            if task.stack_base.is_some()
                && let Some(check) = checks::decide(context) =>
        {
            check
        }
        StepKind::Approve if task.is_approved() => next_step,
        StepKind::Approve => checks::assess_tests::complete(context).unwrap_or_else(ask_approval),
        StepKind::Land if task.settings.land == LandMethod::None => next_step,
        // No flow lands work unless a person has approved it or waived the approval.
        StepKind::Land if !task.is_approved() => checks::decide(context)
            .or_else(|| checks::assess_tests::complete(context))
            .unwrap_or_else(ask_approval),
        StepKind::Land => landing::decide(context),
    }
}

/// What a task with no workspace waits for, or else the job that begins to make one.
fn start(context: TaskContext) -> TaskDecision {
    let TaskContext { task, world, claims, now } = context;
    if let Some(time) = task.spec.not_before.filter(|time| *time > now) {
        return TaskDecision::Wait(WaitReason::StartTime(time));
    }
    if let Some(decision) = forge::before_start(task, now) {
        return decision;
    }
    for id in &task.spec.after {
        let other = world.tasks.related(*id);
        if landing::stacked_tasks::is_lost(task, other) {
            return TaskDecision::ask(AskCause::DependencyCancelled(*id));
        }
        if other.lifecycle != Lifecycle::Done {
            return TaskDecision::Wait(WaitReason::Dependency(*id));
        }
    }
    if task.delegation.awaits_commit
        && let Some(parent) = world.parent(task)
    {
        return TaskDecision::Wait(WaitReason::ParentCommit(parent.id));
    }
    if task.stack_base.is_none()
        && let Some(below) = landing::stacked_tasks::unfinished_base(task, world)
    {
        return TaskDecision::Wait(WaitReason::StackUnchecked(below));
    }
    workspace::setup::share_install(context)
        .or_else(|| slots_and_limits::for_agent(context))
        .unwrap_or_else(|| {
            TaskDecision::job(Job::Resolve { taken_ports: claims.ports.iter().copied().collect() })
        })
}
