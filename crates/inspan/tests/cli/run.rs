//! `run`, as a person at a terminal has it.

use inspan_sys::process::Signal;
use inspan_testkit::{Terminal, TestHome, assert_has, is_alive};

use crate::test_home;

fn run(s: &TestHome, prompt: &str) -> Terminal {
    s.terminal(&["run", prompt, "--check", "true"], 80)
}

#[test]
fn run_shows_the_work_and_the_diff_and_takes_the_decision() {
    let s = test_home();
    let mut terminal = run(&s, "echo turn $((TURN * 11)); gate work; echo line $TURN >c");
    terminal.expect("turn 11");
    terminal.type_line("approve");
    terminal.expect("approve");
    s.kill_daemon();
    s.open("work");
    let shown = terminal.expect("[1] approve");
    assert_has!(shown, "+line 1");
    assert!(!shown.contains("turn 11"), "the log went on from where it was: {shown}");

    terminal.type_line("a bit short");
    terminal.expect("[1] approve");
    terminal.type_line("reject make it two");
    assert_has!(terminal.expect("[1] approve"), "turn 22", "+line 2");
    terminal.type_line("y");
    terminal.expect("landed");
    assert_eq!((terminal.exit_code(), s.read("repo/c")), (Some(0), "line 2\n".into()));
}

#[test]
fn ctrl_c_or_a_closed_terminal_only_detaches() {
    for signal in [Signal::INT, Signal::HUP] {
        let s = test_home();
        let mut terminal = run(&s, "echo at $((6 * 7)); gate work; touch c");
        terminal.expect("at 42");
        let daemon = s.json("daemon status")["pid"].clone();
        terminal.signal(signal);
        terminal.exit_code();
        s.open("work");
        s.approve(1);
        assert!(is_alive(daemon) && s.messages_to(1).len() == 1);
    }
}

#[test]
fn without_a_terminal_run_exits_as_wait_does() {
    let s = test_home();
    assert_has!(
        s.try_sh("inspan run 'echo $((6 * 7)); touch c'").ends(3).out,
        "42",
        "inspan approve 1"
    );
    assert_eq!(s.json("run 'touch d' --auto-land --no-check")["state"], "done");
}

#[test]
fn with_no_terminal_run_stops_at_the_approval_and_shows_its_evidence() {
    let s = test_home();
    let out = s.try_sh("inspan run 'echo line >c' --check true").ends(3).out;
    assert_has!(out, "Size      1 file, +1 -0", "inspan approve 1");
}
