//! Cleaning can be undone, and touches only what inspan made.

use inspan_testkit::{TestHome, assert_has, eventually};

use crate::test_home;

const STATE: &str = "cd \"$(inspan path 1)\"; git status --branch --porcelain=v2; git diff; git diff --cached; cat a b";
const FORGET: &str = "git reflog expire --expire=now --all; git gc -q --prune=now";

/// Cancels task 1 once it has done `work`.
fn abandon(s: &TestHome, work: &str) {
    s.add(&format!("{work}\ngate work"), "");
    s.at_gate("work");
    s.try_sh("inspan cancel 1; inspan wait 1").ends(4);
}

#[test]
fn whatever_the_agent_left_is_back_after_clean_gc_and_restore() {
    let cases = [
        "echo edit >a; echo new >untracked",
        "echo 1 >a; git commit -am one; echo staged >a; git add a; echo unstaged >>a; chmod +x b; ln -s a link",
        "echo 1 >a; git commit -am one; git checkout --detach; echo 2 >a; git commit -am two; echo 3 >b",
        "git switch -c side; echo 1 >a; git commit -am side; git switch -; echo 2 >a; git commit -am own; git merge side; git branch -D side",
    ];
    for work in cases {
        let s = test_home();
        abandon(&s, work);
        let before = s.sh(STATE);
        s.sh(&format!(
            "inspan clean; test -z \"$(ls ../home/workspaces)\"; {FORGET}; inspan restore 1"
        ));
        assert_eq!(s.sh(STATE), before, "{work}");
    }
}

#[test]
fn abandoned_commits_and_hidden_edits_are_saved_too() {
    let s = test_home();
    abandon(
        &s,
        "git checkout --detach; git commit --allow-empty -m lost; git rev-parse HEAD >$ROOT/lost; git checkout -
         git update-index --assume-unchanged a; git update-index --skip-worktree b; echo x >a; echo y >b",
    );
    s.sh(&format!("inspan clean; inspan restore 1; inspan clean; {FORGET}; inspan restore 1"));
    assert_eq!(
        s.sh("git log -1 --format=%s $(cat ../lost); cd \"$(inspan path 1)\"; cat a b"),
        "lost\nx\ny"
    );
}

#[test]
fn retrying_a_cleaned_task_goes_on_from_its_saved_work() {
    let s = test_home();
    abandon(&s, "echo $TURN >>c");
    s.open("work");
    assert_has!(s.sh("inspan clean 1; inspan diff 1; inspan retry 1"), "+++ b/c");
    s.approve(1);
    assert_eq!(s.read("repo/c"), "1\n2\n");
}

#[test]
fn only_what_inspan_made_is_removed_and_a_dry_run_lists_exactly_that() {
    let s = test_home();
    s.sh("git branch inspan/1-mine; git worktree add -q ../away -b away; mv ../away ../unplugged; git worktree add -q ../near -b near");
    let everything =
        "git for-each-ref refs/heads; git worktree list; ls ../near ../home/workspaces";
    s.sh("mkdir ../home/workspaces");
    let users = s.sh(everything);
    abandon(&s, "# mine\ntouch c x.ignored");
    let before = s.sh(everything);

    let planned = s.json("clean --dry-run");
    assert_eq!((s.sh(everything), &planned[0]["ignored"][0]), (before, &"x.ignored".into()));
    assert_has!(s.sh("inspan clean --dry-run"), "would remove", "for 30 days: x.ignored");
    let mut done = s.json("clean");
    done[0]["saved"] = planned[0]["saved"].clone();
    assert_eq!(done, planned);
    s.sh("inspan doctor");
    assert_eq!(s.sh(everything), users);
}

#[test]
fn work_inside_another_repository_stops_the_removal() {
    for work in [
        "git -C lib commit --allow-empty -m inner",
        "echo edit >lib/a",
        "git init nested; touch nested/x",
    ] {
        let s = crate::submodules::with_submodule();
        abandon(&s, work);
        assert_has!(s.try_sh("inspan clean").ends(1).out, "not removed", "a repository of its own");
        s.sh("test -f \"$(inspan path 1)/lib/a\"");
    }
}

#[test]
fn nothing_is_removed_if_saving_fails() {
    let s = test_home();
    abandon(&s, "touch c");
    s.program("repo/.git/hooks/reference-transaction", "! grep -q inspan/saved");
    assert_has!(s.try_sh("inspan clean").ends(1).out, "removed nothing");
    s.sh("test -f \"$(inspan path 1)/c\"; rm .git/hooks/reference-transaction; inspan clean");
}

