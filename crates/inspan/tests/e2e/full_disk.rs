//! Disks that really fill, made of small file systems in the tests' own mount namespace.

use inspan_testkit::{TmpfsDisk, assert_has};

use crate::test_home;

#[test]
#[ignore = "needs to mount; run `cargo xtask e2e`"]
fn a_landing_that_fills_the_disk_leaves_the_checkout_as_it_was() {
    let s = test_home();
    let disk = TmpfsDisk::under(&s, "repo", 24);
    s.sh("for n in 1 2 3 4; do echo old >f$n; done; git add .; git commit -qm files");
    s.ask(s.add("for n in 1 2 3 4; do yes | head -c 1000000 >f$n; done", ""), "approval");
    disk.fill(1_500_000);
    s.sh("inspan approve 1");
    let ask = s.ask(1, "stuck");
    assert_eq!(s.sh("cat f?; git status --short"), "old\nold\nold\nold");
    disk.free();
    s.answer(&ask, "retry");
    s.reaches(1, "done");
    assert_eq!(s.sh("cat f? | wc -c; git status --short"), "4000000");
}

#[test]
#[ignore = "needs to mount; run `cargo xtask e2e`"]
fn git_that_fails_on_a_full_disk_is_reported_with_that_cause() {
    let s = test_home();
    let disk = TmpfsDisk::under(&s, "repo", 24);
    s.ask(s.add("touch c", ""), "approval");
    disk.fill(0);
    s.sh("inspan approve 1");
    let ask = s.ask(1, "stuck");
    assert_has!(ask["detail"], "repo/.git is full");
    disk.free();
    s.answer(&ask, "retry");
    s.reaches(1, "done");
}

#[test]
#[ignore = "needs to mount; run `cargo xtask e2e`"]
fn while_the_homes_disk_is_full_every_view_of_a_task_says_so() {
    let s = test_home();
    s.configure("min_free_disk = '1KB'");
    let disk = TmpfsDisk::under(&s, "home", 24);
    s.reaches(s.add_auto("yes | head -c 3000000 >large"), "done");
    s.sh("git rm -q large; git commit -qm small");
    s.add_auto("touch c; gate work");
    s.at_gate("work");

    disk.fill(1_000_000);
    s.try_sh("inspan restore 1").ends(1);
    disk.fill(0);
    s.open("work");
    for command in ["show 2", "list", "wait 2 --timeout 0s"] {
        let ran = s.try_sh(&format!("inspan {command}"));
        assert_has!(ran.out, "waiting", "cannot store its progress");
    }
    disk.free();
    s.reaches(2, "done");
}

#[test]
#[ignore = "needs to mount; run `cargo xtask e2e`"]
fn a_run_that_has_no_room_for_its_journal_asks_with_that_cause() {
    let s = test_home();
    s.configure("min_free_disk = '1KB'");
    let disk = TmpfsDisk::under(&s, "home", 24);
    s.ask(s.add("touch turn-$TURN", ""), "approval");
    disk.fill(200_000);
    s.sh("inspan reject 1 'touch more'");
    let ask = s.ask(1, "stuck");
    assert_has!(ask, "home is full");
    disk.free();
    s.answer(&ask, "retry");
    s.ask(1, "approval");
}

#[test]
#[ignore = "needs to mount; run `cargo xtask e2e`"]
fn a_saved_workspace_and_its_branch_are_removed_from_a_full_disk() {
    let s = test_home();
    let disk = TmpfsDisk::under(&s, "repo", 24);
    s.arm("cleanup-after-save");
    s.add_auto("touch c");
    s.at_point("cleanup-after-save");
    // Otherwise removing the worktree's entry would make room.
    s.sh("cp -al .git/worktrees linked");
    disk.fill(0);
    assert!(s.reaches(1, "done")["workspace_error"].is_null());
    assert_eq!(s.sh("git branch --list 'inspan*'; find .git -name '*.lock'"), "");
}
