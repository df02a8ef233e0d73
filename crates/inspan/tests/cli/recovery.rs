//! What follows when a run ends badly, or an agent mistreats its worktree.

use inspan_testkit::{assert_has, kill, until_dead};

use crate::sandbox;

#[test]
fn crashes_are_retried_and_counted_apart_from_check_rounds() {
    let s = sandbox();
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
    assert_eq!(s.heard(id)[..3], [prompt; 3]);
    s.answer(&ask, "retry");
    s.reaches(id, "done");
}

#[test]
fn a_backoff_is_a_wait_with_a_reason_that_retry_cuts_short() {
    let s = sandbox();
    s.configure("retry_delay = '1h'");
    let id = s.add_auto("test $TURN = 2 && touch c");
    assert_eq!(s.has_reason(id, "retry 1 of 3")["state"], "waiting");
    s.sh("inspan retry 1");
    s.reaches(id, "done");
}

#[test]
fn a_silent_agent_is_interrupted_and_resumed() {
    let s = sandbox();
    s.configure("stall_after = '1s'\ncrash_retries = 9");
    let id = s.add_auto("test -n \"$INSPAN_CUT\" || gate never; echo $INSPAN_CUT >c");
    s.reaches(id, "done");
    assert_eq!(s.read("repo/c"), "stall\n");
}

#[test]
fn after_a_reboot_interrupted_tasks_go_first_and_lose_no_retry() {
    let s = sandbox();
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
    let s = sandbox();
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
    let s = sandbox();
    s.configure("crash_retries = 0");
    let id = s.add_auto("echo half >work; test $MENDED");
    s.ask(id, "exhausted");
    s.sh("MENDED=1 inspan retry 1 --fresh");
    s.reaches(id, "done");
    assert_has!(s.heard(id)[1], "taking over", "test $MENDED", "work: +1 -0");
}

#[test]
fn a_killed_check_is_run_again_and_costs_no_round() {
    let s = sandbox();
    s.configure("check_rounds = 0");
    let id = s.add("touch c", "--auto-land --check 'gate check'");
    s.at_gate("check");
    kill(&s.live_run(id)["pid"]);
    s.open("check");
    s.reaches(id, "done");
    assert_eq!(s.heard(id).len(), 1);
}

#[test]
fn a_torn_last_line_in_a_journal_is_survived() {
    let s = sandbox();
    let id = s.add_auto("echo before; gate work; touch c");
    let host = s.live_run(id)["host_pid"].clone();
    s.kill_daemon();
    s.open("work");
    until_dead(&host);
    s.sh("for f in ../home/tasks/*/run-1/journal.jsonl; do head -c $(($(wc -c <$f) - 9)) $f >../cut; mv ../cut $f; done");
    s.reaches(id, "done");
    assert_eq!(s.heard(id).len(), 1);
    assert_has!(s.sh("inspan log 1"), "before");
}

#[test]
fn an_agent_that_switches_branch_has_its_own_work_landed_and_nobody_elses() {
    let s = sandbox();
    s.sh(
        "git switch -qc feature; touch users; git add .; git commit -qm users; git switch -q main",
    );
    s.reaches(
        s.add_auto("git switch -c mine; touch c; git add c; git commit -m c; touch d"),
        "done",
    );
    s.reaches(s.add_auto("git checkout --detach; touch e"), "done");
    let id =
        s.add_auto("if [ $TURN = 1 ]; then git switch feature; else git switch -; fi; touch f");
    s.reaches(id, "done");
    assert_has!(s.heard(id)[1], "left its branch");
    assert_eq!(s.sh("ls; git log -1 --format=%s feature"), "a\nb\nc\nd\ne\nf\nusers");
    assert!(!s.path("repo/users").exists());
}

#[test]
fn a_half_done_merge_or_rebase_never_lands() {
    for operation in ["merge", "rebase"] {
        let s = sandbox();
        s.configure("check_rounds = 1");
        s.sh("git switch -qc other; echo other >a; git commit -qam other; git switch -q main");
        let id = s.add_auto(&format!("test $TURN = 2 || {{ echo mine >a; git commit -qam mine; git {operation} other; }}; true"));
        s.ask(id, "exhausted");
        assert_eq!((s.heard(id).len(), s.landed().len()), (2, 0));
    }
}

#[test]
fn a_deleted_worktree_is_made_again_and_its_deletion_does_not_land() {
    for deletion in ["rm -rf $PWD", "git worktree remove --force $PWD", "rm -rf .git a b"] {
        let s = sandbox();
        let id = s.add_auto(&format!("if [ $TURN = 1 ]; then touch c; git add c; git commit -m c; {deletion}; else touch d; fi"));
        s.reaches(id, "done");
        assert_has!(s.heard(id)[1], "deleted");
        assert_eq!(s.sh("ls"), "a\nb\nc\nd", "{deletion}");
    }
}

#[test]
fn a_task_branch_that_the_user_has_checked_out_is_not_moved() {
    let s = sandbox();
    s.ask(s.add("# it\necho $TURN >c", ""), "approval");
    let head = s.sh(
        "git worktree remove \"$(inspan path 1)\"; git switch -q inspan/1-it; git rev-parse HEAD",
    );
    s.sh("inspan reject 1 more");
    let ask = s.ask(1, "stuck");
    assert_has!(ask["question"], "checked out elsewhere");
    assert_eq!(s.sh("git status --short; git rev-parse HEAD; git switch -q main"), head);
    s.answer(&ask, "retry");
    s.approve(1);
}

#[test]
fn an_agent_that_commits_on_the_base_is_reported() {
    let s = sandbox();
    s.sh("git switch -qc other");
    let id = s.add("git switch main; touch c; git add c; git commit -m sneaked", "--base main");
    assert_has!(s.ask(id, "stuck")["question"], "checked out main and committed");
}
