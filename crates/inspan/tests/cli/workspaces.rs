//! Several repositories, copied files, scripts, ports and submodules.

use inspan_testkit::{TestHome, assert_has};

use crate::test_home;

const BOTH: &str = "--repo . --repo ../other";

fn with_two_repos() -> TestHome {
    let s = test_home();
    s.new_repo("other");
    s.sh("git -C ../other switch -qc trunk");
    s
}

pub(crate) fn with_submodule() -> TestHome {
    let s = test_home();
    s.new_repo("library");
    s.sh("git -c protocol.file.allow=always submodule add -q ../library lib; git commit -qm lib");
    s
}

#[test]
fn several_repositories_have_one_diff_and_land_each_on_its_own_base() {
    let s = with_two_repos();
    let id = s.add(
        "echo 1 >repo/c; echo 2 >other/c",
        &format!("{BOTH} --check 'test -f repo/c -a -f other/c'"),
    );
    s.ask(id, "approval");
    assert_has!(s.sh("inspan diff 1"), "+++ b/repo/c", "+++ b/other/c");
    s.approve(id);
    assert_eq!(s.sh("git show main:c; git -C ../other show trunk:c"), "1\n2");
}

#[test]
fn no_base_moves_while_another_cannot() {
    let s = with_two_repos();
    s.write("other/c", "mine");
    let id = s.add("touch repo/c other/c", &format!("{BOTH} --auto-land --no-check"));
    let ask = s.ask(id, "stuck");
    assert_eq!(s.landed(), [""; 0]);

    s.sh("rm ../other/c; touch ../faults/land-after-repo");
    s.answer(&ask, "retry");
    s.reaches(id, "done");
    assert_eq!(
        s.sh("ls ../faults; git rev-list --count main; git -C ../other rev-list --count trunk"),
        "2\n2"
    );
}

