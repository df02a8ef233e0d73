//! Slots, priorities, dependencies, keys and drafts.

use inspan_testkit::assert_has;
use serde_json::json;

use crate::test_home;

#[test]
fn twenty_tasks_added_at_once_each_land_exactly_once() {
    let s = test_home();
    s.configure("slots = 20");
    s.sh(
        "for n in $(seq 20); do inspan add \"echo $n >f$n\" --auto-land --check true & done; wait",
    );
    s.sh("inspan wait $(seq 20) --timeout 5m");

    let mut landed = s.landed();
    landed.sort_by_key(|subject| (subject.len(), subject.clone()));
    assert_eq!(landed, (1..=20).map(|n| format!("echo {n} >f{n}")).collect::<Vec<_>>());
    assert!((1..=20).all(|id| s.messages_to(id).len() == 1));
    assert_eq!(
        s.sh("git status --short; git branch; git worktree list | wc -l | tr -d ' '"),
        "* main\n1"
    );
}

#[test]
fn a_free_slot_goes_to_the_highest_priority_and_then_the_oldest() {
    let s = test_home();
    s.configure("slots = 1");
    let work = "echo $INSPAN_TASK >>$ROOT/order; gate slot; touch f$INSPAN_TASK";
    s.add(work, "");
    s.at_gate("slot");
    for priority in [-1, 0, 5, 0] {
        s.add(work, &format!("--priority {priority}"));
    }
    assert_has!(s.show(4)["reason"], "slot");
    assert_eq!(s.show(4)["state"], "queued");
    s.open("slot");
    s.try_sh("inspan wait 1 2 3 4 5").ends(3);
    assert_eq!(s.read("order"), "1\n4\n3\n5\n2\n");
}

#[test]
fn a_dependent_task_starts_from_what_the_other_landed() {
    let s = test_home();
    let first = s.add("echo c >c", "");
    let second = s.add("cp c d", "--after 1 --auto-land --no-check");
    s.ask(first, "approval");
    assert_has!(s.show(second)["reason"], "task 1");
    s.approve(first);
    s.reaches(second, "done");
    assert_eq!(s.read("repo/d"), "c\n");
}

#[test]
fn a_cancelled_dependency_is_asked_about() {
    let s = test_home();
    s.add("true", "--paused");
    let id = s.add("echo c >c", "--after 1");
    s.sh("inspan cancel 1");
    s.try_sh("inspan wait 1").ends(4);
    s.answer(&s.ask(id, "stuck"), "start");
    s.approve(id);
}

#[test]
fn a_key_names_one_task_in_each_repository_even_once_it_is_done() {
    let s = test_home();
    s.new_repo("other");
    let flags = "--key k --branch mine --land none --auto-land --no-check";
    s.reaches(s.add("touch c", flags), "done");
    assert_eq!(s.add("touch c", flags), 1);
    s.try_sh("inspan add 'touch d' --key k").ends(5);
    assert_eq!(s.add("touch d", "--key k --repo ../other"), 2);
    assert_eq!(s.count("list --all --repo ../other"), 1);
}

#[test]
fn a_draft_can_be_edited_until_it_starts() {
    let s = test_home();
    let id = s.add("touch wrong", "--paused --label x");
    s.try_sh("inspan wait 1 --timeout 0").ends(124);
    s.sh("inspan edit 1 'touch right' --check 'test -f right' --priority 3; inspan resume --all");
    s.ask(id, "approval");
    s.try_sh("inspan edit 1 'touch late'").ends(5);
    assert_eq!(s.json("list --label x --state needs_you")[0]["priority"], json!(3));
    s.sh("inspan edit 1 --title 'A better title'");
    s.approve(id);
    assert_eq!(s.landed(), ["A better title"]);
}

#[test]
fn an_attachment_is_the_file_as_it_was_when_it_was_given() {
    let s = test_home();
    s.write("spec.md", "then");
    let id = s.add("cp \"$INSPAN_ATTACHMENTS/spec.md\" c", "--attach ../spec.md --paused");
    s.sh("rm ../spec.md; inspan resume 1");
    s.approve(id);
    assert_eq!(s.read("repo/c"), "then");
}

#[test]
fn the_exit_code_of_wait_gives_the_tasks_state() {
    let s = test_home();
    s.add("gate slow", "");
    s.add("touch c", "");
    s.try_sh("inspan wait 1 2 --any").ends(3);
    s.try_sh("inspan wait 1 2 --timeout 50ms").ends(124);
    s.try_sh("inspan wait 2 --until done --timeout 50ms").ends(124);
    s.sh("inspan cancel 1");
    s.try_sh("inspan wait 1 2").ends(3);
    s.sh("inspan approve 2");
    s.try_sh("inspan wait 1 2").ends(4);
}

#[test]
fn a_draft_that_gains_a_repository_keeps_its_base() {
    let s = test_home();
    s.new_repo("other");
    s.sh("git branch dev");
    s.add("later", "--paused --base dev");
    s.sh("inspan edit 1 --repo . --repo ../other");
    let repos = s.json("show 1")["repos"].take();
    assert_eq!([&repos[0]["base"], &repos[1]["base"]], ["dev", "main"]);
}

#[test]
fn a_reopened_task_does_not_wait_for_a_dependency_that_is_done() {
    for between in ["true", "inspan daemon restart"] {
        let s = test_home();
        s.reaches(s.add_auto("touch c"), "done");
        s.add("touch d", "--after 1 --paused --no-check --auto-land");
        s.add("touch e", "--after 2 --no-check --auto-land");
        s.sh("inspan cancel 2");
        let ask = s.ask(3, "stuck");
        s.sh(between);
        s.answer(&ask, "retry");
        s.reaches(3, "done");
    }
}
