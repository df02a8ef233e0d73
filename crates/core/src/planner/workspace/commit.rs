//! Committing a task's work, and merging its base into it.

use super::setup;
use crate::event::EventKind;
use crate::job::{CommitProblem, CommitResult, Conflicts, Job, MergeWithBase};
use crate::landing::LandMethod;
use crate::planner::event_recorder::PlanEventRecorder;
use crate::planner::queue_messages::FixRequest;
use crate::planner::rewind_and_follow_up;
use crate::planner::{queue_messages, retries, start_and_stop_work, step_transitions};
use crate::spec::TaskOrigin;
use crate::task::{Task, WorktreeCommitState};
use crate::text;
use crate::workspace::{SetupState, WorkspacePhase};

const UNMARKED: &str = "Such a file is binary, is never merged, or was deleted on one side. \
    `git show MERGE_HEAD:FILE` gives the base's version, if it has one. Write each as it should be, \
    delete it, or `touch` it to keep it as it is.";

pub(crate) fn committed(task: &mut Task, log: &mut PlanEventRecorder, positions: &[CommitResult]) {
    let before = task.revision();
    for (tree, position) in task.trees_mut().zip(positions) {
        tree.head = position.head.clone();
        tree.base_commit = position.base_commit.clone();
        tree.files.clone_from(&position.files);
    }
    let heads = task.heads();
    let has_moved = heads != before.heads;
    let own_message = positions.iter().find_map(|position| position.own_message.as_deref());
    rewind_and_follow_up::record_turn(task, log, before, own_message);
    if has_moved {
        log.emit(task.id, EventKind::Committed { heads });
        let left_out: Vec<&String> =
            positions.iter().flat_map(|position| &position.left_out).collect();
        if !left_out.is_empty() {
            let files = text::listing(&left_out);
            log.note(
                task.id,
                format!("Ignored, made by setup or in no repository, and so not landing: {files}."),
            );
        }
    }
    // What setup itself wrote is no reason to run it once more.
    if task.setup() == Some(&SetupState::Uncommitted) && !task.last_run_is_agents() {
        setup::end(task);
    }
    step_transitions::go_back_to_work(task);
    let entries: Vec<String> =
        positions.iter().flat_map(|position| position.stashed.clone()).collect();
    let is_turn_due = task.wants_turn() || task.is_expecting();
    if !entries.is_empty() && !is_turn_due && !task.evidence.ignores_stash {
        return refused(task, log, &CommitProblem::Stashed { entries });
    }
    let must_have_changes = (task.settings.land != LandMethod::None
        || task.spec.origin == TaskOrigin::Attempt)
        && !task.has_landed()
        && !is_turn_due
        && task.may_write()
        && task.flow.is_complete_at(task.step);
    if must_have_changes && positions.iter().all(|position| position.files.is_empty()) {
        let question = "The work changed nothing, so there is nothing to land.";
        retries::nothing_changed(task, log, question.to_owned());
    } else {
        task.evidence.worktrees = WorktreeCommitState::Committed;
    }
}

/// The work cannot be committed until the agent fixes something.
pub(crate) fn refused(task: &mut Task, log: &mut PlanEventRecorder, why: &CommitProblem) {
    let fix = fix_request(why);
    let evidence: &str = match why {
        CommitProblem::HookRefused { output, .. } => output,
        CommitProblem::WorktreeRemade => {
            task.set_phase(WorkspacePhase::SettingUp(0));
            ""
        }
        _ => &fix.prompt,
    };
    retries::send_back(task, log, &fix, evidence);
}

pub(crate) fn edited_from_outside(task: &mut Task, log: &mut PlanEventRecorder) {
    log.note(task.id, "The worktree was changed from outside, so it is checked again.");
    task.evidence.mark_uncommitted();
    task.batch = None;
    task.evidence.failure = None;
}

/// The worktrees are back at the task's heads. `refs` hold the changes that were in the way.
pub(crate) fn was_reset(task: &mut Task, log: &mut PlanEventRecorder, refs: Vec<String>) {
    if !refs.is_empty() {
        let refs = refs.join(", ");
        log.note(task.id, format!("The worktree was put back; what had changed is in {refs}."));
    }
    task.progress.set_aside.extend(refs);
}

/// `plans` has an entry for each repository whose base has moved.
pub(crate) fn compared(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    plans: Vec<Option<MergeWithBase>>,
) {
    if plans.iter().any(Option::is_some) {
        start_and_stop_work::start_job(task, log, Job::CatchUp { plans });
    } else {
        task.evidence.mark_compared();
    }
}