#[test]
fn a_missing_lfs_is_named_and_every_worktree_is_rolled_back() {
    let s = with_two_repos();
    s.sh("cd ../other; echo 'a filter=lfs' >.gitattributes; git add .; git commit -qm lfs
          git config filter.lfs.process 'git-lfs filter-process'; git config filter.lfs.required true
          mkdir ../no-lfs; git config core.hooksPath ../no-lfs");
    s.sh(&format!("GIT_EXEC_PATH=$ROOT/no-lfs inspan add 'touch repo/c' {BOTH}"));
    assert_has!(s.ask(1, "stuck")["question"], "git-lfs");
    let traces = "ls ../home/workspaces; for r in . ../other; do git -C $r branch --list 'inspan/*'; ls $r/.git/worktrees; done";
    assert_eq!(s.sh(traces), "");
}

#[test]
fn copied_files_are_there_and_never_committed_however_the_agent_tries() {
    for how in ["squash", "merge", "rebase"] {
        let s = test_home();
        s.configure("copy = ['.env', 'conf/*.ignored']");
        s.sh("echo secret >.env; mkdir conf; echo deep >conf/x.ignored; touch left.ignored");
        let work = "cat conf/* | wc -l >c; ls -A >listing; rm .gitignore; git add -A; git commit -m all; touch conf/new";
        s.reaches(
            s.add(work, &format!("--auto-land --check 'grep secret .env' --land {how}")),
            "done",
        );
        assert_eq!(
            s.sh("git log --format= --name-only --diff-filter=A main | sort"),
            ".gitignore\na\nb\nc\nconf/new\nlisting",
            "{how}"
        );
        assert!(
            s.read("repo/listing").contains(".env") && !s.read("repo/listing").contains("left")
        );
    }
}

#[test]
fn copying_follows_no_symlink_out_of_the_checkout_or_the_worktree() {
    let s = test_home();
    s.configure("copy = ['*.ignored', 'out/*', 'link/*']");
    s.sh("mkdir ../outside; echo secret >../outside/key; ln -s $ROOT/outside link; git add link; git commit -qm link
          git switch -qc other; git rm -q link; git commit -qm real; mkdir link; touch link/x.ignored
          ln -s $ROOT/outside/key abs.ignored; ln -s ../outside/key up.ignored; ln -s a in.ignored
          ln -s ../outside out; echo out >>.git/info/exclude");
    s.ask(s.add("ls -d *.ignored out >c; true", "--base main"), "approval");
    assert_eq!(s.sh("cat \"$(inspan path 1)/c\"; ls ../outside"), "in.ignored\nkey");
}

#[test]
fn setup_and_teardown_run_with_ports_that_no_other_task_has() {
    let s = test_home();
    let busy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let first = busy.local_addr().unwrap().port();
    s.configure(&format!(
        "first_port = {first}\nsetup = 'echo $INSPAN_PORT >port.ignored'\nteardown = 'cat port.ignored >>$ROOT/freed'"
    ));
    let ids =
        [1, 2].map(|_| s.add("test $(cat port.ignored) = $INSPAN_PORT && touch f$INSPAN_TASK", ""));
    let ports = ids.map(|id| s.reaches(id, "needs_you")["port"].as_u64().unwrap());
    assert!(ports[0].abs_diff(ports[1]) >= 10 && ports[0] > u64::from(first), "{ports:?}");
    s.approve(1);
    assert_eq!(s.read("freed"), format!("{}\n", ports[0]));
}

#[test]
fn a_setup_that_fails_or_overruns_is_asked_about_before_any_agent_starts() {
    let cases = [
        ("echo no database; exit 3", "9m", "no database"),
        ("gate never", "200ms", "ran out of time"),
    ];
    for (setup, timeout, words) in cases {
        let s = test_home();
        s.configure(&format!("setup = '{setup}'\nsetup_timeout = '{timeout}'"));
        assert_has!(s.ask(s.add("touch c", ""), "stuck"), words);
        assert_eq!(s.messages_to(1).len(), 0);
    }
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
        assert!(!s.sh("inspan log 1").contains("sent back"), "{}", s.sh("inspan log 1"));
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
    assert!(!s.sh("inspan log 2").contains("sent back"), "{}", s.sh("inspan log 2"));
}

#[test]
fn a_nested_submodule_that_the_base_removes_leaves_the_worktree_and_the_check() {
    let s = test_home();
    s.new_repo("leaf");
    s.new_repo("library");
    s.sh("git config --global protocol.file.allow always; \
          git -C ../library submodule add -q ../leaf; git -C ../library commit -qm leaf; \
          git submodule add -q ../library lib; git submodule update -q --init --recursive; git commit -qm lib");
    let id = s.add("touch c", "--check 'test -f lib/leaf/a -o -e gone'");
    s.ask(id, "approval");
    s.sh("git -C lib rm -q leaf; git -C lib commit -qm gone; git -C lib push -q origin HEAD:refs/heads/gone; \
          touch gone; git add .; git commit -qm gone");
    s.approve(id);
    s.reaches(s.add("touch d", "--auto-land --check 'test ! -e lib/leaf'"), "done");
    for id in [1, 2] {
        let log = s.sh(&format!("inspan log {id}"));
        assert!(!log.contains("sent back"), "{log}");
    }
}

#[test]
fn bare_and_reftable_repositories_work() {
    let s = test_home();
    let mut kinds = vec!["git clone -q --bare . ../odd"];
    // Older gits have no reftable.
    if s.try_sh("git init --ref-format=reftable ../probe").code == 0 {
        kinds.push("git clone -q --ref-format=reftable . ../odd");
    }
    for kind in kinds {
        s.sh(&format!("rm -rf ../odd; {kind}"));
        let id = s.add("touch c", "--repo ../odd --auto-land --no-check");
        s.reaches(id, "done");
        assert_eq!(s.sh(&format!("inspan restore {id} >/dev/null; cd ../odd; git fsck --no-dangling; git ls-tree --name-only main c")), "c");
    }
}
