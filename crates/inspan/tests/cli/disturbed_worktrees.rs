//! An agent or the user switches, deletes or otherwise disturbs a task's worktree or branch.

use inspan_testkit::assert_has;

use crate::test_home;

#[test]
fn an_agent_that_switches_branch_has_its_own_work_landed_and_nobody_elses() {
    let s = test_home();
    s.sh(
        "git switch -qc feature; touch users; git add .; git commit -qm users; git switch -q main",
    );
    s.reaches(
        s.add_auto("git switch -c mine; touch c; git add c; git commit -m c; touch d"),
        "done",
    );
    s.reaches(s.add_auto("git checkout --detach; touch e"), "done");
    let id =
        s.add_auto("if [ $TURN = 1 ]; then git switch feature; else git switch -; fi; touch f");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "left its branch");
    assert_eq!(s.sh("ls; git log -1 --format=%s feature"), "a\nb\nc\nd\ne\nf\nusers");
    assert!(!s.path("repo/users").exists());
}

#[test]
fn a_half_done_merge_or_rebase_never_lands() {
    for operation in ["merge", "rebase"] {
        let s = test_home();
        s.configure("check_rounds = 1");
        s.sh("git switch -qc other; echo other >a; git commit -qam other; git switch -q main");
        let id = s.add_auto(&format!("test $TURN = 2 || {{ echo mine >a; git commit -qam mine; git {operation} other; }}; true"));
        s.ask(id, "exhausted");
        assert_eq!((s.messages_to(id).len(), s.landed().len()), (2, 0));
    }
}

#[test]
fn a_deleted_worktree_is_made_again_and_its_deletion_does_not_land() {
    for deletion in ["rm -rf $PWD", "git worktree remove --force $PWD", "rm -rf .git a b"] {
        let s = test_home();
        let id = s.add_auto(&format!("if [ $TURN = 1 ]; then touch c; git add c; git commit -m c; {deletion}; else touch d; fi"));
        s.reaches(id, "done");
        assert_has!(s.messages_to(id)[1], "deleted");
        assert_eq!(s.sh("ls"), "a\nb\nc\nd", "{deletion}");
    }
}

#[test]
fn a_task_branch_that_the_user_has_checked_out_is_not_moved() {
    let s = test_home();
    s.ask(s.add("# it\necho $TURN >c", ""), "approval");
    let head = s.sh(
        "git worktree remove \"$(inspan path 1)\"; git switch -q inspan/1-it; git rev-parse HEAD",
    );
    s.sh("inspan reject 1 more");
    let ask = s.ask(1, "stuck");
    assert_has!(ask["question"], "checked out elsewhere");
    assert_eq!(s.sh("git status --short; git rev-parse HEAD; git switch -q main"), head);
    s.answer(&ask, "retry");
    s.approve(1);
}

#[test]
fn an_agent_that_commits_on_the_base_is_reported() {
    let s = test_home();
    s.sh("git switch -qc other");
    let id = s.add("git switch main; touch c; git add c; git commit -m sneaked", "--base main");
    assert_has!(s.ask(id, "stuck")["question"], "checked out main and committed");
}
