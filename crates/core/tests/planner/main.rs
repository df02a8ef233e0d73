//! The planner's rules by example: inputs go in, and activities, statuses and events come out.
//!
//! `tests/simulation` checks the invariants under random faults. These tests show what happens, one
//! rule each.
#![allow(clippy::unwrap_used)]

mod evidence;
mod forge;
mod harness;
mod quota;

use inspan_core::ask::*;
use inspan_core::check::*;
use inspan_core::event::*;
use inspan_core::job::*;
use inspan_core::landing::*;
use inspan_core::permission_grant::*;
use inspan_core::planner_input::*;
use inspan_core::run::*;
use inspan_core::spec::*;
use inspan_core::task::*;
use inspan_core::trace::*;
use inspan_core::workspace_script::*;
use inspan_core::world::*;
use inspan_core::*;

use self::harness::{Planner, commit, new_task};

#[test]
fn a_task_is_worked_on_checked_approved_and_landed() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    assert_eq!(
        planner.run(task),
        ["Resolve", "Make", "turn", "Commit", "Compare", "check", "Assess"],
        "each activity begins when the one before it has ended"
    );
    assert_eq!(planner.status(task), (State::NeedsYou, Some("ask")));
    assert_eq!(planner.ask(task).question, "Land work-1 on main? `make test` passed.");

    planner.answer(task, "approve");
    assert_eq!(planner.run(task), ["Compare", "Stage", "Land", "Save", "Remove"]);
    assert_eq!(planner.status(task), (State::Done, None));
    let landed =
        EventKind::Landed { repo: "/repo".into(), base: "main".into(), commit: commit("work-1") };
    assert!(planner.events.contains(&landed));
}

#[test]
fn a_failed_check_goes_back_to_the_agent_until_the_rounds_are_used_up() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run_until(task, "check");
    planner.end_run(task, Exit::Code(1));
    planner.run_until(task, "turn");
    assert!(
        planner.task(task).inbox.messages[0]
            .text
            .starts_with("The check `make test` exited with status 1.")
    );
    let errors: Vec<_> = planner
        .spans
        .iter()
        .filter(|span| span.kind == SpanKind::Step)
        .flat_map(|span| &span.error)
        .collect();
    assert_eq!(errors, ["The check `make test` exited with status 1"]);

    planner.run_until(task, "check");
    planner.end_run(task, Exit::Code(1));
    planner.run(task);
    assert_eq!(planner.ask(task).cause, AskCause::OutOfRounds);
}

#[test]
fn a_check_that_changes_tracked_files_does_not_count_as_passed() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run_until(task, "InspectCheck");
    let Some(Job::InspectCheck { run, result }) = planner.task(task).job().cloned() else {
        panic!()
    };
    let inspection =
        CheckChangesAndCounts { changed: vec!["Cargo.lock".into()], ..Default::default() };
    planner.end_job(task, JobOutcome::InspectCheck(inspection, run, result));
    assert_eq!(planner.activity(task), "turn");
    assert_eq!(planner.task(task).evidence.passes, None);
}

#[test]
fn a_base_that_moves_keeps_the_approval_and_repeats_the_check() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run(task);
    planner.answer(task, "approve");
    let merge = MergeWithBase { base: commit("newer"), merged: Some(commit("merged")) };
    planner.end_job(task, JobOutcome::Compare(vec![Some(merge)]));
    assert_eq!(planner.run(task)[..4], ["CatchUp", "check", "Stage", "Land"]);
}

#[test]
fn a_message_withdraws_the_approval_ask_and_new_work_is_asked_about_again() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run(task);
    let first = planner.ask(task).id;
    planner.command(Command::Send { task, text: "Add a test.".into() }).unwrap();
    assert!(planner.events.contains(&EventKind::AskClosed {
        ask: first,
        choice: None,
        note: None
    }));
    assert_eq!(planner.run(task), ["turn", "Commit", "Compare", "check", "Assess"]);
    assert_eq!(planner.ask(task).cause, AskCause::Approval { heads: vec![commit("work-2")] });
}

#[test]
fn a_free_slot_goes_to_the_highest_priority() {
    let mut planner = Planner::with_policy(Policy { slots: 1, ..Policy::default() });
    let running = planner.add(new_task());
    let ordinary = planner.add(new_task());
    let mut urgent = new_task();
    urgent.spec.priority = 1;
    let urgent = planner.add(urgent);
    assert_eq!(planner.status(urgent), (State::Queued, Some("slot")));

    planner.run_until(running, "Commit");
    assert_eq!(planner.activity(urgent), "Resolve");
    assert_eq!(planner.status(ordinary), (State::Queued, Some("slot")));
}

#[test]
fn a_task_waits_for_its_dependency_and_asks_if_that_is_cancelled() {
    let mut planner = Planner::default();
    let first = planner.add(new_task());
    let mut second = new_task();
    second.spec.after = vec![first];
    let second = planner.add(second);
    assert_eq!(planner.status(second), (State::Queued, Some("dependency")));

    planner.command(Command::Cancel(first)).unwrap();
    assert_eq!(planner.ask(second).cause, AskCause::DependencyCancelled(first));
    planner.answer(second, "start");
    assert_eq!(planner.activity(second), "Resolve");
}

#[test]
fn a_crashed_agent_is_retried_after_a_delay_and_then_asked_about() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run_until(task, "turn");
    planner.end_run(task, Exit::Code(1));
    assert_eq!(planner.status(task), (State::Waiting, Some("backoff")));

    planner.skip_to_deadline();
    planner.feed(PlannerInput::Wake).unwrap();
    assert_eq!(planner.activity(task), "turn");
    planner.end_run(task, Exit::Code(1));
    assert_eq!(planner.ask(task).cause, AskCause::OutOfRetries);
}

