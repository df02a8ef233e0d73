//! Writes that fail, repositories that go away, killed gits, and bugs in the planner.

use inspan_testkit::{AUTO, assert_has, eventually};

use crate::fixtures::database::database;
use crate::test_home;

#[test]
fn a_landing_that_fails_half_way_leaves_the_checkout_as_it_was() {
    let failures = [
        ("[ \"$PWD $1\" != \"$ROOT/repo z\" ] && cat", "true"),
        // The branch's reflog cannot be written.
        (
            "[ $PWD != $ROOT/repo ] || { rm -rf .git/logs/refs/heads/main; mkdir -p .git/logs/refs/heads/main/x/y; touch .git/logs/refs/heads/main/x/y/z; }; cat",
            "rm -rf .git/logs/refs/heads/main",
        ),
    ];
    for (failing, repair) in failures {
        let s = test_home();
        s.program("bin/smudge", failing);
        s.write("repo/.git/info/attributes", "z filter=test");
        s.sh("git config filter.test.smudge 'smudge %f'; git config filter.test.clean cat; git config filter.test.required true");
        s.sh("echo staged >mine; git add mine");
        let id = s.add_auto("echo new >a; rm b; mkdir b d; touch b/x d/x; echo z >z");
        let ask = s.ask(id, "stuck");
        assert_eq!(s.sh("cat a b; ls; git status --short"), "a\nb\na\nb\nmine\nA  mine", "{ask}");

        s.sh(repair);
        s.program("bin/smudge", "cat");
        s.answer(&ask, "retry");
        s.reaches(id, "done");
        assert_eq!(s.sh("cat a z; git status --short"), "new\nz\nA  mine");
    }
}

#[test]
fn a_task_goes_on_after_its_repository_is_cloned_again() {
    // With a commit that was never pushed, the task's starting point is lost as well.
    for unpushed in ["true", "git commit -q --allow-empty -m unpushed"] {
        let s = test_home();
        s.sh(&format!("git clone -q . ../origin; {unpushed}"));
        s.ask(
            s.add(
                "git rm b; echo work >c; git add c; git commit -m own",
                "--check 'git rev-parse HEAD'",
            ),
            "approval",
        );
        s.ask(s.add("echo $TURN >>d; git status", ""), "approval");
        s.sh("cd ../origin; echo newer >a; git commit -qam newer");
        s.sh("cd ..; rm -rf repo; git clone -q origin repo; cd repo; inspan approve 1; inspan reject 2 more");
        s.approve(1);
        s.approve(2);
        assert_eq!(s.sh("ls; cat a c d"), "a\nc\nd\nnewer\nwork\n1\n2");
        assert_eq!(s.messages_to(1).len(), 1);
    }
}

#[test]
fn a_repository_that_is_moved_during_a_check_is_asked_about_and_costs_no_repair() {
    let s = test_home();
    s.configure("sandbox = false");
    let id = s.add("touch c", "--auto-land --check 'gate check; git status'");
    s.at_gate("check");
    s.sh("mv ../repo ../moved; mkdir ../repo");
    s.open("check");
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "is gone");
    s.sh("cd ..; rm -r repo; mv moved repo");
    s.answer(&ask, "retry");
    s.reaches(id, "done");
    assert_eq!(s.messages_to(id).len(), 1);
}

#[test]
fn the_packed_refs_lock_of_a_killed_git_is_removed_and_any_other_stays() {
    let s = test_home();
    s.configure("sandbox = false");
    // git runs this hook while it holds the lock, to delete a ref of its own after the commit.
    let hook = "[ -e $ROOT/repo/.git/packed-refs.lock ] && rm $ROOT/armed 2>/dev/null && kill -9 $PPID; exit 0";
    s.program("repo/.git/hooks/reference-transaction", hook);
    s.write("armed", "");
    let ask = s.ask(s.add_auto("touch c"), "stuck");
    assert_has!(ask["question"], "killed");
    assert!(!s.path("repo/.git/packed-refs.lock").exists());

    s.sh("touch -t 200001010000 .git/packed-refs.lock; inspan retry 1");
    s.reaches(1, "done");
    assert!(s.path("repo/.git/packed-refs.lock").exists());
}

