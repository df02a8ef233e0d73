//! One real agent writes, and another reviews.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, until};

use crate::agent_fixture::{AgentFixture, conversations};

const RUN: &str = "--reviewer codex --check 'gate check-$(wc -l <c)'";

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_writes_codex_asks_for_a_change_and_the_repair_lands_with_a_kill_in_each_step() {
    let changes = r#"It stops short.
{"verdict": "changes", "findings": [{"title": "NEEDS_TWO", "file": "c", "line": 1, "blocking": true}]}"#;
    let s = AgentFixture::new(
        "claude",
        vec![
            (
                "+two",
                Reply::Say("Good.\n```json\n{\"verdict\": \"approve\", \"findings\": []}\n```"),
            ),
            ("was not valid", Reply::Say(changes)),
            ("READ_42", Reply::Say("Hmm.")),
            (
                "which another agent made",
                Reply::bash(
                    "echo theirs >c; until [ -e $ROOT/gates/review.open ]; do sleep 0.05; done; echo READ_$((6 * 7))",
                ),
            ),
            ("NEEDS_TWO", Reply::bash("gate repair && echo two >>c")),
            ("WRITE_ONE", Reply::bash("gate work && echo one >c")),
        ],
    );
    s.install("codex");
    let id = s.add(
        "WRITE_ONE",
        &format!("{RUN} --allow 'gate work && echo one >c' --allow 'gate repair && echo two >>c'"),
    );
    let kill_at = |gate: &str| {
        s.at_gate(gate);
        s.kill_daemon();
        s.open(gate);
        s.sh("inspan daemon start");
    };
    kill_at("work");
    kill_at("check-1");
    until("the review", || s.model.requests_with("which another agent made").pop());
    s.kill_daemon();
    s.open("review");
    s.sh("inspan daemon start");
    kill_at("repair");
    kill_at("check-2");
    s.ask(id, "approval");
    s.kill_daemon();
    s.arm("land-after-write");
    let task = s.approve(id);

    assert_eq!(
        (s.read("repo/c").as_str(), s.landed().len(), s.sh("ls ../faults").as_str()),
        ("one\ntwo\n", 1, "")
    );
    assert_eq!(task["findings"][0]["resolved"], true);
    let turns = task["runs"].as_array().unwrap().iter().filter_map(|run| run["agent"].as_str());
    assert_eq!(turns.collect::<Vec<_>>(), ["claude", "codex", "codex", "claude", "codex"]);
    let [author, first, again, second] = conversations(&task)[..] else { panic!("{task}") };
    assert!(author == again && first != second && first != author);
    assert!(!s.sh("inspan log 1").contains("void"), "the reviewer could write");
    assert_has!(s.model.requests_with("was not valid")[0].history, "WRITE_ONE", "+one");
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_plans_read_only_works_in_the_same_conversation_and_reviews_in_another() {
    let s = AgentFixture::new(
        "claude",
        vec![
            ("which another agent made", Reply::Say("{\"verdict\": \"approve\"}")),
            ("has approved", Reply::bash("touch c")),
            ("read-only", Reply::Say("THE_PLAN")),
            ("Plan the task", Reply::bash("touch early")),
        ],
    );
    let id = s.add("ADD_C", "--flow planned --check true --auto-land");
    assert_eq!(s.ask(id, "approval")["detail"], "THE_PLAN");
    let task = s.approve(id);
    assert_eq!((conversations(&task).len(), s.sh("ls").as_str()), (2, "a\nb\nc"));
    assert!(!s.sh("inspan log 1").contains("untracked"), "the plan could write");
    assert_has!(s.model.requests_with("which another agent made")[0].newest, "THE_PLAN", "ADD_C");
}
