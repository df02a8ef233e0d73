//! Several repositories, copied files, scripts and ports.

use inspan_testkit::{TestHome, assert_has};

use crate::test_home;

const BOTH: &str = "--repo . --repo ../other";

fn with_two_repos() -> TestHome {
    let s = test_home();
    s.new_repo("other");
    s.sh("git -C ../other switch -qc trunk");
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
