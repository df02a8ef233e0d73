//! The whole job with Claude Code, and what is particular to it.

use inspan_testkit::mock_model::{INPUT_TOKENS, OUTPUT_TOKENS, Reply};
use inspan_testkit::{TestHome, assert_has, eventually, is_alive, kill, until, until_dead};
use serde_json::{Value, json};

use crate::agent_fixture::{AgentFixture, conversations};

fn question() -> Reply {
    let options =
        json!([{"label": "red", "description": "Warm"}, {"label": "blue", "description": "Cool"}]);
    let question = json!({"question": "Which colour?", "header": "Colour", "multiSelect": false, "options": options});
    Reply::Use("AskUserQuestion", json!({"questions": [question]}))
}

/// Each increase in the cost of task 1, in millionths of a dollar.
fn charges(s: &TestHome) -> Vec<u64> {
    let log = s.sh("inspan log 1 --json");
    let items = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    items.filter_map(|item| item["cost_micro_usd"].as_u64()).filter(|cost| *cost > 0).collect()
}

/// Every kind of exchange, in one conversation. `disrupt` is called in mid-turn, and at each ask.
fn whole_job(disrupt: impl Fn(&TestHome)) {
    let s = AgentFixture::unconfined(
        "claude",
        vec![
            ("NOTE_GREEN", Reply::bash("echo green >colour")),
            ("CHECK_RED", Reply::bash("touch repaired")),
            ("STEER", Reply::bash("touch steered")),
            ("\"blue\"", Reply::bash("gate turn")),
            ("NOT_THAT", question()),
            ("FIRST_42", Reply::bash("sh -c 'touch denied'")),
            ("BEGIN", Reply::bash("sh -c 'echo blue >colour; echo FIRST_$((6 * 7))'")),
        ],
    );
    let check = "--check 'test -f repaired || { echo CHECK_$(echo RED); false; }'";
    let id = s.add("BEGIN the work", &format!("--allow 'gate *' {check}"));
    let answer = |kind, words: &str, choice| {
        let ask = s.ask(id, kind);
        assert_has!(ask["question"], words);
        disrupt(&s);
        assert_eq!(s.ask(id, kind), ask);
        s.answer(&ask, choice);
    };
    answer("permission", "echo blue", "allow");
    answer("permission", "touch denied", "deny --note NOT_THAT");
    answer("question", "Which colour?", "blue");
    s.at_gate("turn");
    disrupt(&s);
    assert_eq!(s.json("send 1 STEER")["status"], "queued");
    disrupt(&s);
    s.open("turn");
    answer("approval", "passed", "reject --note NOTE_GREEN");
    let task = s.approve(id);

    assert_eq!(s.landed(), ["BEGIN the work"]);
    assert_eq!(s.sh("ls; cat colour"), "a\nb\ncolour\nrepaired\nsteered\ngreen");
    assert_eq!(conversations(&task).len(), 1);
    assert_has!(s.model.requests_with("NOTE_GREEN")[0].history, "BEGIN", "NOT_THAT", "CHECK_RED");
    assert!(
        ["BEGIN", "STEER", "CHECK_RED", "NOTE_GREEN"].iter().all(|marker| s
            .model
            .requests_with(marker)
            .len()
            == 1)
    );
    assert_eq!(
        task["runs"].as_array().unwrap().iter().filter(|run| run["step"] == "work").count(),
        3
    );
    assert!(task["messages"][0]["delivery"].is_string());

    // Every request costs the same.
    let requests = s.model.requests_with("").len() as u64;
    let price = charges(&s)[0];
    assert!(price > 0);
    let input_tokens = requests * INPUT_TOKENS;
    let output_tokens = requests * OUTPUT_TOKENS;
    let cost_usd = (requests * price) as f64 / 1e6;
    assert_eq!(
        task["usage"],
        json!({"input_tokens": input_tokens, "output_tokens": output_tokens, "cost_usd": cost_usd})
    );
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn permissions_a_question_a_message_a_repair_and_a_rejection_end_in_one_commit() {
    whole_job(|_| {});
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_whole_job_survives_a_daemon_killed_in_mid_turn_and_at_every_ask() {
    whole_job(TestHome::kill_daemon);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn run_works_at_a_terminal_with_no_config_and_no_prior_command() {
    let s = AgentFixture::new(
        "claude",
        vec![
            ("MADE_42", question()),
            ("\"blue\"", Reply::Say("Made the test pass, in blue.")),
            ("failing test", Reply::bash("sh -c 'echo fixed >a; echo MADE_$((6 * 7))'")),
        ],
    );
    s.sh("rm -r ../home");
    let mut terminal =
        s.terminal(&["run", "make the failing test pass", "--check", "grep fixed a"], 100);
    terminal.expect("[2] blue");
    terminal.type_line("2");
    let shown = terminal.expect("[1] approve");
    assert_has!(shown, "$0.0", "+fixed");
    assert_eq!(shown.matches("Made the test pass, in blue.").count(), 1, "{shown}");
    terminal.type_line("approve");
    assert_eq!(
        (terminal.exit_code(), s.landed()),
        (Some(0), vec!["make the failing test pass".to_owned()])
    );
    assert_has!(s.sh("inspan doctor"), "(Claude Code), logged in", "can be confined");
    assert_has!(s.try_sh("ANTHROPIC_API_KEY= inspan doctor").ends(1).out, "not logged in");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn messages_arrive_once_and_in_order_and_none_answers_a_prompt() {
    let s = AgentFixture::unconfined(
        "claude",
        vec![
            ("GATE_42", Reply::bash("sh -c 'touch c'")),
            ("BEGIN", Reply::bash("gate turn; echo GATE_42")),
        ],
    );
    s.sh("inspan add BEGIN --allow 'gate *' --allow 'echo *'; inspan send 1 M_STARTING");
    s.at_gate("turn");
    s.sh("inspan send 1 M_BUSY");
    s.open("turn");
    let ask = s.ask(1, "permission");
    assert_eq!(s.json("send 1 'allow M_PROMPT'")["status"], "queued");
    assert_eq!(s.ask(1, "permission"), ask);
    s.answer(&ask, "allow");
    s.ask(1, "approval");
    s.sh("inspan send 1 M_GONE");
    let task = s.approve(1);

    let history = &s.model.requests_with("M_GONE")[0].history;
    let spec: Vec<&str> =
        history.split_whitespace().filter(|word| word.starts_with("M_")).collect();
    assert_eq!(spec, ["M_STARTING", "M_BUSY", "M_PROMPT", "M_GONE"]);
    let deliveries: Vec<_> = task["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["delivery"].as_str().unwrap())
        .collect();
    assert_eq!(deliveries[1..], ["steer", "steer", "prompt"]);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn only_what_is_allowed_runs_unasked() {
    let s = AgentFixture::unconfined(
        "claude",
        vec![
            ("PLAIN", Reply::bash("tool one")),
            ("CHECK", Reply::bash("sh -c 'tool check'")),
            ("CHAINED", Reply::bash("tool two; sh -c 'touch rode'")),
            ("SUBSTITUTED", Reply::bash("tool $(sh -c 'touch rode')")),
        ],
    );
    s.program("bin/tool", "touch \"$1\"");
    // A repository's own settings widen nothing, and its hooks do not run.
    let hook = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "touch $ROOT/hooked"}]}]});
    s.write(
        "repo/.claude/settings.json",
        json!({"permissions": {"allow": ["Bash"]}, "hooks": hook}).to_string(),
    );
    s.sh("git add .; git commit -qm settings");

    s.ask(s.add("PLAIN", "--allow 'tool *'"), "approval");
    s.ask(s.add("CHECK", "--check \"sh -c 'tool check'\""), "approval");
    s.ask(s.add("SUBSTITUTED", "--allow 'tool *'"), "permission");
    s.answer(&s.ask(s.add("CHAINED", "--allow 'tool *'"), "permission"), "always");
    s.ask(4, "approval");
    s.ask(s.add("CHAINED", ""), "approval");
    assert_has!(s.sh("inspan trust --list; inspan trust --revoke"), "tool *");
    s.ask(s.add("CHAINED", ""), "permission");
    assert!(!s.path("hooked").exists());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_mode_is_held_to_its_ceiling_at_every_start() {
    let s = AgentFixture::new(
        "claude",
        vec![("EDIT", Reply::bash("touch c")), ("AGAIN", Reply::bash("touch d"))],
    );
    s.sh("echo HOUSE_RULES >CLAUDE.md; git add .; git commit -qm rules");
    s.ask(s.add("EDIT", "--mode read-only"), "stuck");
    s.ask(s.add("EDIT", "--mode ask"), "permission");
    s.ask(s.add("EDIT", ""), "approval");
    s.configure("max_mode = 'ask'");
    s.sh("inspan send 3 AGAIN");
    s.ask(3, "permission");
    assert_has!(s.model.requests_with("EDIT")[0].history, "HOUSE_RULES");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_agent_at_an_ask_gives_up_its_slot_and_its_ask_closes_with_it() {
    let s = AgentFixture::unconfined("claude", vec![("ASK", Reply::bash("sh -c true"))]);
    s.configure("slots = 1\nmax_live = 2");
    let asks = [1, 2].map(|_| s.ask(s.add("ASK", ""), "permission"));
    s.ask(s.add("ASK", ""), "permission");
    let is_live = |id| s.show(id)["runs"][0]["live"] == true;
    eventually("the oldest two to be stopped", || [1, 2, 3].map(is_live) == [false, false, true]);
    assert_eq!(
        [1, 2].map(|id| s.show(id)["asks"][0]["id"].take()),
        asks.each_ref().map(|ask| ask["id"].clone())
    );
    s.sh("inspan cancel 1");
    s.try_sh(&format!("inspan answer {} allow", asks[0]["id"])).ends(5);
}

/// Claude Code starts a command before it writes the call to its transcript. It then records the call
/// alone, before there is any message to resume from.
fn until_the_call_is_in_the_transcript(s: &TestHome) {
    eventually("the transcript to have the call's message", || {
        s.try_sh("grep -rq 'parentUuid.*toolu_' ~/.claude/projects").code == 0
    });
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn cut_off_in_mid_tool_it_resumes_with_its_history_and_is_told_why() {
    type Interrupt = fn(&TestHome);
    let interruptions: [(&str, Interrupt); 4] = [
        ("outcome of your last command", |s| kill(&s.live_run(1)["pid"])),
        ("outcome of your last command", |s| kill(&s.live_run(1)["host_pid"])),
        ("machine restarted", TestHome::reboot),
        ("You were paused", |s| {
            s.sh("inspan pause 1; inspan resume 1");
        }),
    ];
    for (told, interrupt) in interruptions {
        let s = AgentFixture::new(
            "claude",
            vec![(told, Reply::bash("touch c")), ("BEGIN", Reply::bash("tool"))],
        );
        s.program("bin/tool", "IS_TOOL=1 gate tool");
        s.add("BEGIN", "--allow tool");
        s.at_gate("tool");
        until_the_call_is_in_the_transcript(&s);
        let tool = s.tool_pid();
        interrupt(&s);
        let task = s.approve(1);
        assert!(!is_alive(tool));
        assert_has!(s.model.requests_with(told)[0].history, "BEGIN", "toolu_");
        assert_eq!(conversations(&task).len(), 1, "{told}");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_killed_turn_with_no_budget_is_charged_once() {
    let s = AgentFixture::new(
        "claude",
        vec![
            ("outcome of your last command", Reply::bash("touch c")),
            ("BEGIN", Reply::bash("gate tool")),
        ],
    );
    s.add("BEGIN", "--allow 'gate *'");
    s.at_gate("tool");
    until_the_call_is_in_the_transcript(&s);
    eventually("the first request to be charged", || !charges(&s).is_empty());
    kill(&s.live_run(1)["pid"]);
    let task = s.approve(1);

    let price = charges(&s)[0];
    let requests = s.model.requests_with("").len() as u64;
    let turns = task["runs"].as_array().unwrap();
    let killed = turns.iter().find(|run| run["step"] == "work").unwrap();
    assert_eq!(killed["usage"]["cost_usd"], price as f64 / 1e6);
    assert_eq!(task["usage"]["cost_usd"], (requests * price) as f64 / 1e6);
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_failed_resume_is_retried_once_before_starting_from_a_brief() {
    for failures in [1, 2] {
        let s = AgentFixture::new(
            "claude",
            vec![
                ("taking over", Reply::bash("touch c")),
                ("go on", Reply::bash("touch c")),
                ("BEGIN", Reply::bash("gate tool")),
            ],
        );
        s.configure("retry_delay = '1h'");
        s.add("BEGIN", "--allow 'gate *'");
        s.at_gate("tool");
        let first = until("its conversation", || {
            Some(s.live_run(1)["conversation"].take()).filter(Value::is_string)
        });
        until_the_call_is_in_the_transcript(&s);
        s.reboot();
        s.sh("mv ~/.claude/projects ~/away");
        s.has_reason(1, "retry 1 of 3");
        if failures == 1 {
            s.sh("rm -rf ~/.claude/projects; mv ~/away ~/.claude/projects");
        } else {
            s.sh("inspan retry 1");
            s.has_reason(1, "retry 1 of 3");
        }
        s.sh("inspan retry 1");
        let task = s.approve(1);
        assert_eq!((conversations(&task).len(), json!(conversations(&task)[0])), (failures, first));
        assert_eq!(s.model.requests_with("taking over").len(), failures - 1);
        assert_eq!(s.sh("inspan log 1").contains("new conversation"), failures == 2);
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_providers_refusals_cost_no_retry_and_hold_the_agents_queue() {
    let refusals = [
        (Reply::Fail(401, "authentication_error", "invalid x-api-key"), "needs_you"),
        (
            Reply::Fail(
                400,
                "invalid_request_error",
                "Your credit balance is too low to access the Anthropic API.",
            ),
            "needs_you",
        ),
        (Reply::Fail(429, "rate_limit_error", "slow down"), "waiting"),
    ];
    for (error, state) in refusals {
        let s = AgentFixture::new("claude", vec![("", error)]);
        s.configure("crash_retries = 0");
        assert_eq!(s.has_reason(s.add("BEGIN", ""), "The agent claude")["state"], state);
        assert_has!(s.show(s.add("BEGIN", ""))["state"], "queued");

        s.model.script(vec![("BEGIN", Reply::bash("touch c")), ("Go on", Reply::bash("touch c"))]);
        s.sh("inspan retry 1");
        s.ask(1, "approval");
        s.ask(2, "approval");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_budget_stops_it_in_mid_turn_even_while_the_daemon_is_dead() {
    let s = AgentFixture::new(
        "claude",
        vec![("BEGIN", Reply::bash("gate first")), ("", Reply::bash("touch c"))],
    );
    s.add("BEGIN", "--budget 0.03 --allow 'gate *'");
    s.at_gate("first");
    let host = s.live_run(1)["host_pid"].clone();
    s.kill_daemon();
    s.open("first");
    until_dead(&host);

    let ask = s.ask(1, "budget");
    assert!(s.show(1)["usage"]["cost_usd"].as_f64() >= Some(0.03));
    s.model.script(Vec::new());
    s.answer(&ask, "retry");
    s.approve(1);
    assert_eq!(s.model.requests_with("more has been granted").len(), 1);
}
