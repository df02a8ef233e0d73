//! Batches, stacks, a base that fails its own check, and overlaps.

use inspan_testkit::{Sandbox, assert_has, eventually};
use serde_json::json;

use crate::sandbox;

/// Fails if both `poison` and `trigger` are there. It records each run, and each tree that passes.
const CHECK: &str = "check = 'echo >>$ROOT/runs; ! test -e poison -a -e trigger && git rev-parse HEAD: >>$ROOT/passed'";

/// Takes the prompts as far as their approvals, and then forgets the checks so far.
fn ready(s: &Sandbox, prompts: &[String], flags: impl Fn(usize) -> &'static str) -> String {
    for (index, prompt) in prompts.iter().enumerate() {
        s.add(prompt, flags(index));
    }
    let ids = s.sh(&format!("echo $(seq {})", prompts.len()));
    s.try_sh(&format!("inspan wait {ids}")).ends(3);
    s.write("runs", "");
    ids
}

fn files(count: usize) -> Vec<String> {
    (1..=count).map(|n| format!("touch file-{n}")).collect()
}

fn runs(s: &Sandbox) -> usize {
    s.read("runs").lines().count()
}

#[track_caller]
fn assert_tip_only_passed(s: &Sandbox) {
    let tips = s.sh("git log --walk-reflogs --grep-reflog='inspan: land' --format=%T main");
    assert!(tips.lines().count() > 0 && tips.lines().all(|tree| s.read("passed").contains(tree)));
}

#[test]
fn tasks_that_are_ready_together_share_one_check_and_land_as_their_own_commits() {
    let s = sandbox();
    s.configure(CHECK);
    let ids = ready(&s, &files(6), |index| ["", "--land merge", "--land rebase"][index % 3]);
    s.sh(&format!("touch moved mine; git add moved; git commit -qm moved; inspan approve {ids}; inspan wait {ids}"));

    assert_eq!(
        (runs(&s), s.landed().len(), s.sh("git status --short").as_str()),
        (1, 7, "?? mine")
    );
    assert_tip_only_passed(&s);
    for id in 1..=6 {
        let commit = s.show(id)["repos"][0]["landed_commit"].take();
        assert_eq!(s.sh(&format!("git diff --name-only {commit}^ {commit}")), format!("file-{id}"));
    }
    s.approve(s.sh("inspan revert 4").parse().unwrap());
    assert_eq!(s.sh("echo file-*"), "file-1 file-2 file-3 file-5 file-6");
}

#[test]
fn one_bad_task_among_twenty_goes_back_alone_wherever_it_stands() {
    for bad in [1, 13, 20] {
        let s = sandbox();
        s.configure(&format!("check_rounds = 0\n{CHECK}"));
        let mut prompts = files(20);
        prompts[bad - 1] = "touch poison".to_owned();
        let ids = ready(&s, &prompts, |_| "");
        s.sh(&format!("touch trigger; git add .; git commit -qm moved; inspan approve {ids}"));
        s.try_sh(&format!("inspan wait {ids}")).ends(3);

        assert_eq!((s.landed().len(), s.count("list")), (20, 1));
        s.ask(bad as u32, "exhausted");
        assert!(runs(&s) <= 12, "{} runs", runs(&s));
        assert_eq!(s.sh("ls ../heard | wc -l").trim(), "20");
        assert_tip_only_passed(&s);
    }
}

#[test]
fn two_tasks_that_pass_alone_and_fail_together_never_both_land() {
    let s = sandbox();
    s.configure(&format!("check_rounds = 1\n{CHECK}"));
    let ids = ready(&s, &["touch c", "touch poison", "touch trigger"].map(str::to_owned), |_| "");
    s.sh(&format!("inspan approve {ids}"));
    s.try_sh(&format!("inspan wait {ids}")).ends(3);
    assert_eq!(
        (s.sh("ls").as_str(), s.heard(2).len(), s.heard(3).len()),
        ("a\nb\nc\npoison", 1, 2)
    );
    assert_tip_only_passed(&s);
}

#[test]
fn a_task_that_conflicts_within_the_batch_is_left_out_of_it() {
    let s = sandbox();
    s.configure(CHECK);
    let prompts = ["touch c", "echo two >a", "echo three >a", "touch d"].map(str::to_owned);
    let ids = ready(&s, &prompts, |_| "");
    assert_has!(s.try_sh("inspan list").err, "tasks 2 and 3 both change a");
    assert_eq!(s.show(3)["overlaps"], json!([{"task": 2, "files": ["a"]}]));
    s.sh(&format!("inspan approve {ids}; inspan wait 1 2 4"));
    s.ask(3, "approval");
    assert_has!(s.heard(3)[1], "conflict in: a");
    assert_eq!(s.show(3)["overlaps"], json!([]));
}

