//! Submodules in workspaces and in checks, while the base changes them.

use inspan_testkit::{TestHome, assert_has};

use crate::test_home;

/// Puts another repository in the place of `lib`, and deletes the user's clone of the old one.
const REPLACE: &str = "git init -q -b main ../other; git -C ../other commit -q --allow-empty -m other; \
    git rm -q lib; rm -rf .git/modules; git submodule add -q ../other lib; git commit -qm other";

pub(crate) fn with_submodule() -> TestHome {
    let s = test_home();
    s.new_repo("library");
    s.sh("git -c protocol.file.allow=always submodule add -q ../library lib; git commit -qm lib");
    s
}

/// `lib` has the submodule `leaf`. Both have relative URLs.
fn with_nested_submodule() -> TestHome {
    let s = test_home();
    s.new_repo("leaf");
    s.new_repo("library");
    s.sh("git config --global protocol.file.allow always; \
          git -C ../library submodule add -q ../leaf; git -C ../library commit -qm leaf; \
          git submodule add -q ../library lib; git submodule update -q --init --recursive; git commit -qm lib");
    s
}

#[track_caller]
fn assert_never_sent_back(s: &TestHome, id: u32) {
    let log = s.sh(&format!("inspan log {id}"));
    assert!(!log.contains("sent back"), "{log}");
}

#[test]
fn a_link_to_a_commit_that_exists_only_in_the_workspace_asks_before_landing() {
    let s = with_submodule();
    let id = s.add_auto("cd lib && cat a && git commit --allow-empty -m inner");
    let ask = s.ask(id, "stuck");
    assert_has!(ask["question"], "submodule lib");

    s.sh("git -C lib fetch -q \"$(inspan path 1)/lib\" HEAD:refs/heads/inner");
    s.answer(&ask, "retry");
    assert_eq!(s.reaches(id, "done")["workspace"], serde_json::Value::Null);
    assert_eq!(s.sh("git submodule update -q; git -C lib log -1 --format=%s"), "inner");
}

#[test]
fn a_submodule_that_moved_on_the_base_is_not_moved_back() {
    let s = with_submodule();
    let id = s.add("touch c", "--check 'git -C lib log -1 --format=%s >$ROOT/checked'");
    s.ask(id, "approval");
    s.sh("git -C lib commit -q --allow-empty -m newer; git commit -qam bump");
    s.approve(id);
    assert_eq!(s.sh("cat ../checked; git diff --name-only main^ main"), "newer\nc");
}

#[test]
fn a_rebase_in_the_worktree_does_not_undo_the_bases_move_of_a_submodule() {
    let s = with_submodule();
    let id = s.add("touch c", "--check true");
    s.ask(id, "approval");
    s.sh("git -C lib commit -q --allow-empty -m newer; git commit -qam bump");
    s.sh("git -C $(inspan path 1) rebase -q main; inspan recheck 1");
    s.approve(id);
    assert_eq!(s.sh("git diff --name-only main^ main"), "c");
}

#[test]
fn a_link_to_a_submodule_that_is_changed_only_in_the_index_lands() {
    let s = with_submodule();
    let newer = s.sh("cd lib; git commit -q --allow-empty -m newer; git rev-parse HEAD");
    let work = format!("git update-index --cacheinfo 160000,{newer},lib; touch c");
    s.sh("git -C lib branch newer; git submodule update -q");
    s.reaches(s.add(&work, "--auto-land --check true"), "done");
    assert_eq!(s.sh("git rev-parse main:lib"), newer);
}

#[test]
fn a_base_that_moves_or_removes_a_submodule_needs_no_repair_and_stops_no_later_check() {
    for change in ["git mv lib moved", "git rm -q lib"] {
        let s = with_submodule();
        let id = s.add("touch c", "--check true");
        s.ask(id, "approval");
        s.sh(&format!("{change}; git commit -qm change"));
        s.approve(id);
        assert_never_sent_back(&s, 1);
        for name in ["d", "e"] {
            s.reaches(s.add(&format!("touch {name}"), "--auto-land --check true"), "done");
        }
        assert_eq!(s.sh("git diff --name-only main~3 main"), "c\nd\ne");
    }
}

