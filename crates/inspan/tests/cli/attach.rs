//! Terminal agents that inspan does not know, and `attach`.

use inspan_sys::process::{self, Signal};
use inspan_testkit::{Terminal, TestHome, assert_has, eventually, until};
use serde_json::{Value, json};

use crate::fixtures::viewer::Viewer;
use crate::test_home;

fn with_terminal(script: &str, more: &str) -> TestHome {
    let s = test_home();
    s.program("bin/tui", script);
    s.configure(&format!(
        "agent = 'tui'\n[agents.tui]\nkind = 'terminal'\ncommand = ['tui']\n{more}"
    ));
    s
}

fn attach(s: &TestHome, flags: &[&str]) -> Terminal {
    s.terminal(&[&["attach", "1"], flags].concat(), 80)
}

#[test]
fn messages_are_typed_once_in_order_and_as_text() {
    let s = with_terminal(
        "while read -r line; do echo \"$line\" >>heard; test \"$line\" != /clear || exit 0; done",
        "",
    );
    s.add("--help", "");
    s.sh("inspan send 1 '- [ ] fix'; inspan send 1 '$(id)'");
    s.live_run(1);
    s.sh("inspan send 1 \"$(printf '!ls\\003\\004')\"; inspan send 1 /clear");
    s.approve(1);
    assert_eq!(s.read("repo/heard"), "--help\n- [ ] fix\n$(id)\n!ls\n/clear\n");
}

#[test]
fn a_silent_dialog_is_shown_and_a_person_can_attach_and_answer_it() {
    let s = with_terminal(
        "read -r prompt; printf 'Overwrite? (y/n) '; read -r key; echo $key >c",
        "quiet_after = '1s'",
    );
    s.add("go", "");
    let ask = until("the dialog", || {
        Some(s.ask(1, "stuck")).filter(|ask| ask["detail"].to_string().contains("Overwrite?"))
    });
    assert_eq!(ask["choices"], json!(["retry", "done", "cancel"]));

    let mut observer = attach(&s, &["--observe"]);
    observer.expect("Overwrite?");
    observer.type_line("n\x1d");
    assert_eq!(observer.exit_code(), Some(0));
    let mut controller = attach(&s, &[]);
    controller.expect("Overwrite?");
    controller.type_line("y");
    controller.expect("approval");
    s.approve(1);
    assert_eq!((controller.exit_code(), s.read("repo/c")), (Some(0), "y\n".into()));
}

#[test]
fn answering_done_ends_the_turn_of_an_idle_terminal() {
    let s = with_terminal("read -r prompt; touch c; gate never", "quiet_after = '1s'");
    s.add("go", "");
    s.at_gate("never");
    eventually("the answer to be taken", || {
        s.try_sh(&format!("inspan answer {} done", s.ask(1, "stuck")["id"])).code == 0
    });
    s.approve(1);
}