#[test]
fn what_happens_to_a_task_during_its_batchs_check_keeps_it_from_landing() {
    for meddling in [
        "inspan cancel 3",
        "inspan pause 3",
        "inspan send 3 wait",
        "touch $(inspan path 3)/late",
        "inspan cancel 1",
    ] {
        let s = sandbox();
        s.configure("check = 'test $INSPAN_STEP != check-batch || gate batch'");
        let ids = ready(&s, &["touch c", "touch d", "echo $TURN >e"].map(str::to_owned), |_| "");
        s.sh(&format!("git commit -q --allow-empty -m moved; inspan approve {ids}"));
        s.at_gate("batch");
        assert_has!(s.show(2)["reason"], "in a batch");
        s.sh(meddling);
        s.open("batch");
        s.reaches(2, "done");
        s.try_sh("inspan wait --any 1 3");
        let (kept, file) = if meddling.ends_with('1') { (1, "repo/c") } else { (3, "repo/e") };
        assert!(!s.path(file).exists() && s.show(kept)["state"] != "done", "{meddling}");
        if kept == 1 {
            s.reaches(1, "cancelled");
            assert_eq!(
                s.sh("cd $(inspan path 1); git status -sb; ls"),
                "## inspan/1-touch-c\na\nb\nc"
            );
        }
    }
}

#[test]
fn a_batch_lands_once_wherever_the_daemon_dies() {
    let points = [
        "batch-after-assembly",
        "visit-after-detach",
        "inspect-after-move",
        "put-back-before-reset",
        "land-after-write",
        "land-after-ref",
    ];
    for point in points {
        let s = sandbox();
        s.configure(CHECK);
        let ids = ready(&s, &files(3), |_| "");
        s.sh(&format!("git commit -q --allow-empty -m moved; touch ../faults/{point}; inspan approve {ids}; inspan wait {ids}"));
        assert_eq!((s.landed().len(), runs(&s)), (4, 1), "{point}");
        assert_eq!(s.sh("ls ../faults; git status --short; git branch"), "* main", "{point}");
    }
}

#[test]
fn a_stacked_task_starts_from_checked_work_follows_it_and_lands_after_it() {
    let s = sandbox();
    s.add("gate below; echo $TURN >c", "--check true --title below");
    s.add("cp c d", "--check 'cp c $ROOT/seen' --title above --stack-on 1");
    s.has_reason(2, "has passed its check");
    assert_has!(s.try_sh("inspan add x --paused --after 2; inspan add y --paused --stack-on 3; inspan edit 3 --after 4").ends(2).err, "after itself");
    s.open("below");
    s.ask(2, "approval");
    assert_eq!(s.sh("inspan diff 2 --stat | cut -c1"), "d");
    s.sh("inspan approve 2");
    s.has_reason(2, "lands after task 1");

    s.sh("inspan reject 1 again");
    s.ask(1, "approval");
    eventually("the new work to be checked", || s.read("seen") == "2\n");
    s.sh("inspan approve 1; inspan wait 1 2");
    assert_eq!(s.landed(), ["above", "below"]);
    assert_eq!(
        (s.sh("cat c d; git show --format= --name-only").as_str(), s.heard(2).len()),
        ("2\n1\nd", 1)
    );
}

#[test]
fn a_stacked_task_asks_when_the_one_below_is_cancelled_and_can_land_without_it() {
    let s = sandbox();
    s.add("touch c", "--check true");
    s.add("touch d", "--check true --stack-on 1 --auto-land");
    s.has_reason(2, "lands after task 1");
    s.sh("inspan cancel 1");
    s.answer(&s.ask(2, "stuck"), "start");
    s.reaches(2, "done");
    assert_eq!(s.sh("ls"), "a\nb\nd");
}

fn fail_together(s: &Sandbox) -> serde_json::Value {
    s.configure("auto_land = true\ncheck = 'ls fixed'");
    for _ in 0..3 {
        s.add("touch c$INSPAN_TASK; test $TURN = 1 || touch fixed", "--paused");
    }
    s.sh("inspan resume --all");
    s.try_sh("inspan wait 1 2 3 --any").ends(3);
    (1..=3).for_each(|id| drop(s.has_reason(id, "on main itself")));
    let inbox = s.json("inbox");
    assert_eq!((inbox.as_array().unwrap().len(), s.sh("ls ../heard | wc -l").trim()), (1, "3"));
    assert_has!(inbox[0]["detail"], "fixed");
    inbox[0].clone()
}

#[test]
fn tasks_that_fail_as_their_base_does_hold_behind_one_ask_until_it_is_mended() {
    let s = sandbox();
    let ask = fail_together(&s);
    s.sh("touch fixed; git add .; git commit -qm mended");
    s.answer(&ask, "retry");
    s.sh("inspan wait 1 2 3");
    assert_eq!(s.sh("ls ../heard | wc -l").trim(), "3");
}

#[test]
fn a_landing_that_mends_the_base_lets_the_held_tasks_go() {
    let s = sandbox();
    fail_together(&s);
    s.reaches(s.add("touch fixed", ""), "done");
    s.sh("inspan wait 1 2 3");
}

#[test]
fn held_tasks_can_be_sent_to_mend_the_base() {
    let s = sandbox();
    s.answer(&fail_together(&s), "repair");
    s.sh("inspan wait 1 2 3");
    assert_has!(s.heard(2)[1], "ls fixed");
}

#[test]
fn an_edit_in_the_checkout_during_a_batch_stops_only_the_task_that_it_is_in_the_way_of() {
    let s = sandbox();
    s.configure("check = 'test $INSPAN_STEP != check-batch || gate batch'");
    let ids = ready(&s, &files(3), |_| "");
    s.sh(&format!("git commit -q --allow-empty -m moved; inspan approve {ids}"));
    s.at_gate("batch");
    s.write("repo/file-2", "mine");
    s.open("batch");
    s.sh("inspan wait 1 3");
    assert_has!(s.ask(2, "stuck")["question"], "file-2");
}
