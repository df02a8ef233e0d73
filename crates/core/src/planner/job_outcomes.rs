//! Handing the outcome of each job to its subject.

use super::event_recorder::PlanEventRecorder;
use super::{
    asks, checks, delegation, forge, goal, landing, permissions, review, runs, start_and_stop_work,
    workspace,
};
use crate::check::{CheckChangesAndCounts, CheckResult, CheckTarget};
use crate::id::JobId;
use crate::job::{CommitProblem, Job, JobError, JobOutcome, JobResult, PushResult};
use crate::review::ReadOnlyTurnState;
use crate::task::{Activity, Task};
use crate::workspace::SnapshotCopyOutcome;
use crate::world::World;

pub(crate) fn apply(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    id: JobId,
    result: JobResult<JobOutcome>,
) {
    let (job, was_aborted) = match &task.activity {
        Activity::Job { id: current, job, abort } if *current == id => (job.clone(), *abort),
        _ => return,
    };
    task.activity = Activity::Idle;
    if job == Job::FindLanding {
        task.evidence.may_have_landed = false;
    }
    let uses_remote = matches!(
        job,
        Job::Resolve { .. } | Job::Publish | Job::MergeRemote { .. } | Job::Merge { .. }
    );
    if uses_remote && result.is_ok() {
        task.forge.outage_since = None;
    }
    if result.is_err() {
        task.check = None;
    }
    match result {
        Err(JobError::Edited) => workspace::commit::edited_from_outside(task, log),
        // The job's processes were killed, so its failure means nothing.
        Err(_) | Ok(JobOutcome::Commit(Err(_))) if was_aborted => abandon(task, job),
        Err(JobError::Obstructed(obstacle)) => landing::obstructed(task, log, obstacle),
        Err(JobError::Blocked { blocks, output }) => {
            if permissions::ask_about_blocks(task, log, "A git hook", &blocks, &output) {
                abandon(task, job);
            } else if job == Job::Commit {
                let problem = CommitProblem::HookRefused { hook: None, output };
                workspace::commit::refused(task, log, &problem);
            } else {
                failed(task, log, job, &format!("a git hook failed\n{output}"));
            }
        }
        Err(JobError::Failed(why)) => failed(task, log, job, &why),
        Ok(outcome) => succeeded(task, world, log, outcome),
    }
}

fn succeeded(task: &mut Task, world: &mut World, log: &mut PlanEventRecorder, outcome: JobOutcome) {
    use workspace::{commit, setup};
    match outcome {
        JobOutcome::Resolve(plan, _) => workspace::resolved(task, world, *plan),
        JobOutcome::Make(made) => workspace::made(task, log, &Job::Make, made),
        JobOutcome::Restore(made) => workspace::made(task, log, &Job::Restore, made),
        JobOutcome::Save(refs) => workspace::saved(task, refs),
        JobOutcome::Remove(()) => {
            runs::remote_workers::release(task, world, log);
            workspace::removed(task, log);
        }

        JobOutcome::CopySnapshot(copied) => setup::copied_snapshot(task, log, copied),
        JobOutcome::RemoveCopy(()) => {
            setup::copied_snapshot(task, log, SnapshotCopyOutcome::Nothing)
        }
        JobOutcome::CompareManifests(Some(scripts)) => setup::outdated(task, log, scripts),
        JobOutcome::InspectSetup(true) => setup::changed_files(task, log),
        JobOutcome::RecordSetup(())
        | JobOutcome::TakeSnapshot(())
        | JobOutcome::CompareManifests(None)
        | JobOutcome::InspectSetup(false) => setup::end(task),

        JobOutcome::Commit(Ok(commits)) => {
            delegation::release_children(task, world, log);
            commit::committed(task, log, &commits);
        }
        JobOutcome::Commit(Err(problem)) => commit::refused(task, log, &problem),
        JobOutcome::Verify(()) => task.evidence.mark_compared(),
        JobOutcome::Compare(plans) | JobOutcome::Publish(PushResult::NeedsSquash(plans)) => {
            commit::compared(task, log, plans)
        }
        JobOutcome::CatchUp(conflicts, plans) => commit::caught_up(task, log, plans, &conflicts),
        JobOutcome::AdoptAttempt((), attempt, _) => {
            review::parallel_attempts::adopt(task, world, log, attempt)
        }
        JobOutcome::Inspect(inspection, _) => review::inspected(task, world, log, inspection),
        JobOutcome::Reset(refs) => commit::was_reset(task, log, refs),

        JobOutcome::Compose(_, step) | JobOutcome::Fork(_, step) if step != task.step => {}
        JobOutcome::Compose(prompt, _) if task.is_working() => {
            runs::start_turn::composed(task, world, &prompt)
        }
        JobOutcome::Compose(prompt, _) => {
            task.progress.review_turn = Some(ReadOnlyTurnState::new(prompt))
        }
        JobOutcome::Fork(attempts, _) => {
            review::parallel_attempts::add_attempts(task, world, log, attempts)
        }
        JobOutcome::Summarise(brief) => {
            runs::start_turn::start_from_brief(task, world, log, &brief.prompt, &brief.changes)
        }

        JobOutcome::PrepareCheck(prepared) => checks::run_one_check::prepared(task, prepared),
        JobOutcome::RecordCheckSetup(()) => {}
        JobOutcome::InspectCheck(inspection, _, result) => {
            check_ended(task, world, log, *result, inspection)
        }
        JobOutcome::Assess(change) => checks::assess_tests::change_read(task, *change),

        JobOutcome::Stage(moves) => landing::staged(task, world, log, moves),
        JobOutcome::Assemble(assembly, _) => landing::queue::assembled(task, world, log, assembly),
        JobOutcome::Confirm(left_out) => landing::queue::confirmed(task, world, log, left_out),
        JobOutcome::Land(landing, moves) => match task.batch.take() {
            Some(batch) => landing::batch_landed(task, world, log, batch, landing.obstacle),
            None => landing::landed_alone(task, world, log, moves, landing),
        },
        JobOutcome::FindLanding(landings) => {
            landing::found_after_restore(task, world, log, landings)
        }

        JobOutcome::Publish(PushResult::Pushed(pulls)) => {
            forge::apply_updates::published(task, log, pulls)
        }
        JobOutcome::Publish(PushResult::RemoteMoved(repo)) => {
            start_and_stop_work::start_job(task, log, Job::MergeRemote { repo })
        }
        JobOutcome::MergeRemote(merge, repo) => {
            forge::apply_updates::pulled(task, log, repo, merge.theirs, &merge.conflicts)
        }
        JobOutcome::Merge(result, repo) => {
            forge::apply_updates::merge_answered(task, log, repo, result)
        }
    }
}

