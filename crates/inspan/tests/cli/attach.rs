//! Terminal agents that inspan does not know, and `attach`.

use inspan_testkit::{Sandbox, Terminal, assert_has, until};
use serde_json::json;

use crate::host::Viewer;
use crate::sandbox;

fn with_terminal(script: &str, more: &str) -> Sandbox {
    let s = sandbox();
    s.program("bin/tui", script);
    s.configure(&format!(
        "agent = 'tui'\n[agents.tui]\nkind = 'terminal'\ncommand = ['tui']\n{more}"
    ));
    s
}

fn attach(s: &Sandbox, flags: &[&str]) -> Terminal {
    let mut command = s.command("inspan");
    command.args(["attach", "1"]).args(flags);
    Terminal::run(command, 80)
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
fn done_takes_a_still_terminals_turn_as_finished() {
    let s = with_terminal("read -r prompt; touch c; gate never", "quiet_after = '1s'");
    s.add("go", "");
    s.at_gate("never");
    until("the answer to be taken", || {
        (s.try_sh(&format!("inspan answer {} done", s.ask(1, "stuck")["id"])).code == 0)
            .then_some(())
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
    let (mut wide, mut narrow) =
        (Viewer::join(&run, "controller"), Viewer::join(&run, "controller"));
    let resize = |viewer: &mut Viewer, cols, rows| {
        viewer.send(&json!({"type": "resize", "cols": cols, "rows": rows}).to_string())
    };
    let has_size = |size: &str| {
        let device = format!("/proc/{}/fd/0", run["pid"]);
        until(size, || {
            (!cfg!(target_os = "linux") || s.sh(&format!("stty size <{device}")) == size)
                .then_some(())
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
    until("the screen", || {
        wide.send(r#"{"type": "repaint"}"#);
        (wide.next("paint")["text"] == "ready").then_some(())
    });

    s.sh("inspan send 1 \"$(printf 'one\\n\\n\\033[201~two')\"");
    until("the paste", || (s.read("keys") == "\x1b[200~one\n\n[201~two\x1b[201~\r").then_some(()));
}

#[test]
fn attach_shows_the_conversation_so_far_and_sends_what_is_typed() {
    let s = sandbox();
    s.add("echo turn $((TURN * 11)); gate work; touch c", "");
    s.at_gate("work");
    let mut terminal = attach(&s, &[]);
    terminal.expect("turn 11");
    terminal.type_line("one more thing");
    terminal.expect("message queued");
    s.open("work");
    terminal.expect("turn 22");
    s.approve(1);
    assert_eq!((terminal.exit_code(), s.heard(1)[1].as_str()), (Some(0), "one more thing"));
    assert_has!(s.try_sh("inspan takeover 1").ends(2).err, "needs a terminal");
}

#[test]
fn a_long_message_arrives_whole_and_none_is_typed_while_a_person_is_asked_to_look() {
    let s = with_terminal("head -2 >c", "quiet_after = '3s'");
    let long = "é".repeat(5_000);
    s.add(&long, "");
    until("the prompt", || s.sh("inspan log 1").contains("> é").then_some(()));
    s.ask(1, "stuck");
    s.sh("inspan send 1 later");
    s.sh("inspan daemon restart");
    assert_eq!(s.show(1)["messages"][0]["delivery"], json!(null));
    s.answer(&s.ask(1, "stuck"), "retry");
    until("the turn to end", || s.sh("inspan log 1").contains("finished").then_some(()));
    s.approve(1);
    assert!(s.read("repo/c") == format!("{long}\nlater\n"));
}
