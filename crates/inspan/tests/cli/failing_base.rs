//! A base that fails its own check.

use inspan_testkit::{TestHome, assert_has};

use crate::test_home;

fn fail_together(s: &TestHome) -> serde_json::Value {
    s.configure("auto_land = true\ncheck = 'ls fixed'");
    for _ in 0..3 {
        s.add("touch c$INSPAN_TASK; test $TURN = 1 || touch fixed", "--paused");
    }
    s.sh("inspan resume --all");
    s.try_sh("inspan wait 1 2 3 --any").ends(3);
    for id in 1..=3 {
        s.has_reason(id, "on main itself");
    }
    let inbox = s.json("inbox");
    assert_eq!((inbox.as_array().unwrap().len(), s.sh("ls ../heard | wc -l").trim()), (1, "3"));
    assert_has!(inbox[0]["detail"], "fixed");
    inbox[0].clone()
}

#[test]
fn tasks_on_a_failing_base_wait_behind_one_ask_until_it_is_fixed() {
    let s = test_home();
    let ask = fail_together(&s);
    s.sh("touch fixed; git add .; git commit -qm fixed");
    s.answer(&ask, "retry");
    s.sh("inspan wait 1 2 3");
    assert_eq!(s.sh("ls ../heard | wc -l").trim(), "3");
}

#[test]
fn a_landing_that_fixes_the_base_releases_the_waiting_tasks() {
    let s = test_home();
    fail_together(&s);
    s.reaches(s.add("touch fixed", ""), "done");
    s.sh("inspan wait 1 2 3");
}

#[test]
fn waiting_tasks_can_be_sent_to_fix_the_base() {
    let s = test_home();
    s.answer(&fail_together(&s), "repair");
    s.sh("inspan wait 1 2 3");
    assert_has!(s.messages_to(2)[1], "ls fixed");
}
