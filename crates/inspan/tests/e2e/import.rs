//! Going on with a conversation that began under another tool.

use inspan_testkit::assert_has;
use inspan_testkit::mock_model::Reply;
use rusqlite::Connection;

use crate::agent_fixture::{AgentFixture, conversations};

const SESSION: &str = "0b9c1f6e-0000-4000-8000-000000000004";

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn claude_code_goes_on_with_the_conversation_that_it_had_under_marver() {
    let rules =
        vec![("You were paused", Reply::bash("touch resumed")), ("EARLIER", Reply::Say("So far."))];
    let s = AgentFixture::new("claude", rules);
    s.new_repo("src/api");
    s.write("marver/tasks/4/claude-settings.json", "{}");
    let dump =
        include_str!("../cli/import/marver.sql").replace("$ROOT", &s.root.display().to_string());
    Connection::open(s.path("marver/marver.db")).unwrap().execute_batch(&dump).unwrap();
    // marver starts its agent above the worktree, and inspan in it.
    s.sh(&format!(
        "cd ../marver/tasks/4; git -C $ROOT/src/api worktree add -qb marver/4-drop-the-old-flag $PWD/api
         claude --print --session-id {SESSION} EARLIER"
    ));
    s.sh("inspan import marver ../marver; inspan resume 7");
    let task = s.approve(7);
    assert_eq!(conversations(&task), [SESSION]);
    assert_has!(s.model.requests_with("You were paused")[0].history, "EARLIER", "So far.");
    assert!(s.path("src/api/resumed").exists());
}