#[test]
fn a_worktree_that_is_removed_while_git_lists_them_fails_no_other_task() {
    let s = test_home();
    s.ask(s.add("touch c", ""), "approval");
    // git opens the pipe in the middle of its listing, and only then is the entry taken away.
    s.sh("mkdir .git/worktrees/inspan-other; cd .git/worktrees/inspan-other
          echo $ROOT/other/.git >gitdir; echo 'ref: refs/heads/other' >HEAD; mkfifo commondir");
    s.sh("inspan approve 1; exec 3>.git/worktrees/inspan-other/commondir
          mv .git/worktrees/inspan-other ../removed; echo ../.. >&3");
    s.reaches(1, "done");
}

#[test]
#[cfg(target_os = "linux")]
fn a_branch_that_is_deleted_while_git_lists_refs_fails_no_other_task() {
    let s = test_home();
    // git reports a ref that has just gone as it does one whose object is missing.
    let git = r#"case "$*" in *rev-list*--all)
            if mkdir "$ROOT/raced" 2>/dev/null; then
                gone="$ROOT/repo/.git/refs/heads/gone"
                printf '%040d\n' 1 >"$gone"
                REAL "$@" || touch "$ROOT/raced/failed"
                rm "$gone"
                exit 128
            fi
        esac
        exec REAL "$@""#;
    let real = s.path("bin/git").canonicalize().unwrap().display().to_string();
    s.sh("rm ../bin/git");
    s.program("bin/git", &git.replace("REAL", &real));
    s.reaches(s.add("touch c; git add c; git commit -qm c", &format!("--sandbox {AUTO}")), "done");
    assert!(s.path("raced/failed").exists());
}

#[test]
fn a_task_that_the_planner_fails_on_is_paused_and_the_others_go_on() {
    let s = test_home();
    let flow = "[[steps]]\nkind = 'approve'\n[[steps]]\nkind = 'work'\n[[steps]]\nkind = 'land'\n";
    s.write("home/flows/first.toml", format!("[[steps]]\nkind = 'work'\nname = 'plan'\n{flow}"));
    s.ask(s.add("touch c", &format!("--flow first {AUTO}")), "approval");
    s.sh("inspan daemon stop");
    // The ask is opened again, about a step that the flow does not have.
    let damage = "UPDATE tasks SET data = json_set(data, '$.asks', json('[]'), '$.progress.summaries', json('[[99, \"x\"]]'))";
    database(&s).execute_batch(damage).unwrap();

    s.reaches(s.add_auto("touch d"), "done");
    assert_eq!(s.has_reason(1, "inspan has a bug")["state"], "paused");
    s.sh("inspan cancel 1");
    eventually("the bug to be logged", || s.sh("inspan daemon log").contains("planner has failed"));
}

#[test]
fn a_task_whose_plan_never_settles_is_paused_and_the_others_go_on() {
    let s = test_home();
    s.add("touch c; gate work", &format!("--land none {AUTO}"));
    s.at_gate("work");
    s.sh("inspan daemon stop");
    // Its last step has nothing to do, and leads to itself.
    let damage = "UPDATE tasks SET data = json_set(data, '$.flow.steps[3].next', 3, '$.flow.steps[3].rounds', 4294967295)";
    database(&s).execute_batch(damage).unwrap();

    s.open("work");
    assert_eq!(s.has_reason(1, "never settles")["state"], "paused");
    s.reaches(s.add_auto("touch d"), "done");
}

#[test]
fn a_task_that_finds_no_free_ports_says_so() {
    let s = test_home();
    s.configure("first_port = 65520");
    s.ask(s.add("touch c", ""), "approval");
    assert_has!(s.ask(s.add("touch d", ""), "stuck")["question"], "block of ports", "in use");
}

#[test]
fn a_new_clone_adds_no_deletion_or_revert_to_the_work_and_loses_none_of_it() {
    let s = test_home();
    s.sh("mkdir p q; touch p/p q/q; git add .; git commit -qm more; git clone -q . ../origin");
    s.sh("git sparse-checkout set p");
    s.configure("setup = 'touch generated'");
    s.ask(s.add("touch p/x.ignored; git add -f p/x.ignored; git commit -m own", ""), "approval");
    s.sh("cd ../origin; echo newer >a; git commit -qam newer");
    s.sh("cd ..; rm -rf repo; git clone -q --depth 1 file://$ROOT/origin repo; cd repo; inspan approve 1");
    assert_has!(s.ask(1, "stuck")["detail"], "git fetch --unshallow");
    s.sh("git fetch -q --unshallow; inspan retry 1");
    assert_has!(s.ask(1, "stuck")["question"], "last commit: generated.");
    s.sh("rm \"$(inspan path 1)/generated\"; inspan retry 1");
    s.approve(1);
    assert_eq!(s.sh("git diff --name-only origin/main main"), "p/x.ignored");
}
