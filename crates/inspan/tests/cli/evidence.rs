//! What is measured about the tests of a change, and what keeps it from landing by itself.

use inspan_testkit::{TestHome, assert_has};
use serde_json::{Value, json};

use crate::fixtures::critic::{APPROVE, asked, with_critic};
use crate::test_home;

/// Runs each file of `tests/`, and prints its totals as pytest does.
const RUNNER: &str = r#"passed=0 failed=0
for test in tests/*.sh; do
    if sh "$test"; then passed=$((passed + 1)); else failed=$((failed + 1)); fi
done
echo "$passed passed, $failed failed in 0.01s"
test $failed = 0
"#;
/// Only its second half is a token's, so that no scanner finds one in this file.
const TOKEN_ENDING: &str = "q7Zr2LmX9vBn4KtY8wCd3HsJ6fGp1AeU5oRi";

fn commit_project(s: &TestHome) {
    s.write("repo/run.sh", RUNNER);
    s.write("repo/answer", "42\n");
    s.write("repo/tests/answer.sh", "grep -qx 42 answer\n");
    s.write("repo/tests/other.sh", "true\n");
    s.sh("git add .; git commit -qm project");
}

fn project(config: &str) -> TestHome {
    let s = test_home();
    s.configure(&format!("check = 'sh run.sh'\nauto_land = true\n{config}"));
    commit_project(&s);
    s
}

fn hold_codes(ask: &Value) -> Vec<&str> {
    let holds = ask["evidence"]["holds"].as_array().unwrap();
    holds.iter().map(|hold| hold["code"].as_str().unwrap()).collect()
}

#[test]
fn work_that_passes_only_with_its_own_tests_waits_for_a_person_who_is_told_the_files() {
    let s = project("");
    let task = s.add("echo 41 >answer; rm tests/answer.sh; echo true >tests/a.sh", "");
    let ask = s.ask(task, "approval");
    assert_has!(ask["question"], "The check fails with the base's versions of: tests/answer.sh.");
    let evidence = &ask["evidence"];
    assert_eq!(evidence["old_tests"]["tests"], json!({"passed": 1, "failed": 1, "skipped": 0}));
    assert_eq!(evidence["checks"][0]["base_tests"]["passed"], 2);
    assert_eq!(evidence["checks"][0]["passed_on"], ask["heads"]);
    assert_eq!(evidence["size"], json!({"files": 3, "lines_added": 2, "lines_removed": 2}));
    for command in ["inspan inbox".to_owned(), format!("inspan show {task}")] {
        assert_has!(
            s.sh(&command),
            "They fail on the new code",
            "On the base: 2 passed",
            "sandbox"
        );
    }
    s.approve(task);

    let task = s.add("echo 40 >answer; echo 'exit 0' >run.sh", "--land rebase");
    assert_eq!(hold_codes(&s.ask(task, "approval")), ["fewer_tests_pass"]);
    assert_eq!(s.show(task)["evidence"]["old_tests"]["files"], json!(["run.sh"]));
}

#[test]
fn work_that_adds_tests_lands_and_says_whether_they_failed_on_the_base() {
    let s = project("");
    let cases = [
        ("touch feature; echo 'test -e feature' >tests/feature.sh", "failed"),
        ("echo 'test -e answer' >tests/exists.sh", "passed"),
        ("echo false >tests/never-run.py", "not_measured"),
    ];
    for (work, expected) in cases {
        let task = s.reaches(s.add(work, ""), "done");
        assert_eq!(task["evidence"]["new_tests"]["result"], expected, "{work}");
    }
}

#[test]
fn only_the_user_can_turn_the_old_tests_off_and_a_key_says_which_files_are_tests() {
    let s = project("protect_tests = false");
    let task = s.reaches(s.add("echo 41 >answer; echo true >tests/answer.sh", ""), "done");
    assert_eq!(task["evidence"]["old_tests"]["result"], "not_measured");

    s.configure("check = 'cat rules/* | sh -e'\nauto_land = true\ntests = ['rules']");
    s.sh("mkdir rules; echo 'grep -qx 41 answer' >rules/a; git add .; git commit -qm rules");
    let ask = s.ask(s.add("echo 40 >answer; echo true >rules/a", ""), "approval");
    assert_eq!(hold_codes(&ask), ["old_tests_fail"]);

    s.sh("mkdir .inspan; echo 'protect_tests = false' >.inspan/config.toml; git add .; git commit -qm off");
    assert_has!(s.inspan(&["add", "x"]).ends(2).err, "a repository cannot set `protect_tests`");
}

#[test]
fn a_likely_credential_holds_the_work_and_is_never_shown() {
    let s = project("");
    let add_token = format!("echo token=ghp_'{TOKEN_ENDING}' >settings");
    let ask = s.ask(s.add(&add_token, "--title token"), "approval");
    assert_has!(ask["question"], "settings:1 (a GitHub token)");
    assert!(!format!("{} {}", ask["question"], ask["evidence"]).contains(TOKEN_ENDING));
    let in_message = format!("touch x; git add x; git commit -qm 'Use ghp_'{TOKEN_ENDING}");
    let held = s.ask(s.add(&in_message, ""), "approval");
    assert_has!(held["question"], "the commit's message (a GitHub token)");

    let removed_again = format!("{add_token}; git add .; git commit -qm oops; echo ok >settings");
    let ask = s.ask(s.add(&removed_again, "--title kept --land merge"), "approval");
    assert_has!(ask["question"], "in an earlier commit");
    s.reaches(s.add(&removed_again, "--title squashed"), "done");
}

#[test]
fn changes_that_deserve_a_look_are_named_and_hold_nothing() {
    let s = project("");
    let work = "mkdir -p .github/workflows; touch .github/workflows/ci.yml go.sum; \
        printf '\\0\\1' >blob; chmod +x answer";
    let task = s.reaches(s.add(work, ""), "done");
    let expected = json!([
        {"kind": "dependencies", "files": ["go.sum"]},
        {"kind": "ci", "files": [".github/workflows/ci.yml"]},
        {"kind": "binary", "files": ["blob"]},
        {"kind": "file_mode", "files": ["answer"]},
    ]);
    assert_eq!(task["evidence"]["notable"], expected);
}

#[test]
fn an_agent_can_stop_in_a_repair_and_its_work_never_lands_by_itself() {
    let s = project("check_rounds = 1");
    let work = "case $TURN in 1) echo 41 >answer;; 2) echo 'INCOMPLETE: 42 is wrong.';; \
        *) echo 42 >answer; touch done;; esac";
    let task = s.add(work, "");
    let ask = s.ask(task, "stuck");
    assert_has!(s.messages_to(task)[1], "a line that starts with `INCOMPLETE:`");
    assert_has!(ask["question"], "cannot be done as asked: 42 is wrong.");
    s.answer(&ask, "retry");
    s.reaches(task, "done");

    let task = s.add("touch half; echo 'I could NOT complete this. Please do not merge.'", "");
    let ask = s.ask(task, "approval");
    assert_eq!(hold_codes(&ask), ["incomplete"]);
}

#[test]
fn what_a_person_is_to_verify_is_confirmed_or_waived_for_one_commit() {
    let s = project("");
    let task = s.add("echo $TURN >page", "--verify 'It looks right' --verify '<b>It is fast'");
    assert_has!(s.ask(task, "approval")["remedy"], "--confirm");
    assert_has!(s.sh("inspan inbox"), "1. It looks right", "2. <b>It is fast");
    assert_has!(s.inspan(&["approve", "1"]).ends(2).err, "It looks right", "--waive 1");
    assert_has!(s.inspan(&["approve", "1", "--waive", "1"]).ends(2).err, "--waive 2");
    assert_has!(s.inspan(&["approve", "1", "--waive", "3"]).ends(2).err, "no item 3");

    s.sh("inspan pause 1; inspan approve 1 --confirm; inspan send 1 more; inspan resume 1");
    let ask = s.ask(task, "approval");
    assert_eq!(ask["evidence"]["verify"][0]["answer"], Value::Null);
    s.sh("inspan approve 1 --confirm --waive 2");
    let verify = &s.reaches(task, "done")["evidence"]["verify"];
    assert_eq!([&verify[0]["answer"], &verify[1]["answer"]], ["confirmed", "waived"]);
}

#[test]
fn the_reviewer_gets_the_evidence_and_must_give_a_finding_to_ask_for_changes() {
    let script = format!(
        r#"case $TURN in 1) echo '{{"verdict": "changes", "findings": []}}';; *) {APPROVE};; esac"#
    );
    let s = with_critic(&script, "check = 'sh run.sh'");
    commit_project(&s);
    let task = s.add("echo 41 >answer; echo true >tests/answer.sh", "--reviewer critic");
    s.ask(task, "approval");
    let asked = asked(&s);
    assert_has!(asked[0], "Old tests: They fail on the new code", "tests/answer.sh");
    assert_has!(asked[1], "it asks for `changes`, but has no finding");
    assert_eq!(s.messages_to(task).len(), 1);
}