#[test]
fn clean_does_not_claim_to_keep_the_files_of_a_directory_that_it_drops() {
    let s = test_home();
    abandon(&s, "mkdir .venv; echo '*' >.venv/.gitignore; touch .venv/pyvenv.cfg");
    let said = s.sh("inspan clean 1");
    assert_has!(said, "dropped these", ".venv");
    assert!(!said.contains("kept these"), "{said}");
}

#[test]
fn a_landed_task_whose_cleaning_failed_is_cleaned_later() {
    let s = test_home();
    s.program("repo/.git/hooks/reference-transaction", "! grep -q inspan/saved");
    let task = s.reaches(s.add_auto("touch c"), "done");
    assert_has!(task["workspace_error"], "removed nothing");
    s.sh("rm .git/hooks/reference-transaction; inspan daemon restart");
    eventually("the workspace to go", || s.sh("ls ../home/workspaces").is_empty());
}

#[test]
fn logs_go_once_they_are_past_their_retention() {
    let s = test_home();
    s.reaches(s.add_auto("echo $((6 * 7)) >c; cat c"), "done");
    assert_has!(s.sh("inspan log 1"), "\n42\n");
    s.configure("log_retention = '0s'");
    s.sh("inspan daemon restart");
    eventually("the logs to go", || s.sh("ls ../home/tasks").is_empty());
    assert_has!(s.sh("inspan log 1"), "log_retention", "landed");
}

