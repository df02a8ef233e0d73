//! Landing keeps every change in the user's own checkout.

use inspan_testkit::assert_has;

use crate::test_home;

const STATE: &str = "git status --short --ignored; git diff; git diff --cached";

#[test]
fn staged_unstaged_and_untracked_changes_survive_a_landing() {
    let s = test_home();
    s.sh("echo staged >a; git add a; echo unstaged >>a; rm b; echo mine >new");
    let before = s.sh(STATE);
    s.reaches(s.add_auto("mkdir d; echo c >d/c"), "done");
    assert_eq!((s.sh(STATE), s.read("repo/d/c")), (before, "c\n".into()));
}

#[test]
fn any_overlap_is_asked_about_by_name_and_nothing_is_overwritten() {
    let cases = [
        ("echo mine >a", "echo x >a", "a", "git checkout a"),
        ("echo mine >a; git add a", "echo x >a", "a", "git reset --hard"),
        ("rm a", "echo x >a", "a", "git checkout a"),
        ("echo mine >a", "rm a", "a", "git checkout a"),
        ("echo mine >c", "echo x >c", "c", "rm c"),
        (
            "echo mine >c.ignored",
            "echo x >c.ignored; git add -f c.ignored",
            "c.ignored",
            "rm c.ignored",
        ),
        ("echo mine >d", "mkdir d; touch d/c", "d", "rm d"),
        ("mkdir d; echo mine >d/c.ignored", "touch d", "d/c.ignored", "rm -r d"),
    ];
    for (mine, work, name, clear) in cases {
        let s = test_home();
        s.sh(&format!("git config merge.autoStash true; {mine}"));
        let before = s.sh(STATE);
        let id = s.add_auto(work);
        let ask = s.ask(id, "stuck");
        assert_has!(ask["question"], format!("changes to {name} in"));
        assert_eq!((s.sh(STATE), s.landed().len()), (before, 0), "{mine}");

        s.sh(clear);
        s.answer(&ask, "retry");
        s.reaches(id, "done");
        assert_eq!(s.sh("git status --short"), "", "{mine}");
    }
}

#[test]
fn an_edit_hidden_from_git_status_is_not_overwritten() {
    for flag in ["--assume-unchanged", "--skip-worktree"] {
        let s = test_home();
        s.sh(&format!("git update-index {flag} a; echo mine >a"));
        s.ask(s.add_auto("echo x >a"), "stuck");
        assert_eq!((s.read("repo/a").as_str(), s.landed().len()), ("mine\n", 0), "{flag}");
    }
}

#[test]
fn a_file_can_become_a_directory_and_back() {
    let s = test_home();
    s.reaches(s.add_auto("rm a; mkdir a; touch a/x"), "done");
    s.reaches(s.add_auto("rm -r a; echo back >a"), "done");
    assert_eq!(s.sh("cat a; git status --short"), "back");
}

#[test]
fn a_checkout_on_another_branch_is_untouched_and_one_on_the_base_follows() {
    let s = test_home();
    s.sh("git switch -qc other; echo mine >a; git worktree add -q ../second main");
    s.reaches(s.add("echo x >a", "--base main --auto-land --no-check"), "done");
    assert_eq!(
        s.sh("git branch --show-current; cat a ../second/a; git -C ../second status --short"),
        "other\nmine\nx"
    );
}

#[test]
fn the_task_waits_while_any_worktree_rebases_or_bisects_the_base() {
    let cases = [
        (
            "rebase",
            "GIT_SEQUENCE_EDITOR='echo break >>' git rebase -qi HEAD^",
            "git rebase --abort",
        ),
        ("bisect", "git bisect start HEAD HEAD~2", "git bisect reset"),
    ];
    for (operation, start, end) in cases {
        let s = test_home();
        s.sh("for n in 1 2; do git commit -q --allow-empty -m $n; done; git switch -qc other");
        s.sh(&format!("git worktree add -q ../second main; cd ../second; {start}"));
        let id = s.add("touch c", "--base main --auto-land --no-check");
        assert_eq!(s.has_reason(id, operation)["state"], "waiting");
        assert_eq!(s.landed().len(), 2);
        s.sh(&format!("cd ../second; {end}"));
        s.reaches(id, "done");
        assert_eq!(s.sh("cd ../second; git status --short; ls c"), "c");
    }
}

#[test]
fn a_rebase_of_another_branch_holds_nothing_up() {
    let s = test_home();
    s.sh("git switch -qc other; git commit -q --allow-empty -m 1; GIT_SEQUENCE_EDITOR='echo break >>' git rebase -qi HEAD^");
    s.reaches(s.add("touch c", "--base main --auto-land --no-check"), "done");
    assert_eq!(s.sh("git rebase --continue; ls"), "a\nb");
}

#[test]
fn another_programs_git_lock_opens_an_ask_and_is_never_removed() {
    for lock in [".git/index.lock", ".git/HEAD.lock", ".git/refs/heads/main.lock"] {
        let s = test_home();
        s.sh(&format!("touch -t 200001010000 {lock}"));
        let id = s.add_auto("touch c");
        let ask = s.ask(id, "stuck");
        assert_has!(ask["question"], lock);
        s.sh(&format!("rm {lock}"));
        s.answer(&ask, "retry");
        s.reaches(id, "done");
    }
}

#[test]
fn a_repository_that_cannot_be_worked_in_is_refused_with_the_remedy() {
    let s = test_home();
    let cases = [
        ("cd ../tmp", "git init"),
        ("git init -q ../empty; cd ../empty", "git commit"),
        ("git checkout -q --detach", "--base"),
        (
            "git switch -q main; git config user.useConfigOnly true; rm ../user/.gitconfig",
            "user.name",
        ),
    ];
    for (setup, remedy) in cases {
        assert_has!(s.try_sh(&format!("{setup}; inspan add 'touch c'")).ends(2).err, remedy);
    }
    assert_eq!(s.sh("inspan list --all --json; git branch; find ../home/tasks ../home/workspaces -mindepth 1 2>/dev/null || true"), "[]\n* main");
}

#[test]
fn a_detached_checkout_with_a_stated_base_is_never_worked_in() {
    let s = test_home();
    s.sh("git checkout -q --detach");
    s.approve(s.add("touch c", "--base main"));
    assert_eq!(s.sh("ls; git ls-tree --name-only main c"), "a\nb\nc");
    assert!(!s.path("repo/c").exists());
}
