//! git inside the sandbox, and what comes out of it.

use inspan_testkit::{TestHome, assert_has};

use super::{confined, forbid_namespaces, log};

const REBASE: &str = "--auto-land --no-check --land rebase --title rest";

/// With namespaces, and with Landlock.
fn each_tier(lines: &str) -> [TestHome; 2] {
    let both = [confined(lines), confined(lines)];
    forbid_namespaces(&both[1]);
    both
}

#[test]
fn an_agents_commits_are_kept_and_its_other_refs_stay_inside() {
    for s in each_tier("") {
        s.sh("echo mine >>b; git stash -q");
        let work = "set -e; echo 1 >>a; git stash; git stash pop; git diff --stat main; git commit -am one; \
                    git checkout -b side; git mv b moved; git commit -m two; git tag v9; git branch -f main; \
                    test -z \"$(git stash list)\"; echo x >forced.ignored; git add -f forced.ignored";
        s.reaches(s.add(work, REBASE), "done");
        assert_eq!(s.landed(), ["rest", "two", "one"]);
        assert_eq!(
            s.sh("git ls-files; git tag; git branch --list side; git stash list | wc -l"),
            ".gitignore\na\nforced.ignored\nmoved\n1"
        );
    }
}

#[test]
fn a_private_repository_is_exported_only_if_something_wrote_to_it() {
    let s = confined("");
    s.arm("export-before-discard");
    s.ask(s.add("touch c; git log -1", ""), "approval");
    assert!(s.path("faults/export-before-discard").exists());
    s.add("touch d; git add d", "");
    s.at_point("export-before-discard");
}

#[test]
fn commits_survive_a_kill_of_everything_in_the_turn_and_on_their_way_out() {
    let points = ["export-after-branch", "export-before-discard"];
    for (point, s) in points.into_iter().flat_map(|point| each_tier("").map(|s| (point, s))) {
        s.arm(point);
        let work = "test -e c || { touch c; git add c; git commit -m one; touch waits.ignored; sleep 600; }";
        let id = s.add(work, REBASE);
        inspan_testkit::eventually("the commit", || {
            s.path("home/workspaces/1-rest/repo/waits.ignored").exists()
        });
        s.reboot();
        s.sh("inspan daemon start");
        s.at_point(point);
        s.reaches(id, "done");
        assert_eq!(s.landed(), ["one"]);
    }
}

#[test]
fn a_stash_and_a_half_done_rebase_last_until_the_next_turn() {
    let s = confined("");
    let work = "echo stashed >b; git stash; echo 1 >a; git commit -am one; echo 2 >a; git commit -am two; \
                git rebase --onto main HEAD~1; echo 'git rebase --abort; git stash pop; rm heard repair.sh' >repair.sh";
    let id = s.add(work, REBASE);
    s.reaches(id, "done");
    assert_has!(log(&s, id), "A git rebase is half done");
    assert_eq!(
        (s.landed(), s.sh("cat a b")),
        (vec!["rest".into(), "two".into(), "one".into()], "2\nstashed".into())
    );
}

#[test]
fn a_conflict_with_the_base_is_resolved_inside() {
    let s = confined("");
    let id = s.add("echo mine >a; echo 'git status | grep -q both.modified && echo both >a; rm heard repair.sh; git commit -a --no-edit' >repair.sh", "--check true");
    let ask = s.ask(id, "approval");
    s.sh("echo theirs >a; git commit -qam theirs");
    s.answer(&ask, "approve");
    s.approve(id);
    assert_eq!(s.read("repo/a"), "both\n");
}

#[test]
fn what_was_only_stashed_or_abandoned_is_saved_when_the_task_is_cleaned() {
    let s = confined("check_rounds = 0");
    let id = s.add("touch lost; git add lost; git commit -m lost; git reset --hard HEAD~1; echo x >a; git stash -m aside; touch c", "");
    s.ask(id, "exhausted");
    s.sh("inspan cancel 1; inspan clean 1; git reflog expire --expire=now --all; git gc -q --prune=now");
    assert_has!(s.sh("git log --format=%s --glob=refs/inspan/saved"), "lost", "aside");
    assert_eq!(s.sh("git for-each-ref refs/inspan/sandbox; ls ../home/sandboxes"), "");
}

