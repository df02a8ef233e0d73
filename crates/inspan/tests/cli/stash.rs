//! Each task has a stash of its own, in the sandbox or outside it.

use inspan_testkit::{AUTO, TestHome, assert_has};

use crate::test_home;

fn with_users_stash() -> TestHome {
    let s = test_home();
    s.sh("echo users >a; git stash -q");
    s
}

#[test]
fn agents_that_stash_and_pop_get_their_own_work_back() {
    let s = with_users_stash();
    let work = |name: &str| {
        format!(
            "touch {name}; git stash -u; gate {name}; git -C . stash pop; ! bash -lc 'git stash pop'"
        )
    };
    s.add_auto(&work("c"));
    s.at_gate("c");
    s.add_auto(&work("d"));
    s.at_gate("d");
    for (id, name) in [(1, "c"), (2, "d")] {
        s.open(name);
        s.reaches(id, "done");
        assert_eq!(s.sh("git diff --name-only main^ main"), name);
    }
    assert_eq!(s.sh("git stash list | wc -l; git stash pop -q; cat a"), "1\nusers");
}

#[test]
fn entries_can_be_listed_read_and_dropped_as_usual() {
    let s = with_users_stash();
    let work = "set -e; for n in 1 2 3; do echo $n >b; git stash push -m number$n; done
        git stash drop stash@{1}; git stash list --format=%gs >c; git show stash@{1}:b >d; git stash clear";
    s.reaches(s.add(work, &format!("--title it {AUTO}")), "done");
    assert_eq!(s.sh("cat c d"), "On inspan/1-it: number3\nOn inspan/1-it: number1\n1");
    assert_eq!(s.sh("git stash list | wc -l"), "1");
}

#[test]
fn work_that_is_left_in_a_stash_goes_back_to_the_agent() {
    for (git, flags) in [("git", ""), ("$ROOT/bin/git", ""), ("git", "--sandbox")] {
        let s = with_users_stash();
        let work = format!(
            "if [ $TURN = 1 ]; then echo work >b; {git} stash; touch c; else git stash pop; fi"
        );
        s.reaches(s.add(&work, &format!("{flags} {AUTO}")), "done");
        assert_has!(s.messages_to(1)[1], "left in the stash");
        assert_eq!(s.sh("cat a b; git stash list | wc -l"), "a\nwork\n1", "{git} {flags}");
    }
}

#[test]
fn a_stash_survives_cleaning_and_a_person_can_land_without_it() {
    let s = test_home();
    s.configure("check_rounds = 0");
    s.ask(s.add_auto("echo work >b; git stash; touch c"), "exhausted");
    let stashed = s.sh("cut -d' ' -f1 .git/worktrees/*/inspan-stash");
    s.sh("inspan recheck 1");
    s.reaches(1, "done");
    s.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_eq!(s.sh(&format!("cat b; git show {stashed}:b")), "b\nwork");
}
