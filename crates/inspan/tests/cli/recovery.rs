//! Recovery from runs that crash, stall or are cut off.

use inspan_testkit::{assert_has, kill, until_dead};

use crate::fixtures::acp::with_acp;
use crate::test_home;

#[test]
fn crashes_are_retried_and_counted_apart_from_check_rounds() {
    let s = test_home();
    s.configure("crash_retries = 2\ncheck_rounds = 1");
    let prompt = "echo $TURN >n; case $TURN in 3|7) ;; *) echo boom $TURN; exit 9;; esac";
    let id = s.add(prompt, "--auto-land --check 'grep 7 n'");
    let ask = s.ask(id, "exhausted");
    assert_has!(ask["detail"], "boom 6");
    assert_has!(
        s.sh("inspan events"),
        "retry 1 of 2 comes after 10ms",
        "retry 2 of 2 comes after 20ms"
    );
    assert_eq!(s.messages_to(id)[..3], [prompt; 3]);
    s.answer(&ask, "retry");
    s.reaches(id, "done");
}

#[test]
fn a_backoff_is_a_wait_with_a_reason_that_retry_cuts_short() {
    let s = test_home();
    s.configure("retry_delay = '1h'");
    let id = s.add_auto("test $TURN = 2 && touch c");
    assert_eq!(s.has_reason(id, "retry 1 of 3")["state"], "waiting");
    s.sh("inspan retry 1");
    s.reaches(id, "done");
}

#[test]
fn a_silent_agent_is_interrupted_and_resumed() {
    let s = test_home();
    s.configure("stall_after = '1s'\ncrash_retries = 9");
    let id = s.add_auto("test -n \"$INSPAN_CUT\" || gate never; echo $INSPAN_CUT >c");
    s.reaches(id, "done");
    assert_eq!(s.read("repo/c"), "stall\n");
}

#[test]
fn after_a_reboot_interrupted_tasks_go_first_and_lose_no_retry() {
    let s = test_home();
    s.configure("slots = 1\ncrash_retries = 0");
    let work = "echo $INSPAN_TASK $INSPAN_CUT >>$ROOT/order; gate work; touch f$INSPAN_TASK";
    s.add(work, "--auto-land --no-check");
    s.at_gate("work");
    s.add(work, "--auto-land --no-check --priority 9");
    s.reboot();
    s.open("work");
    s.sh("inspan wait 1 2");
    assert_eq!(s.read("order"), "1\n1 reboot\n2\n");
}

#[test]
fn a_missing_program_opens_one_ask_and_holds_its_agents_queue() {
    let s = test_home();
    s.configure("agent = 'late'\nslots = 1\ncrash_retries = 0\n[agents.late]\nkind = 'command'\ncommand = ['late']");
    let ask = s.ask(s.add_auto("one"), "stuck");
    assert_has!(ask["question"], "`late` was not found");
    s.add_auto("two");
    assert_has!(s.show(2)["reason"], "task 1");
    s.reaches(s.add("touch c", "--agent script --auto-land --no-check"), "done");
    assert_eq!(s.count("inbox"), 1);

    s.program("bin/late", "touch f$INSPAN_TASK");
    s.answer(&ask, "retry");
    s.sh("inspan wait 1 2");
}

#[test]
fn a_fresh_retry_starts_from_a_brief_with_the_callers_environment() {
    let s = test_home();
    s.configure("crash_retries = 0");
    let id = s.add_auto("echo half >work; test $FIXED");
    s.ask(id, "exhausted");
    s.sh("FIXED=1 inspan retry 1 --fresh");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "taking over", "test $FIXED", "work: +1 -0");
}

#[test]
fn a_killed_check_is_run_again_and_costs_no_round() {
    let s = test_home();
    s.configure("check_rounds = 0");
    let id = s.add("touch c", "--auto-land --check 'gate check'");
    s.at_gate("check");
    kill(&s.live_run(id)["pid"]);
    s.open("check");
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
}

#[test]
fn a_torn_last_line_in_a_journal_is_survived() {
    let s = test_home();
    let id = s.add_auto("echo before; gate work; touch c");
    let host = s.live_run(id)["host_pid"].clone();
    s.kill_daemon();
    s.open("work");
    until_dead(&host);
    s.sh("for f in ../home/tasks/*/run-1/journal.jsonl; do head -c $(($(wc -c <$f) - 9)) $f >../cut; mv ../cut $f; done");
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
    assert_has!(s.sh("inspan log 1"), "before");
}

#[test]
fn an_agent_that_cannot_resume_goes_on_from_a_brief_and_cannot_be_read_only() {
    let s = with_acp("", "env = { LOADS = 'false' }");
    s.approve(s.add("work", "--check 'test $(wc -l <turns-1) = 2'"));
    assert_has!(s.read("prompts"), "taking over", "The check");
    assert_has!(s.try_sh("inspan add x --mode read-only").ends(2).err, "cannot be held");
}
