//! `init` tries the setup and the check on the base.

use inspan_testkit::{TestHome, assert_has, eventually, kill, until_dead};
use serde_json::json;

use crate::dependencies::{project, steps};
use crate::test_home;

fn leftovers(s: &TestHome) -> String {
    s.sh("find ../home/trials ../home/workspaces .git/worktrees -mindepth 1 -maxdepth 1 2>/dev/null || true")
}

#[test]
fn a_trial_shows_its_steps_leaves_nothing_and_warms_the_first_task() {
    let s = project("x");
    let ran = s.try_sh("inspan init --check node_modules/.bin/show-a").ends(0);
    assert_has!(
        ran.err,
        "Trying the detected setup on the base: npm",
        "The setup passed",
        "The check passed"
    );
    assert_eq!(leftovers(&s), "");
    assert_eq!(steps(&s, s.add("touch c", "--auto-land")), "work check");
}

#[test]
fn a_trial_says_what_is_missing_or_blocked_and_init_still_succeeds() {
    let s = test_home();
    s.configure("sandbox_caches = []");
    let cases = [
        ("absent --all", "`absent` is not on PATH"),
        ("touch ~/planted", "`sandbox_caches`"),
        ("echo more >>a", "It changed a, so every task would be sent back"),
        ("test -f .env", "only committed files"),
    ];
    for (check, advice) in cases {
        let report = s.json(&format!("init --check '{check}'"));
        assert_eq!((&report["written"], &report["trial"]["passed"]), (&json!(true), &json!(false)));
        assert_has!(report["trial"]["steps"][0]["advice"], advice);
    }
    assert!(!s.path("user/planted").exists());
    assert_eq!(s.json("init --no-trial")["trial"], json!(null));
}

#[test]
fn a_sandbox_block_is_explained_once() {
    let s = test_home();
    s.configure("sandbox_caches = []");
    let printed = s.try_sh("inspan init --check 'touch ~/planted'").ends(0).err;
    assert_eq!(printed.matches("The sandbox blocked").count(), 1, "{printed}");
}

#[test]
fn a_repositorys_own_commands_are_tried_only_once_trusted() {
    let s = test_home();
    s.write("repo/.inspan/config.toml", "setup = 'touch $ROOT/ran'\ncheck = 'true'");
    s.sh("git add .; git commit -qm config");
    assert_has!(s.try_sh("inspan init --shared").ends(0).err, "inspan trust");
    assert!(!s.path("ran").exists());
    s.sh("inspan trust");
    assert_eq!(s.json("init --shared")["trial"]["passed"], true);
    assert!(s.path("ran").exists());
}

#[test]
fn a_trial_that_is_killed_ends_its_script_and_is_torn_down_and_removed() {
    let s = test_home();
    s.configure("setup = 'echo $$ >$ROOT/pid; gate setup'\nteardown = 'touch $ROOT/torn-down'");
    let mut init = s.command("inspan").args(["init", "--json"]).spawn().unwrap();
    s.at_gate("setup");
    assert_eq!(s.json("doctor")["strays"], json!([]));
    kill(init.id());
    init.wait().unwrap();
    until_dead(s.read("pid"));
    eventually("its removal", || leftovers(&s).is_empty());
    assert!(s.path("torn-down").exists());
}

#[test]
fn the_daemon_removes_a_trial_that_a_reboot_cut_off() {
    let s = test_home();
    s.configure("setup = 'gate setup'");
    let mut init = s.command("inspan").args(["init", "--json"]).spawn().unwrap();
    s.at_gate("setup");
    s.reboot();
    init.wait().unwrap();
    assert_has!(leftovers(&s), "workspaces/trial-");
    s.sh("inspan daemon start");
    eventually("its removal", || leftovers(&s).is_empty());
}
