//! What the real agents remember and are told after a rewind, and in a follow-up.

use inspan_testkit::assert_has;
use inspan_testkit::mock_model::Reply;

use crate::agent_fixture::{AgentFixture, conversations};

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_follow_up_continues_the_conversation_in_its_own_workspace() {
    for agent in ["claude", "codex"] {
        let rules = vec![
            ("SECOND_TASK", Reply::bash("pwd >two")),
            ("FIRST_TASK", Reply::bash("touch one; echo REMEMBER_$((6 * 7))")),
            ("REMEMBER_42", Reply::Say("Done.\n```commit\nAdd one\n\nIt was missing.\n```")),
        ];
        let s = AgentFixture::new(agent, rules);
        let first = s.reaches(s.add("FIRST_TASK", "--auto-land --check true"), "done");
        assert_eq!(s.landed(), ["Add one"], "{agent}");
        let second = s.reaches(s.add("SECOND_TASK", "--follow-up 1"), "done");
        assert_eq!(conversations(&first), conversations(&second), "{agent}");
        assert_has!(s.read("repo/two"), "/workspaces/2-second-task/");
        assert_has!(s.model.requests_with("SECOND_TASK")[0].newest, "Its work has landed");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_agent_is_told_of_a_rewind_and_its_edits_are_in_the_log() {
    let write =
        |text| Reply::Use("Write", serde_json::json!({"file_path": text, "content": "a line"}));
    let rules =
        vec![("THIRD", write("third")), ("SECOND", write("second")), ("FIRST", write("first"))];
    let s = AgentFixture::new("claude", rules);
    s.ask(s.add("FIRST", "--check true"), "approval");
    s.sh("inspan reject 1 SECOND");
    s.ask(1, "approval");
    s.sh("inspan rewind 1 --turn 1 THIRD");
    s.approve(1);
    assert_has!(s.model.received(), "put the files back as they were at the end of turn 1");
    assert_eq!(s.sh("echo $(ls)"), "a b first third");
    assert_has!(s.sh("inspan log 1"), "▸ Write first\n  +a line");
}
