//! Recording what `decide` chose, by handing each action to its subject.

use super::decision_types::PlannerAction;
use super::event_recorder::PlanEventRecorder;
use super::{
    asks, checks, delegation, finish_and_cancel, forge, goal, landing, permissions, review, runs,
    slots_and_limits, start_and_stop_work, step_transitions, workspace,
};
use crate::ask::AskCause;
use crate::check::CheckResult;
use crate::landing::MergeQueueStatus;
use crate::task::{Lifecycle, PauseReason, Task};
use crate::text;
use crate::world::World;

pub(crate) fn act(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    action: PlannerAction,
) {
    match action {
        PlannerAction::StartJob(job) => start_and_stop_work::start_job(task, log, job),
        PlannerAction::RepeatUnfinishedJob => {
            if let Some(job) = task.unfinished.take() {
                start_and_stop_work::start_job(task, log, job);
            }
        }
        PlannerAction::StartScript(work) => start_and_stop_work::start_run(task, log, work),
        PlannerAction::StartTurn => runs::start_turn::start(task, world, log),
        PlannerAction::StartReviewTurn => review::start_turn(task, world, log),
        PlannerAction::StopRun(why) => start_and_stop_work::stop_run(task, log, why),
        PlannerAction::StopAndKeepAsks => slots_and_limits::stop_and_keep_asks(task, log),
        PlannerAction::FallBackTo(agent) => slots_and_limits::fall_back(task, world, log, agent),
        PlannerAction::LeaveWorker => runs::remote_workers::leave(task, world, log),

        PlannerAction::OpenAsk(cause) => open_ask(task, world, log, cause),
        PlannerAction::WithdrawAsk(cause) => asks::withdraw(task, log, |open| *open == cause),
        PlannerAction::AllowByRule(ask) => permissions::allow_by_rule(task, world, log, ask),
        PlannerAction::AskAboutBlocks => {
            if let Some(CheckResult { script, output, blocks, .. }) =
                task.evidence.failure().cloned()
            {
                let what = format!("The check `{}`", text::subject(&script.command));
                permissions::ask_about_blocks(task, log, &what, &blocks, &output);
            }
        }

        PlannerAction::SetPhase(phase) => task.set_phase(phase),
        PlannerAction::SetSetup(setup) => task.set_setup(setup),
        PlannerAction::EndSetup => workspace::setup::end(task),

        PlannerAction::NextStep => step_transitions::advance(task),
        PlannerAction::BackToWork => step_transitions::go_back_to_work(task),
        PlannerAction::ReviewAgain(step) => review::start_again(task, log, step),
        PlannerAction::StartCheck(check) => checks::run_one_check::prepare(task, log, *check),
        PlannerAction::DropCheck => task.check = None,
        PlannerAction::RecordMeasurement(measurement) => {
            checks::assess_tests::record(task, measurement)
        }
        PlannerAction::CompleteAssessment => checks::assess_tests::finish(task),
        PlannerAction::SendFailureToAgent => {
            if let Some(failure) = task.evidence.failure.take() {
                checks::failure::send_back(task, log, &failure, &[]);
            }
        }
        PlannerAction::PickAttempt(attempt) => {
            review::parallel_attempts::pick(task, world, &attempt.as_attempt())
        }
        PlannerAction::PauseDormant => {
            let problem = task.problem_to_fix().map(|problem| text::head(problem, 200));
            task.lifecycle = Lifecycle::Paused { reason: PauseReason::NeedsAgent { problem } };
        }
        PlannerAction::Finish => finish_and_cancel::finish(task, &world.policy, log),

        PlannerAction::TakeMergeLock => landing::queue::set_lock(task, MergeQueueStatus::Locked),
        PlannerAction::ReleaseMergeLock => {
            landing::queue::set_lock(task, MergeQueueStatus::Unlocked)
        }
        PlannerAction::SetStackBase(commits) => {
            landing::stacked_tasks::set_base(task, log, commits)
        }
        PlannerAction::DropBatch => task.batch = None,
        PlannerAction::ReportChildEnded(child) => {
            delegation::report_child_ended(task, world, log, child)
        }
        PlannerAction::WakeAgent => delegation::wake(task),
        PlannerAction::RemindLead => delegation::remind_lead(task, log),
        PlannerAction::BeginRound => goal::begin_round(task, world, log, None),

        PlannerAction::ForwardFeedback(repo) => {
            forge::apply_updates::forward_feedback(task, log, repo)
        }
        PlannerAction::UpdatePull(repo) => forge::apply_updates::update_pull(task, repo),
        PlannerAction::FinishMerged => {
            forge::apply_updates::finish_merged(task, &world.policy, log)
        }
        PlannerAction::CancelClosed => forge::apply_updates::cancel_closed(task, log),
        PlannerAction::ForgetClosed => task.forge.closed.clear(),
    }
}

fn open_ask(task: &mut Task, world: &World, log: &mut PlanEventRecorder, cause: AskCause) {
    match cause {
        AskCause::Approval { heads } => review::approval::ask(task, log, heads),
        AskCause::Proceed => review::approval::ask_to_proceed(task, log),
        AskCause::Pick => review::parallel_attempts::ask_to_pick(task, world, log),
        AskCause::NoAttemptPassed => {
            review::parallel_attempts::ask_about_failures(task, world, log)
        }
        AskCause::BaseFails => landing::broken_base::ask(task, &world.shared, log),
        AskCause::DependencyCancelled(other) => {
            landing::stacked_tasks::ask_about_dependency(task, world, log, other)
        }
        AskCause::PullStillFails => forge::ask_about_failures(task, log),
        AskCause::MergedEarly => forge::ask_about_early_merge(task, log),
        AskCause::Unreachable => forge::ask_about_access(task, log),
        AskCause::Overdue | AskCause::StillBlocked => {
            forge::ask_about_deadline(task, &world.policy, log, cause)
        }
        AskCause::Trust => permissions::ask_for_trust(task, world, log),
        AskCause::OverBudget => slots_and_limits::ask_about_budget(task, log),
        AskCause::OverDailyBudget => {
            slots_and_limits::ask_about_daily_budget(task, &world.policy, log)
        }
        AskCause::NoRepo => {
            asks::open(task, log, cause, "It has no repository. Which is it for?", "")
        }
        AskCause::NoProfile => slots_and_limits::ask_for_agent(task, log),
        AskCause::LeadIdle => delegation::ask_about_idle_lead(task, log),
        AskCause::GoalMet | AskCause::GoalStalled => goal::ask_to_stop(task, world, log, cause),
        AskCause::WorkerUnknown => runs::remote_workers::ask(task, log),
        // `HostUnknown`. The remaining asks are opened where their cause is found.
        _ => runs::journal::ask_about_host(task, log),
    }
}
