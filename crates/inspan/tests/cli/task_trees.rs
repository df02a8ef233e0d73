//! What a person does to a tree of tasks, and what its agents cannot do to it.

use inspan_testkit::{assert_has, eventually};

use crate::test_home;

#[test]
fn a_child_has_its_parents_check_whatever_becomes_of_the_config() {
    let s = test_home();
    s.configure("check = 'test ! -e bad'\ncheck_rounds = 0");
    let work = "[ $TURN = 1 ] || exit 0; { inspan init --check true; inspan run x; } 2>$ROOT/said
                gate parent; inspan add 'touch bad' --base main";
    s.add(work, "--auto-land");
    s.at_gate("parent");
    assert_has!(s.read("said"), "may not use `inspan init`", "you cannot follow it");
    s.configure("check = 'true'\ncheck_rounds = 0");
    s.open("parent");
    s.has_reason(1, "2 (needs you)");
    assert_has!(s.ask(2, "exhausted")["question"], "test ! -e bad");
}

#[test]
fn an_edit_reaches_the_children_and_waiting_for_a_parent_ends_at_their_asks() {
    let s = test_home();
    s.write("child", "[ $TURN != 1 ] || inspan add 'gate work; touch c'");
    s.add_auto("[ $TURN != 1 ] || inspan add --file $ROOT/child");
    s.at_gate("work");
    s.sh("inspan edit 1 --no-auto-land --check 'test -e c'");
    s.open("work");
    let waited = s.try_sh("inspan wait 1 --json").ends(3).out;
    assert_has!(waited, r#""asks_below":[{"id":"a1","task":3"#, "`test -e c` passed");
}

#[test]
fn retrying_the_top_reopens_every_generation_and_a_child_alone_is_refused() {
    let s = test_home();
    s.write("child", "[ $TURN != 1 ] || inspan add 'gate work; touch c'");
    s.add_auto("[ $TURN != 1 ] || inspan add --file $ROOT/child");
    s.at_gate("work");
    s.has_reason(1, "its children");
    s.has_reason(2, "its children");
    s.try_sh("inspan cancel 1; inspan wait 1 2 3").ends(4);
    s.sh("inspan daemon restart");
    assert_has!(s.try_sh("inspan retry 2").ends(5).err, "`inspan retry 1` reopens both");
    s.open("work");
    s.sh("inspan retry 1");
    s.reaches(1, "done");
    assert_eq!(s.sh("ls"), "a\nb\nc");
}

#[test]
fn a_question_stays_open_if_the_agent_goes_on_after_finishing() {
    let s = test_home();
    let work =
        "case $TURN in 1) inspan ask STILL; inspan finish; inspan add 'gate child; touch c' ;;
                *) inspan finish ;; esac";
    s.add_auto(work);
    s.at_gate("child");
    eventually("its turn's end", || s.show(1)["runs"][0]["live"] == false);
    assert_eq!(s.json("inbox")[0]["question"], "STILL");
    s.open("child");
    s.sh("inspan wait 1 --until done --timeout 90s");
}

#[test]
fn work_that_waited_for_an_answer_goes_back_to_its_agent_after_a_cancel() {
    let s = test_home();
    let id = s.add_auto("echo $TURN >c; [ $TURN != 1 ] || { inspan ask WHICH; }");
    s.ask(id, "question");
    eventually("its turn's end", || s.show(id)["runs"][0]["live"] == false);
    s.sh("inspan cancel 1; inspan retry 1");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "Ask again");
    assert_eq!(s.read("repo/c"), "2\n");
}
