//! Handing the outcome of each job to its subject.

use std::path::Path;

use super::log::Log;
use super::{
    activity, asks, checks, delegation, forge, landing, permissions, review, runs, workspace,
};
use crate::id::JobId;
use crate::job::{CommitProblem, Job, Outcome};
use crate::review::ReviewTurn;
use crate::task::{Activity, Task};
use crate::text;
use crate::world::World;

pub(crate) fn apply(
    task: &mut Task,
    world: &mut World,
    log: &mut Log,
    id: JobId,
    outcome: Outcome,
) {
    let (job, was_aborted) = match &task.activity {
        Activity::Job { id: current, job, abort } if *current == id => (job.clone(), *abort),
        _ => return,
    };
    task.activity = Activity::Idle;
    if job == Job::FindLanding {
        task.evidence.may_have_landed = false;
    }
    match (job, outcome) {
        // The job's processes were killed, so its failure means nothing.
        (
            job,
            Outcome::Failed(_)
            | Outcome::Blocked { .. }
            | Outcome::Unfinished(_)
            | Outcome::Obstructed(_),
        ) if was_aborted => {
            task.workspace.take_if(|_| job == Job::Make);
        }
        (job, Outcome::Failed(why)) => failed(task, log, job, &why),
        (job, Outcome::Blocked { blocks, output }) => {
            if permissions::ask_about_blocks(task, log, "A git hook", &blocks, &output) {
                abandon(task, job);
            } else if job == Job::Commit {
                workspace::commit::refused(
                    task,
                    log,
                    &CommitProblem::HookRefused { hook: None, output },
                );
            } else {
                failed(task, log, job, &format!("a git hook failed\n{output}"));
            }
        }
        (_, Outcome::Obstructed(obstacle)) => landing::obstructed(task, log, obstacle),
        (Job::InspectSetup, Outcome::Edited) => workspace::setup::changed_files(task, log),
        (_, Outcome::Edited) => workspace::commit::edited_from_outside(task, log),

        (_, Outcome::Resolved(resolution)) => workspace::resolved(task, world, *resolution),
        (job, Outcome::Made(copied)) => workspace::made(task, log, &job, copied, false),
        (job, Outcome::MadeAndSetUp(copied)) => workspace::made(task, log, &job, copied, true),
        (_, Outcome::SnapshotCopied(copied)) => {
            workspace::setup::copied_snapshot(task, log, copied)
        }
        (_, Outcome::SetUp) => workspace::setup::end(task),
        (_, Outcome::SetupOutdated(scripts)) => workspace::setup::outdated(task, log, scripts),
        (_, Outcome::Saved(refs)) => workspace::saved(task, refs),
        (_, Outcome::Removed) => {
            runs::workers::release(task, world, log);
            workspace::removed(task, log);
        }

        (_, Outcome::Committed(positions)) => {
            delegation::release_children(task, world, log);
            workspace::commit::committed(task, log, &positions);
        }
        (_, Outcome::Unfinished(why)) => workspace::commit::refused(task, log, &why),
        (_, Outcome::Compared(plans)) => workspace::commit::compared(task, log, plans),
        (Job::CatchUp(plans), Outcome::CaughtUp { conflicts, unmarked }) => {
            workspace::commit::caught_up(task, log, plans, &conflicts, &unmarked);
        }
        (_, Outcome::Inspected { changed, untracked, aside }) => {
            inspected(task, world, log, changed, untracked, &aside)
        }
        (_, Outcome::Reset(refs)) => workspace::commit::was_reset(task, log, refs),

        (Job::Compose { step } | Job::Fork { step }, _) if step != task.step => {}
        (_, Outcome::Composed(prompt)) if task.is_working() => {
            runs::turn::composed(task, world, &prompt)
        }
        (_, Outcome::Composed(prompt)) => task.progress.review_turn = Some(ReviewTurn::new(prompt)),
        (_, Outcome::Summarised { prompt, changes }) => {
            runs::turn::start_from_brief(task, world, log, &prompt, &changes)
        }
        (_, Outcome::Forked { prompt, tokens }) => {
            review::fork::add_attempts(task, world, log, &prompt, tokens)
        }
        (Job::AdoptAttempt { attempt, .. }, Outcome::CaughtUp { .. }) => {
            review::fork::adopt(task, world, log, attempt)
        }

        (_, Outcome::Assembled { batch, misfits }) => {
            landing::queue::assembled(task, world, log, batch, misfits)
        }
        (_, Outcome::CheckedOut) => landing::speculative::checked_out(task, world, log),
        (_, Outcome::Confirmed(misfits)) => landing::queue::confirmed(task, world, log, misfits),
        (_, Outcome::Staged(moves)) => landing::staged(task, world, log, moves),
        (Job::Land(moves), Outcome::Landed { moved, obstacle }) => {
            match task.speculative_check.take() {
                Some(trial) => landing::batch_landed(task, world, log, trial, obstacle),
                None => landing::landed(task, world, log, moves, &moved, obstacle),
            }
        }
        (_, Outcome::FoundLanding(landings)) => {
            landing::found_after_restore(task, world, log, landings)
        }

        (_, Outcome::Published(pulls)) => forge::updates::published(task, log, pulls),
        (_, Outcome::RemoteMoved(repo)) => activity::start_job(task, log, Job::MergeRemote(repo)),
        (Job::MergeRemote(repo), Outcome::MergedRemote { theirs, conflicts }) => {
            forge::updates::pulled(task, log, repo, theirs, &conflicts)
        }
        (Job::Merge(repo), Outcome::Merging(merging)) => {
            forge::updates::merge_answered(task, log, repo, merging)
        }
        (job, outcome) => failed(task, log, job, &format!("unexpected outcome: {outcome:?}")),
    }
}

