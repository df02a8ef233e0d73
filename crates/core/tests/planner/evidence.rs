//! What holds work back from landing by itself, and when a check runs twice.

use inspan_core::ask::*;
use inspan_core::evidence::*;
use inspan_core::job::*;
use inspan_core::planner_input::*;
use inspan_core::task::*;
use inspan_core::workspace_script::*;
use inspan_core::*;

use crate::harness::{Planner, commit, new_task};

fn add_auto_landing(planner: &mut Planner) -> TaskId {
    let mut new = new_task();
    new.settings.auto_land = true;
    planner.add(new)
}

fn tree(name: &str) -> Option<CommitsWithSwappedTests> {
    Some(CommitsWithSwappedTests { commits: vec![commit(name)], files: vec!["tests/a.py".into()] })
}

#[test]
fn work_that_changes_no_test_is_checked_once() {
    let mut planner = Planner::default();
    let task = add_auto_landing(&mut planner);
    let checks = planner.run(task).into_iter().filter(|activity| activity.starts_with("check"));
    assert_eq!(Vec::from_iter(checks), ["check"]);
    assert_eq!(planner.status(task), (State::Done, None));
}

#[test]
fn work_that_fails_the_old_tests_waits_for_a_person() {
    let mut planner = Planner::default();
    planner.change.old_tests = tree("old");
    let task = add_auto_landing(&mut planner);
    planner.run_until(task, "check-old-tests");
    planner.end_run(task, Exit::Code(1));
    planner.run(task);
    let question = &planner.ask(task).question;
    assert!(question.ends_with("The check fails with the base's versions of: tests/a.py."));
    planner.answer(task, "approve");
    planner.run(task);
    assert_eq!(planner.status(task), (State::Done, None));
}

#[test]
fn new_tests_that_fail_on_the_base_count_only_if_the_base_passes_without_them() {
    for (base_exit, expected) in [(0, TestResult::Failed), (1, TestResult::NotMeasured)] {
        let mut planner = Planner::default();
        planner.change.new_tests = tree("new");
        let task = add_auto_landing(&mut planner);
        planner.run_until(task, "check-new-tests");
        planner.end_run(task, Exit::Code(1));
        planner.run_until(task, "check-base");
        planner.end_run(task, Exit::Code(base_exit));
        planner.run(task);
        assert_eq!(planner.status(task), (State::Done, None));
        let evidence = planner.task(task).evidence_summary().unwrap();
        assert_eq!(evidence.new_tests.unwrap().result, expected);
    }
}

#[test]
fn work_that_has_passed_gets_one_more_try_after_its_base_moves() {
    for (second_exit, next, flakes) in [(0, "Stage", 1), (1, "turn", 0)] {
        let mut planner = Planner::default();
        let task = planner.add(new_task());
        planner.run(task);
        planner.answer(task, "approve");
        let merge = MergeWithBase { base: commit("newer"), merged: Some(commit("merged")) };
        planner.end_job(task, JobOutcome::Compare(vec![Some(merge)]));
        for exit in [1, second_exit] {
            planner.run_until(task, "check");
            planner.end_run(task, Exit::Code(exit));
        }
        assert_eq!(planner.run_until(task, next), [""; 0]);
        assert_eq!(planner.task(task).evidence.flakes.len(), flakes);
    }
}

#[test]
fn an_agent_that_stops_opens_an_ask_and_uses_no_round() {
    let mut planner = Planner::default();
    planner.last_words = Some("INCOMPLETE: two tests disagree.".into());
    let task = add_auto_landing(&mut planner);
    assert_eq!(planner.run(task), ["Resolve", "Make", "turn"]);
    assert_eq!(planner.ask(task).cause, AskCause::AgentStopped);
    assert!(planner.task(task).progress.rounds.is_empty());

    planner.command(Command::Recheck(task)).unwrap();
    planner.run(task);
    assert!(planner.ask(task).question.contains("incomplete: \"two tests disagree.\""));
}
