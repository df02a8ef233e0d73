//! A whole job on each board, with the real Claude Code: in tmux, and in Chromium.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{CommandOutput, TestHome, assert_has, eventually, ports};

use crate::agent_fixture::AgentFixture;
use crate::tmux::Window;

fn fixture() -> AgentFixture {
    let rules = vec![
        ("c:2: SAY_THREE", Reply::Use("Bash", serde_json::json!({"command": "echo three >>c"}))),
        ("MADE_42", Reply::Say("Wrote <img src=x onerror=alert(1)> in c.")),
        ("WRITE_C", Reply::bash("sh -c 'echo one >c; echo two >>c; echo MADE_$((6 * 7))'")),
    ];
    let s = AgentFixture::unconfined("claude", rules);
    s.configure("check = 'grep one c'\nscan_roots = ['~']\nallow = ['echo three >>c']");
    s
}

pub(crate) fn browse(s: &TestHome, script: &str) {
    let mut node = s.command("node");
    node.arg(format!("{}/tests/e2e/browser/{script}", env!("CARGO_MANIFEST_DIR")));
    node.env("CHROMIUM", std::env::var("INSPAN_E2E_CHROMIUM").unwrap());
    let [port] = ports();
    node.env("WEB_PORT", port.to_string());
    print!("{}", CommandOutput::of(&mut node).ends(0).out);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn in_the_terminal_from_adding_to_landing_with_a_restart_on_the_way() {
    let s = fixture();
    s.program("bin/edit", "echo \"editing $* in $PWD\" >$ROOT/edited");
    let window = Window::open(&s, "board", "EDITOR=\"edit -n\" inspan");
    let step = |shown: &str, keys: &str| {
        window.shows_now(shown);
        window.tmux("send-keys", keys);
    };
    step("No tasks yet", "a WRITE_C");
    step("[x] repo", "C-s");
    step("May the agent run", "Escape");
    window.shows_now("Inbox 1");

    let daemon = s.json("daemon status")["pid"].clone();
    s.kill_daemon();
    eventually("the board to start another", || s.try_sh("inspan daemon status").code == 0);
    assert_ne!(s.json("daemon status")["pid"], daemon);
    window.tmux("send-keys", "i");
    step("[1] Allow", "1");
    step("Land ", "d");
    step("2 + two", "G c SAY_THREE Enter");
    step("Send back with 1 comment", "n Enter");
    window.shows_now("- c:2: SAY_THREE");
    s.ask(1, "approval");

    window.tmux("send-keys", "E");
    eventually("the editor", || s.read("edited").contains("-n . in /"));
    step("[1] Approve", "S");
    step("This shell is in the workspace", "'cat c; exit' Enter");
    step("[1] Approve", "A");
    // The transcript scrolls this off the screen.
    window.shows("Ctrl-C detaches");
    window.tmux("send-keys", "C-c");
    step("[1] Approve", "d");
    window.shows_now("3 + three");
    step("[y] Approve", "y");
    window.shows_now("Landed on main");
    let commit = s.reaches(1, "done")["repos"][0]["landed_commit"].take();
    step(&format!("Landed on main as {}", &commit.as_str().unwrap()[..8]), "C-c");
    window.shows("EXIT=0");
    assert_eq!(s.read("repo/c"), "one\ntwo\nthree\n");
    assert_eq!(
        window.tmux("display", "-p '#{alternate_on} #{mouse_any_flag} #{cursor_flag}'"),
        "0 0 1"
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn in_a_browser_from_adding_to_landing_with_a_restart_on_the_way() {
    let s = fixture();
    s.new_repo("user/found");
    s.write("note.txt", "attached");
    browse(&s, "whole-job.js");
    assert_eq!(s.read("user/found/c"), "one\ntwo\nthree\n");
    assert_has!(s.model.requests_with("WRITE_C")[0].newest, "note.txt");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn in_a_browser_a_terminal_agent_is_watched_and_typed_to() {
    let s = fixture();
    s.configure(
        r#"[agents.tty]
        kind = "terminal"
        command = ["sh", "-c", 'printf "\033[31mName?\033[m "; read -r it; echo "Hello, $it!"; cat', "{prompt}"]"#,
    );
    s.add("x", "--agent tty");
    browse(&s, "terminal.js");
}
