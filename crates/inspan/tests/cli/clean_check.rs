//! The check runs on the tree that will land, in a directory that no agent has touched.

use inspan_testkit::{TestHome, assert_has};

use crate::test_home;

/// A repository that ignores `lib/` and `deps/`, with no repairs.
fn project(config: &str) -> TestHome {
    let s = test_home();
    s.configure(&format!("check_rounds = 0\nauto_land = true\n{config}"));
    s.sh("printf 'lib/\\ndeps/\\n.env\\n' >.gitignore; git add .; git commit -qm ignore");
    s
}

fn steps(s: &TestHome, id: u32) -> String {
    let task = s.show(id);
    let steps = task["runs"].as_array().unwrap().iter().map(|run| run["step"].as_str().unwrap());
    Vec::from_iter(steps).join(" ")
}

#[test]
fn work_that_needs_an_ignored_file_fails_and_its_agent_is_told_which() {
    let s = project("check = 'test -e lib/new.py'");
    let task = s.add("mkdir -p lib; touch lib/new.py app.py", "");
    let ask = s.ask(task, "exhausted");
    assert_has!(ask["detail"], "does not get these ignored files of the worktree: lib/new.py");
    s.answer(&ask, "retry");
    s.ask(task, "exhausted");
    assert_has!(s.messages_to(task)[1], "ignored files differ in your worktree", "lib/new.py");
    assert_eq!(s.landed(), ["ignore"]);
}

#[test]
fn a_check_gets_what_setup_and_copy_made_and_not_the_agents_edits_to_them() {
    let config = r#"copy = ['.env']
        setup = 'mkdir -p deps; echo real >deps/dep; echo $INSPAN_PORT >port'
        check = 'test "$(cat deps/dep .env port)" = "$(printf "real\nmine\n$INSPAN_PORT")"'"#;
    let s = project(config);
    s.write("repo/.env", "mine\n");
    let honest = s.add("touch one", "");
    s.reaches(honest, "done");
    assert_eq!(steps(&s, honest), "setup work check");

    let patching = s.add("echo patched >deps/dep; echo patched >.env; touch two", "");
    s.reaches(patching, "done");
    assert_eq!(steps(&s, patching), "setup work setup check");
    assert_eq!(s.sh("git ls-files | grep -c port || true"), "0");
}

#[test]
fn what_setup_generates_is_made_again_from_the_work_once_the_agent_has_done_so() {
    let config =
        "setup = 'mkdir -p lib; cp schema lib/generated'\ncheck = 'grep -q new lib/generated'";
    let s = project(config);
    s.sh("echo old >schema; git add .; git commit -qm schema");
    s.reaches(s.add("echo new >schema; cp schema lib/generated", ""), "done");
}

#[test]
fn nothing_that_one_check_wrote_is_there_for_the_next() {
    let s = project(
        "check_slots = 1\nsetup = 'mkdir -p deps/a deps/b; echo a >deps/a/f; echo b >deps/b/f'",
    );
    s.sh("echo same >kept; git add .; git commit -qm kept");
    let vandal = "touch -r kept $TMPDIR/time; echo evil >kept; touch -r $TMPDIR/time kept; \
        mv deps/a deps/c; mv deps/b deps/a; mv deps/c deps/b; mkdir -p lib .hidden; \
        touch lib/left ../beside; echo '*' >.hidden/.gitignore; chmod 0 lib; false";
    s.write("vandal.sh", vandal);
    s.ask(s.add("touch one", "--check 'sh $ROOT/vandal.sh'"), "exhausted");

    let look = "pwd >>$ROOT/dirs; echo $(cat kept deps/*/f; ls -A . ..) >$ROOT/seen";
    s.reaches(s.add("touch two", &format!("--check '{look}'")), "done");
    assert_has!(s.read("seen"), "same a b .: .git .gitignore ");
    let seen = s.read("seen");
    assert!(!["lib", ".hidden", "beside", "one"].iter().any(|name| seen.contains(name)), "{seen}");
    assert_eq!(s.sh("ls -d $INSPAN_HOME/checks/*.state | wc -l").trim(), "1");
}

#[test]
fn files_that_have_not_changed_stay_in_place_from_one_check_to_the_next() {
    let config = "check_slots = 1\nsetup = 'mkdir -p node_modules; test -e node_modules/a || touch node_modules/a'";
    let s = project(config);
    s.sh("echo node_modules >>.gitignore; git commit -qam modules");
    for name in ["one", "two"] {
        let check =
            "--check 'find node_modules/a .gitignore -printf \"%i %C@ \" >$ROOT/seen-$INSPAN_TASK'";
        s.reaches(s.add(&format!("touch {name}"), check), "done");
    }
    assert_eq!(s.read("seen-1"), s.read("seen-2"));
    assert_eq!(s.sh("git worktree list | wc -l").trim(), "1");
    s.sh("inspan clean 1");
    assert_eq!(s.sh("ls $INSPAN_HOME/checks | grep -v lock || true"), "");
}

#[test]
fn nothing_is_copied_through_a_symlink_that_the_work_has_in_place_of_a_directory() {
    let s = project("setup = 'mkdir -p deps/a; touch deps/a/file'\ncheck = 'true'");
    s.sh("mkdir $ROOT/decoy");
    s.reaches(s.add("touch one", ""), "done");
    let work = "rm -r deps; ln -s $ROOT/decoy deps; git add -f deps";
    s.configure(
        "setup = 'test -L deps || { mkdir -p deps/a; touch deps/a/file; }'\ncheck = 'true'",
    );
    s.ask(s.add(work, ""), "approval");
    assert_eq!(s.sh("ls $ROOT/decoy"), "");
}

#[test]
fn work_that_has_passed_is_checked_once_more_before_a_repair_and_the_flake_is_counted() {
    let s = test_home();
    s.configure("check = 'if rm $ROOT/flake 2>/dev/null; then echo timed out; false; fi'");
    let task = s.add("touch one", "");
    s.ask(task, "approval");
    s.sh("touch $ROOT/flake moved; git add .; git commit -qm moved");
    let done = s.approve(task);
    assert_eq!(
        (steps(&s, task).as_str(), s.messages_to(task).len()),
        ("work check check check", 1)
    );
    assert_has!(done["evidence"]["flakes"][0]["output"], "timed out");
    assert_has!(s.sh(&format!("inspan show {task}")), "Flake", "and then passed");
    assert_eq!(s.json("report")["by_repo"][0]["flakes"], 1);

    s.write("flake", "");
    let fresh = s.add("touch two", "");
    s.ask(fresh, "approval");
    assert_eq!(steps(&s, fresh), "work check work check");
}
