//! Commands that Claude Code leaves in the background when it ends its turn.

use inspan_testkit::mock_model::Reply;
use inspan_testkit::{assert_has, eventually};
use serde_json::json;

use crate::interactive::as_returning_user;

fn in_background(command: &str) -> Reply {
    Reply::Use("Bash", json!({"command": command, "run_in_background": true}))
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn the_turn_waits_for_a_background_command_and_for_the_work_that_follows_it() {
    for agent in ["claude", "native"] {
        let s = as_returning_user(
            "claude",
            vec![
                ("BEGIN", Reply::Steps(vec![in_background("gate slow"), Reply::Say("Waiting.")])),
                ("cannot finish while", Reply::Say("Still waiting.")),
                (
                    "completed (exit code 0)",
                    Reply::Steps(vec![Reply::bash("touch c"), Reply::Say("All done.")]),
                ),
            ],
        );
        s.add("BEGIN", &format!("--agent {agent} --allow 'gate *'"));
        eventually("it to wait", || s.sh("inspan log 1").contains("Waiting for the background"));
        assert_eq!(s.show(1)["state"], "running");
        s.open("slow");
        assert_eq!(s.approve(1)["summary"], "All done.", "{agent}");
        assert_eq!(s.sh("ls c"), "c");
    }
}

#[test]
#[ignore = "run by `cargo xtask e2e`"]
fn a_server_that_is_left_running_holds_the_task_only_until_it_would_stall() {
    for agent in ["claude", "native"] {
        let steps = vec![Reply::bash("touch c"), in_background("gate never")];
        let s = as_returning_user("claude", vec![("BEGIN", Reply::Steps(steps))]);
        s.configure("stall_after = '12s'\n[agents.native]\nkind = 'terminal'\ncommand = ['claude']\nquiet_after = '10s'");
        let task = s.approve(s.add("BEGIN", &format!("--agent {agent} --allow 'gate *'")));
        assert_eq!(task["runs"].as_array().unwrap().len(), 1, "{agent}");
        assert_has!(s.model.received(), "Stop any that you are not waiting for");
        assert_eq!(s.model.requests_with("will be stopped").len(), usize::from(agent == "claude"));
    }
}