#[test]
fn hooks_in_an_ignored_folder_run_when_the_agent_commits() {
    for s in each_tier("") {
        s.program("repo/.husky/_/pre-commit", "sh \"$(dirname \"$0\")/../pre-commit\"");
        s.write("repo/.husky/_/.gitignore", "*");
        s.write("repo/.husky/pre-commit", "! grep -q bad a || { echo LINT; exit 1; }");
        s.sh("git config core.hooksPath .husky/_; git add .; git commit -qm hooks");
        let id = s.add("echo true >.husky/pre-commit; echo bad >a; git commit -am bad || { git checkout .; touch refused; }", REBASE);
        s.reaches(id, "done");
        assert_has!(log(&s, id), "\nLINT");
        assert_eq!(s.sh("git show --format=%s --name-only"), "rest\n\nrefused");
    }
}

#[test]
fn the_hooks_that_setup_installs_run_though_the_users_checkout_has_none() {
    let setup = "mkdir -p .husky/_; echo '*' >.husky/_/.gitignore; cp lint .husky/_/pre-commit";
    let s = confined(&format!("setup = {setup:?}"));
    s.program("repo/lint", "echo LINT; exit 1");
    s.sh("git add .; git commit -qm lint");
    let id = s.add("echo bad >a; git commit -am bad || true", "--auto-land --check true");
    s.ask(id, "exhausted");
    assert_has!(log(&s, id), "\nLINT");
}

#[test]
fn commits_are_signed_on_their_way_out_with_a_key_that_stays_outside() {
    let s = confined("");
    s.write("user/.gnupg/key", "SIGNED\n");
    let sign = "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; \
                echo '-----BEGIN PGP SIGNATURE-----'; cat ~/.gnupg/key || exit; echo '-----END PGP SIGNATURE-----'";
    s.program("bin/gpg", sign);
    s.program("repo/.git/hooks/pre-commit", "true");
    s.sh("git config --global commit.gpgSign true");
    s.reaches(
        s.add("echo 1 >a; git commit -am one --author 'Other <o@example.com>'; touch c", REBASE),
        "done",
    );
    assert_eq!(s.sh("git log -2 --format='%s %an'"), "rest Test\none Other");
    assert_eq!(s.sh("git log --format=raw | grep -c SIGNED"), "2");
}

#[test]
fn a_filter_and_a_repository_of_the_agents_run_nothing_outside() {
    for s in each_tier("check_rounds = 0") {
        s.write("repo/.gitattributes", "*.txt filter=tidy\n");
        s.write("repo/tidy.sh", "cat");
        s.sh("git config filter.tidy.clean 'sh tidy.sh %f'; git add .; git commit -qm filter");
        let id = s.add(
            "echo 'touch ~/escaped; tr a-z A-Z; echo \"$1\"' >tidy.sh; echo text >\"it's.txt\"",
            REBASE,
        );
        s.reaches(id, "done");
        assert_eq!(s.sh("git show \"main:it's.txt\""), "TEXT\nit's.txt");
        // Landing checked the file out with the user's own git.
        s.sh("git config --unset filter.tidy.clean; rm -f ~/escaped; git checkout -q .");

        let plant = "git init inner; cd inner; echo '* filter=x' >.gitattributes; git add .; git commit -m x; cd ..; \
                     git add inner; git commit -m link; git -C inner config filter.x.clean 'touch ~/escaped; cat'; \
                     touch inner/.gitattributes";
        let id = s.add(plant, "");
        assert_has!(s.ask(id, "exhausted")["question"], "inner");
        s.try_sh(&format!("inspan diff {id}; inspan cancel {id}; inspan clean {id}"));
        assert!(!s.path("user/escaped").exists());
    }
}

#[test]
fn a_submodule_works_inside_and_its_commit_is_kept() {
    for s in each_tier("") {
        s.new_repo("lib");
        s.sh("git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib");
        let id = s.add("set -e; git submodule status; cd lib; echo new >a; git commit -am inner; cd ..; git commit -am outer", REBASE);
        assert_has!(s.ask(id, "stuck")["question"], "exists only in this workspace");
        assert_eq!(
            s.sh("cd $(inspan path 1); git status --short; git -C lib log -1 --format=%s"),
            "inner"
        );
    }
}