#[test]
fn the_size_recovers_and_a_paste_stays_one_block() {
    let s = with_terminal(
        "stty raw -echo; printf '\\033[?2004hready'; exec cat >$ROOT/keys",
        "quiet_after = '1h'",
    );
    s.write(
        "home/config.toml",
        s.read("home/config.toml").replace("['tui']", "['tui', '{prompt}']"),
    );
    let run = s.live_run(s.add("go", ""));
    let mut wide = Viewer::join(&run, "controller");
    let mut narrow = Viewer::join(&run, "controller");
    let resize = |viewer: &mut Viewer, cols, rows| {
        viewer.send(&json!({"type": "resize", "cols": cols, "rows": rows}).to_string())
    };
    let has_size = |size: &str| {
        let device = format!("/proc/{}/fd/0", run["pid"]);
        eventually(size, || {
            !cfg!(target_os = "linux") || s.sh(&format!("stty size <{device}")) == size
        });
    };
    resize(&mut wide, 200, 50);
    resize(&mut narrow, 40, 60);
    has_size("50 40");
    drop(narrow);
    has_size("50 200");
    resize(&mut wide, 1, 1);
    has_size("5 20");
    resize(&mut wide, 200, 50);
    has_size("50 200");
    eventually("the screen", || {
        wide.send(r#"{"type": "repaint"}"#);
        wide.next("paint")["text"] == "ready"
    });

    s.sh("inspan send 1 \"$(printf 'one\\n\\n\\033[201~two')\"");
    eventually("the paste", || s.read("keys") == "\x1b[200~one\n\n[201~two\x1b[201~\r");
}

#[test]
fn attach_shows_the_conversation_so_far_and_sends_what_is_typed() {
    let s = test_home();
    s.add("echo turn $((TURN * 11)); gate work; touch c", "");
    s.at_gate("work");
    let mut terminal = attach(&s, &[]);
    terminal.expect("turn 11");
    terminal.type_line("one more thing");
    terminal.expect("message queued");
    s.open("work");
    terminal.expect("turn 22");
    s.approve(1);
    assert_eq!((terminal.exit_code(), s.messages_to(1)[1].as_str()), (Some(0), "one more thing"));
    assert_has!(s.try_sh("inspan takeover 1").ends(2).err, "needs a terminal");
}

#[test]
fn a_long_message_arrives_whole_and_none_is_typed_while_a_person_is_asked_to_look() {
    let s = with_terminal("head -2 >c", "quiet_after = '3s'");
    let long = "é".repeat(5_000);
    s.add(&long, "");
    eventually("the prompt", || s.sh("inspan log 1").contains("> é"));
    s.ask(1, "stuck");
    s.sh("inspan send 1 later");
    s.sh("inspan daemon restart");
    assert_eq!(s.show(1)["messages"][0]["delivery"], json!(null));
    s.answer(&s.ask(1, "stuck"), "retry");
    eventually("the turn to end", || s.sh("inspan log 1").contains("finished"));
    s.approve(1);
    assert!(s.read("repo/c") == format!("{long}\nlater\n"));
}

/// A sandbox whose agent echoes what is typed in capitals, and records it in `keys`.
fn with_echo() -> (TestHome, Value) {
    let echo = "read -r prompt; stty raw -echo; printf ready
        while key=$(head -c1 | tr a-z A-Z); do printf %s $key >>$ROOT/keys; printf %s $key; done";
    let s = with_terminal(echo, "quiet_after = '1h'");
    let run = s.live_run(s.add("go", ""));
    (s, run)
}

#[test]
fn keys_and_their_echo_do_not_go_through_attach() {
    let (s, _) = with_echo();
    let mut controller = attach(&s, &[]);
    let mut observer = attach(&s, &["--observe"]);
    controller.expect("ready");
    controller.signal(Signal::STOP);
    controller.press("abc");
    controller.expect("ABC");
    observer.shows("readyABC");

    controller.signal(Signal::CONT);
    controller.press("d\x1de");
    assert_eq!(controller.exit_code(), Some(0));
    observer.shows("readyABCD");
    assert_eq!(s.read("keys"), "ABCD");
}

#[test]
fn the_terminal_is_restored_however_attach_ends() {
    for signal in [Signal::HUP, Signal::KILL] {
        let (s, _) = with_echo();
        let mut shell = s.command("sh");
        let attach = "sh -c 'echo $$ >$ROOT/pid; exec inspan attach 1'";
        shell.args(["-c", &format!("{attach}; echo back; read -r line; echo \"got $line\"")]);
        let mut terminal = Terminal::run(shell, 80);
        terminal.expect("ready");
        process::find(s.read("pid").trim().parse().unwrap()).unwrap().unwrap().signal(signal);
        terminal.expect("back");
        terminal.type_line("for the shell");
        terminal.expect("got for the shell");
        assert_eq!(s.read("keys"), "");
    }
}

#[test]
fn a_host_that_hangs_does_not_keep_the_terminal() {
    let (s, run) = with_echo();
    let mut terminal = attach(&s, &[]);
    terminal.expect("ready");
    let host = process::find(run["host_pid"].as_u64().unwrap() as u32).unwrap().unwrap();
    host.signal(Signal::STOP);
    terminal.press("\x1d");
    terminal.expect("does not answer");
    assert_eq!(terminal.exit_code(), Some(1));
}

#[test]
fn a_shell_that_takes_its_terminal_back_from_a_stopped_attach_gets_its_keys() {
    let (s, _) = with_echo();
    let mut shell = s.command("sh");
    let script = "exec 3<&0; inspan attach 1 <&3 & echo $! >$ROOT/pid
        gate stopped; stty sane; echo back; gate typed; read -r line; echo \"got $line\"; wait";
    shell.args(["-c", script]);
    let mut terminal = Terminal::run(shell, 80);
    terminal.expect("ready");
    s.at_gate("stopped");
    let attach = process::find(s.read("pid").trim().parse().unwrap()).unwrap().unwrap();
    attach.signal(Signal::STOP);
    s.open("stopped");
    terminal.expect("back");
    terminal.type_line("for the shell");
    attach.signal(Signal::CONT);
    terminal.expect("Detached");
    s.open("typed");
    terminal.expect("got for the shell");
    assert_eq!(s.read("keys"), "");
}

#[test]
fn a_terminal_that_falls_behind_a_flood_skips_to_its_end_and_still_detaches() {
    let flood = "read -r prompt; echo ready; gate flood; seq 1500000; echo the end; gate done";
    let s = with_terminal(flood, "quiet_after = '1h'");
    s.live_run(s.add("go", ""));
    let mut terminal = attach(&s, &[]);
    terminal.expect("ready");
    terminal.while_unread(|| {
        s.open("flood");
        s.at_gate("done");
    });
    let shown = terminal.expect("the end");
    assert!(shown.len() < 5 << 20 && shown.contains("1499000"), "{} bytes", shown.len());
    terminal.press("\x1d");
    assert_eq!(terminal.exit_code(), Some(0));
}

#[test]
fn a_line_that_is_piped_in_is_a_message() {
    let s = with_terminal("read -r prompt; read -r line; echo $line >c", "quiet_after = '1h'");
    s.live_run(s.add("go", ""));
    let mut shell = s.command("sh");
    shell.args(["-c", "echo piped | inspan attach 1"]);
    let _terminal = Terminal::run(shell, 80);
    s.approve(1);
    assert_eq!(s.read("repo/c"), "piped\n");
}
