//! A workspace behaves as the checkout that added its task does, and each of inspan's commits is the
//! one that the user's own `git commit` would make there.

use inspan_testkit::{AUTO, TestHome, assert_has};

use crate::test_home;

/// Runs a test with git's hooks and filters in the sandbox, and outside it.
fn with_and_without_sandbox(test: impl Fn(&TestHome)) {
    test(&test_home());
    let s = test_home();
    s.configure("sandbox = false");
    test(&s);
}

#[test]
fn hooks_in_an_ignored_folder_run_for_a_task_from_a_linked_worktree_or_a_bare_layout() {
    let layouts = [
        "git worktree add -q ../linked -b work",
        "git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../linked -b work",
    ];
    for layout in layouts {
        with_and_without_sandbox(|s| {
            s.sh(layout);
            s.program("linked/.husky/_/pre-commit", "echo not today; exit 1");
            s.sh("cd ../linked; echo '*' >.husky/_/.gitignore; git config core.hooksPath .husky/_");
            s.sh(&format!("cd ../linked; inspan add 'touch c' {AUTO}"));
            let ask = s.ask(1, "exhausted");
            assert_has!(ask, "The pre-commit hook refused", "not today");
            s.sh(&format!(
                "cd ../linked; inspan add 'touch c; git add c; git commit -m c; :' {AUTO}"
            ));
            assert_has!(s.ask(2, "exhausted"), "not today");
            assert!(!s.path("linked/c").exists());
        });
    }
}

#[test]
fn files_are_copied_from_the_worktree_that_added_the_task() {
    let s = test_home();
    s.configure("copy = ['.env']");
    s.sh("git worktree add -q ../linked -b work; echo main >.env; echo linked >../linked/.env");
    s.sh(&format!("cd ../linked; inspan add 'cp .env c' {AUTO}"));
    s.reaches(1, "done");
    assert_eq!(s.read("linked/c"), "linked\n");
}

#[test]
fn every_commit_has_the_identity_the_signature_and_the_hooks_of_the_checkout() {
    let signer = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; \
                  printf -- '-----BEGIN PGP SIGNATURE-----\\nx\\n-----END PGP SIGNATURE-----\\n'";
    with_and_without_sandbox(|s| {
        s.program("bin/gpg", signer);
        s.program(
            "repo/.git/hooks/prepare-commit-msg",
            "printf '\\nSigned-off-by: Me\\n' >>\"$1\"",
        );
        s.write(
            "release.config",
            "[user]\nemail = release@example.com\n[commit]\ngpgSign = true\n",
        );
        s.sh("git config includeIf.onbranch:main.path $ROOT/release.config");
        s.sh("git config i18n.commitEncoding ISO-8859-1");
        let id = s.add("touch c; gate work", &format!("--title café --land merge {AUTO}"));
        s.at_gate("work");
        s.sh("git commit -q --allow-empty -m moved");
        s.open("work");
        s.reaches(id, "done");

        let commits = s.sh("git rev-list main^..main");
        assert_eq!(commits.lines().count(), 3, "the work, the merge of the base, and the landing");
        for commit in commits.lines() {
            let text = s.sh(&format!("git cat-file commit {commit}"));
            assert_has!(
                text,
                "committer Test <release@example.com>",
                "gpgsig",
                "Signed-off-by: Me"
            );
            assert!(!text.contains("encoding"), "{text}");
        }
    });
}

/// The messages that land, with a hook that adds a comment and a line of text to each.
fn messages_with_commit_cleanup(flags: &str) -> String {
    let s = test_home();
    s.sh("git config commit.cleanup strip");
    s.program("repo/.git/hooks/commit-msg", "printf '\\n# HINT\\nKEPT\\n' >>\"$1\"");
    s.reaches(s.add("touch c", &format!("{flags} {AUTO}")), "done");
    s.sh("git log --min-parents=1 --format=%B main")
}

#[test]
fn commit_cleanup_strips_a_hooks_comments_from_a_squash() {
    let messages = messages_with_commit_cleanup("--land squash");
    assert!(messages.contains("KEPT") && !messages.contains("HINT"), "{messages}");
}