fn failed(task: &mut Task, log: &mut Log, job: Job, why: &str) {
    let what = match job {
        Job::Resolve { .. } | Job::Make => "make the workspace",
        Job::CopySnapshot | Job::RemoveCopy | Job::TakeSnapshot | Job::RecordSetup => {
            "set the workspace up"
        }
        Job::CompareManifests | Job::InspectSetup => "tell whether setup must run again",
        Job::Commit => "commit the work",
        Job::Compare | Job::CatchUp(_) => "bring the work up to its base",
        Job::FindLanding => "tell whether the work has landed since the backup",
        Job::Inspect(_) | Job::Summarise | Job::Verify => "read the worktree",
        Job::Compose { .. } | Job::Fork { .. } => "write the step's prompt",
        Job::AdoptAttempt { .. } => "take over the attempt's work",
        Job::CheckOutSpeculative => "move the worktree for a check",
        Job::Reset => "put the worktree back",
        Job::Stage | Job::Land(_) | Job::Assemble(_) | Job::Confirm => "land the work",
        Job::Publish => "publish the work",
        Job::MergeRemote(_) => "take in what others have pushed",
        Job::Merge(_) => "merge the pull request",
        Job::Save => "save the workspace, so it removed nothing",
        Job::Remove => "remove the workspace",
        Job::Restore => "restore the workspace",
    };
    // The check may have failed for the same reason, so it runs again.
    if matches!(job, Job::Inspect(_)) {
        checks::drop_unverified(task);
    }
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
    activity::leave_unfinished(task, job);
}

/// The worktrees were inspected after a check or a read-only turn, whose result can now be trusted
/// or thrown away. `untracked` are the files that the run left, which were moved to `aside`.
fn inspected(
    task: &mut Task,
    world: &mut World,
    log: &mut Log,
    changed: Vec<String>,
    untracked: Vec<String>,
    aside: &Path,
) {
    let was_agent = task.last_run_is_agents();
    if !untracked.is_empty() {
        let who = if was_agent { "The agent, which may only read," } else { "The check" };
        let files = text::head(&text::listing(&untracked), 200);
        let aside = aside.display().to_string();
        log.note(
            task.id,
            format!("{who} left untracked files ({files}); they are now in {aside}."),
        );
        if was_agent {
            task.progress.set_aside.insert(aside);
        }
    }
    if was_agent {
        review::read_answer(task, world, log, &[&changed[..], &untracked].concat());
        if !changed.is_empty() {
            activity::reset_worktrees(task, log);
        }
    } else if let Some(trial) = task.speculative_check.take_if(|trial| trial.is_under_way()) {
        landing::speculative_check_ended(task, world, log, trial, &changed);
    } else {
        if !changed.is_empty() {
            task.evidence.mark_uncommitted();
        }
        let Some(result) = checks::take_unverified(task) else { return };
        if task.queue.is_suspect() && !(result.has_passed() && changed.is_empty()) {
            landing::queue::clear_suspects(task, world, log);
        }
        checks::verified(task, log, result, &changed);
    }
}
