//! The default flow: work, check, approve, land.

use inspan_testkit::assert_has;
use serde_json::json;

use crate::test_home;

#[test]
fn a_prompt_becomes_one_checked_commit_on_the_users_branch() {
    let s = test_home();
    let prompt = "# Add c\necho c >c; git add c; git commit -qm wip; echo d >d; env >$ROOT/env; echo all done";
    let id = s.add(prompt, "--check 'test -f c'");
    let ask = s.ask(id, "approval");
    assert_eq!(ask["choices"], json!(["approve", "reject", "cancel"]));
    assert_eq!(s.messages_to(id), [prompt]);
    assert_eq!(s.landed(), [""; 0]);
    assert_has!(s.sh("inspan diff 1"), "+++ b/c", "+d");
    assert_has!(s.sh("inspan show 1"), "needs_you", "since", "inspan approve 1", "has no modes");
    assert_has!(
        s.read("env"),
        "INSPAN_TASK=1",
        "INSPAN_RUN=1",
        format!("INSPAN_BASE_SHA={}", s.sh("git rev-parse main"))
    );
    assert_eq!(s.sh("cd \"$(inspan path 1)\" && git branch --show-current"), "inspan/1-add-c");

    let task = s.approve(id);
    assert_eq!(s.landed(), ["Add c"]);
    assert_eq!(task["repos"][0]["landed_commit"], s.sh("git rev-parse main"));
    assert_eq!((&task["summary"], &task["usage"]["cost_usd"]), (&json!("all done"), &json!(null)));
    assert_eq!(
        s.sh("cat c d; git status --short; git branch; ls $ROOT/home/workspaces"),
        "c\nd\n* main"
    );
    assert_has!(s.sh("inspan log 1"), "all done", "passed", "landed");
    assert_has!(s.sh("inspan diff 1"), "+++ b/c");
    assert_eq!(s.json("list"), json!([]));
    assert_eq!(s.json("list --all")[0]["state"], "done");
}

#[test]
fn a_failed_check_goes_back_with_its_output_until_the_rounds_run_out() {
    let s = test_home();
    s.configure("check_rounds = 2");
    let id = s.add("echo $TURN >n", "--auto-land --check 'echo saw $(cat n); test $(cat n) = 5'");
    let ask = s.ask(id, "exhausted");
    assert_has!(ask["detail"], "saw 3");
    assert_has!(s.messages_to(id)[1], "saw 1");
    assert_eq!((s.messages_to(id).len(), s.landed().len()), (3, 0));

    s.answer(&ask, "retry");
    s.reaches(id, "done");
    assert_eq!(s.read("repo/n"), "5\n");
}

#[test]
fn a_check_that_changes_tracked_files_goes_back_and_its_untracked_files_never_land() {
    let s = test_home();
    let id = s.add("echo c >c", "--auto-land --check 'echo formatted >a; echo x >litter'");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "changed tracked files: a");
    assert_eq!(s.sh("git diff --name-only main^ main"), "a\nc");
}

#[test]
fn a_check_has_a_time_limit() {
    let s = test_home();
    s.configure("check_timeout = '200ms'\ncheck_rounds = 0");
    assert_has!(
        s.ask(s.add("echo c >c", "--check 'gate never'"), "exhausted")["question"],
        "ran out of time"
    );
}

#[test]
fn a_rejection_goes_back_with_its_note_and_voids_the_commit() {
    let s = test_home();
    let id = s.add("echo $TURN >c", "");
    assert_has!(s.ask(id, "approval")["question"], "no check");
    let first = s.show(id)["repos"][0]["head"].clone();
    s.sh("inspan reject 1 'use a bigger number'");
    s.ask(id, "approval");
    assert_has!(s.messages_to(id)[1], "use a bigger number");

    s.try_sh(&format!("inspan approve 1 --commit {first}")).ends(5);
    s.sh(&format!("inspan approve 1 --commit {}", s.show(id)["repos"][0]["head"]));
    s.reaches(id, "done");
    assert_eq!(s.read("repo/c"), "2\n");
}

#[test]
fn work_that_changed_nothing_asks_with_the_agents_last_words() {
    let s = test_home();
    let id = s.add_auto("echo it was fine already");
    let ask = s.ask(id, "stuck");
    assert_has!(ask["detail"], "it was fine already");
    s.answer(&ask, "done");
    s.reaches(id, "done");
    assert_eq!(s.landed(), [""; 0]);
}

#[test]
fn recheck_takes_a_fix_by_hand_without_another_turn() {
    let s = test_home();
    s.configure("check_rounds = 0");
    let id = s.add("echo c >c", "--check 'test -f fix'");
    s.ask(id, "exhausted");
    s.sh("touch \"$(inspan path 1)/fix\"; inspan recheck 1");
    s.approve(id);
    assert_eq!((s.messages_to(id).len(), s.sh("git ls-files fix")), (1, "fix".into()));
}

#[test]
fn an_edit_made_after_the_check_does_not_land_on_the_old_approval() {
    let s = test_home();
    let id = s.add("echo c >c", "--check 'cat c >>$ROOT/checked'");
    s.ask(id, "approval");
    s.sh("echo later >\"$(inspan path 1)/c\"; inspan approve 1");
    s.ask(id, "approval");
    assert_eq!((s.read("checked").as_str(), s.landed().len()), ("c\nlater\n", 0));
}

#[test]
fn a_refusing_hook_is_not_skipped_and_its_reason_reaches_the_agent() {
    let s = test_home();
    s.program("repo/.git/hooks/pre-commit", "if grep -q 1 c; then echo 'no ones here'; exit 1; fi");
    let id = s.add_auto("echo $TURN >c");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "no ones here");
    assert_eq!(s.read("repo/c"), "2\n");
}

#[test]
fn cancel_does_not_wait_for_a_hook() {
    let s = test_home();
    s.program("repo/.git/hooks/pre-commit", "gate hook");
    let id = s.add_auto("echo c >c");
    s.at_gate("hook");
    s.sh("inspan cancel 1");
    assert_eq!(s.reaches(id, "cancelled")["settled"], true);
}

#[test]
fn hooks_in_an_ignored_directory_run_too() {
    let s = test_home();
    s.program("repo/hooks.ignored/pre-commit", "echo husky says no; exit 1");
    s.sh("git config core.hooksPath hooks.ignored");
    assert_has!(s.ask(s.add_auto("touch c"), "exhausted")["detail"], "husky says no");
}

#[test]
fn a_hidden_edit_lands_and_an_ignored_file_is_named() {
    let s = test_home();
    s.reaches(
        s.add_auto("git update-index --skip-worktree a; echo good >a; touch x.ignored"),
        "done",
    );
    assert_eq!(s.read("repo/a"), "good\n");
    assert_has!(s.sh("inspan log 1"), "not landing: x.ignored");
}

#[test]
fn replacing_a_check_stops_it_and_the_diff_shows_a_later_edit() {
    let s = test_home();
    s.add("touch c", "--check 'gate never'");
    s.at_gate("never");
    s.sh("inspan edit 1 --check true");
    s.ask(1, "approval");
    assert_has!(s.sh("printf 'safe\\rhid' >\"$(inspan path 1)/c\"; inspan diff 1"), "+safe^Mhid");
}