#[test]
fn commit_cleanup_strips_a_hooks_comments_from_the_commits_of_the_work() {
    let messages = ["--land merge", "--land rebase"].map(messages_with_commit_cleanup);
    let is_stripped = |text: &String| text.contains("KEPT") && !text.contains("HINT");
    assert!(messages.iter().all(is_stripped), "{messages:#?}");
}

#[test]
fn commit_cleanup_keeps_a_title_that_looks_like_a_comment() {
    for land in ["squash", "rebase"] {
        let s = crate::test_home();
        s.sh("git config commit.cleanup strip");
        let flags = format!("--auto-land --no-check --land {land} --title '#12 Fix it'");
        s.reaches(s.add("touch c", &flags), "done");
        assert_eq!(s.landed(), ["#12 Fix it"]);
    }
}

#[test]
fn a_file_that_git_would_renormalise_lands_only_if_the_agent_changed_it() {
    for attributes in ["text eol=lf", "text eol=crlf"] {
        let s = test_home();
        s.write("repo/old.txt", "one\r\ntwo\n");
        s.sh(&format!(
            "git add .; git commit -qm old; echo '*.txt {attributes}' >.gitattributes; \
             git add .gitattributes; git commit -qm attributes"
        ));
        let changed = || s.sh("git diff --name-only main^ main");
        assert_has!(s.ask(s.add_auto("touch old.txt"), "stuck")["question"], "changed nothing");
        s.reaches(s.add_auto("touch c old.txt"), "done");
        assert_eq!(changed(), "c");
        s.reaches(s.add_auto("touch d old.txt; git add --all; git commit -m d"), "done");
        assert_eq!(changed(), "d");
        s.sh("git switch -q --detach");
        s.reaches(s.add("echo three >>old.txt", &format!("--base main {AUTO}")), "done");
        assert_eq!(changed(), "old.txt");
    }
}

#[test]
fn line_endings_that_git_refuses_go_back_to_the_agent() {
    let s = test_home();
    s.sh("git config core.autocrlf true; git config core.safecrlf true");
    let id = s.add_auto("if [ $TURN = 1 ]; then echo x >c; else printf 'x\\r\\n' >c; fi");
    s.reaches(id, "done");
    assert_has!(s.messages_to(id)[1], "LF would be replaced by CRLF in c");
}

#[test]
fn what_setup_made_does_not_land_unless_the_agent_changes_it() {
    let s = test_home();
    s.sh("echo node_modules/ >>.gitignore; git commit -qam ignore; mkdir ../shared");
    s.configure("setup = 'ln -sfn $ROOT/shared node_modules; echo 1 >generated; echo port >b'");
    let changed = || s.sh("git diff --name-only main^ main");
    let id = s.add("touch c; gate work", "--check 'test -L node_modules'");
    s.at_gate("work");
    assert!(!s.sh("inspan diff 1").contains("node_modules"));
    s.try_sh("inspan cancel 1; inspan wait 1").ends(4);
    s.open("work");
    s.sh("inspan clean 1; inspan retry 1");
    s.approve(id);
    assert_eq!(changed(), "c");
    s.reaches(s.add_auto("touch d; git add --all; git commit -m d"), "done");
    assert_eq!(changed(), "d");
    s.ask(s.add("touch e", "--check 'grep port b'"), "approval");
    s.sh("git commit -q --allow-empty -m moved");
    s.approve(3);
    s.reaches(s.add_auto("echo 2 >generated"), "done");
    assert_eq!(changed(), "generated");
}

#[test]
fn a_prompt_is_wrapped_or_left_out_if_a_hook_limits_the_length_of_lines() {
    let s = test_home();
    s.program("repo/.git/hooks/commit-msg", "! grep -q '.\\{73\\}' \"$1\"");
    s.reaches(s.add_auto(&format!("touch c\n# {}", "word ".repeat(40))), "done");
    assert_has!(s.sh("git log -1 --format=%b"), "word word\nword word");
    s.program("repo/.git/hooks/commit-msg", "! grep -q '.\\{41\\}' \"$1\"");
    s.reaches(s.add_auto(&format!("touch d\n# {}", "word ".repeat(40))), "done");
    assert_eq!(s.sh("git log -1 --format=%B"), "touch d\n\nInspan-Task: 2");
}