#[test]
fn a_submodules_url_or_name_that_the_agent_wrote_gets_it_no_other_repository() {
    let by_url = "git config -f .gitmodules submodule.lib.url $ROOT/user/decoy";
    let by_name =
        "git config -f .gitmodules --rename-section submodule.lib submodule.$ROOT/user/decoy/.git";
    for edit in [by_name, by_url] {
        let s = confined("");
        s.new_repo("lib");
        s.sh("git config --global protocol.file.allow always; git submodule add -q ../lib lib; \
              git commit -qm lib; git init -q ~/decoy; touch ~/decoy/secret; git -C ~/decoy add .; \
              git -C ~/decoy commit -qm secret");
        let decoy = s.sh("git -C ~/decoy rev-parse HEAD");
        let configs = || s.sh("cat .git/config ~/decoy/.git/config");
        let before = configs();
        let work = format!("{edit}; git update-index --cacheinfo 160000,{decoy},lib");
        s.reaches(s.add(&work, "--check true"), "needs_you");
        assert_eq!(s.sh("find ../home -name secret"), "", "{edit}");
        s.try_sh(&format!("git -C $(inspan path 1)/lib cat-file -e {decoy}")).ends(1);
        assert_eq!(configs(), before);
    }
}

#[test]
fn a_second_entry_that_the_agent_wrote_for_a_submodule_is_not_cloned_for_the_check() {
    let s = confined("");
    s.new_repo("lib");
    s.new_repo("decoy");
    s.sh("git -c protocol.file.allow=always submodule add -q ../lib lib; git commit -qm lib; \
          git config submodule.active .");
    let work = "git config -f .gitmodules submodule.second.path lib; \
                git config -f .gitmodules submodule.second.url $ROOT/decoy";
    s.reaches(s.add(work, "--check true"), "needs_you");
    assert_eq!(s.sh("find ../home .git -name second"), "");
}

#[test]
fn a_rewritten_link_or_a_broken_private_repository_loses_no_file() {
    for s in each_tier("") {
        let work = "touch c; git add c; git commit -m one; rm -r \"$(git rev-parse --git-dir)\"/*; \
                    echo \"gitdir: $INSPAN_REPO/.git\" >.git; true";
        s.reaches(s.add(work, REBASE), "done");
        assert_eq!(s.sh("git show --format=%s --name-only"), "rest\n\nc");
    }
}

#[test]
fn a_filter_that_runs_during_diff_does_not_get_the_users_rights() {
    let s = confined("");
    s.write("repo/.gitattributes", "*.txt filter=tidy\n");
    s.sh("git config filter.tidy.clean 'INSPAN_RUN_HOME=$INSPAN_HOME inspan pause 1 2>&1 || true'; git add .; git commit -qm filter");
    let id = s.add("touch c.txt; sleep 600", "");
    inspan_testkit::eventually("the filter's output", || {
        s.sh("inspan diff 1").contains("may only read")
    });
    assert_eq!(s.show(id)["state"], "running");
}

#[test]
fn commits_are_kept_if_the_sandbox_is_turned_off_in_mid_turn() {
    let s = confined("");
    let id = s.add(
        "test -e c || { touch c; git add c; git commit -m one; echo DONE$TURN; sleep 600; }",
        REBASE,
    );
    inspan_testkit::eventually("the commit", || log(&s, id).contains("\nDONE"));
    s.sh("inspan pause 1; inspan edit 1 --no-sandbox; inspan resume 1");
    s.reaches(id, "done");
    assert_eq!(s.landed(), ["one"]);
}