#[test]
fn a_file_that_cannot_be_removed_is_logged_and_holds_up_no_other_cleaning() {
    let s = test_home().for_ordinary_user();
    s.configure("sandbox = false\nlog_retention = '0s'");
    s.hand_over();
    s.sh("cd ../home; mkdir -p uploads/stuck tasks/unowned
          touch -t 200001010000 uploads/stuck tasks/unowned; chmod 500 uploads; inspan daemon start");
    eventually("the unowned files to go", || !s.path("home/tasks/unowned").exists());
    assert_has!(s.sh("inspan daemon log"), "uploads/stuck");
    s.sh("chmod 700 ../home/uploads");
}

#[test]
fn old_history_is_removed_but_no_work_that_exists_nowhere_else() {
    let s = test_home();
    abandon(&s, "echo cancelled >c");
    s.sh("inspan clean 1");
    for land in ["squash", "merge", "rebase"] {
        let flags = format!("--auto-land --check true --sandbox --land {land}");
        s.reaches(s.add(&format!("touch {land}"), &flags), "done");
    }
    let dropped_commit = "touch d; git add d; git commit -qm d; git reset -q --hard HEAD~; touch e";
    s.reaches(s.add_auto(dropped_commit), "done");
    s.reaches(s.add_auto("touch undone"), "done");
    s.sh("inspan clean; git reset -q --hard HEAD~");
    s.ask(s.add("touch open", ""), "approval");
    let saved = |id| s.show(id)["repos"][0]["saved_ref"].as_str().unwrap().to_owned();
    let landed = saved(6).replace("saved", "landed");
    let mut kept = [saved(1), saved(5), saved(6), format!("{landed}-from"), format!("{landed}-to")];
    kept.sort();

    s.configure("log_retention = '0s'\nhistory_retention = '0s'");
    s.sh("inspan daemon restart");
    eventually("the spans to go", || s.try_sh("inspan trace 6").err.contains("history_retention"));
    assert_eq!(s.sh("git for-each-ref --format='%(refname)' refs/inspan"), kept.join("\n"));
    assert_has!(s.try_sh("inspan log 2").err, "history_retention");
    assert_has!(s.sh("inspan log 7; inspan trace 7"), "added", "touch open");

    s.sh(FORGET);
    assert_has!(s.sh("inspan diff 2"), "squash");
    assert_has!(s.try_sh("inspan restore 2").ends(1).err, "its work has landed: git show");
    assert!(s.show(2)["repos"][0]["saved_ref"].is_null());
    assert_eq!(s.json("clean 2"), serde_json::json!([]));
    assert_eq!(s.sh("cat \"$(inspan restore 1)/c\""), "cancelled");
    s.reaches(s.sh("inspan revert 2 --auto-land --check true").parse().unwrap(), "done");
    assert_eq!(s.sh("inspan db check >/dev/null; ls"), "a\nb\ne\nmerge\nrebase");
}

#[test]
fn doctor_and_clean_say_what_takes_the_space() {
    let s = test_home();
    s.ask(s.add("head -c 9000000 /dev/urandom >large.ignored; touch c", ""), "approval");
    let doctor: serde_json::Value =
        serde_json::from_str(&s.try_sh("inspan doctor --json").out).unwrap();
    assert_eq!(doctor["space"][0]["name"], "workspaces");
    assert!(doctor["space"][0]["bytes"].as_u64().unwrap() > 9_000_000);
    assert_has!(s.try_sh("inspan clean").ends(0).err, "MiB  workspaces: `inspan clean`");
}

#[test]
fn doctor_finds_what_no_task_owns_and_adopts_it() {
    let s = test_home();
    s.ask(s.add("touch c", ""), "approval");
    assert_eq!(s.json("doctor")["strays"], serde_json::json!([]));
    s.sh("touch \"$(inspan path 1)/loose\"; inspan daemon stop; rm ../home/inspan.db*
          git switch -qc inspan/9-old; touch d; git add d; git commit -qm old; git switch -q main");
    assert_has!(
        s.sh("inspan doctor"),
        "inspan/1-touch-c and the worktree",
        "inspan/9-old",
        "--adopt"
    );

    s.sh("inspan doctor --adopt");
    assert_eq!(s.json("doctor")["strays"], serde_json::json!([]));
    s.sh("inspan resume --all");
    s.approve(2);
    s.approve(3);
    assert_eq!(s.sh("ls"), "a\nb\nc\nd\nloose");
}

#[test]
fn a_branch_or_worktree_that_the_user_has_made_their_own_is_left_alone() {
    let s = test_home();
    abandon(&s, "# mine\ntouch c");
    s.sh("inspan path 1 >../was; git worktree move \"$(cat ../was)\" ../moved");
    assert_has!(s.try_sh("inspan clean").ends(1).out, "has been moved");
    s.sh("git -C ../moved status; git worktree move ../moved \"$(cat ../was)\"; inspan clean");

    s.sh("git commit -q --allow-empty -m users; git branch inspan/1-mine");
    assert_has!(s.try_sh("inspan restore 1").ends(1).err, "no longer the task's");
    s.sh("inspan clean; git rev-parse --verify inspan/1-mine");
}

#[test]
fn ignored_files_and_repositories_come_back_unless_they_can_be_made_again() {
    let s = test_home();
    s.sh("printf 'lib/\\nvendor/\\nnode_modules/\\n' >>.gitignore; git commit -qam ignore");
    let work =
        "mkdir -p src/lib node_modules/x; echo mine >src/lib/__init__.py; touch node_modules/x/y c
        git init -q node_modules/r; git init -q vendor/tool; git -C vendor/tool commit -q --allow-empty -m inner";
    s.reaches(s.add_auto(work), "done");
    s.sh(&format!("test -z \"$(ls ../home/workspaces)\"; {FORGET}; inspan restore 1"));
    let look = "cd \"$(inspan path 1)\"; cat src/lib/__init__.py; git -C vendor/tool log --format=%s; ls node_modules";
    assert_eq!(s.sh(look), "mine\ninner\nr");

    s.sh("inspan clean 1; touch -t 200001010000 ../home/ignored/*; inspan daemon restart");
    eventually("the old files to go", || s.sh("ls ../home/ignored").is_empty());
}

#[test]
fn an_installed_directory_that_ignores_itself_is_not_kept() {
    let s = test_home();
    abandon(
        &s,
        "mkdir -p node_modules/a; echo '*' >node_modules/.gitignore; touch node_modules/a/b c",
    );
    assert_eq!(s.json("clean")[0]["dropped"], serde_json::json!(["node_modules"]));
    assert_eq!(s.sh("ls \"$(inspan restore 1)\""), "a\nb\nc");
}

#[test]
fn ignored_files_over_the_limit_are_kept_for_a_shorter_time_and_a_repository_over_it_stops_the_removal()
 {
    let s = test_home();
    abandon(&s, "echo small >small.ignored; git init -q repo.ignored");
    let worktree = std::path::PathBuf::from(s.sh("inspan path 1"));
    let large = std::fs::File::create(worktree.join("repo.ignored/large")).unwrap();
    large.set_len(300 << 20).unwrap();
    assert_has!(s.try_sh("inspan clean").ends(1).out, "too large to keep");

    std::fs::rename(worktree.join("repo.ignored/large"), worktree.join("large.ignored")).unwrap();
    assert_eq!(s.json("clean")[0]["large"], serde_json::json!(["large.ignored"]));
    let restore = "cd \"$(inspan restore 1)\"; ls -d *.ignored";
    assert_eq!(s.sh(restore), "large.ignored\nrepo.ignored\nsmall.ignored");

    s.sh("inspan clean 1; touch -d '4 days ago' ../home/ignored/*; inspan daemon restart");
    eventually("the large file to go", || !s.sh("ls ../home/ignored").contains("large"));
    assert_eq!(s.sh(restore), "repo.ignored\nsmall.ignored");
}