pub(crate) fn caught_up(
    task: &mut Task,
    log: &mut PlanEventRecorder,
    plans: Vec<Option<MergeWithBase>>,
    conflicts: &Conflicts,
) {
    let before = task.heads();
    let mut has_conflict = false;
    let mut has_new_base = false;
    for (tree, plan) in task.trees_mut().zip(plans) {
        let Some(MergeWithBase { base, merged }) = plan else { continue };
        has_new_base |= base != tree.base_commit;
        match merged {
            Some(merged) => {
                tree.base_commit = base;
                tree.head = merged;
            }
            None => has_conflict = true,
        }
    }
    let bases = match task.spec.stack_on {
        Some(below) if task.stack_base.is_some() => format!("Task {below}"),
        _ => task.bases(),
    };
    if has_conflict {
        // No round is counted, because each conflict needs the base to have moved again.
        let fix = conflict_request(&bases, &conflicts.files, &conflicts.unmarked);
        task.evidence.mark_uncommitted();
        queue_messages::post_fix(task, &fix);
        return log.note(task.id, format!("{}; sent back to the agent.", fix.problem));
    }
    let heads = task.heads();
    task.evidence.follow_merge(&before, &heads);
    if let Some(review) = task.history.last_review.as_mut().filter(|review| review.heads == before)
    {
        review.heads = heads;
    }
    task.evidence.mark_compared();
    if has_new_base {
        log.note(task.id, format!("{bases} has moved, and was merged in."));
    } else {
        log.note(task.id, "Squashed before pushing: the history contains a copied file.");
    }
}

fn conflict_request(bases: &str, conflicts: &[String], unmarked: &[String]) -> FixRequest {
    let files = text::listing(conflicts);
    let mut prompt = format!(
        "The base ({bases}) has moved on, and merging it into your work gave a conflict in: {files}. \
         Edit those files so that they keep the intent of both sides and hold no conflict markers. \
         You need not commit."
    );
    if !unmarked.is_empty() {
        prompt += &format!("\n\nThese have no markers: {}. {UNMARKED}", text::listing(unmarked));
    }
    FixRequest { problem: format!("It conflicts with {bases} in {files}"), prompt }
}

fn fix_request(why: &CommitProblem) -> FixRequest {
    let request = |problem: &str, advice: &str| FixRequest {
        problem: problem.to_owned(),
        prompt: format!("{problem}. {advice}"),
    };
    match why {
        CommitProblem::Stashed { entries } => request(
            "Work is left in the stash, from where it cannot land",
            &format!(
                "Apply what belongs to the task with `git stash pop`, and drop the rest with \
                 `git stash drop`. The entries:\n\n{}",
                text::fenced(&entries.join("\n"))
            ),
        ),
        CommitProblem::HookRefused { hook, output } => request(
            &match hook {
                Some(hook) => format!("The {hook} hook refused the commit"),
                None => "A git hook refused the commit".to_owned(),
            },
            &format!(
                "Fix what the hook reports, and do not bypass it. If it rejects the commit message, \
                 commit the work yourself. Its output:\n\n{}",
                text::fenced_tail(output)
            ),
        ),
        CommitProblem::LineEndings { output } => request(
            "git refuses the line endings of a file",
            &format!("Convert the file as this repository expects:\n\n{}", text::fenced(output)),
        ),
        CommitProblem::ConflictMarkers { files } => request(
            &format!("Conflict markers remain in {}", text::listing(files)),
            "Resolve each conflict and remove its markers. A file that is meant to hold such lines \
             needs `conflict-marker-size=32` in .gitattributes.",
        ),
        CommitProblem::Undecided { files } => request(
            &format!("A conflict with no markers remains in {}", text::listing(files)),
            UNMARKED,
        ),
        CommitProblem::InProgress { operation } => {
            request(&format!("A git {operation} is half done"), "Finish it or abort it.")
        }
        CommitProblem::OffBranch { branch } => request(
            &format!("The worktree has left its branch, {branch}"),
            "Switch back to it, and bring along only the work of this task.",
        ),
        CommitProblem::DirtySubmodules { paths } => request(
            &format!("There are uncommitted changes inside {}", text::listing(paths)),
            "That is a repository of its own, so they cannot land. Undo them, or remove it.",
        ),
        CommitProblem::WorktreeRemade => request(
            "The worktree had been deleted from outside inspan",
            "It has been made again from its branch, and whatever was not committed is gone. See \
             what is missing, and finish the task.",
        ),
    }
}
