//! Where the user's config is, and how an edit of it applies.

use inspan_testkit::{assert_has, eventually};

use crate::test_home;

#[test]
fn an_edit_applies_with_no_restart_and_no_command() {
    let s = test_home();
    s.configure("slots = 1");
    s.add("gate first", "");
    s.add("gate second", "");
    s.at_gate("first");
    s.configure("slots = 2");
    s.at_gate("second");
}

#[test]
fn a_broken_edit_is_reported_and_the_last_good_config_stays_in_force() {
    let s = test_home();
    let id = s.add("touch c", "--paused");
    s.write("home/config.toml", "\nslotz = 2\n");
    assert_has!(s.try_sh("inspan add x").ends(2).err, "config.toml:2", "`slots`");
    assert_has!(s.try_sh("inspan list").ends(0).err, "config.toml:2", "last good");
    assert_has!(s.try_sh("inspan doctor").ends(1).out, "config.toml:2");
    s.sh("inspan daemon restart; inspan resume 1");
    s.approve(id);
}

#[test]
fn with_no_config_the_files_go_in_the_xdg_directories() {
    let mut s = test_home();
    s.set("INSPAN_HOME", "");
    assert_has!(s.try_sh("inspan add x").ends(2).err, "install Claude Code");
    s.sh("inspan init --check true; test -f ~/.config/inspan/config.toml -a -f ~/.local/share/inspan/inspan.db");
}

#[test]
fn the_machine_is_kept_awake_only_while_there_is_work_and_the_setting_is_on() {
    let s = test_home();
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
