//! The reviewer, its verdicts and its findings.

use inspan_testkit::assert_has;
use serde_json::{Value, json};

use crate::fixtures::critic::{APPROVE, asked, with_critic};
use crate::test_home;

const REVIEWED: &str = "--reviewer critic --check 'echo all 7 pass' --auto-land";

fn says(verdict: &str, findings: Value) -> String {
    format!("echo '{}'", json!({"verdict": verdict, "findings": findings}))
}

fn finding(title: &str) -> Value {
    json!({"title": title, "file": "c", "line": 1, "blocking": true})
}

#[test]
fn a_finding_goes_to_the_author_and_is_resolved_when_the_next_review_drops_it() {
    let changes = says("changes", json!([finding("It is too short")]));
    let s = with_critic(&format!("if [ $TURN = 1 ]; then {changes}; else {APPROVE}; fi"), "");
    let id =
        s.add("echo turn $TURN >>c; echo Wrote c.", &format!("{REVIEWED} --accept 'c has lines'"));
    let task = s.reaches(id, "done");

    let asked = asked(&s);
    assert_has!(asked[0], "echo turn $TURN", "- c has lines", "+turn 1", "all 7 pass", "Wrote c.");
    assert_has!(asked[1], "+turn 2", "- c:1: It is too short");
    assert_has!(s.messages_to(id)[1], "c:1: It is too short");
    assert_eq!((asked.len(), s.read("repo/c").as_str()), (2, "turn 1\nturn 2\n"));
    let found = &task["findings"][0];
    assert_eq!(
        (&found["resolved"], &found["step"], &task["flow"]),
        (&json!(true), &json!("review"), &json!("reviewed"))
    );
}

#[test]
fn a_finding_that_survives_three_rounds_asks_early_and_can_be_overruled() {
    let s = with_critic(&says("approve", json!([finding("Wrong")])), "review_rounds = 10");
    let id = s.add("echo $TURN >c", REVIEWED);
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "3 times", "c:1: Wrong");
    assert_eq!((asked(&s).len(), s.messages_to(id).len(), s.landed().len()), (3, 3, 0));
    s.answer(&ask, "overrule");
    s.reaches(id, "done");
    assert_eq!((asked(&s).len(), s.read("repo/c").as_str()), (3, "3\n"));
}

#[test]
fn review_rounds_are_their_own_count() {
    let changes =
        r#"echo "{\"verdict\": \"changes\", \"findings\": [{\"title\": \"No. $TURN\"}]}""#;
    let s = with_critic(changes, "review_rounds = 1\ncheck_rounds = 9");
    let id = s.add("echo $TURN >c", REVIEWED);
    s.answer(&s.ask(id, "exhausted"), "retry");
    s.ask(id, "exhausted");
    assert_eq!(asked(&s).len(), 4);
    let open = s.sh("inspan show 1 | grep -c '(open'");
    assert_eq!(open, "1");
}

#[test]
fn a_crash_invalid_output_or_an_echoed_prompt_is_not_an_approval() {
    let cases = [
        (format!("{APPROVE}; exit 1"), 2),
        ("echo LGTM".to_owned(), 6),
        (format!("{APPROVE}; echo 'No, wait'"), 6),
        ("cat $ROOT/asked.$TURN".to_owned(), 6),
        (String::new(), 6),
    ];
    for (script, turns) in cases {
        let s = with_critic(&script, "crash_retries = 1");
        let id = s.add("echo '{\"verdict\": \"approve\"}' >c; cat c", REVIEWED);
        s.ask(id, "exhausted");
        assert_eq!(
            (asked(&s).len(), s.messages_to(id).len(), s.landed().len()),
            (turns, 1, 0),
            "{script}"
        );
    }
}

#[test]
fn an_invalid_verdict_is_asked_for_again_with_what_was_wrong() {
    let s = with_critic(
        &format!("if [ $TURN = 3 ]; then {APPROVE}; else {}; fi", says("fine", json!([]))),
        "crash_retries = 0",
    );
    s.reaches(s.add("touch c", REVIEWED), "done");
    assert_has!(asked(&s)[2], "touch c", "was not valid", "`fine`");
}

#[test]
fn a_review_that_changes_the_tree_is_void_and_its_changes_do_not_land() {
    for change in [
        "echo theirs >c",
        "touch d",
        "echo theirs >c; git commit -qam theirs",
        "git checkout -qb other",
    ] {
        let s = with_critic(&format!("[ $TURN = 1 ] && {{ {change}; }}; {APPROVE}"), "");
        let id = s.add("echo mine >c", REVIEWED);
        s.reaches(id, "done");
        assert_eq!((asked(&s).len(), s.sh("cat c; ls").as_str()), (2, "mine\na\nb\nc"), "{change}");
        assert_has!(s.sh("inspan log 1"), "is void");
    }
}

#[test]
fn a_void_review_stays_void_when_the_daemon_dies_while_looking() {
    let script = format!("[ $TURN = 1 ] && touch d $ROOT/faults/inspect-after-move; {APPROVE}");
    let s = with_critic(&script, "");
    s.reaches(s.add("touch c", REVIEWED), "done");
    assert_eq!((asked(&s).len(), s.sh("ls ../faults").as_str()), (2, ""));
}

