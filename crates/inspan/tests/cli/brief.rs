//! The brief, and saying where and what things are.

use inspan_testkit::assert_has;
use serde_json::{Value, json};

use crate::test_home;

fn ids(items: &Value, pointer: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn it_orders_reviews_by_what_waits_for_them_and_then_by_size() {
    let s = test_home();
    s.configure("check = 'test ! -e broken'\ncheck_rounds = 0");
    s.reaches(s.add("touch landed", "--auto-land"), "done");
    for work in ["seq 30 >large", "echo 1 >small; echo x >>a", "seq 90 >awaited; echo y >>a"] {
        s.ask(s.add(work, ""), "approval");
    }
    s.add("touch later", "--after 4");
    s.ask(s.add("touch broken", ""), "exhausted");
    s.ask(s.add("inspan ask 'Which colour?'", ""), "question");

    let brief = s.json("brief");
    assert_eq!(ids(&brief["review"], "/ask/task"), json!([4, 3, 2]));
    assert_eq!(ids(&brief["stuck"], "/task"), json!([6]));
    assert_eq!(ids(&brief["decisions"], "/task"), json!([7]));
    assert_eq!(ids(&brief["done"], "/id"), json!([1]));
    assert_has!(
        s.sh("inspan brief --since 8h"),
        "1 done, 3 to review, 1 to answer, 1 stuck or delayed, 1 in progress",
        "repo · 1 file, +30 -0",
        "Waiting for it: task 5.",
        "Same files as task 4: a.",
        "Landed on main as"
    );
    assert_has!(s.inspan(&["brief", "--since", "soon"]).ends(2).err, "such as 8h");
}

#[test]
fn it_covers_the_last_absence_even_after_the_first_decision() {
    let s = test_home();
    s.ask(s.add("touch one", "--check true"), "approval");
    s.write("home/presence.json", r#"{"last_command": "2026-01-01T22:00:00Z"}"#);
    assert_eq!(s.json("brief")["since"], "2026-01-01T22:00:00Z");
    let mut board = s.terminal(&[], 100);
    board.shows("Review, in this order");
    s.approve(1);
    assert_eq!(s.json("brief")["since"], "2026-01-01T22:00:00Z");
}

#[test]
fn with_two_repositories_a_failed_check_and_each_landing_say_which() {
    let s = test_home();
    s.new_repo("other/repo");
    s.configure(&format!(
        "check_rounds = 0\n[repos.{:?}]\ncheck = 'test -e c'",
        s.path("other/repo")
    ));
    let flags = "--repo . --repo $ROOT/other/repo --auto-land";
    let ask = s.ask(s.add("touch repo/c", flags), "exhausted");
    assert_has!(ask["question"], "`test -e c` in other/repo exited with status 1");
    assert_has!(s.sh("inspan inbox"), "other/repo");
    let run = s.show(1)["runs"].as_array().unwrap().last().unwrap().clone();
    assert_eq!([&run["command"], &run["exit_code"]], [&json!("test -e c"), &json!(1)]);
    s.reaches(s.add("touch repo/c repo-2/c", flags), "done");
    assert_has!(s.sh("inspan brief"), ", and on main in other/repo as ");
}

#[test]
fn a_schedule_is_edited_in_place_and_takes_a_zones_old_name() {
    let s = test_home();
    s.sh("inspan schedule add @daily 'touch old' --check true");
    let edited = s.json("schedule edit 1 'touch new' --cron '30 2 * * *' --tz Asia/Calcutta");
    assert_eq!(
        [&edited["prompt"], &edited["check"], &edited["zone"]],
        ["touch new", "true", "Asia/Calcutta"]
    );
    assert_has!(edited["next"], "T21:00:00Z");
    assert_has!(s.inspan(&["schedule", "edit", "1", "--cron", "often"]).ends(2).err, "not a rule");
    assert_eq!(s.json("schedule run 1")["prompt"], "touch new");
}

#[test]
fn an_attachment_can_be_removed() {
    let s = test_home();
    s.add("x", "--paused --attach a --attach b");
    assert_has!(s.inspan(&["edit", "1", "--detach", "c"]).ends(2).err, "no attachment `c`");
    let attachments = s.json("edit 1 --detach a")["attachments"].take();
    assert!(
        matches!(attachments.as_array().unwrap().as_slice(), [only] if only.as_str().unwrap().ends_with("/b"))
    );
}
