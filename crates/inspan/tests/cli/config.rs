//! The config, `init`, `doctor` and `daemon install`.

use inspan_testkit::{assert_has, eventually};

use crate::sandbox;

#[test]
fn an_edit_applies_with_no_restart_and_no_command() {
    let s = sandbox();
    s.configure("slots = 1");
    s.add("gate first", "");
    s.add("gate second", "");
    s.at_gate("first");
    s.configure("slots = 2");
    s.at_gate("second");
}

#[test]
fn a_broken_edit_is_reported_and_the_last_good_config_stays_in_force() {
    let s = sandbox();
    let id = s.add("touch c", "--paused");
    s.write("home/config.toml", "\nslotz = 2\n");
    assert_has!(s.try_sh("inspan add x").ends(2).err, "config.toml:2", "`slots`");
    assert_has!(s.try_sh("inspan list").ends(0).err, "config.toml:2", "last good");
    assert_has!(s.try_sh("inspan doctor").ends(1).out, "config.toml:2");
    s.sh("inspan daemon restart; inspan resume 1");
    s.approve(id);
}

#[test]
fn init_proposes_the_check_that_it_finds() {
    let cases = [
        ("Cargo.toml", "[package]", "cargo test"),
        ("package.json", r#"{"scripts": {"test": "jest"}}"#, "npm test"),
        ("tests/test_it.py", "", "pytest"),
        ("go.mod", "module x", "go test ./..."),
        ("Makefile", "all:\ntest: all\n", "make test"),
    ];
    for (file, contents, check) in cases {
        let s = sandbox();
        s.configure("# my comment");
        s.write(&format!("repo/{file}"), contents);
        s.sh("inspan init; inspan init");
        assert_eq!(s.json("add x --paused")["check"], check);
        assert_has!(s.read("home/config.toml"), "# my comment");
    }
}

#[test]
fn with_no_config_the_files_go_in_the_xdg_directories() {
    let mut s = sandbox();
    s.set("INSPAN_HOME", "");
    assert_has!(s.try_sh("inspan add x").ends(2).err, "install Claude Code");
    s.sh("inspan init --check true; test -f ~/.config/inspan/config.toml -a -f ~/.local/share/inspan/inspan.db");
}

#[test]
fn doctor_names_an_agent_that_is_missing() {
    let s = sandbox();
    assert_has!(s.sh("inspan doctor"), "ok       git", "warning  agent claude", "ok       store");
    s.configure("agent = 'gone'\n[agents.gone]\nkind = 'command'\ncommand = ['no-such-agent']");
    assert_has!(s.try_sh("inspan doctor").ends(1).out, "`no-such-agent` was not found");
}

#[test]
fn the_installed_service_leaves_hosts_alone() {
    let s = sandbox();
    let unit = s.sh("cat \"$(inspan daemon install)\"");
    let setting =
        if cfg!(target_os = "macos") { "AbandonProcessGroup" } else { "\nKillMode=process\n" };
    assert_has!(unit, setting, s.path("home").display());
}

#[test]
fn the_machine_is_kept_awake_only_while_there_is_work_and_the_setting_is_on() {
    let s = sandbox();
    s.program("bin/systemd-inhibit", "echo on >>$ROOT/awake; cat; echo off >>$ROOT/awake");
    s.configure("keep_awake = false");
    s.ask(s.add("touch c", ""), "approval");
    s.configure("");
    let id = s.add("gate work; touch d", "");
    eventually("sleep to be held off", || s.read("awake") == "on\n");
    s.open("work");
    s.ask(id, "approval");
    eventually("sleep to be allowed", || s.read("awake") == "on\noff\n");
}
