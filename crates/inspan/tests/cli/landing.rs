//! How work joins a base that may have moved.

use inspan_testkit::assert_has;

use crate::test_home;

const TWO_COMMITS: &str =
    "# Title\ntouch c; git add c; git commit -qm one; touch d; git add d; git commit -qm two";

#[test]
fn each_way_of_landing_gives_its_history_and_the_tree_that_was_checked() {
    let cases: [(&str, &[&str], &str); 3] = [
        ("squash", &["Title", "moved"], "0"),
        ("merge", &["Title", "moved"], "1"),
        ("rebase", &["two", "one", "moved"], "0"),
    ];
    for (how, history, merges) in cases {
        let s = test_home();
        let id = s.add(
            TWO_COMMITS,
            &format!("--land {how} --check 'git rev-parse HEAD: >$ROOT/checked'"),
        );
        s.ask(id, "approval");
        s.sh("echo moved >a; git commit -qam moved");
        s.approve(id);
        assert_eq!(s.landed(), history, "{how}");
        assert_eq!(s.sh("git rev-list --count --merges --first-parent main"), merges, "{how}");
        assert_eq!(s.sh("git rev-parse main:"), s.read("checked").trim(), "{how}");
        assert_eq!(s.sh("git status --short; cat a; ls c d"), "moved\nc\nd", "{how}");
    }
}

#[test]
fn landing_none_keeps_the_branch_and_the_workspace() {
    let s = test_home();
    let task = s.approve(s.add("touch c", "--land none --branch keep/me"));
    assert_eq!(s.landed(), [""; 0]);
    assert!(task["workspace"].is_string());
    assert_eq!(s.sh("inspan clean >/dev/null; git ls-tree --name-only keep/me c"), "c");
}

#[test]
fn work_that_fails_with_the_new_base_does_not_land() {
    let s = test_home();
    s.configure("check_rounds = 0");
    let id = s.add("touch c", "--check '! test -f c -a -f d'");
    s.ask(id, "approval");
    s.sh("touch d; git add d; git commit -qm moved; inspan approve 1");
    s.ask(id, "exhausted");
    assert_eq!(s.landed(), ["moved"]);
}

#[test]
fn a_conflict_goes_to_the_agent_and_markers_are_never_committed() {
    let s = test_home();
    let work = "case $TURN in 1) echo mine >a; echo 'a merge=union' >.gitattributes;; 3) echo both >a;; esac";
    let id = s.add(work, "");
    s.ask(id, "approval");
    s.sh("echo theirs >a; git commit -qam moved; inspan approve 1");
    s.ask(id, "approval");
    assert_has!(s.messages_to(id)[1], "conflict in: a");
    assert_has!(s.messages_to(id)[2], "markers remain in a");
    s.approve(id);
    assert_eq!((s.read("repo/a").as_str(), s.landed().len()), ("both\n", 2));
}

#[test]
fn a_commit_that_the_user_dropped_does_not_come_back() {
    for how in ["squash", "merge", "rebase"] {
        let s = test_home();
        s.sh("touch secret; git add secret; git commit -qm oops");
        let id = s.add("touch c", &format!("--land {how}"));
        s.ask(id, "approval");
        s.sh("git reset -q --hard HEAD^");
        s.approve(id);
        assert_eq!(s.sh("git log --format=%s main; ls"), "touch c\nstart\na\nb\nc", "{how}");
    }
}

#[test]
fn the_landed_commit_goes_through_commit_msg_and_is_signed() {
    let s = test_home();
    s.program("repo/.git/hooks/commit-msg", "echo 'Hooked: yes' >>\"$1\"");
    let signer = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; echo -----BEGIN PGP SIGNATURE-----; echo -----END PGP SIGNATURE-----";
    s.program("bin/gpg", signer);
    s.sh("git config commit.gpgSign true");
    s.reaches(s.add_auto("touch c"), "done");
    assert_has!(
        s.sh("git cat-file commit main"),
        "gpgsig -----BEGIN PGP",
        "Inspan-Task: 1\nHooked: yes"
    );
}

#[test]
fn the_agents_own_subject_is_used_if_commit_msg_refuses_the_title() {
    let s = test_home();
    s.program(
        "repo/.git/hooks/commit-msg",
        "grep -q '^feat:' \"$1\" || { echo 'start with feat:'; exit 1; }",
    );
    let id = s.add_auto("touch c; test $TURN = 1 || git commit -qm 'feat: c'");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "start with feat:");
    assert_eq!(s.landed(), ["feat: c"]);
}

#[test]
fn a_task_cancelled_while_it_waits_to_land_stays_cancelled_through_a_kill() {
    let s = test_home();
    let first = s.add("touch c", "--check 'test ! -f moved || gate check'");
    let second = s.add("touch d", "");
    s.try_sh("inspan wait 1 2").ends(3);
    s.sh("touch moved; git add moved; git commit -qm moved; inspan approve 1 2");
    s.at_gate("check");
    assert_has!(s.show(second)["reason"], "its turn to land");
    s.sh("inspan cancel 2");
    s.kill_daemon();
    s.open("check");
    s.reaches(first, "done");
    s.reaches(second, "cancelled");
    assert_eq!(s.landed(), ["touch c", "moved"]);
}

#[test]
fn revert_undoes_a_landing_through_the_same_check_and_an_approval() {
    let s = test_home();
    s.reaches(s.add("echo new >a; touch c", "--auto-land --check 'echo >>$ROOT/checks'"), "done");
    s.sh("echo later >b; git commit -qam later");
    assert_eq!(s.sh("inspan revert 1"), "2");
    s.approve(2);
    assert_eq!(s.sh("cat a b; ls"), "a\nlater\na\nb");
    assert_has!(s.landed()[0], "Revert \"echo new");
    assert_eq!((s.read("checks").len(), s.messages_to(2).len()), (2, 0));
    s.add("true", "--paused");
    s.try_sh("inspan revert 3").ends(5);
}

#[test]
fn a_revert_that_conflicts_goes_to_an_agent_with_a_brief() {
    let s = test_home();
    s.reaches(s.add_auto("echo new >a"), "done");
    s.configure("[agents.fixer]\nkind = 'command'\ncommand = ['sh', '-c', 'cat >>$ROOT/told; echo fixed >a']");
    s.sh("echo later >a; git commit -qam later; inspan revert 1 --agent fixer");
    s.approve(2);
    assert_has!(s.read("told"), "Undo what task 1 landed", "markers remain in a");
    assert_eq!(s.read("repo/a"), "fixed\n");
}

#[test]
fn a_conflict_that_has_no_markers_must_be_decided() {
    for theirs in ["printf 'theirs\\0' >a", "rm a"] {
        let s = test_home();
        let id = s.add("case $TURN in 1) echo mine >a;; 3) echo decided >a;; esac", "");
        s.ask(id, "approval");
        s.sh(&format!("{theirs}; git commit -qam moved; inspan approve 1"));
        s.approve(id);
        assert_has!(s.messages_to(id)[1], "no markers: a", "MERGE_HEAD");
        assert_eq!((s.messages_to(id).len(), s.read("repo/a")), (3, "decided\n".into()));
    }
}
