//! The real daemon, or a host, is killed at a named point, and the task still lands once.

use inspan_testkit::{TestHome, assert_has, eventually};

use crate::fixtures::homes::install_old_database;
use crate::test_home;

/// Changes, adds and deletes a file, while the base moves.
const WORK: &str =
    "echo new >a; touch c; rm -f b; git -C $ROOT/repo commit -q --only --allow-empty -m moved";
const USERS_CHANGES: &str = "touch staged untracked; git add staged; echo '#' >>.gitignore";

/// Also waits for the daemon to be dead.
fn wait_for_abort(s: &TestHome, point: &str) {
    s.at_point(point);
    eventually("the daemon to die", || s.inspan(&["daemon", "status"]).code == 1);
}

fn lands_once(point: &str) {
    let s = test_home();
    s.sh(USERS_CHANGES);
    let before = s.sh("git status --short");
    s.arm(point);
    if point.starts_with("migration") {
        install_old_database(&s);
    }
    let id = s.add(WORK, "--title it --auto-land --check true");
    s.reaches(id, "done");

    assert_eq!(s.sh("ls ../faults"), "", "the point was never reached");
    assert_eq!(s.landed().iter().filter(|subject| *subject == "it").count(), 1);
    assert_eq!(s.sh("git status --short"), before);
    assert_eq!(s.sh("cat a; git branch; git fsck --no-dangling; find .git ../home/workspaces -name '*.lock' -o -name 'inspan-*'"), "new\n* main");
    assert_eq!(s.count("list --all"), id as usize);
    // Only an agent that was killed with its host repeats its turn.
    assert!(s.messages_to(id).len() == 1 || point == "host-after-spawn", "{:?}", s.messages_to(id));
}

macro_rules! lands_once_after {
    ($($point:ident)+) => {$(
        #[test]
        fn $point() {
            lands_once(&stringify!($point).replace('_', "-"));
        }
    )+};
}

lands_once_after! {
    add_before_reply job_before_outcome
    worktree_before worktree_after_branch worktree_after_link worktree_after
    permit_before_spawn permit_before_record permit_after_record permit_after_answer
    host_after_permit host_after_spawn host_after_turn
    commit_before commit_after catch_up_after_reset
    land_before_lock land_after_lock land_before_write land_after_write land_before_ref land_after_ref land_after_repo
    cleanup_before_ref cleanup_after_save cleanup_after_unlink cleanup_after_remove
    migration_before_backup migration_after_backup migration_before_commit migration_after_commit
}

#[test]
fn a_half_made_worktree_never_breaks_the_users_git() {
    for point in ["worktree-after-branch", "worktree-after-link"] {
        let s = test_home();
        s.add("touch c", "--paused");
        s.arm(point);
        s.sh("inspan resume 1");
        s.at_point(point);
        s.sh("git branch; git worktree list; git status; git fsck");
        s.approve(1);
    }
}

/// A task whose landing was killed at `point`, with no daemon left.
fn killed_landing(point: &str) -> TestHome {
    let s = test_home();
    s.add("gate work; echo new >a; echo new >b", "--auto-land --no-check");
    s.arm(point);
    s.open("work");
    wait_for_abort(&s, point);
    s
}

#[test]
fn a_half_written_checkout_is_finished_and_cancel_is_too_late() {
    let s = killed_landing("land-before-write");
    s.sh(": >a; rm b");
    s.try_sh("inspan cancel 1").ends(5);
    s.reaches(1, "done");
    assert_eq!(s.sh("cat a b; git status --short"), "new\nnew");
}

#[test]
fn what_the_user_wrote_into_a_half_written_checkout_is_asked_about() {
    let s = killed_landing("land-after-write");
    s.sh("echo mine >b");
    let ask = s.ask(1, "stuck");
    assert_has!(ask["question"], "changes to b in");
    assert_eq!(s.sh("cat b; git checkout -q b"), "mine");
    s.answer(&ask, "retry");
    s.reaches(1, "done");
    assert_eq!(s.sh("cat a b; git status --short"), "new\nnew");
}

#[test]
fn a_landing_that_the_user_amended_meanwhile_is_asked_about_and_not_repeated() {
    let s = killed_landing("land-after-repo");
    s.sh("git commit -q --amend -m amended");
    s.answer(&s.ask(1, "stuck"), "done");
    s.reaches(1, "done");
    assert_eq!(s.landed(), ["amended"]);
}

#[test]
fn what_a_killed_merge_left_does_not_block_the_next() {
    let s = test_home();
    s.ask(s.add("echo $TURN >a", ""), "approval");
    let worktree =
        s.sh("echo theirs >a; echo new >c; git add .; git commit -qm moved; inspan path 1");
    s.arm("catch-up-after-reset");
    s.sh("inspan approve 1");
    wait_for_abort(&s, "catch-up-after-reset");
    s.sh(&format!("echo half >{worktree}/c"));
    s.approve(1);
    assert_eq!(s.sh("cat a c"), "2\nnew");
}