#[test]
fn a_hook_that_refuses_every_message_is_named_and_each_remedy_works() {
    let s = test_home();
    for id in [1, 2] {
        s.ask(s.add(&format!("touch c{id}"), ""), "approval");
    }
    s.program("repo/.git/hooks/commit-msg", "grep -q '^feat: \\|^Merge' \"$1\"");
    s.sh("inspan approve 1 2");
    let ask = s.ask(1, "stuck");
    assert_has!(ask, "commit-msg hook", "inspan edit 1 --title", "inspan edit 1 --land none");
    s.ask(2, "stuck");

    s.sh("inspan edit 1 --title 'feat: c'; inspan retry 1");
    s.reaches(1, "done");
    s.sh("inspan edit 2 --land none; inspan retry 2");
    s.approve(2);
    s.sh("git cat-file -e inspan/2-touch-c2:c2");
}

#[test]
fn a_task_follows_its_base_to_a_new_name() {
    let s = test_home();
    s.ask(s.add("touch c", ""), "approval");
    s.sh("git branch -m main trunk; inspan approve 1");
    assert_has!(s.ask(1, "stuck")["detail"], "inspan edit 1 --base");
    s.sh("inspan edit 1 --base trunk; inspan retry 1");
    assert_has!(s.ask(1, "approval")["question"], "on trunk?");
    s.approve(1);
    assert!(s.path("repo/c").exists());
}

#[test]
fn a_check_that_cannot_start_is_refused_and_the_agent_knows_where_the_task_was_added() {
    let s = test_home();
    s.write("repo/packages/api/test.sh", "test -f c");
    s.sh("git add .; git commit -qm api");
    let add = |check: &str| {
        let work = "touch $INSPAN_SUBDIRECTORY/c";
        s.try_sh(&format!("cd packages/api; inspan add '{work}' --auto-land --check '{check}'"))
    };
    assert_has!(add("CI=1 sh -e test.sh").ends(2).err, "has no test.sh", "cd packages/api && ");
    assert_has!(add("pytets -q").ends(2).err, "`pytets`, which is not on PATH");
    assert_eq!(s.count("list --all"), 0);
    assert_eq!(add("cd packages/api && sh test.sh").ends(0).err.matches("the top").count(), 0);
    s.reaches(1, "done");

    s.program("bin/claude", "exit 1");
    assert_has!(
        s.sh("cd packages/api; inspan add x --paused --agent claude; inspan flow show --task 2 --prompt work"),
        "added in the directory packages/api"
    );
}

#[test]
fn a_skill_is_found_without_an_inspan_folder_and_through_symlinks() {
    let s = test_home();
    for (folder, file) in [("repo/.claude/skills/plain", "c"), ("repo/tools/in", "d"), ("out", "e")]
    {
        s.write(&format!("{folder}/SKILL.md"), format!("touch {file}; exit"));
    }
    s.sh("cd .claude/skills; ln -s ../../tools/in inside; ln -s $ROOT/out outside; mkdir secret");
    s.sh("ln -s $ROOT/user/.gitconfig .claude/skills/secret/SKILL.md; git add .; git commit -qm skills");
    let add = |skill: &str| {
        s.write(
            "home/flows/mine.toml",
            format!("[[steps]]\nkind = 'work'\nskill = '{skill}'\n[[steps]]\nkind = 'land'\n"),
        );
        s.try_sh(&format!("inspan add x --flow mine {AUTO}"))
    };
    for (skill, file) in [("plain", "c"), ("inside", "d"), ("outside", "e")] {
        s.reaches(add(skill).ends(0).out.trim().parse().unwrap(), "done");
        assert!(s.path("repo").join(file).exists());
    }
    assert_has!(add("secret").ends(2).err, "there is no skill");
}

#[test]
fn an_optional_item_of_a_checklist_is_a_task() {
    let s = test_home();
    s.write("tasks.md", "- [ ] 1. Build it\n- [ ]* 1.1 Test it\n- [x]* 1.2 Done\n");
    let tasks = s.json("add --batch ../tasks.md --paused");
    assert_eq!((tasks[1]["prompt"].as_str(), tasks.get(2)), (Some("1.1 Test it"), None));
}