#[test]
fn a_check_does_not_see_the_files_of_a_submodule_that_has_been_removed() {
    let s = with_submodule();
    s.reaches(s.add("touch c", "--auto-land --check 'test -f lib/a'"), "done");
    s.sh("git rm -q lib; git commit -qm gone");
    s.reaches(s.add("touch d", "--auto-land --check 'test ! -e lib'"), "done");
    assert_never_sent_back(&s, 2);
}

#[test]
fn a_nested_submodule_that_the_base_removes_leaves_the_worktree_and_the_check() {
    for is_killed in [false, true] {
        let s = with_nested_submodule();
        let id = s.add("touch c", "--check 'test -f lib/leaf/a -o -e gone'");
        s.ask(id, "approval");
        s.sh("git -C lib rm -q leaf; git -C lib commit -qm gone; git -C lib push -q origin HEAD:refs/heads/gone; \
              touch gone; git add .; git commit -qm gone");
        if is_killed {
            s.arm("submodule-after-update");
        }
        s.approve(id);
        assert!(!s.path("faults/submodule-after-update").exists(), "the point was never reached");
        s.reaches(s.add("touch d", "--auto-land --check 'test ! -e lib/leaf'"), "done");
        for id in [1, 2] {
            assert_never_sent_back(&s, id);
        }
    }
}

#[test]
fn a_nested_submodule_has_its_real_url_whether_or_not_the_user_has_cloned_it() {
    let remove_leaf = "git -C lib submodule deinit -q leaf; rm -rf .git/modules/lib/modules";
    let deinit_lib = format!("{remove_leaf}; git submodule -q deinit -f lib");
    let remove_both = "git submodule -q deinit -f lib; rm -rf .git/modules";
    for change in ["true", remove_leaf, &deinit_lib, remove_both] {
        let s = with_nested_submodule();
        s.sh(change);
        s.ask(s.add("cp lib/leaf/a c", "--check 'test -f lib/leaf/a'"), "approval");
        let status = s.sh("git -C $(inspan path 1)/lib submodule status");
        assert!(status.contains("leaf") && !status.starts_with('-'), "{status}");
        let url = s.sh("git -C $(inspan path 1)/lib config submodule.leaf.url");
        assert_eq!(url, s.path("leaf").to_string_lossy());
    }
}

#[test]
fn a_nested_submodule_that_the_base_turns_into_plain_files_needs_no_repair() {
    let s = with_nested_submodule();
    let id = s.add("touch c", "--check true");
    s.ask(id, "approval");
    s.sh("cd lib; git rm -q leaf; mkdir leaf; touch leaf/plain; git add .; git commit -qm plain; \
          cd ..; git commit -qam bump");
    s.approve(id);
    assert_never_sent_back(&s, 1);
}

#[test]
fn a_nested_submodule_with_no_url_comes_from_the_users_clone() {
    let s = with_nested_submodule();
    s.sh("cd lib; git config -f .gitmodules --unset submodule.leaf.url; git commit -qam unset; \
          cd ..; git commit -qam bump");
    s.reaches(s.add("cp lib/leaf/a c", "--auto-land --check 'test -f lib/leaf/a'"), "done");
}

#[test]
fn the_users_config_stays_as_it_is_while_the_base_moves_a_submodule() {
    let s = with_nested_submodule();
    let config = s.read("repo/.git/config");
    for name in ["c", "d"] {
        let id = s.add(&format!("touch {name}"), "--check true");
        s.ask(id, "approval");
        s.sh("git -C lib commit -q --allow-empty -m newer; git commit -qam bump");
        s.approve(id);
        assert_eq!(s.read("repo/.git/config"), config);
    }
}