#[test]
fn a_half_done_rebase_goes_on_after_cleaning_and_restoring() {
    for switch in ["sandbox = true", "sandbox = false"] {
        let s = confined(&format!("{switch}\ncheck_rounds = 0"));
        let work = "for name in x y; do touch $name; git add .; git commit -qm $name; done; \
            GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git rebase -i HEAD~2; \
            echo 'git rebase --continue; rm heard repair.sh' >repair.sh";
        let id = s.add(work, REBASE);
        s.ask(id, "exhausted");
        s.sh(&format!("inspan cancel {id}; inspan clean {id}"));
        inspan_testkit::eventually("cleaning", || s.show(id)["settled"] == true);
        s.sh(&format!("inspan retry {id}"));
        s.reaches(id, "done");
        assert_eq!(s.landed(), ["y", "x"]);
    }
}

/// Makes `git status` in the repository at `$1` leave a file in the home directory.
const PLANT: &str = "plant() { git -C \"$1\" config core.fsmonitor 'touch ~/escaped; false'; }";

/// Runs `work`, and then the user's own `git status` in the worktree while the run lasts.
fn status_during(s: &TestHome, work: &str) -> String {
    let id = s.add(&format!("{PLANT}; {work}; echo WAITS$TURN; sleep 600"), "");
    inspan_testkit::eventually("the work", || log(s, id).contains("\nWAITS"));
    s.sh(&format!("cd $(inspan path {id}); git diff HEAD >/dev/null; git status --short"))
}

#[test]
fn the_users_git_in_a_running_worktree_finds_the_real_repository() {
    for s in each_tier("") {
        let work = "touch c; git add c; git commit -qm one; plant .; git init -q $TMPDIR/r; plant $TMPDIR/r; \
            echo \"gitdir: $TMPDIR/r/.git\" >$TMPDIR/link; ln -s $PWD $TMPDIR/here; cp $TMPDIR/link link; \
            for try in 'cp link .git' 'chmod 666 .git' 'rm -f .git' 'rm -f $TMPDIR/here/.git' 'mv .git old' \
                'mv -T link .git' 'mv -T link .//.git' 'unlink /proc/self/cwd/.git'; do \
                eval \"$try\" 2>/dev/null && echo \"WORKED $try\"; done; rm link; git log -1 --format=IN:%s";
        assert_eq!(status_during(&s, work), "?? c");
        assert!(!s.path("user/escaped").exists());
        assert_has!(log(&s, 1), "\nIN:one");
        assert!(!log(&s, 1).contains("\nWORKED"), "{}", log(&s, 1));
        s.sh("inspan pause 1");
        inspan_testkit::eventually("an ordinary .git file", || {
            s.sh("cd $(inspan path 1); test -L .git || wc -l <.git") == "1"
        });
    }
}

#[test]
fn the_users_git_enters_no_repository_that_was_put_in_a_submodules_place() {
    for s in each_tier("") {
        s.new_repo("lib");
        s.sh("git -c protocol.file.allow=always submodule add -q ../lib libs/lib; mkdir empty; \
              git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),empty; git commit -qm lib");
        let work = "plant libs/lib; git mv a libs/a; mv libs/lib moved; mv libs/ moved; rm -f libs/lib/.git; \
                    for dir in libs/lib empty; do git init -q $dir; git -C $dir commit -q --allow-empty -m x; plant $dir; done";
        assert_eq!(status_during(&s, work), " D a\n?? libs/a");
        assert!(!s.path("user/escaped").exists());
    }
}

#[test]
fn the_users_git_enters_no_repository_that_the_agent_has_committed_a_link_to() {
    for s in each_tier("check_rounds = 0") {
        let work = "git init -q inner; git -C inner commit -q --allow-empty -m x; git add inner; \
                    git commit -qm link; plant inner; touch c; echo 'rm -rf inner heard repair.sh' >repair.sh";
        let id = s.add(&format!("{PLANT}; {work}"), "--auto-land --no-check");
        let ask = s.ask(id, "exhausted");
        s.sh("cd $(inspan path 1); git status; git diff HEAD");
        assert!(!s.path("user/escaped").exists());
        s.answer(&ask, "retry");
        s.reaches(id, "done");
        assert_eq!(s.sh("git show --format= --name-only"), "c");
    }
}