fn check_ended(
    task: &mut Task,
    world: &mut World,
    log: &mut PlanEventRecorder,
    result: CheckResult,
    inspection: CheckChangesAndCounts,
) {
    let Some(check) = checks::run_one_check::finish(task, log, &result, &inspection) else {
        return;
    };
    let has_passed = result.has_passed() && inspection.changed.is_empty();
    match check.target {
        CheckTarget::Work => {
            if task.queue.is_suspect() && !has_passed {
                landing::queue::clear_suspects(task, world, log);
            }
            checks::work_checked(task, log, &check, result, inspection);
        }
        CheckTarget::Base => {
            landing::broken_base::record_result(task, world, log, &check, &result, &inspection);
            checks::assess_tests::checked(task, &check, &result, &inspection);
        }
        CheckTarget::Metric => goal::measured(task, world, log, &result),
        CheckTarget::Batch if has_passed => landing::queue::batch_passed(task, inspection.counts),
        CheckTarget::Batch => landing::queue::batch_failed(task, world, log),
        CheckTarget::OldTests | CheckTarget::NewTests => {
            checks::assess_tests::checked(task, &check, &result, &inspection)
        }
    }
}

fn failed(task: &mut Task, log: &mut PlanEventRecorder, job: Job, why: &str) {
    let what = match job {
        Job::Resolve { .. } | Job::Make => "make the workspace",
        Job::CopySnapshot | Job::RemoveCopy | Job::TakeSnapshot | Job::RecordSetup => {
            "set the workspace up"
        }
        Job::CompareManifests | Job::InspectSetup => "tell whether setup must run again",
        Job::Commit => "commit the work",
        Job::Compare | Job::CatchUp { .. } => "bring the work up to its base",
        Job::FindLanding => "tell whether the work has landed since the backup",
        Job::Inspect { .. } | Job::Summarise | Job::Verify => "read the worktree",
        Job::Compose { .. } | Job::Fork { .. } => "write the step's prompt",
        Job::AdoptAttempt { .. } => "take over the attempt's work",
        Job::PrepareCheck | Job::RecordCheckSetup => "prepare a clean directory for the check",
        Job::InspectCheck { .. } => "read the check's directory",
        Job::Assess => "read the changes",
        Job::Reset => "put the worktree back",
        Job::Stage | Job::Land { .. } | Job::Assemble { .. } | Job::Confirm => "land the work",
        Job::Publish => "publish the work",
        Job::MergeRemote { .. } => "take in what others have pushed",
        Job::Merge { .. } => "merge the pull request",
        Job::Save => "save the workspace, so it removed nothing",
        Job::Remove => "remove the workspace",
        Job::Restore => "restore the workspace",
    };
    let why = asks::with_task_id(why, task.id);
    let (first_line, detail) = why.split_once('\n').unwrap_or((&why, ""));
    let question = format!("inspan could not {what}: {}.", first_line.trim_end_matches(['.', ':']));
    abandon(task, job);
    task.delay = None;
    asks::stuck(task, log, question, detail);
}

fn abandon(task: &mut Task, job: Job) {
    // Making a workspace is all or nothing, and the next try starts from the base as it then is.
    if job == Job::Make {
        task.workspace = None;
    }
    start_and_stop_work::leave_unfinished(task, job);
}
