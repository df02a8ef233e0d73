//! Tasks that land together, in a batch.

use inspan_testkit::{TestHome, assert_has};
use serde_json::json;

use crate::test_home;

/// Fails if both `poison` and `trigger` are there. It records each run, and each tree that passes.
const CHECK: &str = "check = 'echo >>$ROOT/runs; ! test -e poison -a -e trigger && git rev-parse HEAD: >>$ROOT/passed'";

/// Takes the prompts as far as their approvals, and then forgets the checks so far.
fn ready(s: &TestHome, prompts: &[String], flags: impl Fn(usize) -> &'static str) -> String {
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

fn runs(s: &TestHome) -> usize {
    s.read("runs").lines().count()
}

#[track_caller]
fn assert_tip_only_passed(s: &TestHome) {
    let tips = s.sh("git log --walk-reflogs --grep-reflog='inspan: land' --format=%T main");
    assert!(tips.lines().count() > 0 && tips.lines().all(|tree| s.read("passed").contains(tree)));
}

#[test]
fn tasks_that_are_ready_together_share_one_check_and_land_as_their_own_commits() {
    let s = test_home();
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
        let s = test_home();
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
    let s = test_home();
    s.configure(&format!("check_rounds = 1\n{CHECK}"));
    let ids = ready(&s, &["touch c", "touch poison", "touch trigger"].map(str::to_owned), |_| "");
    s.sh(&format!("inspan approve {ids}"));
    s.try_sh(&format!("inspan wait {ids}")).ends(3);
    assert_eq!(
        (s.sh("ls").as_str(), s.messages_to(2).len(), s.messages_to(3).len()),
        ("a\nb\nc\npoison", 1, 2)
    );
    assert_tip_only_passed(&s);
}

#[test]
fn a_task_that_conflicts_within_the_batch_is_left_out_of_it() {
    let s = test_home();
    s.configure(CHECK);
    let prompts = ["touch c", "echo two >a", "echo three >a", "touch d"].map(str::to_owned);
    let ids = ready(&s, &prompts, |_| "");
    assert_has!(s.try_sh("inspan list").err, "tasks 2 and 3 both change a");
    assert_eq!(s.show(3)["overlaps"], json!([{"task": 2, "files": ["a"]}]));
    s.sh(&format!("inspan approve {ids}; inspan wait 1 2 4"));
    s.ask(3, "approval");
    assert_has!(s.messages_to(3)[1], "conflict in: a");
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
        let s = test_home();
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
        "check-after-checkout",
        "inspect-after-move",
        "check-before-record",
        "land-after-write",
        "land-after-ref",
    ];
    for point in points {
        let s = test_home();
        s.configure(CHECK);
        let ids = ready(&s, &files(3), |_| "");
        s.sh(&format!("git commit -q --allow-empty -m moved; touch ../faults/{point}; inspan approve {ids}; inspan wait {ids}"));
        assert_eq!((s.landed().len(), runs(&s)), (4, 1), "{point}");
        assert_eq!(s.sh("ls ../faults; git status --short; git branch"), "* main", "{point}");
    }
}

#[test]
fn an_edit_in_the_checkout_during_a_batch_stops_only_the_task_that_it_is_in_the_way_of() {
    let s = test_home();
    s.configure("check = 'test $INSPAN_STEP != check-batch || gate batch'");
    let ids = ready(&s, &files(3), |_| "");
    s.sh(&format!("git commit -q --allow-empty -m moved; inspan approve {ids}"));
    s.at_gate("batch");
    s.write("repo/file-2", "mine");
    s.open("batch");
    s.sh("inspan wait 1 3");
    assert_has!(s.ask(2, "stuck")["question"], "file-2");
}