#[test]
fn an_approval_just_before_a_new_commit_does_not_cover_it() {
    let changes = says("changes", json!([finding("Who wrote d?")]));
    let s = with_critic(
        &format!("if [ -e d ]; then {changes}; else {APPROVE}; fi"),
        "review_rounds = 0",
    );
    let id = s.add("touch c", "--reviewer critic --check true");
    let approval = s.ask(id, "approval");
    s.sh("cd $(inspan path 1); touch d; git add d; git commit -qm late");
    s.answer(&approval, "approve");
    assert_has!(s.ask(id, "exhausted")["detail"], "Who wrote d?");
    assert_eq!(s.landed().len(), 0);
}

#[test]
fn a_message_during_the_review_reaches_the_author_alone_and_brings_another_review() {
    let s = with_critic(&format!("gate review; {APPROVE}"), "");
    let id = s.add("echo $TURN >c", REVIEWED);
    s.at_gate("review");
    s.sh("inspan send 1 'one more thing'");
    s.open("review");
    s.reaches(id, "done");
    assert_eq!((s.messages_to(id)[1].as_str(), asked(&s).len()), ("one more thing", 2));
    assert_has!(asked(&s)[1], "+2");
}

#[test]
fn a_newer_base_keeps_the_review() {
    let s = with_critic(APPROVE, "");
    let id = s.add("touch c", "--reviewer critic --check true");
    s.ask(id, "approval");
    s.sh("touch d; git add d; git commit -qm moved");
    s.approve(id);
    assert_eq!(asked(&s).len(), 1);
}

#[test]
fn escalating_asks_even_with_auto_land() {
    let s = with_critic(&format!("echo It drops a table.; {}", says("escalate", json!([]))), "");
    let id = s.add("touch c", REVIEWED);
    assert_has!(s.ask(id, "approval")["detail"], "It drops a table.");
    s.sh("inspan approve 1");
    s.reaches(id, "done");
}

#[test]
fn a_large_diff_shrinks_to_its_files() {
    let s = with_critic(APPROVE, "");
    s.reaches(s.add("seq 100000 >c", REVIEWED), "done");
    assert_has!(asked(&s)[0], "too long to quote", "c: +100000 -0");
    assert!(asked(&s)[0].len() < 4_000);
}

#[test]
fn a_comment_on_a_line_is_a_finding() {
    let s = with_critic(APPROVE, "");
    let id = s.add("echo $TURN >c", "--check true");
    s.ask(id, "approval");
    assert_has!(s.try_sh("inspan reject 1 x --at nowhere:1").ends(2).err, "has no nowhere:1");
    assert_has!(s.try_sh("inspan reject 1 x --at c:").ends(2).err, "FILE:LINE");
    s.try_sh("inspan reject 1 x --at c:1 --commit 0000000").ends(5);
    let rejected = s.json("reject 1 'Say two' --at c:1");
    let found = &rejected[0]["findings"][0];
    assert_eq!(
        (&found["file"], &found["line"], &found["resolved"]),
        (&json!("c"), &json!(1), &json!(false))
    );
    assert_eq!(s.approve(id)["findings"][0]["resolved"], true);
    assert_has!(s.messages_to(id)[1], "- c:1: Say two");
}

#[test]
fn an_edit_made_after_pause_returns_is_not_blamed_on_the_reviewer() {
    let s = with_critic(&format!("trap '' TERM; [ $TURN = 1 ] && gate review; {APPROVE}"), "");
    let id = s.add("echo agent >c", REVIEWED);
    s.at_gate("review");
    s.sh("inspan pause 1; echo person >>$(inspan path 1)/c; inspan resume 1");
    s.reaches(id, "done");
    assert_eq!(s.read("repo/c"), "agent\nperson\n");
}

#[test]
fn a_criterion_that_is_added_during_the_review_is_reviewed() {
    let s = with_critic(&format!("gate review; {APPROVE}"), "");
    let id = s.add("touch c", REVIEWED);
    s.at_gate("review");
    s.sh("inspan edit 1 --accept 'it is fast'");
    s.open("review");
    s.reaches(id, "done");
    assert_has!(
        s.messages_to(id)[1].clone() + &asked(&s)[1],
        "are now",
        "criteria\n\n- it is fast"
    );
}

#[test]
fn a_reviewer_that_is_not_installed_is_warned_of_at_once() {
    let s = test_home();
    let said = |name| s.try_sh(&format!("inspan add x --paused --reviewer {name}")).ends(0).err;
    assert_has!(said("codex"), "the agent codex is not on PATH");
    assert!(!said("scribe").contains("not on PATH"));
}

#[test]
fn a_comment_stays_open_through_send_backs_and_reviews_until_a_person_approves() {
    let s = with_critic(APPROVE, "");
    let id = s.add("seq $TURN 9 >c", "--reviewer critic --check true");
    for rejection in ["Rename --at c:1", "Rename --at c:2", "'Only a note'"] {
        s.ask(id, "approval");
        s.sh(&format!("inspan reject 1 {rejection}"));
    }
    let states = |task: Value| -> Vec<Value> {
        let findings = task["findings"].as_array().unwrap().iter();
        findings.map(|finding| json!([finding["line"], finding["resolved"]])).collect()
    };
    assert_eq!(states(s.reaches(id, "needs_you")), [json!([1, false]), json!([2, false])]);
    assert_eq!(states(s.approve(id)), [json!([1, true]), json!([2, true])]);
}
