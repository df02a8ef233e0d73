//! Workspaces that are made and set up ahead.

use inspan_testkit::{TestHome, assert_has, eventually};

use crate::test_home;

const SETUP: &str = "setup = 'echo $INSPAN_PORT >>port.ignored; echo x >>$ROOT/setups'";
const REPORT: &str = "cat a port.ignored >seen; echo $INSPAN_PORT >>seen; pwd >$ROOT/place";

fn configure(s: &TestHome, spares: u32, lines: &str) {
    let repo = s.path("repo");
    s.configure(&format!("[repos.{repo:?}]\nspare_workspaces = {spares}\n{lines}"));
}

fn has_spares(s: &TestHome, count: u32) {
    s.sh("inspan daemon start");
    eventually("the spares", || s.json("daemon status")["spare_workspaces"] == count);
}

/// The file `a`, each port that its setup had, and the task's own, as its agent saw them.
fn seen_by(s: &TestHome, id: u32) -> Vec<String> {
    s.reaches(id, "done");
    s.read("repo/seen").lines().map(str::to_owned).collect()
}

#[test]
fn a_spare_is_brought_up_to_the_base_and_set_up_again_only_for_a_changed_lock_file() {
    let s = test_home();
    configure(&s, 1, SETUP);
    has_spares(&s, 1);
    s.sh("echo newer >a; git commit -qam newer");
    let seen = seen_by(&s, s.add_auto(REPORT));
    assert_eq!((&*seen[0], seen.len(), &seen[1]), ("newer", 3, &seen[2]));
    assert_has!(s.read("place"), "workspaces/ready-");

    has_spares(&s, 1);
    s.sh("touch Cargo.lock; git add Cargo.lock; git commit -qm locked");
    assert_eq!(seen_by(&s, s.add_auto(REPORT)).len(), 4);
    has_spares(&s, 1);
    assert_eq!(s.json("doctor")["strays"], serde_json::json!([]));
}

#[test]
fn tasks_that_start_at_once_never_share_one() {
    let s = test_home();
    configure(&s, 2, "");
    has_spares(&s, 2);
    s.sh("for n in 1 2 3 4; do inspan add \"touch f$n; pwd >>$ROOT/places\" --paused --title f$n --auto-land --check true; done; inspan resume 1 2 3 4");
    for id in 1..=4 {
        s.reaches(id, "done");
    }
    assert_eq!(s.sh("git log -4 --format= --name-only | sort"), "f1\nf2\nf3\nf4");
    let places = s.sh("sort -u ../places");
    assert!(places.lines().count() == 4 && places.matches("/ready-").count() >= 2, "{places}");
}

#[test]
fn spares_follow_the_config_and_leave_nothing_when_they_are_turned_off() {
    let s = test_home();
    configure(&s, 2, "setup = 'true'\nteardown = 'echo x >>$ROOT/teardowns'");
    has_spares(&s, 2);
    configure(&s, 1, SETUP);
    eventually("a new setup", || s.path("setups").exists());
    assert_eq!(s.read("teardowns"), "x\nx\n");
    configure(&s, 0, "");
    eventually("no spare", || s.sh("ls ../home/spares").is_empty());
    assert_eq!(s.sh("ls ../home/workspaces; git worktree list | wc -l; git branch"), "1\n* main");
}

#[test]
fn a_slow_teardown_of_one_spare_does_not_delay_taking_another() {
    let s = test_home();
    let slow = "teardown = 'gate teardown'\nteardown_timeout = '1h'";
    configure(&s, 2, slow);
    has_spares(&s, 2);
    configure(&s, 1, slow);
    s.at_gate("teardown");
    let id = s.add("touch c", "");
    assert_has!(s.reaches(id, "needs_you")["workspace"], "workspaces/ready-");

    s.open("teardown");
    s.approve(id);
    has_spares(&s, 1);
}