#[test]
fn a_commit_that_the_users_clone_lacks_comes_from_their_mirror_or_else_the_declared_url() {
    for source in ["mirror", "library"] {
        let s = with_nested_submodule();
        s.sh(&format!(
            "git clone -q ../library ../mirror; git config submodule.lib.url $ROOT/mirror; \
             cd ../{source}; touch newer; git add newer; git commit -qm newer; \
             git -C ../repo update-index --cacheinfo 160000,$(git rev-parse HEAD),lib; \
             git -C ../repo commit -qm bump"
        ));
        let config = s.read("repo/.git/config");
        s.reaches(s.add("cp lib/newer c", "--auto-land --check 'test -f lib/newer'"), "done");
        assert_eq!(s.read("repo/.git/config"), config);
    }
}

#[test]
fn a_link_to_a_clone_of_a_repository_that_is_gone_asks_before_landing() {
    let s = with_nested_submodule();
    let work = "git init -q $ROOT/gone; git -C $ROOT/gone commit -q --allow-empty -m only; \
                git submodule add -q $ROOT/gone new; git -C new remote remove origin; rm -rf $ROOT/gone";
    assert_has!(s.ask(s.add_auto(work), "stuck")["question"], "submodule new");
}

#[test]
fn a_branch_in_a_submodule_that_the_base_removes_stops_the_cleaning() {
    let nested = "git -C lib rm -q leaf; git -C lib commit -qm gone";
    for (path, removal) in [("lib", "git rm -q lib"), ("lib/leaf", nested)] {
        let s = with_nested_submodule();
        let work = format!(
            "touch c; cd {path}; git switch -qc fix; git commit -q --allow-empty -m only; git checkout -q -"
        );
        let id = s.add(&work, "--check true");
        s.ask(id, "approval");
        let clone = s.sh(&format!("git -C $(inspan path 1)/{path} rev-parse --absolute-git-dir"));
        s.sh(&format!("{removal}; git commit -qam gone"));
        s.approve(id);
        assert_has!(s.try_sh("inspan clean 1").ends(1).out, "a removed submodule", &clone);

        s.sh(&format!("git -C ../library fetch -q {clone} fix:fix; rm -r {clone}; inspan clean 1"));
        assert_eq!(s.sh("git -C ../library log -1 --format=%s fix"), "only");
    }
}

#[test]
fn a_file_that_git_status_leaves_out_keeps_a_removed_submodules_checkout() {
    let s = with_nested_submodule();
    s.sh("cd lib; git config -f .gitmodules submodule.leaf.ignore dirty; git commit -qam ignore; \
          cd ..; git commit -qam bump");
    let id = s.add("touch c lib/leaf/new", "--check true");
    s.ask(id, "approval");
    s.sh("git rm -q lib; git commit -qm gone; inspan approve 1");
    s.ask(id, "exhausted");
    s.sh("test -f $(inspan path 1)/lib/leaf/new");
}

#[test]
fn ignored_files_in_submodules_come_back_after_cleaning() {
    let s = with_nested_submodule();
    s.sh("mkdir -p ~/.config/git; echo .env >~/.config/git/ignore");
    s.reaches(s.add_auto("touch c; echo 1 >lib/.env; echo 2 >lib/leaf/.env"), "done");
    s.sh("inspan restore 1");
    assert_eq!(s.sh("cd $(inspan path 1); cat lib/.env lib/leaf/.env"), "1\n2");
}

#[test]
fn ignored_files_in_a_submodule_that_the_base_removes_need_no_repair_and_are_kept() {
    let s = with_nested_submodule();
    s.sh("mkdir -p ~/.config/git; printf '.env\\n__pycache__/' >~/.config/git/ignore");
    let work = "mkdir lib/__pycache__; touch c lib/__pycache__/a.pyc; echo mine >lib/leaf/.env";
    let id = s.add(work, "--check true");
    s.ask(id, "approval");
    s.sh("git rm -q lib; git commit -qm gone");
    s.approve(id);
    assert_never_sent_back(&s, 1);
    assert_eq!(s.sh("git diff --name-only main^ main"), "c");
    s.sh("inspan restore 1");
    assert_eq!(s.sh("cat $(inspan path 1)/.removed-submodule-*/lib/leaf/.env"), "mine");
}

