//! The terminal board's hold on its terminal and on the daemon.

use inspan_sys::process::Signal;
use inspan_testkit::{Terminal, assert_has};

use crate::test_home;

#[test]
fn an_open_board_waits_for_a_daemon_that_was_stopped() {
    let s = test_home();
    let mut terminal = s.terminal(&[], 80);
    terminal.shows("yet");
    s.add("First", "--paused");
    terminal.shows("First");
    s.sh("inspan daemon stop");
    terminal.shows("waiting for the daemon");
    assert_ne!(s.try_sh("inspan daemon status").code, 0);
    s.add("Zebra", "--paused");
    terminal.shows("Zebra");
}

#[test]
fn the_terminal_is_given_back_however_the_board_ends() {
    let s = test_home();
    assert_has!(s.try_sh("inspan").ends(2).err, "needs a terminal");
    for signal in [None, Some(Signal::TERM), Some(Signal::HUP)] {
        let mut command = s.command("sh");
        command.args([
            "-c",
            "trap : TERM HUP; stty -g >../before; inspan; echo status=$?; stty -g >../after",
        ]);
        let mut terminal = Terminal::run(command, 80);
        terminal.expect("yet");
        match signal {
            Some(signal) => terminal.signal(signal),
            None => terminal.press("q"),
        }
        assert_has!(terminal.expect("status=0"), "\x1b[?1000;1006l", "\x1b[?1049l", "\x1b[?25h");
        terminal.exit_code();
        assert_ne!(s.read("before"), "");
        assert_eq!(s.read("before"), s.read("after"));
    }
}

#[test]
fn a_late_ctrl_c_for_a_program_that_had_the_terminal_does_not_end_the_board() {
    let s = test_home();
    let mut terminal = s.terminal(&[], 80);
    terminal.shows("yet");
    terminal.signal(Signal::INT);
    s.add("Zebra", "--paused");
    terminal.shows("Zebra");
}
