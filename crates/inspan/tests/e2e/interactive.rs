//! Claude Code and Codex in their own interfaces, and `attach` in a real terminal.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, is_alive, until, until_dead};
use serde_json::json;

use crate::agent_fixture::{AgentFixture, conversations};
use crate::tmux::Window;

const AGENTS: [&str; 2] = ["claude", "codex"];

fn make(file: &str) -> Reply {
    Reply::Escalate(format!("sh -c 'touch {file}; echo made_{file} | tr a-z A-Z'"))
}

/// As for a person who has used the agent in this repository before.
pub(crate) fn as_returning_user(
    agent: &'static str,
    rules: Vec<(&'static str, Reply)>,
) -> AgentFixture {
    let s = AgentFixture::new(agent, rules);
    let projects = json!({s.path("repo").to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    let state = json!({"hasCompletedOnboarding": true, "projects": projects, "customApiKeyResponses": {"approved": ["dummy"]}});
    s.write("user/.claude.json", state.to_string());
    s.configure(&format!("[agents.native]\nkind = 'terminal'\ncommand = ['{agent}']"));
    s
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_takeover_keeps_the_history_and_is_the_only_writer() {
    for agent in AGENTS {
        let s = as_returning_user(
            agent,
            vec![
                ("BY_HAND", Reply::Say("HEARD_YOU")),
                ("handed it back", make("c")),
                ("BEGIN", make("never")),
            ],
        );
        s.ask(s.add("BEGIN", "--mode ask --allow \"sh -c 'touch c*\""), "permission");
        let headless = s.live_run(1)["pid"].clone();
        let window = Window::open(&s, "takeover", "inspan takeover 1");
        window.shows("BEGIN");
        assert!(!is_alive(headless));
        assert_eq!(s.show(1)["state"], "paused");
        window.enter("BY_HAND");
        window.shows("HEARD_YOU");
        window.enter("/exit");
        window.shows("EXIT=0");

        let task = s.approve(1);
        assert_has!(
            s.model.requests_with("handed it back")[0].history,
            "BEGIN",
            "BY_HAND",
            "HEARD_YOU"
        );
        assert_eq!(conversations(&task).len(), 1, "{agent}");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_board_writes_to_an_agent_and_takes_it_over() {
    let rules = [("BY_HAND", "HEARD_YOU"), ("take a look", "LOOKED"), ("BEGIN", "BEGUN")];
    let s =
        as_returning_user("claude", rules.map(|(heard, said)| (heard, Reply::Say(said))).into());
    s.reaches(s.add("BEGIN", ""), "needs_you");
    let window = Window::open(&s, "board", "inspan");
    window.shows_now("Inbox 1");
    window.tmux("send-keys", "Enter m 'take a look' Enter");
    window.shows_now("LOOKED");
    s.reaches(1, "needs_you");
    window.tmux("send-keys", "T");
    window.shows_now("Claude Code");
    window.shows_now("LOOKED");
    window.enter("BY_HAND");
    window.shows("HEARD_YOU");
    window.enter("/exit");
    window.shows_now("Schedules");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_chat_outlives_a_detach_and_goes_to_the_check_when_the_person_leaves() {
    for agent in AGENTS {
        let s = as_returning_user(
            agent,
            vec![
                ("FIXED", Reply::bash("touch d")),
                ("BEGIN", Reply::bash("touch c")),
                ("", Reply::Say("ALL_SET")),
            ],
        );
        let first =
            Window::open(&s, "first", "inspan chat BEGIN --check \"test -f d || ! echo FIXED\"");
        first.shows("ALL_SET");
        first.tmux("send-keys", "C-]");
        first.shows("EXIT=0");
        assert_eq!(s.show(1)["state"], "paused");

        let second = Window::open(&s, "second", "inspan attach 1");
        second.shows("ALL_SET");
        second.enter("/exit");
        assert_eq!(conversations(&s.approve(1)).len(), 1, "{agent}");
        second.shows("EXIT=0");
        assert_eq!(s.sh("ls c d"), "c\nd");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_terminal_agents_state_comes_from_hooks_that_outlast_the_daemon() {
    for agent in AGENTS {
        let s = as_returning_user(
            agent,
            vec![
                ("NOT_THAT", Reply::Say("Fine.")),
                ("!ls", make("denied")),
                ("/clear", Reply::Escalate("gate tool; touch c".into())),
            ],
        );
        s.add("/clear", "--agent native --no-sandbox");
        let ask = s.ask(1, "permission");
        assert_eq!(s.json("send 1 '!ls'")["status"], "queued");
        assert_eq!(s.ask(1, "permission"), ask);
        let host = s.live_run(1)["host_pid"].clone();
        s.answer(&ask, "allow");
        s.at_gate("tool");
        s.kill_daemon();
        s.open("tool");
        until_dead(&host);

        s.answer(&s.ask(1, "permission"), "deny --note NOT_THAT");
        let task = s.approve(1);
        assert_eq!(
            (s.sh("ls").as_str(), &task["summary"]),
            ("a\nb\nc", &json!("Fine.")),
            "{agent}"
        );
        assert_has!(s.model.requests_with("NOT_THAT")[0].history, "/clear", "!ls");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_dialog_that_fires_no_hook_is_shown_to_a_person() {
    let s = as_returning_user("claude", Vec::new());
    s.write("user/.claude.json", json!({"hasCompletedOnboarding": true}).to_string());
    s.configure("[agents.native]\nkind = 'terminal'\ncommand = ['claude']\nquiet_after = '1s'");
    s.add("BEGIN", "--agent native");
    let shown = until("the dialog", || {
        Some(s.ask(1, "stuck")).filter(|ask| ask["detail"].to_string().contains("rust"))
    });
    assert_has!(shown["remedy"], "inspan attach 1");
    assert!(s.model.requests_with("").is_empty());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn attach_restores_a_terminal_exactly() {
    let s = AgentFixture::new("claude", Vec::new());
    let draw = r"printf '\033[31;1mred 中文\033[m plain\n'; seq 40; printf '\033[?1049h\033[?1000h\033[3;20r\033[5;9H\033[44mblue\033[m DRAWN\033[7;3H'";
    s.program(
        "bin/draw",
        &format!("{draw}; gate drawn; printf 'here\\033[?1049lBACK'; gate never"),
    );
    s.configure("[agents.draw]\nkind = 'terminal'\ncommand = ['draw', '{prompt}']");
    s.add("x", "--agent draw");
    s.at_gate("drawn");
    let direct = Window::open(&s, "direct", "draw");
    let attached = Window::open(&s, "attached", "inspan attach 1");
    let state = |window: &Window| {
        let format = "'#{cursor_x} #{cursor_y} #{alternate_on} #{mouse_standard_flag} #{scroll_region_upper} #{scroll_region_lower}'";
        (
            window.tmux("capture-pane", "-pe"),
            window.tmux("display-message", &format!("-p {format}")),
        )
    };
    [&direct, &attached].iter().for_each(|window| window.shows("DRAWN"));
    assert_eq!(state(&attached), state(&direct));

    s.open("drawn");
    [&direct, &attached].iter().for_each(|window| window.shows("BACK"));
    let last_lines = |window: &Window| {
        window
            .tmux("capture-pane", "-pe -S -")
            .lines()
            .rev()
            .take(42)
            .collect::<Vec<_>>()
            .join("\n")
    };
    assert_eq!(last_lines(&attached), last_lines(&direct));
}
