//! Several attempts at one step.

use inspan_testkit::assert_has;
use serde_json::json;

use crate::fixtures::critic::{asked, with_critic};
use crate::test_home;

const BY_PERSON: &str = "steps = [{ kind = 'fork', attempts = 2, pick = 'person' }, { kind = 'check' }, { kind = 'approve' }, { kind = 'land' }]";

#[test]
fn a_judge_picks_among_the_attempts_that_pass_and_only_that_one_lands() {
    let s = with_critic(
        r#"echo '{"choice": "task-4", "reason": "It is the larger."}'"#,
        "slots = 1\ncheck_rounds = 1",
    );
    let id = s.add(
        "echo by $INSPAN_TASK >c",
        "--flow best-of --reviewer critic --auto-land --check '! grep 3 c'",
    );
    s.reaches(id, "done");
    s.try_sh("inspan wait 2 3 4").ends(4);

    assert_eq!((s.read("repo/c").as_str(), s.landed().len()), ("by 4\n", 1));
    assert_has!(asked(&s)[0], "+by 2", "+by 4");
    assert!(!asked(&s)[0].contains("task-3"));
    assert_eq!((&s.show(3)["parent"], s.messages_to(3).len()), (&json!(1), 2));
    assert!(!s.sh("inspan events").contains("needs_you"));
    assert_eq!(s.sh("git branch; ls ../home/workspaces"), "* main");
    assert_eq!(s.sh("inspan restore 2 >/dev/null; cat $(inspan path 2)/c"), "by 2");
}

#[test]
fn a_person_picks_and_a_rejection_reaches_the_agent_with_a_brief() {
    let s = with_critic("echo by $INSPAN_TASK >>c", "");
    s.write("home/flows/mine.toml", BY_PERSON);
    let id = s.add("write c", "--flow mine --agent critic --check true");
    let ask = s.ask(id, "question");
    assert_eq!(ask["choices"], json!(["task-2", "task-3", "cancel"]));
    s.try_sh(&format!("inspan answer {} task-9", ask["id"])).ends(2);
    s.answer(&ask, "task-3");
    s.ask(id, "approval");
    s.sh("inspan reject 1 more");
    s.approve(id);
    assert!(s.read("repo/c").starts_with("by 3\nby 1\n"));
    assert_has!(s.sh("cat ../asked.*"), "taking over a task", "c: +1 -0", "more");
}

#[test]
fn when_no_attempt_passes_the_parent_asks_once() {
    let s = test_home();
    s.configure("check_rounds = 0");
    s.write("home/flows/mine.toml", BY_PERSON);
    let id = s.add("touch c$INSPAN_TASK", "--flow mine --check 'test -e $ROOT/fixed -a -e c2'");
    let ask = s.ask(id, "stuck");
    assert_has!(ask["detail"], "Task 2: The check", "Task 3: The check");
    assert_eq!(s.count("inbox"), 1);
    s.write("fixed", "");
    s.answer(&ask, "retry");
    s.approve(id);
    assert_eq!(s.sh("ls"), "a\nb\nc2");
}

#[test]
fn pausing_and_cancelling_a_task_reach_its_attempts() {
    let s = test_home();
    s.write("home/flows/mine.toml", BY_PERSON);
    s.add("gate $INSPAN_TASK; touch c", "--flow mine --check true");
    ["2", "3"].into_iter().for_each(|gate| s.at_gate(gate));
    s.sh("inspan pause 1");
    s.has_reason(2, "which is paused");
    s.sh("inspan resume 1; inspan cancel 1");
    s.reaches(3, "cancelled");
    ["2", "3"].into_iter().for_each(|gate| s.open(gate));
    s.sh("inspan retry 1");
    s.ask(1, "question");
}

#[test]
fn a_retry_reopens_every_attempt_though_one_is_still_stopping() {
    let s = test_home();
    s.write("home/flows/mine.toml", BY_PERSON);
    s.add(
        "[ $INSPAN_TASK = 2 ] && trap '' TERM; gate $INSPAN_TASK; touch c",
        "--flow mine --check true",
    );
    ["2", "3"].into_iter().for_each(|gate| s.at_gate(gate));
    s.try_sh("inspan cancel 1; inspan wait 3").ends(4);
    s.sh("inspan retry 1");
    ["2", "3"].into_iter().for_each(|gate| s.open(gate));
    assert_eq!(s.ask(1, "question")["choices"], json!(["task-2", "task-3", "cancel"]));
}

#[test]
fn a_judge_that_keeps_failing_leaves_the_pick_to_a_person() {
    let s = with_critic("exit 1", "crash_retries = 0");
    let id = s.add("touch c", "--flow best-of --reviewer critic --check true");
    s.answer(&s.ask(id, "question"), "task-3");
    s.approve(id);
}