#[test]
fn a_commit_or_a_stash_that_is_left_behind_in_a_submodule_stops_the_cleaning() {
    let leave_commit = "git commit -q --allow-empty -m only; git checkout -q HEAD~";
    for flag in ["--sandbox", "--no-sandbox"] {
        for work in [leave_commit, "echo new >a; git stash -q"] {
            let s = with_submodule();
            let flags = format!("{flag} --auto-land --no-check");
            s.reaches(s.add(&format!("touch c; cd lib; {work}"), &flags), "done");
            assert_has!(s.try_sh("inspan clean 1").ends(1).out, "lib is a repository", "a commit");
            s.sh("rm -r $(inspan path 1)/lib; inspan clean 1");
        }
    }
}

#[test]
fn a_commit_that_was_amended_in_a_submodule_does_not_stop_the_cleaning() {
    for flag in ["--sandbox", "--no-sandbox"] {
        let s = with_submodule();
        let work = "cd lib; echo new >a; git commit -qam first; git commit -q --amend -m second";
        let ask = s.ask(s.add(work, &format!("{flag} --auto-land --no-check")), "stuck");
        s.sh("git -C lib fetch -q \"$(inspan path 1)/lib\" HEAD:refs/heads/inner");
        s.answer(&ask, "retry");
        assert_eq!(s.reaches(1, "done")["workspace"], serde_json::Value::Null);
    }
}

#[test]
fn a_published_commit_is_not_taken_for_unsaved_work() {
    let on_no_branch = "cd ../library; git checkout -q --detach; git commit -q --allow-empty -m pin; \
        git tag pin; git checkout -q -; cd ../repo; \
        git -C lib fetch -q --tags; git -C lib checkout -q pin; git commit -qam pin";
    let forget_clone = "git submodule -q deinit -f lib; rm -rf .git/modules";
    let remove = format!("{forget_clone}; git rm -q lib; git commit -qm gone");
    for (before, meanwhile) in [(forget_clone, "true"), ("true", &remove), ("true", REPLACE)] {
        let s = with_nested_submodule();
        s.sh(&format!("{on_no_branch}; {before}"));
        let id = s.add("touch c", "--check true");
        s.ask(id, "approval");
        s.sh(meanwhile);
        s.approve(id);
        assert_eq!(s.reaches(id, "done")["workspace"], serde_json::Value::Null, "{meanwhile}");
    }
}

#[test]
fn the_last_copy_of_a_commit_that_the_user_never_pushed_stops_the_cleaning() {
    let s = with_nested_submodule();
    s.sh("git -C lib commit -q --allow-empty -m only; git commit -qam bump");
    let id = s.add("touch c", "--check true");
    s.ask(id, "approval");
    let only = s.sh("git rev-parse :lib");
    s.sh(REPLACE);
    s.approve(id);
    assert_has!(s.try_sh("inspan clean 1").ends(1).out, &only);
}

#[test]
fn a_branch_name_that_clashes_with_one_in_the_users_clone_stops_no_fetch() {
    let s = with_nested_submodule();
    s.sh("git -C lib branch fix; cd ../library; git switch -qc fix/typo; \
          git commit -q --allow-empty -m newer; \
          git -C ../repo update-index --cacheinfo 160000,$(git rev-parse HEAD),lib; \
          git -C ../repo commit -qm bump");
    s.reaches(s.add("touch c", "--auto-land --check true"), "done");
}

#[test]
fn a_submodule_that_git_would_never_update_is_not_cloned() {
    let s = with_submodule();
    s.sh("git config -f .gitmodules submodule.lib.update none; git commit -qam none; \
          git submodule -q deinit -f lib; rm -rf .git/modules ../library");
    s.reaches(s.add("touch c", "--auto-land --check 'test ! -e lib/a'"), "done");
}

#[test]
fn a_task_from_a_linked_worktree_uses_that_worktrees_clones() {
    let s = with_nested_submodule();
    s.sh("git worktree add -q ../linked; cd ../linked; git submodule update -q --init; \
          touch lib/unpushed; git -C lib add .; git -C lib commit -qm unpushed; git commit -qam bump");
    let id = s.add("touch c", "--repo ../linked --auto-land --check 'test -f lib/unpushed'");
    assert_eq!(s.reaches(id, "done")["workspace"], serde_json::Value::Null);
}
