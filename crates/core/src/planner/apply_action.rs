//! Recording what `decide` chose, by handing each action to its subject.

use super::decision_types::Action;
use super::plan_events::PlanLog;
use super::{
    asks, checks, delegation, finish_and_cancel, forge, goal, landing, permissions, review, runs,
    slots, start_and_stop_work, step_transitions, workspace,
};
use crate::ask::AskCause;
use crate::check::CheckResult;
use crate::landing::QueueStatus;
use crate::task::{Lifecycle, PauseReason, Task};
use crate::text;
use crate::world::World;

pub(crate) fn act(task: &mut Task, world: &mut World, log: &mut PlanLog, action: Action) {
    match action {
        Action::StartJob(job) => start_and_stop_work::start_job(task, log, job),
        Action::RepeatUnfinishedJob => {
            if let Some(job) = task.unfinished.take() {
                start_and_stop_work::start_job(task, log, job);
            }
        }
        Action::StartScript(work) => start_and_stop_work::start_run(task, log, work),
        Action::StartTurn => runs::start_turn::start(task, world, log),
        Action::StartReviewTurn => review::start_turn(task, world, log),
        Action::StopRun(why) => start_and_stop_work::stop_run(task, log, why),
        Action::StopAndKeepAsks => slots::stop_and_keep_asks(task, log),
        Action::FallBackTo(agent) => slots::fall_back(task, world, log, agent),
        Action::LeaveWorker => runs::remote_workers::leave(task, world, log),

        Action::OpenAsk(cause) => open_ask(task, world, log, cause),
        Action::WithdrawAsk(cause) => asks::withdraw(task, log, |open| *open == cause),
        Action::AllowByRule(ask) => permissions::allow_by_rule(task, world, log, ask),
        Action::AskAboutBlocks => {
            if let Some(CheckResult { script, output, blocks, .. }) =
                task.evidence.failure().cloned()
            {
                let what = format!("The check `{}`", text::subject(&script.command));
                permissions::ask_about_blocks(task, log, &what, &blocks, &output);
            }
        }

        Action::SetPhase(phase) => task.set_phase(phase),
        Action::SetSetup(setup) => task.set_setup(setup),
        Action::EndSetup => workspace::setup::end(task),

        Action::NextStep => step_transitions::advance(task),
        Action::BackToWork => step_transitions::go_back_to_work(task),
        Action::ReviewAgain(step) => review::start_again(task, log, step),
        Action::StartCheck(check) => checks::clean_check_steps::prepare(task, log, *check),
        Action::DropCheck => task.check = None,
        Action::RecordMeasurement(measurement) => checks::assess_tests::record(task, measurement),
        Action::CompleteAssessment => checks::assess_tests::finish(task),
        Action::SendFailureToAgent => {
            if let Some(failure) = task.evidence.failure.take() {
                checks::failure::send_back(task, log, &failure, &[]);
            }
        }
        Action::PickAttempt(attempt) => review::fork::pick(task, world, &attempt.as_attempt()),
        Action::PauseDormant => {
            let problem = task.problem_to_fix().map(|problem| text::head(problem, 200));
            task.lifecycle = Lifecycle::Paused { reason: PauseReason::NeedsAgent { problem } };
        }
        Action::Finish => finish_and_cancel::finish(task, &world.policy, log),

        Action::TakeMergeLock => landing::queue::set_lock(task, QueueStatus::Locked),
        Action::ReleaseMergeLock => landing::queue::set_lock(task, QueueStatus::Unlocked),
        Action::SetStackBase(commits) => landing::stacked_tasks::set_base(task, log, commits),
        Action::DropBatch => task.batch = None,
        Action::ReportChildEnded(child) => delegation::report_child_ended(task, world, log, child),
        Action::WakeAgent => delegation::wake(task),
        Action::RemindLead => delegation::remind_lead(task, log),
        Action::BeginRound => goal::begin_round(task, world, log, None),

        Action::ForwardFeedback(repo) => forge::apply_updates::forward_feedback(task, log, repo),
        Action::UpdatePull(repo) => forge::apply_updates::update_pull(task, repo),
        Action::FinishMerged => forge::apply_updates::finish_merged(task, &world.policy, log),
        Action::CancelClosed => forge::apply_updates::cancel_closed(task, log),
        Action::ForgetClosed => task.forge.closed.clear(),
    }
}

fn open_ask(task: &mut Task, world: &World, log: &mut PlanLog, cause: AskCause) {
    match cause {
        AskCause::Approval { heads } => review::approval::ask(task, log, heads),
        AskCause::Proceed => review::approval::ask_to_proceed(task, log),
        AskCause::Pick => review::fork::ask_to_pick(task, world, log),
        AskCause::NoAttemptPassed => review::fork::ask_about_failures(task, world, log),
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
        AskCause::OverBudget => slots::ask_about_budget(task, log),
        AskCause::OverDailyBudget => slots::ask_about_daily_budget(task, &world.policy, log),
        AskCause::NoRepo => {
            asks::open(task, log, cause, "It has no repository. Which is it for?", "")
        }
        AskCause::NoProfile => slots::ask_for_agent(task, log),
        AskCause::LeadIdle => delegation::ask_about_idle_lead(task, log),
        AskCause::GoalMet | AskCause::GoalStalled => goal::ask_to_stop(task, world, log, cause),
        AskCause::WorkerUnknown => runs::remote_workers::ask(task, log),
        // `HostUnknown`. The remaining asks are opened where their cause is found.
        _ => runs::journal::ask_about_host(task, log),
    }
}
