//! Schedules, and `add --at`.

use inspan_testkit::{TestHome, assert_has, eventually, until};
use serde_json::json;

use crate::fixtures::database::let_years_pass;
use crate::test_home;

fn after_firing(s: &TestHome) -> serde_json::Value {
    until("the firing", || {
        Some(s.json("schedule list")[0].take())
            .filter(|schedule| !schedule["next"].to_string().contains("2020-"))
    })
}

#[test]
fn missed_firings_collapse_into_one_and_the_next_is_skipped_while_it_is_unfinished() {
    let s = test_home();
    s.write("note", "attached");
    s.sh("WORD=kept inspan schedule add @yearly 'echo $WORD >c; cat $INSPAN_ATTACHMENTS/note >>c' --attach ../note --check true --tz Asia/Tokyo; rm ../note");
    let_years_pass(&s);
    assert_eq!(after_firing(&s)["last_task"], 1);
    s.ask(1, "approval");

    let_years_pass(&s);
    assert_has!(after_firing(&s)["skipped"], "task 1");
    assert_has!(
        s.sh("inspan schedule list"),
        "Asia/Tokyo",
        "at 00:00",
        "skipped its last firing: task 1"
    );
    assert_has!(s.try_sh("inspan schedule run 1").ends(5).err, "task 1");
    assert_eq!(s.approve(1)["schedule"], 1);
    assert_eq!(s.read("repo/c"), "kept\nattached");
    assert_eq!(s.sh("inspan schedule run 1"), "2");
}

#[test]
fn a_crash_on_either_side_of_a_firing_adds_one_task() {
    for point in ["schedule-before-firing", "schedule-after-firing"] {
        let s = test_home();
        s.sh("inspan schedule add @yearly 'touch c' --check true --auto-land");
        let_years_pass(&s);
        s.arm(point);
        s.try_sh("inspan daemon start");
        s.at_point(point);
        assert_eq!(after_firing(&s)["skipped"], json!(null));
        s.reaches(1, "done");
        assert_eq!(s.count("list --all"), 1);
    }
}

#[test]
fn a_schedule_is_paused_resumed_and_removed_with_its_environment() {
    let s = test_home();
    assert_eq!(s.sh("inspan schedule add '0 3 1 JAN *' x"), "1");
    assert_eq!(s.json("schedule pause 1")["next"], json!(null));
    s.sh("inspan daemon restart");
    assert_has!(s.sh("inspan schedule list"), "paused");
    assert_eq!(s.json("schedule resume 1")["paused"], false);
    s.sh("inspan schedule remove 1");
    assert_eq!((s.json("schedule list"), s.sh("ls ../home/tasks")), (json!([]), String::new()));
    s.try_sh("inspan schedule pause 1").ends(2);
    assert_eq!(s.sh("inspan schedule add @weekly x --paused"), "2");
}

#[test]
fn a_rule_that_is_invalid_or_can_never_fire_is_refused() {
    let s = test_home();
    let cases = [
        ("'0 0 31 2 *' x", "can never fire"),
        ("'0 0 * *' x", "4 fields"),
        ("'0 0 0 * * *' x", "6 fields"),
        ("'61 * * * *' x", "not a rule"),
        ("'*/0 * * * *' x", "not a rule"),
        ("@reboot x", "not a rule"),
        ("@daily x --tz Mars/Base", "no time zone"),
        ("@daily x --key k", "--key"),
        ("@daily x --flow nope", "no flow"),
        ("@daily x --after 9", "no task 9"),
        ("@daily", "no prompt"),
    ];
    for (words, fault) in cases {
        assert_has!(s.try_sh(&format!("inspan schedule add {words}")).ends(2).err, fault);
    }
    assert_eq!(s.sh("inspan schedule list; ls ../home/tasks"), "");
}

#[test]
fn a_task_added_for_later_waits_for_its_time() {
    let s = test_home();
    s.add("touch c", "--at 'in 9h' --check true --auto-land");
    assert_has!(s.show(1)["reason"], "It starts at");
    s.reaches(s.add("touch d", "--at 'in 1s' --check true --auto-land"), "done");
    assert_eq!(s.show(1)["state"], "queued");
    s.sh("inspan edit 1 --at now");
    s.reaches(1, "done");
    assert_has!(s.try_sh("inspan add x --at 2020-01-01").ends(2).err, "has passed");
}

#[test]
fn a_schedule_may_come_after_a_finished_task_and_one_that_fails_holds_up_no_other() {
    let s = test_home();
    s.reaches(s.add_auto("touch c"), "done");
    s.sh("echo note >../note; inspan schedule add @yearly 'touch d' --attach ../note --no-check
          inspan schedule add @yearly 'touch e' --after 1 --no-check --auto-land");
    let_years_pass(&s);
    s.sh("rm $(grep -rlx note ../home)");
    assert_has!(after_firing(&s)["skipped"], "note");
    eventually("the second firing", || s.json("schedule list")[1]["last_task"] == 2);
    s.reaches(2, "done");
    assert_has!(s.sh("inspan schedule list"), "Schedule 1 skipped its last firing");
}
