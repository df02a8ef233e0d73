//! Where the user's config is, and how an edit of it applies.

use std::fs::File;
use std::io::{Write, read_to_string};
use std::net::TcpStream;

use inspan_testkit::{TIMEOUT, assert_has, eventually};

use crate::fixtures::web_client::WebClient;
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
fn an_edit_applies_after_the_config_has_become_a_symlink() {
    let s = test_home();
    s.configure("slots = 1");
    for gate in ["first", "second", "third"] {
        s.add(&format!("gate {gate}"), "");
    }
    s.at_gate("first");
    let with_slots =
        |slots| format!("sed 's/^slots = 1/slots = {slots}/' old.toml >dotfiles/inspan.toml");
    s.sh(&format!(
        "cd ..; cp home/config.toml old.toml; mkdir dotfiles; {}; ln -sf $PWD/dotfiles/inspan.toml home/config.toml",
        with_slots(2)
    ));
    s.at_gate("second");
    s.sh(&format!("cd ..; {}", with_slots(3)));
    s.at_gate("third");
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
fn a_read_of_the_config_that_hangs_holds_up_no_request_that_does_not_need_it() {
    let s = test_home();
    let client = WebClient::open(&s);
    let config = s.path("home/config.toml");
    s.sh("cd ../home; cp config.toml good; mkfifo pipe; mv pipe config.toml");
    let mut status = TcpStream::connect(&client.address).unwrap();
    status.set_read_timeout(Some(TIMEOUT)).unwrap();
    write!(
        status,
        "GET /v1/daemon HTTP/1.0\r\nHost: {}\r\n{}\r\n",
        client.address,
        client.bearer()
    )
    .unwrap();
    // This returns once the daemon has the pipe open, and its read lasts until this end is closed.
    let pipe = File::options().write(true).open(&config).unwrap();
    // The first could overtake the request for the status.
    for _ in 0..2 {
        assert_eq!(client.get("/v1/openapi.json").status, 200);
    }
    s.sh("mv ../home/good ../home/config.toml");
    drop(pipe);
    assert_has!(read_to_string(status).unwrap(), " 200 ");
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