#[test]
fn a_paused_run_is_replaced_only_once_it_is_proven_dead() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run_until(task, "turn");
    let first = planner.task(task).run().unwrap().id;
    planner.command(Command::Pause(task)).unwrap();
    planner.command(Command::Resume(task)).unwrap();
    let run = planner.task(task).run().unwrap();
    assert_eq!((run.id, run.stop), (first, Some(Interruption::Paused)));

    planner.end_run(task, Exit::Stopped);
    assert_ne!(planner.task(task).run().unwrap().id, first);
}

#[test]
fn a_repeated_outcome_changes_nothing() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    let Activity::Job { id: job, .. } = planner.task(task).activity else { panic!("no job") };
    planner.run_until(task, "turn");
    let before = planner.task(task).clone();
    planner
        .observe(task, ExecutorReport::Job { job, result: Err(JobError::Failed("late".into())) });
    assert_eq!(*planner.task(task), before);
}

#[test]
fn cancel_is_too_late_once_the_landing_is_recorded() {
    let mut planner = Planner::default();
    let task = planner.add(new_task());
    planner.run(task);
    planner.answer(task, "approve");
    planner.run_until(task, "Land");
    assert_eq!(planner.command(Command::Cancel(task)).unwrap_err().kind, UserErrorKind::Conflict);
}

#[test]
fn one_task_at_a_time_holds_the_merge_lock() {
    let mut planner = Planner::default();
    let tasks = [planner.add(new_task()), planner.add(new_task())];
    for task in tasks {
        planner.run(task);
        planner.answer(task, "approve");
    }
    assert_eq!(planner.status(tasks[1]), (State::Waiting, Some("merge_queue")));
    planner.run(tasks[0]);
    assert!(planner.task(tasks[1]).queue.has_lock());
}

#[test]
fn tasks_that_are_ready_together_share_one_check_and_one_move_of_the_base() {
    let mut planner = Planner::default();
    let [first, second] = [planner.add(new_task()), planner.add(new_task())];
    for task in [first, second] {
        planner.run(task);
        planner.answer(task, "approve");
    }
    let merge = MergeWithBase { base: commit("newer"), merged: Some(commit("merged")) };
    planner.end_job(first, JobOutcome::Compare(vec![Some(merge)]));
    assert_eq!(planner.run_until(first, "Land"), ["CatchUp", "Assemble", "check-batch", "Confirm"]);
    assert_eq!(planner.task(second).queue, MergeQueueStatus::CarriedBy(first));
    planner.run(first);
    assert_eq!(planner.status(second), (State::Done, None));
}

#[test]
fn a_repositorys_commands_run_only_once_they_are_trusted() {
    let mut planner = Planner::default();
    let mut new = new_task();
    new.settings.needs =
        vec![Grant { repo: "/repo".into(), kind: GrantKind::Check, text: "make test".into() }];
    let [first, second] = [planner.add(new.clone()), planner.add(new)];
    assert_eq!(planner.ask(second).cause, AskCause::Trust);
    planner.answer(first, "trust");
    assert_eq!(planner.activity(second), "Resolve", "the grant answers the other ask too");
}

#[test]
fn a_parent_waits_for_its_child_and_cancelling_it_cancels_the_child() {
    let mut planner = Planner::default();
    let parent = planner.add(new_task());
    planner.run_until(parent, "turn");
    let mut child = new_task();
    child.spec.origin = TaskOrigin::Child;
    child.spec.parent = Some(parent);
    let run = planner.task(parent).run().unwrap().id;
    let verb = AgentCall::Add { child: Box::new(child), awaits_commit: false };
    let child = planner.command(Command::Call { task: parent, run, verb }).unwrap().tasks[0];
    planner.run(parent);
    assert_eq!(planner.status(parent), (State::Waiting, Some("children")));

    planner.command(Command::Cancel(parent)).unwrap();
    assert_eq!(planner.task(child).lifecycle, Lifecycle::Cancelled);
}

#[test]
fn any_input_notices_a_deadline_that_has_passed_or_a_config_that_has_changed() {
    let mut planner = Planner::with_policy(Policy { slots: 1, ..Policy::default() });
    let running = planner.add(new_task());
    let mut scheduled = new_task();
    scheduled.spec.not_before = Some("2030-01-01T00:00:00Z".parse().unwrap());
    let scheduled = planner.add(scheduled);
    planner.run_until(running, "turn");
    let run = planner.task(running).run().unwrap().id;
    let entry = |seq| ExecutorReport::Run {
        run,
        update: RunUpdate::Journal { seq, event: RunEvent::Model { name: "model".into() } },
    };
    assert_eq!(planner.status(scheduled), (State::Queued, Some("start_time")));

    planner.skip_to_deadline();
    planner.observe(running, entry(1));
    assert_eq!(planner.status(scheduled), (State::Queued, Some("slot")));

    std::sync::Arc::make_mut(&mut planner.world.policy).slots = 2;
    planner.observe(running, entry(2));
    assert_eq!(planner.activity(scheduled), "Resolve");
}

#[test]
fn a_dependency_that_is_not_loaded_is_reported_and_not_waited_for() {
    let mut planner = Planner::default();
    let first = planner.add(new_task());
    let mut second = new_task();
    second.spec.after = vec![first];
    let second = planner.add(second);
    planner.world.tasks.remove(first);
    let plan = plan(&planner.world, PlannerInput::Wake, jiff::Timestamp::UNIX_EPOCH).unwrap();
    assert_eq!(plan.bugs, [(second, "task 1 is needed, but is not loaded".to_owned())]);
    assert_eq!(plan.world.tasks[&second].status.state, State::Paused);
}
