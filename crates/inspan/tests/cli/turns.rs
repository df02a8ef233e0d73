//! Reviewing only the second round, going back to a turn, and following up.

use inspan_testkit::{TestHome, assert_has};
use serde_json::{Value, json};

use crate::test_home;

fn files(s: &TestHome, part: &str) -> Value {
    let diff = s.json(&format!("diff 1 {part}"));
    diff["files"].as_array().unwrap().iter().map(|file| file["path"].clone()).collect()
}

/// Task 1 has had two turns, and main has moved between them.
fn two_rounds() -> TestHome {
    let s = test_home();
    let work = "case $TURN in 1) seq 9 >first ;; 2) sed -i '1i top' first; touch second ;; *) touch third ;; esac";
    s.ask(s.add(work, "--check true --title work"), "approval");
    s.sh("touch moved; git add .; git commit -qm moved; inspan reject 1 --at first:4-6 'Too many'");
    s.ask(1, "approval");
    s
}

#[test]
fn a_later_round_is_shown_without_the_first_or_what_came_from_the_base() {
    let s = two_rounds();
    assert_has!(s.messages_to(1)[1], "first:4-6: Too many");
    assert_eq!(files(&s, "--turn 1"), json!(["first"]));
    for part in ["--since-review", "--turn 2"] {
        assert_eq!(files(&s, part), json!(["first", "second"]));
        let patch = s.sh(&format!("inspan diff 1 {part}"));
        assert!(patch.contains("+top") && !patch.contains("+9"), "{patch}");
    }
    assert_has!(s.inspan(&["diff", "1", "--turn", "3"]).ends(2).err, "from 1 to 2");

    let finding = &s.json("diff 1")["findings"][0];
    assert_eq!([&finding["line"], &finding["end_line"]], [5, 7]);
    s.sh("inspan resolve 1 1 'Fine after all'");
    assert_has!(s.sh("inspan show 1"), "(resolved; from you) Fine after all");
}

#[test]
fn work_that_comes_back_unchanged_says_so() {
    let s = test_home();
    s.ask(s.add("touch one", "--check true"), "approval");
    assert_has!(s.inspan(&["diff", "1", "--since-review"]).ends(5).err, "has not been sent back");
    s.sh("touch moved; git add .; git commit -qm moved; inspan reject 1 --at one 'Rename it'");
    assert_has!(s.ask(1, "approval")["question"], "Nothing has changed since you sent it back.");
    assert_eq!(files(&s, "--since-review"), json!([]));
}

#[test]
fn a_rewind_can_be_undone_keeps_edits_by_hand_and_lands_on_todays_base() {
    let s = two_rounds();
    s.sh("echo mine >$(inspan path 1)/by-hand; inspan rewind 1 --turn 1");
    s.ask(1, "approval");
    assert_eq!((files(&s, ""), s.messages_to(1).len()), (json!(["first"]), 2));
    let saved = s.show(1)["set_aside"].take();
    assert_has!(s.sh(&format!("git ls-tree --name-only {}", saved[0])), "second");
    let all_saved = saved
        .as_array()
        .unwrap()
        .iter()
        .map(|name| s.sh(&format!("git ls-tree --name-only {name}")));
    assert_has!(all_saved.collect::<String>(), "by-hand");

    s.sh("inspan rewind 1 --undo");
    s.ask(1, "approval");
    assert_eq!(files(&s, ""), json!(["first", "second"]));

    s.sh("inspan rewind 1 --turn 1 'Try it another way'");
    s.approve(1);
    assert_has!(s.messages_to(1)[2], "Try it another way");
    assert_eq!(s.sh("echo $(ls)"), "a b first moved third");
}

#[test]
fn a_task_that_is_at_work_is_not_rewound_until_it_is_paused() {
    let s = test_home();
    s.ask(s.add("touch turn-$TURN; test $TURN != 2 || gate second", "--check true"), "approval");
    s.sh("inspan reject 1 more");
    s.at_gate("second");
    assert_has!(s.inspan(&["rewind", "1", "--turn", "1"]).ends(5).err, "inspan pause 1");
    s.sh("inspan pause 1");
    inspan_testkit::eventually("the rewind", || {
        s.inspan(&["rewind", "1", "--turn", "1"]).code == 0
    });
    s.ask(1, "approval");
    assert_eq!(files(&s, ""), json!(["turn-1"]));
}

#[test]
fn a_follow_up_has_the_earlier_tasks_repository_and_flags_on_todays_base() {
    let s = test_home();
    s.ask(s.add("touch one", "--check 'test -e one'"), "approval");
    assert_has!(s.inspan(&["add", "--follow-up", "1", "x"]).ends(5).err, "inspan send 1");
    s.approve(1);
    s.sh("touch moved; git add .; git commit -qm moved; cd /; inspan add --follow-up 1 'ls >two'");
    let done = s.approve(2);
    assert_eq!([&done["follows"], &done["check"]], [&json!(1), &json!("test -e one")]);
    assert_has!(s.read("repo/two"), "moved\none");
}

#[test]
fn a_comment_past_the_end_of_its_file_is_refused() {
    let s = test_home();
    s.ask(s.add("seq 3 >c", ""), "approval");
    assert_has!(s.try_sh("inspan reject 1 x --at c:2-4").ends(2).err, "has no c:4");
    s.sh("inspan reject 1 x --at c:3");
}

#[test]
fn a_failed_check_names_its_repository_and_is_quoted_from_its_failure() {
    let s = test_home();
    s.new_repo("other/repo");
    let check = "seq 200; [ ! -e bad ] || echo FAILED here; seq 200; [ ! -e bad ]";
    let sections = ["repo", "other/repo"]
        .map(|repo| format!("[repos.{:?}]\ncheck = '{check}'\n", s.path(repo)));
    s.configure(&format!("check_rounds = 0\n{}", sections.concat()));
    let ask = s.ask(s.add("touch repo/c repo-2/bad", "--repo . --repo ../other/repo"), "exhausted");
    assert_has!(ask["question"], "in other/repo");
    assert_has!(
        s.sh("inspan show 1"),
        "in other/repo: exited with status 1",
        "in other/repo has not passed"
    );
    assert_has!(s.sh("inspan inbox"), "│ FAILED here");
}