#[test]
fn a_spare_whose_setup_fails_is_not_used_and_the_task_asks_as_usual() {
    let s = test_home();
    configure(&s, 1, "setup = 'echo BROKEN; false'");
    s.sh("inspan daemon start");
    eventually("the fault", || s.sh("inspan daemon status").contains("BROKEN"));
    assert_has!(s.ask(s.add_auto("touch c"), "stuck")["detail"], "BROKEN");
}

#[test]
fn a_kill_while_a_spare_is_made_or_taken_loses_nothing() {
    for point in ["spare-before-setup", "spare-after-branch"] {
        let s = test_home();
        configure(&s, 1, SETUP);
        s.arm(point);
        eventually("a spare", || {
            s.try_sh("inspan list");
            s.try_sh("inspan daemon status").out.contains("Spare workspaces: 1")
        });
        let seen = seen_by(&s, s.add_auto(REPORT));
        assert_eq!((seen.len(), &seen[1], s.sh("ls ../faults")), (3, &seen[2], String::new()));
        has_spares(&s, 1);
        eventually("no worktree but the new spare", || s.sh("git worktree list | wc -l") == "2");
    }
}

#[test]
fn a_manual_change_to_a_spare_never_becomes_a_tasks_work() {
    let s = test_home();
    configure(&s, 1, SETUP);
    for (change, n) in
        ["touch junk", "rm b", "touch junk; git add junk; git commit -qm x"].iter().zip(1..)
    {
        has_spares(&s, 1);
        s.sh(&format!("cd ../home/workspaces/ready-$(ls ../home/spares)/repo; {change}"));
        s.reaches(s.add_auto(&format!("touch f{n}")), "done");
        assert_eq!(s.sh("git show --format= --name-only"), format!("f{n}"));
    }
}

#[test]
fn spares_are_made_once_trusted_and_survive_a_deleted_base() {
    let s = test_home();
    s.write("repo/.inspan/config.toml", SETUP);
    s.sh("git add .; git commit -qm setup; git branch brief");
    configure(&s, 1, "");
    s.sh("inspan daemon start");
    eventually("the log", || s.sh("inspan daemon log").contains("not trusted"));
    s.sh("inspan trust");
    has_spares(&s, 1);
    eventually("no fault", || !s.sh("inspan daemon status").contains("Fault"));

    s.reaches(s.add("touch c", "--base brief --auto-land --check true"), "done");
    has_spares(&s, 1);
    s.sh("git branch -D brief");
    configure(&s, 2, "");
    has_spares(&s, 2);
}

#[test]
fn daemon_status_says_why_there_is_no_spare() {
    let s = test_home();
    s.sh("inspan daemon start");
    let says = |text| eventually(text, || s.sh("inspan daemon status").contains(text));
    configure(&s, 1, "setup = 'touch junk'");
    says("have git ignore what `setup` writes");
    s.configure("[repos.'~/gone']\nspare_workspaces = 1");
    says("it is not a repository");
}

#[test]
fn a_large_repository_gets_a_spare_that_runs_nothing_until_a_task_takes_it() {
    let s = test_home();
    s.configure("setup = 'echo setup >>$ROOT/ran'");
    s.program("repo/.git/hooks/post-checkout", "echo hook >>$ROOT/ran");
    // Long paths make the index large with few files.
    let dir = vec!["d".repeat(200); 3].join("/");
    (0..1_700).for_each(|n| s.write(&format!("repo/{dir}/{n}"), ""));
    s.sh("git add .; git commit -qm large");
    let work = "pwd >$ROOT/place; cp a seen";
    s.ask(s.add(work, ""), "approval");
    has_spares(&s, 1);
    let ran_for_one_task = s.read("ran");
    assert_eq!(ran_for_one_task, "hook\nsetup\n");

    s.sh("echo newer >a; git commit -qam newer; rm ../ran");
    s.ask(s.add(work, ""), "approval");
    assert_has!(s.read("place"), "workspaces/ready-");
    assert_has!(s.read("ran"), "hook\n");
    assert_eq!(s.sh("cat $(inspan path 2)/seen"), "newer");

    has_spares(&s, 1);
    s.configure("spare_workspaces = 0");
    has_spares(&s, 0);
}
