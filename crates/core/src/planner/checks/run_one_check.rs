//! The steps of one check: preparing its directory, running setup there if it must, running the
//! check, and inspecting what that did.
//!
//! A check that is interrupted is dropped, and starts again from its first step.

use crate::check::{
    CheckChangesAndCounts, CheckInProgress, CheckResult, CheckTarget, PreparedCheck,
};
use crate::id::CommitId;
use crate::job::Job;
use crate::planner::decision_types::{PlannerAction, TaskContext, TaskDecision};
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::{slots_and_limits, start_and_stop_work};
use crate::run::{Run, RunKind};
use crate::task::Task;
use crate::text;
use crate::workspace_script::{Exit, Script};

/// Starts a check once there is a slot for it.
pub(crate) fn start(
    context: TaskContext,
    target: CheckTarget,
    script: Script,
    commits: Vec<CommitId>,
) -> TaskDecision {
    let check = CheckInProgress {
        target,
        script,
        commits,
        directory: context.claims.free_check_directory(context.task),
        prepared: PreparedCheck::default(),
        setups_done: 0,
        first_failure: None,
    };
    slots_and_limits::with_check_slot(context, PlannerAction::StartCheck(Box::new(check)))
}

pub(crate) fn prepare(task: &mut Task, log: &mut PlanEventRecorder, check: CheckInProgress) {
    task.check = Some(Box::new(check));
    start_and_stop_work::start_job(task, log, Job::PrepareCheck);
}

pub(crate) fn prepared(task: &mut Task, prepared: PreparedCheck) {
    task.delay = None;
    if let Some(check) = &mut task.check {
        check.prepared = prepared;
    }
}

/// The next run of a check whose directory is ready.
pub(crate) fn next_run(check: &CheckInProgress) -> RunKind {
    match check.prepared.setup.get(check.setups_done) {
        Some(script) => RunKind::Setup(script.clone()),
        None => RunKind::Check(check.script.clone()),
    }
}

/// Whether the task still needs the result. It may have been edited or sent back meanwhile.
pub(crate) fn is_wanted(task: &Task, check: &CheckInProgress) -> bool {
    let is_about_current_work = match check.target {
        CheckTarget::Work => check.commits == task.heads(),
        CheckTarget::Base => check.commits == task.base_commits(),
        CheckTarget::Metric => return check.commits == task.base_commits(),
        CheckTarget::Batch => {
            task.batch.as_ref().is_some_and(|batch| batch.commits() == check.commits)
        }
        CheckTarget::OldTests | CheckTarget::NewTests => task.assessment().is_some(),
    };
    is_about_current_work && task.checks().contains(&check.script)
}

/// `exit` is `None` if the run was stopped or killed from outside.
pub(crate) fn run_ended(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    run: &Run,
    exit: Option<&Exit>,
) {
    let (Some(check), Some(exit)) = (&mut task.check, exit) else {
        task.check = None;
        return;
    };
    let setup = match &run.work {
        RunKind::Setup(script) => Some(script.clone()),
        _ => None,
    };
    if setup.is_some() && *exit == Exit::Code(0) {
        check.setups_done += 1;
        if check.setups_done == check.prepared.setup.len() {
            start_and_stop_work::start_job(task, log, Job::RecordCheckSetup);
        }
        return;
    }
    let result = Box::new(CheckResult {
        script: check.script.clone(),
        failed_setup: setup,
        exit: exit.clone(),
        output: run.tail.clone(),
        blocks: run.blocks.clone(),
    });
    start_and_stop_work::start_job(task, log, Job::InspectCheck { run: run.id, result });
}

/// Ends the check, and returns it if its result is to be acted on.
///
/// Work that has passed before gets a second try first, because that is cheaper than a repair.
pub(crate) fn finish(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    result: &CheckResult,
    inspection: &CheckChangesAndCounts,
) -> Option<CheckInProgress> {
    let check = *task.check.take().filter(|check| is_wanted(task, check))?;
    // The checks for the evidence run the same command, and would repeat the note.
    if let Some((files, dir)) = &inspection.leftovers
        && check.target == CheckTarget::Work
    {
        let files = text::head(&text::listing(files), 200);
        let note = format!("The check left untracked files ({files}); they are now in {dir}.");
        log.note(task.id, note);
    }
    if result.has_passed() {
        super::record_flake(task, log, &check);
        return Some(check);
    }
    let has_passed_before = match check.target {
        CheckTarget::Work => task.has_ever_passed(&check.script),
        // A part of a batch has failed twice already, in the whole.
        CheckTarget::Batch => !task.queue.is_suspect(),
        CheckTarget::Base | CheckTarget::OldTests | CheckTarget::NewTests | CheckTarget::Metric => {
            false
        }
    };
    let is_blocked = task.open_blocks(&result.blocks).next().is_some();
    let has_changed_work = check.target == CheckTarget::Work && !inspection.changed.is_empty();
    if !has_passed_before || is_blocked || has_changed_work || check.first_failure.is_some() {
        return Some(check);
    }
    log.note(task.id, "The check failed on work that has passed before, so it runs once more.");
    let first_failure = Some(result.output.clone());
    prepare(task, log, CheckInProgress { first_failure, setups_done: 0, ..check });
    None
}