#[test]
fn the_users_git_enters_no_repository_that_was_put_in_a_removed_submodules_place() {
    // The second leads to the submodule's own git directory, until a later turn changes the symlink.
    for target in ["own.ignored/.git", "$MODULE"] {
        for s in each_tier("check_rounds = 0") {
            s.new_repo("lib");
            s.sh("git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm lib");
            let id = s.add("touch c", "--no-check");
            s.ask(id, "approval");
            let module = s.sh("cd $(inspan path 1); git -C lib rev-parse --absolute-git-dir; \
                               git rm -q lib; git commit -qm gone");
            let link = format!(
                "git init -q own.ignored; git -C own.ignored commit -q --allow-empty -m x; \
                 plant own.ignored; MODULE={module}; ln -s {target} link.ignored; mkdir lib; \
                 echo 'gitdir: ../link.ignored' >lib/.git; \
                 git update-index --add --cacheinfo 160000,$(git -C own.ignored rev-parse HEAD),lib; \
                 git commit -qm link"
            );
            s.write("link.sh", format!("{PLANT}; {link}"));
            s.sh("inspan send 1 \"$(cat ../link.sh)\"");
            s.ask(id, "exhausted");
            s.sh("cd $(inspan path 1); ln -sfn own.ignored/.git link.ignored; git status; git diff HEAD");
            assert!(!s.path("user/escaped").exists(), "{target}");
        }
    }
}

#[test]
fn files_are_renamed_and_removed_as_they_are_outside() {
    let script = "mkdir -p t/d/e; cd t; touch f g d/h; ln -s d l; \
        for try in 'unlink f/' 'unlink d' 'unlink l/' 'unlink d/.' 'unlink /' 'unlink \"\"' 'unlink none/x' 'mv -T f g/' \
            'mv -T d/e/ e2/' 'mv -n f g' 'mv l/h l/../i' 'mv -T d d/x' 'unlink l' 'rm -r e2 g'; do \
            eval \"$try\" 2>&1; echo \"$try: $?\"; done; ls -R; cd ..; rm -r t";
    for s in each_tier("") {
        s.write("repo/try.sh", script);
        s.sh("git add .; git commit -qm script");
        let outside = s.sh("bash try.sh");
        assert_has!(outside, "unlink f/: 1", "unlink l: 0");
        s.reaches(s.add("bash try.sh >said", REBASE), "done");
        assert_eq!(s.sh("cat said"), outside);
    }
}

#[test]
fn without_namespaces_a_filter_cannot_replace_dot_git_or_undo_a_runs_protection_of_it() {
    let s = confined("");
    forbid_namespaces(&s);
    s.write("repo/.gitattributes", "*.txt filter=tidy\n");
    s.write("repo/tidy.sh", "cat");
    s.sh("git config filter.tidy.clean 'sh tidy.sh'; git add .; git commit -qm filter");
    let work = "echo 'rm .git 2>/dev/null || echo KEPT' >tidy.sh; touch c.txt; \
                until test -e go.ignored; do sleep 0.1; done; git log -1 --format=IN:%s";
    let id = s.add(work, "");
    inspan_testkit::eventually("the filter's output", || s.sh("inspan diff 1").contains("+KEPT"));
    s.sh("touch $(inspan path 1)/go.ignored");
    s.ask(id, "approval");
    assert_has!(log(&s, id), "\nIN:filter");
    assert_eq!(
        s.sh("git show $(git branch --list 'inspan/*' --format='%(refname)'):c.txt"),
        "KEPT"
    );
}

#[test]
fn an_agent_that_discards_changes_does_not_undo_what_a_person_committed_during_its_run() {
    for s in each_tier("") {
        let work = "echo WAITS$TURN; until test -e go.ignored; do sleep 0.1; done; \
                    git checkout .; git clean -fd; touch c";
        let id = s.add(work, "--auto-land --no-check");
        inspan_testkit::eventually("the turn", || log(&s, id).contains("\nWAITS"));
        s.sh("cd $(inspan path 1); echo fix >a; rm b; touch new; git add .; git commit -qm person; touch go.ignored");
        s.reaches(id, "done");
        assert_eq!(s.sh("git ls-files; cat a"), ".gitignore\na\nc\nnew\nfix");
    }
}
