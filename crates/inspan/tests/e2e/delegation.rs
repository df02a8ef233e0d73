//! Real agents, and the official client, with inspan's tools.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually, is_alive, until};
use serde_json::{Value, json};

use crate::agent_fixture::{AgentFixture, conversations};

const CLIENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/node/mcp-client.js");

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_claude_lead_gives_work_to_codex_and_claude_sleeps_and_finishes_with_one_slot_and_two_kills() {
    let for_codex = "touch x; until [ -e $ROOT/gates/codex.open ]; do sleep 0.05; done";
    let s = AgentFixture::new(
        "claude",
        vec![
            (
                "task 3, has landed on main",
                Reply::Tool("finish", json!({"summary": "BOTH_LANDED"})),
            ),
            ("You have 1 message", Reply::Say("Waiting.")),
            (
                "You lead the work",
                Reply::Tool(
                    "add",
                    json!({"prompt": "WRITE_X", "title": "first", "agent": "codex"}),
                ),
            ),
            (
                "\"title\":\"first\"",
                Reply::Tool("add", json!({"prompt": "WRITE_Y", "title": "second"})),
            ),
            ("WRITE_X", Reply::Tool("report", json!({"text": "CODEX_HERE"}))),
            ("Sent.", Reply::bash(for_codex)),
            ("WRITE_Y", Reply::bash("gate claude && touch y")),
        ],
    );
    s.install("codex");
    s.configure("slots = 1");
    s.sh("inspan lead GOAL --auto-land --check true --allow 'gate claude && touch y'");
    until("Codex to be at work", || s.model.requests_with("Sent.").pop());
    let lead =
        until("the lead to wait", || Some(s.show(1)).filter(|lead| lead["state"] == "waiting"));
    assert_eq!(lead["runs"].as_array().unwrap().len(), 1);
    assert!(!is_alive(&lead["runs"][0]["pid"]));
    s.kill_daemon();
    s.open("codex");
    s.sh("inspan daemon start");
    s.at_gate("claude");
    s.kill_daemon();
    s.open("claude");

    let lead = s.reaches(1, "done");
    assert_eq!((lead["summary"].as_str(), conversations(&lead).len()), (Some("BOTH_LANDED"), 1));
    assert_eq!(
        (s.landed(), s.sh("ls").as_str()),
        (vec!["second".to_owned(), "first".to_owned()], "a\nb\nx\ny")
    );
    assert_eq!(s.model.requests_with("CODEX_HERE").len(), 1);
    let trace = s.json("trace 3");
    let spans = trace["spans"].as_array().unwrap();
    let names = |keep: fn(&Value) -> bool| {
        spans
            .iter()
            .filter(|span| keep(span))
            .map(|span| span["name"].as_str().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(names(|span| span["parent"].is_null()), ["lead"]);
    assert_eq!(names(|span| span["kind"] == "call"), ["add", "report", "add", "finish"]);
    assert_eq!(names(|span| span["outcome"] != "succeeded"), [""; 0]);
    assert_eq!(spans[0]["cost_usd"], lead["usage"]["cost_usd"]);
    assert!(lead["usage"]["cost_usd"].as_f64() > s.show(3)["usage"]["cost_usd"].as_f64());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn every_agent_has_the_tools_unasked_even_when_it_may_only_read() {
    for agent in ["claude", "codex", "gemini", "opencode", "pi", "qwen", "cline", "copilot"] {
        let write = match agent {
            "pi" | "qwen" | "cline" => Reply::bash("inspan notes --set KEPT"),
            "copilot" => Reply::Use("inspan-notes", json!({"text": "KEPT"})),
            _ => Reply::Tool("notes", json!({"text": "KEPT"})),
        };
        let s = AgentFixture::new(agent, vec![("TAKE_NOTES", write)]);
        s.sh("inspan notes --set A_LESSON");
        let task = s.reaches(s.add("TAKE_NOTES", "--flow research"), "done");
        assert_eq!(task["notes"], "KEPT", "{}", s.sh("inspan log 1"));
        assert_has!(s.model.requests_with("TAKE_NOTES")[0].newest, "A_LESSON");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn near_its_context_limit_an_agent_updates_its_notes_and_goes_on_in_a_new_conversation() {
    for (agent, tokens) in [("claude", 780_000), ("codex", 200_000)] {
        let hold = "until [ -e $ROOT/gates/full.open ]; do sleep 0.05; done";
        let s = AgentFixture::new(
            agent,
            vec![
                ("taking over", Reply::bash("touch c")),
                ("nearly full", Reply::Tool("refresh", json!({"notes": "HALF_WAY"}))),
                ("STEP_3", Reply::WithTokens(tokens, Box::new(Reply::bash(hold)))),
                // Codex reports its tokens only once its command has ended.
                ("STEP_2", Reply::WithTokens(tokens, Box::new(Reply::bash("echo STEP_$((3))")))),
                ("BEGIN", Reply::bash("echo STEP_$((2))")),
            ],
        );
        let id = s.add("BEGIN", "--auto-land --check true --allow Bash");
        eventually("the warning", || s.sh("inspan events").contains("nearly full"));
        s.open("full");
        assert_eq!(conversations(&s.reaches(id, "done")).len(), 2);
        let brief = s.model.requests_with("taking over").remove(0);
        assert_has!(brief.newest, "BEGIN", "HALF_WAY");
        assert!(!brief.history.contains("STEP_2"));
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn an_urgent_message_steers_the_turn_and_children_spend_their_parents_budget() {
    let s = AgentFixture::new(
        "claude",
        vec![
            ("URGENT_NEWS", Reply::Say("Noted.")),
            ("PARENT", Reply::Tool("add", json!({"prompt": "CHILD", "title": "below"}))),
            ("\"title\":\"below\"", Reply::bash("gate parent")),
            ("CHILD", Reply::Tool("report", json!({"text": "URGENT_NEWS", "urgent": true}))),
            ("Sent.", Reply::bash("gate child; echo MORE_$((1))")),
            ("MORE_1", Reply::bash("echo MORE_$((1))")),
        ],
    );
    s.install("codex");
    let id = s.add("PARENT", "--token-budget 15000 --allow Bash");
    ["parent", "child"].into_iter().for_each(|gate| s.at_gate(gate));
    s.open("parent");
    assert_eq!(s.has_reason(id, "its children")["messages"][0]["delivery"], "steer");
    s.open("child");
    s.ask(id, "budget");
    s.has_reason(2, "budget of task 1");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_lead_that_is_allowed_to_answers_permission_asks_up_to_its_own_mode() {
    let answer = |ask| Reply::Tool("answer", json!({"ask": ask, "choice": "allow"}));
    let s = AgentFixture::unconfined(
        "claude",
        vec![
            ("as the ask a1", answer("a1")),
            ("TRY_IT", answer("a2")),
            (
                "You lead the work",
                Reply::Tool("add", json!({"prompt": "WRITE_C", "title": "below", "mode": "ask"})),
            ),
            ("WRITE_C", Reply::Use("Write", json!({"file_path": "c", "content": "c"}))),
            ("created successfully", Reply::bash("gate never")),
        ],
    );
    s.sh("inspan lead GOAL --answer-permissions");
    s.has_reason(1, "children: 2");
    s.has_reason(2, "gate never");
    assert_eq!(s.sh("cat $(inspan path 2)/c; inspan send 1 TRY_IT >/dev/null"), "c");
    until("the refusal", || s.model.requests_with("more than your own mode").pop());
    assert_eq!(s.ask(2, "permission")["id"], "a2");
    assert!(s.model.requests_with("as the ask a2").is_empty());
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_official_client_lists_and_calls_the_tools_outside_a_run_and_inside_one() {
    let s = AgentFixture::new("claude", vec![]);
    let command = |calls: &[Value]| {
        format!(
            "node '{CLIENT}' {}",
            calls.iter().map(|call| format!("'{call}' ")).collect::<String>()
        )
    };
    let inside = command(&[
        json!(["notes", {"text": "mine", "lesson": "ours"}]),
        json!(["notes", {}]),
        json!(["add", {"prompt": "gate never"}]),
        json!(["send", {"id": 2, "text": "hello"}]),
        json!(["ask", {"question": "Which?", "choices": ["a"]}]),
        json!(["wait", {"seconds": 60}]),
        json!(["refresh", {}]),
        json!(["report", {"text": "x"}]),
        json!(["finish", {}]),
    ]);
    s.write("inside", format!("{inside} >$ROOT/printed; gate inside"));
    let outside = s.sh(&command(&[
        json!(["add", {"prompt": ". $ROOT/inside", "agent": "script"}]),
        json!(["list", {}]),
        json!(["show", {"id": 1}]),
        json!(["send", {"id": 1, "text": "hello"}]),
        json!(["add", {"prompt": "x", "auto_land": true}]),
        json!(["show", {"id": 9}]),
        json!(["finish", {}]),
    ]));
    s.at_gate("inside");
    let verdicts =
        |printed: &str| printed.lines().skip(1).map(|line| &line[..1]).collect::<String>();
    assert_eq!(
        (outside.lines().next(), verdicts(&outside).as_str()),
        (Some("add list show send"), "ooooeee"),
        "{outside}"
    );
    assert_has!(outside, "unknown field `auto_land`", "there is no task 9", "no tool `finish`");
    let printed = s.read("printed");
    assert_eq!(verdicts(&printed), "oooooooee", "{printed}");
    assert_has!(
        printed,
        "add list show send report ask wait notes refresh finish\n",
        r#""repository":"ours""#,
        "live children: 2"
    );
    assert_eq!(s.show(1)["messages"][0]["from"], "assistant");
    assert_has!(s.sh("inspan trace 1"), "add, by your assistant");
}
